"""Fits that a few extreme rows, a small sample or the order of the rows could ruin."""

import json

import calibre
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

SCALERS = [
    calibre.TemperatureScaler,
    calibre.VectorScaler,
    calibre.MatrixScaler,
    calibre.AutoCalibrator,
]


def drawn(P, rng):
    return (P.cumsum(axis=1) < rng.random((len(P), 1))).sum(axis=1).clip(max=P.shape[1] - 1)


@pytest.mark.parametrize("method", SCALERS)
def test_a_small_sample_that_is_all_correct(method):
    rng = np.random.default_rng(0)
    P = softmax(rng.normal(0, 4, (5000, 5)), axis=1)
    y = drawn(P, rng)
    right = np.flatnonzero(P.argmax(axis=1) == y)[:25]
    fitted = method().fit(P[right], y[right])
    assert calibre.log_loss(y, fitted.transform(P)) < 1.3 * calibre.log_loss(y, P)


@pytest.mark.parametrize("method", SCALERS)
@pytest.mark.parametrize(("scale", "depth"), [(1, 1000), (1, 1e30), (50, 1e5)])
@pytest.mark.parametrize("label", [0, 2])
def test_one_far_out_logit(method, scale, depth, label):
    Z = np.array([np.roll([0.0, -2, -2], i) for i in range(300)])
    y = (np.arange(300) + np.repeat([0, 1, 2], [240, 30, 30])) % 3
    rows, labels = np.vstack([Z, [0, -2, -depth]]) * scale, np.append(y, label)
    fitted = method(from_logits=True).fit(rows, labels)
    assert_allclose(fitted.transform(rows[:1]), [[0.8, 0.1, 0.1]], atol=0.025)


@pytest.mark.parametrize(
    "method", [calibre.PlattCalibrator, calibre.BetaCalibrator, calibre.AutoCalibrator]
)
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("copies", [1, 5])
def test_far_out_margins(method, label, copies):
    margins = np.repeat([2.0, 2, -2, -2, -9999], [88, 12, 88, 12, copies])
    y = np.repeat([1, 0, 0, 1, label], [88, 12, 88, 12, copies])
    fitted = method(from_logits=True).fit(margins, y)
    assert fitted.transform(2.0) == pytest.approx(0.87, abs=0.03)
    assert calibre.from_json(fitted.to_json()).transform(-9999.0) == fitted.transform(-9999.0)


def test_a_tiny_probability_does_not_flatten_smoothed_targets():
    counts = [88, 12, 88, 12, 1]
    p, y = np.repeat([0.9, 0.9, 0.1, 0.1, 1e-300], counts), np.repeat([1, 0, 0, 1, 0], counts)
    assert calibre.PlattCalibrator().fit(p, y).transform(0.9) == pytest.approx(0.87, abs=0.02)


@pytest.mark.parametrize("method", [*SCALERS[1:], calibre.PlattCalibrator])
@pytest.mark.parametrize("seed", range(3))
def test_the_low_tail_of_a_rare_event(method, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(-8, 2.2, 200_000)
    fitted = method().fit(expit(z + np.log(10)), rng.random(len(z)) < expit(z))
    assert 0.5e-6 < fitted.transform(1e-5) < 2e-6


@pytest.mark.parametrize(
    "calibrator",
    [
        calibre.PerClassCalibrator(),
        calibre.CenteredIsotonicCalibrator(smoothing=True),
        calibre.AutoCalibrator(),
    ],
    ids=repr,
)
def test_a_light_end_block_does_not_pull_up_a_heavy_one(calibrator):
    p, y = np.linspace(0, 1, 1002), np.arange(1002) % 20 == 1
    assert calibrator.fit_transform(p, y).mean() == pytest.approx(y.mean(), abs=0.005)


def test_row_order_changes_nothing():
    rng = np.random.default_rng(0)
    p = expit(rng.normal(0, 9, 3000)).round(3)
    P, y = np.column_stack([1 - p + rng.random(3000) * 2e-5, p]), rng.random(3000) < 0.1 + 0.8 * p
    order = rng.permutation(3000)
    first, second = (
        calibre.AutoCalibrator().fit(P[rows], y[rows]) for rows in (order, order[::-1])
    )
    assert_allclose(first.transform(P), second.transform(P), atol=1e-5)


def test_the_floor_is_the_same_in_every_order():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        z = rng.normal(0, 20, 10_000)
        p, y = expit(300 * z).astype(np.float32), rng.random(len(z)) < expit(z)
        orders = (rng.permutation(len(z)) for _ in range(3))
        assert (
            len({calibre.TemperatureScaler().fit(p[rows], y[rows]).floor_ for rows in orders}) == 1
        )


def test_a_feather_weight_at_the_top_starts_no_bin():
    p, y = np.linspace(0, 1, 1001), np.arange(1001) % 2
    weights = np.append(np.ones(1000), 1e-11)
    curve = calibre.calibration_curve(y, p, n_bins=10, strategy="quantile", sample_weight=weights)
    assert len(curve[0]) == 10


@pytest.mark.parametrize("link", ["logit", "identity"])
def test_an_endless_penalty_leaves_a_line(link):
    rng = np.random.default_rng(0)
    p = rng.random(2000)
    y = rng.random(2000) < 0.2 + 0.6 * p
    stiff, endless = (
        calibre.SplineCalibrator(alpha=a, link=link).fit_transform(p, y) for a in (1e4, 1e15)
    )
    assert_allclose(endless, stiff, atol=1e-4)
    assert np.ptp(endless) > 0.5


def runner_up_is_underrated(rows):
    rng = np.random.default_rng(0)
    Z = rng.normal(0, 2, (rows, 8))
    truth = softmax(Z + 1.5 * (np.sort(Z)[:, [-2]] == Z), axis=1)
    return softmax(Z, axis=1), drawn(truth, rng), truth


def test_the_second_stage_learns_from_ranks_and_is_saved():
    P, y, truth = runner_up_is_underrated(12_000)
    fitted = calibre.AutoCalibrator().fit(P[:2000], y[:2000])
    matrix = calibre.MatrixScaler().fit(P[:2000], y[:2000])
    ours, plain, best = (
        calibre.log_loss(y[2000:], Q[2000:])
        for Q in (fitted.transform(P), matrix.transform(P), truth)
    )
    assert ours - best < 0.2 * (plain - best)
    assert json.loads(fitted.to_json())["version"] == 2
    assert_array_equal(calibre.from_json(fitted.to_json()).transform(P), fitted.transform(P))


def test_the_second_stage_keeps_the_leader_if_asked():
    P, y, _ = runner_up_is_underrated(3000)
    kept = calibre.AutoCalibrator(preserve="argmax").fit_transform(P, y)
    assert_array_equal(kept.argmax(axis=1), P.argmax(axis=1))
    assert_allclose(kept.sum(axis=1), 1)
    assert calibre.log_loss(y, kept) < 0.98 * calibre.log_loss(
        y, calibre.TemperatureScaler().fit_transform(P, y)
    )


def test_a_calibrated_model_is_hardly_harmed():
    rng = np.random.default_rng(0)
    P = softmax(rng.normal(0, 2, (6000, 10)), axis=1)
    y = drawn(P, rng)
    fits = (
        calibre.AutoCalibrator().fit(P[i : i + 300], y[i : i + 300]) for i in range(0, 3000, 300)
    )
    loss = np.mean([-(P * np.log(fit.transform(P))).sum() for fit in fits])
    assert loss < 1.012 * -(P * np.log(P)).sum()
