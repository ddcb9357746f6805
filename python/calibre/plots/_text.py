"""Showing users' names as they are written, in legends and beside points."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

#: Matplotlib leaves a label that starts with an underscore out of legends; this goes first.
_ZERO_WIDTH_SPACE = "\u200b"

_NAME_POINTS = 9
#: Where a name may stand, best first: points from its marker, sideways and up.
_PLACES = [(side, rise) for rise in (0, 12, -12, 24, -24, 36, -36) for side in (7, -7)]
#: With more points than this, a name is left out unless there is room right beside its point.
_ALWAYS_NAMED = 20


def literal(name: object) -> str:
    """Text that matplotlib does not read as mathematics."""
    text = str(name)
    return text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text


def legend_label(name: object) -> str:
    text = literal(name)
    return _ZERO_WIDTH_SPACE + text if text.startswith("_") else text


def show_legend(ax: Axes, **options: Any) -> None:
    """List what is labelled on `ax`, if anything is."""
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(fontsize="small", title_fontsize="small", edgecolor="none", **options)
        for text in legend.get_texts():
            text.set_text(text.get_text().removeprefix(_ZERO_WIDTH_SPACE))


def name_points(ax: Axes, points: Iterable[tuple[object, float, float]]) -> None:
    """Write each name beside its (x, y), clear of the rest. Set the limits first."""
    points = list(points)
    if not points:
        return
    # Boxes are in typographic points, estimated because the layout is not final yet.
    per_pixel = 72 / ax.figure.dpi
    frame = Bbox(ax.bbox.get_points() * per_pixel)
    spots = ax.transData.transform(np.array([point[1:] for point in points])) * per_pixel
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in spots]
    for (name, *position), (x, y) in zip(points, spots, strict=True):
        width = 0.65 * _NAME_POINTS * len(str(name))
        boxes = [
            Bbox.from_bounds(x + side - width * (side < 0), y + rise - 5, width, 10)
            for side, rise in _PLACES
        ]
        clashes = [
            box.count_overlaps(taken) + 2 - frame.contains(*box.p0) - frame.contains(*box.p1)
            for box in boxes
        ]
        best = int(np.argmin(clashes))
        side, rise = _PLACES[best]
        if (clashes[best] or rise) and len(points) > _ALWAYS_NAMED:
            continue
        taken.append(boxes[best])
        leader = {"arrowstyle": "-", "linewidth": 0.5, "color": "0.5", "shrinkA": 0}
        ax.annotate(
            literal(name),
            (position[0], position[1]),
            (side, rise),
            textcoords="offset points",
            horizontalalignment="left" if side > 0 else "right",
            verticalalignment="center",
            fontsize=_NAME_POINTS,
            arrowprops={**leader, "relpos": (side < 0, 0.5)} if rise else None,
        )
