"""Calibrators that rescale the logits of any number of classes."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from calibre import _options
from calibre._data import Classes, Floats
from calibre.calibrators._native import ScaledCalibrator, required


class _Scaler(ScaledCalibrator):
    _takes_classes = True

    def _affine(self, part: Literal["weights", "biases"]) -> Floats:
        return np.array(required(self._fitted.parameters[part], part))

    @property
    def temperature_(self) -> float:
        """What the logits are divided by. It is over 1 for an overconfident model."""
        return required(self._fitted.parameters["temperature"], "temperature")

    @property
    def floor_(self) -> float:
        """The fitted `f` in ``log(p + f)``. It is 0 unless the fit met a zero, or a true
        class under 2**-52."""
        return self._fitted.parameters["floor"]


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
        return self._affine("weights").reshape(len(self.intercept_))

    @property
    def intercept_(self) -> Floats:
        """Each class's bias."""
        return self._affine("biases")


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
        return self._affine("weights").reshape(2 * [len(self.intercept_)])

    @property
    def intercept_(self) -> Floats:
        """Each class's bias."""
        return self._affine("biases")
