"""A change of base rate, as a calibrator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Floats, Scale
from calibre._data.keys import in_order
from calibre._data.names import given_names
from calibre._data.priors import by_label, prior_classes, read_priors
from calibre._errors import InputTypeError
from calibre.calibrators._native import ROWS, Fit, NativeCalibrator


def _is_of_an_event(*priors: Any) -> bool:
    """Whether a prior is one number, so that it matters which of two columns is the event."""
    return any(
        prior is not None and not by_label(prior) and np.size(prior) == 1 for prior in priors
    )


class PriorShift(NativeCalibrator):
    """`adjust_prior` as a calibrator, to save, export, or put after another in a pipeline.

    With `to_prior` it needs no fit. Without, `fit` estimates the new shares from unlabelled
    probabilities, and moves from `from_prior` only as far as the evidence goes. That needs
    probabilities that were calibrated, and classes that look as they did. Scores that no shift
    explains are refused. But a mild change in the mix of cases looks just like a shift, and only
    labels can tell them apart.

    Parameters
    ----------
    from_prior, to_prior
        The classes' shares or counts in training and in use: a list in the order of the columns, or
        a dict or a series by label. For two classes, the event rate will do. `to_prior` may hold a
        0.

    References
    ----------
    Saerens, Latinne & Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
        probabilities: a simple procedure. https://doi.org/10.1162/089976602753284446

    Examples
    --------
    >>> PriorShift(0.5, 0.1).transform([0.5, 0.9])
    array([0.1, 0.5])
    >>> round(PriorShift(0.5).fit([0.1] * 7400 + [0.9] * 2600).to_prior_, 3)
    0.2
    """

    _takes_classes = True

    def __init__(self, from_prior: Any, to_prior: Any = None) -> None:
        self.from_prior = from_prior
        self.to_prior = to_prior

    def _input_kind(self) -> Scale:
        return "probabilities"

    def _method(self) -> dict[str, Any]:
        """The priors depend on the columns, so `fit` adds them."""
        return {"name": "prior_shift"}

    @property
    def _fit(self) -> Fit | None:
        own: Fit | None = vars(self).get("_fit")
        if own is not None or self.to_prior is None:
            return own
        # Without a fit, the priors say how many columns there are.
        priors = self.from_prior, self.to_prior
        labels = in_order({label for prior in priors for label in by_label(prior) or ()})
        count = min(len(labels) if by_label(prior) else np.size(prior) for prior in priors)
        old, new = read_priors(*priors, count, None)
        classes = labels if len(labels) == count and labels != list(range(count)) else None
        return Fit(
            _core.Model.prior_shift(old, new or [], count),
            classes,
            None,
            {"from_prior": old, "to_prior": new} if labels else self._params(),
        )

    @_fit.setter
    def _fit(self, fit: Fit | None) -> None:
        vars(self)["_fit"] = fit

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Note the columns of `X`, and without a `to_prior` estimate it. Returns self.

        `y` is not used.
        """
        _data.require_aligned({"X": X, "sample_weight": sample_weight, "groups": groups})
        scores, columns = (
            _data.Scores.of_event(
                X, "probabilities", "X", _is_of_an_event(self.from_prior, self.to_prior)
            ),
            given_names(X),
        )
        old, new = read_priors(self.from_prior, self.to_prior, scores.n_columns, columns)
        data = _data.Data(
            np.zeros(len(scores.values), np.uint8),
            "y",
            scores,
            _data.RowInfo.of(sample_weight, groups),
        )
        # Rust has the event second.
        step = -1 if scores.event_first else 1
        method = self._method() | {"from_prior": old[::step], "to_prior": new and new[::step]}
        is_labelled = by_label(self.from_prior) or by_label(self.to_prior)
        params = {"from_prior": old, "to_prior": new} if is_labelled else self._params()
        self._fit = Fit(
            _core.Model.fit(method, data, None),
            prior_classes((self.from_prior, self.to_prior), scores.n_columns, columns)
            or self._classes_of(data),
            _data.column_names(X),
            params,
        )
        return self

    def _for_columns(self, X: ArrayLike) -> Self:
        """Without a fit, named columns may come in any order, as in `adjust_prior`."""
        is_open = vars(self).get("_fit") is None and self.to_prior is not None and given_names(X)
        return type(self)(self.from_prior, self.to_prior).fit(X) if is_open else self

    def transform(self, X: ArrayLike, *, class_axis: int | None = ROWS) -> Floats:
        """Adjusted probabilities as float64, in the shape of `X`."""
        shift = self._for_columns(X) if class_axis is ROWS else self
        return NativeCalibrator.transform(shift, X, class_axis=class_axis)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the log loss."""
        if not (columns := given_names(X)):
            return super().score(X, y, sample_weight)
        _data.require_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        reading = _data.Reading(True, "probabilities", columns=columns)
        data = reading.read(y, self.transform(X), sample_weight)
        return -_core.mean_score(data, _options.score("log"))

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None, **columns: Any
    ) -> Floats:
        """Fit, then return the adjusted probabilities of the same rows."""
        return self.fit(X, y, sample_weight, **columns).transform(X)

    @property
    def to_prior_(self) -> float | Floats:
        """The shares that it adjusts to, in the form of the priors."""
        shares = self._fitted.details["to_prior"]
        return float(shares[0]) if len(shares) == 1 else np.array(shares)

    @property
    def to_prior_interval_(self) -> tuple[float | Floats, float | Floats]:
        """The lower and the upper end of a 95% interval for each estimated share.

        It is NaN for a stated `to_prior`, with `groups`, and past 300 classes.
        """
        details = self._fitted.details
        unknown = [np.nan] * len(details["to_prior"])
        lower, upper = (np.array(details.get(end, unknown)) for end in ("lower", "upper"))
        return (float(lower[0]), float(upper[0])) if len(lower) == 1 else (lower, upper)


def adjust_prior(
    p: ArrayLike,
    *,
    from_prior: Any = None,
    to_prior: Any = None,
    to_mean: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Correct probabilities after undersampling, class weights or a known change of base rate.

    Each class is multiplied by ``to_prior / from_prior``, and rows are normalised.

    Parameters
    ----------
    p
        Binary or class probabilities. With two classes, a flat array always holds one probability
        of the event a case, and is never one row.
    from_prior, to_prior
        The classes' shares or counts in training and in use: a list in the order of the columns, or
        a dict or a series by label. For two classes, the event rate will do. `to_prior` may hold a
        0.
    to_mean, sample_weight
        In place of the priors: shift binary log odds until the weighted mean is `to_mean`.

    Returns
    -------
    ndarray
        The corrected probabilities, in the shape of `p`.

    References
    ----------
    Saerens, Latinne & Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
        probabilities: a simple procedure. https://doi.org/10.1162/089976602753284446

    Examples
    --------
    >>> adjust_prior([0.5, 0.9], from_prior=0.5, to_prior=0.1)
    array([0.1, 0.5])
    """
    if to_mean is not None and from_prior is None and to_prior is None:
        _data.require_aligned({"p": p, "sample_weight": sample_weight})
        scores = _data.Scores.of_event(p, "probabilities", "p")
        mean = _options.real(to_mean, "to_mean")
        return _core.adjust_mean(scores, _data.weights(sample_weight), mean).reshape(np.shape(p))
    if from_prior is None or to_prior is None or to_mean is not None or sample_weight is not None:
        raise InputTypeError("give from_prior and to_prior, or else to_mean with any sample_weight")
    given = _data.floats(p, "p")
    is_one_row = (
        given.ndim == 1 and len(by_label(from_prior) or _data.listed(from_prior, "from_prior")) > 2
    )
    table = given[np.newaxis] if given.ndim == 0 or is_one_row else _data.table(given, "p")
    scores = _data.Scores.of_event(
        table if table.shape != given.shape else p,
        "probabilities",
        "p",
        _is_of_an_event(from_prior, to_prior),
    )
    # One row of a frame is a series that has the columns' names as its index.
    columns = list(by_label(p) or ()) if is_one_row else given_names(p)
    old, new = read_priors(from_prior, to_prior, scores.n_columns, columns or None)
    step = -1 if scores.event_first else 1
    return _core.adjust_prior(scores, old[::step], (new or [])[::step]).reshape(given.shape)[()]
