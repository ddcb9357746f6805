"""Isotonic regression and its relatives. They take any finite score, and use only its order
and, between knots, its distance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Floats
from calibre._results import Result
from calibre.calibrators._native import NativeCalibrator, required

Scoring = Literal["auto", "log_loss", "brier"]


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(Result):
    """A function that is linear between the knots `x` and `y`, and constant beyond them."""

    x: Floats
    y: Floats

    def __call__(self, scores: ArrayLike) -> Floats:
        at = _data.floats(scores, "scores")
        return _core.interpolate(self.x, self.y, at.ravel()).reshape(at.shape)[()]


class _CurveCalibrator(NativeCalibrator):
    @property
    def calibration_curve_(self) -> PiecewiseLinear:
        """The fitted map."""
        curve = required(self._fitted.parameters["curve"], "curve")
        return PiecewiseLinear(np.array(curve["x"]), np.array(curve["y"]))


class IsotonicCalibrator(_CurveCalibrator):
    """The monotone fit with the least squared error: flat on blocks, linear between them.

    Tied scores are pooled first. Large inputs are fitted exactly without being sorted.

    Parameters
    ----------
    y_min, y_max
        Bounds on the fitted values.
    increasing
        Whether the fit rises or falls. "auto" follows the sign of Spearman's correlation.
    out_of_bounds
        For a score beyond those of the fit, give the nearest value or NaN, or raise.
    smoothing
        Turn each forecast `q` into `(n q + 1/2) / (n + 1)`, so that none is 0 or 1.
    clip_output
        If False, targets and outputs may be any real numbers.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Ayer, Brunk, Ewing, Reid & Silverman (1955). An empirical distribution function for sampling
        with incomplete information. https://doi.org/10.1214/aoms/1177728423
    Zadrozny & Elkan (2002). Transforming classifier scores into accurate multiclass probability
        estimates. https://doi.org/10.1145/775047.775151

    Examples
    --------
    >>> IsotonicCalibrator().fit([1, 2, 3, 4], [0, 1, 0, 1]).transform([1, 2.5, 3.5])
    array([0.  , 0.5 , 0.75])
    """

    def __init__(
        self,
        *,
        y_min: float | None = None,
        y_max: float | None = None,
        increasing: bool | Literal["auto"] = True,
        out_of_bounds: Literal["clip", "nan", "raise"] = "clip",
        enable_diagnostics: bool = False,
        smoothing: bool = False,
        clip_output: bool = True,
        pos_label: object = None,
    ) -> None:
        self.y_min = y_min
        self.y_max = y_max
        self.increasing = increasing
        self.out_of_bounds = out_of_bounds
        self.enable_diagnostics = enable_diagnostics
        self.smoothing = smoothing
        self.clip_output = clip_output
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        return {
            "name": "isotonic",
            "y_min": None if self.y_min is None else _options.real(self.y_min, "y_min"),
            "y_max": None if self.y_max is None else _options.real(self.y_max, "y_max"),
            "out_of_bounds": _options.choice(
                self.out_of_bounds, "out_of_bounds", "clip", "nan", "raise"
            ),
            "increasing": None
            if _options.is_auto(self.increasing)
            else _options.flag(self.increasing, "increasing"),
            **self._flags("smoothing", "clip_output"),
        }


class CenteredIsotonicCalibrator(_CurveCalibrator):
    """Isotonic regression without its flat stretches.

    Each block stands at its mean score, the first at its last and the last at its first, so
    distinct scores between those keep distinct probabilities.

    Parameters
    ----------
    clip_output
        If False, targets and outputs may be any real numbers.
    smoothing
        Turn each forecast `q` into `(n q + 1/2) / (n + 1)`, so that none is 0 or 1.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Oron & Flournoy (2017). Centered isotonic regression: point and interval estimation for
        dose-response studies. https://doi.org/10.1080/19466315.2017.1286256

    Examples
    --------
    >>> CenteredIsotonicCalibrator().fit_transform([1, 2, 3, 4, 5, 6], [0, 1, 0, 1, 0, 1])
    array([0. , 0.2, 0.4, 0.6, 0.8, 1. ])
    """

    def __init__(
        self,
        *,
        clip_output: bool = True,
        enable_diagnostics: bool = False,
        smoothing: bool = False,
        pos_label: object = None,
    ) -> None:
        self.clip_output = clip_output
        self.enable_diagnostics = enable_diagnostics
        self.smoothing = smoothing
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        return {"name": "centered_isotonic", **self._flags("smoothing", "clip_output")}


class RelaxedPAVACalibrator(_CurveCalibrator):
    """Isotonic regression that rises by at least `min_increment` at each distinct score.

    Parameters
    ----------
    min_increment
        The least rise. A positive one keeps every score apart, and a negative one allows falls of
        that size. With `clip_output`, the rises together must fit in [0, 1], and values that still
        leave that range are clipped.
    clip_output
        If False, targets and outputs may be any real numbers.
    smoothing
        Turn each forecast `q` into `(n q + 1/2) / (n + 1)`, so that none is 0 or 1.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    Examples
    --------
    >>> RelaxedPAVACalibrator(0.2).fit_transform([1, 2, 3, 4], [0, 1, 0, 1])
    array([0. , 0.4, 0.6, 1. ])
    """

    def __init__(
        self,
        min_increment: float,
        *,
        clip_output: bool = True,
        enable_diagnostics: bool = False,
        smoothing: bool = False,
        pos_label: object = None,
    ) -> None:
        self.min_increment = min_increment
        self.clip_output = clip_output
        self.enable_diagnostics = enable_diagnostics
        self.smoothing = smoothing
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        step = _options.real(self.min_increment, "min_increment")
        return {
            "name": "relaxed",
            "min_increment": step,
            **self._flags("smoothing", "clip_output"),
        }

    @property
    def min_increment_(self) -> float:
        """The least rise of the fit."""
        return float(self._fitted.details["min_increment"])


class NearlyIsotonicCalibrator(_CurveCalibrator):
    """Regression that pays for each fall.

    It minimises ``sum(w (y - b)**2) / 2 + lam * sum(max(b[i] - b[i + 1], 0))`` exactly, in
    linear time after sorting. The fit need not be monotone.

    Parameters
    ----------
    lam
        The penalty. 0 gives each score its own event rate, and a large one the isotonic
        fit. "auto" chooses it by cross-validation.
    cv, scoring, random_state
        The number of folds, their loss and their seed.
    clip_output
        If False, targets and outputs may be any real numbers.
    smoothing
        Turn each forecast `q` into `(n q + 1/2) / (n + 1)`, so that none is 0 or 1.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Tibshirani, Hoefling & Tibshirani (2011). Nearly-isotonic regression.
        https://doi.org/10.1198/TECH.2010.10111

    Examples
    --------
    >>> NearlyIsotonicCalibrator(lam=0.25).fit_transform([1, 2, 3, 4], [0, 1, 0, 1])
    array([0.  , 0.75, 0.25, 1.  ])
    """

    def __init__(
        self,
        *,
        lam: float | Literal["auto"] = "auto",
        cv: int = 5,
        scoring: Scoring = "auto",
        random_state: int | None = 0,
        clip_output: bool = True,
        enable_diagnostics: bool = False,
        smoothing: bool = False,
        pos_label: object = None,
    ) -> None:
        self.lam = lam
        self.cv = cv
        self.scoring = scoring
        self.random_state = random_state
        self.clip_output = clip_output
        self.enable_diagnostics = enable_diagnostics
        self.smoothing = smoothing
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        return {
            "name": "nearly_isotonic",
            "lam": None if _options.is_auto(self.lam) else _options.real(self.lam, "lam"),
            "cv": _options.whole(self.cv, "cv"),
            "scoring": _options.choice(self.scoring, "scoring", "auto", "log_loss", "brier"),
            "random_state": _options.seed(self.random_state),
            **self._flags("smoothing", "clip_output"),
        }

    @property
    def lam_(self) -> float:
        """The penalty of the fit."""
        return float(self._fitted.details["lam"])


def isotonic_regression(
    y: ArrayLike,
    x: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    increasing: bool = True,
) -> Floats:
    """The weighted least-squares monotone fit to any real `y`.

    Rows are ordered by `x`, with ties pooled, or else stand in the order given.

    Returns
    -------
    ndarray
        Each row's fitted value, in the order of `y`.

    References
    ----------
    Ayer, Brunk, Ewing, Reid & Silverman (1955). An empirical distribution function for sampling
        with incomplete information. https://doi.org/10.1214/aoms/1177728423

    Examples
    --------
    >>> isotonic_regression([1, 3, 2])
    array([1. , 2.5, 2.5])
    """
    _data.require_aligned({"y": y, "x": x, "sample_weight": sample_weight})
    scores = None if x is None else _data.Scores.of_event(x, "scores", "x")
    weights, rising = _data.weights(sample_weight), _options.flag(increasing, "increasing")
    return _core.isotonic_regression(_data.column(y, "y"), scores, weights, rising)
