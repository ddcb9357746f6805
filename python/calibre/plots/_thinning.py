"""Choosing the few thousand of many points that a picture can show."""

from __future__ import annotations

import numpy as np

from calibre._data import Array

_CELLS = 2000
#: Even steps in the logit, so that the tails keep their detail on log and logit axes.
_TAIL_CUTS = 1 / (1 + np.exp(np.linspace(30, -30, 2 * _CELLS)))


def visible(ascending: Array) -> Array:
    """The positions of the first and last value in each cell narrower than a pixel.

    A monotone curve through these looks the same as one through all. The cost grows with the
    logarithm of the length.
    """
    count = len(ascending)
    if count <= 2 * _CELLS:
        return np.arange(count)
    cuts = np.concatenate([np.linspace(ascending[0], ascending[-1], _CELLS), _TAIL_CUTS])
    # In the values' own type, or NumPy would convert them all.
    starts = np.searchsorted(ascending, cuts.astype(ascending.dtype))
    return np.unique(np.concatenate([starts - 1, starts, [0, count - 1]]).clip(0, count - 1))
