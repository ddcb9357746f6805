"""Refusing arguments whose own labels show that their rows do not line up."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from calibre._errors import InputError

#: The key of a pandas index among an argument's axes. An xarray axis goes by its dimension's name.
_ROWS = object()


def _is_xarray(values: object) -> bool:
    return hasattr(type(values), "dims") and hasattr(type(values), "indexes")


def _axes(values: Any, has_rows: bool) -> dict[Any, Any]:
    """The labels along each axis that has any."""
    if hasattr(type(values), "iloc"):
        index = values.index
        is_default = index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))
        return {} if is_default else {_ROWS: index}
    axes = dict(values.indexes)
    return axes | (
        {_ROWS: axes[values.dims[0]]} if has_rows and values.dims[:1] & axes.keys() else {}
    )


def _is_reordering(first: Any, second: Any) -> bool:
    """Whether two pandas indexes have the same labels in another order."""
    if len(first) != len(second) or first.nlevels != second.nlevels or first.equals(second):
        return False
    return bool(first.isin(second).all() and second.isin(first).all())


def _are_transposed(first: Any, second: Any, has_rows: bool) -> bool:
    """Whether two xarray arrays have dimensions that they share in different places."""
    own, other = (
        [dim for dim in a.dims if dim in b.dims] for a, b in ((first, second), (second, first))
    )
    return own != other or (has_rows and bool(own) and first.dims[0] != second.dims[0])


def require_aligned(arguments: Mapping[str, Any], has_rows: bool = True) -> None:
    """Rows are matched by position, so refuse two arguments that label them in different orders.

    With `has_rows`, the first axis of each is that of the rows. A dict counts as its columns.
    """
    labelled = []
    for name, given in arguments.items():
        if given is not None and type(given) is not np.ndarray:
            if "horizon" in getattr(type(given), "__dataclass_fields__", ()):
                # Censored outcomes keep the index of their times.
                given = None if given.index is None else given.index.to_series()
            columns = given.values() if isinstance(given, dict) else [given]
            labelled += [
                (name, one) for one in columns if hasattr(type(one), "iloc") or _is_xarray(one)
            ]
    # Most come from one frame, and share its index object, which then needs no reading.
    labelled = list(
        {
            id(one.index if hasattr(type(one), "iloc") else one): (name, one)
            for name, one in labelled
        }.values()
    )
    described = [(name, one, _axes(one, has_rows)) for name, one in labelled if len(labelled) > 1]
    for (name, first, own), (other_name, second, other) in itertools.combinations(described, 2):
        if _is_xarray(first) and _is_xarray(second) and _are_transposed(first, second, has_rows):
            raise InputError(
                f"{other_name} has the dimensions {second.dims} but {name} has {first.dims}, and "
                "values are matched by position; transpose one of them",
                other_name,
            )
        if any(_is_reordering(own[axis], other[axis]) for axis in own.keys() & other.keys()):
            raise InputError(
                f"{other_name} and {name} have the same index labels in another order, and rows "
                "are "
                "matched by position; reindex one like the other, or pass plain arrays",
                other_name,
            )
