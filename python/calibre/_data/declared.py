"""The door: a call's arguments with what they mean, as the extension takes them."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _limits, _options
from calibre._data import arrays, labels, names, tensors
from calibre._data.arrays import Array, Floats
from calibre._data.labels import Classes
from calibre._data.weights import Weights, weights

Scale = Literal["probabilities", "logits", "scores"]


def scale_of(from_logits: object) -> Scale:
    return "logits" if _options.flag(from_logits, "from_logits") else "probabilities"


class Scores(NamedTuple):
    values: Array
    scale: Scale
    name: str
    #: Of the type that the values were widened from.
    epsilon: float | None = None
    event_first: bool = False
    is_trusted: bool = False

    @classmethod
    def of(cls, table: ArrayLike, scale: Scale, name: str) -> Scores:
        is_usual = type(table) is np.ndarray and table.dtype in arrays.FLOAT_TYPES
        if not is_usual and (half := tensors.half_matrix(table)) is not None:
            return cls(half, scale, name)
        given = arrays.as_array(table, name)
        values, epsilon = arrays.table(given, name), arrays.rounding_of(table, given)
        return cls(values, scale, name, epsilon, False, type(table) is arrays.Margins)

    @classmethod
    def of_event(cls, table: ArrayLike, scale: Scale, name: str) -> Scores:
        """Binary scores that come without labels. Columns named for 0 and 1 go by their names."""
        scores = cls.of(table, scale, name)
        columns = names.given_names(table) if scores.n_columns == 2 else None
        is_first = columns and names.event_is_first(columns, None, None, name)
        return scores._replace(event_first=True) if is_first else scores

    @property
    def n_columns(self) -> int:
        return 1 if self.values.ndim == 1 else int(self.values.shape[1])


def event_scores(table: ArrayLike, name: str) -> Floats:
    """The event's checked score in each row."""
    return _core.checked_scores(Scores.of_event(table, "scores", name))


class Data(NamedTuple):
    """Labels are column numbers, but of two columns 1 is the event, whichever column that has."""

    labels: Array
    labels_name: str
    scores: Scores
    weights: Weights | None = None
    clusters: Array | None = None
    #: The label that each number stands for, unless it is that number.
    classes: list[Any] | None = None

    @property
    def is_binary(self) -> bool:
        return self.scores.n_columns <= 2

    def class_names(self) -> list[Any]:
        return self.classes or list(range(max(self.scores.n_columns, 2)))

    def canonical_scores(self) -> Array:
        """The scores with the event's column second."""
        values = arrays.floats(self.scores.values, self.scores.name)
        return values[:, ::-1] if self.scores.event_first else values


class Reading(NamedTuple):
    """How a call reads its scores and labels."""

    takes_classes: bool
    scale: Scale
    classes: Classes = None
    pos_label: object = None
    #: Whether targets may be any real numbers.
    real_targets: bool = False
    #: Of the labels and the scores.
    names: tuple[str, str] = ("y", "X")

    def read(
        self,
        y: ArrayLike,
        table: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None = None,
    ) -> Data:
        name, scores = self.names[0], Scores.of(table, self.scale, self.names[1])
        count, given, clusters = scores.n_columns, weights(sample_weight), labels.codes(groups)
        if count == 0:
            raise ValueError(f"{scores.name} has no columns")
        _limits.check(f"the number of columns of {scores.name}", count, _limits.CLASSES)
        if count > 2 and not self.takes_classes:
            # Raises, before the labels can draw a complaint that hides the cause.
            _core.checked_scores(scores)
        if self.pos_label is not None and (count > 2 or self.classes is not None):
            raise ValueError("pos_label is for binary scores without classes; pass classes alone")
        columns = names.given_names(table) if count > 1 else None
        values = None if given is None else given.values
        if self._is_about_an_event(y, count, values, columns):
            targets, order = labels.binary_labels(y, self.pos_label, name, columns)
            if count == 2 and self._event_is_first(columns, order):
                scores = scores._replace(event_first=True)
            return Data(targets, name, scores, given, clusters, order)
        count = max(count, 2)
        order = (
            None if self.classes is None else labels.checked_classes(self.classes, count, columns)
        )
        numbers, order, lacks_zero = labels.class_labels(y, count, order, columns, values, name)
        data = Data(numbers, name, scores, given, clusters, order)
        if lacks_zero:
            _core.require_labels_from_zero(data)
        return data

    def _is_about_an_event(
        self, y: ArrayLike, count: int, weights: Array | None, columns: list[Any] | None
    ) -> bool:
        """Whether the labels say that something happened, and not which column is right."""
        if not self.takes_classes or self.pos_label is not None:
            return True
        if count != 2 or self.classes is not None:
            return count == 1 and self.classes is None
        array = arrays.as_array(y, self.names[0])
        if labels.is_one_hot(array) or not arrays.is_numeric(array):
            return False
        present = labels.weighted_labels(arrays.column(array, self.names[0]), weights)
        if columns and (present == 1).all() and names.match([0, -1], columns)[0] == [None, None]:
            # The columns may be named for 1 and 2.
            return False
        return not (present.min(initial=0) < -1 or present.max(initial=0) > 1)

    def _event_is_first(self, columns: list[Any] | None, order: list[Any] | None) -> bool:
        event, other = arrays.plain(self.pos_label), order[0] if order else None
        is_first = columns and names.event_is_first(columns, event, other, self.names[1])
        if is_first is not None:
            return bool(is_first)
        if event is not None and (
            event in (0, -1) if other is None else _sorts_before(event, other)
        ):
            raise ValueError(
                f"pos_label={event!r} sorts first, so scikit-learn puts it in column 0 of "
                f"{self.names[1]}, but here the event is in column 1; pass the event's column "
                "alone, or name the columns"
            )
        return False


def _sorts_before(first: Any, second: Any) -> bool:
    try:
        return bool(first < second)
    except TypeError:
        return False


_OF_A_MEASURE = "y_true", "y_pred"


def binary_data(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_weight: ArrayLike | None,
    pos_label: object,
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> Data:
    """The arguments of a measure of binary forecasts."""
    reading = Reading(False, scale_of(from_logits), None, pos_label, False, _OF_A_MEASURE)
    return reading.read(y_true, y_pred, sample_weight, groups)


def class_data(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_weight: ArrayLike | None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> Data:
    """The arguments of a measure of binary or class forecasts."""
    reading = Reading(True, scale_of(from_logits), classes, pos_label, False, _OF_A_MEASURE)
    return reading.read(y_true, y_pred, sample_weight, groups)
