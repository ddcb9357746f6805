"""Bands and intervals by resampling.

They are seeded, and give the same bits at any thread count.
`progress=True` shows a bar, which needs tqdm.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Array, Classes, Data, Floats, binary_data, class_data
from calibre._errors import InputError, InputTypeError
from calibre._results import printed
from calibre.metrics._native import NATIVE
from calibre.metrics._parameters import with_shared_parameters

__all__ = ["bootstrap_ci", "confidence_bands", "consistency_bands"]

Metric = Callable[[Any, Any], float]
IntervalMethod = Literal["bca", "basic", "percentile"]


class Bands(TypedDict):
    """The edges of a band at each distinct prediction."""

    prediction_values: Floats
    lower: Floats
    upper: Floats
    #: What a plot calls it.
    label: str


class BootstrapInterval(TypedDict):
    """A confidence interval. `bias` is the resamples' mean less the estimate."""

    estimate: float
    lower: float
    upper: float
    level: float
    n_resamples: int
    method: str
    bias: float


@with_shared_parameters
def consistency_bands(
    y_pred: ArrayLike,
    *,
    level: float = 0.9,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    sample_weight: ArrayLike | None = None,
    progress: bool = False,
    from_logits: bool = False,
) -> Bands:
    """Where the CORP reliability diagram would lie, pointwise, if `y_pred` were calibrated.

    Each row draws a new outcome on its own, and keeps its weight. For clusters, or for weights
    that depend on the outcome, the outcomes are needed: use `confidence_bands`.

    Returns
    -------
    dict
        `lower` and `upper` at each of the distinct `prediction_values`, and a `label` for the
        legend. Pass it to a diagram's `plot` as `bands`.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118

    Examples
    --------
    >>> band = consistency_bands([0.5] * 100)
    >>> band["lower"].round(1), band["upper"].round(1)
    (array([0.4]), array([0.6]))
    """
    scores = _data.Scores.of_event(y_pred, _data.scale_of(from_logits), "y_pred")
    _data.require_aligned({"y_pred": y_pred, "sample_weight": sample_weight})
    weights = _data.weights(sample_weight)
    resampling = _options.resampling(level, n_resamples, random_state)
    with _options.progress_bar(progress, "resample") as show:
        edges = _core.consistency_band(scores, weights, resampling, show)
    result: Bands = {**edges, "label": f"{100 * level:g}% consistency band"}
    return printed("Consistency band", result)


@with_shared_parameters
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
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> Bands:
    """Where the true reliability curve lies, pointwise, if it is monotone.

    Outcomes are redrawn from a line through the isotonic blocks' means. The band also takes in
    each block's binomial interval, so it keeps its width where a block has no events. With
    sampling weights or `groups`, the rows or the groups are resampled instead.

    Returns
    -------
    dict
        `lower` and `upper` at each of the distinct `prediction_values`, and a `label` for the
        legend. Pass it to a diagram's `plot` as `bands`.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118

    Examples
    --------
    >>> confidence_bands([0] * 30, [0.05] * 30)["upper"].round(1)
    array([0.1])
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits, groups=groups)
    resampling = _options.resampling(level, n_resamples, random_state)
    with _options.progress_bar(progress, "resample") as show:
        edges = _core.confidence_band(data, resampling, show)
    result: Bands = {**edges, "label": f"{100 * level:g}% confidence band"}
    return printed("Confidence band", result)


@with_shared_parameters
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
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> BootstrapInterval:
    """A confidence interval for ``metric(y_true, y_pred)``.

    This package's metrics resample inside Rust; set their options with
    `functools.partial`. Any other function is called on each resample, with float64
    predictions, and labels as 0 and 1 or as column numbers. With sampling weights it also gets
    `sample_weight`. Rows that share a value of `groups` are resampled together.

    A calibration error is a norm, which noise only raises, so the usual intervals miss small
    true errors. Ours get the method "triangle" instead: from the estimate less the noise's
    own norm, up to a percentile. No method covers the maximum and the sweep errors, or the
    multiclass ones, so those are refused.

    Parameters
    ----------
    method
        Percentiles corrected for bias and skew, reflected about the estimate, or plain.

    Returns
    -------
    dict
        The `estimate`, `lower` and `upper`; the `level`, `n_resamples` and `method` that were used;
        and `bias`, the resamples' mean less the estimate.

    References
    ----------
    Efron (1987). Better bootstrap confidence intervals.
        https://doi.org/10.1080/01621459.1987.10478410

    Examples
    --------
    >>> from calibre import brier_score
    >>> interval = bootstrap_ci(brier_score, [0, 1, 1, 1] * 50, [0.75] * 200)
    >>> interval["lower"] < 0.1875 < interval["upper"]
    True
    """
    if not callable(metric):
        raise InputTypeError(
            f"metric must be a function of (y_true, y_pred), got {metric!r}", "metric"
        )
    chosen = _options.choice(method, "method", "bca", "basic", "percentile")
    resampling = _options.resampling(level, n_resamples, random_state)
    function, options = _unwrapped(metric)
    if options.get("sample_weight") is not None:
        raise InputError(
            "weights are resampled with their rows; pass sample_weight to bootstrap_ci"
        )
    pos_label = options.get("pos_label") if pos_label is None else pos_label
    classes = options.get("classes") if classes is None else classes
    from_logits = from_logits or options.get("from_logits", False)
    native = NATIVE.get(function) if options else None
    if native and native.spec is None:
        raise InputError(
            "no bootstrap interval keeps its coverage for a multiclass error, which noise biases "
            "upward; use calibration_test, or the interval of expected_calibration_error "
            "on top_label"
        )
    if options.get("groups") is not None:
        raise InputError(
            "groups are resampled with their rows; pass groups to bootstrap_ci", "groups"
        )
    if native and not native.takes_classes and classes is None:
        data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits, groups=groups)
    else:
        # Encoded once, since a resample may lack a class and has no column names.
        data = class_data(
            y_true, y_pred, sample_weight, classes, pos_label, from_logits, groups=groups
        )
    with _options.progress_bar(progress, "resample") as show:
        if native and native.spec:
            interval = _core.bootstrap(data, native.spec(**options), chosen, resampling, show)
        else:
            of_rows = _on_rows(metric, data, resampling["resamples"], show)
            interval = _core.bootstrap_with(data, of_rows, chosen, resampling)
            if interval["is_biased"]:
                _options.warn(
                    "resampling biases this metric upward, as it does calibration errors, so the "
                    "interval may miss; pass one of calibre's errors itself (or a "
                    "functools.partial of it), or use calibration_test"
                )
    return printed("Bootstrap interval", interval_from(interval, resampling))


def interval_from(interval: _core.Interval, resampling: dict[str, Any]) -> BootstrapInterval:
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
    if not any(function is ours for ours in NATIVE):
        return metric, {}
    options = inspect.signature(function).bind_partial(**given)
    options.apply_defaults()
    return function, dict(options.arguments)


def _on_rows(
    metric: Metric, data: Data, total: int, show: Callable[[int, int], None] | None
) -> Callable[[Array], float]:
    """A user's metric as a function of row numbers."""
    labels, scores = data.labels.clip(0), data.canonical_scores().astype(np.float64, copy=False)
    scores = scores.clip(0, 1) if data.scores.scale == "probabilities" else scores
    weights = data.info.resolved().weights
    sampled = weights.declared() if weights and weights.kind == "sampling" else None
    scores = scores.ravel() if data.scores.n_columns == 1 else scores
    is_float = scores.ndim == 1 or labels.dtype.kind == "f"
    labels, calls = labels.astype(np.float64 if is_float else np.int64), itertools.count()

    def value(rows: Array) -> float:
        if show:
            show(min(next(calls), total), total)
        options = {} if sampled is None else {"sample_weight": sampled[rows]}
        result = _data.plain(metric(labels[rows], scores[rows], **options))
        return _options.real(result, "the metric's result")

    return value
