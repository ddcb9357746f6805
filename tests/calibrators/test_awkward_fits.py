"""Fits that go quietly wrong unless folds and solvers allow for counts, copies and outliers."""

import calibre
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def margins(rng, rows=2000):
    z = rng.normal(0, 2, rows)
    return z, (rng.random(rows) < expit(z / 2)).astype(int)


def test_auto_predicts_the_number_of_rare_events_in_counts(rng):
    x = np.linspace(-3, 3, 200)
    cases = np.round(1e8 * np.exp(-x * x / 2) / 83)
    events, p = rng.poisson(cases * expit(x - 13)), expit(x - 11)
    auto = calibre.AutoCalibrator().fit(
        np.tile(p, 2), np.repeat([1, 0], 200), calibre.counts(np.r_[events, cases])
    )
    assert cases @ auto.transform(p) == pytest.approx(events.sum(), rel=0.05)


@pytest.mark.parametrize("make", [calibre.NearlyIsotonicCalibrator, calibre.AutoCalibrator])
@pytest.mark.parametrize("weights", [(2, 2), (1, 3), (100, 100)])
def test_copies_of_a_row_do_not_leak_between_folds(rng, make, weights):
    p = rng.random(21_000)
    y = rng.random(21_000) < p
    w = np.take(weights, y)
    fitted = make().fit(p[:1000], y[:1000], w[:1000])
    isotonic = calibre.IsotonicCalibrator().fit(p[:1000], y[:1000], w[:1000])
    ours, reference = (
        calibre.brier_score(y, c.transform(p), sample_weight=w) for c in (fitted, isotonic)
    )
    assert ours < reference + 0.003


@pytest.mark.parametrize("far", [-1e6, -1e9, 1e9, -1e12])
def test_a_far_correct_margin_does_not_move_beta(rng, far):
    z, y = margins(rng)
    plain = calibre.BetaCalibrator(from_logits=True).fit(z, y)
    beside = calibre.BetaCalibrator(from_logits=True).fit(np.r_[z, far], np.r_[y, far > 0])
    np.testing.assert_allclose(beside.transform(z), plain.transform(z), atol=1e-6)


@pytest.mark.parametrize("make", [calibre.VectorScaler, calibre.MatrixScaler])
def test_scaling_converges_where_the_whole_loss_is_tiny(rng, make):
    z, y = margins(rng)
    weights, z = calibre.counts(np.where(y, 1, 1e8)), z - np.log(1e8) / 2
    predicted = weights @ make(from_logits=True).fit(z, y, weights).transform(z)
    assert predicted == pytest.approx(y.sum(), rel=0.05)


def test_preserved_ranking_keeps_tiny_scores_apart(rng):
    z, y = margins(rng, 200)
    p = np.sort(np.where(z > 0, expit(3 * z), 10 ** (8 * z - 8)))
    p[0] = 0
    auto = calibre.AutoCalibrator(preserve="ranking").fit(p, y[z.argsort()])
    assert (np.diff(auto.transform(p)) > 0).all()


def test_equal_fractional_weights_do_not_move_the_cuts(rng):
    p = rng.random(500_000)
    y = rng.random(len(p)) < p
    weighted = calibre.plugin_calibration_error(y, p, n_bins=10, sample_weight=np.full(len(p), 1.1))
    assert weighted == pytest.approx(calibre.plugin_calibration_error(y, p, n_bins=10), rel=1e-9)


def test_a_few_correct_rows_among_blank_ones_get_a_sane_temperature():
    z, y = np.r_[5.0, -5, np.zeros(3000)], np.r_[1, 0, np.arange(3000) % 2]
    assert 0.3 < calibre.TemperatureScaler(from_logits=True).fit(z, y).temperature_ < 1


def test_light_rows_count_beside_very_heavy_ones(rng):
    from scipy.optimize import isotonic_regression

    x = np.sort(rng.random(3000))
    y, w = (rng.random(3000) < x).astype(float), np.where(rng.random(3000) < 0.01, 1e18, 1)
    ours = calibre.IsotonicCalibrator().fit_transform(x, y, w)
    np.testing.assert_allclose(ours, isotonic_regression(y, weights=w).x, atol=1e-12)


def test_venn_abers_bounds_stay_in_order_under_huge_counts():
    x = np.arange(40.0)
    y = (x >= 20) ^ np.isin(x, [5, 30])
    lower, upper = (
        calibre.VennAbersCalibrator()
        .fit(x, y, calibre.counts(np.full(40, 2e13)))
        .transform_interval(x + 0.5)
    )
    assert (lower <= upper + 1e-12).all()


def test_names_that_put_the_classes_in_another_order_are_refused(rng):
    z, y = margins(rng, 200)
    frame = pd.DataFrame({"no": expit(-z), "yes": expit(z)})
    one_hot = pd.DataFrame({1: y, 0: 1 - y})
    assert calibre.brier_score(one_hot, frame["yes"]) == calibre.brier_score(y, frame["yes"])
    with pytest.raises(ValueError, match="only the column"):
        calibre.PlattCalibrator().fit(frame, y).transform(frame[["no"]])
    with pytest.raises(ValueError, match="order"):
        calibre.VectorScaler().fit(frame, y).transform(frame.iloc[0][["yes", "no"]])
