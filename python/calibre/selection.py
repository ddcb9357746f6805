"""Cross-validation of calibrators, binary and multiclass."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _core, _data, _options
from calibre._data import Array, Floats, Scores
from calibre._data.features import read_features
from calibre._estimator import clone
from calibre.base import BaseCalibrator, reading_of
from calibre.calibrators import AutoCalibrator, SegmentCalibrator

__all__ = ["cross_val_calibrate", "make_folds", "select_by_cv"]

Rows = NDArray[np.int64]
#: A number of folds, a scikit-learn splitter, or pairs of training and held-out rows.
Folds = Any


def _strata(labels: Array) -> Array:
    """Class numbers from 0. Soft or real targets form one stratum."""
    rows = len(labels)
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
    groups: ArrayLike | None = None,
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
    scores, labels = _data.table(X, "X"), _data.label_array(y, "y")
    if len(scores) != len(labels):
        raise ValueError(
            f"X has {len(scores)} rows but y has {len(labels)}; they must have the same length"
        )
    if not (scores < np.inf).all():
        position = np.argwhere(~(scores < np.inf))[0].tolist()
        raise ValueError(f"X{position} is {scores[*position]}; drop or fill in that row")
    if len(labels) * min(_options.whole(cv, "cv"), len(labels)) > 10**9:
        raise ValueError(
            f"cv={cv} folds of {len(labels)} rows pass the limit of 1e9 row numbers; use fewer"
        )
    return list(_splits(_fold_numbers(labels, _data.codes(groups), cv, random_state)))


class _Rows:
    """Data whose labels are encoded once, since a fold may lack some of the classes."""

    def __init__(
        self,
        calibrator: Any,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        features: Any = None,
    ) -> None:
        if (features is not None) != isinstance(calibrator, SegmentCalibrator):
            raise TypeError("features go with a SegmentCalibrator, which needs them")
        self.features = (
            None if features is None else read_features(features, calibrator.categorical)
        )
        self.reading = reading_of(calibrator)
        # Checked whole, so that an error gives the position in the caller's own arrays.
        self.data = data = self.reading.read(y, X, sample_weight, groups)
        _core.check(data, self.reading.real_targets)
        if self.features is not None:
            _core.fingerprint(self.features, len(data.labels))
        self.scores, self.clusters = data.canonical_scores(), data.clusters
        self.weights = data.weights.resolved() if data.weights else None
        # A calibrator from elsewhere would take the label -1 for a value.
        self.labels = data.labels if self.reading.real_targets else data.labels.clip(0)

    def folds(self, cv: int, random_state: int | None) -> Array:
        clusters = self.clusters
        if self.weights is None or self.weights.values.all():
            return _fold_numbers(self.labels, clusters, cv, random_state)
        # Rows of weight zero train nothing. They follow their group, or else go to the first fold.
        kept, folds = self.weights.values > 0, np.zeros(len(self.labels), np.uint32)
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
            options = {} if self.clusters is None else {"groups": self.clusters}
            cv = cv.split(self.scores, _strata(np.nan_to_num(self.labels)), **options)
        elif isinstance(cv, str) or not isinstance(cv, Iterable):
            raise _options.OptionError(
                f"cv must be an integer, a splitter or pairs of rows, got {cv!r}"
            )
        rows = np.arange(len(self.labels))
        splits = [(rows[training], rows[held_out]) for training, held_out in cv]
        units = rows if self.clusters is None else self.clusters
        if any(np.isin(units[held_out], units[training]).any() for training, held_out in splits):
            raise ValueError("cv holds out rows or groups that it also trains on; keep them apart")
        return splits

    def held_out(
        self, calibrator: Any, splits: Iterable[tuple[Rows, Rows]]
    ) -> Iterator[tuple[Rows, Floats]]:
        """Each fold's rows and their outputs. A row without a weight or a score has none."""
        for training, rows in splits:
            copy = clone(calibrator)
            if self.reading.pos_label is not None:
                copy.pos_label = None
            if self.reading.takes_classes:
                count = self.data.scores.n_columns
                copy.classes = range(count) if count > 2 and self.data.classes else None
            options: dict[str, Any] = {}
            if self.weights is not None:
                weights = self.weights.declared(training)
                options["sample_weight"] = (
                    weights if isinstance(copy, BaseCalibrator) else np.asarray(weights)
                )
                rows = rows[~np.isnan(self.scores[rows].reshape(len(rows), -1)).any(axis=1)]
            if self.clusters is not None and isinstance(copy, AutoCalibrator | SegmentCalibrator):
                options["groups"] = self.clusters[training]
            known = {} if self.features is None else {"features": self.features.take(rows)}
            if self.features is not None:
                options["features"] = self.features.take(training)
            copy.fit(self.scores.take(training, axis=0), self.labels.take(training), **options)
            scores = self.scores.take(rows, axis=0)
            yield rows, np.reshape(copy.transform(scores, **known), scores.shape)

    def loss(self, rows: Rows, outputs: Floats, score: str) -> float:
        weights = self.weights and self.weights._replace(values=self.weights.values[rows])
        is_real = score == "brier" and self.data.is_binary and self.reading.real_targets
        scores = Scores(
            outputs, "scores" if is_real else "probabilities", "the calibrator's output"
        )
        data = _data.Data(self.labels[rows], "y", scores, weights)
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
    groups: ArrayLike | None = None,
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
    rows = _Rows(calibrator, X, y, sample_weight, groups, features)
    splits: Iterable[tuple[Rows, Rows]]
    if _is_count(cv):
        splits = _splits(rows.folds(cv, random_state))
    else:
        splits = rows.given_splits(cv)
        held_out = np.sort(np.concatenate([[], *(split[1] for split in splits)]))
        if not np.array_equal(held_out, np.arange(len(rows.labels))):
            raise ValueError("cv must hold out each row exactly once, to give each one output")
    result = np.full(rows.scores.shape, np.nan)
    for held_out, outputs in rows.held_out(calibrator, splits):
        result[held_out] = outputs
    return result[:, ::-1] if rows.data.scores.event_first else result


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
    groups: ArrayLike | None = None,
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
        raise _options.OptionError(
            f"param_grid must map each parameter to a list of values, got {param_grid!r}"
        )
    grid = [
        dict(zip(param_grid, values, strict=True))
        for values in itertools.product(*param_grid.values())
    ]
    if not grid or not param_grid:
        raise ValueError(
            "param_grid must give at least one value of each of one or more parameters"
        )
    rows = _Rows(calibrator_factory(**grid[0]), X, y, sample_weight, groups)
    if max_cv_samples is not None and _options.whole(max_cv_samples, "max_cv_samples") < 2:
        raise ValueError(f"max_cv_samples must be at least 2, got {max_cv_samples}")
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
