"""Proper scores of binary and class forecasts."""

from __future__ import annotations

from numpy.typing import ArrayLike

from calibre import _core
from calibre._data import Classes, class_data
from calibre._options import LOG_CLIP, score
from calibre.metrics._native import Spec, native
from calibre.metrics._parameters import with_shared_parameters


def _mean_score(eps: float | None = None, **_: object) -> Spec:
    return {"name": "mean_score", "score": score("brier") if eps is None else score("log", eps)}


@with_shared_parameters
@native(_mean_score, takes_classes=True)
def brier_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    classes: Classes = None,
    from_logits: bool = False,
) -> float:
    """The mean squared error of the probabilities, summed over the classes if there are over two.

    Returns
    -------
    float
        From 0 to 1, or with over two classes to 2; lower is better.

    References
    ----------
    Brier (1950). Verification of forecasts expressed in terms of probability.
        https://doi.org/10.1175/1520-0493(1950)078%3C0001:VOFEIT%3E2.0.CO;2

    Examples
    --------
    >>> round(brier_score([1, 1], [0.9, 0.7]), 6)
    0.05
    """
    return _core.mean_score(
        class_data(y_true, y_pred, sample_weight, classes, pos_label, from_logits), "brier"
    )


@with_shared_parameters
@native(_mean_score, takes_classes=True)
def log_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    eps: float = LOG_CLIP,
    pos_label: object = None,
    classes: Classes = None,
    from_logits: bool = False,
) -> float:
    """The mean of minus the log of the true class's probability, binary or multiclass.

    Probabilities are clipped to ``[eps, 1 - eps]``. With ``eps=0`` the loss can be infinite.

    Returns
    -------
    float
        In nats; lower is better.

    Examples
    --------
    >>> round(log_loss(["spam"], [[0.9, 0.1]], classes=["spam", "ham"]), 6)
    0.105361
    """
    data = class_data(y_true, y_pred, sample_weight, classes, pos_label, from_logits)
    return _core.mean_score(data, score("log", eps))
