"""Folds, out-of-fold calibration and the choice of parameters."""

import calibre
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass


def fold_numbers(*arguments, **options):
    splits = calibre.make_folds(*arguments, **options)
    numbers = np.full(len(arguments[0]), -1)
    for fold, (training, held_out) in enumerate(splits):
        assert sorted([*training, *held_out]) == list(range(len(numbers)))
        assert len(held_out) > 0
        assert np.all(numbers[held_out] == -1)
        numbers[held_out] = fold
    assert numbers.min() == 0
    return numbers


def by_hand(calibrator, X, y, w=None, **options):
    result = np.empty(X.shape)
    for training, held_out in calibre.make_folds(X, y, **options):
        fitted = calibrator.clone().fit(X[training], y[training], w if w is None else w[training])
        result[held_out] = fitted.transform(X[held_out])
    return result


@pytest.mark.parametrize("cv", [2, 5, 7])
@pytest.mark.parametrize("classes", [2, 6])
def test_folds_are_even_in_size_and_in_each_class(classes, cv):
    y, P = multiclass(103, classes)
    folds = fold_numbers(P, y, cv=cv)
    for rows in [y >= 0, *(y == label for label in range(classes))]:
        assert np.ptp(np.bincount(folds[rows], minlength=cv)) <= 1
    assert_array_equal(fold_numbers(P, y, cv=cv), folds)
    assert not np.array_equal(fold_numbers(P, y, cv=cv, random_state=1), folds)


def test_the_spelling_of_labels_does_not_change_the_folds():
    y, P = multiclass(103, 3)
    for labels in (2 - y, y - 1, 1000.0 * y, np.array(["dog", "cat", "bird"])[y], np.eye(3)[y]):
        assert_array_equal(fold_numbers(P, labels), fold_numbers(P, y))


def test_a_rare_class_limits_the_folds():
    p = np.linspace(0, 1, 20)
    assert len(calibre.make_folds(p, np.arange(20) < 3)) == 3
    with pytest.raises(ValueError, match="one row"):
        calibre.make_folds(p, np.arange(20) < 1)


def test_groups_stay_together():
    y, p = binary(300)
    groups = np.random.default_rng(0).integers(0, 40, 300)
    for names in (groups, [f"site {group}" for group in groups]):
        folds = fold_numbers(p, y, groups=names)
        assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
        assert np.ptp(np.bincount(folds)) < 20
    assert len(calibre.make_folds(p, y, groups=groups % 3)) == 3
    for bad in (groups[1:], 0 * groups, ["a", "b", np.nan] * 100):
        with pytest.raises(ValueError, match="groups"):
            calibre.make_folds(p, y, groups=bad)


@pytest.mark.parametrize("groups", [None, np.arange(203) // 7])
def test_out_of_fold_outputs_are_those_of_a_loop_over_the_folds(groups):
    (y, p), (labels, P), w = binary(203), multiclass(203, 3, power=2), np.arange(203) % 3 + 1
    for calibrator, X, targets in [
        (calibre.IsotonicCalibrator(), p, y),
        (calibre.IsotonicCalibrator(), p, p**2),
        (calibre.PlattCalibrator(pos_label="a"), p, np.array(["b", "a"])[y]),
        (calibre.TemperatureScaler(), P, np.array(["a", "b", "c"])[labels]),
        (calibre.PerClassCalibrator(classes=[2, 1, 0]), P, 2 - labels),
    ]:
        found = calibre.cross_val_calibrate(calibrator, X, targets, sample_weight=w, groups=groups)
        assert_allclose(found, by_hand(calibrator, X, targets, w, groups=groups), atol=1e-12)
        assert not calibrator.__sklearn_is_fitted__()


def test_a_fold_that_lacks_a_class_keeps_the_columns():
    y, P = multiclass(60, 3)
    y = np.append(y[:-1] % 2, 2)
    scaler = calibre.TemperatureScaler()
    found = calibre.cross_val_calibrate(scaler, P, y + 10)
    assert_allclose(found, by_hand(scaler, P, y), atol=1e-12)


def test_a_calibrator_from_elsewhere_gets_zeros_and_ones():
    class BaseRate:
        def fit(self, X, y):
            self.rate = np.mean(y)

        def transform(self, X):
            return np.full(len(X), self.rate)

    assert_allclose(calibre.cross_val_calibrate(BaseRate(), [0.5] * 10, [-1, 1] * 5), 0.5)


@pytest.mark.parametrize("scoring", ["log_loss", "brier"])
@pytest.mark.parametrize("seed", range(4))
def test_selection_takes_the_least_out_of_fold_loss(scoring, seed):
    (y, p), sizes = binary(300, seed), [1, 3, 4, 5, 6, 8, 40]
    score = calibre.log_loss if scoring == "log_loss" else calibre.brier_score
    make, w = calibre.HistogramCalibrator, np.arange(300) % 3 + 1
    losses = [score(y, by_hand(make(n_bins=size), p, y, w), sample_weight=w) for size in sizes]
    chosen = calibre.select_by_cv(make, {"n_bins": sizes}, p, y, scoring=scoring, sample_weight=w)
    assert chosen == {"n_bins": sizes[np.argmin(losses)]}


def test_selection_on_a_sample_of_the_rows():
    y, p = binary(5000)
    grid = {"n_bins": [1, 6, 1000]}
    chosen = calibre.select_by_cv(calibre.HistogramCalibrator, grid, p, y, max_cv_samples=400)
    assert chosen == {"n_bins": 6}


@pytest.mark.parametrize("grid", [{}, {"n_bins": []}, {"n_bins": 3}, {"strategy": "uniform"}, None])
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match="param_grid"):
        calibre.select_by_cv(calibre.HistogramCalibrator, grid, *binary(30)[::-1])
