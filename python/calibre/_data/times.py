"""Times and durations, as numbers on one scale."""

from __future__ import annotations

import datetime
import re
from typing import Any

import numpy as np

from calibre import _options
from calibre._data import arrays
from calibre._data.arrays import Array
from calibre._errors import InputError, InputTypeError

_UNITS = {"s": "s", "min": "m", "h": "h", "d": "D", "w": "W"}


def read_times(values: Any, name: str) -> Array:
    """Numbers, or dates or durations in microseconds. A missing one is an error."""
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        values = getattr(values, "dt", values).tz_convert(None)
    array = arrays.column_of_any(values, name)
    if array.dtype.kind == "O" and isinstance(array[0], datetime.date | datetime.timedelta):
        array = array.astype("M8[us]" if isinstance(array[0], datetime.date) else "m8[us]")
    is_timed = array.dtype.kind in "Mm"
    array = array.astype(f"{array.dtype.kind}8[us]") if is_timed else arrays.floats(array, name)
    if (is_missing := np.isnan(array)).any():
        arrays.refuse_missing(name, is_missing.argmax(), array[is_missing.argmax()])
    return array


def as_numbers(times: Array) -> Array:
    return (times.view(np.int64) if times.dtype.kind in "Mm" else times).astype(float)


def duration(value: Any, name: str, times: Array) -> float:
    """A length of time on the scale of `as_numbers(times)`. Text such as "7d" or "12h" will do."""
    if times.dtype.kind not in "Mm":
        if isinstance(value, str | datetime.timedelta | np.timedelta64):
            raise InputTypeError(f"the times are numbers, so {name} must be one too", name)
        return _options.real(value, name)
    if isinstance(value, str) and (found := re.fullmatch(r"(\d+) ?(s|min|h|d|w)", value.lower())):
        value = np.array(int(found[1]), f"m8[{_UNITS[found[2]]}]")[()]
    if not isinstance(value, datetime.timedelta | np.timedelta64):
        if isinstance(value, int) and value == 0:
            return 0.0
        raise InputTypeError(
            f'{name} must be a duration, such as timedelta(days=7) or "7d", got {value!r}', name
        )
    if np.datetime_data(np.timedelta64(value).dtype)[0] in ("Y", "M", "generic"):
        raise InputError(f"{name} must have a fixed length; give it in days", name)
    return float(np.timedelta64(value) / np.timedelta64(1, "us"))
