"""Logistic regressions on one or two functions of a binary score."""

from __future__ import annotations

from typing import Any, Literal

from calibre import _options
from calibre._errors import InputError
from calibre.calibrators._native import ScaledCalibrator, required


class _LogisticCalibrator(ScaledCalibrator):
    def __init__(
        self,
        *,
        from_logits: bool = False,
        pos_label: object = None,
        enable_diagnostics: bool = False,
    ) -> None:
        self.from_logits = from_logits
        self.pos_label = pos_label
        self.enable_diagnostics = enable_diagnostics

    def _slope(self, index: int) -> float:
        return required(self._fitted.parameters["slopes"], "slopes")[index]

    @property
    def intercept_(self) -> float:
        """The constant term of the log odds."""
        return required(self._fitted.parameters["intercept"], "intercept")

    @property
    def floor_(self) -> float:
        """What is added under each logarithm. It is 0 unless the fit met a 0 or a 1, or a
        true class under 2**-52."""
        return self._fitted.parameters["floor"]


class PlattCalibrator(_LogisticCalibrator):
    """``sigmoid(slope_ * logit(p) + intercept_)``, fitted to Platt's smoothed targets.

    The slope is never negative, so the ranking is never reversed. The smoothed targets also
    penalise correct logits that are extreme, so clip margins that are far beyond the rest.

    Parameters
    ----------
    slope
        1 holds the slope there, and fits only the intercept, by maximum likelihood.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Platt (1999). Probabilistic outputs for support vector machines and comparisons to regularized
        likelihood methods.

    Examples
    --------
    >>> platt = PlattCalibrator(from_logits=True).fit([-3, -1, 1, 3], [0, 1, 0, 1])
    >>> platt.transform([-3.0, 0.0, 3.0]).round(2)
    array([0.35, 0.5 , 0.65])
    """

    slope: Literal[1] | None = None

    def __init__(
        self,
        *,
        from_logits: bool = False,
        pos_label: object = None,
        enable_diagnostics: bool = False,
        slope: Literal[1] | None = None,
    ) -> None:
        super().__init__(
            from_logits=from_logits, pos_label=pos_label, enable_diagnostics=enable_diagnostics
        )
        self.slope = slope

    def _method(self) -> dict[str, Any]:
        if self.slope is not None and _options.real(self.slope, "slope") != 1:
            raise InputError(f"slope must be 1, or None to fit it, got {self.slope!r}", "slope")
        return {"name": "platt", "unit_slope": self.slope is not None}

    def _params(self) -> dict[str, Any]:
        # Left out unless it is set, so that the first release can still open the file.
        return {
            name: value
            for name, value in super()._params().items()
            if (name, value) != ("slope", None)
        }

    @property
    def slope_(self) -> float:
        """Under 1 for an overconfident model."""
        return self._slope(0)


class BetaCalibrator(_LogisticCalibrator):
    """Beta calibration: ``sigmoid(a_ * ln(p) - b_ * ln(1 - p) + intercept_)``.

    It bends the two ends separately. The fit is by maximum likelihood with `a_` and `b_` at or
    above 0. Separable classes have no maximum, and get Platt's targets.

    Parameters
    ----------
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Kull, Silva Filho & Flach (2017). Beyond sigmoids: how to obtain well-calibrated probabilities
        from binary classifiers with beta calibration. https://doi.org/10.1214/17-EJS1338SI

    Examples
    --------
    >>> beta = BetaCalibrator().fit([0.1, 0.3, 0.7, 0.9], [0, 1, 0, 1])
    >>> round(beta.transform(0.5), 6)
    0.5
    """

    def _method(self) -> dict[str, Any]:
        return {"name": "beta"}

    @property
    def a_(self) -> float:
        """The slope towards 0."""
        return self._slope(0)

    @property
    def b_(self) -> float:
        """The slope towards 1."""
        return self._slope(1)
