"""A call's arguments with what they mean, as the extension takes them."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import arrays, labels, limits, names, tensors
from calibre._data.alignment import require_aligned
from calibre._data.arrays import Array, Floats
from calibre._data.censoring import Censored
from calibre._data.features import as_level, read_features
from calibre._data.keys import in_order, is_text_column
from calibre._data.labels import Classes
from calibre._data.row_info import RowInfo
from calibre._errors import InputError

T = TypeVar("T")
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
    def of_event(
        cls, table: ArrayLike, scale: Scale, name: str, needs_event: bool = True
    ) -> Scores:
        """Binary scores that come without labels. Columns named for 0 and 1 go by their names."""
        scores = cls.of(table, scale, name)
        columns = names.given_names(table) if scores.n_columns == 2 else None
        is_first = columns and names.event_is_first(columns, None, None, name)
        if needs_event and columns and is_first is None and in_order(columns) != columns:
            # Labels that are numbers would make the second the event, and those names the first.
            raise InputError(
                f"{name} has the columns {columns}, and no labels to say which is the event; "
                "pass the event's column alone",
                name,
            )
        return scores._replace(event_first=True) if is_first else scores

    @property
    def n_columns(self) -> int:
        return 1 if self.values.ndim == 1 else int(self.values.shape[1])


def event_scores(table: ArrayLike, name: str) -> Floats:
    """The event's checked score in each row."""
    return _core.checked_scores(Scores.of_event(table, "scores", name))


class Data(NamedTuple):
    """Scores and labels with the classes in a standard order, whatever that of named columns.

    Of two classes, label 1 is the event, and `scores.event_first` says where its column is. More
    named columns are sorted by their labels, and `positions` says where each came from.
    """

    labels: Array
    labels_name: str
    scores: Scores
    info: RowInfo
    #: The label that each number stands for, unless it is that number.
    classes: list[Any] | None = None
    positions: list[int] | None = None
    #: The name of each class's column, where the labels are numbers that the names do not match.
    column_names: list[Any] | None = None
    #: If so, `labels` has an outcome for each score, row after row.
    is_multi_label: bool = False

    @property
    def is_binary(self) -> bool:
        return self.scores.n_columns <= 2 and not self.is_multi_label

    @property
    def n_rows(self) -> int:
        return len(self.scores.values)

    @property
    def class_levels(self) -> list[Any] | None:
        """`classes`, in the types that the extension holds."""
        return self.classes and [as_level(label) for label in self.classes]

    def class_names(self) -> list[Any]:
        count = self.scores.n_columns if self.is_multi_label else max(self.scores.n_columns, 2)
        return self.classes or self.column_names or list(range(count))

    def in_column_order(self, each: list[T]) -> list[T]:
        """One item a class, in the order of the caller's columns."""
        if self.positions:
            return [each[index] for index in np.argsort(self.positions)]
        return each[::-1] if self.scores.event_first else each

    def canonical_scores(self) -> Array:
        """The scores in the order of the labels' numbers."""
        values = arrays.floats(self.scores.values, self.scores.name)
        return values[:, ::-1] if self.scores.event_first else values

    def take(self, rows: Array) -> Data:
        """Some of the rows of one label each, whose scale has been judged on all of them."""
        scores = self.scores._replace(values=self.scores.values[rows], is_trusted=True)
        return self._replace(
            labels=self.labels[rows], scores=scores, info=self.info.resolved().take(rows)
        )

    def rearranged(self, classes: list[Any]) -> Data:
        """The same data with its classes in another order."""
        own = self.class_names()
        if own == classes:
            return self
        place = {label: index for index, label in enumerate(own)}
        positions = [place[label] for label in classes]
        if len(classes) == 2:
            scores = self.scores._replace(event_first=not self.scores.event_first)
            return self._replace(
                labels=1 - self.labels, scores=scores, classes=self.classes and classes
            )
        # Before the columns move, so that an error gives a position in the caller's table.
        _core.check(self, False)
        return self._replace(
            labels=np.argsort(positions)[self.labels],
            scores=self.scores._replace(values=self.scores.values[:, positions]),
            classes=self.classes and classes,
            column_names=self.column_names and classes,
            positions=positions,
        )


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
    #: Whether each column forecasts an event of its own.
    is_multi_label: bool = False
    #: Whether earlier rows have settled the scale, so that these logits are believed whatever they
    #: are.
    is_trusted: bool = False
    #: Whether three or more named columns are put into the order of their labels.
    sorts_columns: bool = True
    #: The numeric features that are categories.
    categorical: Any = None
    #: Each row's group of `by`, on which censoring may depend.
    censored_by: Array | None = None
    #: The names of the columns, where the scores are an array made from a frame.
    columns: list[Any] | None = None

    def read(
        self, y: ArrayLike, table: ArrayLike, sample_weight: ArrayLike | None = None, **columns: Any
    ) -> Data:
        """`columns` are the other keywords of `RowInfo.of`."""
        require_aligned(
            {self.names[0]: y, self.names[1]: table, "sample_weight": sample_weight, **columns}
        )
        if columns.get("features") is not None:
            columns["features"] = read_features(columns["features"], self.categorical)
        return self.read_with(y, table, RowInfo.of(sample_weight, **columns))

    def read_with(self, y: ArrayLike, table: ArrayLike, info: RowInfo) -> Data:
        if isinstance(y, Censored):
            return self._read_censored(y, table, info)
        if self.names != ("y", "X") and getattr(table, "ndim", int(not np.isscalar(table))) == 0:
            # To a measure, a single number is a constant forecast.
            table = np.full(
                len(np.atleast_1d(arrays.as_array(y, self.names[0]))),
                arrays.floats(table, self.names[1]),
            )
        name, scores = self.names[0], Scores.of(table, self.scale, self.names[1])
        scores, count = (
            scores._replace(is_trusted=True) if self.is_trusted else scores,
            scores.n_columns,
        )
        if count == 0:
            raise InputError(f"{scores.name} has no columns", scores.name)
        limits.check(f"the number of columns of {scores.name}", count, limits.CLASSES)
        if self.is_multi_label:
            return self._read_labels(y, table, scores, info)
        if count > 2 and not self.takes_classes:
            # Raises, before the labels can draw a complaint that hides the cause.
            labels.label_array(y, name)
            _core.checked_scores(scores)
        if self.pos_label is not None and (count > 2 or self.classes is not None):
            raise InputError(
                "pos_label is for binary scores without classes; pass classes alone", "pos_label"
            )
        columns = (self.columns or names.given_names(table)) if count > 1 else None
        weights = None if info.weights is None else info.weights.values
        if self._is_about_an_event(y, count, weights, columns):
            targets, order = labels.binary_labels(y, self.pos_label, name, columns)
            if count == 2 and self._event_is_first(columns, order):
                scores, columns = scores._replace(event_first=True), columns and columns[::-1]
            return Data(targets, name, scores, info, order, None, _unmatched(columns, order))
        count = max(count, 2)
        order = (
            None if self.classes is None else labels.checked_classes(self.classes, count, columns)
        )
        numbers, order, lacks_zero = labels.class_labels(y, count, order, columns, weights, name)
        data = Data(numbers, name, scores, info, order, None, _unmatched(columns, order))
        if lacks_zero:
            _core.require_labels_from_zero(data)
        # Labels that go by the columns' names mean the same in any order of the columns.
        own = names.given_names(y) if columns and not order else None
        matched = order or own
        if (
            not (columns and matched)
            or None in names.match_names(matched, columns)
            or (count > 2 and not self.sorts_columns)
        ):
            return data
        return data.rearranged(in_order(data.class_names()))

    def _read_censored(self, y: Censored, table: ArrayLike, info: RowInfo) -> Data:
        if self.pos_label is not None or self.classes is not None or self.is_multi_label:
            raise InputError(
                "censored outcomes name their event by cause, so they take no pos_label, "
                "classes or labels"
            )
        data = self._replace(takes_classes=False).read_with(np.zeros(len(y), np.uint8), table, info)
        if info.censoring is None:
            info = y.weighted(
                [arrays.floats(data.scores.values, data.scores.name)], info, self.censored_by
            )
        assert info.censoring is not None
        return data._replace(labels=info.censoring.outcomes(), info=info)

    def _read_labels(self, y: ArrayLike, table: ArrayLike, scores: Scores, info: RowInfo) -> Data:
        name, outcomes = self.names[0], arrays.as_array(y, self.names[0])
        if scores.values.ndim != 2 or outcomes.shape != scores.values.shape:
            raise InputError(
                f"for independent labels, {name} and {scores.name} both have shape (n, L); got "
                f"{outcomes.shape} and {scores.values.shape}"
            )
        own, columns = names.given_names(y), names.given_names(table)
        if own and columns and names.contradicts(names.match_names(own, columns), range(len(own))):
            raise InputError(
                f"{name} and {scores.name} have their columns in different orders; reorder them",
                name,
            )
        targets, _ = labels.binary_labels(outcomes.ravel(), self.pos_label, f"{name}.ravel()")
        shown = arrays.column_names(y) or arrays.column_names(table)
        return Data(targets, name, scores, info, None, None, shown, True)

    def _is_about_an_event(
        self, y: ArrayLike, count: int, weights: Array | None, columns: list[Any] | None
    ) -> bool:
        """Whether the labels say that something happened, and not which column is right."""
        if not self.takes_classes or self.pos_label is not None:
            return True
        if count != 2 or self.classes is not None:
            return count == 1 and self.classes is None
        if is_text_column(y):
            return False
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
            raise InputError(
                f"pos_label={event!r} sorts first, so scikit-learn puts it in column 0 of "
                f"{self.names[1]}, but here the event is in column 1; pass the event's column "
                "alone, or name the columns",
                "pos_label",
            )
        return False


def _unmatched(columns: list[Any] | None, classes: list[Any] | None) -> list[Any] | None:
    """The columns' names, if they are all that the classes can be called by."""
    if not columns or classes or None not in names.match(range(len(columns)), columns)[0]:
        return None
    return columns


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
    **columns: Any,
) -> Data:
    """The arguments of a measure of binary forecasts."""
    reading = Reading(False, scale_of(from_logits), None, pos_label, False, _OF_A_MEASURE)
    return reading.read(y_true, y_pred, sample_weight, **columns)


def class_data(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_weight: ArrayLike | None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
    **columns: Any,
) -> Data:
    """The arguments of a measure of binary or class forecasts."""
    reading = Reading(True, scale_of(from_logits), classes, pos_label, False, _OF_A_MEASURE)
    return reading.read(y_true, y_pred, sample_weight, **columns)
