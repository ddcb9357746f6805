"""The base class of all calibrators, and the way to write your own."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _arrays, _core, _labels, _options
from calibre._arrays import Array, Floats
from calibre._conventions import NotFittedError, PipelineStep, fitted_attribute
from calibre.diagnostics import PlateauDiagnostics, run_plateau_diagnostics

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

    _takes_classes: ClassVar[bool] = False
    #: The label of each class, unless it is the class's number.
    _classes: list[Any] | None = None

    enable_diagnostics: bool = False
    #: The plateaus of the fit, if `enable_diagnostics` was set.
    diagnostics_: PlateauDiagnostics | None = None

    def __init__(self, *, enable_diagnostics: bool = False) -> None:
        self.enable_diagnostics = enable_diagnostics

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the map from scores to probabilities. A failed fit changes nothing.

        Parameters
        ----------
        X
            The model's scores for rows that it was not trained on.
        y
            The true labels, or for two classes also soft targets in [0, 1].
        sample_weight
            Weight k counts as k copies of the row.
        """
        before = vars(self).copy()
        try:
            wants_diagnostics = _options.flag(self.enable_diagnostics, "enable_diagnostics")
            self._fit(X, y, sample_weight)
            self.diagnostics_ = None
            if wants_diagnostics:
                scores = self._checked_rows(self._read(X, y, sample_weight))[0]
                outputs = type(self).transform(self, scores)
                self.diagnostics_ = run_plateau_diagnostics(scores, outputs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        data = self._read(X, y, sample_weight)
        self._n_columns = 1 if data[1].ndim == 1 else data[1].shape[1]
        self._fit_impl(*self._checked_rows(data))

    def _input_kind(self) -> str:
        return "logits" if getattr(self, "from_logits", False) else "scores"

    def _read(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> _arrays.Data:
        """The data of a fit. This also notes the labels and the names of the columns."""
        pos_label = getattr(self, "pos_label", None)
        if self._takes_classes:
            data, classes = _labels.class_data(
                y, X, sample_weight, getattr(self, "classes", None), pos_label, ("y", "X")
            )
        else:
            data, classes = _labels.labelled_binary_data(y, X, sample_weight, pos_label, ("y", "X"))
        if classes is None and getattr(self, "clip_output", True) and _has_signed_labels(data):
            classes = [-1, 1]
        self._classes, self._columns = classes, _arrays.column_names(X)
        return data

    def _checked_rows(self, data: _arrays.Data) -> tuple[Floats, Floats, Floats | None]:
        scores, targets, weights = _core.checked_rows(
            data, self._input_kind(), not getattr(self, "clip_output", True)
        )
        return scores, targets, None if data[2] is None else weights

    def _fit_impl(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> None:
        """Fit to checked float64 arrays of shape (n,), without the rows of weight zero."""
        raise NotImplementedError(f"{type(self).__name__} must define _fit_impl")

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, then calibrate the same rows.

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
        """`transform` of a batch, as an array. A user's class gets checked scores of shape (n,)."""
        if not self.__sklearn_is_fitted__():
            self._not_fitted()
        scores = _arrays.scores(X, "X")
        if not self._takes_classes:
            scores = _core.checked_scores(scores, self._input_kind(), "X")
        return _arrays.scores(type(self).transform(self, scores), "transform(X)")

    def _class_forecasts(self, X: ArrayLike) -> Floats:
        forecasts = self._forecasts(X)
        if forecasts.ndim == 2 and forecasts.shape[1] > 1:
            return forecasts
        return _core.per_class_inputs(forecasts, "probabilities", False)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities with a column for each of `classes_`, for scikit-learn."""
        classes = self.classes_.tolist()
        if classes != sorted(classes):
            raise ValueError(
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
        forecasts, pos_label = self._forecasts(X), getattr(self, "pos_label", None)
        classes = self._classes if pos_label is None else None
        (labels, _, weights), _ = _labels.class_data(
            y, forecasts, sample_weight, classes, pos_label, ("y", "X")
        )
        log_clip = _options.LOG_CLIP if getattr(self, "clip_output", True) else None
        return -_core.held_out_loss((labels, forecasts, weights), log_clip)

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


def _has_signed_labels(data: _arrays.Data) -> bool:
    """Whether binary labels are -1 and 1. The first that is not 1 tells, so few are read."""
    labels, scores, weights = data
    if scores.shape[1:] > (2,) or (weights is not None and len(weights) != len(labels)):
        return False
    for row, label in enumerate(labels[:8].tolist()):
        if label != 1 and (weights is None or weights[row]):
            return bool(label == -1)
    return bool(labels.min(initial=0, where=True if weights is None else weights != 0) == -1)
