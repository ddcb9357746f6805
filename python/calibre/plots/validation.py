"""The pictures that validation results draw of themselves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from calibre import _core, _options
from calibre._results import Estimate
from calibre.plots._axes import (
    CURVE_LAYER,
    count_curves,
    draw_diagonal,
    frame_probabilities,
    new_axes,
    probability_axes,
)
from calibre.plots._style import SEMANTIC, series_line
from calibre.plots._text import legend_label, literal, show_legend

if TYPE_CHECKING:
    from calibre.validation.abstention import RiskCoverage
    from calibre.validation.curves import DecisionCurve, SmoothReliability
    from calibre.validation.table import CalibrationTable

#: More groups than this cannot be read, so those with the least p-values are drawn.
_MOST_GROUPS = 50
_MEASURES = {"observed_expected": "Observed / expected", "intercept": "Intercept", "slope": "Slope"}


def add_smooth_curve(
    ax: Axes, curve: SmoothReliability, beside_isotonic: bool = False, label: str | None = None
) -> None:
    """Draw a curve and its band on axes that are framed already."""
    models = [line for line in ax.lines if line.get_zorder() == CURVE_LAYER]
    color = models[-1].get_color() if beside_isotonic else series_line(count_curves(ax))["color"]
    if beside_isotonic and str(models[-1].get_label()).startswith("_"):
        models[-1].set_label("Isotonic curve")
    is_first = not any("band" in str(one.get_label()) for one in ax.collections)
    band = f"{100 * curve.level:g}% confidence band" if is_first else None
    name = "Smooth curve" if label is None else legend_label(label)
    if beside_isotonic:
        ax.plot(
            curve.predictions,
            curve.event_rates,
            color=color,
            linewidth=1,
            alpha=0.6,
            label=name if is_first else None,
        )
    else:
        ax.plot(curve.predictions, curve.event_rates, color=color, zorder=CURVE_LAYER, label=name)
    ax.fill_between(
        curve.predictions,
        curve.lower,
        curve.upper,
        color=color,
        alpha=0.2,
        linewidth=float(len(curve.lower) == 1) * 6,
        label=band,
    )
    show_legend(ax, loc="upper left")


def plot_smooth_curve(curve: SmoothReliability, ax: Axes | None, label: str | None) -> Axes:
    ax = ax or probability_axes()
    frame_probabilities(ax, curve.predictions, curve.event_rates, 1e6)
    draw_diagonal(ax)
    add_smooth_curve(ax, curve, label=f"{label or 'Smooth curve'}: ICI {curve.ici:#.2g}")
    ax.set(xlabel="Predicted probability", ylabel="Event rate")
    return ax


def plot_decision_curve(curve: DecisionCurve, ax: Axes | None) -> Axes:
    ax, order = ax or new_axes(6.4, 4.2), np.argsort(curve.thresholds)
    at = curve.thresholds[order]
    for index, (name, values) in enumerate(curve.net_benefit.items()):
        look = series_line(index)
        ax.plot(
            at, values[order], marker="o" if len(at) < 10 else "", label=legend_label(name), **look
        )
        lower, upper = curve.lower[name][order], curve.upper[name][order]
        if curve.difference_lower and curve.difference_upper:
            if name == curve.reference:
                continue
            ends = curve.difference_lower, curve.difference_upper
            lower, upper = ((curve.net_benefit[curve.reference] + end[name])[order] for end in ends)
        ax.fill_between(at, lower, upper, color=look["color"], alpha=0.15, linewidth=0)
    band = (
        f"band, paired with {literal(curve.reference)}" if curve.difference else "confidence band"
    )
    ax.fill_between([], [], [], color="0.5", alpha=0.2, label=f"{100 * curve.level:g}% {band}")
    ax.plot(at, curve.treat_all[order], "--", color=SEMANTIC["reference"], label="Treat all")
    ax.axhline(0, color=SEMANTIC["score"], linewidth=1, label="Treat none")
    top = float(
        np.nanmax([*np.concatenate(list(curve.upper.values())), curve.treat_all.max(), 1e-6])
    )
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.2 * top, 1.1 * top))
    show_legend(ax, loc="upper right")
    return ax


def plot_distribution(bins: _core.Bins, ax: Axes, is_logarithmic: bool) -> Axes:
    """Each outcome's share in each bin: events upwards, and the others downwards."""
    at, rates = bins["bin_prediction_means"], bins["bin_event_rates"]
    for sign, share, name, color in (
        (1, rates, "Events", "highlight"),
        (-1, 1 - rates, "Non-events", "calibre"),
    ):
        weights = bins["bin_weights"] * share
        heights = sign * weights / (weights.sum() or 1)
        ax.vlines(at, 0, heights, color=SEMANTIC[color], linewidth=4, label=name)
    ax.axhline(0, color=SEMANTIC["reference"], linewidth=1)
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * abs(share):.3g}%")
    ax.set(xlabel="Predicted probability", ylabel="Share of the outcome")
    ax.set_xscale("log" if is_logarithmic and at.max() > 0 else "linear")
    show_legend(ax, loc="best")
    return ax


def plot_forest(
    names: Sequence[str],
    estimates: Sequence[Estimate],
    flags: Sequence[bool],
    measure: str,
    ax: Axes | None,
    flagged: str = "Adjusted p under 0.05",
) -> Axes:
    """One interval a name, from the top down. Flagged ones stand out."""
    ax = ax or new_axes(5.5 + 0.06 * max(map(len, names), default=0), 1.7 + 0.28 * len(names))
    value, lower, upper = (
        np.array([getattr(one, end) for one in estimates], float)
        for end in ("value", "lower", "upper")
    )
    if measure == "observed_expected":
        ends = np.concatenate([value, lower, upper])
        least = ends.min(where=ends > 0, initial=0.8) / 1.2
        # A ratio of 0 stands at the edge of a log scale.
        value, lower = np.maximum(value, least), np.maximum(lower, least)
        ax.set_xscale("log")
        span = ends.max(where=ends > 0, initial=1.25) / least
        steps = (1,) if span > 300 else (1, 2, 5)
        ax.xaxis.set_major_locator(MaxNLocator(6) if span < 8 else LogLocator(subs=steps))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.axvline(
        float(measure != "intercept"), linestyle="--", color=SEMANTIC["reference"], linewidth=1
    )
    for is_flagged, color, label in (
        (False, "calibre", "Others"),
        (True, "highlight", flagged),
    ):
        if len(rows := np.flatnonzero(np.equal(flags, is_flagged))):
            ax.hlines(rows, lower[rows], upper[rows], color=SEMANTIC[color])
            ax.plot(
                value[rows], rows, "D" if is_flagged else "o", color=SEMANTIC[color], label=label
            )
    ax.set_yticks(range(len(names)), [literal(name) for name in names])
    level = f", with {100 * estimates[0].level:g}% intervals" if estimates else ""
    ax.set(ylim=(max(len(names), 1) - 0.4, -0.6), xlabel=_MEASURES[measure] + level)
    show_legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def plot_table(table: CalibrationTable, measure: str, ax: Axes | None) -> Axes:
    _options.choice(measure, "measure", *_MEASURES)
    rows = sorted(np.argsort(table["p_value"], kind="stable")[:_MOST_GROUPS])
    names = [f"{table._label(row)} (n = {table['n'][row]:,})" for row in rows]
    estimates, ideal = [table.estimate(measure, row) for row in rows], float(measure != "intercept")
    # The test is of any fault, so a mark also needs this figure to be off.
    flags = [
        table["adjusted_p_value"][row] < 0.05 and (one.lower > ideal or one.upper < ideal)
        for row, one in zip(rows, estimates, strict=True)
    ]
    ax = plot_forest(
        names, estimates, flags, measure, ax, f"Not {ideal:g}, and adjusted p under 0.05"
    )
    if len(rows) < len(table):
        ax.set_ylabel(f"The {len(rows)} of {len(table):,} groups with the least p-values")
    return ax


def plot_risk_coverage(curve: RiskCoverage, ax: Axes | None, label: str | None) -> Axes:
    ax = ax or new_axes(6, 4)
    shown = np.unique(np.linspace(0, len(curve.risk) - 1, 2000).astype(int))
    name = f"{legend_label(label)}: " if label else ""
    ax.plot(
        curve.coverage[shown],
        curve.risk[shown],
        marker="o" if len(shown) < 30 else "",
        zorder=CURVE_LAYER,
        label=f"{name}AURC {curve.aurc:#.3g}",
        **series_line(count_curves(ax)),
    )
    ax.set(xlabel="Share answered", ylabel="Error rate among the answers", xlim=(0, 1.02))
    show_legend(ax, loc="upper left")
    return ax
