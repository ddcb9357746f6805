"""Small inputs of the kinds that calibration libraries get wrong, with the right answers."""

from functools import partial
from itertools import permutations

import calibre
import numpy as np
import pytest
from catalogue import CALIBRATORS, CLASS_CALIBRATORS, LOG_SCALE
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from samples import multiclass
from scipy.special import expit

#: Every way to an isotonic fit, as a function of scores, labels and weights that gives a curve.
ISOTONIC = {
    "calibrator": lambda x, y, w=None: calibre.IsotonicCalibrator().fit(x, y, w).transform,
    "relaxed": lambda x, y, w=None: calibre.RelaxedPAVACalibrator(0).fit(x, y, w).transform,
    "nearly": lambda x, y, w=None: calibre.NearlyIsotonicCalibrator(lam=1e9).fit(x, y, w).transform,
    "diagram": lambda x, y, w=None: calibre.corp_reliability(y, x, sample_weight=w).as_function(),
    "classwise": lambda x, y, w=None: calibre.classwise_reliability(y, x, sample_weight=w)[
        1
    ].as_function(),
}
each_isotonic = pytest.mark.parametrize("fit", ISOTONIC.values(), ids=ISOTONIC)
quiet = pytest.mark.filterwarnings("ignore::UserWarning")


@each_isotonic
def test_ties_are_pooled_in_every_row_order(fit):
    x, y = np.array([0.1, 0.2, 0.2, 0.2, 0.3]), np.array([0, 1, 1, 1, 0])
    for order in map(list, permutations(range(5))):
        assert fit(x[order], y[order])([0.1, 0.2, 0.3]) == approx([0, 0.75, 0.75])
        assert calibre.isotonic_regression(y[order], x[order]) == approx(0.75 * (x[order] > 0.1))


@each_isotonic
@pytest.mark.parametrize(
    ("x", "y", "w", "at", "expected"),
    [
        ([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1], [1, 0, 1, 1], [0.1, 0.2, 0.3, 0.4], [0, 0, 0, 1]),
        ([0, 2e-318, 5e-312, 0.5], [0, 0, 1, 1], None, [1e-313], [0.02]),
        ([1e-20, 1e-18, 1e-16], [0, 0, 1], None, [1e-20, 1e-18, 1e-16], [0, 0, 1]),
        ([0.3, 0.6], [0, 1], None, [0.61], [1]),
        ([-0.0, 0.0, 1.0], [0, 1, 1], None, [-0.0, 0.0], [0.5, 0.5]),
    ],
    ids=["zero weight", "subnormal gap", "tiny scores", "past the end", "signed zero"],
)
def test_isotonic_values(fit, x, y, w, at, expected):
    assert fit(x, y, w)(at) == approx(expected, abs=1e-6)


def test_regression_gives_a_row_of_zero_weight_the_fit_of_the_others():
    for x in ([1, 2, 3, 4], None):
        fitted = calibre.isotonic_regression([0, 1, 0, 1], x, sample_weight=[1, 0, 1, 1])
        assert fitted.tolist() == [0, 0, 0, 1]


def test_centered_staircase():
    fitted = calibre.CenteredIsotonicCalibrator().fit_transform(range(1, 7), [0, 1] * 3)
    assert fitted == approx([0, 0.2, 0.4, 0.6, 0.8, 1])


@pytest.mark.parametrize("weight", [1e-200, 1e300])
def test_the_scale_of_the_weights_does_not_matter(weight):
    x, y = np.arange(1, 7) / 10, [0, 1] * 3
    for fit in (ISOTONIC[name] for name in ("calibrator", "relaxed", "diagram", "classwise")):
        assert fit(x, y, [weight] * 6)(x) == approx(fit(x, y)(x))
    for make in (calibre.CenteredIsotonicCalibrator, calibre.TemperatureScaler):
        assert make().fit_transform(x, y, [weight] * 6) == approx(make().fit_transform(x, y))
    fitted = calibre.isotonic_regression(y, sample_weight=[weight] * 6)
    assert fitted == approx(calibre.isotonic_regression(y))


@quiet
@pytest.mark.parametrize("shape", ["zigzag", "ramps"])
def test_long_cascades_of_violations_finish(shape):
    # A quadratic solver would need hours.
    x = np.arange(1_000_000.0)
    y = (-x + 3 * (x % 2)) if shape == "zigzag" else x % 500_000
    fitted = calibre.isotonic_regression(y)
    assert np.all(np.diff(fitted) >= 0)
    assert fitted.mean() == approx(y.mean())
    for make in (calibre.IsotonicCalibrator, partial(calibre.NearlyIsotonicCalibrator, lam=1e20)):
        assert np.abs(make(clip_output=False).fit_transform(x, y) - fitted).max() < 1e-3


@quiet
def test_nearly_isotonic_with_equal_neighbours():
    fitted = calibre.NearlyIsotonicCalibrator(lam=0.5).fit_transform([1, 2, 3], [1, 0, 0])
    assert fitted == approx([0.5, 0.25, 0.25])


def test_increments_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match=r"min_increment.*cannot fit in \[0, 1\]"):
        calibre.RelaxedPAVACalibrator(0.001).fit(np.arange(2000), np.arange(2000) % 2)


def test_temperature_in_closed_form():
    y, expected = [1] * 8 + [0] * 2, 6 / np.log(4)
    for X, from_logits in [([[0, 6]] * 10, True), ([6] * 10, True), ([expit(6)] * 10, False)]:
        scaler = calibre.TemperatureScaler(from_logits=from_logits).fit(X, y)
        assert scaler.temperature_ == approx(expected, rel=1e-6)


def test_a_temperature_without_an_optimum_warns_and_keeps_the_classes():
    logits = [[2, 0], [0, 2]]
    with pytest.warns(UserWarning, match="."):
        scaler = calibre.TemperatureScaler(from_logits=True).fit(logits, [1, 0])
    assert scaler.temperature_ == approx(np.exp(10))
    assert scaler.transform(logits).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("row", [[0.5, 0.5], [0.25] * 4])
def test_rows_without_information_give_a_temperature_of_one(row):
    assert calibre.TemperatureScaler().fit([row] * 4, [0, 1, 1, 1]).temperature_ == 1


def test_a_large_temperature_is_found():
    y, P = multiclass(5000)
    scaler = calibre.TemperatureScaler(from_logits=True).fit(30 * np.log(P), y)
    assert scaler.temperature_ == approx(30, rel=0.06)


@quiet
@pytest.mark.parametrize("hits", [0, 51, 80, 99, 100])
@pytest.mark.parametrize(
    "make", [calibre.TemperatureScaler, partial(calibre.AutoCalibrator, preserve="argmax")]
)
def test_a_lead_of_one_float_survives(make, hits):
    y = np.arange(100) < hits
    scaler = make().fit([[0.1, 0.9]] * 100 + [[0.9, 0.1]] * 100, np.append(y, ~y))
    above = np.nextafter(0.5, 1)
    assert scaler.transform([[0.5, above], [above, 0.5]]).argmax(axis=1).tolist() == [1, 0]
    assert scaler.transform([0.5, above]).argmax() == 1


@pytest.mark.parametrize("scale", [1e12, 1e-12])
def test_platt_does_not_depend_on_the_scale_of_margins(scale):
    margins, y = np.array([-3, -1, 1, 3]), [0, 1, 0, 1]
    platt = calibre.PlattCalibrator(from_logits=True)
    assert platt.fit_transform(margins * scale, y) == approx(platt.fit_transform(margins, y))


@pytest.mark.parametrize("name", LOG_SCALE)
def test_calibrated_probabilities_are_left_nearly_alone(name):
    p = np.repeat([0.01, 0.1, 0.5], 1000)
    y = np.tile(np.arange(1000), 3) < 1000 * p
    assert CALIBRATORS[name]().fit_transform(p, y) == approx(p, abs=0.003)


@quiet
@pytest.mark.parametrize("name", CALIBRATORS)
def test_separable_classes_give_rising_probabilities(name):
    fitted = CALIBRATORS[name]().fit([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1])
    q = fitted.transform(np.linspace(0, 1, 11))
    assert 0 <= q.min() < 0.5 < q.max() <= 1
    assert np.all(np.diff(q) >= 0)


@pytest.mark.parametrize("name", CALIBRATORS)
def test_scores_that_run_against_the_labels_draw_a_warning(name):
    rng = np.random.default_rng(0)
    p = np.sort(rng.random(400))
    with pytest.warns(UserWarning, match="column"):
        q = CALIBRATORS[name]().fit_transform(p, rng.random(400) > p)
    # These maps are not monotone by definition.
    if name not in ("histogram", "nearly", "nearly-cv"):
        assert np.all(np.diff(q) >= -1e-12)


@pytest.mark.parametrize("name", CALIBRATORS)
def test_a_binary_fit_needs_both_classes(name):
    for y, w in [([1, 1, 1], None), ([0, 0, 0], None), ([0, 1, 1], [0, 1, 1])]:
        with pytest.raises(ValueError, match="one class"):
            CALIBRATORS[name]().fit([0.2, 0.5, 0.7], y, w)


@quiet
@pytest.mark.parametrize("name", CLASS_CALIBRATORS)
def test_an_unseen_class_keeps_its_column(name):
    P = [[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.5, 0.1, 0.4], [0.1, 0.2, 0.7]]
    Q = CALIBRATORS[name]().fit_transform(P, [0, 0, 2, 2])
    assert Q.shape == (4, 3)
    assert Q.min() > 0


@pytest.mark.parametrize("smoothing", [False, True])
def test_a_row_that_every_curve_maps_to_zero(smoothing):
    P = np.where(np.eye(3), 0.6, 0.0) + np.roll(np.eye(3), 1, axis=1) * 0.4
    fitted = calibre.PerClassCalibrator(smoothing=smoothing).fit(P, [0, 1, 2])
    assert_allclose(fitted.transform([[0.3, 0.3, 0.4]]), 1 / 3)


@pytest.mark.parametrize("copies", [1, 3, 1000])
@pytest.mark.parametrize(
    ("p", "y", "ece", "mce"),
    [
        ([0.92, 0.94, 1], [1, 1, 0], 0.286667, 0.286667),
        ([0, 0, 0.5, 0.5], [1, 0, 1, 0], 0.25, 0.5),
        ([0.1, 0.4], [1, 0], 0.65, 0.9),
        ([0.25, 0.3], [1, 0], 0.525, 0.75),
    ],
)
def test_equal_width_errors(p, y, ece, mce, copies):
    p, y = p * copies, y * copies
    assert calibre.expected_calibration_error(y, p) == approx(ece, abs=1e-6)
    assert calibre.maximum_calibration_error(y, p) == approx(mce, abs=1e-6)
    rates, means, counts = calibre.calibration_curve(y, p)
    assert np.average(abs(rates - means), weights=counts) == approx(ece, abs=1e-6)


def test_one_tie_is_one_equal_mass_bin():
    y, p, options = [1, 0, 0, 0], [0.8] * 4, {"n_bins": 10}
    assert calibre.calibration_curve(y, p, strategy="quantile")[2].tolist() == [4]
    assert calibre.plugin_calibration_error(y, p, **options) == approx(0.55)
    assert calibre.root_mean_squared_calibration_error(y, p, strategy="quantile") == approx(0.55)
    assert calibre.top_label_ece(y, p, estimator="plugin", **options) == approx(0.55)
    assert calibre.classwise_ece(y, p, estimator="plugin", **options) == approx(0.55)


def test_a_heavy_tie_does_not_swallow_the_rows_below_it():
    y, p = [1] * 950 + [0] * 50, np.append(np.linspace(0.01, 0.3, 60), np.ones(940))
    assert calibre.debiased_calibration_error(y, p) == approx(0.213, abs=0.001)
    assert calibre.calibration_report(y, p).debiased_calibration_error == approx(0.213, abs=0.001)
    assert calibre.classwise_ece(y, p) == approx(0.213, abs=0.001)


def test_bins_of_one_row_are_not_scored_as_zero():
    y, p = [0] * 15, np.linspace(0.9, 0.99, 15)
    assert calibre.debiased_calibration_error(y, p) > 0.9
    assert calibre.calibration_report(y, p).debiased_calibration_error > 0.9
    assert min(calibre.top_label_ece(y, p), calibre.classwise_ece(y, p)) > 0.9


def test_the_sweep_of_forecasts_that_are_always_wrong():
    y, p = [1, 0] * 50, [0.01, 0.99] * 50
    assert calibre.sweep_calibration_error(y, p) == approx(0.99)
    assert calibre.calibration_report(y, p).sweep_calibration_error == approx(0.99)
    for error in (calibre.top_label_ece, calibre.classwise_ece):
        assert error(y, p, estimator="sweep") == approx(0.99)


@pytest.mark.parametrize("n", [30, 150, 3000, 90_000])
def test_rounded_sums_of_weights_do_not_move_a_bin(n):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 2, n), rng.random(n)
    weighted = calibre.plugin_calibration_error(y, p, sample_weight=np.full(n, 0.1))
    assert weighted == approx(calibre.plugin_calibration_error(y, p), abs=1e-12)


def test_smooth_error_gives_exact_zeros_their_whole_weight():
    y, p = [0] * 9200 + [1] * 800, [0] * 9000 + [0.5] * 1000
    assert calibre.smooth_calibration_error(y, p) == approx(0.03, abs=1e-4)
    assert calibre.calibration_report(y, p).smooth_calibration_error == approx(0.03, abs=1e-4)


def test_a_band_keeps_its_width_without_events():
    p = np.linspace(0.01, 0.1, 30)
    assert calibre.confidence_bands([0] * 30, p)["upper"].min() > 0
    assert calibre.confidence_bands([1] * 30, 1 - p)["lower"].max() < 1


def test_scores_do_not_guess_from_the_labels_that_occur():
    assert calibre.brier_score([1, 1], [0.9, 0.7]) == approx(0.05)
    assert calibre.score_decomposition([1, 1], [0.9, 0.7])["mean_score"] == approx(0.05)
    assert calibre.brier_score([-1, -1], [0.1, 0.3]) == approx(0.05)
    loss = calibre.log_loss(["spam"], [[0.9, 0.1]], classes=["spam", "ham"])
    assert loss == approx(0.105361, abs=1e-6)


def test_a_float32_one_has_a_finite_log_loss():
    p = np.array([1, 0.25], np.float32)
    assert calibre.log_loss([1, 0], p) == approx(0.143841, abs=1e-6)
    parts = calibre.score_decomposition([1, 0], p, score="log")
    assert parts["mean_score"] == approx(0.143841, abs=1e-6)


def test_sums_of_float32_do_not_stall():
    p, y = np.full(20_000_000, 0.7, np.float32), np.ones(20_000_000, bool)
    gap = 1 - float(p[0])
    assert calibre.expected_calibration_error(y, p) == approx(gap, abs=1e-9)
    assert calibre.mean_calibration_error(y, p) == approx(gap, abs=1e-9)
    assert calibre.brier_score(y, p) == approx(gap**2, abs=1e-9)
