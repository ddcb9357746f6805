"""Is the miscalibration more than noise?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import binary_data
from calibre._results import Result

__all__ = ["CalibrationSlope", "CalibrationTest", "calibration_slope", "calibration_test"]

Test = Literal["bridge", "spiegelhalter", "kolmogorov-smirnov", "ks", "kuiper", "hosmer-lemeshow"]
_TESTS = "bridge", "spiegelhalter", "kolmogorov-smirnov", "kuiper", "hosmer-lemeshow"


@dataclass(frozen=True)
class CalibrationTest(Result):
    """A test's statistic, and the chance of one as extreme under calibration."""

    statistic: float
    p_value: float
    method: str


@dataclass(frozen=True)
class CalibrationSlope(Result):
    """Calibrated predictions have slope 1 and intercept 0.

    A slope under 1 means that they are too extreme. The intercept is fitted with the slope
    held at 1, and is negative where they are too high. Each has its standard error.
    """

    slope: float
    slope_se: float
    intercept: float
    intercept_se: float


def calibration_test(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    method: Test = "bridge",
    n_bins: int = 10,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
    groups: Any = None,
    strata: Any = None,
) -> CalibrationTest:
    """Test the hypothesis that held-out predictions are calibrated.

    Tied predictions are pooled, so the order of rows never matters. With few expected
    events, the default test takes their number's saddlepoint mid-p value; with few distinct
    predictions, it allows for that too. Rows that share a value of `groups` need not be
    independent, and `strata` were sampled apart. With those or sampling weights, each method is a
    set of score tests for the same fault. One group alone gives NaN.

    Parameters
    ----------
    method
        "bridge" (Sadatsafavi & Petkau) sees both a shift and a wrong temperature. "spiegelhalter"
        sees mainly the temperature. "kolmogorov-smirnov" (or "ks") and "kuiper" (Arrieta-Ibarra et
        al.) take the peak and the range of the cumulative error. "hosmer-lemeshow" uses `n_bins`
        equal-mass bins, each a degree of freedom, as suits held-out data.

    Returns
    -------
    CalibrationTest
        The `statistic`, its `p_value` and the `method`.

    References
    ----------
    Sadatsafavi & Petkau (2024). Statistics in Medicine 43, 3524-3538.
        https://doi.org/10.1002/sim.10138
    Spiegelhalter (1986). Probabilistic prediction in patient management and clinical trials.
        https://doi.org/10.1002/sim.4780050506
    Arrieta-Ibarra, Gujral, Tannen, Tygert & Xu (2022). Metrics of calibration for probabilistic
        predictions. https://arxiv.org/abs/2205.09680
    Hosmer & Lemeshow (1980). Goodness of fit tests for the multiple logistic regression model.
        https://doi.org/10.1080/03610928008827941

    Examples
    --------
    >>> calibration_test([0, 1] * 50, [0.9] * 100).p_value < 0.001
    True
    """
    spelled = method.lower().replace("_", "-") if isinstance(method, str) else method
    name = _options.choice("kolmogorov-smirnov" if spelled == "ks" else spelled, "method", *_TESTS)
    data = binary_data(
        y_true, y_pred, sample_weight, pos_label, from_logits, groups=groups, strata=strata
    )
    return CalibrationTest(
        **_core.calibration_test(data, name, _options.whole(n_bins, "n_bins")), method=name
    )


def calibration_slope(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
    groups: Any = None,
    strata: Any = None,
) -> CalibrationSlope:
    """Logistic regression of the outcomes on the predictions' logits.

    A correct prediction of exactly 0 or 1 carries no information. A wrong one has no
    likelihood at any positive slope, so then the logits get a fitted floor, as in
    `PlattCalibrator`, and the figures describe those floored logits. With one distinct prediction
    the slope is NaN. Sampling weights and `groups` give the sandwich standard errors of R's
    `svyglm`. For intervals use `evaluate`, which also allows for few or uneven groups.

    Returns
    -------
    CalibrationSlope
        The `slope`, the `intercept` with the slope held at 1, `slope_se` and `intercept_se`.

    References
    ----------
    Cox (1958). Two further applications of a model for binary regression.
        https://doi.org/10.1093/biomet/45.3-4.562

    Examples
    --------
    >>> round(calibration_slope([0, 0, 0, 1, 0, 1, 1, 1], [0.1] * 4 + [0.9] * 4).slope, 6)
    0.5
    """
    return CalibrationSlope(
        **_core.calibration_slope(
            binary_data(
                y_true, y_pred, sample_weight, pos_label, from_logits, groups=groups, strata=strata
            )
        )
    )
