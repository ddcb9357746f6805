"""Tests, bands, intervals and advice are wrong no more often than they claim."""

import calibre
import pytest
import simulations
from samples import binary, multiclass


@pytest.mark.parametrize("kind", ["spread", "uniform", "rare"])
def test_the_size_of_the_default_test(kind):
    assert 0.03 <= simulations.rejection_rate("bridge", kind, 1000, 2000) <= 0.07


@pytest.mark.parametrize("kind", ["spread", "tied"])
@pytest.mark.parametrize("method", ["bridge", "spiegelhalter", "ks", "kuiper", "hosmer-lemeshow"])
def test_no_test_rejects_too_often(method, kind):
    assert 0.005 <= simulations.rejection_rate(method, kind, 1000, 1000) <= 0.07


@pytest.mark.parametrize("distortion", [{"shift": 0.25}, {"shift": -0.25}, {"scale": 0.75}])
def test_the_power_of_the_default_test(distortion):
    assert simulations.rejection_rate("bridge", "spread", 1000, 300, **distortion) > 0.6


#: For each kind of forecast, the most that a band's width may average over the ranks.
WIDEST_BANDS = {
    ("consistency", 1): {"uniform": 0.12, "rare": 0.21, "tied": 0.2},
    ("confidence", 1): {"uniform": 0.23, "rare": 0.26, "tied": 0.25},
    ("confidence", 0.5): {"uniform": 0.33, "rare": 0.34, "tied": 0.28},
}
#: The same for an interval, at each of the three distortions.
WIDEST_INTERVALS = {
    "expected": (0.13, 0.14, 0.18),
    "mean": (0.08, 0.09, 0.13),
    "plugin": (0.19, 0.21, 0.26),
    "debiased": (0.19, 0.21, 0.26),
    "smooth": (0.11, 0.12, 0.13),
}


@pytest.mark.parametrize("kind", ["uniform", "rare", "tied"])
@pytest.mark.parametrize(("band", "scale"), WIDEST_BANDS)
def test_bands_are_narrow_and_cover_pointwise_into_the_tails(band, scale, kind):
    coverage, widths = simulations.band_coverage(band, kind, 300, 400, scale=scale)
    assert coverage.min() >= 0.85
    assert widths.mean() <= WIDEST_BANDS[band, scale][kind]


@pytest.mark.parametrize(("index", "scale"), list(enumerate([1, 0.85, 0.4])))
@pytest.mark.parametrize("name", simulations.ERRORS)
def test_intervals_are_narrow_and_cover_the_true_error(name, index, scale):
    coverage, width = simulations.interval_coverage(name, "spread", 300, 100, scale, scale - 1)
    assert coverage >= 0.9
    assert width <= WIDEST_INTERVALS[name][index]


@pytest.mark.parametrize("n", [30, 1000])
@pytest.mark.parametrize("kind", ["spread", "rare", "tied", 3, 20])
def test_the_report_seldom_raises_a_false_alarm(kind, n):
    assert simulations.alarm_rate(kind, n, 100 if kind in (3, 20) else 300) <= 0.03


@pytest.mark.parametrize(
    ("distortion", "cause"),
    [
        ({"shift": -0.6}, "too high"),
        ({"shift": 0.6}, "too low"),
        ({"scale": 0.6}, "overconfident"),
        ({"scale": 1.7}, "underconfident"),
    ],
)
def test_the_report_names_the_cause(distortion, cause):
    report = calibre.calibration_report(*binary(3000, **distortion))
    assert report.is_miscalibrated
    causes = ["too high", "too low", "overconfident", "underconfident"]
    assert [text for text in causes if text in report.finding] == [cause]


def test_the_report_of_classes_passes_on_the_advice_and_escapes_names():
    y, P = multiclass(3000, 3, power=2)
    names = ["<b>", "$x$", "c"]
    report = calibre.calibration_report([names[label] for label in y], P, classes=names)
    assert (report.is_miscalibrated, report.recommendation) == (True, "temperature")
    assert report.brier_score == pytest.approx(calibre.brier_score(y, P))
    assert report.advice.startswith("Fit AutoCalibrator")
    assert 0.02 < report.gain < report.log_loss
    assert "<b>" not in report._repr_html_()


@pytest.mark.parametrize("design", simulations.DESIGNS)
def test_the_profile_gives_the_right_advice(design):
    assert simulations.right_advice(design, 10) >= 0.9


def test_the_profile_says_when_there_is_too_little_data():
    assert "too little" in calibre.miscalibration_profile(*multiclass(40))["interpretation"]
    assert "too little" not in calibre.miscalibration_profile(*multiclass(4000))["interpretation"]
