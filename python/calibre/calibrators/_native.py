"""What all calibrators that are fitted in Rust share: one immutable model, and its saved form."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from calibre import _arrays, _core, _labels, _options
from calibre._arrays import FLOAT_TYPES, Array, Floats
from calibre.base import BaseCalibrator

#: The classes that a saved file may name.
SAVED_CLASSES: dict[str, type[NativeCalibrator]] = {}


class NativeCalibrator(BaseCalibrator):
    _model: _core.Model | None = None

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

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._fit_model(self._read(X, y, sample_weight), None)

    def _fit_model(self, data: _arrays.Data, progress: Callable[[int, int], None] | None) -> None:
        self._model, messages = _core.Model.fit(self._method(), self._input_kind(), data, progress)
        for message in messages:
            _options.warn(message)

    def transform(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities as float64, in the shape of `X`.

        Binary scores may be a number, or have shape (n,), (n, 1) or (n, 2). Class scores
        have shape (n, K), or (K,) for one row.
        """
        model = self._model or self._not_fitted()
        if type(X) is float:
            return model.transform_one(X)
        if type(X) is np.ndarray and X.dtype in FLOAT_TYPES and 0 < X.ndim < 3 and X.flags.aligned:
            return model.transform(X)
        scores = self._scores(X)
        if scores.ndim == 0:
            return model.transform_one(float(scores))  # type: ignore[return-value]
        return model.transform(scores)

    def _forecasts(self, X: ArrayLike) -> Floats:
        scores = _arrays.scores(self._scores(X), "X")
        # As one column, two binary scores cannot be taken for one row of two classes.
        forecasts = type(self).transform(self, scores[:, None] if scores.ndim == 1 else scores)
        return forecasts if self._takes_classes else forecasts[:, -1]

    def _scores(self, X: ArrayLike) -> Array:
        """The scores of a transform, which may be a scalar."""
        scores, names = _arrays.floats(X, "X"), _arrays.column_names(X)
        if self._takes_classes and scores.shape == (self.n_features_in_,):
            # One row of a frame is a series that has the columns' names as its index.
            index = list(getattr(X, "index", ())) if hasattr(X, "iloc") else []
            names = index if all(isinstance(name, str) for name in index) else None
        if names and len(names) > 1:
            self._check_column_order(names)
        elif names and self._columns and names == self._columns[:-1]:
            raise ValueError(
                f"X has only the column {names[0]!r}, but one column is read as the event's, "
                f"which in the fit was {self._columns[1]!r}"
            )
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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted calibrator as JSON, for `calibre.load` or the Rust crate.

        The write is atomic: if it fails, a file that was at `path` is still whole.
        """
        if not is_built_in(self):
            refuse_to_save(self)
        model = self._fitted
        try:
            self._check_saved()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"the parameters have changed since the fit ({error}); fit again before saving"
            ) from error
        description = {**_recipe(self), "classes": self._classes, "columns": self._columns}
        details = {"diagnostics": self.diagnostics_} if self.diagnostics_ else {}
        plain = json.loads(json.dumps([description, details], default=_to_json))
        try:
            model.described(*plain).save(path)
        except OSError as error:
            raise type(error)(f"cannot save to {os.fspath(path)!r}: {error}") from None

    def _check_saved(self) -> None:
        """Raise unless the parameters are valid and the loaded map is of this class."""
        self._method()
        if self._input_kind() != self._fitted.input:
            raise ValueError(f"the map takes {self._fitted.input}; see from_logits")
        fitted = self._fitted.map
        if ("steps" in fitted) != self._takes_classes:
            raise ValueError("the map is of another kind")
        if "binary" in fitted:
            self._check_range(fitted["binary"])
        # Each fitted attribute reads its own part of the map, and raises if that is absent.
        for name in dir(type(self)):
            if name.endswith("_") and not name.startswith("_") and name != "feature_names_in_":
                getattr(self, name)

    def _check_range(self, binary: dict[str, Any]) -> None:
        """Raise if the map can give anything but probabilities, unless the parameters ask so."""
        values = binary["curve"]["y"] if binary["kind"] == "curve" else [0.0]
        is_bounded = min(values) >= 0 and max(values) <= 1
        is_unclipped = binary.get("link") == "identity" and not binary["clip"]
        if getattr(self, "clip_output", True) and (is_unclipped or not is_bounded):
            raise ValueError("the map leaves [0, 1]; see clip_output")
        if binary.get("out_of_bounds", "clip") != getattr(self, "out_of_bounds", "clip"):
            raise ValueError("the map has another out_of_bounds")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._model is not None:
            state["_model"] = self._model.to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(state.get("_model"), str):
            self._model = _core.Model.from_json(state["_model"])


def is_built_in(value: object) -> bool:
    """Whether this is one of the package's own calibrators, and not a subclass of one."""
    return SAVED_CLASSES.get(type(value).__name__) is type(value)


def refuse_to_save(value: object) -> NoReturn:
    raise TypeError(
        f"{type(value).__name__} has code of its own, which a saved file cannot hold; pickle it"
    )


def _recipe(calibrator: NativeCalibrator) -> dict[str, Any]:
    # JSON has no infinity, and as a bound or a penalty the largest float does the same.
    params = {
        name: math.copysign(sys.float_info.max, value)
        if isinstance(value, float | np.floating) and math.isinf(value)
        else value
        for name, value in calibrator.get_params(deep=False).items()
    }
    return {"calibrator": type(calibrator).__name__, "params": params}


def _to_json(value: object) -> object:
    if isinstance(value, NativeCalibrator) and is_built_in(value):
        return _recipe(value)
    if isinstance(value, np.generic | range) or hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise TypeError(f"{value!r} cannot be saved as JSON; use strings, numbers or bools, or pickle")
