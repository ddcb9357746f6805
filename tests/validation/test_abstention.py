"""The risk-coverage curve, its safe threshold, and what a fitted calibrator says of itself."""

import re

import calibre
import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import softmax


def answers(rng, rows):
    confidence = rng.beta(5, 1, rows)
    return rng.random(rows) < confidence, confidence


def test_the_curve_and_its_area_follow_their_definitions():
    right, confidence = answers(np.random.default_rng(0), 500)
    curve = calibre.risk_coverage(right, confidence)
    risks = np.cumsum(~right[np.argsort(-confidence)]) / np.arange(1, 501)
    assert curve.risk == approx(risks)
    assert curve.coverage == approx(np.arange(1, 501) / 500)
    assert curve.aurc == approx(risks.mean(), abs=1e-3)
    assert curve.plot().lines[0].get_ydata()[-1] == approx(risks[-1])


def test_ties_are_answered_together_in_any_order_or_as_counts():
    right, confidence = answers(np.random.default_rng(0), 3000)
    order, stated = np.argsort(right), confidence.round(1)
    cells, sizes = np.unique(np.c_[right, stated], axis=0, return_counts=True)
    first, *others = (
        calibre.risk_coverage(right, stated),
        calibre.risk_coverage(right[order], stated[order]),
        calibre.risk_coverage(*cells.T, sample_weight=calibre.counts(sizes)),
    )
    assert first.risk == approx([1 - right[stated >= one].mean() for one in first.confidences])
    for curve in others:
        assert (curve.aurc, curve.threshold(0.1)) == approx((first.aurc, first.threshold(0.1)))


def overshoot_and_share(rng, right, confidence, rows, max_risk):
    """Over samples from a population: how often the risk is too high, and the share of the best
    coverage."""
    whole = calibre.risk_coverage(right, confidence)
    best, found = whole.coverage[whole.risk <= max_risk].max(), []
    for _ in range(200):
        taken = rng.integers(0, len(right), rows)
        sample = calibre.risk_coverage(right[taken], confidence[taken])
        answered = confidence >= sample.threshold(max_risk)
        found.append((np.sum(~right[answered]) > max_risk * answered.sum(), answered.mean() / best))
    return np.mean(found, axis=0)


@pytest.mark.parametrize("rows", [200, 2000])
@pytest.mark.parametrize("decimals", [2, 12])
def test_the_threshold_is_safe_and_not_needlessly_high(rows, decimals):
    rng = np.random.default_rng(0)
    right, confidence = answers(rng, 50_000)
    overshoot, share = overshoot_and_share(rng, right, confidence.round(decimals), rows, 0.1)
    assert overshoot <= 0.05
    assert share > (0.8 if rows == 2000 else 0.2)


@pytest.mark.parametrize(("name", "max_risk"), [("cifar10", 0.02), ("cifar100", 0.15)])
def test_the_threshold_on_real_logits(real_data, name, max_risk):
    data = real_data(f"{name}_resnet20")
    P = softmax(data["logits"].astype(float), axis=1)
    right, rng = P.argmax(axis=1) == data["y"], np.random.default_rng(0)
    overshoot, share = overshoot_and_share(rng, right, P.max(axis=1), 2000, max_risk)
    assert overshoot <= 0.05
    assert share > 0.85


def test_no_threshold_is_safe_on_too_few_or_on_dependent_rows():
    right, confidence = answers(np.random.default_rng(0), 500)
    assert calibre.risk_coverage(right[:20], confidence[:20]).threshold(0.05) == np.inf
    weights = calibre.sampling_weights(1 + confidence)
    for design in ({"groups": np.arange(500) // 5}, {"sample_weight": weights}):
        with pytest.raises(calibre.InputError, match="independent"):
            calibre.risk_coverage(right, confidence, **design).threshold(0.2)


def test_the_area_has_an_interval_of_the_right_width():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        logits = rng.normal(0, 2, (600, 4))
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        area = calibre.evaluate(y, logits, metrics=["aurc"], from_logits=True)
        found.append([area[name][0] for name in ("value", "lower", "upper")])
    assert found[-1][0] == approx(calibre.risk_coverage(y, logits, from_logits=True).aurc)
    value, lower, upper = np.transpose(found)
    assert np.mean((lower < value.mean()) & (value.mean() < upper)) > 0.9
    assert np.mean(upper - lower) == approx(3.92 * value.std(), rel=0.15)


def test_a_calibrator_says_how_many_answers_it_changed():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, (6000, 4))
    y, logits = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1), truth + np.eye(4)[0] * 3
    fitted = calibre.AutoCalibrator(from_logits=True).fit(logits, y)
    before, after = logits.argmax(axis=1), fitted.transform(logits).argmax(axis=1)
    expected = [np.mean(before != after), np.mean(before == y), np.mean(after == y)]
    changes = calibre.from_json(fitted.to_json()).class_changes_
    names = "share", "accuracy_before", "accuracy_after"
    assert [changes[name] for name in names] == approx(expected, abs=0.01)
    assert f"{changes['share']:.1%} of held-out rows" in str(fitted)
    kept = calibre.AutoCalibrator(from_logits=True, preserve="argmax").fit(logits, y)
    assert kept.class_changes_["share"] == 0


def test_flatten_gives_each_rows_sequence():
    labels, logits = np.array([[0, 1, -100], [1, -100, -100], [0, 0, 1]]), np.zeros((3, 3, 2))
    for ignore, expected in [(-100, [0, 0, 1, 2, 2, 2]), (None, np.arange(9) // 3)]:
        *_, groups = calibre.flatten(
            labels, logits, class_axis=-1, ignore=ignore, return_groups=True
        )
        assert np.array_equal(groups, expected)


def test_a_threshold_on_saturated_logits_holds_in_single_precision():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 8, (20_000, 4))
    y, logits = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1), np.float32(8 * truth)
    curve = calibre.risk_coverage(y, logits, from_logits=True)
    assert curve.threshold(0.01) == np.inf
    answered = softmax(logits, axis=1).max(axis=1) >= np.float32(curve.threshold(0.03))
    assert 0.02 < np.mean((logits.argmax(axis=1) != y)[answered]) < 0.03


def test_a_scaler_prints_the_numbers_that_it_applies():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, (20_000, 3))
    y, logits = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1), truth / 2 + [3, 0, 0]
    words = str(calibre.VectorScaler(from_logits=True).fit(logits, y))
    assert [*map(float, re.findall(r"\d\.\d+", words)[:3])] == approx([2] * 3, abs=0.3)
    assert "Temperature 0.495" in str(calibre.TemperatureScaler(from_logits=True).fit(truth / 2, y))
    assert "Temperature" not in str(calibre.PerClassCalibrator(from_logits=True).fit(logits, y))
