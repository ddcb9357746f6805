"""Cross-validation of calibrators, binary and multiclass."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core, _data, _options
from calibre._data import Array, Floats, Scores
from calibre._data.priors import read_priors
from calibre._errors import InputError, InputTypeError
from calibre.base import BaseCalibrator, reading_of
from calibre.base._estimator import clone
from calibre.calibrators.prior import PriorShift

__all__ = ["cross_val_calibrate", "make_folds", "select_by_cv"]

Rows = NDArray[np.int64]
#: A number of folds, a scikit-learn splitter, or pairs of training and held-out rows.
Folds = Any


def _strata(labels: Array) -> Array:
    """Class numbers from 0. Soft or real targets, and independent labels, form one stratum."""
    rows = len(labels)
    if labels.ndim == 2:
        return np.zeros(rows, np.uintp)
    if labels.dtype.kind == "f" and not np.array_equal(labels, np.rint(labels), equal_nan=True):
        if np.isnan(labels).any():
            _data.refuse_missing("y", np.isnan(labels).argmax(), np.nan)
        return np.zeros(rows, np.uintp)
    are_codes = labels.dtype.kind in "iu" and rows and 0 <= labels.min() <= labels.max() < rows
    codes = labels if are_codes else _data.factorize(labels, "y")[1]
    return codes.astype(np.uintp)


def _fold_numbers(
    labels: Array, clusters: Array | None, cv: int, random_state: int | None
) -> Array:
    return _core.assign_folds(
        _strata(labels), clusters, _options.whole(cv, "cv"), _options.seed(random_state)
    )


def _splits(folds: Array) -> Iterator[tuple[Rows, Rows]]:
    for fold in range(int(folds.max()) + 1):
        is_held_out = folds == fold
        yield np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def make_folds(
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: int = 5,
    random_state: int | None = 0,
    groups: Any = None,
) -> list[tuple[Rows, Rows]]:
    """Split the rows into `cv` shuffled, stratified folds.

    Rows that share a value of `groups` stay in one fold. There are fewer folds where there are
    fewer rows, groups, or rows of the rarer of two classes.

    Returns
    -------
    list of tuple
        The training and the held-out row numbers of each fold.

    Examples
    --------
    >>> [len(held_out) for _, held_out in make_folds([0.5] * 6, [0, 1] * 3, cv=3)]
    [2, 2, 2]
    """
    _data.require_aligned({"X": X, "y": y, "groups": groups})
    scores, labels = _data.table(X, "X"), _data.label_array(y, "y")
    if len(scores) != len(labels):
        raise InputError(
            f"X has {len(scores)} rows but y has {len(labels)}; they must have the same length", "X"
        )
    if not (scores < np.inf).all():
        position = np.argwhere(~(scores < np.inf))[0].tolist()
        raise InputError(f"X{position} is {scores[*position]}; drop or fill in that row", "X")
    if len(labels) * min(_options.whole(cv, "cv"), len(labels)) > 10**9:
        raise InputError(
            f"cv={cv} folds of {len(labels)} rows pass the limit of 1e9 row numbers; use fewer",
            "cv",
        )
    return list(
        _splits(_fold_numbers(labels, _data.RowInfo.of(groups=groups).clusters, cv, random_state))
    )


class CheckedRows:
    """Data whose labels are encoded once, since a fold may lack some of the classes."""

    def __init__(
        self,
        calibrator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: Any,
        features: Any = None,
    ) -> None:
        self.reading = reading_of(calibrator)
        if (features is not None) != ("features" in inspect.signature(calibrator.fit).parameters):
            raise InputTypeError(
                "features go with a SegmentCalibrator, which needs them", "features"
            )
        # Checked whole, so that an error gives the position in the caller's own arrays.
        self.data = data = self.reading.read(y, X, sample_weight, groups=groups, features=features)
        _core.check(data, self.reading.real_targets)
        self.scores, self.info = data.canonical_scores(), data.info.resolved()
        # A calibrator from elsewhere would take the label -1 for a value.
        labels = data.labels if self.reading.real_targets else data.labels.clip(0)
        self.labels = labels.reshape(self.scores.shape) if data.is_multi_label else labels

    def folds(self, cv: int, random_state: int | None) -> Array:
        clusters = self.info.clusters
        # Censored rows have no weight, but need predictions from a fit to most of the others too.
        weights = self.info.weights
        if weights is None or weights.values.all() or self.data.info.censoring:
            return _fold_numbers(self.labels, clusters, cv, random_state)
        # Rows of weight zero train nothing. They follow their group, or else go to the first fold.
        kept, folds = weights.values > 0, np.zeros(len(self.labels), np.uint32)
        folds[kept] = _fold_numbers(
            self.labels[kept], None if clusters is None else clusters[kept], cv, random_state
        )
        if clusters is None:
            return folds
        fold_of_group = np.zeros(len(clusters), np.uint32)
        fold_of_group[clusters[kept]] = folds[kept]
        return fold_of_group[clusters]

    def given_splits(self, cv: Folds) -> list[tuple[Rows, Rows]]:
        if hasattr(cv, "split") and not isinstance(cv, str):
            options = {} if self.info.clusters is None else {"groups": self.info.clusters}
            cv = cv.split(self.scores, _strata(np.nan_to_num(self.labels)), **options)
        elif isinstance(cv, str) or not isinstance(cv, Iterable):
            raise InputTypeError(
                f"cv must be an integer, a splitter or pairs of rows, got {cv!r}", "cv"
            )
        rows = np.arange(len(self.labels))
        splits = [(rows[training], rows[held_out]) for training, held_out in cv]
        units = rows if self.info.clusters is None else self.info.clusters
        if any(np.isin(units[held_out], units[training]).any() for training, held_out in splits):
            raise InputError(
                "cv holds out rows or groups that it also trains on; keep them apart", "cv"
            )
        return splits

    def held_out(
        self, calibrator: Any, splits: Iterable[tuple[Rows, Rows]]
    ) -> Iterator[tuple[Rows, Floats]]:
        """Each fold's rows and their outputs. A row without a weight or a score has none."""
        for training, rows in splits:
            if self.info.weights is not None:
                rows = rows[~np.isnan(self.scores[rows].reshape(len(rows), -1)).any(axis=1)]
            yield (
                rows,
                self.transformed(self.fitted(calibrator, training, self.info.take(training)), rows),
            )

    def fitted(self, calibrator: Any, rows: Rows | slice, info: _data.RowInfo) -> Any:
        copy, is_ours, seen = (
            self._unfitted(calibrator),
            isinstance(calibrator, BaseCalibrator),
            self.scores[rows],
        )
        # The scale was judged on all the rows, which one fold's values must not overrule.
        seen = seen.view(_data.Margins) if is_ours and self.reading.scale == "logits" else seen
        copy.fit(seen, self.labels[rows], **info.keywords(copy.fit, is_ours))
        return copy

    def transformed(self, fitted: Any, rows: Rows | slice) -> Floats:
        scores, features = self.scores[rows], self.info.features
        known = {} if features is None else {"features": features.take(rows)}
        return np.reshape(fitted.transform(scores, **known), scores.shape)

    def sort_by(self, keys: Array) -> None:
        """Reorders the rows, but not `data`. `order` says where each was."""
        self.order = order = np.argsort(keys, kind="stable")
        self.scores, self.labels, self.info = (
            self.scores[order],
            self.labels[order],
            self.info.take(order),
        )

    def has_two_classes(self, rows: slice) -> bool:
        labels, weights = self.labels[rows], self.info.weights
        # The latest rows nearly always show it.
        for part in slice(-1000, None), slice(None):
            own = labels[part] if weights is None else labels[part][weights.values[rows][part] > 0]
            if len(own) and own.min() < own.max():
                return True
        return False

    def in_given_columns(self, outputs: Floats) -> Floats:
        count = self.data.scores.n_columns
        return outputs[:, self.data.in_column_order(list(range(count)))] if count > 1 else outputs

    def _unfitted(self, calibrator: Any) -> Any:
        """A copy that takes the labels as numbers, and the columns in that order."""
        copy, count = clone(calibrator), self.data.scores.n_columns
        if self.reading.pos_label is not None:
            copy.pos_label = None
        if isinstance(copy, PriorShift):
            priors = read_priors(
                copy.from_prior,
                copy.to_prior,
                count,
                self.data.in_column_order(self.data.class_names()) if count > 1 else None,
            )
            order = self.data.positions or (
                [1, 0] if self.data.scores.event_first else range(max(count, 2))
            )
            copy.from_prior, copy.to_prior = (
                one if one is None or len(one) != len(order) else [one[index] for index in order]
                for one in priors
            )
        elif self.reading.takes_classes:
            copy.classes = range(count) if count > 2 and self.data.classes else None
        return copy

    def loss(self, rows: Rows, outputs: Floats, score: str) -> float:
        is_real = score == "brier" and self.data.is_binary and self.reading.real_targets
        scores = Scores(
            outputs, "scores" if is_real else "probabilities", "the calibrator's output"
        )
        data = _data.Data(
            self.labels[rows].ravel(),
            "y",
            scores,
            self.info.take(rows),
            is_multi_label=self.data.is_multi_label,
        )
        return (
            _core.squared_error(data) if is_real else _core.mean_score(data, _options.score(score))
        )


def _is_count(cv: Folds) -> bool:
    return isinstance(cv, int | np.integer)


def cross_val_calibrate(
    calibrator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    cv: Folds = 5,
    random_state: int | None = 0,
    groups: Any = None,
    features: Any = None,
) -> Floats:
    """Calibrate each row with a copy of `calibrator` that was fitted without it.

    Measure these, not the output of `fit_transform`, to learn what calibration gains. The folds are
    those of `make_folds`, unless `cv` is a splitter or pairs of training and held-out rows.
    `features` are for a `SegmentCalibrator`.

    Returns
    -------
    ndarray
        Out-of-fold probabilities in the shape of `X`. A row of weight 0 whose score is NaN stays
        NaN.

    Examples
    --------
    >>> from calibre import IsotonicCalibrator
    >>> cross_val_calibrate(IsotonicCalibrator(), [0.4, 0.6] * 5, [0, 1] * 5)[:2]
    array([0., 1.])
    """
    rows = CheckedRows(calibrator, X, y, sample_weight, groups, features)
    splits: Iterable[tuple[Rows, Rows]]
    if _is_count(cv):
        splits = _splits(rows.folds(cv, random_state))
    else:
        splits = rows.given_splits(cv)
        held_out = np.sort(np.concatenate([[], *(split[1] for split in splits)]))
        if not np.array_equal(held_out, np.arange(len(rows.labels))):
            raise InputError(
                "cv must hold out each row exactly once, to give each one output", "cv"
            )
    result: Floats = np.full(rows.scores.shape, np.nan)
    for held_out, outputs in rows.held_out(calibrator, splits):
        result[held_out] = outputs
    return (
        result[:, rows.data.in_column_order(list(range(result.shape[1])))]
        if result.ndim == 2
        else result
    )


def select_by_cv(
    calibrator_factory: Callable[..., Any],
    param_grid: Mapping[str, Iterable[Any]],
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    cv: Folds = 5,
    scoring: Literal["log_loss", "brier", "auto"] = "log_loss",
    max_cv_samples: int | None = 20_000,
    random_state: int | None = 0,
    groups: Any = None,
    features: Any = None,
) -> dict[str, Any]:
    """The combination in `param_grid` with the least out-of-fold loss; of equals, the first.

    Parameters
    ----------
    calibrator_factory
        Called with each combination as keywords. A calibrator class will do.
    scoring
        "auto" is log loss, or squared error for a calibrator with ``clip_output=False``.
    max_cv_samples
        With more rows than this, a stratified sample of about this many is used.
    groups, features
        As in `cross_val_calibrate`.

    Returns
    -------
    dict
        The winning keywords, ready for ``calibrator_factory(**keywords)``.

    Examples
    --------
    >>> from calibre import HistogramCalibrator
    >>> select_by_cv(HistogramCalibrator, {"n_bins": [1, 2]}, [0.4, 0.6] * 10, [0, 1] * 10)
    {'n_bins': 2}
    """
    _options.choice(scoring, "scoring", "log_loss", "brier", "auto")
    if not isinstance(param_grid, Mapping) or any(
        isinstance(values, str) or not isinstance(values, Iterable)
        for values in param_grid.values()
    ):
        raise InputTypeError(
            f"param_grid must map each parameter to a list of values, got {param_grid!r}",
            "param_grid",
        )
    grid = [
        dict(zip(param_grid, values, strict=True))
        for values in itertools.product(*param_grid.values())
    ]
    if not grid or not param_grid:
        raise InputError(
            "param_grid must give at least one value of each of one or more parameters",
            "param_grid",
        )
    rows = CheckedRows(calibrator_factory(**grid[0]), X, y, sample_weight, groups, features)

    if max_cv_samples is not None and _options.whole(max_cv_samples, "max_cv_samples") < 2:
        raise InputError(
            f"max_cv_samples must be at least 2, got {max_cv_samples}", "max_cv_samples"
        )
    if _is_count(cv):
        folds, kept = rows.folds(cv, random_state), np.arange(len(rows.labels))
        if max_cv_samples is not None and len(folds) > max_cv_samples:
            strata, seed = _strata(np.nan_to_num(rows.labels)), _options.seed(random_state)
            kept = _core.thin_folds(folds, strata, max_cv_samples, seed).astype(np.int64)
        splits = [(kept[training], kept[held_out]) for training, held_out in _splits(folds[kept])]
    else:
        splits = rows.given_splits(cv)
    is_log = scoring == "log_loss" or (scoring == "auto" and not rows.reading.real_targets)

    def loss(params: dict[str, Any]) -> float:
        held_out, outputs = zip(*rows.held_out(calibrator_factory(**params), splits), strict=True)
        return rows.loss(
            np.concatenate(held_out), np.concatenate(outputs), "log" if is_log else "brier"
        )

    return min(grid, key=loss)
