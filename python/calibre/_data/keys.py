"""Columns of keys or features, from any kind of table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from calibre import _core
from calibre._data import arrays
from calibre._data.arrays import Array
from calibre._errors import InputError, InputTypeError


def named_columns(table: Any) -> dict[Any, Any] | None:
    """The columns of a dict or a data frame, or None for anything else."""
    if isinstance(table, Mapping):
        return dict(table)
    columns = arrays.column_names(table)
    if columns is not None and len(set(columns)) < len(columns):
        raise InputError(f"the columns {columns[:10]} repeat a name; make them distinct")
    if columns is not None and hasattr(table, "struct") and not hasattr(type(table), "columns"):
        table = table.struct.unnest()
    return None if columns is None else {name: table[name] for name in columns}


def first_seen(array: Array) -> tuple[Array, Array]:
    """The distinct bit patterns as they first appear, and each row's index among them."""
    firsts, codes = _core.number_keys(np.ascontiguousarray(array).view(np.uint8), array.itemsize)
    return array[firsts], codes


def numbered(items: list[Any]) -> tuple[list[Any], Array]:
    """The same for Python objects."""
    index = {value: code for code, value in enumerate(dict.fromkeys(items))}
    return list(index), np.fromiter(map(index.__getitem__, items), np.intp, len(items))


def distinct(array: Array) -> tuple[Array, Array]:
    """The distinct numbers or times in order, and each row's index among them."""
    seen, codes = first_seen(array)
    ordered, ranks = np.unique(seen, return_inverse=True)
    return ordered, ranks.astype(np.uint32)[codes]


def in_order(values: Iterable[Any]) -> list[Any]:
    """Sorted, also if their types cannot be compared."""
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=repr)


def levels_of(column: Any, name: str) -> tuple[list[Any], Array]:
    """The distinct values in order, with None for missing last, and each row's index among them."""
    try:
        found, codes = encoded(column) if _is_pandas(column) else _distinct(column, name)
        hash(tuple(found))
    except (TypeError, NotImplementedError) as error:
        raise InputTypeError(f"{name} must hold one number or text a row: {error}", name) from error
    used = np.zeros(len(found), bool)
    used[codes] = True
    found = [None if arrays.is_missing(value) else arrays.plain(value) for value in found]
    present: set[Any] = {value for value, is_used in zip(found, used, strict=True) if is_used}
    levels = in_order(present - {None})
    if (ordered := getattr(getattr(column, "dtype", None), "categories", None)) is not None:
        levels = [value for value in list(ordered) if value in present]
    levels += [None] * (None in present)
    index = {value: code for code, value in enumerate(levels)}
    return levels, np.array([index.get(value, 0) for value in found], np.uint32)[codes]


def _distinct(column: Any, name: str) -> tuple[list[Any], Array]:
    if hasattr(column, "to_arrow") and str(column.dtype) == "Object":
        column = column.to_list()
    if hasattr(column, "null_count") and has_nulls_or_text(column):
        return encoded(column)
    array = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if np.ma.is_masked(column):
        array = np.array(column.tolist(), object)
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value a row, got shape {array.shape}", name)
    if array.dtype.kind in "iub" and len(array) and array.min() >= 0 and array.max() < 2**16:
        kept = np.arange(int(array.max()) + 1).astype(array.dtype)
        return kept.tolist(), array.astype(np.intp, copy=False)
    if array.dtype.kind in "iufMm":
        kept, codes = distinct(array)
        is_nanoseconds = array.dtype.kind == "M" and array.dtype.name.endswith("[ns]")
        return (kept.astype("M8[us]") if is_nanoseconds else kept).tolist(), codes
    if array.dtype.kind in "US":
        kept, codes = first_seen(array)
        return kept.tolist(), codes
    return numbered(array.tolist())


def has_nulls_or_text(column: Any) -> bool:
    """Whether NumPy would lose something of a column, or make objects of it."""
    if not hasattr(column, "null_count"):
        # NumPy would turn pandas' nullable integers into floats, which cannot tell long ones apart.
        is_nullable = getattr(getattr(column, "dtype", None), "kind", None) in ("i", "u")
        return bool(
            column.hasnans
            if is_nullable and hasattr(column, "hasnans")
            else np.ma.is_masked(column)
        )
    nulls = column.null_count() if callable(column.null_count) else column.null_count
    kind = str(getattr(column, "dtype", None) or column.type).lower()
    is_held = kind.startswith(("int", "uint", "float", "double")) and not kind.endswith("128")
    return bool(nulls) or not is_held


def _is_pandas(column: Any) -> bool:
    return hasattr(type(column), "iloc") and hasattr(type(column), "factorize")


def value_at(column: Any, row: int) -> Any:
    """Of a pandas, a polars or an Arrow column."""
    value = column.iloc[row] if _is_pandas(column) else column[row]
    return value.as_py() if hasattr(value, "as_py") else value


def is_text_column(column: Any) -> bool:
    """Whether it is text that its own library can encode, far sooner than NumPy can."""
    is_column = _is_pandas(column) or (
        hasattr(type(column), "null_count")
        and not hasattr(type(column), "columns")
        and str(getattr(column, "dtype", None)) != "Object"
    )
    return is_column and len(column) > 0 and isinstance(value_at(column, 0), str)


def encoded(column: Any) -> tuple[list[Any], Array]:
    """A pandas, polars or Arrow column's distinct values, and each row's index among them."""
    if _is_pandas(column):
        codes, values = column.factorize(use_na_sentinel=False)
        return values.tolist(), codes
    if hasattr(column, "to_arrow"):
        values = column.unique(maintain_order=True)
        codes = column.replace_strict(values, np.arange(len(values))) if len(column) else []
        return values.to_list(), np.asarray(codes, np.intp)
    plain = column.cast(getattr(column.type, "value_type", column.type))
    plain = plain.combine_chunks() if hasattr(plain, "combine_chunks") else plain
    encoded = plain.dictionary_encode("encode")
    return encoded.dictionary.to_pylist(), np.asarray(encoded.indices)


def groups_of(by: Any, rows: int) -> tuple[dict[str, list[Any]], Array]:
    """Each group's value of each key, and each row's group."""
    own = getattr(by, "name", None)
    columns = named_columns(by)
    columns = {own if own and isinstance(own, str) else "group": by} if columns is None else columns
    if not columns:
        raise InputError("by has no columns", "by")
    if len(set(map(str, columns))) < len(columns):
        raise InputError("two columns of by have the same name as text; make the names distinct")
    keys: dict[str, list[Any]] = {}
    for name, column in columns.items():
        levels, codes = levels_of(column, "by")
        if len(codes) != rows:
            raise InputError(
                f"by has {len(codes)} rows but y_true has {rows}; they must have the same length",
                "by",
            )
        if not keys:
            keys, groups = {str(name): levels}, codes
            continue
        pairs, groups = distinct(groups.astype(np.int64) * len(levels) + codes)
        before, added = (part.tolist() for part in np.divmod(pairs, len(levels)))
        keys = {key: [values[code] for code in before] for key, values in keys.items()}
        keys[str(name)] = [levels[code] for code in added]
    return keys, groups.astype(np.uint32, copy=False)
