"""Summaries of bounded size, for more rows than one machine holds."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import threading
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core, _data, _options
from calibre._data import Classes, Floats
from calibre._data.arrays import column_of_any
from calibre._data.keys import in_order
from calibre._data.labels import factorize
from calibre._errors import InputError, InputTypeError
from calibre._results import ReadOnly, amount, p_statement
from calibre.report import CalibrationReport, calibration_report
from calibre.report._findings import advice_for, class_text
from calibre.stream._batches import Batched, read_keys, restored_key, saved_key
from calibre.validation.table import CalibrationTable, calibration_table

__all__ = ["ScoreSummary", "WeightedRows"]


#: Groups are kept in this many sets, which leaves the tests some thirty degrees of freedom.
_SETS = 32
_COLUMNS: tuple[Literal["scores", "targets", "weights"], ...] = "scores", "targets", "weights"


def _sets_of(groups: ArrayLike) -> NDArray[np.uint32]:
    """Each row's set, by a hash of its group that is the same in every batch and process."""
    names, codes = factorize(column_of_any(groups, "groups"), "groups")
    # 7 and 7.0 are one group.
    texts = (str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in names)
    digests = (hashlib.blake2b(text.encode(), digest_size=1).digest() for text in texts)
    return np.array([digest[0] % _SETS for digest in digests], np.uint32)[codes]


class WeightedRows(NamedTuple):
    """Rows that stand for a summary's. The names are those of the metrics' arguments."""

    y_true: NDArray[Any]
    y_pred: Floats
    sample_weight: Floats


class ScoreSummary(Batched):
    """Counts, events and score sums of probabilities on a fine fixed grid.

    The grid has 12,000 even cells, cut further towards 0 and 1, so a summary takes at most 1.3 MB a
    class however many rows it has seen, and threads may share it. `rows` hands back weighted rows
    for any binary metric or calibrator. No score moves by more than 1/12000, or near 0 and 1 by
    more than 1.6% of its distance from there (down to 2e-10). ECE is exact if `n_bins` divides
    12,000.

    Parameters
    ----------
    top_label
        Keep only the top label, the log loss and the Brier score, in one class's memory.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.
        Give them if a batch may lack some of the labels.
    from_logits
        Whether the scores are logits or margins, and not probabilities.

    Examples
    --------
    >>> from calibre import expected_calibration_error
    >>> monday = ScoreSummary().update([0, 1], [0.25, 0.25])
    >>> tuesday = ScoreSummary().update([1, 1], [0.25, 0.25])
    >>> y, p, weight = monday.merge(tuesday).rows()
    >>> expected_calibration_error(y, p, sample_weight=weight)
    0.5
    """

    top_label = False

    def __init__(
        self,
        *,
        classes: Classes = None,
        pos_label: object = None,
        top_label: bool = False,
        from_logits: bool = False,
    ) -> None:
        super().__init__(classes, pos_label, from_logits)
        self.top_label = _options.flag(top_label, "top_label")
        self._cells = _core.Summary()

    def __getstate__(self) -> dict[str, Any]:
        copy = self.merge(ScoreSummary())
        return {name: value for name, value in vars(copy).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        from_logits: bool | None = None,
        groups: ArrayLike | None = None,
        by: Any = None,
    ) -> Self:
        """Add binary or class probabilities. Returns self.

        `groups` names the rows that are not independent, such as one image's pixels. `by` keeps a
        summary for each key too, for `table` and ``summary[key]``; of several columns, a key is a
        tuple in the order of their names. Each must come with every batch,
        or with none. After an error the summary is as it was.
        """
        _data.require_aligned({"y_true": y_true, "y_pred": y_pred, "groups": groups, "by": by})
        if (data := self._read(y_true, y_pred, sample_weight, from_logits)) is not None:
            sets = None if groups is None else _sets_of(groups)
            keys, codes = read_keys(by, data.n_rows)
            cells = _core.Summary.of(data, self.top_label, sets, list(map(json.dumps, keys)), codes)
            with self._lock:
                self._absorb(cells, data.classes, data.column_names)
                self._has_read_logits |= data.scores.scale == "logits"
        return self

    def reset(self) -> Self:
        """Forget all the rows. Returns self."""
        with self._lock:
            self._cells = _core.Summary()
            self._forget()
        return self

    def _holding(self, cells: _core.Summary) -> ScoreSummary:
        own = ScoreSummary()
        vars(own).update(vars(self), _cells=cells, _lock=own._lock)
        return own

    def __getitem__(self, key: Any) -> ScoreSummary:
        """The summary of one key of `by`."""
        with self._lock:
            keys, text = self._cells.keys(), json.dumps(saved_key(key))
            if text not in keys:
                raise KeyError(key)
            return self._holding(self._cells.keyed()[keys.index(text)])

    def table(self, *, level: float = 0.95) -> CalibrationTable:
        """The `calibration_table` of the keys of `by`. Past two classes it is of the top label."""
        with self._lock:
            keys, parts = self._cells.keys(), self._cells.keyed()
        if not keys:
            raise InputError("the summary has no keys; pass by to update")
        index = None if self.top_label or self.n_classes > 2 else 0
        each, groups = zip(
            *(self._holding(one)._rows_by_set(index, one.sets()) for one in parts), strict=True
        )
        y, p, weights = (np.concatenate(column) for column in zip(*each, strict=True))
        values = [restored_key(json.loads(key)) for key in keys]
        ordered = in_order([value for value in values if value is not None]) + [None] * (
            None in values
        )
        places = [*map({value: place for place, value in enumerate(ordered)}.__getitem__, values)]
        sets = None if any(one is None for one in groups) else np.concatenate(groups)
        by = np.repeat(places, [len(one.y_true) for one in each])
        table = calibration_table(y, p, by=by, level=level, sample_weight=weights, groups=sets)
        columns = dict(table.columns)
        if self._cells.seen:
            columns["n"] = np.array(
                [round((parts[at].seen or [0])[0]) for at in np.argsort(places)]
            )
        return dataclasses.replace(
            table, keys=ReadOnly({"group": ordered}), columns=ReadOnly(columns)
        )

    def _has_rows(self) -> bool:
        return self.n_classes > 0

    def _absorb(
        self, cells: _core.Summary, labels: list[Any] | None, columns: list[Any] | None
    ) -> None:
        if self._cells.n_classes and cells.n_classes:
            self._require_labels(labels)
            self._require_columns(columns)
        self._cells.absorb(cells)
        self._labels, self._columns = self._labels or labels, self._columns or columns

    def merge(self, other: ScoreSummary) -> ScoreSummary:
        """A new summary of the rows of both. It is associative, up to the rounding of sums."""
        if not isinstance(other, ScoreSummary):
            raise InputTypeError(
                f"other must be a ScoreSummary, got {type(other).__name__}", "other"
            )
        first, second = (self, other) if self.n_classes or not other.n_classes else (other, self)
        if second.n_classes and _data.plain(first.pos_label) != _data.plain(second.pos_label):
            raise InputError("the summaries have different values of pos_label")
        merged = ScoreSummary(
            classes=first.classes,
            pos_label=first.pos_label,
            top_label=first.top_label,
            from_logits=first.from_logits,
        )
        for part in first, second:
            with part._lock:
                merged._absorb(part._cells, part._labels, part._columns)
        return merged

    def rows(self, column: int | None = None) -> WeightedRows:
        """Outcomes, probabilities and weights; past two classes, of `column` against the rest.

        A summary of the top label has only that, and takes no `column`.
        """
        if self.top_label and column is not None:
            raise InputError("this summary holds only the top label; call rows()")
        if self.top_label:
            return self._rows(None)
        if self.n_classes > 2 and column is None:
            raise InputError(f"the summary has {self.n_classes} classes; say which, as in rows(0)")
        if self.n_classes <= 2 and column not in (None, 1):
            raise InputError("a binary summary holds only the positive class; call rows()")
        return self._rows(_options.whole(column, "column") if self.n_classes > 2 else 0)

    def _rows_by_set(
        self, index: int | None, sets: list[_core.Summary]
    ) -> tuple[WeightedRows, Any]:
        """The rows, and as their groups the sets, if it has any."""
        if not sets:
            return self._rows(index), None
        parts = [one.rows(index) for one in sets]
        scores, targets, weights = (
            np.concatenate([part["rows"][name] for part in parts]) for name in _COLUMNS
        )
        found = parts[0].copy()
        found["rows"] = {"scores": scores, "targets": targets, "weights": weights}
        found["epsilon"] = max(part["epsilon"] for part in parts)
        found["weight_kind"] = self._cells.rows(index)["weight_kind"]
        sizes = [len(part["rows"]["scores"]) for part in parts]
        return self._weighted(found), np.repeat(np.arange(len(parts)), sizes)

    def _rows(self, index: int | None) -> WeightedRows:
        with self._lock:
            return self._weighted(self._cells.rows(index))

    @staticmethod
    def _weighted(found: _core.SummaryRows) -> WeightedRows:
        outcomes = found["rows"]["targets"]
        labels = outcomes.astype(np.int64)
        return WeightedRows(
            labels if np.array_equal(labels, outcomes) else outcomes,
            _data.widened(found["rows"]["scores"], found["epsilon"]),
            _data.declare(found["rows"]["weights"], found["weight_kind"]),
        )

    def report(self, **options: Any) -> CalibrationReport:
        """The `calibration_report` of its rows, with those keywords.

        For classes it gives the whole rows' log loss and Brier score, and judges the top label and
        each class that it holds.
        """
        if given := {"groups", "strata"} & options.keys():
            raise InputError("a summary has no rows for this; pass groups to update", given.pop())
        with self._lock:
            count, losses = self.n_classes, self._cells.mean_losses
            sets, seen = self._cells.sets(), self._cells.seen
            (y, p, weights), groups = self._rows_by_set(
                None if self.top_label or count > 2 else 0, sets
            )
        if losses is None and count == 2 and self._labels and y.dtype.kind == "i":
            # With the labels' own names, so that the report can say which is the event.
            y, options = (
                np.array(self._labels, object)[y],
                {"pos_label": self._labels[1], **options},
            )

        def of_rows(**more: Any) -> CalibrationReport:
            own = calibration_report(y, p, sample_weight=weights, groups=groups, **options, **more)
            design = own.design + " (the groups given, merged at random)" * bool(sets)
            if seen:
                events = "events" if losses is None else "right answers"
                design = (
                    f"{amount(seen[0])} rows with {amount(seen[1])} {events}, with sampling "
                    f"weights, {'in groups' if self._cells.has_groups else 'taken as independent'}"
                )
                own = dataclasses.replace(own, n_observations=round(seen[0]))
            return dataclasses.replace(own, design=design, _source=None)

        if losses is None:
            return of_rows()
        classes, alpha = (
            tuple(self._labels or range(count)),
            _options.real(options.pop("alpha", 0.01), "alpha"),
        )
        # The top label and the classes share the error rate, as in a report of the rows.
        report = of_rows(alpha=alpha if self.top_label else alpha / 2)
        if self.top_label:
            changes: dict[str, Any] = {
                "finding": f"{report.finding} Only the top label was judged."
            }
        else:
            changes = self._with_classes(report, classes, alpha)
        return dataclasses.replace(
            report,
            log_loss=losses[0],
            brier_score=losses[1],
            classes=classes,
            **changes,
        )

    def _with_classes(
        self, top: CalibrationReport, classes: tuple[Any, ...], alpha: float
    ) -> dict[str, Any]:
        """The fields of the top label's report that change once each class is tested too."""
        tests, sets = [], self._cells.sets()
        for column in range(len(classes)):
            (y, p, weights), groups = self._rows_by_set(column, sets)
            tests.append(
                _core.class_test(
                    _data.binary_data(y, p, weights, None, groups=groups), column, len(classes)
                )
            )
        worst = min(tests, key=lambda test: test["p_value"])
        if math.isnan(top.p_value):
            return {"alpha": alpha}
        fields = {"alpha": alpha, "p_value": min(1.0, 2 * top.p_value, 2 * worst["p_value"])}
        if not 2 * worst["p_value"] < alpha:
            return fields | {"finding": f"{top.finding} No class fails its own test."}
        cause, test = class_text(classes[worst["number"]], worst), p_statement(2 * worst["p_value"])
        own = f"The classes' probabilities are miscalibrated ({test}): {cause}."
        return fields | {
            "verdict": "miscalibrated",
            "is_miscalibrated": True,
            "finding": f"{top.finding} {own}" if top.is_miscalibrated else own,
            "advice": advice_for(math.nan, math.nan),
            "gain": None,
        }

    def to_json(self) -> str:
        """The content of the file that `save` writes, for `calibre.from_json`."""
        with self._lock:
            return self._cells.to_saved(self._params("top_label"))

    @classmethod
    def _from_json(cls, text: str) -> Self:
        cells, params = _core.Summary.from_saved(text)
        summary = cls._with_params(params)
        summary._cells = cells
        return summary

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 while it is empty."""
        with self._lock:
            return self._cells.n_classes

    @property
    def total_weight(self) -> float:
        """The total weight, which without weights is the number of rows."""
        with self._lock:
            return self._cells.total_weight

    def __repr__(self) -> str:
        return f"<ScoreSummary of {self.total_weight:,.0f} rows and {self.n_classes} classes>"
