"""What scikit-learn asks of a step: tags, routed weights, feature names and data frames.

scikit-learn, pandas and polars are imported only by the calls that need them.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from calibre import _data, _options
from calibre._data import Array, Floats
from calibre._errors import InputError, InputTypeError
from calibre.base._estimator import Estimator

_Value = TypeVar("_Value")
#: Whether to route a keyword, or the name that it comes under. None makes passing it an error.
Request = bool | str | None
#: Each keyword that can be routed, with its default. A fit is never safer without the last two.
_ROUTED: dict[str, Request] = {"sample_weight": None, "groups": True, "features": True}


class fitted_attribute(Generic[_Value]):
    """A computed attribute that, unlike a property, a user's subclass may assign to."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        return self if instance is None else self.compute(instance)  # type: ignore[return-value]


class NotFittedError(ValueError, AttributeError):
    """A calibrator was used before `fit`."""

    __module__ = "calibre.base"

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted_error, self.args


@functools.cache
def _also(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": "calibre.base"})


def not_fitted_error(message: str) -> NotFittedError:
    """It is scikit-learn's error too, wherever a program has imported that to catch it."""
    exceptions = sys.modules.get("sklearn.exceptions")
    return (_also(exceptions.NotFittedError) if exceptions else NotFittedError)(message)


class PipelineStep(Estimator):
    """An estimator whose `transform` gives one column for each that it takes."""

    _takes_classes: ClassVar[bool] = False
    _n_columns: int = 1
    _columns: list[Any] | None = None
    _output: str = "default"
    #: What scikit-learn is to route, by method and keyword, where that differs from the default.
    _requests: Mapping[tuple[str, str], Request] = MappingProxyType({})

    def transform(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities, in the shape of `X`."""
        raise NotImplementedError(f"{type(self).__name__} must define transform")

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") and not name.startswith("_") for name in vars(self))

    def _reads_flat_input_as_a_row(self) -> bool:
        return False

    def _not_fitted(self) -> Any:
        raise not_fitted_error(f"this {type(self).__name__} is not fitted yet; call fit first")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags, TransformerTags

        # Only a classifier gets stratified folds and the scorers of probabilities.
        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            transformer_tags=TransformerTags(),
            classifier_tags=ClassifierTags(multi_class=self._takes_classes),
            input_tags=InputTags(one_d_array=True),
        )

    def __sklearn_clone__(self) -> Self:
        copy = self.clone()
        copy._requests = dict(self._requests)
        return copy.set_output(transform=self._output)  # type: ignore[arg-type]

    def set_fit_request(self, **requests: Request) -> Self:
        """Whether scikit-learn routes `sample_weight`, `groups` or `features` to `fit`, or the
        names that they come under. The last two are routed by default. Returns self.
        """
        return self._request("fit", requests)

    def set_score_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `score`. Returns self."""
        return self._request("score", requests)

    def _routed(self, method: str) -> list[str]:
        function = getattr(type(self), method, None)
        taken = inspect.signature(function).parameters if function else ()
        is_weighted = method in ("fit", "score")
        return [
            name for name in _ROUTED if name in taken or (name == "sample_weight" and is_weighted)
        ]

    def _request(self, method: str, requests: dict[str, Request]) -> Self:
        for name, request in requests.items():
            if name not in self._routed(method):
                raise InputTypeError(
                    f"{name} is not among {self._routed(method)}, which {method} takes", name
                )
            if not isinstance(request, bool | str | None):
                raise InputTypeError(
                    f"{name} must be True, False, None or a name, got {request!r}", name
                )
        self._requests = {
            **self._requests,
            **{(method, name): one for name, one in requests.items()},
        }
        return self

    def get_metadata_routing(self) -> Any:
        """The requests, as scikit-learn's `MetadataRequest`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in "fit", "score", "transform", "predict", "predict_proba":
            for name in self._routed(method):
                alias = self._requests.get((method, name), _ROUTED[name])
                getattr(request, method).add_request(param=name, alias=alias)
        return request

    # The default scorer of scikit-learn 1.6 looks only here, and else drops the weights.
    _metadata_request = property(get_metadata_routing)

    @fitted_attribute
    def n_features_in_(self) -> int:
        """The number of columns that the fit saw."""
        return self._n_columns if self.__sklearn_is_fitted__() else int(self._not_fitted())

    @fitted_attribute
    def feature_names_in_(self) -> Array:
        """The names of the columns that the fit saw, if all were strings."""
        if not self._columns or not all(isinstance(name, str) for name in self._columns):
            raise AttributeError("feature_names_in_ needs a fit on columns with string names")
        return np.array(self._columns, dtype=object)

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Array:
        """The names of the input's columns, or "x0", "x1" and so on if it had none."""
        count, known = self.n_features_in_, list(getattr(self, "feature_names_in_", ()))
        expected = known or [f"x{index}" for index in range(count)]
        names = expected if input_features is None else list(input_features)
        if len(names) != count or (known and names != known):
            raise InputError(
                f"input_features is {names[:10]}, but the fit saw {expected[:10]}", "input_features"
            )
        return np.array(names, dtype=object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Make `transform` return a data frame, or again an array. None changes nothing.

        Returns self.
        """
        if transform is not None:
            self._output = _options.choice(transform, "transform", "default", "pandas", "polars")
            # Shadowing the method covers users' subclasses, and costs other calibrators nothing.
            vars(self).pop("transform", None)
            if transform != "default":
                vars(self)["transform"] = functools.partial(_transform_to_frame, self)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        if self._output != "default":
            # It is bound to this object, so a copy needs its own.
            del state["transform"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.set_output(transform=state.get("_output"))
        # Release 0.2 kept the requests for weights in an attribute for each method.
        for method in "fit", "score":
            if (request := vars(self).pop(f"_{method}_weights", None)) is not None:
                self._request(method, {"sample_weight": request})


def _transform_to_frame(step: PipelineStep, X: ArrayLike, **options: Any) -> Any:
    values = type(step).transform(step, X, **options)
    if np.ndim(values) not in (1, 2):
        return values
    names = list(step.get_feature_names_out())
    is_one_row = np.ndim(values) == 1 and step._reads_flat_input_as_a_row()
    table = np.atleast_2d(values) if is_one_row else np.column_stack([values])
    if table.shape[1] != len(names):
        given = _data.column_names(X) or [f"x{index}" for index in range(table.shape[1])]
        names = [str(name) for name in given]
    if step._output == "polars":
        import polars

        return polars.DataFrame(table, schema=names, orient="row")
    import pandas

    has_index = isinstance(X, pandas.DataFrame | pandas.Series) and not is_one_row
    return pandas.DataFrame(table, X.index if has_index else None, names, copy=False)  # type: ignore[union-attr]
