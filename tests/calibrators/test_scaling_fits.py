"""Parametric calibrators against general optimisers, on both sides of their warm starts."""

import calibre
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import PROBABILITIES, binary, multiclass, normalised, outcomes
from scipy.interpolate import BSpline
from scipy.special import expit, logit, softmax


def weights_for(n, weighted):
    weights = np.random.default_rng(n).uniform(1, 4, n)
    return weights / weights.mean() if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n", "classes", "power"),
    [(50, 2, 3), (50, 3, 0.4), (2399, 5, 2), (2401, 5, 0.1), (3000, 40, 1.5), (70_000, 3, 2)],
)
def test_temperature(n, classes, power, weighted):
    y, P = multiclass(n, classes, power=power, concentration=1.5)
    w, logits = weights_for(n, weighted), np.log(P)
    expected = oracles.temperature(logits, y, w)
    offsets = np.random.default_rng(0).normal(0, 100, (n, 1))
    inputs = [(P, False), (logits + offsets, True)]
    if classes == 2:
        inputs += [(P[:, 1], False), (logits[:, 1] - logits[:, 0], True)]
    for X, from_logits in inputs:
        scaler = calibre.TemperatureScaler(from_logits=from_logits).fit(X, y, w)
        assert scaler.temperature_ == pytest.approx(expected, rel=1e-6)
        Q = softmax(logits / scaler.temperature_, axis=1)
        assert_allclose(scaler.transform(X), Q if X.ndim == 2 else Q[:, 1], rtol=1e-9)


@pytest.mark.parametrize("n", [300, 5000, 70_000])
@pytest.mark.parametrize("flaw", ["sorted", "one gross error", "one heavy row", "few errors"])
def test_temperature_where_a_subsample_misleads(flaw, n):
    y, P = multiclass(n, 3, power=2)
    logits, w = np.log(P), np.ones(n)
    if flaw == "sorted":
        order = np.argsort(logits[np.arange(n), y])
        y, logits = y[order], logits[order]
    elif flaw == "one gross error":
        logits[7, y[7]] = -30
    elif flaw == "one heavy row":
        w[7], y[7] = n / 20, logits[7].argmin()
    else:
        y = logits.argmax(axis=1)
        y[7] = logits[7].argmin()
    scaler = calibre.TemperatureScaler(from_logits=True).fit(logits, y, w)
    assert scaler.temperature_ == pytest.approx(oracles.temperature(logits, y, w), rel=1e-6)


@pytest.mark.parametrize("n", [500, 70_000])
def test_exact_zeros_get_a_floor_and_the_best_temperature_for_it(n):
    y, P = multiclass(n, 4, power=2)
    P = normalised(P.round(1))
    scaler = calibre.TemperatureScaler().fit(P, y)
    assert 1e-300 <= scaler.floor_ <= 1e-2
    logits = np.log(P + scaler.floor_)
    assert scaler.temperature_ == pytest.approx(oracles.temperature(logits, y), rel=1e-6)
    assert_allclose(scaler.transform(P), softmax(logits / scaler.temperature_, axis=1), rtol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n", [40, 2401, 65_000, 66_000])
def test_platt_and_beta(n, weighted):
    (y, p), w = binary(n, 3, 0.6, -0.5), weights_for(n, weighted)
    point, _ = oracles.logistic([logit(p)], oracles.platt_targets(y, w), w, 0)
    for X, from_logits in [(p, False), (logit(p), True)]:
        platt = calibre.PlattCalibrator(from_logits=from_logits).fit(X, y, w)
        assert_allclose([platt.intercept_, platt.slope_], point, atol=1e-5)
        assert_allclose(platt.transform(X), expit(point[0] + point[1] * logit(p)), atol=1e-5)
    features = [np.log(p), -np.log1p(-p)]
    point, _ = oracles.logistic(features, y, w, 0)
    for X, from_logits in [(p, False), (logit(p), True)]:
        beta = calibre.BetaCalibrator(from_logits=from_logits).fit(X, y, w)
        assert_allclose([beta.intercept_, beta.a_, beta.b_], point, atol=1e-4)
        assert_allclose(beta.transform(X), expit(point[0] + point[1:] @ features), atol=1e-5)


def test_beta_holds_a_slope_at_zero():
    rng = np.random.default_rng(0)
    p = rng.random(3000)
    y = outcomes(rng, expit(1 + 2 * np.log(p) + 0.5 * np.log1p(-p)))
    beta = calibre.BetaCalibrator().fit(p, y)
    point, _ = oracles.logistic([np.log(p), -np.log1p(-p)], y, None, 0)
    assert beta.b_ == 0
    assert_allclose([beta.intercept_, beta.a_, beta.b_], point, atol=1e-5)


@pytest.mark.parametrize("n", [400, 70_000])
@pytest.mark.parametrize("kind", ["rare", "both tails", "zeros and ones", "five values"])
def test_platt_on_awkward_probabilities_and_soft_targets(kind, n):
    rng = np.random.default_rng(1)
    p = PROBABILITIES[kind](rng, n)
    for y in (outcomes(rng, 0.9 * p), 0.9 * p**2):
        platt = calibre.PlattCalibrator().fit(p, y)
        x = np.log(p + platt.floor_) - np.log(1 - p + platt.floor_)
        point, _ = oracles.logistic([x], oracles.platt_targets(y), None, 0)
        assert_allclose(platt.transform(p), expit(point[0] + point[1] * x), atol=1e-5)


@pytest.mark.parametrize("form", ["shared", "vector", "matrix"])
@pytest.mark.parametrize(
    ("n", "classes", "weighted"),
    [(60, 2, False), (200, 3, True), (2500, 9, False), (9000, 3, True)],
)
def test_vector_and_matrix_scaling(form, n, classes, weighted):
    y, P = multiclass(n, classes, power=np.linspace(0.7, 2, classes), concentration=1.5)
    w = weights_for(n, weighted)
    scaler = calibre.VectorScaler(shared_scale=form == "shared")
    scaler = calibre.MatrixScaler() if form == "matrix" else scaler
    expected = oracles.affine_scaling(np.log(P), y, form, w)
    assert_allclose(scaler.fit_transform(P, y, w), expected, atol=1e-3)
    size = n if w is None else w.sum()
    x = np.log((size * softmax(np.log(P) / scaler.temperature_, 1) + 1 / classes) / (size + 1))
    linear = x @ scaler.coef_.T if form == "matrix" else x * scaler.coef_
    assert_allclose(scaler.transform(P), softmax(linear + scaler.intercept_, 1), atol=1e-12)


@pytest.mark.parametrize("link", ["logit", "identity"])
@pytest.mark.parametrize(
    ("n", "degree", "knots", "alpha"),
    [
        (80, 3, "quantile", 0.1),
        (500, 1, "uniform", 1e-3),
        (3000, 5, "quantile", 1e-4),
        (70_000, 2, "uniform", 1e-2),
    ],
)
def test_spline(n, degree, knots, alpha, link):
    (y, p), w = binary(n, 2, 0.6, 0.3), np.arange(n) % 3 + 1
    options = {"degree": degree, "knots": knots, "alpha": alpha, "link": link}
    spline = calibre.SplineCalibrator(n_knots=6, **options).fit(p, y, w)
    inner = np.quantile(p.repeat(w), np.linspace(0, 1, 6))
    inner = inner if knots == "quantile" else np.linspace(p.min(), p.max(), 6)
    assert_allclose(spline.basis_.knots, inner, rtol=1e-9)
    steps, gaps = np.arange(1, degree + 1), np.diff(inner)
    padded = np.r_[inner[0] - gaps[0] * steps[::-1], inner, inner[-1] + gaps[-1] * steps]
    design = BSpline.design_matrix(p, padded, degree).toarray()[:, ::-1].cumsum(axis=1)[:, ::-1]
    assert_allclose(spline.basis_.design(p[:500]), design[:500, 1:], atol=1e-10)
    bends, design = np.diff(np.eye(design.shape[1])[1:], axis=0), design.copy()

    def objective(point):
        z, bend = design @ point, bends @ point
        if link == "logit":
            loss, slope = np.logaddexp(0, z) - y * z, expit(z) - y
        else:
            loss, slope = (z - y) ** 2, 2 * (z - y)
        gradient = (w * slope) @ design / w.sum() + 2 * alpha * bend @ bends
        return w @ loss / w.sum() + alpha * bend @ bend, gradient

    bounds = [(None, None)] + [(0, None)] * (design.shape[1] - 1)
    z = design @ oracles.minimize(objective, np.zeros(len(bounds)), bounds)
    assert_allclose(spline.transform(p), expit(z) if link == "logit" else z.clip(0, 1), atol=1e-4)


@pytest.mark.filterwarnings("ignore:the scores run against")
@pytest.mark.parametrize("n", [50, 4000])
@pytest.mark.parametrize("kind", PROBABILITIES)
def test_histogram(kind, n):
    rng = np.random.default_rng(n)
    p = PROBABILITIES[kind](rng, n)
    y, w = outcomes(rng, p), rng.integers(1, 4, n)
    for strategy, bins in [
        ("uniform", oracles.equal_width_bins(p, 10)),
        ("quantile", oracles.equal_mass_bins(p, 10, w)),
    ]:
        rates = oracles.bin_table(y, p, bins, w)[1][np.unique(bins, return_inverse=True)[1]]
        fitted = calibre.HistogramCalibrator(strategy=strategy).fit_transform(p, y, w)
        assert_allclose(fitted, (w.sum() * rates + 0.5) / (w.sum() + 1), atol=1e-12)


def test_adjust_prior_is_bayes_rule():
    _, P = multiclass(100, 3)
    old, new = np.array([0.2, 0.3, 0.5]), np.array([0.7, 0.2, 0.1])
    adjusted = calibre.adjust_prior(P, from_prior=old, to_prior=new)
    assert_allclose(adjusted, normalised(P * new / old), atol=1e-14)
    assert_array_equal(calibre.adjust_prior(P[0], from_prior=old, to_prior=new), adjusted[0])
    adjusted = calibre.adjust_prior(P[:, 0], from_prior=0.5, to_prior=0.1)
    assert_allclose(adjusted, expit(logit(P[:, 0]) + logit(0.1)), atol=1e-14)
    assert calibre.adjust_prior([0, 1, 0], from_prior=0.5, to_prior=0.1).tolist() == [0, 1, 0]
    assert calibre.adjust_prior(0.5, from_prior=0.5, to_prior=0.1) == pytest.approx(0.1)
