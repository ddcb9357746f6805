"""A change of base rate, as a calibrator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data
from calibre._data import Floats, Scale
from calibre.calibrators._native import Fit, NativeCalibrator


class PriorShift(NativeCalibrator):
    """`adjust_prior` as a calibrator, to save, export, or put after another in a pipeline.

    With `to_prior` it needs no fit. Without, `fit` estimates the new shares from unlabelled
    probabilities, by EM. That needs probabilities that were calibrated, and classes that look as
    they did.

    Parameters
    ----------
    from_prior, to_prior
        The classes' shares in training and in use. For two classes, the event rate will do.

    References
    ----------
    Saerens, Latinne & Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
        probabilities: a simple procedure. https://doi.org/10.1162/089976602753284446

    Examples
    --------
    >>> PriorShift(0.5, 0.1).transform([0.5, 0.9])
    array([0.1, 0.5])
    >>> round(PriorShift(0.5).fit([0.1] * 74 + [0.9] * 26).to_prior_, 3)
    0.2
    """

    _takes_classes = True

    def __init__(self, from_prior: ArrayLike, to_prior: ArrayLike | None = None) -> None:
        self.from_prior = from_prior
        self.to_prior = to_prior

    def _input_kind(self) -> Scale:
        return "probabilities"

    def _method(self) -> dict[str, Any]:
        return {}

    @property
    def _fit(self) -> Fit | None:
        own: Fit | None = vars(self).get("_fit")
        if own is not None or self.to_prior is None:
            return own
        old, new = (
            _data.listed(self.from_prior, "from_prior"),
            _data.listed(self.to_prior, "to_prior"),
        )
        return Fit(
            _core.Model.prior_shift(old, new, min(len(old), len(new))), None, None, self._params()
        )

    @_fit.setter
    def _fit(self, fit: Fit | None) -> None:
        vars(self)["_fit"] = fit

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Note the columns of `X`, and without a `to_prior` estimate it. Returns self.

        `y` is not used.
        """
        scores, old = (
            _data.Scores.of_event(X, "probabilities", "X"),
            _data.listed(self.from_prior, "from_prior"),
        )
        if scores.event_first:
            raise ValueError(
                "the columns of X put the event first; put it second, or pass its column alone"
            )
        if self.to_prior is None:
            new = _core.estimate_prior(scores, _data.weights(sample_weight), old)[-len(old) :]
        else:
            new = _data.listed(self.to_prior, "to_prior")
        model = _core.Model.prior_shift(old, new, scores.n_columns)
        self._fit = Fit(model, None, _data.column_names(X), self._params())
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Floats:
        """Fit, then return the adjusted probabilities of the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    @property
    def to_prior_(self) -> float | Floats:
        """The shares that it adjusts to, in the form of the priors."""
        shares = self._fitted.details["to_prior"]
        return float(shares[0]) if len(shares) == 1 else np.array(shares)
