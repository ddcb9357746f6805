"""Colours, which are Okabe and Ito's set for colour-blind readers, and line styles."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import matplotlib

from calibre import _options

_BLACK, _ORANGE, _SKY, _GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
_BLUE, _VERMILION, _PURPLE, _YELLOW = "#0072B2", "#D55E00", "#CC79A7", "#F0E442"

PALETTE: tuple[str, ...] = (_BLACK, _ORANGE, _SKY, _GREEN, _BLUE, _VERMILION, _PURPLE, _YELLOW)

#: The colour of each thing that has the same meaning in every plot.
SEMANTIC: dict[str, str] = {
    "reference": "#666666",
    "band": "#9ecae1",
    "density": "#BBBBBB",
    "mcb": _VERMILION,
    "dsc": _BLUE,
    "unc": "#999999",
    "score": _BLACK,
    "isotonic": _ORANGE,
    "calibre": _BLUE,
    "uncalibrated": "#666666",
    "highlight": _VERMILION,
}

# Strongest contrast first, and no yellow, since a thin yellow line vanishes on white.
_SERIES_COLORS = (_BLUE, _VERMILION, _GREEN, _ORANGE, _PURPLE, _SKY, _BLACK)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vPX<>"


def color_cycle(n_colors: int) -> list[str]:
    """The first `n_colors` of `PALETTE`, which repeats after eight.

    Examples
    --------
    >>> color_cycle(2)
    ['#000000', '#E69F00']
    """
    return [PALETTE[index % len(PALETTE)] for index in range(_options.whole(n_colors, "n_colors"))]


def style_context(**overrides: Any) -> AbstractContextManager[None]:
    """A context manager that applies matplotlib settings for print. Keywords are rcParams."""
    settings: Any = {
        "axes.labelsize": 10,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 11,
        "figure.dpi": 110,
        "legend.fontsize": 9,
        "path.simplify": False,
        "savefig.bbox": "tight",
        "savefig.dpi": 300,
        **overrides,
    }
    return matplotlib.rc_context(settings)


def series_line(index: int) -> dict[str, Any]:
    """The look of one of several lines. The dashes change when the colours run out."""
    lap, position = divmod(index, len(_SERIES_COLORS))
    return {"color": _SERIES_COLORS[position], "linestyle": _DASHES[lap % len(_DASHES)]}


def series_marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]
