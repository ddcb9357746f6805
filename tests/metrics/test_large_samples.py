"""The shortcuts that start only on large samples, against oracles that take none."""

import calibre
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, ndtri, softmax

SHAPES = {
    "continuous": lambda p, rng: p,
    "sorted": lambda p, rng: np.sort(p),
    "float32": lambda p, rng: p.astype(np.float32),
    "half precision": lambda p, rng: p.astype(np.float16).astype(float),
    "rounded": lambda p, rng: p.round(2),
    "mostly tied": lambda p, rng: np.where(rng.random(len(p)) < 0.98, p.round(1), p),
    "narrow": lambda p, rng: 0.3 + 1e-7 * p,
    "extreme": lambda p, rng: np.choose(rng.integers(0, 9, len(p)), [0, -0.0, 1e-300, 1, *[p] * 5]),
}


def binary(n, centre=0.0, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(centre, 1.5, n)
    return (rng.random(n) < expit(0.7 * z - 0.5)).astype(float), z, rng


def multiclass(n, classes):
    rng = np.random.default_rng(classes)
    Z = rng.normal(0, 2, (n, classes))
    return (0.6 * Z + rng.normal(0, 0.5, classes) + rng.gumbel(size=Z.shape)).argmax(axis=1), Z, rng


def counts_with_a_gap(n, rng):
    counts = rng.integers(0, 4, n)
    counts[1000:2500] = 0
    return counts


@pytest.mark.parametrize("labels", ["plain", "counted", "soft at the end", "-1 at the end"])
@pytest.mark.parametrize("shape", SHAPES)
def test_ordering(shape, labels):
    y, z, rng = binary(51_003)
    p, w = SHAPES[shape](expit(z), rng), np.ones(len(y))
    if labels == "-1 at the end":
        p, y = p[np.argsort(-y)], -np.sort(-y)
    if labels == "soft at the end":
        y[-3] = 0.25
    given, options = (p, 2 * y - 1 if labels == "-1 at the end" else y), {}
    if labels == "counted":
        w = counts_with_a_gap(len(y), rng)
        given, options = (np.where(w > 0, p, np.nan), y), {"sample_weight": calibre.counts(w)}
    p, y, w = p[w > 0], y[w > 0], w[w > 0]

    scores, fit = oracles.isotonic(p, y, w)
    fitted = calibre.IsotonicCalibrator().fit(*given, **options)
    assert_allclose(fitted.transform(scores), fit, atol=1e-12)
    for measure, bins, norm in [
        (calibre.plugin_calibration_error, oracles.equal_mass_bins(p, 15, w), 2),
        (calibre.expected_calibration_error, oracles.equal_width_bins(p, 15), 1),
    ]:
        expected = oracles.binned_error(oracles.bin_table(y, p, bins, w), norm)
        assert_allclose(measure(*given[::-1], n_bins=15, **options), expected, atol=1e-11)


@pytest.mark.parametrize("case", ["plain", "rare", "soft", "counted", "separable", "narrow"])
def test_regressions(case):
    y, z, rng = binary(9001, centre=-7 if case == "rare" else 0)
    y = {"soft": (y + expit(z)) / 2, "separable": 1.0 * (z > 0.3)}.get(case, y)
    w = counts_with_a_gap(len(y), rng) if case == "counted" else np.ones(len(y))
    options = {"sample_weight": calibre.counts(w)} if case == "counted" else {}
    given = np.where(w > 0, 1e-6 * z - 1 if case == "narrow" else z, np.nan)

    (intercept, slope), _ = oracles.logistic([z], oracles.platt_targets(y, w), w)
    for from_logits, x in [(True, given), (False, expit(given))]:
        fitted = calibre.PlattCalibrator(from_logits=from_logits).fit(x, y, **options)
        assert_allclose(fitted.transform(x[w > 0]), expit(intercept + slope * z[w > 0]), atol=1e-6)
    if case in ("separable", "narrow"):
        return
    features = [-np.logaddexp(0, -z), np.logaddexp(0, z)]
    point, _ = oracles.logistic(features, y, w, least_slope=0)
    fitted = calibre.BetaCalibrator().fit(expit(given), y, **options)
    assert_allclose(fitted.transform(expit(z)), expit(point[0] + point[1:] @ features), atol=1e-5)
    point, errors = oracles.logistic([z], y, w)
    found = calibre.calibration_slope(y, expit(given), **options)
    assert_allclose([found.slope, found.slope_se], [point[1], errors[1]], rtol=1e-4)


@pytest.mark.parametrize("method", [calibre.PlattCalibrator, calibre.BetaCalibrator])
def test_the_unit_of_the_logits_does_not_matter(method):
    y, z, _ = binary(20_000)
    point, _ = oracles.logistic([z], y)
    best = oracles.log_score(y, expit(point[0] + point[1] * z)).mean()
    for x in (1e3 * z, 1e6 * z, 1e9 * z, 1e12 * z):
        fitted = method(from_logits=True).fit(x, y).transform(x)
        assert_allclose(oracles.log_score(y, fitted).mean(), best, atol=1e-3)


@pytest.mark.parametrize(("n", "zeros"), [(10_000, 200), (10_000, 0), (500, 0)])
def test_an_intercept_alone_follows_logits_far_from_zero(n, zeros):
    y, z, _ = binary(n)
    x = np.where(np.arange(n) < zeros, 0, z + 3000)
    fitted = calibre.PlattCalibrator(from_logits=True, slope=1).fit(x, y).transform(x)
    assert_allclose(fitted.mean(), y.mean(), atol=1e-6)


@pytest.mark.parametrize(("n", "classes"), [(40_000, 3), (200, 2051)])
def test_temperature_with_masks_and_dropped_rows(n, classes):
    y, Z, rng = multiclass(n, classes)
    is_masked = (rng.random(Z.shape) < 0.2) & (np.arange(classes) != y[:, None])
    w, masked = rng.integers(0, 3, n), np.where(is_masked, -np.inf, Z)
    fitted = calibre.TemperatureScaler(from_logits=True, classes=range(classes))
    fitted.fit(np.where(w[:, None] > 0, masked, np.nan), y, sample_weight=calibre.counts(w))
    temperature = oracles.temperature(np.where(is_masked, -1e9, Z), y, w)
    assert_allclose(fitted.transform(masked), softmax(masked / temperature, axis=1), atol=1e-6)


def test_matrix_scaling_from_a_warm_start():
    y, Z, _ = multiclass(700, 17)
    fitted = calibre.MatrixScaler(from_logits=True).fit(Z, y)
    assert_allclose(fitted.transform(Z), oracles.affine_scaling(Z, y, "matrix"), atol=1e-3)


@pytest.fixture
def threads():
    before = calibre.get_num_threads()
    yield calibre.set_num_threads
    calibre.set_num_threads(before)


@pytest.mark.parametrize("n", [3001, 250_001], ids=["in strips", "in rounds"])
def test_columns_are_read_and_checked(n, threads):
    threads(2)
    rng = np.random.default_rng(0)
    P, y = rng.random((n, 17), np.float32), rng.integers(0, 17, n)
    P /= P.sum(axis=1, keepdims=True)
    fitted = calibre.classwise_decomposition(y, P)
    for k in (0, 16):
        expected = oracles.decomposition(1.0 * (y == k), P[:, k].astype(float), oracles.brier)
        assert_allclose(fitted[k]["miscalibration"], expected["miscalibration"], atol=1e-12)
    for row, column, change in [(n - 1, 16, np.nan), (n // 2, 0, 0.0502), (n - 2, 16, 0.0502)]:
        bad = P.copy()
        bad[row, column] += change
        with pytest.raises(ValueError, match=rf"\b{row}\b"):
            calibre.classwise_ece(y, bad)


@pytest.mark.parametrize("shape", ["continuous", "copies", "small ties"])
def test_folds_of_a_sifted_sample_favour_no_flexible_method(shape):
    rng = np.random.default_rng(0)
    levels = 20_000 if shape == "small ties" else 2**50
    p = expit(1.5 * ndtri((rng.integers(0, levels, 400_000) + 0.5) / levels) - 3)
    truth = expit(0.7 * logit(p) - 0.5)
    y = rng.random(len(p)) < truth
    if shape == "copies":
        p, y, truth = (np.tile(values[:100_000], 4) for values in (p, y, truth))
    fitted = calibre.AutoCalibrator().fit(p, y).transform(p)
    divergence = truth * np.log(truth / fitted) + (1 - truth) * np.log((1 - truth) / (1 - fitted))
    # In nats. A line's two parameters cost about 1, and an isotonic curve about 30.
    assert divergence.mean() * (100_000 if shape == "copies" else len(p)) < 8


def test_neither_threads_nor_the_order_of_rows_matter(threads):
    y, z, rng = binary(190_001, centre=-1)
    p, order = np.where(rng.random(len(z)) < 0.3, 0.25, expit(z)), rng.permutation(len(z))
    for method in (calibre.AutoCalibrator, calibre.SplineCalibrator, calibre.BetaCalibrator):
        fits = []
        for count, rows in [(1, ...), (2, ...), (2, order)]:
            threads(count)
            fits.append(method().fit(p[rows], y[rows]).transform(p[:500]))
        assert_array_equal(fits[1], fits[0])
        assert_allclose(fits[2], fits[0], atol=1e-7)


@pytest.mark.parametrize("design", ["rows", "counts", "sampling weights", "clusters"])
def test_a_resampled_mean_has_its_normal_interval(design):
    y, z, rng = binary(9001)
    loss, w, units, options = oracles.brier(y, expit(z)), np.ones(len(y)), np.arange(len(y)), {}
    if design == "counts":
        w = counts_with_a_gap(len(y), rng)
        options = {"sample_weight": calibre.counts(w)}
    if design == "sampling weights":
        w = rng.exponential(size=len(y))
        options = {"sample_weight": calibre.sampling_weights(w)}
    if design == "clusters":
        units = np.argsort(np.argsort(loss)) // 2
        options = {"groups": 7 * units}
    mean = np.average(loss, weights=w)
    totals = np.bincount(units, (np.sqrt(w) if design == "counts" else w) * (loss - mean))
    error = np.linalg.norm(totals) / w.sum()
    found = calibre.bootstrap_ci(calibre.brier_score, y, expit(z), n_resamples=3000, **options)
    ends = (np.array([found["lower"], found["upper"]]) - mean) / error
    assert_allclose(ends, [-1.96, 1.96], atol=0.2)


def test_the_slope_of_clustered_rows_has_the_sandwich_error():
    y, z, rng = binary(9001)
    w, groups = counts_with_a_gap(len(y), rng) * rng.random(len(y)), rng.integers(0, 400, len(y))
    point, _ = oracles.logistic([z], y, w)
    design = np.column_stack([np.ones(len(z)), z])
    q = expit(design @ point)
    levers = design @ np.linalg.inv(design.T * (w * q * (1 - q)) @ design)[1]
    error = np.linalg.norm(np.bincount(groups, w * (y - q) * levers)) * np.sqrt(400 / 399)
    p, weights = np.where(w > 0, expit(z), np.nan), calibre.sampling_weights(w)
    found = calibre.calibration_slope(y, p, sample_weight=weights, groups=groups)
    assert_allclose([found.slope, found.slope_se], [point[1], error], rtol=1e-6)


@pytest.mark.parametrize("method", [calibre.PlattCalibrator, calibre.BetaCalibrator])
@pytest.mark.parametrize("n", [500, 20_000])
def test_a_floor_does_not_drown_tiny_scores(method, n):
    y, z, _ = binary(n)
    plain = np.average(oracles.log_score(y, method().fit_transform(expit(z), y)))
    for scale in (1e-17, 1e-19, 1e-20, 1e-22, 1e-25):
        fitted = method().fit_transform(scale * expit(z), y)
        assert oracles.log_score(y, fitted).mean() < plain + 0.01
        assert len(np.unique(fitted)) > 0.9 * n
