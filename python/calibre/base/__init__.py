"""The base class of all calibrators, and the way to write your own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Array, Data, Floats, Reading, Scale, Scores
from calibre._errors import InputError
from calibre.base._estimator import require_calibrator
from calibre.base._pipeline import NotFittedError, PipelineStep, fitted_attribute
from calibre.metrics.ranks import PlateauDiagnostics, run_plateau_diagnostics

__all__ = ["BaseCalibrator", "NotFittedError"]


class BaseCalibrator(PipelineStep):
    """Subclass this to write a binary calibrator.

    Write `_fit_impl` and `transform`, and store each constructor argument under its own
    name. You then get input checks, parameters, cloning and pickling, and your class works
    in `PerClassCalibrator`, `cross_val_calibrate` and scikit-learn.

    Parameters
    ----------
    enable_diagnostics
        Whether `fit` also looks for plateaus; see `get_diagnostics`.

    Examples
    --------
    >>> import numpy as np
    >>> class Shift(BaseCalibrator):
    ...     def _fit_impl(self, X, y, sample_weight=None):
    ...         self.shift_ = np.average(y - X, weights=sample_weight)
    ...
    ...     def transform(self, X):
    ...         return np.clip(np.asarray(X) + self.shift_, 0, 1)
    >>> Shift().fit([0.5, 1.0], [0, 1]).transform([0.5])
    array([0.25])
    """

    #: The label of each column of the fit, unless it is the column's number.
    _classes: list[Any] | None = None
    _event_first: bool = False

    # A subclass may take any of these as a parameter, with the meaning that it has in ours.
    pos_label: object = None
    clip_output: bool = True
    enable_diagnostics: bool = False
    #: The plateaus of the fit, if `enable_diagnostics` was set.
    diagnostics_: PlateauDiagnostics | None = None

    def __init__(self, *, enable_diagnostics: bool = False) -> None:
        self.enable_diagnostics = enable_diagnostics

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the map from scores to probabilities. Returns self.

        A failed fit changes nothing.

        Parameters
        ----------
        X
            The model's scores for rows that it was not trained on.
        y
            The true labels, or for two classes also soft targets in [0, 1].
        sample_weight
            `counts` or `sampling_weights`. Plain whole numbers are taken as counts.
        """
        before = vars(self).copy()
        try:
            data = self._read(X, y, sample_weight)
            self._classes, self._columns = self._classes_of(data), _data.column_names(X)
            self._n_columns, self._event_first = data.scores.n_columns, data.scores.event_first
            self._fit_impl(*self._checked_rows(data))
            self.diagnostics_ = self._diagnose(data, functools.partial(type(self).transform, self))
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        return self

    def _input_kind(self) -> Scale:
        return "logits" if self.get_params(deep=False).get("from_logits") else "scores"

    def _reading(self) -> Reading:
        return Reading(False, self._input_kind(), None, self.pos_label, not self.clip_output)

    def _read(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **columns: Any
    ) -> Data:
        _options.flag(self.enable_diagnostics, "enable_diagnostics")
        return self._reading().read(y, X, sample_weight, **columns)

    def _classes_of(self, data: Data) -> list[Any] | None:
        classes = data.classes
        if classes is None and self.clip_output and _has_signed_labels(data):
            classes = [-1, 1]
        classes = classes or ([0, 1] if data.scores.event_first else None)
        return classes and data.in_column_order(classes)

    def _diagnose(
        self, data: Data, transform: Callable[[Floats], Floats]
    ) -> PlateauDiagnostics | None:
        if not self.enable_diagnostics:
            return None
        scores = self._checked_rows(data)[0]
        return run_plateau_diagnostics(scores, transform(scores))

    def _checked_rows(self, data: Data) -> tuple[Floats, Floats, Floats | None]:
        rows = _core.checked_rows(data, not self.clip_output)
        return (
            rows["scores"],
            rows["targets"],
            None if data.info.weights is None else rows["weights"],
        )

    def _fit_impl(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> None:
        """Fit to checked float64 arrays of shape (n,), without the rows of weight zero."""
        raise NotImplementedError(f"{type(self).__name__} must define _fit_impl")

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, then return the calibrated probabilities of the same rows.

        These look better calibrated than new rows will. To measure the result, use
        `cross_val_calibrate`.
        """
        return self.fit(X, y, sample_weight).transform(X)

    @fitted_attribute
    def classes_(self) -> Array:
        """The label of each class, in the order of the columns."""
        count = max(self.n_features_in_, 2)
        return np.arange(count) if self._classes is None else np.array(self._classes)

    def _forecasts(self, X: ArrayLike) -> Floats:
        """`transform` of a batch: the event's probabilities, or those of over two classes."""
        if not self.__sklearn_is_fitted__():
            self._not_fitted()
        self._check_names(X)
        scores = Scores.of(X, self._input_kind(), "X")._replace(event_first=self._event_first)
        forecasts = type(self).transform(self, _core.checked_scores(scores))
        return _data.table(forecasts, "transform(X)")

    def _check_names(self, X: object) -> None:
        names, columns = _data.column_names(X), self._columns
        if names and len(names) > 1:
            _data.require_order(names, columns, self.classes_.tolist())
        elif names and columns and len(columns) == 2 and names[0] == columns[self._event_first]:
            raise InputError(
                f"X has only the column {names[0]!r}, but one column is read as the event's, "
                f"which in the fit was {columns[not self._event_first]!r}",
                "X",
            )

    def _class_forecasts(self, X: ArrayLike) -> Floats:
        """With a column for each of `classes_`."""
        forecasts = self._forecasts(X)
        if forecasts.ndim == 2 and forecasts.shape[1] > 1:
            return forecasts
        pairs = _core.checked_scores(Scores(forecasts, "probabilities", "transform(X)"), True)
        return pairs[:, ::-1] if self._event_first else pairs

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities with a column for each of `classes_`, for scikit-learn."""
        classes = self.classes_.tolist()
        if classes != sorted(classes):
            raise InputError(
                f"scikit-learn's scorers would misread the unsorted classes {classes[:10]}; use "
                "transform or the default scoring, or give the labels as column numbers"
            )
        return self._class_forecasts(X)

    def predict(self, X: ArrayLike) -> Array:
        """The label with the highest calibrated probability in each row."""
        labels: Array = self.classes_[self._class_forecasts(X).argmax(axis=1)]
        return labels

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the log loss, or with ``clip_output=False`` minus the squared error."""
        _data.require_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        forecasts, classes = self._forecasts(X), self._classes
        classes = classes[::-1] if classes and self._event_first else classes
        if classes in ([0, 1], [-1, 1]):
            classes = None
        if not self.clip_output:
            reading = Reading(False, "scores", None, classes[1] if classes else None)
            return -_core.squared_error(reading.read(y, forecasts, sample_weight))
        data = Reading(True, "probabilities", classes).read(y, forecasts, sample_weight)
        return -_core.mean_score(data, _options.score("log"))

    def has_diagnostics(self) -> bool:
        """Whether the last fit looked for plateaus."""
        return self.diagnostics_ is not None

    def get_diagnostics(self) -> PlateauDiagnostics | None:
        """What `run_plateau_diagnostics` found on the rows of the fit, or None."""
        return self.diagnostics_

    def diagnostic_summary(self) -> str:
        """The plateaus of the fit, in words."""
        if self.diagnostics_ is None:
            return "No diagnostics: fit with enable_diagnostics=True."
        count = self.diagnostics_["n_plateaus"]
        return "\n".join([f"The fit has {count} plateau(s).", *self.diagnostics_["warnings"]])


def reading_of(calibrator: Any) -> Reading:
    """How a calibrator reads its data. One from elsewhere takes binary scores of any scale."""
    require_calibrator(calibrator)
    if isinstance(calibrator, BaseCalibrator):
        return calibrator._reading()
    options = vars(calibrator)
    scale: Scale = "logits" if options.get("from_logits") else "scores"
    classes, real_targets = options.get("classes"), not options.get("clip_output", True)
    return Reading("classes" in options, scale, classes, options.get("pos_label"), real_targets)


def _has_signed_labels(data: Data) -> bool:
    """Whether binary labels are -1 and 1. The first that is not 1 tells, so few are read."""
    labels, weights = data.labels, None if data.info.weights is None else data.info.weights.values
    if not data.is_binary or (weights is not None and len(weights) != len(labels)):
        return False
    for row, label in enumerate(labels[:8].tolist()):
        if label != 1 and (weights is None or weights[row]):
            return bool(label == -1)
    return bool(labels.min(initial=0, where=True if weights is None else weights != 0) == -1)
