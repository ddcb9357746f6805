"""Summaries of bounded size, for more rows than one machine holds."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core, _data, _options
from calibre._data import Classes, Floats, class_data

__all__ = ["ScoreSummary", "WeightedRows"]


class WeightedRows(NamedTuple):
    """Rows that stand for a summary's. The names are those of the metrics' arguments."""

    y_true: NDArray[Any]
    y_pred: Floats
    sample_weight: Floats


class ScoreSummary:
    """Counts, events and score sums of probabilities on a fine fixed grid.

    The grid has 12,000 even cells, cut further towards 0 and 1, so a summary takes at most
    1.3 MB a class however many rows it has seen, and threads may share it. `rows` hands back
    weighted rows for any binary metric or calibrator.
    No score moves by more than 1/12000, or near 0 and 1 by more
    than 1.6% of its distance from there (down to 2e-10). ECE is exact if `n_bins` divides 12,000.

    Parameters
    ----------
    classes, pos_label
        As in `TemperatureScaler`. Give them if a batch may lack some of the labels.

    Examples
    --------
    >>> from calibre import expected_calibration_error
    >>> monday = ScoreSummary().update([0, 1], [0.25, 0.25])
    >>> tuesday = ScoreSummary().update([1, 1], [0.25, 0.25])
    >>> y, p, weight = monday.merge(tuesday).rows()
    >>> expected_calibration_error(y, p, sample_weight=weight)
    0.5
    """

    def __init__(self, *, classes: Classes = None, pos_label: object = None) -> None:
        self.classes = classes
        self.pos_label = pos_label
        self._cells = _core.Summary()
        self._labels: list[Any] | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        copy = self.merge(ScoreSummary())
        return {name: value for name, value in vars(copy).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add binary or class probabilities. After an error the summary is as it was."""
        if np.shape(y_true)[:1] == np.shape(y_pred)[:1] == (0,):
            return self
        known = self._labels if self.classes is None and self.pos_label is None else self.classes
        data = class_data(y_true, y_pred, sample_weight, known, self.pos_label)
        weights = data.weights
        if weights is None or weights.values.any() or len(weights.values) != len(data.labels):
            cells = _core.Summary.of(data)
            with self._lock:
                self._absorb(cells, data.classes)
        return self

    def _absorb(self, cells: _core.Summary, labels: list[Any] | None) -> None:
        # Under pos_label, a batch of one class leaves its labels unknown.
        both_known = self.pos_label is None or (labels and self._labels)
        if self._cells.n_classes and cells.n_classes and both_known and labels != self._labels:
            raise ValueError(
                f"the columns stood for {self._labels or 'their numbers'}, and now for "
                f"{labels or 'their numbers'}; pass the same classes to every ScoreSummary"
            )
        self._cells.absorb(cells)
        self._labels = self._labels or labels

    def merge(self, other: ScoreSummary) -> ScoreSummary:
        """A new summary of the rows of both. It is associative, up to the rounding of sums."""
        if not isinstance(other, ScoreSummary):
            raise TypeError(f"other must be a ScoreSummary, got {type(other).__name__}")
        first, second = (self, other) if self.n_classes or not other.n_classes else (other, self)
        if second.n_classes and _data.plain(first.pos_label) != _data.plain(second.pos_label):
            raise ValueError("the summaries have different values of pos_label")
        merged = ScoreSummary(classes=first.classes, pos_label=first.pos_label)
        for part in first, second:
            with part._lock:
                merged._absorb(part._cells, part._labels)
        return merged

    def rows(self, column: int | None = None) -> WeightedRows:
        """Outcomes, probabilities and weights; past two classes, of `column` against the rest."""
        if self.n_classes > 2 and column is None:
            raise ValueError(f"the summary has {self.n_classes} classes; say which, as in rows(0)")
        if self.n_classes <= 2 and column not in (None, 1):
            raise ValueError("a binary summary holds only the positive class; call rows()")
        index = _options.whole(column, "column") if self.n_classes > 2 else 0
        with self._lock:
            (outcomes, scores, weights), kind, epsilon = self._cells.rows(index)
        labels = outcomes.astype(np.int64)
        return WeightedRows(
            labels if np.array_equal(labels, outcomes) else outcomes,
            _data.widened(scores, epsilon),
            _data.declare(weights, kind),
        )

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
