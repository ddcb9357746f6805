"""The parts of a score, for several models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calibre import _options
from calibre._data import Floats
from calibre._errors import InputError
from calibre.plots._axes import given_panels, new_axes
from calibre.plots._checks import require_keys, require_named
from calibre.plots._style import SEMANTIC
from calibre.plots._text import literal, name_points

_PARTS = ("miscalibration", "discrimination", "uncertainty", "mean_score")
_MCB_TITLE = "Miscalibration (MCB), lower is better"
_DSC_TITLE = "Discrimination (DSC), higher is better"


def plot_score_decomposition(
    decompositions: Mapping[str, object],
    *,
    axes: Sequence[Axes] | None = None,
    score_label: str = "Brier score",
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Draw bars of MCB, DSC and the mean score in three panels. Returns the figure.

    Each panel has its own scale, since MCB is often a small fraction of DSC.

    Parameters
    ----------
    decompositions
        A result of `score_decomposition`, or a dict of them by name.
    axes
        Three axes to draw on.
    """
    require_named(decompositions, "decompositions")
    is_single = any(not isinstance(decompositions.get(part, {}), Mapping) for part in _PARTS)
    named = {"": decompositions} if is_single else decompositions
    mcb, dsc, unc, score = _parts(named)
    if axes is None:
        size = figsize or (10, 1.3 + len(named) * (0.35 if len(named) <= 20 else 0.18))
        axes = list(plt.figure(figsize=size, layout="constrained").subplots(1, 3))
    figure, panels = given_panels(axes, 3)

    rows = np.arange(len(named))
    shared = f" (UNC {unc[0]:.3g})" if _is_shared(unc) else ""
    columns = (
        (mcb, "mcb", _MCB_TITLE),
        (dsc, "dsc", _DSC_TITLE),
        (score, "unc", score_label + shared),
    )
    for ax, (values, role, title) in zip(panels, columns, strict=True):
        bars = ax.barh(rows, values, height=0.7, color=SEMANTIC[role])
        ax.bar_label(bars, fmt="%#.3g", padding=3, fontsize="small")
        ax.set(xlim=(0, 1.25 * values.max() or 1), ylim=(len(rows) - 0.4, -0.6), xlabel=title)
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(left=False, labelleft=ax is panels[0])
    panels[0].set_yticks(rows, [literal(name) for name in named])
    return figure


def plot_mcb_dsc_plane(
    decompositions: Mapping[str, Mapping[str, Any]],
    *,
    ax: Axes | None = None,
    contours: bool = True,
    n_contours: int = 6,
    annotate: bool = True,
) -> Axes:
    """Draw each model as a point, DSC across and MCB up. Returns the axes.

    The best score lies towards the lower right corner.

    Parameters
    ----------
    decompositions
        Results of `score_decomposition`, by name.
    contours, n_contours
        Whether to draw lines of equal score, and how many. They show the score where all the
        models share their UNC, as on the same outcomes, and else the score less UNC.
    annotate
        Whether to name the points. Of over 20, those that have room are named.
    """
    mcb, dsc, unc, _ = _parts(decompositions)
    n_contours = _options.whole(n_contours, "n_contours")
    ax = ax or new_axes(6, 4.8)
    ax.scatter(dsc, mcb, color=SEMANTIC["calibre"], zorder=3, clip_on=False)
    pad = 0.2 * (np.ptp(dsc) or dsc.max() or mcb.max() or 1)
    ax.set(xlim=(max(dsc.min() - pad, 0), dsc.max() + pad), ylim=(0, 1.2 * mcb.max() or pad))
    ax.set(xlabel=_DSC_TITLE, ylabel=_MCB_TITLE)
    if contours and n_contours:
        _draw_equal_scores(ax, n_contours, unc[0] if _is_shared(unc) else None)
    if annotate:
        name_points(ax, zip(decompositions, dsc, mcb, strict=True))
    return ax


def _parts(decompositions: Mapping[str, Any]) -> list[Floats]:
    require_named(decompositions, "decompositions")
    for name, parts in decompositions.items():
        require_keys(parts, f"decompositions[{name!r}]", _PARTS, "score_decomposition")
        if not np.isfinite([parts[part] for part in _PARTS]).all():
            raise InputError(f"decompositions[{name!r}] is not finite; clip a log score with eps")
    return [np.array([parts[part] for parts in decompositions.values()], float) for part in _PARTS]


def _is_shared(uncertainties: Floats) -> bool:
    return np.allclose(uncertainties, uncertainties[0], rtol=1e-6, atol=0)


def _draw_equal_scores(ax: Axes, count: int, uncertainty: float | None) -> None:
    (left, right), top = ax.get_xlim(), ax.get_ylim()[1]
    across, grey = np.array([left, right]), SEMANTIC["reference"]
    # Along each line MCB - DSC is constant; these run from the best corner to the worst.
    excesses = np.linspace(-right, top - left, count + 2)[1:-1]
    decimals = max(0, 1 - int(np.floor(np.log10(excesses[0] + right))))
    for excess in excesses:
        ax.plot(across, across + excess, color=grey, linewidth=0.6, alpha=0.4, zorder=1)
        leaves_by_top = right + excess > top
        ax.annotate(
            f"{excess + (uncertainty or 0):.{decimals}f}",
            (top - excess, top) if leaves_by_top else (right, right + excess),
            (-6, -1) if leaves_by_top else (2, 0),
            textcoords="offset points",
            horizontalalignment="right" if leaves_by_top else "left",
            verticalalignment="top" if leaves_by_top else "center",
            fontsize="x-small",
            color=grey,
            annotation_clip=False,
        )
    meaning = "score less UNC" if uncertainty is None else "mean score"
    ax.annotate(
        f"Lines of equal {meaning}",
        (1, 0),
        (-2, 3),
        xycoords="axes fraction",
        textcoords="offset points",
        horizontalalignment="right",
        fontsize="x-small",
        color=grey,
    )
