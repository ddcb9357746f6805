"""Knowing when a calibrator has gone stale."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Classes
from calibre._results import amount, digits
from calibre.stream._batches import Batched

__all__ = ["CalibrationMonitor"]


class CalibrationMonitor(Batched):
    """An alarm for drifting calibration, in constant memory. Read it as often as you like.

    If the predictions stay calibrated and the cases are independent, the chance that it ever
    raises the alarm is at most `alpha`. It watches the level and the slope of the log odds, and of
    more than two classes the top label.

    Parameters
    ----------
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
        *,
        classes: Classes = None,
        pos_label: object = None,
        from_logits: bool = False,
    ) -> None:
        super().__init__(classes, pos_label, from_logits)
        self._state = _core.Monitor(_options.real(alpha, "alpha"))

    def update(
        self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add cases that it has not seen, whose selection did not depend on their outcomes.

        Weights must be `counts`. After an error the monitor is as it was. Returns self.
        """
        if (data := self._read(y_true, y_pred, sample_weight, None)) is not None:
            with self._lock:
                if self.n_observations:
                    self._require_labels(data.classes)
                    self._require_columns(data.column_names)
                self._state, self._labels = self._state.updated(data), self._labels or data.classes
                self._columns = self._columns or data.column_names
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
    def finding(self) -> str:
        """What drifted, by how much, and since about when."""
        status = self._state.status()
        cases, alarm_at, drift = status["cases"], status["alarm_at"], status["drift"]
        if alarm_at is None:
            return f"No drift has been found in {amount(cases)} rows."
        start = f"The alarm was raised at row {amount(alarm_at)}."
        if drift is None:
            return f"{start} The latest rows show no drift."
        size = drift["size"]
        if drift["is_slope"]:
            fault = f"{'over' if size < 1 else 'under'}confident, with a slope of about {size:.2f}"
        else:
            fault = (
                f"too {'low' if size > 0 else 'high'}: {amount(drift['observed'])} events where "
                f"{digits(drift['expected'])} were expected, a shift of {size:+.2f} in the log odds"
            )
        return f"{start} Since about row {amount(drift['since'])}, the predictions are {fault}."

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the evidence against the rows seen. Returns the axes."""
        from calibre.plots.validation import plot_evidence

        return plot_evidence(self._state.history(), self.alpha, ax)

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
