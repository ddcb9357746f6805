"""Making axes, and framing those that have a probability on each side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from calibre import _options
from calibre._data import Array
from calibre.plots._checks import require_length
from calibre.plots._style import SEMANTIC

#: The depth of a model's curve: above other lines, which also tells it from them.
CURVE_LAYER = 2.25
_DIAGONAL = "_diagonal"
#: Room for a curve that runs along 0 or 1.
_MARGIN = 0.02
_ZOOM_BELOW = 0.35


def new_axes(width: float, height: float) -> Axes:
    ax = plt.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def probability_axes(scale: Literal["linear", "log", "logit"] = "linear") -> Axes:
    """New axes for a diagram. "log" spreads out rare events, and "logit" both tails.

    The diagrams follow the horizontal scale of any axes, so your own work as well.
    """
    _options.choice(scale, "scale", "linear", "log", "logit")
    ax = new_axes(5.2, 5.2)
    ax.set(xscale=scale, yscale=scale)
    return ax


def detached_axes(scale: Literal["linear", "log"]) -> Axes:
    """Axes that pyplot does not know of, so that no window or notebook shows them."""
    ax = Figure(figsize=(5.2, 5.2), layout="constrained").add_subplot(xscale=scale, yscale=scale)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def given_panels(axes: Sequence[Axes], count: int) -> tuple[Figure, list[Axes]]:
    """The figure of a list or a grid of axes, and those in a flat list."""
    panels = list(np.asarray(axes, dtype=object).flat)
    require_length(panels, "axes", count)
    # Twice, since the first may be a subfigure.
    return panels[0].figure.figure, panels


def frame_probabilities(ax: Axes, predictions: Array, rates: Array, cases: float) -> None:
    """Give both sides one scale and limits that hold these values, and what is drawn already."""
    scale = ax.get_xscale()
    if scale not in ("log", "logit"):
        top = float(np.nanmax([predictions.max(), rates.max()]))
        # Low rating grades would all sit in one corner of the unit square.
        top = 1.5 * top if 0 < top < _ZOOM_BELOW else 1.0
        top = max(top, ax.get_xlim()[1] / (1 + _MARGIN)) if ax.has_data() else top
        limits = -_MARGIN * top, (1 + _MARGIN) * top
        ax.set(xlim=limits, ylim=limits)
        return
    values = np.concatenate([predictions, rates])
    # No sample can check a probability far under one in its size, and some models give 1e-300.
    least = 0.1 / max(cases, len(predictions), 100)
    low = max(values.min(where=values > 0, initial=0.1) / 2, least)
    if scale == "log":
        high = min(2 * values.max(), 1.2) or 1.2
        low = min(low, high / 100)
    else:
        high = 1 - max((1 - values).min(where=values < 1, initial=0.5) / 2, least)
    if ax.has_data():
        low, high = min(low, ax.get_xlim()[0]), max(high, ax.get_xlim()[1])
    # With "clip", a line to 0 or 1 runs off the edge, where "mask" would drop it.
    ax.set_xscale(scale, nonpositive="clip")
    ax.set_yscale(scale, nonpositive="clip")
    ax.set(xlim=(low, high), ylim=(low, high))
    for axis in ax.xaxis, ax.yaxis:
        # Minor ticks take longer to draw than all the rest.
        axis.set_minor_locator(NullLocator())
        if scale == "logit":
            axis.set_major_formatter("{x:.12g}")


def even_steps(ax: Axes, low: float, high: float, count: int) -> Array:
    """Values from `low` to `high` that look evenly spaced along the horizontal axis."""
    scale = ax.xaxis.get_transform()
    ends = scale.transform(np.array([low, high]))
    return scale.inverted().transform(np.linspace(ends[0], ends[1], count)).clip(low, high)


def draw_diagonal(ax: Axes, points: Array | None = None) -> None:
    """Draw the line of perfect calibration, once however many models share the axes."""
    if all(line.get_label() != _DIAGONAL for line in ax.lines):
        at = np.array([0.0, 1.0]) if points is None else points
        ax.plot(at, at, "--", color=SEMANTIC["reference"], linewidth=1, label=_DIAGONAL, zorder=1.5)


def count_curves(ax: Axes) -> int:
    """How many models are drawn already, so that the next gets another colour."""
    return sum(line.get_zorder() == CURVE_LAYER for line in ax.lines)
