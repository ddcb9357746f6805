"""Showing where the predictions lie, under a diagram."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from calibre._data import Array
from calibre.plots._axes import even_steps
from calibre.plots._style import SEMANTIC

#: A bar this many times the typical one would flatten the rest, so counts go on a log scale.
_TOWERING = 30


def draw_rug(ax: Axes, predictions: Array, color: str) -> None:
    places, heights = predictions.clip(*ax.get_xlim()), np.full(len(predictions), 0.015)
    ax.plot(places, heights, "|", color=color, alpha=0.6, transform=ax.get_xaxis_transform())


def draw_histogram(ax: Axes, ascending: Array, weights: Array, bins: int, color: str) -> Axes:
    """Draw in a panel under `ax`, and return it. The end bars take in what is off the axis."""
    low, high = ax.get_xlim()
    is_linear = ax.get_xscale() == "linear"
    edges = (
        np.arange(bins + 1) / bins * min(high, 1)
        if is_linear
        else even_steps(ax, low, min(high, 1), bins + 1)
    )
    cuts = [0, *np.searchsorted(ascending, edges[1:-1]), len(ascending)]
    counts = np.array([weights[start:end].sum() for start, end in pairwise(cuts)])

    panel = _panel_under(ax)
    if panel.has_data():
        panel.stairs(counts, edges, color=color)
    else:
        panel.stairs(counts, edges, fill=True, facecolor=SEMANTIC["density"])
        panel.stairs(counts, edges, color=color)
    filled = counts[counts > 0]
    if panel.get_yscale() == "log" or filled.max() > _TOWERING * np.median(filled):
        panel.update_datalim([(edges[0], filled.min() / 2)])
        panel.set_yscale("log")
        panel.yaxis.set_major_locator(LogLocator(numticks=3))
        panel.yaxis.set_minor_locator(NullLocator())
    else:
        panel.yaxis.set_major_locator(MaxNLocator(2))
    panel.yaxis.set_major_formatter(EngFormatter(sep="") if filled.max() > 1000 else "{x:g}")
    return panel


def _panel_under(ax: Axes) -> Axes:
    """The panel of `ax`, which the first call makes out of its lowest part."""
    figure, name = ax.figure, f"density of {id(ax)}"
    siblings: list[Axes] = ax.get_shared_x_axes().get_siblings(ax)
    for other in siblings:
        if other.get_label() == name:
            return other
    cell = ax.get_subplotspec()
    if cell is None:
        panel = ax.inset_axes((0, -0.22, 1, 0.18), sharex=ax, label=name)
    else:
        # Splitting the grid cell suits every layout engine, and having none.
        rows, current = cell.subgridspec(2, 1, height_ratios=(5, 1), hspace=0.04), figure.gca()
        ax.set_subplotspec(rows[0])
        panel = figure.add_subplot(rows[1], sharex=ax, label=name)
        figure.sca(current)
    ax.tick_params(labelbottom=False)
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_ylabel("Rows")
    return panel
