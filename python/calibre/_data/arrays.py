"""Turning users' containers into arrays that Rust can borrow."""

from __future__ import annotations

from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre._data import tensors
from calibre._errors import InputError, InputTypeError

Floats = NDArray[np.float64]
Array = NDArray[Any]

FLATTEN = (
    "; for sequences or images use calibre.flatten, since a plain reshape can mix up the classes"
)
FLOAT_TYPES = frozenset(map(np.dtype, "fd"))
_COLUMN_TYPES = FLOAT_TYPES | {np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}
_BFLOAT16_EPSILON = 2.0**-7
_NUMBERS = (Real, np.bool_, Decimal)


def as_array(values: ArrayLike, name: str) -> Array:
    """`values` as an array of any type, refusing masked entries."""
    if type(values) is np.ndarray and values.dtype.kind not in "OV":
        return values
    if type(values) is np.ndarray and values.dtype == tensors.BFLOAT16:
        return tensors.widened_bits(values)
    if is_survival_array(values):
        raise InputError(
            f"{name} is a scikit-survival array; pass calibre.censored({name}, horizon=...)", name
        )
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        refuse_missing(name, np.argwhere(np.ma.getmaskarray(values))[0], "masked")
    try:
        array = np.asarray(_decoded(tensors.on_host(values)))
        if array.dtype.kind == "O" and array.size and array.shape[1:] in ((), (1,)):
            # A column of lists is a matrix.
            first = array.flat[0]
            if array.ndim and isinstance(first, list | np.ndarray):
                return np.array(array.ravel().tolist())
    except InputTypeError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} cannot be read as an array: {error}. If its rows are ragged, with different "
            "numbers of classes, pad logits with -inf or probabilities with 0",
            name,
        ) from error
    return array


def is_survival_array(values: object) -> bool:
    """Whether it has two fields, of which the first says if the event was seen."""
    return (
        isinstance(values, np.ndarray)
        and len(values.dtype.names or ()) == 2
        and values.dtype[0].kind in "biu"
    )


def _decoded(values: Any) -> Any:
    """Arrow data without its dictionary, whose nulls NumPy would read as the first value."""
    if type(values).__module__ != "pyarrow.lib":
        return values
    if hasattr(values, "num_columns"):
        return _decoded(values.column(0)) if values.num_columns == 1 else values
    return values.cast(values.type.value_type) if hasattr(values.type, "index_type") else values


def is_missing(value: object) -> bool:
    """Whether `value` is None, or like NaN, NaT and pandas' NA does not equal itself."""
    equal = value == value
    return value is None or not (isinstance(equal, bool | np.bool_) and equal)


def refuse_missing(name: str, position: ArrayLike, value: object) -> NoReturn:
    raise InputError(
        f"{name}{np.atleast_1d(position).tolist()} is missing ({value}); drop or fill in that row",
        name,
        np.atleast_1d(position).tolist(),
    )


def is_numeric(array: Array) -> bool:
    if array.dtype.kind == "O":
        return all(issubclass(kind, _NUMBERS) for kind in set(map(type, array.flat)))
    return array.dtype.kind in "biuf" or array.size == 0


def _to_float64(array: Array, name: str) -> Floats:
    if not is_numeric(array):
        position, value = next(
            (position, value)
            for position, value in np.ndenumerate(array)
            if array.dtype.kind != "O" or not isinstance(value, _NUMBERS)
        )
        if array.dtype.kind == "O" and is_missing(value):
            refuse_missing(name, position, value)
        place = f"{name}{list(position)}" if position else name
        raise InputTypeError(
            f"{place} is {plain(value)!r:.60}, but it must be a real number; text is never parsed, "
            "so convert it first",
            name,
            position or None,
        )
    try:
        return np.require(array, np.float64, "A")
    except OverflowError as error:
        raise InputError(f"{name} holds a number too large for float64", name) from error


def floats(values: ArrayLike, name: str) -> Array:
    """An array of float32 or float64, of any shape. It is `values` itself where possible."""
    array = as_array(values, name)
    return array if array.dtype in FLOAT_TYPES and array.flags.aligned else _to_float64(array, name)


class Widened(np.ndarray[Any, np.dtype[Any]]):
    """Float64 scores that were rounded in single precision."""

    epsilon = 2.0**-23

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


class WidenedFromHalf(Widened):
    epsilon = 2.0**-10


class Margins(np.ndarray[Any, np.dtype[Any]]):
    """Scores that this package knows to be margins, even if they could be probabilities."""


def widened(scores: Floats, epsilon: float) -> Floats:
    """Scores that remember the machine epsilon of the type that they came from."""
    kinds = [kind for kind in (WidenedFromHalf, Widened) if epsilon >= kind.epsilon]
    return scores.view(kinds[0]) if kinds else scores


def rounding_of(values: object, array: Array) -> float | None:
    """The machine epsilon of the values behind `array`, where `floats` would hide it."""
    if isinstance(values, Widened):
        return values.epsilon
    if array is not values and tensors.is_bfloat16(values):
        return _BFLOAT16_EPSILON
    return WidenedFromHalf.epsilon if array.dtype.char == "e" else None


def table(values: ArrayLike, name: str) -> Array:
    """Scores of shape (n,) or (n, K)."""
    array = floats(values, name)
    if array.ndim not in (1, 2):
        raise InputError(
            f"{name} must have shape (n,) or (n, K), got shape "
            f"{array.shape}{FLATTEN * (array.ndim > 2)}",
            name,
        )
    return array


def flat(array: Array, name: str) -> Array:
    if array.ndim == 1:
        return array
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    raise InputError(f"{name} must have one value a row, shape (n,), got shape {array.shape}", name)


def column_of_any(values: ArrayLike, name: str) -> Array:
    """One value a row, which need not be a number."""
    array = as_array(values, name)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy would have spelled a NaN or a number among the strings as text.
        array = np.array(values, dtype=object)
    return flat(array, name)


def column(values: ArrayLike, name: str) -> Array:
    """One number a row, of any type that Rust reads in place."""
    array = flat(as_array(values, name), name)
    if array.dtype in _COLUMN_TYPES and array.flags.aligned:
        return array
    return array.view(np.uint8) if array.dtype.kind == "b" else _to_float64(array, name)


def listed(values: ArrayLike, name: str) -> list[float]:
    """An option that is one number or several."""
    numbers: list[float] = column(np.atleast_1d(floats(values, name)), name).tolist()
    return numbers


def column_names(table: object) -> list[Any] | None:
    """The column names of a data frame, an Arrow table, a polars struct or an xarray table."""
    if type(table) is np.ndarray:
        return None
    # Asked of the type, since a frame also answers to the names of its columns.
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):
            return [plain(name) for name in getattr(table, attribute)]
    if hasattr(type(table), "indexes") and len(dims := list(getattr(table, "dims", ()))) == 2:
        coordinates = getattr(table, "indexes", {}).get(dims[-1])
        return None if coordinates is None else [plain(name) for name in coordinates]
    fields = getattr(getattr(table, "dtype", None), "fields", None)
    return [field.name for field in fields] if isinstance(fields, list) else None


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value, and anything else as it is."""
    return value.item() if isinstance(value, np.generic) else value
