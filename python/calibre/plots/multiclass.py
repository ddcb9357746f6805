"""Calibration class by class."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibre import _data, _options
from calibre._errors import InputError
from calibre.metrics.corp import ReliabilityDiagram
from calibre.plots._axes import given_panels, new_axes
from calibre.plots._checks import require_keys, require_length
from calibre.plots._style import SEMANTIC
from calibre.plots._text import literal, name_points
from calibre.plots.reliability import plot_reliability_diagram

_PROFILE_KEYS = (
    "classwise_miscalibration",
    "relative_miscalibration_spread",
    "worst_classes",
    "interpretation",
)
#: With more classes, panels are smaller and a profile names only the worst.
_MANY_CLASSES = 30
#: About as many characters as fit side by side under a profile.
_AXIS_CHARACTERS = 60


def plot_classwise_reliability(
    diagrams: Sequence[ReliabilityDiagram],
    *,
    axes: Sequence[Axes] | None = None,
    class_names: Sequence[str] | None = None,
    n_cols: int = 3,
    density: str = "none",
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Draw a grid of the diagrams from `classwise_reliability`. Returns the figure.

    Parameters
    ----------
    axes
        One for each class, whose scales are followed.
    n_cols
        The columns of a new figure. Ten suit 100 classes.
    density
        How the predictions are shown: as a histogram ("hist"), as marks ("rug"), or "none".
    """
    count = len(diagrams)
    if count == 0:
        raise InputError("diagrams is empty, so there is nothing to draw")
    names = [f"class {index}" for index in range(count)] if class_names is None else class_names
    require_length(names, "class_names", count)
    _options.choice(density, "density", "hist", "rug", "none")
    if _options.whole(n_cols, "n_cols") == 0:
        raise InputError("n_cols must be at least 1, got 0")
    n_cols = min(n_cols, count)
    figure, panels = (
        _new_grid(count, n_cols, figsize) if axes is None else given_panels(axes, count)
    )
    for ax, diagram, name in zip(panels, diagrams, names, strict=True):
        plot_reliability_diagram(diagram, ax=ax, density=density)
        ax.set_title(literal(name), fontsize="medium", y=1, pad=3)
    if axes is None:
        for ax in figure.axes:
            ax.set(xlabel="", ylabel="")
            ax.tick_params(labelsize="small")
    return figure


def _new_grid(
    count: int, n_cols: int, figsize: tuple[float, float] | None
) -> tuple[Figure, list[Axes]]:
    n_rows = math.ceil(count / n_cols)
    side = min(3, 16 / n_cols) if count <= _MANY_CLASSES else 1.6
    width, height = figsize or (max(side, 1.6) * n_cols + 0.6, max(side, 1.6) * n_rows + 0.6)
    figure = plt.figure(figsize=(width, height))
    # Margins in inches, since a layout engine takes seconds over a hundred panels.
    figure.subplots_adjust(
        left=min(0.75 / width, 0.3),
        right=1 - min(0.15 / width, 0.1),
        bottom=min(0.65 / height, 0.3),
        top=1 - min(0.3 / height, 0.1),
        wspace=min(0.5 * n_cols / width, 1),
        hspace=min(0.7 * n_rows / height, 1),
    )
    figure.supxlabel("Predicted probability", y=0.1 / height, fontsize="medium")
    figure.supylabel("Event rate", x=0.1 / width, fontsize="medium")
    panels = [figure.add_subplot(n_rows, n_cols, index + 1) for index in range(count)]
    for ax in panels:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        ax.set_yticks([0, 0.5, 1], ["0", "0.5", "1"])
    return figure, panels


def plot_miscalibration_profile(
    profile: Mapping[str, Any],
    *,
    ax: Axes | None = None,
    class_names: Sequence[str] | None = None,
    highlight_worst: int = 3,
    show_interpretation: bool = True,
    interpretation_width: int = 72,
) -> Axes:
    """Draw a bar for each class's MCB, from `miscalibration_profile`. Returns the axes.

    Parameters
    ----------
    highlight_worst
        How many of the tallest bars stand out. Of over 30 classes, only these are named.
    show_interpretation, interpretation_width
        Whether the profile's advice goes under the bars, and its characters a line.
    """
    require_keys(profile, "profile", _PROFILE_KEYS, "miscalibration_profile")
    values = _data.column(profile["classwise_miscalibration"], "classwise_miscalibration")
    positions = range(len(values))
    names = [str(name) for name in (positions if class_names is None else class_names)]
    require_length(names, "class_names", len(values))
    worst = list(profile["worst_classes"][: max(highlight_worst, 0)])
    advice = textwrap.fill(profile["interpretation"], interpretation_width)

    ax = ax or new_axes(7, 4.6 if show_interpretation else 3.8)
    colors = [SEMANTIC["highlight" if index in worst else "calibre"] for index in positions]
    # An outline keeps a bar in sight where it is narrower than a pixel.
    ax.bar(positions, values, color=colors, edgecolor=colors, linewidth=0.3)
    spread = profile["relative_miscalibration_spread"]
    ax.set(xlabel="Class", ylabel="Miscalibration (MCB)")
    ax.set(xlim=(-0.8, len(values) - 0.2), ylim=(0, 1.12 * np.max(values) or 1))
    ax.set_title(f"Miscalibration by class (relative spread {spread:.2f})", fontsize="medium")
    if len(values) > _MANY_CLASSES:
        name_points(ax, ((names[index], index, values[index]) for index in worst))
    else:
        is_crowded = len(names) * (max(map(len, names)) + 1) > _AXIS_CHARACTERS
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(positions, [literal(name) for name in names], **(slant if is_crowded else {}))
    if show_interpretation:
        ax.annotate(
            literal(advice),
            (0.5, 0),
            (0, -8),
            xycoords=ax.xaxis.label,
            textcoords="offset points",
            horizontalalignment="center",
            verticalalignment="top",
            multialignment="left",
            fontsize="small",
        )
    return ax
