"""Tensors and half precision, without importing any library that makes them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: NumPy has no bfloat16. In a record, its bits cannot be mistaken for integers.
BFLOAT16 = np.dtype([("bfloat16", "u2")])
#: A smaller matrix is simply widened.
_LARGE = 1 << 16


def is_tensor(values: object) -> bool:
    return hasattr(type(values), "detach")


def is_bfloat16(values: object) -> bool:
    return str(getattr(values, "dtype", "")).endswith("bfloat16")


def on_host(values: Any) -> Any:
    """What NumPy can read: a tensor without its gradient or its device, and bfloat16 widened."""
    if is_tensor(values):
        host = values.detach().cpu()
        return (host.float() if is_bfloat16(host) else host).numpy()
    return np.asarray(values).astype(np.float32) if is_bfloat16(values) else values


def half_matrix(values: Any) -> NDArray[Any] | None:
    """A large matrix of class scores in half precision, as it is."""
    shape: Any = getattr(values, "shape", ())
    if not (len(shape) == 2 and str(getattr(values, "dtype", "")).endswith("float16")):
        return None
    if shape[1] <= 2 or shape[0] * shape[1] < _LARGE or np.ma.isMaskedArray(values):
        return None
    if is_tensor(values) and is_bfloat16(values):
        host = values.detach().cpu()
        array = host.view(host.new_empty(0).short().dtype).numpy()
    else:
        array = np.asarray(on_host(values) if is_tensor(values) else values)
    array = np.require(array, requirements="A")
    return np.asarray(array.view(BFLOAT16) if is_bfloat16(values) else array)


def widened_bits(array: NDArray[Any]) -> NDArray[Any]:
    return (array["bfloat16"].astype(np.uint32) << 16).view(np.float32)
