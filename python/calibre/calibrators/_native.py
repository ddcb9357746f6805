"""What all calibrators that are fitted in Rust share: one immutable model, and its saved form."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from calibre import _arrays, _core, _labels, _options
from calibre._arrays import FLOAT_TYPES, Array, Floats
from calibre.base import BaseCalibrator

#: The classes that a saved file may name.
SAVED_CLASSES: dict[str, type[NativeCalibrator]] = {}


class NativeCalibrator(BaseCalibrator):
    _takes_classes: ClassVar[bool] = False
    _model: _core.Model | None = None
    _classes: list[Any] | None = None
    _columns: list[Any] | None = None

    pos_label: object = None
    classes: _labels.Classes = None

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("calibre.calibrators.") and not cls.__name__.startswith("_"):
            SAVED_CLASSES[cls.__name__] = cls

    def _method(self) -> dict[str, Any]:
        """The checked settings, as the Rust `Method`."""
        raise NotImplementedError

    def _input_kind(self) -> str:
        if not hasattr(self, "from_logits"):
            return "scores"
        return "logits" if _options.flag(self.from_logits, "from_logits") else "probabilities"

    def _flags(self, *names: str) -> dict[str, bool]:
        return {name: _options.flag(getattr(self, name), name) for name in names}

    def _read(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> _arrays.Data:
        """The data of a fit. This also notes the labels and the names of the columns."""
        self._columns = _arrays.column_names(X)
        if self._takes_classes:
            data, self._classes = _labels.class_data(
                y, X, sample_weight, self.classes, self.pos_label, ("y", "X")
            )
            return data
        scores = _arrays.scores(X, "X")
        if scores.ndim == 2 and scores.shape[1] > 2:
            # Raises, before the labels can draw a complaint that hides the cause.
            _core.checked_scores(scores, "scores", "X")
        labels, self._classes = _labels.binary_labels(y, self.pos_label, "y")
        return labels, scores, _arrays.weights(sample_weight)

    def _fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        data = self._read(X, y, sample_weight)
        self._model, messages = _core.Model.fit(self._method(), self._input_kind(), data, progress)
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=3)

    def transform(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities as float64, in the shape of `X`.

        Binary scores may be a number, or have shape (n,), (n, 1) or (n, 2). Class scores
        have shape (n, K), or (K,) for one row.
        """
        model = self._model or self._not_fitted()
        if type(X) is float:
            return model.transform_one(X)  # type: ignore[return-value]
        if type(X) is np.ndarray and X.dtype in FLOAT_TYPES and 0 < X.ndim < 3 and X.flags.aligned:
            return model.transform(X)
        scores = self._scores(X)
        if scores.ndim == 0:
            return model.transform_one(float(scores))  # type: ignore[return-value]
        return model.transform(scores)

    def _scores(self, X: ArrayLike) -> Array:
        """The scores of a transform, which may be a scalar."""
        names = _arrays.column_names(X)
        if names and len(names) > 1:
            self._check_column_order(names)
        scores = _arrays.floats(X, "X")
        return scores if scores.ndim == 0 else _arrays.scores(scores, "X")

    def _check_column_order(self, names: list[Any]) -> None:
        fitted = self._columns or self._classes or []
        if names == list(range(len(names))) and not self._columns:
            return
        places = {name: place for place, name in enumerate(fitted)}
        if names != fitted and any(
            places.get(name, place) != place for place, name in enumerate(names)
        ):
            raise ValueError(
                f"X has the columns {names[:10]}, but the calibrator was fitted on the order "
                f"{fitted[:10]}; put the columns in that order"
            )

    @property
    def _fitted(self) -> _core.Model:
        return self._model or self._not_fitted()

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the fit saw."""
        return self._fitted.n_columns

    @property
    def classes_(self) -> Array:
        """The label of each class, in the order of the columns."""
        count = max(self.n_features_in_, 2)
        return np.arange(count) if self._classes is None else np.array(self._classes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted calibrator as JSON, for `calibre.load` or the Rust crate.

        The write is atomic: if it fails, a file that was at `path` is still whole.
        """
        if SAVED_CLASSES.get(type(self).__name__) is not type(self):
            raise TypeError(
                f"{type(self).__name__} has code of its own, which a saved file cannot hold; pickle it"
            )
        if self._input_kind() != self._fitted.input:
            raise ValueError("from_logits has changed since the fit; fit again before saving")
        self._method()
        try:
            self._described(_to_json).save(path)
        except OSError as error:
            raise type(error)(f"cannot save to {os.fspath(path)!r}: {error}") from None

    def _described(self, encode: Callable[[object], object]) -> _core.Model:
        description = {
            "calibrator": type(self).__name__,
            "params": self.get_params(deep=False),
            "classes": self._classes,
            "columns": self._columns,
        }
        details = {"diagnostics": self.diagnostics_} if self.diagnostics_ else {}
        return self._fitted.described(
            *json.loads(json.dumps([description, details], default=encode))
        )

    def _check_saved(self) -> None:
        """Raise unless the parameters are valid and the loaded map is of this class."""
        self._method()
        if (
            self._input_kind() != self._fitted.input
            or ("steps" in self._fitted.map) != self._takes_classes
        ):
            raise ValueError("it takes other input")
        for name in dir(type(self)):
            if name.endswith("_") and not name.startswith("_"):
                getattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        if self._model is not None:
            # Pickle keeps the parameters and labels themselves, so here a repr will do.
            state["_model"] = self._described(repr).to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state.get("_model"), str):
            self._model = _core.Model.from_json(state["_model"])


def _to_json(value: object) -> object:
    if isinstance(value, NativeCalibrator) and SAVED_CLASSES.get(type(value).__name__) is type(
        value
    ):
        return {"calibrator": type(value).__name__, "params": value.get_params(deep=False)}
    if isinstance(value, np.generic | range) or hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise TypeError(f"{value!r} cannot be saved as JSON; use strings, numbers or bools, or pickle")
