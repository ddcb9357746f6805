"""Weights that carry their meaning."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core
from calibre._data.arrays import Array, column

Kind = Literal["counts", "undeclared", "sampling", "pooled"]


class Weights(NamedTuple):
    values: Array
    kind: Kind

    def declared(self, rows: Array | slice = slice(None)) -> Array:
        """Some of the values, with the meaning of the whole."""
        return declare(self.values[rows], self.kind)

    def resolved(self) -> Weights:
        """With what undeclared weights are taken to be, which a part of them may not show."""
        return Weights(self.values, _core.weight_kind(self, "sample_weight"))


class _Declared(np.ndarray[Any, np.dtype[Any]]):
    """Indexing and pickling keep the class. Of arithmetic, only what keeps the meaning does."""

    kind: ClassVar[Kind]
    _kept_by: ClassVar[tuple[Any, ...]] = (np.multiply, np.true_divide)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if context and context[0] in self._kept_by and array.ndim == 1:
            return array.view(type(self))
        return np.asarray(array)[()]

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        is_joined = func is np.concatenate and set(map(type, args[0])) == {type(self)}
        return result.view(type(self)) if is_joined else result


class Counts(_Declared):
    kind = "counts"
    _kept_by = ()


class SamplingWeights(_Declared):
    kind = "sampling"


class PooledWeights(_Declared):
    kind = "pooled"


_CLASSES: dict[Kind, type[Array]] = {
    cls.kind: cls for cls in (Counts, SamplingWeights, PooledWeights)
}


def declare(values: Array, kind: Kind) -> Array:
    return values.view(_CLASSES.get(kind, np.ndarray))


def kind_of(sample_weight: object) -> Kind:
    return sample_weight.kind if isinstance(sample_weight, _Declared) else "undeclared"


def weights(sample_weight: ArrayLike | None) -> Weights | None:
    if sample_weight is None:
        return None
    return Weights(column(sample_weight, "sample_weight"), kind_of(sample_weight))


def _checked(w: ArrayLike, kind: Kind) -> Array:
    values = column(w, "sample_weight")
    _core.weight_kind(Weights(values, kind), "sample_weight")
    return declare(values, kind)


def counts(w: ArrayLike) -> Array:
    """Declare that each row stands for `w` observed cases, as in a table of frequencies.

    Returns an array for `sample_weight`, which keeps its meaning when indexed or pickled. A row
    with a count of 3 acts as three such rows in every call. Counts are whole numbers.

    Examples
    --------
    >>> from calibre import calibration_test
    >>> test = calibration_test([0, 1], [0.9, 0.9], sample_weight=counts([50, 50]))
    >>> test.p_value < 0.001
    True
    """
    return _checked(w, "counts")


def sampling_weights(w: ArrayLike) -> Array:
    """Declare that each row is one observed case, which represents `w` in the population.

    Use it after downsampling, for surveys, and for inverse probabilities of censoring. Returns
    an array for `sample_weight`, which keeps its meaning when indexed, rescaled or pickled. No
    result depends on the weights' scale.

    Examples
    --------
    >>> from calibre import PlattCalibrator
    >>> p, y, w = [0.2, 0.4, 0.6, 0.8], [0, 1, 0, 1], sampling_weights([20, 1, 20, 1])
    >>> slopes = [PlattCalibrator().fit(p, y, w * scale).slope_ for scale in (1, 1000)]
    >>> round(slopes[0] - slopes[1], 9) == 0
    True
    """
    return _checked(w, "sampling")
