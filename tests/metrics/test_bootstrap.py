"""Bootstrap intervals: what is resampled, and how draws become an interval."""

from functools import partial

import calibre
import numpy as np
import pandas as pd
import pytest
from catalogue import numbers
from pytest import approx  # noqa: PT013
from samples import binary, multiclass
from scipy import stats

METRICS = [
    calibre.brier_score,
    partial(calibre.log_loss, eps=0.05),
    calibre.mean_calibration_error,
    partial(calibre.expected_calibration_error, n_bins=4),
    partial(calibre.root_mean_squared_calibration_error, strategy="quantile"),
    partial(calibre.plugin_calibration_error, n_bins=7, norm=3),
    calibre.debiased_calibration_error,
    partial(calibre.debiased_calibration_error, squared=True),
    calibre.smooth_calibration_error,
    partial(calibre.smooth_calibration_error, bandwidth=0.2),
]


def squared_error(y, p):
    return np.mean((y - p) ** 2)


@pytest.mark.parametrize("scale", [1, 0.4])
@pytest.mark.parametrize("metric", METRICS)
def test_the_estimate_is_the_metric_and_lies_inside(metric, scale):
    y, p = binary(400, 0, scale)
    for scores in (p, np.column_stack([1 - p, p]) * 0.97):
        found = calibre.bootstrap_ci(metric, y, scores, n_resamples=100)
        assert found["estimate"] == approx(metric(y, scores), abs=1e-12)
        assert found["lower"] <= found["estimate"] <= found["upper"]
    assert calibre.bootstrap_ci(metric, y, scores, n_resamples=100) == found
    assert calibre.bootstrap_ci(metric, y, scores, n_resamples=100, random_state=1) != found


@pytest.mark.parametrize("method", ["bca", "basic", "percentile"])
@pytest.mark.parametrize("metric", [calibre.brier_score, squared_error])
def test_intervals_match_scipy(metric, method):
    # Rare events skew the losses, which tells the methods apart.
    y, p = binary(60, 0, 0.3, -3)
    p = p / 10
    expected = stats.bootstrap(
        [(y - p) ** 2], np.mean, n_resamples=20_000, confidence_level=0.8, method=method, rng=0
    )
    found = calibre.bootstrap_ci(metric, y, p, level=0.8, method=method, n_resamples=10_000)
    ends = found["lower"], found["upper"]
    assert ends == approx(expected.confidence_interval, abs=0.12 * expected.standard_error)


def test_your_own_metric_gets_zeros_and_ones():
    y, p = binary(50)
    interval = partial(calibre.bootstrap_ci, n_resamples=20)
    expected = interval(squared_error, y, p)
    assert interval(squared_error, 2 * y - 1, p) == expected
    assert interval(squared_error, y + 1, p, pos_label=2) == expected
    P, words = np.column_stack([1 - p, p]), np.array(["a", "b"])[y]
    assert interval(lambda y, P: squared_error(y, P[:, 1]), words, P, pos_label="b") == expected


def test_a_resample_that_lacks_a_class_keeps_the_columns():
    y, P = multiclass(30, 3)
    y, names = np.append(y[1:] % 2, 2), ["dog", "cat", "bird"]
    interval, words = partial(calibre.bootstrap_ci, n_resamples=30), np.array(names)[y]
    expected = numbers(interval(calibre.log_loss, y, P))
    for found in [
        interval(calibre.log_loss, y + 10, P),
        interval(calibre.log_loss, words, pd.DataFrame(P, columns=names)),
        interval(partial(calibre.log_loss, classes=names), words, P),
    ]:
        assert numbers(found) == approx(expected)
    own = partial(interval, lambda y, P: -np.log(P[np.arange(len(y)), y]).mean())
    assert own(y + 10, P) == own(y, P)


@pytest.mark.parametrize(
    "metric",
    [calibre.maximum_calibration_error, calibre.sweep_calibration_error, calibre.top_label_ece],
)
def test_errors_without_a_sound_interval_are_refused(metric):
    with pytest.raises(ValueError, match="calibration_test"):
        calibre.bootstrap_ci(metric, *binary(50))


def test_a_wrapped_calibration_error_draws_a_warning():
    with pytest.warns(UserWarning, match="upward"):
        calibre.bootstrap_ci(
            lambda y, p: calibre.expected_calibration_error(y, p), *binary(500), n_resamples=100
        )


@pytest.mark.parametrize("value", [np.nan, np.inf, "1", None, np.ones(2)])
def test_a_metric_must_give_one_finite_number(value):
    with pytest.raises(ValueError, match="metric"):
        calibre.bootstrap_ci(lambda y, p: value, *binary(20), n_resamples=5)
