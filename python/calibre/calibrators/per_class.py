"""One binary calibrator for each class."""

from __future__ import annotations

import os
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _arrays, _core, _options
from calibre._arrays import Array, Floats
from calibre._estimator import clone, require_calibrator
from calibre._labels import Classes
from calibre.calibrators._native import NativeCalibrator, is_built_in, refuse_to_save
from calibre.calibrators.isotonic import CenteredIsotonicCalibrator


class PerClassCalibrator(NativeCalibrator):
    """Calibrate each class against the rest, and normalise the rows.

    It corrects classes that are distorted in different ways, and so can change the predicted
    class. The binary calibrators of this package run across the classes inside Rust.

    Parameters
    ----------
    calibrator
        The binary calibrator to copy for each class; by default `CenteredIsotonicCalibrator`.
        If it has ``from_logits=True``, it gets each column of logits as it is.
    smoothing
        Turn each forecast `q` into ``(n q + 1/K) / (n + 1)``, so that none is 0.
    from_logits, classes, pos_label
        As in `TemperatureScaler`.

    Examples
    --------
    >>> P = [[0.6, 0.3, 0.1], [0.5, 0.4, 0.1], [0.5, 0.3, 0.2]]
    >>> PerClassCalibrator().fit(P, [0, 1, 2]).transform(P).argmax(axis=1)
    array([0, 1, 2])
    """

    _takes_classes = True
    #: Set instead of a model, where the binary calibrator runs in Python.
    _copies: _FittedCopies | None = None

    def __init__(
        self,
        calibrator: Any = None,
        *,
        smoothing: bool = True,
        from_logits: bool = False,
        classes: Classes = None,
        pos_label: object = None,
    ) -> None:
        self.calibrator = calibrator
        self.smoothing = smoothing
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label

    @property
    def _each(self) -> Any:
        return CenteredIsotonicCalibrator() if self.calibrator is None else self.calibrator

    @property
    def _on_logits(self) -> bool:
        return _options.flag(getattr(self._each, "from_logits", False), "from_logits")

    def _input_kind(self) -> str:
        return "logits" if self._on_logits else super()._input_kind()

    def _method(self) -> dict[str, Any]:
        each = self._each._method()
        return {
            "method": "per_class",
            "each": each,
            "on_logits": self._on_logits,
            **self._flags("smoothing"),
        }

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        each = self._each
        require_calibrator(each)
        if getattr(each, "pos_label", None) is not None:
            raise ValueError(
                "each class is its calibrator's event; set pos_label on PerClassCalibrator"
            )
        self._model = self._copies = None
        if is_built_in(each):
            super()._fit(X, y, sample_weight)
        else:
            data = self._read(X, y, sample_weight)
            smoothing = _options.flag(self.smoothing, "smoothing")
            self._copies = _FittedCopies(each, data, self._input_kind(), self._on_logits, smoothing)

    def transform(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities as float64, in the shape of `X`."""
        return (
            super().transform(X)
            if self._copies is None
            else self._copies.transform(self._scores(X))
        )

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the fit saw."""
        return super().n_features_in_ if self._copies is None else self._copies.n_columns

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted calibrator as JSON, unless its binary calibrator is your own."""
        if self._copies is not None:
            refuse_to_save(self._each)
        super().save(path)


class _FittedCopies:
    """A user's binary calibrator, fitted to each class that occurs."""

    def __init__(
        self, each: Any, data: _arrays.Data, kind: str, on_logits: bool, smoothing: bool
    ) -> None:
        labels, scores, weights = data
        class_weights = _core.checked_classes(data, kind)
        if weights is not None:
            kept = weights > 0
            labels, scores, weights = labels[kept], scores[kept], weights[kept]
        self.kind, self.softmax = kind, kind == "logits" and not on_logits
        self.n_columns = 1 if scores.ndim == 1 else scores.shape[1]
        self.size = sum(class_weights) if smoothing else None
        inputs = _core.per_class_inputs(scores, kind, self.softmax)
        options = {} if weights is None else {"sample_weight": weights}
        self.parts: list[Any] = []
        for index, weight in enumerate(class_weights):
            if weight in (0, sum(class_weights)):
                self.parts.append(float(weight > 0))
                continue
            self.parts.append(clone(each))
            with warnings.catch_warnings():
                # Among many classes, a rare one can run backwards by chance.
                warnings.filterwarnings("ignore", "the scores run against")
                self.parts[-1].fit(inputs[:, index], _core.membership(labels, index), **options)

    def transform(self, scores: Array) -> Floats:
        count = len(self.parts)
        if scores.size == 0:
            return np.empty(scores.shape)
        is_row = scores.ndim == 0 or (
            scores.ndim == 1 and (count > 2 or len(scores) == self.n_columns == 2)
        )
        table = _core.per_class_inputs(
            scores[np.newaxis] if is_row else scores, self.kind, self.softmax
        )
        if table.shape[1] != count:
            raise ValueError(
                f"X has shape {scores.shape}, but the calibrator was fitted on {count} classes"
            )
        for index, part in enumerate(self.parts):
            table[:, index] = (
                part
                if isinstance(part, float)
                else np.ravel(part.transform(table[:, index].copy()))
            )
        result = _core.finish_per_class(table, self.size)
        return (result if result.size == scores.size else result[:, 1]).reshape(scores.shape)[()]
