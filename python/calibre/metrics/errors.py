"""Calibration errors of binary forecasts, each one number, and the bins behind them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core
from calibre._data import Floats, binary_data
from calibre._options import binning, flag, real, whole
from calibre._results import printed
from calibre.metrics._native import Spec, native
from calibre.metrics._parameters import with_shared_parameters

Strategy = Literal["uniform", "quantile"]
#: A number of bins, or in place of equal widths their edges.
Bins = int | Sequence[float] | Floats


class BinDetails(TypedDict):
    """The error, and one entry for each non-empty bin."""

    root_mean_squared_calibration_error: float
    bin_counts: NDArray[np.int64]
    bin_weights: Floats
    bin_score_minimums: Floats
    bin_score_maximums: Floats
    bin_prediction_means: Floats
    bin_event_rates: Floats


def _binned(n_bins: Bins, strategy: str = "uniform", norm: float = 1, **_: object) -> Spec:
    return {
        "name": "binned_error",
        "binning": binning(strategy, n_bins),
        "norm": real(norm, "norm"),
    }


def _debiased(n_bins: int, squared: bool = False, **_: object) -> Spec:
    return {
        "name": "debiased_error",
        "n_bins": whole(n_bins, "n_bins"),
        "squared": flag(squared, "squared"),
    }


def _mean(**_: object) -> Spec:
    return {"name": "mean_error"}


def _smooth(bandwidth: float | None = None, **_: object) -> Spec:
    return {
        "name": "smooth_error",
        "bandwidth": None if bandwidth is None else real(bandwidth, "bandwidth"),
    }


def _sweep(norm: float = 2, **_: object) -> Spec:
    return {"name": "sweep_error", "norm": real(norm, "norm")}


_maximum = partial(_binned, norm=math.inf)
_root_mean_squared = partial(_binned, norm=2)
_plugin = partial(_binned, strategy="quantile", norm=2)
#: The errors that `evaluate` takes by name, each a function of `n_bins`.
BY_NAME: dict[str, Callable[..., Spec]] = {
    "ece": _binned,
    "mce": _maximum,
    "expected_calibration_error": _binned,
    "maximum_calibration_error": _maximum,
    "mean_calibration_error": _mean,
    "root_mean_squared_calibration_error": _root_mean_squared,
    "plugin_calibration_error": _plugin,
    "debiased_calibration_error": _debiased,
    "sweep_calibration_error": _sweep,
    "smooth_calibration_error": _smooth,
}
#: The binary errors that the multiclass ones are made of, each a function of `n_bins`.
ESTIMATORS: dict[str, Callable[..., Spec]] = {
    "debiased": _debiased,
    "sweep": _sweep,
    "plugin": _plugin,
    "classic": _binned,
}


@with_shared_parameters
def calibration_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = 10,
    strategy: Strategy = "uniform",
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """The points of a binned reliability diagram.

    "uniform" bins have edges ``k / n_bins`` and are closed on the left. "quantile" bins
    have equal mass and never split a tie.

    Returns
    -------
    rates, means, counts
        Arrays of the event rate, the mean prediction and the number of rows of each non-empty bin.

    Examples
    --------
    >>> calibration_curve([0, 1, 1], [0.25, 0.25, 0.75], n_bins=2)
    (array([0.5, 1. ]), array([0.25, 0.75]), array([2, 1]))
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    bins = _core.bin_table(data, binning(strategy, n_bins))
    return bins["bin_event_rates"], bins["bin_prediction_means"], bins["bin_counts"]


@with_shared_parameters
@native(_binned)
def expected_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = 10,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> float:
    """ECE: the weighted mean of ``|event rate - mean prediction|`` over equal-width bins.

    Noise alone makes it positive. To ask whether it is more than noise, use `calibration_test`.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    References
    ----------
    Naeini, Cooper & Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
        binning. https://doi.org/10.1609/aaai.v29i1.9602

    Examples
    --------
    >>> expected_calibration_error([1, 0, 1, 0], [0, 0, 0.5, 0.5])
    0.25
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    return _core.metric(data, _binned(n_bins), "binary")


@with_shared_parameters
@native(_maximum)
def maximum_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = 10,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> float:
    """MCE: the largest ``|event rate - mean prediction|`` over non-empty equal-width bins.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    References
    ----------
    Naeini, Cooper & Hauskrecht (2015). Obtaining well calibrated probabilities using Bayesian
        binning. https://doi.org/10.1609/aaai.v29i1.9602

    Examples
    --------
    >>> maximum_calibration_error([1, 0, 1, 0], [0, 0, 0.5, 0.5])
    0.5
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    return _core.metric(data, _maximum(n_bins), "binary")


@with_shared_parameters
@native(_mean)
def mean_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> float:
    """The distance between the mean prediction and the event rate.

    Returns
    -------
    float
        From 0 to 1. It has no sign; the intercept of `calibration_slope` gives the direction.

    Examples
    --------
    >>> mean_calibration_error([0, 1], [0.5, 1.0])
    0.25
    """
    return _core.metric(
        binary_data(y_true, y_pred, sample_weight, pos_label, from_logits), _mean(), "binary"
    )


@overload
def root_mean_squared_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = ...,
    strategy: Strategy = ...,
    sample_weight: ArrayLike | None = ...,
    return_details: Literal[False] = ...,
    pos_label: object = ...,
    from_logits: bool = ...,
) -> float: ...
@overload
def root_mean_squared_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = ...,
    strategy: Strategy = ...,
    sample_weight: ArrayLike | None = ...,
    return_details: Literal[True],
    pos_label: object = ...,
    from_logits: bool = ...,
) -> BinDetails: ...
@with_shared_parameters
@native(_root_mean_squared)
def root_mean_squared_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = 10,
    strategy: Strategy = "uniform",
    sample_weight: ArrayLike | None = None,
    return_details: bool = False,
    pos_label: object = None,
    from_logits: bool = False,
) -> float | BinDetails:
    """The root of the weighted mean squared gap over the bins of `calibration_curve`.

    Returns
    -------
    float or dict
        The error. With `return_details`, a dict of it and of arrays that describe the non-empty
        bins.

    Examples
    --------
    >>> round(root_mean_squared_calibration_error([1, 0, 0, 0], [0.8] * 4), 6)
    0.55
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    error = _core.metric(data, _root_mean_squared(n_bins, strategy), "binary")
    if not flag(return_details, "return_details"):
        return error
    result: BinDetails = {
        "root_mean_squared_calibration_error": error,
        **_core.bin_table(data, binning(strategy, n_bins)),
    }
    return printed("Binned calibration error", result)


@with_shared_parameters
@native(_plugin)
def plugin_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 15,
    norm: float = 2,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> float:
    """The weighted `norm`-mean of the gaps over equal-mass bins. Noise biases it upward.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    References
    ----------
    Kumar, Liang & Ma (2019). Verified uncertainty calibration. https://arxiv.org/abs/1909.10155

    Examples
    --------
    >>> round(plugin_calibration_error([1, 0, 0, 0], [0.8] * 4), 6)
    0.55
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    return _core.metric(data, _plugin(n_bins, norm=norm), "binary")


@with_shared_parameters
@native(_debiased)
def debiased_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 15,
    squared: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> float:
    """The root mean squared gap over equal-mass bins, less its noise.

    Each bin's squared gap loses ``rate (1 - rate) / (n - 1)``; a bin of one row joins its
    neighbour.

    Returns
    -------
    float
        The error, which is at least 0. With `squared`, its unbiased square, which can be negative.

    References
    ----------
    Kumar, Liang & Ma (2019). Verified uncertainty calibration. https://arxiv.org/abs/1909.10155

    Examples
    --------
    >>> debiased_calibration_error([0, 1, 1], [0.5] * 3)
    0.0
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits, groups=groups)
    return _core.metric(data, _debiased(n_bins, squared), "binary")


@overload
def sweep_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    norm: float = ...,
    return_n_bins: Literal[False] = ...,
    sample_weight: ArrayLike | None = ...,
    pos_label: object = ...,
    from_logits: bool = ...,
) -> float: ...
@overload
def sweep_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    norm: float = ...,
    return_n_bins: Literal[True],
    sample_weight: ArrayLike | None = ...,
    pos_label: object = ...,
    from_logits: bool = ...,
) -> tuple[float, int]: ...
@with_shared_parameters
@native(_sweep)
def sweep_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    norm: float = 2,
    return_n_bins: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> float | tuple[float, int]:
    """The plug-in error at the most equal-mass bins whose rates still rise.

    Where even two bins fall, it is the error over those two.

    Returns
    -------
    float or tuple
        The error, or with `return_n_bins` the error and its number of bins.

    References
    ----------
    Roelofs, Cain, Shlens & Mozer (2022). Mitigating bias in calibration error estimation.
        https://arxiv.org/abs/2012.08668

    Examples
    --------
    >>> round(sweep_calibration_error([1, 0] * 50, [0.01, 0.99] * 50), 6)
    0.99
    """
    result = _core.sweep_error(
        binary_data(y_true, y_pred, sample_weight, pos_label, from_logits), real(norm, "norm")
    )
    return (
        (result["error"], result["n_bins"])
        if flag(return_n_bins, "return_n_bins")
        else result["error"]
    )


@overload
def smooth_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    bandwidth: float | None = ...,
    return_bandwidth: Literal[False] = ...,
    sample_weight: ArrayLike | None = ...,
    pos_label: object = ...,
    from_logits: bool = ...,
) -> float: ...
@overload
def smooth_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    bandwidth: float | None = ...,
    return_bandwidth: Literal[True],
    sample_weight: ArrayLike | None = ...,
    pos_label: object = ...,
    from_logits: bool = ...,
) -> tuple[float, float]: ...
@with_shared_parameters
@native(_smooth)
def smooth_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    bandwidth: float | None = None,
    return_bandwidth: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> float | tuple[float, float]:
    """Smooth ECE: an ECE with a Gaussian kernel in place of bins.

    By default the bandwidth is the one that equals the error, so there is nothing to tune.
    It is at least 0.001. The integral is taken on a grid of 8 or more nodes to the bandwidth.

    Returns
    -------
    float or tuple
        The error, or with `return_bandwidth` the error and its bandwidth.

    References
    ----------
    Błasiok & Nakkiran (2024). Smooth ECE: principled reliability diagrams via kernel smoothing.
        https://arxiv.org/abs/2309.12236

    Examples
    --------
    >>> round(smooth_calibration_error([1, 0, 0, 0], [0.8] * 4), 6)
    0.55
    """
    width = _smooth(bandwidth)["bandwidth"]
    result = _core.smooth_error(
        binary_data(y_true, y_pred, sample_weight, pos_label, from_logits), width
    )
    return (
        (result["error"], result["bandwidth"])
        if flag(return_bandwidth, "return_bandwidth")
        else result["error"]
    )
