"""The monotone spline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Floats
from calibre._errors import InputError
from calibre._results import Result
from calibre.calibrators._native import NativeCalibrator, required
from calibre.calibrators.isotonic import PiecewiseLinear, Scoring


@dataclass(frozen=True, eq=False)
class SplineBasis(Result):
    """Non-decreasing functions from 0 to 1: the running sums of B-splines on `knots`."""

    knots: Floats
    degree: int

    @property
    def n_basis_(self) -> int:
        return len(self.knots) + self.degree - 2

    def design(self, x: ArrayLike) -> Floats:
        """Each function at each score, with shape (n, `n_basis_`)."""
        return _core.spline_design(self.knots.tolist(), self.degree, _data.column(x, "x"))


class SplineCalibrator(NativeCalibrator):
    """A smooth monotone curve: a penalised B-spline with non-negative increments.

    It minimises the mean loss plus `alpha` times the squared differences of neighbouring
    increments, and is constant beyond the scores of the fit. Cross-validation works on 256
    equal-mass bins of each fold; the final fit uses every row.

    Parameters
    ----------
    n_knots
        From 3 to 200, or "auto" to choose among 5, 10 and 20.
    degree
        Of the polynomial pieces, from 1 to 7.
    knots
        At quantiles of the scores, or evenly spaced.
    alpha
        The roughness penalty, or "auto" to choose it.
    link
        "logit" fits log odds by log loss; "identity" fits the value by squared error.
    cv, scoring, max_cv_samples, random_state
        The number of folds, their loss, the most rows that they hold, and their seed.
    clip_output
        If False, targets and outputs may be any real numbers.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Pya & Wood (2015). Shape constrained additive models. https://doi.org/10.1007/s11222-013-9448-7

    Examples
    --------
    >>> scores, labels = [1, 2, 3, 4, 5, 6], [0, 1, 0, 1, 0, 1]
    >>> spline = SplineCalibrator(n_knots=3, alpha=1.0).fit(scores, labels)
    >>> round(spline.transform(3.5), 6)
    0.5
    """

    def __init__(
        self,
        *,
        n_knots: int | Literal["auto"] = "auto",
        degree: int = 3,
        knots: Literal["quantile", "uniform"] = "quantile",
        alpha: float | Literal["auto"] = "auto",
        link: Literal["logit", "identity"] = "logit",
        cv: int = 5,
        scoring: Scoring = "auto",
        max_cv_samples: int | None = 20_000,
        random_state: int | None = 0,
        clip_output: bool = True,
        enable_diagnostics: bool = False,
        pos_label: object = None,
    ) -> None:
        self.n_knots = n_knots
        self.degree = degree
        self.knots = knots
        self.alpha = alpha
        self.link = link
        self.cv = cv
        self.scoring = scoring
        self.max_cv_samples = max_cv_samples
        self.random_state = random_state
        self.clip_output = clip_output
        self.enable_diagnostics = enable_diagnostics
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        most = self.max_cv_samples
        return {
            "name": "spline",
            "n_knots": None
            if _options.is_auto(self.n_knots)
            else _options.whole(self.n_knots, "n_knots"),
            "degree": _options.whole(self.degree, "degree"),
            "knots": _options.choice(self.knots, "knots", "quantile", "uniform"),
            "alpha": None if _options.is_auto(self.alpha) else _options.real(self.alpha, "alpha"),
            "link": _options.choice(self.link, "link", "logit", "identity"),
            "cv": _options.whole(self.cv, "cv"),
            "scoring": _options.choice(self.scoring, "scoring", "auto", "log_loss", "brier"),
            "max_cv_samples": None if most is None else _options.whole(most, "max_cv_samples"),
            "random_state": _options.seed(self.random_state),
            **self._flags("clip_output"),
        }

    @property
    def _spline(self) -> _core.Spline:
        return required(self._fitted.parameters["spline"], "spline")

    @property
    def basis_(self) -> SplineBasis:
        """Before its link, the curve is ``intercept_ + basis_.design(x) @ coef_``."""
        basis = self._spline["basis"]
        return SplineBasis(np.array(basis["knots"]), basis["degree"])

    @property
    def intercept_(self) -> float:
        """The first B-spline's coefficient."""
        return float(self._spline["intercept"])

    @property
    def coef_(self) -> Floats:
        """The increments, none of them negative."""
        return np.array(self._spline["increments"])

    @property
    def alpha_(self) -> float:
        """The penalty of the fit."""
        return float(self._fitted.details["alpha"])

    @property
    def n_knots_(self) -> int:
        """The number of knots that was chosen. Tied scores can leave `basis_` with fewer."""
        return int(self._fitted.details["n_knots"])

    def calibration_curve(self, n_points: int = 200) -> PiecewiseLinear:
        """The curve at `n_points` even steps over the scores of the fit."""
        if not 2 <= _options.whole(n_points, "n_points") <= 10**7:
            raise InputError(
                f"n_points must be at least 2 and at most the limit of 10000000, got {n_points}",
                "n_points",
            )
        knots = self.basis_.knots
        scores = np.unique(np.linspace(knots[0], knots[-1], n_points))
        return PiecewiseLinear(scores, self._fitted.transform(scores))
