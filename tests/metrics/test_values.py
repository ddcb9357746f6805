"""Scores, bins, errors and tests against their definitions."""

import calibre
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx  # noqa: PT013
from samples import PROBABILITIES, binary, multiclass, outcomes
from scipy.special import logit


def samples(kind, n):
    """Overconfident forecasts, without and with weights."""
    rng = np.random.default_rng(n)
    p = PROBABILITIES[kind](rng, n)
    y = outcomes(rng, 0.05 + 0.8 * p)
    return [(y, p, None), (y, p, calibre.counts(rng.integers(1, 5, n)))]


@pytest.mark.parametrize("n", [6, 200, 1499, 1501, 70_000])
@pytest.mark.parametrize("kind", PROBABILITIES)
def test_binned_errors(kind, n):
    for (y, p, w), n_bins in zip(samples(kind, n) * 2, [10, 15, 1, 200], strict=True):
        options = {"n_bins": n_bins, "sample_weight": w}
        tables = {}
        for strategy, bins in [
            ("uniform", oracles.equal_width_bins(p, n_bins)),
            ("quantile", oracles.equal_mass_bins(p, n_bins, w)),
        ]:
            table = tables[strategy] = oracles.bin_table(y, p, bins, w)
            rates, means, counts = calibre.calibration_curve(y, p, strategy=strategy, **options)
            assert_array_equal(counts, np.unique(bins, return_counts=True)[1])
            assert_allclose([rates, means], table[1:], rtol=1e-10)
            details = calibre.root_mean_squared_calibration_error(
                y, p, strategy=strategy, return_details=True, **options
            )
            error = details["root_mean_squared_calibration_error"]
            assert error == approx(oracles.binned_error(table, 2), abs=1e-11)
            assert_allclose(details["bin_weights"], table[0])
            assert_array_equal(details["bin_score_minimums"], np.sort(p)[counts.cumsum() - counts])
            assert_array_equal(details["bin_score_maximums"], np.sort(p)[counts.cumsum() - 1])
        width, mass = tables.values()
        square = oracles.debiased_square(y, p, n_bins, w) if n < 2000 or n_bins < 99 else None
        for found, expected in [
            (calibre.expected_calibration_error(y, p, **options), oracles.binned_error(width, 1)),
            (calibre.maximum_calibration_error(y, p, **options), np.abs(width[1] - width[2]).max()),
            (calibre.plugin_calibration_error(y, p, **options), oracles.binned_error(mass, 2)),
            (
                calibre.plugin_calibration_error(y, p, norm=3, **options),
                oracles.binned_error(mass, 3),
            ),
        ]:
            assert found == approx(expected, abs=1e-11)
        if square is not None:
            found = calibre.debiased_calibration_error(y, p, squared=True, **options)
            assert found == approx(square, abs=1e-11)
            found = calibre.debiased_calibration_error(y, p, **options)
            assert found**2 == approx(max(square, 0), abs=1e-11)


@pytest.mark.parametrize("n_bins", [3, 7, 10, 15, 49, 100, 1000])
def test_an_edge_belongs_to_the_bin_above_it(n_bins):
    edges = np.arange(n_bins + 1) / n_bins
    p = np.concatenate([edges, edges[1:] - 1e-15, np.nextafter(edges[:-1], 1)])
    counts = calibre.calibration_curve(np.zeros(len(p)), p, n_bins=n_bins)[2]
    assert counts.tolist() == [3] * (n_bins - 1) + [4]


@pytest.mark.parametrize("n", [4, 30, 300, 3000])
@pytest.mark.parametrize("kind", PROBABILITIES)
def test_sweep(kind, n):
    for norm, (y, p, w) in enumerate(samples(kind, n), 1):
        found = calibre.sweep_calibration_error(
            y, p, norm=norm, return_n_bins=True, sample_weight=w
        )
        assert found == approx(oracles.sweep(y, p, norm, w), abs=1e-11)


@pytest.mark.parametrize("seed", range(10))
def test_sweep_of_nearly_separable_classes(seed):
    rng = np.random.default_rng(seed)
    p = rng.random(300).round(2 + seed % 2)
    y = p + rng.normal(0, 0.01, 300) > 0.5
    found = calibre.sweep_calibration_error(y, p, return_n_bins=True)
    assert found == approx(oracles.sweep(y, p, 2), abs=1e-11)


@pytest.mark.parametrize("kind", PROBABILITIES)
def test_smooth_error(kind):
    for y, p, w in samples(kind, 150):
        for bandwidth in (0.02, 0.15, 1.0):
            found = calibre.smooth_calibration_error(y, p, bandwidth=bandwidth, sample_weight=w)
            assert found == approx(oracles.smooth_error(y, p, bandwidth, w), abs=1e-4)
        error, width = calibre.smooth_calibration_error(
            y, p, return_bandwidth=True, sample_weight=w
        )
        assert error == approx(width, abs=1e-5)
        assert error == approx(oracles.smooth_error(y, p, width, w), abs=1e-4)


def test_smooth_error_of_many_rows():
    y, p = binary(300_000, scale=0.8)
    error, width = calibre.smooth_calibration_error(y, p.round(2), return_bandwidth=True)
    assert [error, width] == approx([oracles.smooth_error(y, p.round(2), width)] * 2, abs=1e-4)


@pytest.mark.parametrize("n", [5, 1499, 1501, 70_000])
@pytest.mark.parametrize("kind", PROBABILITIES)
def test_scores_and_their_decompositions(kind, n):
    for y, p, w in samples(kind, n):
        for name, score, mean in [
            ("brier", oracles.brier, calibre.brier_score),
            ("log", oracles.log_score, calibre.log_loss),
        ]:
            expected = oracles.decomposition(y, p, score, w)
            assert mean(y, p, sample_weight=w) == approx(expected["mean_score"], abs=1e-11)
            for given in (name, score):
                parts = calibre.score_decomposition(y, p, score=given, sample_weight=w)
                assert parts == approx(expected, abs=1e-11)
                total, mcb, dsc, unc = parts.values()
                assert min(mcb, dsc) >= 0
                assert total == approx(mcb - dsc + unc, abs=1e-12)
        gap = abs(np.average(y - p, weights=w))
        assert calibre.mean_calibration_error(y, p, sample_weight=w) == approx(gap, abs=1e-12)
        diagram = calibre.corp_reliability(y, p, sample_weight=w)
        scores, fit = oracles.isotonic(p, y, w)
        assert_array_equal(diagram.prediction_values, scores)
        assert np.abs(diagram.event_probabilities - fit).max() < 1e-12
        assert_array_equal(diagram.prediction_weights, oracles.pool_ties(p, y, w)[1])


def test_the_log_score_is_infinite_only_when_asked():
    assert calibre.log_loss([1], [0.0]) == approx(52 * np.log(2))
    assert calibre.log_loss([1], [0.0], eps=0) == np.inf
    assert calibre.log_loss([1, 0], [1.0, 0.0], eps=0) == 0
    assert calibre.log_loss([1], [5e-324], eps=0) == approx(-np.log(5e-324))
    assert calibre.log_loss([0], [[0.0, 0.5, 0.5]], eps=0) == np.inf
    assert calibre.log_loss([0, 0], [0.0, 1.0], eps=0.1) == approx(-np.log(0.09) / 2)


@pytest.mark.parametrize(("n", "classes"), [(40, 3), (2000, 2), (2000, 7), (300, 70), (40_000, 3)])
@pytest.mark.parametrize("decimals", [3, 20])
def test_class_measures_are_binary_measures_of_each_column(n, classes, decimals):
    y, P = multiclass(n, classes, power=1.5)
    P, w = P.round(decimals), calibre.counts(np.random.default_rng(0).integers(1, 4, n))
    events = np.eye(classes)[y]
    brier = np.average(((P - events) ** 2).sum(axis=1), weights=w) / (2 if classes == 2 else 1)
    assert calibre.brier_score(y, P, sample_weight=w) == approx(brier, abs=1e-12)
    loss = np.average(oracles.log_score(1, P[np.arange(n), y]), weights=w)
    assert calibre.log_loss(y, P, sample_weight=w) == approx(loss, abs=1e-9)
    correct, confidence = calibre.top_label(y, P)
    assert_array_equal(correct, P.argmax(axis=1) == y)
    assert_array_equal(confidence, P.max(axis=1))
    columns = list(zip(events.T, P.T, strict=True))
    for estimator, error in [
        ("classic", calibre.expected_calibration_error),
        ("plugin", calibre.plugin_calibration_error),
        ("debiased", calibre.debiased_calibration_error),
        ("sweep", lambda *data, n_bins, **kw: calibre.sweep_calibration_error(*data, **kw)),
    ]:
        options = {"n_bins": 12, "sample_weight": w}
        found = calibre.top_label_ece(y, P, estimator=estimator, **options)
        assert found == approx(error(correct, confidence, **options), abs=1e-11)
        found = calibre.classwise_ece(y, P, estimator=estimator, **options)
        assert found == approx(np.mean([error(*c, **options) for c in columns]), abs=1e-11)
    for given, score in [
        ("log", oracles.log_score),
        (oracles.brier,) * 2,
        ("brier", oracles.brier),
    ]:
        expected = [oracles.decomposition(*column, score, w) for column in columns]
        found = calibre.classwise_decomposition(y, P, score=given, sample_weight=w)
        assert found == [approx(parts, abs=1e-11) for parts in expected]
    profile = calibre.miscalibration_profile(y, P, sample_weight=w)
    mcb = np.array([parts["miscalibration"] for parts in expected])
    assert_allclose(profile["classwise_miscalibration"], mcb, atol=1e-12)
    assert profile["relative_miscalibration_spread"] == approx(mcb.std() / mcb.mean(), abs=1e-9)
    assert_allclose(mcb[profile["worst_classes"]], np.sort(mcb)[::-1], atol=1e-12)
    diagrams = calibre.classwise_reliability(y, P, sample_weight=w)
    for diagram, (event, p) in zip(diagrams, columns, strict=True):
        assert_allclose(diagram.event_probabilities, oracles.isotonic(p, event, w)[1], atol=1e-12)


@pytest.mark.parametrize("n", [1000, 5000])
@pytest.mark.parametrize("scale", [1.0, 0.8])
def test_statistics_and_p_values_of_the_tests(n, scale):
    y, p = binary(n, n, scale)
    for q, w in [(p, None), (p.round(2).clip(0.01, 0.99), calibre.counts(np.arange(n) % 2 + 1))]:
        for method, expected in oracles.calibration_tests(y, q, 8, w).items():
            found = calibre.calibration_test(y, q, method=method, n_bins=8, sample_weight=w)
            assert (found.statistic, found.p_value) == approx(expected, rel=1e-7, abs=1e-9), method


@pytest.mark.parametrize("n", [60, 3000, 70_000])
@pytest.mark.parametrize("scale", [0.6, -0.5])
def test_slope_and_standard_errors(n, scale):
    y, p = binary(n, 1, scale, 0.4)
    w = None if scale > 0 else calibre.counts(np.arange(n) % 3)
    (_, slope), (_, slope_se) = oracles.logistic([logit(p)], y, w)
    (intercept,), (intercept_se,) = oracles.logistic([], y, w, offset=logit(p))
    found = calibre.calibration_slope(y, p, sample_weight=w).to_dict()
    assert list(found.values()) == approx([slope, slope_se, intercept, intercept_se], rel=1e-5)


@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.parametrize("kind", ["uniform", "zeros and ones", "five values"])
def test_the_report_agrees_with_each_measure(kind, n):
    for y, p, w in samples(kind, n):
        report = calibre.calibration_report(y, p, sample_weight=w).to_dict()
        for name in [name for name in report if name.endswith("_error") or name == "brier_score"]:
            if report[name] is not None:
                expected = getattr(calibre, name)(y, p, sample_weight=w)
                assert report[name] == approx(expected, abs=1e-9), name
        parts = calibre.score_decomposition(y, p, sample_weight=w)
        for name in ("miscalibration", "discrimination", "uncertainty"):
            assert report[name] == approx(parts[name], abs=1e-12)
        assert report["p_value"] == approx(calibre.calibration_test(y, p, sample_weight=w).p_value)
        assert report["n_unique_predictions"] == len(np.unique(p))
        assert report["base_rate"] == approx(np.average(y, weights=w))


def test_a_correct_certain_forecast_does_not_move_the_slope():
    rng = np.random.default_rng(0)
    for _ in range(10):
        p = rng.beta(2, 70, 2000)
        y = outcomes(rng, p)
        with_zero = calibre.calibration_slope(np.append(y, 0), np.append(p, 0))
        assert with_zero.to_dict() == approx(calibre.calibration_slope(y, p).to_dict(), abs=1e-3)
