"""Knowing when a calibrator has gone stale."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Classes, require_aligned
from calibre._results import plain_keys
from calibre.stream._batches import Batched, read_keys, read_periods, restored_key
from calibre.stream._findings import finding

__all__ = ["CalibrationMonitor"]


class CalibrationMonitor(Batched):
    """An alarm for drifting calibration, in constant memory. Read it as often as you like.

    If the predictions stay within `tolerance` and the cases are independent, the chance that it
    ever raises the alarm is at most `alpha`. It watches the level and the slope of the log odds: of
    the event, or of the top label and each of up to 1,000 classes.

    Parameters
    ----------
    tolerance
        Shifts of the log odds within this are no drift. 0.05 is about 5% of a small risk.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.
        Give them if a batch may lack some of the labels.
    from_logits
        Whether the scores are logits or margins, and not probabilities.

    References
    ----------
    Ramdas, Grünwald, Vovk & Shafer (2023). Game-theoretic statistics and safe anytime-valid
        inference. https://arxiv.org/abs/2210.01948

    Examples
    --------
    >>> monitor = CalibrationMonitor().update([0, 1] * 500, [0.5] * 1000)
    >>> monitor.alarm, monitor.update([0, 1] * 500, [0.3] * 1000).alarm
    (False, True)
    """

    def __init__(
        self,
        alpha: float = 0.05,
        tolerance: float = 0.05,
        *,
        classes: Classes = None,
        pos_label: object = None,
        from_logits: bool = False,
    ) -> None:
        super().__init__(classes, pos_label, from_logits)
        self._state = _core.Monitor(
            _options.real(alpha, "alpha"), _options.real(tolerance, "tolerance")
        )

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        period: Any = None,
        by: Any = None,
    ) -> Self:
        """Add cases that it has not seen. After an error the monitor is as it was. Returns self.

        Parameters
        ----------
        sample_weight
            `counts`, or for a downsampled log `sampling_weights`, on one scale in all batches.
        period
            A label such as the day, for the batch or for each row. Whole periods are then the
            independent units. Give them in the order of time. One is judged when the next begins.
        by
            A key for each row, or a frame or a dict of several. Each key is watched too. Of several
            columns, a key is a tuple in the order of their names.
        """
        require_aligned({"y_true": y_true, "y_pred": y_pred, "period": period, "by": by})
        if (data := self._read(y_true, y_pred, sample_weight, None)) is None:
            return self
        keys, codes = read_keys(by, data.n_rows)
        periods, of_rows = read_periods(period, data.n_rows)
        # None is the segment of all rows.
        keys = ["(missing)" if key is None else key for key in keys]
        batches = [(data, periods[0] if periods else None, codes)]
        if of_rows is not None and len(periods) > 1:
            _core.check(data, False)
            order = np.argsort(of_rows, kind="stable")
            parts = zip(periods, np.split(order, np.cumsum(np.bincount(of_rows))[:-1]), strict=True)
            batches = [
                (data.take(rows), label, None if codes is None else codes[rows])
                for label, rows in parts
            ]
        with self._lock:
            if self.n_observations:
                self._require_labels(data.classes)
                self._require_columns(data.column_names)
            state = self._state
            for batch, label, own in batches:
                if batch.info.weights is None or batch.info.weights.values.any() or batch is data:
                    state = state.updated(batch, label, keys, own)
            self._state, self._labels = state, self._labels or data.classes
            self._columns = self._columns or data.column_names
        return self

    def reset(self) -> Self:
        """Forget all that it has seen, as after a repair. Returns self."""
        with self._lock:
            self._state = _core.Monitor(self.alpha, self.tolerance)
            self._forget()
        return self

    def _has_rows(self) -> bool:
        return self.n_observations > 0

    @property
    def alpha(self) -> float:
        """The bound on the chance of a false alarm. It cannot be changed."""
        return self._state.status()["alpha"]

    @property
    def n_observations(self) -> int:
        """The cases seen."""
        return round(self._state.status()["cases"])

    @property
    def e_value(self) -> float:
        """The evidence against calibration now. It starts at 1."""
        return self._state.status()["e_value"]

    @property
    def alarm(self) -> bool:
        """Whether the evidence has ever reached ``1 / alpha``. It stays raised."""
        return self._state.status()["alarm_at"] is not None

    @property
    def tolerance(self) -> float:
        """The shift of the log odds that is no drift. It cannot be changed."""
        return self._state.status()["tolerance"]

    @property
    def shift(self) -> float | None:
        """The shift of the log odds that was found, if one was. Over 0, predictions are too low."""
        drift = self._state.status()["drift"]
        return drift["size"] if drift and not drift["is_slope"] else None

    @property
    def slope(self) -> float | None:
        """The slope that was found, if that is what drifted."""
        drift = self._state.status()["drift"]
        return drift["size"] if drift and drift["is_slope"] else None

    @property
    def since(self) -> Any:
        """About when the drift began: a period if there are any, and else a number of rows."""
        if (drift := self._state.status()["drift"]) is None:
            return None
        return round(drift["since"]) if drift["period"] is None else restored_key(drift["period"])

    @property
    def segment(self) -> Any:
        """The key of `by`, or the class, that drifted. None if it is all the rows."""
        drift = self._state.status()["drift"]
        if drift is None or drift["column"] is None:
            return drift and restored_key(drift["key"])
        return self._labels[drift["column"]] if self._labels else drift["column"]

    @property
    def finding(self) -> str:
        """What drifted, by how much, and since about when."""
        with self._lock:
            return finding(self._state.status(), self.since, self.segment)

    def to_dict(self) -> dict[str, Any]:
        """What it has found, as strict JSON holds it."""
        names = (
            "alarm",
            "e_value",
            "n_observations",
            "shift",
            "slope",
            "since",
            "segment",
            "finding",
            "alpha",
            "tolerance",
        )
        with self._lock:
            return dict(zip(names, plain_keys(getattr(self, name) for name in names), strict=True))

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the shift over time with the tolerance, above the evidence. Returns the lower
        axes."""
        from calibre.plots.stream import plot_monitor

        return plot_monitor(self._state, ax)

    def to_json(self) -> str:
        """The content of the file that `save` writes, for `calibre.from_json`."""
        with self._lock:
            return self._state.to_saved(self._params())

    @classmethod
    def _from_json(cls, text: str) -> Self:
        state, params = _core.Monitor.from_saved(text)
        monitor = cls._with_params(params)
        monitor._state = state
        return monitor

    def __getstate__(self) -> str:
        return self.to_json()

    def __setstate__(self, text: str) -> None:
        vars(self).update(vars(self._from_json(text)))

    def __repr__(self) -> str:
        return f"<CalibrationMonitor: {self.finding}>"
