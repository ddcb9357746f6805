"""The base class of all calibrators, and the way to write your own."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike

from calibre import _arrays, _core, _labels, _options
from calibre._arrays import Floats
from calibre._estimator import Estimator
from calibre.diagnostics import PlateauDiagnostics, run_plateau_diagnostics

__all__ = ["BaseCalibrator", "NotFittedError"]


class NotFittedError(ValueError, AttributeError):
    """A calibrator was used before `fit`."""


class BaseCalibrator(Estimator):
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
                scores = self._checked_rows(X, y, sample_weight)[0]
                self.diagnostics_ = run_plateau_diagnostics(scores, self.transform(scores))
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._fit_impl(*self._checked_rows(X, y, sample_weight))

    def _checked_rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats | None]:
        labels, _ = _labels.binary_labels(y, getattr(self, "pos_label", None), "y")
        data = labels, _arrays.scores(X, "X"), _arrays.weights(sample_weight)
        kind = "logits" if getattr(self, "from_logits", False) else "scores"
        scores, targets, weights = _core.checked_rows(
            data, kind, not getattr(self, "clip_output", True)
        )
        return scores, targets, None if sample_weight is None else weights

    def _fit_impl(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> None:
        """Fit to checked float64 arrays of shape (n,), without the rows of weight zero."""
        raise NotImplementedError(f"{type(self).__name__} must define _fit_impl")

    def transform(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities, in the shape of `X`."""
        raise NotImplementedError(f"{type(self).__name__} must define transform")

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, then calibrate the same rows.

        These look better calibrated than new rows will. To measure the result, use
        `cross_val_calibrate`.
        """
        return self.fit(X, y, sample_weight).transform(X)

    def __sklearn_is_fitted__(self) -> bool:
        return "diagnostics_" in vars(self)

    def _not_fitted(self) -> Any:
        raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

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
