"""Bands and intervals by resampling.

They are seeded, and give the same bits at any thread count. Weights must be whole numbers.
`progress=True` shows a bar, which needs tqdm.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from calibre import _arrays, _core, _options, metrics
from calibre._arrays import Array, Floats
from calibre._labels import Classes, binary_data, class_data

__all__ = ["bootstrap_ci", "confidence_bands", "consistency_bands"]

Metric = Callable[[Any, Any], float]
IntervalMethod = Literal["bca", "basic", "percentile"]

#: BCa leaves out this many groups of rows in turn, and single rows if there are no more.
_JACKKNIFE_GROUPS = 200
#: A Python metric sees weighted rows repeated, up to this many in all.
_MOST_REPEATED_ROWS = 10**8


class Bands(TypedDict):
    """The edges of a band at each distinct prediction."""

    prediction_values: Floats
    lower: Floats
    upper: Floats


class BootstrapInterval(TypedDict):
    """A confidence interval. `bias` is the resamples' mean less the estimate."""

    estimate: float
    lower: float
    upper: float
    level: float
    n_resamples: int
    method: str
    bias: float


def consistency_bands(
    y_pred: ArrayLike,
    *,
    level: float = 0.9,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    sample_weight: ArrayLike | None = None,
    progress: bool = False,
) -> Bands:
    """Where the CORP reliability diagram would lie, pointwise, if `y_pred` were calibrated.

    Examples
    --------
    >>> band = consistency_bands([0.5] * 100)
    >>> band["lower"].round(1), band["upper"].round(1)
    (array([0.4]), array([0.6]))
    """
    scores, weights = _arrays.scores(y_pred, "y_pred"), _arrays.weights(sample_weight)
    resampling = _options.resampling(level, n_resamples, random_state)
    with _options.progress_bar(progress, "resample") as show:
        values, lower, upper = _core.consistency_band(scores, weights, resampling, show)
    return Bands(prediction_values=values, lower=lower, upper=upper)


def confidence_bands(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    level: float = 0.9,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    progress: bool = False,
) -> Bands:
    """Where the true reliability curve lies, pointwise, if it is monotone.

    Outcomes are redrawn from a line through the isotonic blocks' means. The band also takes in
    each block's binomial interval, so it keeps its width where a block has no events.

    Examples
    --------
    >>> confidence_bands([0] * 30, [0.05] * 30)["upper"].round(1)
    array([0.1])
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label)
    resampling = _options.resampling(level, n_resamples, random_state)
    with _options.progress_bar(progress, "resample") as show:
        values, lower, upper = _core.confidence_band(data, resampling, show)
    return Bands(prediction_values=values, lower=lower, upper=upper)


def bootstrap_ci(
    metric: Metric,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    level: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    method: IntervalMethod = "bca",
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    classes: Classes = None,
    progress: bool = False,
) -> BootstrapInterval:
    """A confidence interval for ``metric(y_true, y_pred)``.

    This package's binary metrics resample inside Rust; set their options with
    `functools.partial`. Any other function is called on each resample, with float64
    predictions, and labels as 0 and 1 or as column numbers.

    A calibration error is a norm, which noise only raises, so the usual intervals miss small
    true errors. Ours get the method "triangle" instead: from the estimate less the noise's
    own norm, up to a percentile. No method covers the maximum and the sweep errors, or the
    multiclass ones, so those are refused.

    Parameters
    ----------
    method
        Percentiles corrected for bias and skew, reflected about the estimate, or plain.

    Examples
    --------
    >>> from calibre import brier_score
    >>> interval = bootstrap_ci(brier_score, [0, 1, 1, 1] * 50, [0.75] * 200)
    >>> interval["lower"] < 0.1875 < interval["upper"]
    True
    """
    if not callable(metric):
        raise TypeError(f"metric must be a function of (y_true, y_pred), got {metric!r}")
    chosen = _options.choice(method, "method", "bca", "basic", "percentile")
    resampling = _options.resampling(level, n_resamples, random_state)
    _core.check_resampling(resampling)
    function, options = _unwrapped(metric)
    if options.get("sample_weight") is not None:
        raise ValueError(
            "weights are resampled with their rows; pass sample_weight to bootstrap_ci"
        )
    pos_label = options.get("pos_label") if pos_label is None else pos_label
    classes = options.get("classes") if classes is None else classes
    if options and "classes" not in options and classes is None:
        data = binary_data(y_true, y_pred, sample_weight, pos_label)
    else:
        # Encoded once, since a resample may lack a class and has no column names.
        data, _ = class_data(y_true, y_pred, sample_weight, classes, pos_label)
    is_binary = data[1].ndim == 1 or data[1].shape[1] <= 2
    native = _native_metric(function, options) if is_binary else None
    if function is metrics.log_loss and data[1].shape[1:] == (2,):
        data = _true_class_rows(data)
    with _options.progress_bar(progress, "resample") as show:
        if native is not None:
            interval = _core.bootstrap(data, native, chosen, resampling, show)
        else:
            kept = {k: v for k, v in options.items() if k not in ("classes", "pos_label")}
            on_codes = functools.partial(function, **kept)
            interval = _python_interval(on_codes, *_python_rows(data), chosen, resampling, show)
    if native is not None and options.get("squared"):
        estimate = metrics.debiased_calibration_error(
            *data[:2], sample_weight=data[2], n_bins=options["n_bins"], squared=True
        )
        bias = (interval["estimate"] + interval["bias"]) ** 2 - estimate
        interval.update(
            estimate=estimate,
            lower=min(interval["lower"] ** 2, estimate),
            upper=interval["upper"] ** 2,
            bias=bias,
        )
    return BootstrapInterval(
        estimate=interval["estimate"],
        lower=interval["lower"],
        upper=interval["upper"],
        level=resampling["level"],
        n_resamples=resampling["resamples"],
        method=interval["method"],
        bias=interval["bias"],
    )


def _unwrapped(metric: Metric) -> tuple[Metric, dict[str, Any]]:
    """The function behind a partial and, if it is ours, all its options."""
    function, given = metric, {}
    if isinstance(metric, functools.partial) and not metric.args:
        function, given = metric.func, metric.keywords
    if getattr(function, "__module__", None) not in ("calibre.metrics", "calibre.multiclass"):
        return metric, {}
    if function.__name__.startswith(("maximum_", "sweep_")) or function.__name__.endswith("_ece"):
        raise ValueError(
            f"no bootstrap interval keeps its coverage for {function.__name__}, which noise biases "
            "upward; use calibration_test, or the interval of expected_calibration_error "
            "(on top_label for multiclass scores)"
        )
    options = inspect.signature(function).bind_partial(**given)
    options.apply_defaults()
    return function, dict(options.arguments)


def _native_metric(function: Metric, options: dict[str, Any]) -> Any:
    """The Rust `Metric` that equals one of our functions, or None."""
    n_bins = _options.whole(options.get("n_bins", 1), "n_bins")

    def binned(strategy: object, norm: object) -> dict[str, Any]:
        binning = {
            "strategy": _options.choice(strategy, "strategy", "uniform", "quantile"),
            "n_bins": n_bins,
        }
        return {"binned": {"binning": binning, "norm": _options.real(norm, "norm")}}

    match function:
        case metrics.brier_score:
            return {"mean": "brier"}
        case metrics.log_loss:
            return {"mean": {"log": {"eps": _options.real(options["eps"], "eps")}}}
        case metrics.expected_calibration_error | metrics.mean_calibration_error:
            return binned("uniform", 1)
        case metrics.root_mean_squared_calibration_error:
            return binned(options["strategy"], 2)
        case metrics.plugin_calibration_error:
            return binned("quantile", options["norm"])
        case metrics.debiased_calibration_error:
            return {"debiased": {"n_bins": n_bins}}
        case metrics.smooth_calibration_error:
            width = options["bandwidth"]
            return {
                "smooth": {
                    "bandwidth": None if width is None else _options.real(width, "bandwidth")
                }
            }
    return None


def _python_rows(data: _arrays.Data) -> tuple[Array, Array]:
    """One checked row a case, for a metric that runs in Python."""
    _core.mean_score(data, None)
    labels, scores, weights = data
    if weights is not None:
        counts = _core.whole_weights(weights, len(labels), _MOST_REPEATED_ROWS)
        labels, scores = labels.repeat(counts), scores.repeat(counts, axis=0)
    labels, scores = labels.clip(0), scores.clip(0, 1).astype(np.float64, copy=False)
    if scores.ndim == 1 or scores.shape[1] == 1:
        return labels.astype(np.float64), scores.ravel()
    return labels.astype(np.int64), scores


def _true_class_rows(data: _arrays.Data) -> _arrays.Data:
    """Two columns as `log_loss` reads them: the true class's own, not one less the other."""
    _core.mean_score(data, None)
    labels, scores, weights = data
    return np.ones(len(labels), np.uint8), np.where(labels > 0, scores[:, 1], scores[:, 0]), weights


def _python_interval(
    metric: Metric,
    labels: Array,
    predictions: Array,
    method: str,
    resampling: dict[str, Any],
    show: Callable[[int, int], None] | None,
) -> dict[str, Any]:
    def value(rows: Array | slice) -> float:
        result = metric(labels[rows], predictions[rows])
        return _options.real(_arrays.plain(result), "the metric's result")

    cases, total = len(labels), resampling["resamples"]
    estimate, draws = value(slice(None)), []
    for index in range(total):
        draws.append(value(_core.resample_rows(cases, resampling["seed"], index)))
        if show:
            show(index + 1, total)
    groups = min(cases, _JACKKNIFE_GROUPS) if method == "bca" and cases > 1 else 0
    rows = np.arange(cases)
    jackknife = [(value(np.delete(rows, np.s_[group::groups])), 1.0) for group in range(groups)]
    interval = _core.interval_from_draws(estimate, draws, jackknife, method, resampling)
    if total >= 100 and interval["bias"] > 0.5 * np.std(draws) > 1e-12:
        warnings.warn(
            "resampling biases this metric upward, as it does calibration errors, so the interval "
            "may miss; pass one of calibre's errors itself (or a functools.partial of it), "
            "or use calibration_test",
            stacklevel=3,
        )
    return interval
