"""Checks of the types of scalar options. Rust checks their ranges."""

from __future__ import annotations

import itertools
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

from calibre import _core
from calibre._errors import InputError, InputTypeError

#: Far past every limit, and within what Rust's integers hold.
_LARGEST = 2**62
_FOLDER = os.path.dirname(__file__) + os.sep
LOG_CLIP = 2.0**-52


def whole(value: object, name: str) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputTypeError(f"{name} must be an integer, got {value!r}", name)
    number = int(value)
    if number < 0:
        raise InputError(f"{name} must not be negative, got {number}", name)
    return min(number, _LARGEST)


def real(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, float | int | Real):
        raise InputTypeError(f"{name} must be a number, got {value!r}", name)
    try:
        number = float(value)
    except OverflowError:
        number = math.nan
    if math.isnan(number):
        raise InputError(f"{name} must be a number that float64 can hold, got {value!r:.40}", name)
    return number


def flag(value: object, name: str) -> bool:
    if value is True or value is False or isinstance(value, np.bool_):
        return bool(value)
    raise InputTypeError(f"{name} must be True or False, got {value!r}", name)


def choice(value: object, name: str, *options: str) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}", name)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def seed(random_state: object) -> int:
    """A seed from an integer, a NumPy generator, or for None the system's entropy."""
    if random_state is None:
        return int.from_bytes(os.urandom(7))
    if not isinstance(random_state, int | np.integer) and hasattr(random_state, "bytes"):
        return int.from_bytes(random_state.bytes(7))
    whole(random_state, "random_state")
    return int(random_state) % 2**63  # type: ignore[call-overload,no-any-return]


def score(name: object, eps: object = LOG_CLIP) -> Any:
    """A named proper score, as the extension takes it."""
    is_log = choice(name, "score", "brier", "log") == "log"
    return {"log": {"eps": real(eps, "eps")}} if is_log else "brier"


def integer(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(f"{name} must be an integer, got {value!r}", name)
    return int(value)


def binning(strategy: object, n_bins: object) -> dict[str, Any]:
    """A number of bins, or for the "uniform" strategy also a list of edges."""
    name = choice(strategy, "strategy", "uniform", "quantile")
    if isinstance(n_bins, str) or not isinstance(n_bins, Iterable) or name == "quantile":
        return {name: whole(n_bins, "n_bins")}
    # One bin too many is enough for Rust to refuse.
    edges = itertools.islice(n_bins, _core.MOST_BINS + 2)
    return {"edges": [real(edge, "each edge of n_bins") for edge in edges]}


def resampling(level: object, n_resamples: object, random_state: object) -> dict[str, Any]:
    return {
        "level": real(level, "level"),
        "resamples": whole(n_resamples, "n_resamples"),
        "seed": seed(random_state),
    }


@contextmanager
def progress_bar(progress: object, unit: str) -> Iterator[Callable[[int, int], None] | None]:
    """A function to call with the steps done and in all, or None if no bar is wanted."""
    if not flag(progress, "progress"):
        yield None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm; run `pip install tqdm`") from error

    with tqdm(unit=unit) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total or None
            bar.update(done - bar.n)

        yield show


class ReversedScoresWarning(UserWarning):
    """Events have the lower mean score, which suggests the wrong column."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package, however deep the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
