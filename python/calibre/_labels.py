"""Turning labels of any kind into the class numbers that Rust takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _arrays, _core
from calibre._arrays import Array, Data

Classes = Iterable[Any] | None


def factorize(array: Array, name: str) -> tuple[list[Any], Array]:
    """The distinct labels, and each row's index among them. A missing label is an error."""
    if array.dtype.kind in "biuf":
        distinct = np.unique(array)
        labels, codes = distinct.tolist(), np.searchsorted(distinct, array)
    else:
        items = array.tolist()
        try:
            labels = list(dict.fromkeys(items))
        except TypeError as error:
            raise TypeError(f"{name} must hold one label a row: {error}") from error
        index = {label: code for code, label in enumerate(labels)}
        codes = np.fromiter(map(index.__getitem__, items), np.intp, len(items))
    for code, label in enumerate(labels):
        if _arrays.is_missing(label):
            _arrays.refuse_missing(name, np.argmax(codes == code), label)
    return [_arrays.plain(label) for label in labels], codes


def label_array(y: ArrayLike, name: str) -> Array:
    """One label a row. One-hot rows become class numbers."""
    array = _arrays.as_array(y, name)
    if array.ndim == 2 and array.shape[1] > 1:
        return _core.from_one_hot([_arrays.column(column, name) for column in array.T], name)
    return _arrays.column_of_any(y if array.dtype.kind == "U" else array, name)


def binary_labels(y: ArrayLike, pos_label: object, name: str) -> tuple[Array, list[Any] | None]:
    """Binary targets, and the negative and the positive label if both are known."""
    check_event_column(y, pos_label, name)
    array = label_array(y, name)
    if pos_label is None:
        if _arrays.is_numeric(array):
            return _arrays.column(array, name), None
        labels, _ = factorize(array, name)
        raise ValueError(
            f"{name}[0] is {_arrays.plain(array[0])!r}, but binary labels must be bools, 0 and 1, "
            f"or -1 and 1; pass pos_label to say which of {labels[:5]} is the event"
        )
    if np.ndim(pos_label) != 0:  # type: ignore[arg-type]
        raise TypeError(f"pos_label must be one label, got {pos_label!r}")
    if array.dtype.kind != "O" and array.size:
        # Two comparisons settle the usual case far sooner than hashing every label.
        positive = array == pos_label
        other = array[positive.argmin()]
        if positive.any() and not positive.all() and (positive | (array == other)).all():
            return positive.view(np.uint8), [other.item(), _arrays.plain(pos_label)]
    labels, codes = factorize(array, name)
    others = [label for label in labels if label != pos_label]
    if len(others) > 1 or any(isinstance(o, str) != isinstance(pos_label, str) for o in others):
        raise ValueError(
            f"{name} holds the labels {labels[:5]}, but with pos_label={pos_label!r} it may hold "
            "only that and one other label"
        )
    is_positive = np.array([label == pos_label for label in labels], dtype=np.uint8)
    return is_positive[codes], [*others, _arrays.plain(pos_label)] if others else None


def check_event_column(table: object, pos_label: object, name: str) -> None:
    """Refuse a frame whose names put the event in column 0, since column 1 is the one read."""
    names = _arrays.column_names(table)
    if names is None or len(names) != 2 or names == [0, 1] or np.ndim(pos_label):  # type: ignore[arg-type]
        return
    if names in ([1, 0], [1, -1]) if pos_label is None else names[0] == pos_label:
        raise ValueError(
            f"{name} has the columns {names}, but the event's must be the second; "
            "swap them, or pass that column alone"
        )


def _by_order(array: Array, order: list[Any], name: str) -> Array:
    labels, codes = factorize(array, name)
    position = {label: index for index, label in enumerate(order)}
    for code, label in enumerate(labels):
        if label not in position:
            raise ValueError(
                f"{name}[{np.argmax(codes == code)}] is {label!r}, which is not among the classes "
                f"{order[:10]}; classes must list every label, in the order of the columns"
            )
    return np.array([position[label] for label in labels], dtype=np.int32)[codes]


def _checked_order(classes: Iterable[Any], count: int, columns: list[Any] | None) -> list[Any]:
    if isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list in the order of the columns, got {classes!r}")
    order = [_arrays.plain(label) for label in classes]
    if len(order) != count or len(set(order)) != count:
        raise ValueError(
            f"classes must hold {count} distinct labels, one for each column, got {order[:10]}"
        )
    if columns not in (None, order, list(range(count))) and set(columns or ()) == set(order):
        raise ValueError(
            f"the columns are named {columns}, in another order than classes={order}; "
            "reorder one of them"
        )
    return order


def _are_column_numbers(array: Array, count: int, weights: Array | None) -> bool:
    """Whether numeric labels should go to Rust as they are, to be read or refused there."""
    least = -1 if count == 2 else 0
    if array.size == 0 or not (array.min() < least or array.max() >= count):
        return True
    has_dropped_rows = weights is not None and len(weights) == len(array) and not weights.all()
    return has_dropped_rows and _are_column_numbers(array[weights != 0], count, None)


def class_labels(
    y: ArrayLike,
    count: int,
    classes: Classes,
    columns: list[Any] | None,
    weights: Array | None,
    name: str,
) -> tuple[Array, list[Any] | None]:
    """Each row's column number, and the label of each column unless it is that number."""
    order = None if classes is None else _checked_order(classes, count, columns)
    given = _arrays.as_array(y, name)
    if given.ndim == 2 and given.shape[1] > 1:
        if given.shape[1] != count:
            raise ValueError(f"one-hot {name} has {given.shape[1]} columns for {count} classes")
        array, names, expected = label_array(given, name), _arrays.column_names(y), order or columns
        if names and expected and set(names) == set(expected):
            array = np.array([expected.index(label) for label in names])[array]
        return array, order
    array = label_array(y if given.dtype.kind == "U" else given, name)
    if order is not None:
        return _by_order(array, order, name), order

    is_named = columns and columns != list(range(count)) and len(set(columns)) == count
    names = columns if is_named else None
    numeric = _arrays.is_numeric(array)
    if numeric and _are_column_numbers(_arrays.column(array, name), count, weights):
        labels = factorize(array, name)[0] if names and not isinstance(names[0], str) else []
        if names and labels and set(labels) <= set(names):
            if all(label < 0 or names.index(label) == label for label in labels):
                return _by_order(array, names, name), names
            raise ValueError(
                f"{name} could hold column numbers or the columns' names {names[:10]}; "
                "pass classes to say which label each column is for"
            )
        return _arrays.column(array, name), None

    labels, codes = factorize(array, name)
    if names and set(labels) <= set(names):
        order = names
    elif len(labels) == count and len({isinstance(label, str) for label in labels}) == 1:
        order = sorted(labels)
        if names and any(a != b and a in names for a, b in zip(order, names, strict=True)):
            raise ValueError(
                f"{name} holds the labels {order[:10]}, which only partly match the columns' "
                f"names {names[:10]}; pass classes to give each column's label"
            )
    elif numeric and count > 2:
        return _arrays.column(array, name), None
    else:
        raise ValueError(
            f"{name} has {len(labels)} distinct labels, such as {labels[:5]}, for {count} columns; "
            "pass classes to give each column's label"
        )
    return np.array([order.index(label) for label in labels], dtype=np.int32)[codes], order


def labelled_binary_data(
    y: ArrayLike,
    table: ArrayLike,
    sample_weight: ArrayLike | None,
    pos_label: object,
    names: tuple[str, str],
) -> tuple[Data, list[Any] | None]:
    """The arguments of a function of binary scores, and the two labels if both are known."""
    scores = _arrays.scores(table, names[1])
    if scores.ndim == 2 and scores.shape[1] > 2:
        # Raises, before the labels can draw a complaint that hides the cause.
        _core.checked_scores(scores, "scores", names[1])
    check_event_column(table, pos_label, names[1])
    labels, order = binary_labels(y, pos_label, names[0])
    return (labels, scores, _arrays.weights(sample_weight)), order


def binary_data(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None, pos_label: object
) -> Data:
    """The arguments of a binary measure."""
    return labelled_binary_data(y_true, y_pred, sample_weight, pos_label, ("y_true", "y_pred"))[0]


def class_data(
    y: ArrayLike,
    table: ArrayLike,
    sample_weight: ArrayLike | None,
    classes: Classes = None,
    pos_label: object = None,
    names: tuple[str, str] = ("y_true", "y_pred"),
) -> tuple[Data, list[Any] | None]:
    """The arguments of a function of binary or multiclass scores, and the columns' labels."""
    scores, weights = _arrays.scores(table, names[1]), _arrays.weights(sample_weight)
    count = 1 if scores.ndim == 1 else scores.shape[1]
    if count == 0:
        raise ValueError(f"{names[1]} has no columns")
    if pos_label is not None and (count > 2 or classes is not None):
        raise ValueError("pos_label is for binary scores without classes; pass classes alone")
    if pos_label is not None or (count == 1 and classes is None):
        check_event_column(table, pos_label, names[1])
        labels, order = binary_labels(y, pos_label, names[0])
    else:
        columns = _arrays.column_names(table) if count > 1 else None
        labels, order = class_labels(y, max(count, 2), classes, columns, weights, names[0])
    return (labels, scores, weights), order
