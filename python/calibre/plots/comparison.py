"""The maps of several fitted calibrators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from calibre import _data, _options
from calibre._errors import InputError
from calibre.base import NotFittedError
from calibre.metrics.corp import ReliabilityDiagram
from calibre.metrics.ranks import unique_value_counts
from calibre.plots._axes import draw_diagonal, even_steps, frame_probabilities, probability_axes
from calibre.plots._checks import require_named
from calibre.plots._style import SEMANTIC, series_line
from calibre.plots._text import legend_label, show_legend
from calibre.plots.reliability import visible_curve

_MOST_GRID_POINTS = 10**6


def plot_calibrator_comparison(
    calibrators: Mapping[str, Any],
    input_scores: ArrayLike,
    *,
    ax: Axes | None = None,
    reference: ReliabilityDiagram | None = None,
    n_grid: int = 500,
    diagonal: bool = True,
    annotate_distinct: bool = True,
) -> Axes:
    """Draw what each fitted binary calibrator makes of a score. Returns the axes.

    Parameters
    ----------
    input_scores
        The curves span their range, in `n_grid` points.
    ax
        Its scale is followed: pass ``probability_axes("log")`` for rare events.
    reference
        The `corp_reliability` of the raw scores, to draw underneath.
    diagonal
        Whether to mark where a probability is left unchanged. Logits and margins get no mark.
    annotate_distinct
        Whether the legend counts each calibrator's distinct outputs for `input_scores`.
    """
    require_named(calibrators, "calibrators")
    if not 2 <= _options.whole(n_grid, "n_grid") <= _MOST_GRID_POINTS:
        raise InputError(f"n_grid must be from 2 to {_MOST_GRID_POINTS}, got {n_grid}")
    given = _data.table(input_scores, "input_scores")
    if given.size == 0:
        raise InputError("input_scores is empty, so there is no range to draw")
    scores = _data.event_scores(given, "input_scores")
    labels = [_label(*item, scores, annotate_distinct) for item in calibrators.items()]
    observed = None if reference is None else visible_curve(reference, "reference")

    ax = ax or probability_axes()
    low, high = scores.min(), scores.max()
    are_probabilities = low >= -1e-4 and high <= 1 + 1e-4
    if are_probabilities and ax.get_xscale() != "linear":
        ends = np.array([low, high])
        outputs = [np.ravel(calibrator.transform(ends)) for calibrator in calibrators.values()]
        frame_probabilities(ax, scores, np.concatenate(outputs), len(scores))
        low, high = np.clip(ends, *ax.get_xlim())
    grid = even_steps(ax, low, high, n_grid)
    if diagonal and are_probabilities:
        draw_diagonal(ax, grid)
    if observed is not None:
        ax.plot(*observed, color=SEMANTIC["density"], linewidth=4, zorder=1, label="Observed rate")
    for index, (label, calibrator) in enumerate(zip(labels, calibrators.values(), strict=True)):
        ax.plot(grid, calibrator.transform(grid), label=label, **series_line(index))
    ax.set(xlabel="Score", ylabel="Calibrated probability")
    show_legend(ax)
    return ax


def _label(name: str, calibrator: Any, scores: _data.Floats, count_distinct: bool) -> str:
    try:
        outputs = calibrator.transform(scores if count_distinct else scores[:1])
    except NotFittedError as error:
        raise NotFittedError(f"calibrators[{name!r}]: {error}") from error
    if not count_distinct:
        return legend_label(name)
    distinct = unique_value_counts(outputs)["n_unique_predictions"]
    return f"{legend_label(name)} ({distinct:,} distinct)"
