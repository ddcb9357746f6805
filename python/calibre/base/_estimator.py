"""scikit-learn's estimator conventions, without importing scikit-learn."""

from __future__ import annotations

import copy
import inspect
from typing import Any, Self
from weakref import WeakKeyDictionary

from calibre._errors import InputError, InputTypeError

_DEFAULTS: WeakKeyDictionary[type, dict[str, Any]] = WeakKeyDictionary()


def _defaults(cls: type) -> dict[str, Any]:
    if cls not in _DEFAULTS:
        parameters = inspect.signature(cls).parameters.values()
        _DEFAULTS[cls] = {
            p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
    return _DEFAULTS[cls]


class Estimator:
    """An object whose constructor only stores its arguments, each under its own name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, and if `deep` those of nested calibrators too."""
        params = {name: getattr(self, name) for name in _defaults(type(self))}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{key}": item for key, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments. They take effect at the next `fit`. Returns self."""
        known = _defaults(type(self))
        for key in params:
            if key.partition("__")[0] not in known:
                raise InputError(
                    f"{type(self).__name__} has no parameter {key!r}; it has {list(known)}"
                )
        # Plain keys first, since a nested one may be meant for the new value.
        for key in sorted(params, key=lambda key: "__" in key):
            name, _, nested = key.partition("__")
            if not nested:
                setattr(self, name, params[key])
            elif hasattr(getattr(self, name), "set_params"):
                getattr(self, name).set_params(**{nested: params[key]})
            else:
                raise InputError(f"cannot set {key!r} while {name} is {getattr(self, name)!r}")
        return self

    def clone(self) -> Self:
        """An unfitted copy with the same parameters."""
        return type(self)(**{name: clone(value) for name, value in self.get_params(False).items()})

    def __repr__(self) -> str:
        defaults = _defaults(type(self))
        changed = (
            f"{k}={v!r}" for k, v in self.get_params(False).items() if repr(v) != repr(defaults[k])
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def clone(value: Any) -> Any:
    """An unfitted copy of a calibrator, ours or anyone's, or a copy of a parameter."""
    if isinstance(value, Estimator):
        return value.clone()
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value)(
            **{name: clone(item) for name, item in value.get_params(deep=False).items()}
        )
    return copy.deepcopy(value)


def require_calibrator(value: object) -> None:
    """Refuse anything but an object, ours or anyone's, that can fit and transform."""
    if isinstance(value, type) or not (hasattr(value, "fit") and hasattr(value, "transform")):
        raise InputTypeError(
            f"calibrator must be a calibrator object, such as PlattCalibrator(), got {value!r}",
            "calibrator",
        )
