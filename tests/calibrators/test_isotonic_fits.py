"""The isotonic family against SciPy and the definitions, on both sides of the bucket method."""

import calibre
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from samples import SCORES, outcomes
from scipy.stats import rankdata

pytestmark = pytest.mark.filterwarnings("ignore:the scores run against")


def rows(kind, n, seed=0):
    """Scores, with labels and soft targets of a rising, a flat or a wavy chance."""
    rng = np.random.default_rng([seed, n])
    x = SCORES[kind](rng, n)
    rank = rankdata(x) / n
    chances = [rank, 0 * rank + 0.3, 0.2 + 0.6 * rank + 0.2 * np.sin(20 * rank)][seed % 3]
    return rng, x, outcomes(rng, chances), np.clip(chances + rng.normal(0, 0.2, n), 0, 1)


@pytest.mark.parametrize("n", [7, 1499, 1501, 20_000, 140_000])
@pytest.mark.parametrize("kind", SCORES)
def test_isotonic_matches_scipy(kind, n):
    for seed in range(3 if n < 100_000 else 1):
        rng, x, labels, soft = rows(kind, n, seed)
        counts = np.append([1, 1], rng.integers(0, 4, n - 2))
        for y, w in [
            (labels, None),
            (labels, counts),
            (soft, None),
            (soft, rng.lognormal(0, 3, n)),
        ]:
            scores, expected = oracles.isotonic(x, y, w)
            fitted = calibre.IsotonicCalibrator().fit(x, y, w).transform(scores)
            assert np.abs(fitted - expected).max() < 1e-12


@pytest.mark.parametrize("n", [1, 40, 3000, 140_000])
@pytest.mark.parametrize("increasing", [True, False])
def test_regression_on_real_targets_matches_scipy(n, increasing):
    rng = np.random.default_rng(n)
    x, w = rng.normal(size=n).round(3), rng.exponential(size=n)
    y = (x if increasing else -x) * 3 + rng.normal(size=n)
    for scores in (x, None):
        order = np.arange(n) if scores is None else x
        expected = np.interp(order, *oracles.isotonic(order, y, w, increasing))
        fitted = calibre.isotonic_regression(y, scores, sample_weight=w, increasing=increasing)
        assert_allclose(fitted, expected, rtol=0, atol=1e-11)
    unclipped = calibre.IsotonicCalibrator(increasing=increasing, clip_output=False)
    expected = np.interp(x, *oracles.isotonic(x, y, w, increasing))
    assert_allclose(unclipped.fit_transform(x, y, w), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("kind", SCORES)
def test_isotonic_is_linear_between_scores_and_flat_beyond(kind):
    rng, x, y, _ = rows(kind, 60)
    at = [*SCORES[kind](rng, 100).tolist(), -1.79e308, 1.79e308]
    knots = oracles.isotonic(x, y)
    expected = [oracles.interpolate(*knots, score) for score in at]
    calibrator = calibre.IsotonicCalibrator().fit(x, y)
    assert_allclose(calibrator.transform(at), expected, rtol=0, atol=1e-12)
    assert_allclose([calibrator.transform(score) for score in at], expected, rtol=0, atol=1e-12)
    assert_allclose(calibrator.calibration_curve_(at), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [9, 1499, 1501, 12_000])
@pytest.mark.parametrize("kind", [kind for kind in SCORES if kind not in ("narrow", "subnormal")])
def test_centered_matches_the_definition(kind, n):
    for seed in range(3):
        rng, x, y, _ = rows(kind, n, seed)
        w = rng.integers(1, 4, n) if seed == 1 else None
        knots, values = oracles.centered_knots(x, y, w)
        calibrator = calibre.CenteredIsotonicCalibrator().fit(x, y, w)
        curve, at = calibrator.calibration_curve_, x[:100].tolist()
        assert_allclose(curve.y, values, rtol=0, atol=1e-12)
        if len(knots) > 1:
            assert_allclose(curve.x, knots, rtol=1e-12)
        # Through its own knots, since near 1 their last bits decide the values between them.
        expected = [oracles.interpolate(curve.x, values, score) for score in at]
        assert_allclose(calibrator.transform(at), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.parametrize("kind", ["narrow", "subnormal"])
def test_centered_keeps_its_blocks_where_means_are_rounded(kind, n):
    _, x, y, _ = rows(kind, n)
    curve = calibre.CenteredIsotonicCalibrator().fit(x, y).calibration_curve_
    scores, fit = oracles.isotonic(x, y)
    assert_allclose(curve.y, oracles.centered_knots(x, y, None)[1], rtol=0, atol=1e-12)
    assert_allclose(curve.y, fit[np.searchsorted(scores, curve.x)], rtol=0, atol=1e-12)


@pytest.mark.parametrize("step", [0.0, 1e-4, -0.01, 0.3])
@pytest.mark.parametrize("n", [30, 4000])
def test_relaxed_is_isotonic_about_a_ramp(n, step):
    rng, x, y, _ = rows("two decimals", n)
    w = rng.exponential(size=n)
    scores, totals, means = oracles.pool_ties(x, y, w)
    ramp = step * np.arange(len(scores))
    expected = oracles.isotonic(scores, means - ramp, totals)[1] + ramp
    free = calibre.RelaxedPAVACalibrator(step, clip_output=False).fit(x, y, w)
    assert_allclose(free.transform(scores), expected, rtol=0, atol=1e-12)
    if step < 0.01:
        clipped = calibre.RelaxedPAVACalibrator(step).fit(x, y, w)
        assert_allclose(clipped.transform(scores), expected.clip(0, 1), rtol=0, atol=1e-12)


@pytest.mark.parametrize("lam", [0.01, 0.5, 1.0, 3.0, 1e6])
def test_nearly_isotonic_matches_a_general_solver(lam):
    for seed in range(12):
        rng, x, y, soft = rows("two decimals", 30, seed)
        y, w = (y, None) if seed % 2 else (soft, rng.integers(1, 5, 30))
        scores, totals, means = oracles.pool_ties(x, y, w)
        fitted = calibre.NearlyIsotonicCalibrator(lam=lam).fit(x, y, w).transform(scores)
        assert_allclose(fitted, oracles.nearly_isotonic(means, totals, lam), rtol=0, atol=1e-8)


@pytest.mark.parametrize("lam", [0.0, 0.3, 2.0, 25.0])
@pytest.mark.parametrize("kind", ["uniform", "two decimals", "huge", "one heavy tie"])
def test_nearly_isotonic_meets_its_optimality_conditions(kind, lam):
    for seed in range(3):
        rng, x, y, _ = rows(kind, 5000, seed)
        w = rng.integers(1, 9, 5000) if seed else None
        scores, totals, means = oracles.pool_ties(x, y, w)
        fit = calibre.NearlyIsotonicCalibrator(lam=lam).fit(x, y, w).transform(scores)
        *dual, last = np.cumsum(totals * (means - fit))
        dual, rises = np.array(dual), np.diff(fit)
        assert abs(last) < 1e-7
        assert -1e-7 < dual.min() <= dual.max() < lam + 1e-7
        assert_allclose(dual[rises > 1e-9], 0, atol=1e-7)
        assert_allclose(dual[rises < -1e-9], lam, atol=1e-7)


def test_a_chosen_penalty_gives_the_fit_at_that_penalty():
    _, x, y, _ = rows("uniform", 800, 2)
    chosen = calibre.NearlyIsotonicCalibrator().fit(x, y)
    fixed = calibre.NearlyIsotonicCalibrator(lam=chosen.lam_).fit(x, y)
    assert_allclose(chosen.transform(x), fixed.transform(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [2, 25, 2000])
@pytest.mark.parametrize("kind", ["uniform", "five values", "huge", "subnormal", "signed zeros"])
def test_venn_abers_matches_refitting_for_each_query(kind, n):
    for seed in range(3):
        rng, x, y, soft = rows(kind, n, seed)
        w = [np.ones(n), rng.integers(1, 4, n), rng.uniform(1, 3, n)][seed]
        w = w / w.mean() if seed == 2 else w
        y = soft if seed == 2 else y
        at = np.concatenate([x[:8], SCORES[kind](rng, 8), [-1.75e308, 1.75e308, x.min(), x.max()]])
        low, high = np.transpose([oracles.venn_abers(x, y, w, query) for query in at])
        calibrator = calibre.VennAbersCalibrator().fit(x, y, w)
        assert_allclose(calibrator.transform_interval(at), [low, high], rtol=0, atol=1e-10)
        assert_allclose(calibrator.transform(at), high / (1 - low + high), rtol=0, atol=1e-10)


@pytest.mark.parametrize("weight", [0.01, 1, 3])
@pytest.mark.parametrize("make", [calibre.IsotonicCalibrator, calibre.CenteredIsotonicCalibrator])
def test_smoothing_uses_the_larger_of_total_weight_and_rows(make, weight):
    _, x, y, _ = rows("uniform", 50)
    size, w = 50 * max(weight, 1), np.full(50, weight)
    expected = (size * make().fit_transform(x, y) + 0.5) / (size + 1)
    assert_allclose(make(smoothing=True).fit_transform(x, y, w), expected, rtol=0, atol=1e-12)


def test_bounds_and_scores_out_of_range():
    x, y = [1, 2, 3, 4], [0, 1, 0, 1]
    bounded = calibre.IsotonicCalibrator(y_min=0.1, y_max=0.8)
    assert_allclose(bounded.fit_transform(x, y), [0.1, 0.5, 0.5, 0.8])
    blank = calibre.IsotonicCalibrator(out_of_bounds="nan").fit(x, y)
    assert_allclose(blank.transform([0, 1, 4, 5]), [np.nan, 0, 1, np.nan])
    with pytest.raises(ValueError, match="out_of_bounds"):
        calibre.IsotonicCalibrator(out_of_bounds="raise").fit(x, y).transform([5])
