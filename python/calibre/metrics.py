"""Scores and calibration errors, each one number.

Every function takes the outcomes first. Binary predictions have shape (n,), (n, 1), or the
(n, 2) of `predict_proba`. `sample_weight` counts weight k as k copies of a row, and
`pos_label` names the event where labels are not bools, 0 and 1, or -1 and 1.
"""

from __future__ import annotations

import math
from typing import Literal, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core
from calibre._arrays import Floats
from calibre._labels import Classes, binary_data, class_data
from calibre._options import LOG_CLIP, choice, flag, real, whole
from calibre.diagnostics import correlation_metrics, tie_preservation_score, unique_value_counts

__all__ = [
    "brier_score",
    "calibration_curve",
    "correlation_metrics",
    "debiased_calibration_error",
    "expected_calibration_error",
    "log_loss",
    "maximum_calibration_error",
    "mean_calibration_error",
    "plugin_calibration_error",
    "root_mean_squared_calibration_error",
    "smooth_calibration_error",
    "sweep_calibration_error",
    "tie_preservation_score",
    "unique_value_counts",
]

Strategy = Literal["uniform", "quantile"]


class BinDetails(TypedDict):
    """The error, and one entry for each non-empty bin."""

    root_mean_squared_calibration_error: float
    bin_counts: NDArray[np.int64]
    bin_weights: Floats
    bin_score_minimums: Floats
    bin_score_maximums: Floats
    bin_prediction_means: Floats
    bin_event_rates: Floats


def _binning(strategy: str, n_bins: int) -> tuple[str, int]:
    return choice(strategy, "strategy", "uniform", "quantile"), whole(n_bins, "n_bins")


def brier_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    classes: Classes = None,
) -> float:
    """The mean squared error of the probabilities, summed over the classes if there are over two.

    Examples
    --------
    >>> round(brier_score([1, 1], [0.9, 0.7]), 6)
    0.05
    """
    return _core.mean_score(class_data(y_true, y_pred, sample_weight, classes, pos_label)[0], None)


def log_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    eps: float = LOG_CLIP,
    pos_label: object = None,
    classes: Classes = None,
) -> float:
    """The mean of minus the log of the true class's probability, binary or multiclass.

    Probabilities are clipped to ``[eps, 1 - eps]``. With ``eps=0`` the loss can be infinite.

    Examples
    --------
    >>> round(log_loss(["spam"], [[0.9, 0.1]], classes=["spam", "ham"]), 6)
    0.105361
    """
    data, _ = class_data(y_true, y_pred, sample_weight, classes, pos_label)
    return _core.mean_score(data, real(eps, "eps"))


def calibration_curve(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: Strategy = "uniform",
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """The event rate, the mean prediction and the number of rows of each non-empty bin.

    "uniform" bins have edges ``k / n_bins`` and are closed on the left. "quantile" bins
    have equal mass and never split a tie.

    Examples
    --------
    >>> calibration_curve([0, 1, 1], [0.25, 0.25, 0.75], n_bins=2)
    (array([0.5, 1. ]), array([0.25, 0.75]), array([2, 1]))
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label)
    counts, (*_, predictions, rates) = _core.bin_table(data, *_binning(strategy, n_bins))
    return rates, predictions, counts


def expected_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 10,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float:
    """ECE: the weighted mean of ``|event rate - mean prediction|`` over equal-width bins.

    Noise alone makes it positive. To ask whether it is more than noise, use `calibration_test`.

    Examples
    --------
    >>> expected_calibration_error([1, 0, 1, 0], [0, 0, 0.5, 0.5])
    0.25
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label)
    return _core.plugin_error(data, "uniform", whole(n_bins, "n_bins"), 1.0)


def maximum_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 10,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float:
    """MCE: the largest ``|event rate - mean prediction|`` over non-empty equal-width bins.

    Examples
    --------
    >>> maximum_calibration_error([1, 0, 1, 0], [0, 0, 0.5, 0.5])
    0.5
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label)
    return _core.maximum_error(data, whole(n_bins, "n_bins"))


def mean_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float:
    """The distance between the mean prediction and the event rate.

    Examples
    --------
    >>> mean_calibration_error([0, 1], [0.5, 1.0])
    0.25
    """
    return _core.mean_error(binary_data(y_true, y_pred, sample_weight, pos_label))


@overload
def root_mean_squared_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = ...,
    strategy: Strategy = ...,
    sample_weight: ArrayLike | None = ...,
    return_details: Literal[False] = ...,
    pos_label: object = ...,
) -> float: ...
@overload
def root_mean_squared_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = ...,
    strategy: Strategy = ...,
    sample_weight: ArrayLike | None = ...,
    return_details: Literal[True],
    pos_label: object = ...,
) -> BinDetails: ...
def root_mean_squared_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 10,
    strategy: Strategy = "uniform",
    sample_weight: ArrayLike | None = None,
    return_details: bool = False,
    pos_label: object = None,
) -> float | BinDetails:
    """The root of the weighted mean squared gap over the bins of `calibration_curve`.

    Examples
    --------
    >>> round(root_mean_squared_calibration_error([1, 0, 0, 0], [0.8] * 4), 6)
    0.55
    """
    data, binning = (
        binary_data(y_true, y_pred, sample_weight, pos_label),
        _binning(strategy, n_bins),
    )
    error = _core.plugin_error(data, *binning, 2.0)
    if not flag(return_details, "return_details"):
        return error
    counts, (weights, lows, highs, predictions, rates) = _core.bin_table(data, *binning)
    return BinDetails(
        root_mean_squared_calibration_error=error,
        bin_counts=counts,
        bin_weights=weights,
        bin_score_minimums=lows,
        bin_score_maximums=highs,
        bin_prediction_means=predictions,
        bin_event_rates=rates,
    )


def plugin_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 15,
    norm: float = 2,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float:
    """The weighted `norm`-mean of the gaps over equal-mass bins. Noise biases it upward.

    Examples
    --------
    >>> round(plugin_calibration_error([1, 0, 0, 0], [0.8] * 4), 6)
    0.55
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label)
    return _core.plugin_error(data, "quantile", whole(n_bins, "n_bins"), real(norm, "norm"))


def debiased_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 15,
    squared: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float:
    """The root mean squared gap over equal-mass bins, less its noise (Kumar, Liang & Ma 2019).

    Each bin's squared gap loses ``rate (1 - rate) / (n - 1)``; a bin of one row joins its
    neighbour. With `squared`, the result is the unbiased square, which can be negative.
    Weights must be whole numbers.

    Examples
    --------
    >>> debiased_calibration_error([0, 1, 1], [0.5] * 3)
    0.0
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label)
    square = _core.debiased_squared_error(data, whole(n_bins, "n_bins"))
    return square if flag(squared, "squared") else math.sqrt(max(square, 0.0))


@overload
def sweep_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    norm: float = ...,
    return_n_bins: Literal[False] = ...,
    sample_weight: ArrayLike | None = ...,
    pos_label: object = ...,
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
) -> tuple[float, int]: ...
def sweep_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    norm: float = 2,
    return_n_bins: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float | tuple[float, int]:
    """The plug-in error at the most equal-mass bins whose rates still rise (Roelofs et al. 2022).

    Where even two bins fall, it is the error over those two. Weights must be whole numbers.

    Examples
    --------
    >>> round(sweep_calibration_error([1, 0] * 50, [0.01, 0.99] * 50), 6)
    0.99
    """
    result = _core.sweep_error(
        binary_data(y_true, y_pred, sample_weight, pos_label), real(norm, "norm")
    )
    return result if flag(return_n_bins, "return_n_bins") else result[0]


@overload
def smooth_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    bandwidth: float | None = ...,
    return_bandwidth: Literal[False] = ...,
    sample_weight: ArrayLike | None = ...,
    pos_label: object = ...,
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
) -> tuple[float, float]: ...
def smooth_calibration_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    bandwidth: float | None = None,
    return_bandwidth: bool = False,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
) -> float | tuple[float, float]:
    """Smooth ECE (Błasiok & Nakkiran 2024): an ECE with a Gaussian kernel in place of bins.

    By default the bandwidth is the one that equals the error, so there is nothing to tune.
    It is at least 0.001. The integral is taken on a grid of 8 or more nodes to the bandwidth.

    Examples
    --------
    >>> round(smooth_calibration_error([1, 0, 0, 0], [0.8] * 4), 6)
    0.55
    """
    width = None if bandwidth is None else real(bandwidth, "bandwidth")
    result = _core.smooth_error(binary_data(y_true, y_pred, sample_weight, pos_label), width)
    return result if flag(return_bandwidth, "return_bandwidth") else result[0]
