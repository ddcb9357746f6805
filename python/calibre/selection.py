"""Cross-validation of calibrators, binary and multiclass."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibre import _arrays, _core, _labels, _options
from calibre._arrays import Array, Floats
from calibre._estimator import clone, require_calibrator

__all__ = ["cross_val_calibrate", "make_folds", "select_by_cv"]

Rows = NDArray[np.int64]


def _strata(labels: Array) -> Array:
    """Class numbers from 0. Soft or real targets form one stratum."""
    rows = len(labels)
    if labels.dtype.kind == "f" and not np.array_equal(labels, np.rint(labels), equal_nan=True):
        if np.isnan(labels).any():
            _arrays.refuse_missing("y", np.isnan(labels).argmax(), np.nan)
        return np.zeros(rows, np.uintp)
    are_codes = labels.dtype.kind in "iu" and rows and 0 <= labels.min() <= labels.max() < rows
    codes = labels if are_codes else _labels.factorize(labels, "y")[1]
    return codes.astype(np.uintp)


def _group_codes(groups: ArrayLike) -> Array:
    return _labels.factorize(_arrays.column_of_any(groups, "groups"), "groups")[1].astype(np.uintp)


def _fold_numbers(
    labels: Array, groups: ArrayLike | None, cv: int, random_state: int | None
) -> Array:
    codes = None if groups is None else _group_codes(groups)
    return _core.assign_folds(
        _strata(labels), codes, _options.whole(cv, "cv"), _options.seed(random_state)
    )


def _splits(folds: Array) -> Iterable[tuple[Rows, Rows]]:
    for fold in range(int(folds.max()) + 1):
        training, held_out = _core.split_rows(folds, fold)
        yield training, held_out


def make_folds(
    X: ArrayLike,
    y: ArrayLike,
    *,
    cv: int = 5,
    random_state: int | None = 0,
    groups: ArrayLike | None = None,
) -> list[tuple[Rows, Rows]]:
    """The training and the held-out row numbers of each of `cv` shuffled, stratified folds.

    Rows that share a value of `groups` stay in one fold. There are fewer folds where there are
    fewer rows, groups, or rows of the rarer of two classes.

    Examples
    --------
    >>> [len(held_out) for _, held_out in make_folds([0.5] * 6, [0, 1] * 3, cv=3)]
    [2, 2, 2]
    """
    scores, labels = _arrays.scores(X, "X"), _labels.label_array(y, "y")
    if len(scores) != len(labels):
        raise ValueError(
            f"X has {len(scores)} rows but y has {len(labels)}; they must have the same length"
        )
    if not np.isfinite(scores).all():
        position = np.argwhere(~np.isfinite(scores))[0].tolist()
        raise ValueError(f"X{position} is {scores[*position]}; drop or fill in that row")
    if len(labels) * min(_options.whole(cv, "cv"), len(labels)) > 10**9:
        raise ValueError(
            f"cv={cv} folds of {len(labels)} rows pass the limit of 1e9 row numbers; use fewer"
        )
    return list(_splits(_fold_numbers(labels, groups, cv, random_state)))


class _Rows:
    """Data whose labels are encoded once, since a fold may lack some of the classes."""

    def __init__(
        self, calibrator: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> None:
        require_calibrator(calibrator)
        classes, pos_label = (
            getattr(calibrator, "classes", None),
            getattr(calibrator, "pos_label", None),
        )
        self.has_real_targets = not getattr(calibrator, "clip_output", True)
        kind = calibrator._input_kind() if hasattr(calibrator, "_input_kind") else "scores"
        # Checked whole, so that an error gives the position in the caller's own arrays.
        if hasattr(calibrator, "classes") and getattr(calibrator, "_takes_classes", True):
            data, _ = _labels.class_data(y, X, sample_weight, classes, pos_label, ("y", "X"))
            _core.checked_classes(data, kind)
        else:
            data, _ = _labels.labelled_binary_data(y, X, sample_weight, pos_label, ("y", "X"))
            _core.check_rows(data, kind, self.has_real_targets)
        _, self.scores, self.weights = data
        # A calibrator from elsewhere would take the label -1 for a value.
        self.labels = data[0] if self.has_real_targets else data[0].clip(0)

    def folds(self, groups: ArrayLike | None, cv: int, random_state: int | None) -> Array:
        if self.weights is None or self.weights.all():
            return _fold_numbers(self.labels, groups, cv, random_state)
        # Rows of weight zero train nothing. They follow their group, or else go to the first fold.
        kept, folds = self.weights > 0, np.zeros(len(self.labels), np.uint32)
        codes = None if groups is None else _group_codes(groups)
        if codes is not None and len(codes) != len(kept):
            raise ValueError(f"groups has length {len(codes)}, but there are {len(kept)} rows")
        folds[kept] = _fold_numbers(
            self.labels[kept], None if codes is None else codes[kept], cv, random_state
        )
        if codes is None:
            return folds
        fold_of_group = np.zeros(len(codes), np.uint32)
        fold_of_group[codes[kept]] = folds[kept]
        return fold_of_group[codes]

    def out_of_fold(self, calibrator: Any, folds: Array) -> Floats:
        result = np.empty(self.scores.shape)
        for training, held_out in _splits(folds):
            copy = clone(calibrator)
            for name in ("classes", "pos_label"):
                if getattr(copy, name, None) is not None:
                    setattr(copy, name, None)
            options = {} if self.weights is None else {"sample_weight": self.weights.take(training)}
            copy.fit(self.scores.take(training, axis=0), self.labels.take(training), **options)
            scores = self.scores.take(held_out, axis=0)
            result[held_out] = np.reshape(copy.transform(scores), scores.shape)
        return result

    def keep(self, rows: Array) -> None:
        self.scores, self.labels = self.scores[rows], self.labels[rows]
        self.weights = None if self.weights is None else self.weights[rows]


def cross_val_calibrate(
    calibrator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    cv: int = 5,
    random_state: int | None = 0,
    groups: ArrayLike | None = None,
) -> Floats:
    """Calibrate each row with a copy of `calibrator` that was fitted without it.

    Measure these, not the output of `fit_transform`, to learn what calibration gains. The
    folds are those of `make_folds`, and the result has the shape of `X`.

    Examples
    --------
    >>> from calibre import IsotonicCalibrator
    >>> cross_val_calibrate(IsotonicCalibrator(), [0.4, 0.6] * 5, [0, 1] * 5)[:2]
    array([0., 1.])
    """
    rows = _Rows(calibrator, X, y, sample_weight)
    return rows.out_of_fold(calibrator, rows.folds(groups, cv, random_state))


def select_by_cv(
    calibrator_factory: Callable[..., Any],
    param_grid: Mapping[str, Iterable[Any]],
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    cv: int = 5,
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
    rows = _Rows(calibrator_factory(**grid[0]), X, y, sample_weight)
    folds = rows.folds(groups, cv, random_state)
    if max_cv_samples is not None:
        if _options.whole(max_cv_samples, "max_cv_samples") < 2:
            raise ValueError(f"max_cv_samples must be at least 2, got {max_cv_samples}")
        if len(folds) > max_cv_samples:
            kept = _core.thin_folds(
                folds, _strata(rows.labels), max_cv_samples, _options.seed(random_state)
            )
            rows.keep(kept)
            folds = folds[kept]
    is_log = scoring == "log_loss" or (scoring == "auto" and not rows.has_real_targets)

    def loss(params: dict[str, Any]) -> float:
        outputs = rows.out_of_fold(calibrator_factory(**params), folds)
        return _core.held_out_loss(
            (rows.labels, outputs, rows.weights), _options.LOG_CLIP if is_log else None
        )

    return min(grid, key=loss)
