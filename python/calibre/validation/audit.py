"""Finding the segments where a model is wrong."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core, _data, _options
from calibre._data import Array, Classes
from calibre._data.features import Features, columns_of, read_features
from calibre._errors import InputError
from calibre._results import Estimate, Result, Shown, amount, digits, p_statement, p_text, printable


def describe(condition: _core.Condition) -> str:
    """A condition in words."""
    name = "prediction" if condition["feature"] is None else printable(condition["feature"])
    name = f"column {name}" if name.isdigit() else name
    if "is" in (requirement := condition["requirement"]):
        level = requirement["is"]
        return f"{name} is missing" if level is None else f"{name} = {printable(level)}"
    low, high = (None if end is None else f"{end:.15g}" for end in requirement["between"])
    if low and high:
        return f"{low} < {name} <= {high}"
    return f"{name} > {low}" if low else f"{name} <= {high}" if high else f"{name} is present"


@dataclass(frozen=True)
class Segment(Result):
    """Rows whose predictions are off. `p_value` allows for the search; the interval does not."""

    description: str
    n: int
    observed: float
    expected: float
    observed_expected: Estimate
    p_value: float
    conditions: tuple[_core.Condition, ...] = field(repr=False)
    #: For a condition on the prediction: the audited rows' columns and fingerprint, and which
    #: meet it.
    _audited: tuple[list[str], int, Array] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        counts = (
            f"{self.n:,} rows, {amount(self.observed)} events, {digits(self.expected, 2)} expected"
        )
        return f"{self.description}: {counts}"

    def mask(self, features: Any, y_pred: ArrayLike | None = None) -> NDArray[np.bool_]:
        """Which rows belong to it. If it has a condition on the prediction, rows other than those
        that were audited need `y_pred`: the audited event's probabilities."""
        if not (columns := columns_of(features)):
            raise InputError("features has no columns", "features")
        first = next(iter(columns.values()))
        rows = 1 if first is None or np.isscalar(first) else len(first)
        inside = np.ones(rows, bool)
        for condition in self.conditions:
            if (name := condition["feature"]) is not None:
                categories = {name} if "is" in condition["requirement"] else set()
                read = read_features(features, None, [name], categories)
                meets = _core.condition_mask(condition, read)
            elif y_pred is not None:
                meets = _meets(condition, _data.event_scores(y_pred, "y_pred"))
            elif (
                self._audited
                and _core.fingerprint(read_features(features, None, self._audited[0]), rows)
                == self._audited[1]
            ):
                meets = self._audited[2]
            else:
                raise InputError(
                    f"{self.description!r} depends on the prediction, so other rows need y_pred"
                )
            if len(meets) != rows:
                given = "y_pred" if name is None else f"the feature {name!r}"
                raise InputError(f"{given} has {len(meets)} rows, but features has {rows}", given)
            inside &= meets
        return inside


def _meets(condition: _core.Condition, predictions: Array) -> NDArray[np.bool_]:
    return _core.condition_mask(condition, Features([("", (predictions, False))]))


@dataclass(frozen=True, repr=False)
class SegmentAudit(Shown):
    """The `p_value` of "calibrated in every segment", and those under `alpha`, worst first."""

    p_value: float
    segments: tuple[Segment, ...]
    alpha: float

    def _title(self) -> str:
        if math.isnan(self.p_value):
            return "Undecided: all rows are in one group, which cannot show how much groups vary"
        count = len(self.segments)
        found = f"{count or 'No'} miscalibrated segment{'s' * (count != 1)} found"
        return f"{found} ({p_statement(self.p_value)})"

    def _header(self) -> list[str]:
        return ["segment", "rows", "events", "expected", "adjusted p"] if self.segments else []

    def _rows(self) -> Iterator[list[str]]:
        for one in self.segments:
            yield [
                one.description,
                f"{one.n:,}",
                amount(one.observed),
                digits(one.expected),
                p_text(one.p_value),
            ]

    def plot(self, *, ax: Any = None) -> Any:
        """Draw each segment's observed over expected events. Returns the axes."""
        from calibre.plots.validation import plot_forest

        names = [f"{one.description} (n = {one.n:,})" for one in self.segments]
        estimates, flags = (
            [one.observed_expected for one in self.segments],
            [one.p_value < 0.05 for one in self.segments],
        )
        ax = plot_forest(names, estimates, flags, "observed_expected", ax)
        if not self.segments:
            ax.set_title(self._title())
        return ax


def audit_segments(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    features: Any,
    *,
    categorical: Iterable[Any] | None = None,
    label: object = None,
    alpha: float = 0.05,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> SegmentAudit:
    """Search for segments with more or fewer events than predicted.

    It tries every level, ranges of each number and of the prediction, and by beam search their
    conjunctions of up to three. Each p-value is multiplied by the number of segments as simple as
    its own, so the audit errs on the side of silence. It lists at most ten.

    Parameters
    ----------
    features
        A pandas, polars or Arrow table, a dict of columns, or a matrix. Text, bools and categorical
        columns are categories, and missing is a value.
    categorical
        The names, or in a matrix the numbers, of numeric columns that are categories.
    label
        The class to audit against the rest. By default it is the event, or of more than two
        classes the top label.

    Returns
    -------
    SegmentAudit
        The `p_value` of "calibrated in every segment", and the `segments` under `alpha`, worst
        first.

    Examples
    --------
    >>> audit = audit_segments([1, 0] * 50, [0.5] * 100, {"site": ["a", "b"] * 50})
    >>> print(audit.segments[0])
    site = a: 50 rows, 50 events, 25 expected
    """
    reading = _data.Reading(
        True,
        _data.scale_of(from_logits),
        classes,
        pos_label,
        names=("y_true", "y_pred"),
        categorical=categorical,
    )
    data = reading.read(y_true, y_pred, sample_weight, groups=groups, features=features)
    names = data.class_names()
    names = names if label in names or data.classes else list(range(len(names)))
    if label is not None and label not in names:
        raise InputError(f"label must be one of the classes {names[:10]}, got {label!r}", "label")
    column, alpha = None if label is None else names.index(label), _options.real(alpha, "alpha")
    read = data.info.features or read_features(features)
    audit, segments = _core.audit_segments(data, column, alpha), []
    for found in audit["segments"]:
        conditions, audited = tuple(found["conditions"]), None
        if conditions and conditions[-1]["feature"] is None:
            inside = _meets(conditions[-1], _core.audited_scores(data, column))
            # As `mask` reads them, which is not told what is categorical.
            plain = read if categorical is None else read_features(features)
            audited = [name for name, _ in read], _core.fingerprint(plain, len(inside)), inside
        description = " and ".join(map(describe, conditions)) or "all rows"
        counts, ratio = (
            (round(found["n"]), found["observed"], found["expected"]),
            Estimate(**found["observed_expected"]),
        )
        segments.append(Segment(description, *counts, ratio, found["p_value"], conditions, audited))
    return SegmentAudit(audit["p_value"], tuple(segments), alpha)
