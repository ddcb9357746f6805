"""The classic reliability diagram, over bins."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike

from calibre import _core, _data, _options, metrics
from calibre._data import Floats
from calibre.metrics import BinDetails, Strategy
from calibre.plots._axes import (
    CURVE_LAYER,
    count_curves,
    draw_diagonal,
    frame_probabilities,
    probability_axes,
)
from calibre.plots._checks import require_named
from calibre.plots._style import SEMANTIC, series_line, series_marker
from calibre.plots._text import legend_label, show_legend


@dataclass(frozen=True)
class _Model:
    label: str
    bins: BinDetails


def plot_calibration_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike | Mapping[str, ArrayLike],
    *,
    ax: Axes | None = None,
    n_bins: int = 10,
    strategy: Strategy = "uniform",
    level: float | None = 0.95,
    gaps: bool = True,
    label: str | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> Axes:
    """Draw each bin's event rate against its mean prediction. Returns the axes.

    The legend gives ECE and MCE, which are over equal-width bins whatever the `strategy`.

    Parameters
    ----------
    y_pred
        One model's predictions, or a dict of several by name. For over two classes, draw
        the result of `top_label`.
    ax
        Its scale is followed: for rare events pass ``probability_axes("log")``, with the
        "quantile" strategy.
    n_bins, strategy
        As in `calibration_curve`.
    level
        Of each rate's exact binomial interval, which needs whole-number weights; or None.
    gaps
        Whether a bar joins each rate to its mean prediction.
    label
        The name of a single model.
    """
    if level is not None:
        _check_intervals(level, sample_weight)
    named: Mapping[Any, ArrayLike] = y_pred if isinstance(y_pred, Mapping) else {label: y_pred}
    require_named(named, "y_pred")
    options = {"n_bins": n_bins, "sample_weight": sample_weight, "pos_label": pos_label}
    models = [_measure(name, y_true, p, strategy, options) for name, p in named.items()]

    ax = ax or probability_axes()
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
        if level is not None:
            lower, upper = _core.binomial_intervals(rates.tolist(), cases.tolist(), level)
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
    ax.set(xlabel="Mean prediction", ylabel="Event rate")
    note = None if strategy == "uniform" else f"Errors over {n_bins} equal-width bins"
    show_legend(ax, title=note)
    return ax


def _check_intervals(level: float, sample_weight: ArrayLike | None) -> None:
    if not 0 < _options.real(level, "level") < 1:
        raise ValueError(f"level must be between 0 and 1, or None, got {level!r}")
    weights = _data.weights(sample_weight)
    if weights is not None and weights.resolved().kind != "counts":
        raise ValueError(
            "binomial intervals need counts as sample_weight; pass level=None to draw without them"
        )


def _measure(
    name: object, y_true: ArrayLike, y_pred: ArrayLike, strategy: Strategy, options: dict[str, Any]
) -> _Model:
    bins = metrics.root_mean_squared_calibration_error(
        y_true, y_pred, strategy=strategy, return_details=True, **options
    )
    ece = metrics.expected_calibration_error(y_true, y_pred, **options)
    mce = metrics.maximum_calibration_error(y_true, y_pred, **options)
    errors = f"ECE {ece:#.2g}, MCE {mce:#.2g}"
    return _Model(errors if name is None else f"{legend_label(name)}: {errors}", bins)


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


def _draw_gap_bars(ax: Axes, bins: BinDetails, rates: Floats, n_equal_widths: int | None) -> None:
    left, right = bins["bin_score_minimums"], bins["bin_score_maximums"]
    if n_equal_widths is not None:
        edges = np.arange(n_equal_widths + 1) / n_equal_widths
        position = np.searchsorted(edges[1:-1], left, side="right")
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
