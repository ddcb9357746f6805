"""How many distinct values calibration leaves, where, and at what cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from calibre import _data
from calibre._data import Floats
from calibre._errors import InputError
from calibre.metrics.ranks import unique_value_counts
from calibre.plots._axes import new_axes
from calibre.plots._checks import require_length, require_named
from calibre.plots._style import SEMANTIC, series_line
from calibre.plots._text import literal, name_points
from calibre.plots._thinning import visible


def plot_resolution_loss(
    calibrated_predictions: Mapping[str, ArrayLike],
    *,
    input_scores: ArrayLike | None = None,
    ax: Axes | None = None,
    annotate_counts: bool = True,
    precision: int = 6,
    sort: bool = True,
) -> Axes:
    """Draw a row for each method, with a mark where its output takes a new value.

    A blank stretch is a range of scores that the method cannot tell apart. Returns the axes.

    Parameters
    ----------
    calibrated_predictions
        Each method's outputs for the same rows, by name.
    input_scores
        The scores before calibration. Without them, the marks stand at ranks.
    annotate_counts
        Whether each row ends with its number of distinct values.
    precision
        Outputs are rounded to this many decimals first. Raise it for very rare events.
    sort
        Whether the rows go from the most distinct values to the fewest, or stay as given.
    """
    require_named(calibrated_predictions, "calibrated_predictions")
    outputs = {
        name: _finite(values, f"calibrated_predictions[{name!r}]").round(precision)
        for name, values in calibrated_predictions.items()
    }
    size = len(next(iter(outputs.values())))
    for name, values in outputs.items():
        require_length(values, f"calibrated_predictions[{name!r}]", size)
    if input_scores is None:
        order, places = None, np.arange(1.0, size + 1)
    else:
        scores = _finite(input_scores, "input_scores")
        require_length(scores, "input_scores", size)
        order = np.argsort(scores)
        places = scores[order]
    counts = {name: unique_value_counts(v)["n_unique_predictions"] for name, v in outputs.items()}
    names = sorted(counts, key=lambda name: -counts[name]) if sort else list(counts)

    ax = ax or new_axes(8, 1 + 0.5 * len(names))
    for row, name in enumerate(names):
        values = np.sort(outputs[name]) if order is None else outputs[name][order]
        marks = places[np.concatenate([[True], values[1:] != values[:-1]])]
        color = series_line(row)["color"]
        ax.vlines(marks[visible(marks)], row - 0.35, row + 0.35, color=color, linewidth=0.7)
        if annotate_counts:
            text = f"{counts[name]:,} distinct"
            ax.text(1.01, row, text, va="center", size="small", transform=ax.get_yaxis_transform())
    ax.update_datalim([(places[0], 0), (places[-1], 0)])
    ax.margins(x=0.01)
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel="Rank" if order is None else "Score")
    ax.tick_params(left=False)
    ax.spines[["left", "top", "right"]].set_visible(False)
    return ax


def _finite(values: ArrayLike, name: str) -> Floats:
    array = _data.table(values, name)
    if array.size == 0:
        raise InputError(f"{name} is empty, so there is nothing to draw", name)
    return _data.event_scores(array, name)


def plot_resolution_frontier(
    results: Mapping[str, tuple[int, float]],
    *,
    ax: Axes | None = None,
    error_bars: Mapping[str, tuple[float, float]] | None = None,
    score_label: str = "held-out Brier score",
    highlight: Sequence[str] = (),
) -> Axes:
    """Draw each method's score against its number of distinct outputs. Returns the axes.

    Parameters
    ----------
    results
        Each method's ``(distinct outputs, score)``, by name.
    error_bars
        The two ends of an interval for the score, for any of the names.
    highlight
        The names whose points stand out.
    """
    require_named(results, "results")
    for name, (count, score) in results.items():
        if not (0 < count < np.inf and np.isfinite(score)):
            raise InputError(
                f"results[{name!r}] is {(count, score)}, but it must be a positive count and a "
                "finite score"
            )
    ax = ax or new_axes(6.4, 4.2)
    ax.set_xscale("log")
    for name, (count, score) in results.items():
        role, marker = ("highlight", "D") if name in highlight else ("calibre", "o")
        if error_bars is not None and name in error_bars:
            ends = error_bars[name]
            ax.plot([count, count], ends, marker="_", linewidth=1, color=SEMANTIC[role])
        ax.scatter(count, score, marker=marker, color=SEMANTIC[role], zorder=3)
    counts = [count for count, _ in results.values()]
    ax.margins(y=0.15)
    ax.set(xlim=(min(counts) / 3, max(counts) * 3), xlabel="Distinct outputs", ylabel=score_label)
    ax.autoscale_view()
    name_points(ax, ((name, *point) for name, point in results.items()))
    return ax
