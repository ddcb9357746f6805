"""What all calibrators that are fitted in Rust share: one immutable model, and its saved form."""

from __future__ import annotations

import json
import math
import os
import sys
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import FLOAT_TYPES, Array, Data, Floats, Reading, Scale, shapes, tensors
from calibre.base import BaseCalibrator
from calibre.base._estimator import clone
from calibre.calibrators._learned import learned

T = TypeVar("T")
#: The classes that a saved file may name.
SAVED_CLASSES: dict[str, type[NativeCalibrator]] = {}


class _Rows:
    def __repr__(self) -> str:
        return "ROWS"


#: The default `class_axis`: the scores are rows already.
ROWS: Any = _Rows()


class Fit(NamedTuple):
    """All that a fit leaves. It is replaced whole, so other threads see one fit or the other."""

    model: _core.Model
    classes: list[Any] | None
    columns: list[Any] | None
    #: The parameters as they were, which a saved file describes.
    params: dict[str, Any]
    #: For each class that has one, a calibrator that runs in Python.
    parts: dict[int, Any] | None = None


class NativeCalibrator(BaseCalibrator):
    _fit: Fit | None = None

    classes: _data.Classes = None
    progress: bool = False

    def __init_subclass__(cls) -> None:
        package, _, module = cls.__module__.rpartition(".")
        is_public = "_" not in (module[0], cls.__name__[0]) and module != "persistence"
        if package == "calibre.calibrators" and is_public:
            SAVED_CLASSES[cls.__name__] = cls

    def _method(self) -> dict[str, Any]:
        """The checked settings, as the Rust `Method`."""
        raise NotImplementedError

    def _input_kind(self) -> Scale:
        return "scores"

    def _reading(self) -> Reading:
        scale = self._input_kind()
        return Reading(
            self._takes_classes, scale, self.classes, self.pos_label, not self.clip_output
        )

    def _flags(self, *names: str) -> dict[str, bool]:
        return {name: _options.flag(getattr(self, name), name) for name in names}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Learn the map from scores to probabilities. Returns self.

        A failed fit changes nothing.

        Parameters
        ----------
        X
            The model's scores for rows that it was not trained on.
        y
            The true labels, or for two classes also soft targets in [0, 1].
        sample_weight
            `counts` or `sampling_weights`. Plain whole numbers are taken as counts.
        groups
            Names the rows that are not independent. A fit that has folds keeps each group in one.
        """
        return self._fit_data(self._read(X, y, sample_weight, groups=groups), X)

    def fit_transform(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **columns: Any
    ) -> Floats:
        """Fit, then return the calibrated probabilities of the same rows. Keywords are those of
        `fit`.

        These look better calibrated than new rows will. To measure the result, use
        `cross_val_calibrate`.
        """
        known = {"features": columns["features"]} if "features" in columns else {}
        return self.fit(X, y, sample_weight, **columns).transform(X, **known)

    def _fit_data(self, data: Data, X: object) -> Self:
        if self.progress is False:
            return self._keep(_core.Model.fit(self._method(), data, None), data, X)
        with _options.progress_bar(self.progress, "step") as show:
            return self._keep(_core.Model.fit(self._method(), data, show), data, X)

    def _keep(
        self, model: _core.Model, data: Data, X: object, parts: dict[int, Any] | None = None
    ) -> Self:
        for message, is_reversed in model.warnings.items():
            _options.warn(message, _options.ReversedScoresWarning if is_reversed else UserWarning)
        fit = Fit(model, self._classes_of(data), _data.column_names(X), self._params(), parts)
        self.diagnostics_, self._fit = self._diagnose(data, model.transform), fit
        return self

    def _params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        mutable = {
            name: clone(value)
            for name, value in params.items()
            if isinstance(value, BaseCalibrator | list)
        }
        return params | mutable

    def transform(self, X: ArrayLike, *, class_axis: int | None = ROWS) -> Floats:
        """Calibrated probabilities as float64, in the shape of `X`.

        Binary scores may be a number, or have shape (n,), (n, 1) or (n, 2). Class scores
        have shape (n, K). After a fit on two or more columns, a calibrator that takes classes
        reads flat input as one row. With `class_axis`, which names the axis of the classes (None
        for binary scores), `X` may have any shape.
        """
        if class_axis is not ROWS:
            return self._transform_along(X, class_axis)
        model = (self._fit or self._not_fitted()).model
        if type(X) is float:
            return model.transform_one(X)
        if type(X) is np.ndarray and X.dtype in FLOAT_TYPES and 0 < X.ndim < 3 and X.flags.aligned:
            return model.transform(X)
        if (half := tensors.half_matrix(X)) is not None:
            return model.transform(half)
        given = _data.as_array(X, "X")
        scores = self._scores(X, given)
        if scores.ndim == 0:
            return model.transform_one(float(scores))  # type: ignore[return-value]
        return model.transform(scores, _data.rounding_of(X, given))

    def _transform_along(self, X: ArrayLike, class_axis: int | None) -> Floats:
        if class_axis is None:
            scores = _data.as_array(X, "X")
            return type(self).transform(self, scores.reshape(-1, 1)).reshape(scores.shape)
        moved = shapes.class_axis_last(X, class_axis)
        rows = type(self).transform(self, moved.reshape(-1, moved.shape[-1]))
        return shapes.in_given_shape(rows, moved, class_axis)

    def _forecasts(self, X: ArrayLike) -> Floats:
        given = _data.as_array(X, "X")
        self._scores(X, given)
        # This is a batch, whatever flat input means to `transform`.
        forecasts = type(self).transform(self, given[:, None] if given.ndim == 1 else given)
        if _data.table(forecasts, "X").shape[1] > 2:
            return forecasts
        return forecasts[:, 0 if self._event_first else -1]

    def _scores(self, X: ArrayLike, given: Array) -> Array:
        """The scores of a transform, which may be a scalar."""
        scores = _data.floats(given, "X")
        if scores.ndim == 1 and self._reads_flat_input_as_a_row() and hasattr(X, "iloc"):
            # One row of a frame is a series that has the columns' names as its index.
            names = list(X.index)  # type: ignore[union-attr,arg-type]
            if all(isinstance(name, str) for name in names):
                _data.require_order(names, self._columns, self.classes_.tolist())
        self._check_names(X)
        return scores if scores.ndim == 0 else _data.table(scores, "X")

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def _reads_flat_input_as_a_row(self) -> bool:
        return self._fitted.reads_flat_input_as_a_row

    @property
    def _fitted(self) -> _core.Model:
        return (self._fit or self._not_fitted()).model

    @property
    def _classes(self) -> list[Any] | None:  # type: ignore[override]
        return self._fit.classes if self._fit else None

    @property
    def _columns(self) -> list[Any] | None:  # type: ignore[override]
        return self._fit.columns if self._fit else None

    @property
    def _event_first(self) -> bool:  # type: ignore[override]
        return self._fitted.event_first

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the fit saw."""
        return self._fitted.n_columns

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted calibrator as JSON, for `calibre.load` or the Rust crate.

        The write is atomic: if it fails, a file that was at `path` is still whole.
        """
        self._described().save(path)

    def to_json(self) -> str:
        """The content of the file that `save` writes, for `calibre.from_json`."""
        return self._described().to_json()

    def _described(self) -> _core.Model:
        if not is_built_in(self):
            refuse_to_save(self)
        fit: Fit = self._fit or self._not_fitted()
        if fit.parts is not None:
            refuse_to_save(fit.params["calibrator"])
        details = {"diagnostics": self.diagnostics_} if self.diagnostics_ else {}
        parts = [_recipe(type(self), fit.params), fit.classes, fit.columns, details]
        return fit.model.described(*json.loads(json.dumps(parts, default=to_plain)))

    def __str__(self) -> str:
        """Its parameters, and what it has learned."""
        fit = vars(self).get("_fit")
        words = learned(fit.model, hasattr(type(self), "temperature_")) if fit else ()
        return "\n".join([repr(self), *words])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _exported(self) -> _core.Model:
        fit: Fit = self._fit or self._not_fitted()
        if type(self).transform.__module__.partition(".")[0] != "calibre" or fit.parts is not None:
            raise TypeError(
                f"{type(self).__name__} runs Python code of its own, which cannot be exported"
            )
        return fit.model

    def _check_saved(self) -> None:
        """Raise unless the parameters are valid and the loaded map is of this class."""
        self._method()
        if self._input_kind() != (scale := self._fitted.schema["input"]):
            raise ValueError(f"the map takes {scale}; see from_logits")
        fitted = self._fitted.parameters
        if fitted["kind"] != self._map_kind():
            raise ValueError("the map is of another kind")
        if self.clip_output and not fitted["is_bounded"]:
            raise ValueError("the map leaves [0, 1]; see clip_output")
        if fitted["out_of_bounds"] != self.get_params().get("out_of_bounds", "clip"):
            raise ValueError("the map has another out_of_bounds")
        # Each fitted attribute reads its own part of the map, and raises if that is absent.
        for name in dir(type(self)):
            if name.endswith("_") and not name.startswith("_") and name != "feature_names_in_":
                getattr(self, name)

    def _map_kind(self) -> str:
        return "steps" if self._takes_classes else "binary"

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if fit := state.pop("_fit", None):
            state |= {f"_{name}": value for name, value in fit._asdict().items()}
            state["_model"] = fit.model.to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state.copy()
        text, classes, columns, params, parts = (
            state.pop(f"_{name}", None) for name in Fit._fields
        )
        super().__setstate__(state)
        if text is not None:
            # The first release did not keep the parameters of the fit.
            self._fit = Fit(
                _core.Model.from_json(text), classes, columns, params or self._params(), parts
            )


class ScaledCalibrator(NativeCalibrator):
    """One that reads its scores as probabilities, or as logits."""

    from_logits: bool

    def _input_kind(self) -> Scale:
        return _data.scale_of(self.from_logits)


def required(parameter: T | None, name: str) -> T:
    """A fitted parameter, which only a damaged file lacks."""
    if parameter is None:
        raise ValueError(f"the map has no {name}")
    return parameter


def is_built_in(value: object) -> bool:
    """Whether this is one of the package's own calibrators, and not a subclass of one."""
    return SAVED_CLASSES.get(type(value).__name__) is type(value)


def refuse_to_save(value: object) -> NoReturn:
    raise TypeError(
        f"{type(value).__name__} has code of its own, which a saved file cannot hold; pickle it"
    )


def _recipe(cls: type, given: dict[str, Any]) -> dict[str, Any]:
    # JSON has no infinity, and as a bound or a penalty the largest float does the same.
    params = {
        name: math.copysign(sys.float_info.max, value)
        if isinstance(value, float | np.floating) and math.isinf(value)
        else value
        for name, value in given.items()
    }
    return {"calibrator": cls.__name__, "params": params}


def to_plain(value: object) -> object:
    if isinstance(value, NativeCalibrator) and is_built_in(value):
        return _recipe(type(value), value.get_params(deep=False))
    if (
        isinstance(value, np.generic | range)
        or hasattr(value, "__array__")
        or tensors.is_tensor(value)
    ):
        return np.asarray(tensors.on_host(value)).tolist()
    raise TypeError(f"{value!r} cannot be saved as JSON; use strings, numbers or bools, or pickle")
