"""The calibrator that also looks at each row's features."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Classes, Floats
from calibre._data.features import Features, columns_of, read_features
from calibre._data.keys import named_columns
from calibre._errors import InputError, InputTypeError
from calibre._results import Result, Shown, printable
from calibre.calibrators._native import ScaledCalibrator
from calibre.validation.audit import describe

_SCALARS = frozenset([str, int, float, bool, type(None)])


@dataclass(frozen=True)
class Change(Result):
    """The mean `shift` of a class's log odds in some `share` of the rows."""

    description: str
    label: Any
    share: float
    shift: float


@dataclass(frozen=True, repr=False)
class Changes(Shown):
    """A sequence of `Change`, largest first."""

    changes: tuple[Change, ...]

    def __len__(self) -> int:
        return len(self.changes)

    def __getitem__(self, index: int) -> Change:
        return self.changes[index]

    def _title(self) -> str:
        return "Largest corrections" if self.changes else "No corrections"

    def _header(self) -> list[str]:
        return ["where", "class", "share", "log odds"] if self.changes else []

    def _rows(self) -> Iterator[list[str]]:
        for one in self.changes:
            yield [one.description, printable(one.label), f"{one.share:.1%}", f"{one.shift:+.2f}"]


class SegmentCalibrator(ScaledCalibrator):
    """`AutoCalibrator`, corrected by each row's features as far as held-out rows support.

    Its aim is multicalibration. It can reorder cases, and uses whatever columns it is given,
    protected ones included. Each class's log odds get a shrunken offset and slope for every level
    and range, and boosted trees. A level that the fit saw under three times gets the mean
    correction of its column.

    Parameters
    ----------
    categorical
        The names, or in a matrix the numbers, of numeric columns that are categories.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.
    random_state, progress
        The seed of the folds, and whether to show a progress bar, which needs tqdm.

    References
    ----------
    Hébert-Johnson, Kim, Reingold & Rothblum (2018). Multicalibration: calibration for the
        (computationally-identifiable) masses. https://arxiv.org/abs/1711.08513

    Examples
    --------
    >>> y, sites = [1, 0] * 400 + [0, 1] * 100, {"site": ["a", "b"] * 500}
    >>> fitted = SegmentCalibrator().fit([0.5] * 1000, y, features=sites)
    >>> fitted.transform([0.5] * 3, features={"site": ["a", "b", "new"]}).round(1)
    array([0.8, 0.2, 0.5])
    """

    _takes_classes = True
    #: Set only on the copy that `_with_features` makes.
    _features: Any = None

    def __init__(
        self,
        *,
        categorical: Iterable[Any] | None = None,
        from_logits: bool = False,
        classes: Classes = None,
        pos_label: object = None,
        random_state: int | None = 0,
        progress: bool = False,
    ) -> None:
        self.categorical = categorical
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label
        self.random_state = random_state
        self.progress = progress

    def _reading(self) -> _data.Reading:
        return super()._reading()._replace(categorical=self.categorical)

    def _method(self) -> dict[str, Any]:
        return {"name": "segments", "random_state": _options.seed(self.random_state)}

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        features: Any,
        groups: Any = None,
    ) -> Self:
        """Learn from held-out scores `X`, their labels `y` and their `features`. Returns self.

        `features` is a pandas, polars or Arrow table, a dict of columns, or a matrix. Rows that
        share a value of `groups` stay in one fold.
        """
        return self._fit_data(
            self._read(X, y, sample_weight, groups=groups, features=_given(features)), X
        )

    def transform(self, X: ArrayLike, *, features: Any = None) -> Floats:  # type: ignore[override]
        """Calibrated probabilities in the shape of `X`. Columns are matched by name, and others
        are ignored. The quickest for one case is a float, and a dict of plain values."""
        model = self._fitted
        features, described = self._features if features is None else features, _described(model)
        names, categories = described["names"], described["categories"]
        if type(X) is float and type(features) is dict:
            values = [features.get(name, ()) for name in names]
            if _SCALARS.issuperset(map(type, values)):
                try:
                    return _core.transform_case(model, (X,), values)[0]
                except OverflowError:
                    pass  # A whole number past 64 bits, which is read as in a batch.
        _data.require_aligned({"X": X, "features": _given(features)})
        is_matrix = not isinstance(features, Features) and named_columns(features) is None
        if is_matrix and len(columns := columns_of(features)) != len(names) and "0" in columns:
            raise InputError(
                f"features has {len(columns)} columns, but the fit had {len(names)}", "features"
            )
        scores = self._scores(X, _data.as_array(X, "X"))
        table = scores.reshape(1, 1) if scores.ndim == 0 else scores
        read = read_features(features, None, names, categories)
        return _core.transform_segments(model, table, read).reshape(scores.shape)[()]

    def _with_features(self, features: Any) -> Self:
        """A copy that the methods of other calibrators can call, since it needs only the scores."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _features=_given(features))
        return copy

    def predict_proba(self, X: ArrayLike, *, features: Any = None) -> Floats:
        """Calibrated probabilities with a column for each of `classes_`, for scikit-learn."""
        _data.require_aligned({"X": X, "features": features})
        return ScaledCalibrator.predict_proba(self._with_features(features), X)

    def predict(self, X: ArrayLike, *, features: Any = None) -> _data.Array:
        """The label with the highest calibrated probability in each row."""
        _data.require_aligned({"X": X, "features": features})
        return ScaledCalibrator.predict(self._with_features(features), X)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        features: Any = None,
    ) -> float:
        """Minus the log loss."""
        _data.require_aligned({"X": X, "y": y, "features": features})
        return ScaledCalibrator.score(self._with_features(features), X, y, sample_weight)

    @property
    def gain_(self) -> float:
        """The cross-validated mean log loss that the features save over `AutoCalibrator`."""
        return float(self._fitted.details["gain"])

    @property
    def corrections_(self) -> Changes:
        """The levels and ranges whose log odds it changed most, for their share of the rows."""
        labels = self.classes_.tolist()
        labels = labels if len(labels) > 2 else [labels[not self._event_first]]
        found = (
            (describe(one["condition"]), one["change"])
            for one in _described(self._fitted)["changes"]
        )
        return Changes(
            tuple(
                Change(where, labels[one["class"]], one["share"], one["shift"])
                for where, one in found
            )
        )

    def _check_saved(self) -> None:
        if not _described(self._fitted)["names"]:
            raise ValueError("it has no corrections by segment")
        super()._check_saved()


@functools.lru_cache(maxsize=1)
def _described(model: _core.Model) -> _core.SegmentDescription:
    return _core.describe_segments(model)


def _given(features: Any) -> Any:
    if features is None:
        raise InputTypeError(
            "SegmentCalibrator needs features=, with the columns of the fit. scikit-learn "
            "passes them on "
            "to the default scorer after set_config(enable_metadata_routing=True)",
            "features",
        )
    return features
