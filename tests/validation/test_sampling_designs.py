"""Error rates under sampling weights, clusters, grades and rare events, by seeded simulation."""

import calibre
import designs
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit


def samples(design, count, shift=0.0):
    rng = np.random.default_rng(0)
    return (design(rng, shift) for _ in range(count))


def rejections(design, count, shift=0.0, alpha=0.05, **options):
    tests = (
        calibre.calibration_test(y, p, **more, **options)
        for y, p, more in samples(design, count, shift)
    )
    return np.mean([test.p_value < alpha for test in tests])


@pytest.mark.parametrize("design", designs.ALL)
def test_the_default_test_has_its_size_and_power(design):
    # A few events with very uneven weights leave the test well under its level.
    assert (0 if design is designs.rare_survey else 0.02) <= rejections(design, 1500) <= 0.07
    assert rejections(design, 100, shift=1.2) > 0.85


@pytest.mark.parametrize("method", ["spiegelhalter", "ks", "kuiper", "hosmer-lemeshow"])
@pytest.mark.parametrize("design", [designs.downsampled, designs.survey, designs.clustered])
def test_the_other_tests_have_theirs(design, method):
    assert 0.01 <= rejections(design, 400, method=method) <= 0.085
    assert rejections(design, 40, shift=1.2, method=method) > 0.85


@pytest.mark.parametrize(
    ("design", "shift"), [(designs.plain, 0.2), (designs.rare, 0.7), (designs.graded, 0.35)]
)
def test_power_against_a_shift_is_near_that_of_the_total(design, shift):
    def of_total(y, p):
        return stats.binomtest(int(y.sum()), len(y), p.mean()).pvalue < 0.05

    exact = np.mean([of_total(y, p) for y, p, _ in samples(design, 400, shift)])
    assert rejections(design, 400, shift) > 0.8 * exact > 0.4


def test_hosmer_lemeshow_with_few_expected_events():
    def sparse(rng, shift):
        return *designs.drawn(rng, rng.uniform(0, 0.01, 1000), shift), {}

    assert rejections(sparse, 2000, alpha=0.01, method="hosmer-lemeshow") <= 0.015
    assert rejections(sparse, 100, 2.0, alpha=0.01, method="hosmer-lemeshow") > 0.9


@pytest.mark.parametrize("design", [one for one in designs.ALL if one is not designs.one_score])
def test_intervals_cover_and_are_no_wider_than_the_noise(design):
    rng, found = np.random.default_rng(1), []
    for y, p, more in samples(design, 600):
        rival = expit(logit(p) + rng.normal(0, 0.7, len(p)))
        differences = calibre.compare_forecasts(
            y, {"a": p, "b": rival}, reference="a", **more
        ).differences["b"]
        found.append(
            {
                **calibre.calibration_report(y, p, **more).estimates,
                **{f"{key} lead": one for key, one in differences.items()},
            }
        )
    for name in found[0]:
        value, lower, upper = np.array(
            [[one[name].value, one[name].lower, one[name].upper] for one in found]
        ).T
        truth = {"observed_expected": 1, "intercept": 0, "slope": 1}.get(name, np.nanmean(value))
        # A paired difference that a dozen rows decide is too skewed for a symmetric interval.
        is_skewed = "lead" in name and design in (
            designs.rare,
            designs.rare_survey,
            designs.heavily_downsampled,
        )
        least, most = (0.84, 0.995) if is_skewed else (0.91, 0.98)
        assert least <= np.mean((lower <= truth) & (truth <= upper)) <= most, name
        assert np.nanmean(upper - lower) < (6 if is_skewed else 5) * np.nanstd(value), name


@pytest.mark.parametrize("design", [designs.downsampled, designs.survey, designs.clustered])
def test_resampling_follows_the_design(design):
    task = {"task": calibre.DecisionTask(cost=0.1), "reference": "none", "n_resamples": 200}
    policies = {
        "none": calibre.DecisionPolicy(rule="none"),
        "model": calibre.DecisionPolicy(prediction="p"),
    }
    scores, leads, benefits, inside, squares = [], [], [], [], []
    for y, p, more in samples(design, 150):
        interval = calibre.bootstrap_ci(calibre.brier_score, y, p, n_resamples=200, **more)
        scores.append([interval[key] for key in ("estimate", "lower", "upper")])
        report = calibre.decision_report(y, {"p": p}, policies=policies, **task, **more)
        leads.append([report.differences["model"], *report.intervals["model"]])
        curve = calibre.decision_curve(y, p, thresholds=[0.1], **more)
        benefits.append(
            [part["model"][0] for part in (curve.net_benefit, curve.lower, curve.upper)]
        )
        band, smooth = (
            calibre.confidence_bands(y, p, n_resamples=100, **more),
            calibre.smooth_reliability(y, p, **more),
        )
        at = band["prediction_values"]
        inside.append(
            [
                np.mean((band["lower"] <= at) & (at <= band["upper"])),
                np.mean(
                    (smooth.lower <= smooth.predictions) & (smooth.predictions <= smooth.upper)
                ),
                np.median(band["upper"] - band["lower"]),
                np.median(smooth.upper - smooth.lower),
            ]
        )
        squares.append(calibre.debiased_calibration_error(y, p, squared=True, **more))
    for value, lower, upper in np.transpose([scores, leads, benefits], (0, 2, 1)):
        assert np.mean((lower <= value.mean()) & (value.mean() <= upper)) > 0.88
        assert np.mean(upper - lower) < 4.8 * value.std()
    assert (np.mean(inside, axis=0)[:2] > [0.85, 0.9]).all()
    assert (np.mean(inside, axis=0)[2:] < [0.35, 0.25]).all()
    assert abs(np.mean(squares)) < 3 * stats.sem(squares)


def test_a_metric_of_your_own_gets_the_weights_and_whole_clusters():
    y, p, more = designs.repeated(np.random.default_rng(0))
    more["sample_weight"] = 0.5 + y

    def own(y, p, sample_weight):
        return np.average((y - p) ** 2, weights=sample_weight)

    ours, theirs = (
        calibre.bootstrap_ci(metric, y, p, **more) for metric in (calibre.brier_score, own)
    )
    for key in "estimate", "lower", "upper":
        assert theirs[key] == pytest.approx(ours[key], rel=0.03)
