"""The CORP reliability diagram."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from calibre import _data, _options
from calibre._data import Array
from calibre._errors import InputError, InputTypeError
from calibre.metrics.corp import ReliabilityDiagram
from calibre.plots._axes import (
    CURVE_LAYER,
    count_curves,
    draw_diagonal,
    frame_probabilities,
    probability_axes,
)
from calibre.plots._checks import require_keys, require_length
from calibre.plots._density import draw_histogram, draw_rug
from calibre.plots._style import series_line
from calibre.plots._text import legend_label, show_legend
from calibre.plots._thinning import visible

_BAND_KEYS = ("prediction_values", "lower", "upper")
_MOST_DENSITY_BINS = 10_000
#: Up to this many distinct predictions each get a dot, since a line alone would hide them.
_FEW_PREDICTIONS = 25


def plot_reliability_diagram(
    diagram: ReliabilityDiagram,
    *,
    ax: Axes | None = None,
    bands: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    density: str = "hist",
    density_bins: int = 30,
    style: str = "line",
    diagonal: bool = True,
    color: str | None = None,
    label: str | None = None,
) -> Axes:
    """Draw the event rate against the prediction, from `corp_reliability`. Returns the axes.

    Call it again on the same axes to add a model.

    Parameters
    ----------
    ax
        Its scale is followed: pass ``probability_axes("log")`` for rare events.
    bands
        A result of `consistency_bands` or `confidence_bands`, or a list of them.
    density
        "hist" gives the lowest sixth of `ax` to a histogram of the predictions, with
        `density_bins` bars. "rug" marks them inside `ax`, and "none" leaves them out.
    style
        "line" joins the points, and "step" holds each rate until the next prediction.
    color
        By default blue, and for each further model on the axes another.
    label
        The name in the legend.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118
    """
    _options.choice(density, "density", "hist", "rug", "none")
    _options.choice(style, "style", "line", "step")
    if (
        density == "hist"
        and not 0 < _options.whole(density_bins, "density_bins") <= _MOST_DENSITY_BINS
    ):
        raise InputError(f"density_bins must be from 1 to {_MOST_DENSITY_BINS}, got {density_bins}")
    predictions, rates = visible_curve(diagram, "diagram")
    listed = [] if bands is None else bands if isinstance(bands, Sequence) else [bands]
    outlines = [_visible_band(band) for band in listed]

    ax = ax or probability_axes()
    earlier_curves = count_curves(ax)
    look = series_line(earlier_curves) if color is None else {"color": color}
    frame_probabilities(ax, predictions, rates, diagram.prediction_weights.sum())
    if diagonal:
        draw_diagonal(ax)
    for band, outline in zip(listed, outlines, strict=True):
        ax.fill_between(
            *outline,
            step="post" if style == "step" else None,
            color=look["color"],
            alpha=0.2,
            linewidth=0.5,
            label=legend_label(band.get("label", "Band")),
        )
    ax.plot(
        predictions,
        rates,
        drawstyle="steps-post" if style == "step" else "default",
        marker="o" if len(predictions) <= _FEW_PREDICTIONS else "",
        markersize=4,
        linewidth=1.8,
        zorder=CURVE_LAYER,
        label=None if label is None else legend_label(label),
        **look,
    )
    lowest = ax
    if density == "hist":
        values, weights = diagram.prediction_values, diagram.prediction_weights
        lowest = draw_histogram(ax, values, weights, density_bins, look["color"])
    elif density == "rug":
        draw_rug(ax, predictions, look["color"])
    lowest.set_xlabel("Predicted probability")
    ax.set_ylabel("Event rate")
    if label is not None or listed:
        show_legend(ax, loc="lower right" if label is None else "upper left")
    return ax


def visible_curve(diagram: ReliabilityDiagram, name: str) -> tuple[Array, Array]:
    """As many of a diagram's predictions and rates as a picture can show."""
    if not hasattr(diagram, "event_probabilities"):
        raise InputTypeError(
            f"{name} must be a result of corp_reliability, got {type(diagram).__name__}", name
        )
    kept = visible(diagram.prediction_values)
    return diagram.prediction_values[kept], diagram.event_probabilities[kept]


def _visible_band(band: Mapping[str, Any]) -> tuple[Array, Array, Array]:
    require_keys(band, "bands", _BAND_KEYS, "consistency_bands or confidence_bands")
    values, lower, upper = (_data.column(band[key], f"bands[{key!r}]") for key in _BAND_KEYS)
    require_length(lower, "bands['lower']", len(values))
    require_length(upper, "bands['upper']", len(values))
    kept = visible(values)
    return values[kept], lower[kept], upper[kept]
