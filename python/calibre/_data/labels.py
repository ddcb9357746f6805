"""Turning labels of any kind into the class numbers that Rust takes."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core
from calibre._data import arrays, keys, names, tensors
from calibre._data.arrays import Array
from calibre._data.keys import distinct, first_seen, in_order, named_columns, numbered
from calibre._errors import InputError, InputTypeError

Classes = Iterable[Any] | None


def factorize(array: Any, name: str) -> tuple[list[Any], Array]:
    """Of an array or a text column: the distinct labels, and each row's index among them.

    A missing label is an error.
    """
    is_array = isinstance(array, np.ndarray)
    if is_array and array.dtype.kind in "biufUS":
        values, codes = (first_seen if array.dtype.kind in "US" else distinct)(array)
        labels = values.tolist()
    else:
        try:
            labels, codes = numbered(array.tolist()) if is_array else keys.encoded(array)
        except TypeError as error:
            raise InputTypeError(f"{name} must hold one label a row: {error}", name) from error
    if set(map(type, labels)) == {str}:
        return labels, codes
    for code, label in enumerate(labels):
        if arrays.is_missing(label):
            arrays.refuse_missing(name, np.argmax(codes == code), label)
    return [arrays.plain(label) for label in labels], codes


def codes(groups: Any, name: str) -> Array | None:
    """Each row's key, of one column or several, as a number that does not depend on row order."""
    if groups is None:
        return None
    columns = named_columns(groups)
    if columns is None and getattr(groups, "ndim", 1) == 2:
        columns = dict(enumerate(arrays.as_array(groups, name).T))
    if columns is None:
        return _column_codes(groups, name)
    # In the order of the names, so that the order of the columns changes no fold.
    each = [_column_codes(columns[key], name) for key in in_order(columns)]
    if len({len(one) for one in each}) != 1:
        raise InputError(f"{name} must have one or more columns, all of the same length", name)
    return functools.reduce(
        lambda first, second: distinct(first.astype(np.uint64) << 32 | second)[1], each
    )


def _column_codes(column: ArrayLike, name: str) -> Array:
    is_text = keys.is_text_column(column)
    array: Any = column if is_text else arrays.column_of_any(column, name)
    if not is_text and array.dtype.kind in "biuf":
        values, found = distinct(array)
        # NaN sorts last, and is refused below.
        if not np.isnan(values[-1:]).any():
            return found
    labels, found = factorize(array, name)
    order = sorted(range(len(labels)), key=[*map(repr, labels)].__getitem__)
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return ranks[found]


def is_one_hot(array: Array) -> bool:
    return array.ndim == 2 and array.shape[1] > 1


def label_array(y: ArrayLike, name: str) -> Array:
    """One label a row. One-hot rows become column numbers."""
    array = arrays.as_array(y, name)
    return _flat_labels(y, array, name)


def _flat_labels(y: ArrayLike, array: Array, name: str) -> Array:
    if is_one_hot(array):
        return _core.from_one_hot(arrays.column(array.ravel(), name), array.shape[1], name)
    return arrays.column_of_any(y if array.dtype.kind == "U" else array, name)


def binary_labels(
    y: ArrayLike, pos_label: object, name: str, columns: list[Any] | None = None
) -> tuple[Array, list[Any] | None]:
    """Binary targets, and the negative and the positive label if both are known.

    `columns` names the scores' two columns, which named one-hot labels are matched to.
    """
    if pos_label is not None and np.ndim(pos_label) != 0:  # type: ignore[arg-type]
        raise InputTypeError(f"pos_label must be one label, got {pos_label!r}", "pos_label")
    if pos_label is not None and keys.is_text_column(y):
        return _event_labels(y, pos_label, name)
    given = arrays.as_array(y, name)
    array = _flat_labels(y, given, name)
    if given.shape[1:] == (2,) and (own := names.given_names(y)):
        is_first = names.event_is_first(own, pos_label, None, name)
        if is_first is None and columns and pos_label is None:
            places = names.match_names(own, columns)
            is_first = names.contradicts(places, [0, 1])
        if is_first is not None:
            return (array == (0 if is_first else 1)).view(np.uint8), None
    if pos_label is None:
        if arrays.is_numeric(array):
            return arrays.column(array, name), None
        labels, _ = factorize(array, name)
        raise InputError(
            f"{name}[0] is {arrays.plain(array[0])!r}, but binary labels must be bools, 0 and 1, "
            f"or -1 and 1; pass pos_label to say which of {labels[:5]} is the event",
            name,
        )
    return _event_labels(array, pos_label, name)


def _two_labels(column: Any) -> tuple[list[Any], Array] | None:
    """As `factorize`, if there are just two. Two comparisons take far less time than hashing."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "OTUS" or not column.size:
            return None
        value_at: Any = np.ndarray.item
    else:
        value_at = keys.value_at
    first = value_at(column, 0)
    is_first = np.asarray(column == first)
    if is_first.dtype != bool or is_first.ndim != 1:
        return None
    other = value_at(column, int(is_first.argmin()))
    is_other = np.asarray(column == other)
    return ([first, other], is_other.view(np.uint8)) if (is_first ^ is_other).all() else None


def _event_labels(column: Any, pos_label: object, name: str) -> tuple[Array, list[Any] | None]:
    labels, codes = _two_labels(column) or factorize(column, name)
    others = [label for label in labels if label != pos_label]
    if len(others) > 1 or any(isinstance(o, str) != isinstance(pos_label, str) for o in others):
        raise InputError(
            f"{name} holds the labels {labels[:5]}, but with pos_label={pos_label!r} it may hold "
            "only that and one other label",
            name,
        )
    is_positive = codes == next((at for at, one in enumerate(labels) if one == pos_label), 2)
    return is_positive.view(np.uint8), [*others, arrays.plain(pos_label)] if others else None


def _by_order(array: Any, order: list[Any], name: str) -> Array:
    labels, codes = factorize(array, name)
    position = {label: index for index, label in enumerate(order)}
    for code, label in enumerate(labels):
        if label not in position:
            raise InputError(
                f"{name}[{np.argmax(codes == code)}] is {label!r}, which is not among the classes "
                f"{order[:10]}; classes must list every label, in the order of the columns",
                name,
            )
    return np.array([position[label] for label in labels], dtype=np.int32)[codes]


def checked_classes(classes: Iterable[Any], count: int, columns: list[Any] | None) -> list[Any]:
    if isinstance(classes, str | set | frozenset) or not (
        isinstance(classes, Iterable) or tensors.is_tensor(classes)
    ):
        raise InputTypeError(
            f"classes must be a list in the order of the columns, got {classes!r}", "classes"
        )
    order = [arrays.plain(label) for label in tensors.on_host(classes)]
    if len(order) != count or len(set(order)) != count:
        raise InputError(
            f"classes must hold {count} distinct labels, one for each column, got {order[:10]}",
            "classes",
        )
    places = names.match(order, columns)[0] if columns else [None]
    if None not in places and names.contradicts(places, range(count)):
        raise InputError(
            f"the columns are named {columns}, in another order than classes={order}; "
            "reorder one of them"
        )
    return order


def weighted_labels(array: Array, weights: Array | None) -> Array:
    """The labels of the rows that are there."""
    drops_rows = weights is not None and len(weights) == len(array) and not weights.all()
    return array[weights != 0] if drops_rows else array


def _one_hot_labels(
    y: ArrayLike, given: Array, count: int, known: list[Any] | None, name: str
) -> Array:
    if given.shape[1] != count:
        raise InputError(f"one-hot {name} has {given.shape[1]} columns for {count} classes")
    array, own = _flat_labels(y, given, name), names.given_names(y)
    places = names.match_names(own, known or range(count)) if own else [None]
    if None not in places:
        return np.array(places, dtype=np.int32)[array]
    if own and known and names.contradicts(places, range(count)):
        raise _partly_matched(name, own, known)
    return array


def _partly_matched(name: str, labels: list[Any], columns: list[Any]) -> InputError:
    return InputError(
        f"{name} holds the labels {labels[:10]}, which only partly match the columns' names "
        f"{columns[:10]}; pass classes to give each column's label",
        name,
    )


def _named_order(labels: list[Any], places: list[Any], stems: list[str]) -> list[Any]:
    """The label of each column. One that the sample lacks is its stem, in the others' type."""
    are_numbers = not any(isinstance(label, str) for label in labels)
    order = [int(s) if are_numbers and s.removeprefix("-").isdecimal() else s for s in stems]
    for label, place in zip(labels, places, strict=True):
        order[place] = label
    return order


def _positional_order(labels: list[Any], count: int, name: str) -> list[Any] | None:
    """None if the labels are column numbers, and else their sorted order."""
    are_numbers = [not isinstance(x, str) and x in range(count) for x in labels]
    if all(are_numbers):
        return None
    if any(are_numbers):
        raise InputError(
            f"{name} holds {labels[are_numbers.index(False)]!r} beside labels that are column "
            f"numbers (0 to {count - 1}). If the labels count from 1, pass classes to give each "
            "column's label; if that is a label to ignore, such as padding, drop its rows",
            name,
        )
    if len(labels) != count or len({isinstance(label, str) for label in labels}) > 1:
        raise InputError(
            f"{name} has {len(labels)} distinct labels, such as {labels[:5]}, for {count} columns; "
            "pass classes to give each column's label",
            name,
        )
    return sorted(labels)


def class_labels(
    y: ArrayLike,
    count: int,
    order: list[Any] | None,
    columns: list[Any] | None,
    weights: Array | None,
    name: str,
) -> tuple[Array, list[Any] | None, bool]:
    """Each row's column number, the label of each column unless it is that number, and whether
    the labels were taken for column numbers although none is 0."""
    array: Any = y
    if not (is_text := keys.is_text_column(y)):
        given = arrays.as_array(y, name)
        if is_one_hot(given):
            return _one_hot_labels(y, given, count, order or columns, name), order, False
        array = _flat_labels(y, given, name)
    if order is not None:
        return _by_order(array, order, name), order, False
    present = array
    if not is_text and arrays.is_numeric(array):
        array = arrays.column(array, name)
        present = weighted_labels(array, weights)
        low, high = (present.min(), present.max()) if present.size else (0, 0)
        # Rust words the error for a NaN, with its position.
        if not (low == low and present.size) or (not columns and low >= 0 and high <= count - 1):
            return array, None, bool(low > 0)
    labels, found = factorize(present, name)
    places, stems = names.match(labels, columns) if columns else ([None] * len(labels), [])
    if None not in places:
        order = _named_order(labels, places, stems)
    else:
        order = _positional_order(labels, count, name)
        position = {label: index for index, label in enumerate(order or range(count))}
        expected = [position[label] for label in labels]
        if columns and names.contradicts(places, expected):
            raise _partly_matched(name, labels, columns)
        if order is None:
            return array, None, 0 not in labels
        places = list(expected)
    numbers = np.array(places, dtype=np.int32)[found]
    if present is not array:
        numbers, kept = np.zeros(len(array), np.int32), numbers
        numbers[weights != 0] = kept
    return numbers, None if order == list(range(count)) else order, False
