"""Tables of features, as the extension takes them."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Container, Iterable
from typing import Any, TypeAlias

import numpy as np

from calibre._data import arrays, limits
from calibre._data.arrays import Array
from calibre._data.keys import has_nulls_or_text, levels_of, named_columns
from calibre._errors import InputError, InputTypeError

#: Levels and each row's index among them; or numbers, and whether they only name categories.
Values: TypeAlias = tuple[list[Any], Array] | tuple[Array, bool]
#: A float holds every whole number up to this.
_EXACT = 2**53


class Features(list[tuple[str, Values]]):
    """Named columns that have been read."""

    def take(self, rows: Array | slice) -> Features:
        return Features(
            (name, (first, second[rows]) if isinstance(first, list) else (first[rows], second))  # type: ignore[index,misc]
            for name, (first, second) in self
        )


def columns_of(table: Any) -> dict[str, Any]:
    """The columns by name. Those of a matrix are "0", "1" and so on."""
    if (columns := named_columns(table)) is None:
        matrix = (
            np.array(table, object) if isinstance(table, list | tuple) else np.asanyarray(table)
        )
        if matrix.dtype.names:
            return {name: matrix[name] for name in matrix.dtype.names}
        if matrix.ndim != 2:
            raise InputError(
                "features must be a table, a dict of columns or a matrix, got shape "
                f"{matrix.shape}",
                "features",
            )
        limits.check("the number of features", matrix.shape[1], limits.FEATURES)
        columns = dict(enumerate(matrix.T))
    named = {str(name): column for name, column in columns.items()}
    if len(named) < len(columns):
        raise InputError("two features have the same name as text; make the names distinct")
    return named


def read_features(
    table: Any,
    categorical: Iterable[Any] | None = None,
    wanted: list[str] | None = None,
    fitted_categories: Container[str] = (),
) -> Features:
    """All the columns, or the `wanted` ones."""
    if isinstance(table, Features):
        return table
    columns = columns_of(table)
    coded = {
        str(name)
        for name in (
            [categorical]
            if isinstance(categorical, str)
            else ()
            if categorical is None
            else categorical
        )
    }
    if unknown := coded - columns.keys():
        raise InputError(
            f"categorical lists {min(unknown)!r}, but features has {list(columns)[:20]}",
            "categorical",
        )
    if wanted is not None:
        if missing := [name for name in wanted if name not in columns]:
            raise InputError(
                f"features has no column {missing[0]!r}, which is needed; it has "
                f"{list(columns)[:20]}",
                "features",
            )
        columns = {name: columns[name] for name in wanted}
    limits.check("the number of features", len(columns), limits.FEATURES)
    return Features(
        (name, _values(column, name, name in coded, name in fitted_categories))
        for name, column in columns.items()
    )


def _values(column: Any, name: str, is_coded: bool, was_category: bool) -> Values:
    _require_unicode(name)
    kind = str(getattr(column, "dtype", None) or getattr(column, "type", "")).lower()
    is_category = is_coded or kind.startswith(("categor", "enum", "dictionary", "bool"))
    if np.isscalar(column) or column is None:
        column = [column]
    is_plain = kind.startswith(("int", "uint", "float", "double")) and not has_nulls_or_text(column)
    array = np.asarray(column if is_plain else None)
    # A float cannot tell all large identifiers apart.
    is_long = (
        array.dtype.kind in "iu"
        and array.itemsize == 8
        and (array.max(initial=0) > _EXACT or array.min(initial=0) < -_EXACT)
        and (is_coded or was_category)
    )
    if array.dtype.kind in "iuf" and not is_long:
        return arrays.column(array, f"the feature {name!r}"), is_coded
    levels, codes = levels_of(column, f"the feature {name!r}")
    levels = [_feature_level(value) for value in levels]
    if (
        not is_category
        and all(type(value) in (int, float, type(None)) for value in levels)
        and levels != [None]
        and not (any(type(one) is int and abs(one) > _EXACT for one in levels) and was_category)
    ):
        return np.array(levels, float)[codes], False
    return levels, codes


def _feature_level(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.timedelta):
        raise InputTypeError(
            f"a feature holds the time {value}; pass a number or a category, such as its month"
        )
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, str) and not value.isascii():
        _require_unicode(value)
    return as_level(value)


def as_level(value: Any) -> Any:
    """A value in a type that the extension holds: as it is, or else as text."""
    is_held = isinstance(value, str | float | None) or (
        isinstance(value, int) and abs(value) < 2**63
    )
    return value if is_held else str(value)


def _require_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"features holds {text!r:.60}, which is not valid Unicode; check how it was decoded",
            "features",
        ) from error
