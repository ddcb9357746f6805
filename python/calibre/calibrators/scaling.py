"""Calibrators that rescale the logits of any number of classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Classes, Floats
from calibre.calibrators._native import ScaledCalibrator


class _Scaler(ScaledCalibrator):
    _takes_classes = True

    def _steps(self, kind: str) -> list[Any]:
        steps = self._fitted.map["steps"]
        return [step for step in steps[0].get("steps", steps) if step["kind"] == kind]

    @property
    def temperature_(self) -> float:
        """What the logits are divided by. It is over 1 for an overconfident model."""
        if (temperature := self._fitted.temperature) is None:
            raise ValueError("the map has no temperature")
        return temperature

    @property
    def floor_(self) -> float:
        """The fitted `f` in ``log(p + f)``. It is 0 unless the fit met a zero, or a true
        class under 2**-52."""
        first = self._steps("log")[:1] if self._fitted.schema["input"] == "probabilities" else []
        return float(first[0]["floor"]) if first else 0.0


class TemperatureScaler(_Scaler):
    """``softmax(logits / T)``, with the `T` of least log loss.

    The predicted class never changes. Rows can change order within a class, though; see
    `rank_inversion_rate`.

    Parameters
    ----------
    max_log_temperature
        The bound on ``|ln T|``. Where no optimum lies inside it, the fit stops there and warns.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes
        The label of each column, where labels are not column numbers.
    pos_label
        The event's label, for binary scores.

    References
    ----------
    Guo, Pleiss, Sun & Weinberger (2017). On calibration of modern neural networks.
        https://arxiv.org/abs/1706.04599

    Examples
    --------
    >>> scaler = TemperatureScaler(from_logits=True).fit([[0, 6]] * 10, [1] * 8 + [0] * 2)
    >>> round(scaler.temperature_, 4), scaler.transform([[0, 6]]).round(4)
    (4.3281, array([[0.2, 0.8]]))
    """

    def __init__(
        self,
        *,
        max_log_temperature: float = 10.0,
        from_logits: bool = False,
        classes: Classes = None,
        pos_label: object = None,
    ) -> None:
        self.max_log_temperature = max_log_temperature
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        bound = _options.real(self.max_log_temperature, "max_log_temperature")
        return {"name": "temperature", "max_log_temperature": bound}


class VectorScaler(_Scaler):
    """A temperature, then a scale and a bias for each class.

    With `x` the log of the smoothed, temperature-scaled probabilities, it fits
    ``softmax((1 + d) x + b)`` on the mean log loss plus ``(K / n) (|b|**2 + |d|**2)``.

    Parameters
    ----------
    shared_scale
        Whether the classes share one scale, which leaves a temperature and biases.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.

    References
    ----------
    Berta, Holzmüller, Jordan & Bach (2025). Structured matrix scaling for multi-class calibration.
        https://arxiv.org/abs/2511.03685

    Examples
    --------
    >>> scaler = VectorScaler().fit([[0.5, 0.5]] * 1000, [1] * 800 + [0] * 200)
    >>> scaler.transform([[0.5, 0.5]]).round(2)
    array([[0.2, 0.8]])
    """

    def __init__(
        self,
        *,
        shared_scale: bool = False,
        from_logits: bool = False,
        classes: Classes = None,
        pos_label: object = None,
    ) -> None:
        self.shared_scale = shared_scale
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        return {"name": "vector", **self._flags("shared_scale")}

    @property
    def coef_(self) -> Floats:
        """Each class's scale, ``1 + d``."""
        return np.array(self._steps("vector")[0]["scales"])

    @property
    def intercept_(self) -> Floats:
        """Each class's bias."""
        return np.array(self._steps("vector")[0]["biases"])


class MatrixScaler(_Scaler):
    """A temperature, then a full matrix and a bias for each class, for up to 500 classes.

    With `x` the log of the smoothed, temperature-scaled probabilities, it fits
    ``softmax((I + D) x + b)``. The squares of `b` and of the diagonal of `D` get the penalty
    ``K / n``. The other entries get ``K (K - 1) / n``, so they move only where there is data to
    show that one class is mistaken for another.

    Parameters
    ----------
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.

    References
    ----------
    Berta, Holzmüller, Jordan & Bach (2025). Structured matrix scaling for multi-class calibration.
        https://arxiv.org/abs/2511.03685
    """

    def __init__(
        self, *, from_logits: bool = False, classes: Classes = None, pos_label: object = None
    ) -> None:
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label

    def _method(self) -> dict[str, Any]:
        return {"name": "matrix"}

    @property
    def coef_(self) -> Floats:
        """``I + D``, with shape (K, K)."""
        return np.array(self._steps("matrix")[0]["matrix"]).reshape(len(self.intercept_), -1)

    @property
    def intercept_(self) -> Floats:
        """Each class's bias."""
        return np.array(self._steps("matrix")[0]["biases"])


def adjust_prior(
    p: ArrayLike,
    *,
    from_prior: ArrayLike | None = None,
    to_prior: ArrayLike | None = None,
    to_mean: float | None = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Correct probabilities after undersampling, class weights or a known change of base rate.

    Each class is multiplied by ``to_prior / from_prior``, and rows are normalised.

    Parameters
    ----------
    p
        Binary or class probabilities. With two classes, a flat array always holds one probability
        of the event a case, and is never one row.
    from_prior, to_prior
        The classes' shares in training and in use. For two classes, the event rate will do.
    to_mean, sample_weight
        In place of the priors: shift binary log odds until the weighted mean is `to_mean`.

    Returns
    -------
    ndarray
        The corrected probabilities, in the shape of `p`.

    References
    ----------
    Saerens, Latinne & Decaestecker (2002). Adjusting the outputs of a classifier to new a priori
        probabilities: a simple procedure. https://doi.org/10.1162/089976602753284446

    Examples
    --------
    >>> adjust_prior([0.5, 0.9], from_prior=0.5, to_prior=0.1)
    array([0.1, 0.5])
    """
    if to_mean is not None and from_prior is None and to_prior is None:
        scores = _data.Scores.of_event(p, "probabilities", "p")
        mean = _options.real(to_mean, "to_mean")
        return _core.adjust_mean(scores, _data.weights(sample_weight), mean).reshape(np.shape(p))
    if from_prior is None or to_prior is None or to_mean is not None or sample_weight is not None:
        raise _options.OptionError(
            "give from_prior and to_prior, or else to_mean with any sample_weight"
        )
    old, new = _data.listed(from_prior, "from_prior"), _data.listed(to_prior, "to_prior")
    given = _data.floats(p, "p")
    is_one_row = given.ndim == 1 and len(old) > 2
    table = given[np.newaxis] if given.ndim == 0 or is_one_row else _data.table(given, "p")
    scores = _data.Scores.of_event(table if table.shape != given.shape else p, "probabilities", "p")
    if scores.event_first and len(old) == len(new) == 1:
        # One number is the event's share, and the names put the event first.
        old, new = [old[0], 1 - old[0]], [new[0], 1 - new[0]]
    return _core.adjust_prior(scores._replace(event_first=False), old, new).reshape(given.shape)[()]
