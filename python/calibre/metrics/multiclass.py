"""Measures of class probabilities, of shape (n, K).

Labels are column numbers or one-hot rows. For other labels, `classes` gives each column's.
Without it, labels are matched to a data frame's column names, or else K distinct labels to the
columns in sorted order, as scikit-learn orders them.
"""

from __future__ import annotations

from typing import Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core, _options
from calibre._data import Classes, Data, Floats, class_data
from calibre._errors import InputError
from calibre._results import printed
from calibre.calibrators.scaling import TemperatureScaler
from calibre.metrics._native import Spec, native
from calibre.metrics._parameters import with_shared_parameters
from calibre.metrics.corp import (
    Decomposition,
    ReliabilityDiagram,
    Score,
    decompositions,
)
from calibre.metrics.errors import ESTIMATORS, Bins

__all__ = [
    "TemperatureScaler",
    "classwise_decomposition",
    "classwise_ece",
    "classwise_reliability",
    "miscalibration_profile",
    "top_label",
    "top_label_ece",
]


Estimator = Literal["debiased", "sweep", "plugin", "classic"]
Recommendation = Literal["none", "temperature", "per-class"]

#: With fewer rows than this in all, or for each class, per-class distortion is hard to see.
_FEW_ROWS, _FEW_ROWS_A_CLASS = 300, 20


class Profile(TypedDict):
    """Where the miscalibration lies, and what to do about it."""

    #: Each class's Brier MCB against the rest.
    classwise_miscalibration: Floats
    #: Their population standard deviation over their mean.
    relative_miscalibration_spread: float
    #: The column numbers, from the most miscalibrated down.
    worst_classes: NDArray[np.intp]
    interpretation: str
    recommendation: Recommendation
    #: The held-out Brier score after each correction.
    cross_validated_brier: dict[str, float]


def _estimator(estimator: str, n_bins: Bins) -> Spec:
    return ESTIMATORS[_options.choice(estimator, "estimator", *ESTIMATORS)](n_bins=n_bins)


@with_shared_parameters
def top_label(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    k: int = 1,
    *,
    classes: Classes = None,
    from_logits: bool = False,
) -> tuple[NDArray[np.bool_], Floats]:
    """Turn class probabilities into outcomes and predictions for any binary function.

    Returns
    -------
    is_right, confidence
        Whether each row's predicted class is right, and its probability. With `k`, whether the
        truth is among the `k` likeliest classes, and their total probability.

    Examples
    --------
    >>> top_label([0, 2], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]])
    (array([ True, False]), array([0.7, 0.6]))
    """
    data = class_data(y_true, y_pred, None, classes, None, from_logits)
    if data.info.censoring is not None:
        raise InputError("a censored row is neither right nor wrong", "y_true")
    return _core.top_label(data, _options.whole(k, "k"))


@with_shared_parameters
@native(None)
def top_label_ece(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    k: int = 1,
    n_bins: Bins = 15,
    estimator: Estimator = "debiased",
    sample_weight: ArrayLike | None = None,
    classes: Classes = None,
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> float:
    """The calibration error of the predicted class's probability, or of the top `k` classes'.

    `estimator` names `debiased_`, `sweep_` or `plugin_calibration_error`, or with "classic"
    the `expected_calibration_error` that most papers report.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    References
    ----------
    Guo, Pleiss, Sun & Weinberger (2017). On calibration of modern neural networks.
        https://arxiv.org/abs/1706.04599

    Examples
    --------
    >>> top_label_ece([0, 1], [[0.75, 0.25, 0.0]] * 2, estimator="classic")
    0.25
    """
    data = class_data(y_true, y_pred, sample_weight, classes, None, from_logits, groups=groups)
    return _core.metric(data, _estimator(estimator, n_bins), {"top": _options.whole(k, "k")})


@with_shared_parameters
@native(None)
def classwise_ece(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: Bins = 15,
    estimator: Estimator = "debiased",
    sample_weight: ArrayLike | None = None,
    classes: Classes = None,
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> float:
    """The mean over the classes of each one's calibration error against the rest.

    `estimator` names `debiased_`, `sweep_` or `plugin_calibration_error`, or with "classic" the
    `expected_calibration_error` that most papers report.

    Returns
    -------
    float
        From 0 to 1; lower is better.

    References
    ----------
    Kull et al. (2019). Beyond temperature scaling: obtaining well-calibrated multiclass
        probabilities with Dirichlet calibration. https://arxiv.org/abs/1910.12656

    Examples
    --------
    >>> classwise_ece([0, 1], [[0.75, 0.25]] * 2, estimator="classic")
    0.25
    """
    data = class_data(y_true, y_pred, sample_weight, classes, None, from_logits, groups=groups)
    return _core.metric(data, _estimator(estimator, n_bins), "class")


@with_shared_parameters
def classwise_decomposition(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    score: Score = "brier",
    sample_weight: ArrayLike | None = None,
    classes: Classes = None,
    eps: float = _options.LOG_CLIP,
    from_logits: bool = False,
) -> list[Decomposition]:
    """The `score_decomposition` of each class against the rest.

    Returns
    -------
    list of dict
        For each column, `mean_score`, `miscalibration`, `discrimination` and `uncertainty`.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118

    Examples
    --------
    >>> [part["miscalibration"] for part in classwise_decomposition([0, 1], [[0.75, 0.25]] * 2)]
    [0.0625, 0.0625]
    """
    data = class_data(y_true, y_pred, sample_weight, classes, None, from_logits)
    return data.in_column_order(decompositions(data, score, eps, "class"))


@with_shared_parameters
def classwise_reliability(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: Classes = None,
    from_logits: bool = False,
) -> list[ReliabilityDiagram]:
    """The `corp_reliability` diagram of each class against the rest.

    Returns
    -------
    list of ReliabilityDiagram
        One for each column, ready for `calibre.plots.plot_classwise_reliability`.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118
    """
    data = class_data(y_true, y_pred, sample_weight, classes, None, from_logits)
    return data.in_column_order(
        [ReliabilityDiagram(**arrays) for arrays in _core.reliabilities(data, "class")]
    )


@with_shared_parameters
def miscalibration_profile(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    classes: Classes = None,
    from_logits: bool = False,
    groups: ArrayLike | None = None,
) -> Profile:
    """Find out whether a model needs no correction, one temperature, or a curve for each class.

    The `recommendation` is the simplest of these whose five-fold cross-validated Brier score
    is within one paired standard error of the best. It does not rest on the spread, which
    also grows with class imbalance and noise.

    Returns
    -------
    dict
        The `recommendation` ("none", "temperature" or "per-class"), its `interpretation` in words,
        and the `cross_validated_brier` of each choice. `classwise_miscalibration` is each class's
        MCB, `relative_miscalibration_spread` their standard deviation over their mean, and
        `worst_classes` the columns from the highest MCB down.

    Examples
    --------
    >>> P = [[0.98, 0.01, 0.01], [0.01, 0.98, 0.01]] * 200
    >>> miscalibration_profile([0, 1] * 120 + [1, 0] * 40 + [2, 2] * 40, P)["recommendation"]
    'temperature'
    """
    data = class_data(y_true, y_pred, sample_weight, classes, None, from_logits, groups=groups)
    return printed("Miscalibration profile", profile_from(_core.profile(data), data))


def profile_from(figures: _core.Profile, data: Data) -> Profile:
    """Put the extension's figures into words."""
    values = np.array(data.in_column_order(figures["miscalibration"]))
    scores = dict(
        zip(("none", "temperature", "per-class"), figures["held_out_brier"] or (), strict=False)
    )
    text = _ADVICE[figures["recommendation"]].format(*scores.values()) if scores else ""
    if figures["size"] < max(_FEW_ROWS, _FEW_ROWS_A_CLASS * len(values)):
        text += (
            f" With {figures['size']:.0f} rows for {len(values)} classes there is too little data "
            "to see a per-class distortion reliably."
        )
    return Profile(
        classwise_miscalibration=values,
        relative_miscalibration_spread=figures["spread"],
        worst_classes=np.argsort(-values, kind="stable"),
        interpretation=text.strip(),
        recommendation=figures["recommendation"],
        cross_validated_brier=scores,
    )


_ADVICE = {
    "none": "No correction clearly helps, so leave the probabilities as they are: their "
    "cross-validated Brier score is {0:.4f}, against {1:.4f} with a temperature and {2:.4f} "
    "with a curve for each class.",
    "temperature": "The classes are distorted alike, so use AutoCalibrator: a temperature "
    "(TemperatureScaler) takes the cross-validated Brier score from {0:.4f} to {1:.4f}, and a "
    "curve for each class ({2:.4f}) is not clearly better.",
    "per-class": "One temperature cannot undo this distortion, so use AutoCalibrator: a curve "
    "for each class takes the cross-validated Brier score from {0:.4f} to {2:.4f}, where a "
    "temperature reaches {1:.4f}. It also tries smoother corrections, and judges by log loss.",
}
