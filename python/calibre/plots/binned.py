"""The classic reliability diagram, over bins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike

from calibre import _core, _data, _options, metrics
from calibre._data import Floats
from calibre._errors import InputError
from calibre._results import amount
from calibre.metrics.errors import BinDetails, Strategy
from calibre.metrics.multiclass import top_label
from calibre.plots._axes import (
    CURVE_LAYER,
    count_curves,
    draw_diagonal,
    frame_probabilities,
    probability_axes,
)
from calibre.plots._checks import require_named
from calibre.plots._style import SEMANTIC, series_line, series_marker
from calibre.plots._text import legend_label, name_points, show_legend

_MOST_COUNTED_BINS = 20
_HIGHEST_GRADE = 0.35


@dataclass(frozen=True)
class _Model:
    label: str
    bins: BinDetails
    #: Each bin's cases, and the ends of its rate's interval.
    intervals: _core.BinIntervals | None


def plot_calibration_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike | Mapping[str, ArrayLike],
    *,
    ax: Axes | None = None,
    n_bins: int | Sequence[float] = 10,
    strategy: Strategy = "uniform",
    level: float | None = 0.95,
    gaps: bool = True,
    label: str | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    from_logits: bool = False,
) -> Axes:
    """Draw each bin's event rate against its mean prediction. Returns the axes.

    The legend gives ECE and MCE. For equal-mass bins and grades it gives the ECE of equal-width
    bins alone.

    Parameters
    ----------
    y_pred
        One model's predictions, or a dict of several by name. Past two classes, each model's top
        label is drawn.
    ax
        Its scale is followed: by default it is logarithmic for low predictions in bins that span
        over a factor of 20.
    n_bins, strategy
        The number of bins or their edges, and whether they have equal width ("uniform") or mass
        ("quantile"). Up to 20 distinct predictions each get their own bin, if all are under 0.35
        or all over 0.65.
    level
        Of each rate's exact binomial interval, or None. Sampling weights and `groups` count as
        the independent cases of like precision.
    gaps
        Whether a bar joins each rate to its mean prediction.
    label
        The name of a single model.
    """
    if level is not None and not 0 < _options.real(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, or None, got {level!r}")
    named: Mapping[Any, ArrayLike] = y_pred if isinstance(y_pred, Mapping) else {label: y_pred}
    require_named(named, "y_pred")
    labels: Mapping[Any, ArrayLike] = dict.fromkeys(named, y_true)
    if any(np.ndim(p) == 2 and np.shape(p)[1] > 2 for p in named.values()):
        tops = {name: top_label(y_true, p, from_logits=from_logits) for name, p in named.items()}
        labels, named = ({name: top[part] for name, top in tops.items()} for part in (0, 1))
        from_logits = False
    options = {
        "n_bins": n_bins,
        "sample_weight": sample_weight,
        "pos_label": pos_label,
        "from_logits": from_logits,
    }
    grades = _grade_edges(named, n_bins, strategy, from_logits)
    n_bins = grades or n_bins
    models = [
        _measure(name, labels[name], p, strategy, options, n_bins, level, groups)
        for name, p in named.items()
    ]

    lowest, highest = (
        f([f(one.bins["bin_prediction_means"]) for one in models]) for f in (np.min, np.max)
    )
    # Rating grades rise by factors, so a linear axis would crowd the low ones.
    are_grades = 0 < 20 * lowest < highest < _HIGHEST_GRADE and (
        strategy == "quantile" or np.ndim(n_bins) > 0
    )
    ax = ax or probability_axes("log" if are_grades else "linear")
    earlier_curves = count_curves(ax)
    for index, model in enumerate(models, earlier_curves):
        means, rates = model.bins["bin_prediction_means"], model.bins["bin_event_rates"]
        cases, look = model.bins["bin_weights"], series_line(index)
        frame_probabilities(ax, means, rates, cases.sum())
        draw_diagonal(ax)
        shown = _pin_off_scale_rates(ax, means, rates, look["color"])
        if gaps and earlier_curves + len(models) == 1:
            _draw_gap_bars(ax, model.bins, shown, n_bins if strategy == "uniform" else None)
        elif gaps:
            # Bars as wide as the bins would hide the other models.
            _draw_uprights(ax, means, means, shown, color=look["color"], alpha=0.2, linewidth=6)
        if level is not None and model.intervals:
            cases, lower, upper = (
                model.intervals["cases"],
                model.intervals["lower"],
                model.intervals["upper"],
            )
            _draw_uprights(ax, means, lower, upper, color=look["color"], linewidth=1, alpha=0.7)
        ax.plot(
            means,
            shown,
            marker=series_marker(index),
            markersize=5,
            zorder=CURVE_LAYER,
            label=model.label,
            **look,
        )
    # Equal-mass bins crowd together, and their counts say nothing.
    are_alike = strategy == "quantile" and cases.max() <= 1.5 * cases.min()
    if earlier_curves + len(models) == 1 and len(means) <= _MOST_COUNTED_BINS and not are_alike:
        name_points(
            ax,
            [
                (f"n={amount(n)}", mean, rate)
                for n, mean, rate in zip(cases, means, shown, strict=True)
                if not np.isnan(rate)
            ],
        )
    if level is not None and not earlier_curves:
        ax.errorbar(
            [np.nan],
            [np.nan],
            [np.nan],
            fmt="none",
            color="0.4",
            linewidth=1,
            label=f"{100 * level:g}% interval",
        )
    ax.set(xlabel="Mean prediction", ylabel="Event rate")
    note = (
        None
        if strategy == "uniform" and not grades
        else f"ECE over {options['n_bins']} equal-width bins"
    )
    show_legend(ax, title=note)
    return ax


def _grade_edges(
    named: Mapping[Any, ArrayLike], n_bins: object, strategy: str, from_logits: bool
) -> list[float] | None:
    """A bin for each of a few low grades or high confidences, which equal widths would lump
    together."""
    if len(named) > 1 or strategy != "uniform" or from_logits or not isinstance(n_bins, int):
        return None
    scores = _data.floats(next(iter(named.values())), "y_pred")
    least, most = scores.min(initial=1), scores.max(initial=0)
    are_low, are_high = (
        1e-12 < least < most < _HIGHEST_GRADE,
        1 - _HIGHEST_GRADE < least < most <= 1,
    )
    if scores.ndim != 1 or not (are_low or are_high):
        return None
    grades = np.unique(scores).astype(float)
    if len(grades) > _MOST_COUNTED_BINS or (grades[1:] < 1.001 * grades[:-1]).any():
        return None
    between = np.sqrt(grades[1:] * grades[:-1])
    return [
        grades[0] / 1.5 if are_low else 2 * grades[0] - between[0],
        *between,
        min(1.5 * grades[-1], 1),
    ]


def _measure(
    name: object,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    strategy: Strategy,
    options: dict[str, Any],
    n_bins: int | Sequence[float],
    level: float | None,
    groups: ArrayLike | None,
) -> _Model:
    drawn: dict[str, Any] = {**options, "n_bins": n_bins}
    bins = metrics.root_mean_squared_calibration_error(
        y_true, y_pred, strategy=strategy, return_details=True, **drawn
    )
    ece = metrics.expected_calibration_error(y_true, y_pred, **options)
    mce = metrics.maximum_calibration_error(y_true, y_pred, **options)
    # MCE points to one bin, so it is shown only of the bins that are drawn.
    are_drawn = strategy == "uniform" and n_bins is options["n_bins"]
    errors = f"ECE {ece:#.2g}" + f", MCE {mce:#.2g}" * are_drawn
    data = _data.binary_data(
        y_true,
        y_pred,
        options["sample_weight"],
        options["pos_label"],
        options["from_logits"],
        groups=groups,
    )
    binning = _options.binning(strategy, n_bins)
    intervals = None if level is None else _core.bin_intervals(data, binning, level)
    return _Model(errors if name is None else f"{legend_label(name)}: {errors}", bins, intervals)


def _draw_uprights(ax: Axes, at: Floats, start: Floats, end: Floats, **look: Any) -> None:
    # On a logit scale, matplotlib overflows where one of these is exactly 0.
    at, start, end = np.maximum([at, start, end], 1e-100)
    ax.vlines(at, start, end, **look)


def _pin_off_scale_rates(ax: Axes, means: Floats, rates: Floats, color: str) -> Floats:
    """Mark at the edge each rate, such as 0 on a log scale, that is off the axis.

    Returns the rates with NaN in their place, so that lines and bars skip them.
    """
    low, high = ax.get_ylim()
    for is_off, edge, marker in (rates < low, 0.015, "v"), (rates > high, 0.985, "^"):
        if is_off.any():
            heights = np.full(is_off.sum(), edge)
            places = means[is_off].clip(*ax.get_xlim())
            ax.plot(places, heights, marker, color=color, transform=ax.get_xaxis_transform())
    return np.where((rates < low) | (rates > high), np.nan, rates)


def _draw_gap_bars(
    ax: Axes, bins: BinDetails, rates: Floats, widths: int | Sequence[float] | None
) -> None:
    left, right = bins["bin_score_minimums"], bins["bin_score_maximums"]
    if widths is not None:
        edges = np.asarray(widths, float)
        edges = edges if edges.ndim else np.arange(edges + 1) / edges
        position = np.searchsorted(edges[1:-1], right * (1 + 1e-7), side="right")
        left, right = edges[position], edges[position + 1]
    ax.bar(
        left,
        bins["bin_prediction_means"] - rates,
        right - left,
        rates,
        align="edge",
        facecolor=to_rgba(SEMANTIC["mcb"], 0.25),
        edgecolor=to_rgba(SEMANTIC["mcb"], 0.6),
        linewidth=0.6,
        label="Gap",
    )
