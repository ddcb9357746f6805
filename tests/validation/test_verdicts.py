"""Verdicts, advice and pages on samples that are easy to misjudge."""

import json
import pickle

import calibre
import numpy as np
import pytest
from random_designs import Design, textbook_p_value
from scipy.special import expit, logit


def drawn(n, shift=0.0, slope=1.0, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(-1.5, 1.2, n)
    return (rng.random(n) < expit(shift + slope * z)).astype(int), expit(z)


def p_value(y, p, more):
    if "sample_weight" in more:
        more = more | {"sample_weight": calibre.sampling_weights(more["sample_weight"])}
    return calibre.calibration_test(y, p, **more).p_value


@pytest.mark.parametrize("seed", range(8))
def test_size_and_power_on_designs_drawn_at_random(seed):
    design, rng = Design.drawn(seed), np.random.default_rng(0)
    assert np.mean([p_value(*design.sample(rng)) < 0.05 for _ in range(300)]) <= 0.08
    shifted = [design.sample(rng, shift=0.8) for _ in range(100)]
    ours = sum(p_value(*one) < 0.05 for one in shifted)
    assert ours >= 0.85 * sum(textbook_p_value(y, p, **more) < 0.05 for y, p, more in shifted) - 2


def test_a_large_fault_in_ten_groups_is_found():
    report = calibre.calibration_report(*drawn(30_000, shift=2), groups=np.arange(30_000) % 10)
    assert (report.verdict, report.faults) == ("miscalibrated", ("too_low",))
    assert "in 10 groups" in report.design


def test_one_group_is_undecided_and_says_why():
    y, p = drawn(2000, shift=1)
    report = calibre.calibration_report(y, p, groups=np.zeros(2000))
    assert np.isnan(report.p_value)
    assert (report.verdict, report.faults) == ("undecided", ())
    assert "one group" in report.finding
    site = np.arange(2000) % 10
    table = calibre.calibration_table(y, p, by=site, groups=site)
    assert np.isnan([table["adjusted_p_value"], table["binomial_p_value"]]).all()
    assert "one cluster" in str(table)


def test_both_sides_of_a_game_count_once():
    won = np.arange(100) < 80
    y, p, game = np.r_[won, ~won], np.repeat([0.8, 0.2], 100), np.tile(np.arange(100), 2)
    assert calibre.calibration_test(y, p, groups=game).p_value == pytest.approx(1)
    y, p = drawn(3000, slope=0.7)
    both = np.r_[y, 1 - y], np.r_[p, 1 - p]
    assert calibre.calibration_test(*both, groups=np.tile(np.arange(3000), 2)).p_value < 1e-6


def test_events_at_a_forecast_of_zero_reject():
    y, p = drawn(200_000)
    y[:20], p[:20] = 1, 0
    assert calibre.calibration_report(y, p).verdict == "miscalibrated"


def test_a_class_that_was_all_but_ruled_out_is_named():
    rng, names = np.random.default_rng(0), list("abcdefghij")
    P = np.c_[rng.dirichlet(np.ones(9), 11_000) * (1 - 1e-6), np.full(11_000, 1e-6)]
    y = (rng.random((11_000, 1)) > P.cumsum(axis=1)).sum(axis=1)
    y[:55] = 9
    labels = np.array(names)[y]
    for report in (
        calibre.calibration_report(labels, P, classes=names),
        calibre.ScoreSummary(classes=names).update(labels, P).report(),
    ):
        assert report.verdict == "miscalibrated"
        assert "'j'" in report.finding
        assert "55 events" in report.finding
    top = calibre.ScoreSummary(top_label=True).update(y, P).report()
    assert "Only the top label" in top.finding


def test_strata_of_cases_and_controls_narrow_the_interval():
    y, p = drawn(20_000)
    rows = np.r_[np.flatnonzero(y)[:300], np.flatnonzero(1 - y)[:300]]
    weights = calibre.sampling_weights(np.where(y[rows], y.mean(), 1 - y.mean()))
    plain, stratified = (
        calibre.calibration_report(y[rows], p[rows], sample_weight=weights, strata=strata)
        for strata in (None, y[rows])
    )
    one, other = (report.estimates["observed_expected"] for report in (plain, stratified))
    assert other.upper - other.lower < 0.75 * (one.upper - one.lower)
    assert stratified.design.startswith("600 rows with 300 events, with sampling weights")
    assert stratified.design.endswith("in 2 strata")


def test_the_tolerance_decides_between_calibrated_and_undecided():
    y, p = drawn(20_000)
    assert calibre.calibration_report(y, p).verdict == "calibrated"
    assert calibre.calibration_report(y, p, tolerance=0.01).verdict == "undecided"
    with pytest.raises(ValueError, match="tolerance"):
        calibre.calibration_report(y, p, tolerance=1)


def test_the_words_and_the_figures_agree():
    rng = np.random.default_rng(0)
    for seed in range(150):
        y, p = drawn(int(rng.integers(200, 4000)), rng.normal(0, 0.15), rng.normal(1, 0.1), seed)
        report = calibre.calibration_report(y, p)
        intercept, slope = report.estimates["intercept"], report.estimates["slope"]
        shown = {
            "too_low": intercept.lower > 0,
            "too_high": intercept.upper < 0,
            "underconfident": slope.lower > 1,
            "overconfident": slope.upper < 1,
        }
        assert all(shown[fault] for fault in report.faults)
        assert not (any(shown.values()) and "no fault" in report.finding)
        assert not (report.faults and report.verdict == "calibrated")


def test_the_advice_gives_the_gain_and_knows_when_to_stop():
    y, p = drawn(50_000, slope=0.5)
    report = calibre.calibration_report(y, p)
    saved = calibre.log_loss(y, p) - calibre.log_loss(y, expit(0.5 * logit(p)))
    assert report.gain == pytest.approx(saved, rel=0.05)
    assert report.advice.startswith("Fit AutoCalibrator")
    slight = calibre.calibration_report(*drawn(400_000, shift=0.04))
    assert slight.is_miscalibrated
    assert "too little to chase" in slight.advice


def test_a_pooled_figure_finds_the_sites_mean_and_spread():
    shifts = np.random.default_rng(1).normal(0.3, 0.4, 60)
    y, p = np.concatenate([drawn(2000, one, seed=seed) for seed, one in enumerate(shifts)], axis=1)
    table = calibre.calibration_table(y, p, by=np.repeat(np.arange(60), 2000))
    pooled = table.pooled("intercept")
    assert (pooled.value, pooled.tau) == pytest.approx(
        (shifts.mean(), shifts.std(ddof=1)), abs=0.02
    )
    assert pooled.upper - pooled.lower == pytest.approx(4 * pooled.tau / 60**0.5, rel=0.05)
    assert pooled.prediction_upper - pooled.value == pytest.approx(2.02 * pooled.tau, rel=0.02)
    assert table.pooled("auc").value == pytest.approx(table["auc"].mean(), abs=0.005)
    with pytest.raises(ValueError, match="by class"):
        calibre.calibration_table(y, p, by="class").pooled()


def test_the_page_holds_the_whole_validation_and_no_rows(tmp_path):
    y, p = drawn(30_000, shift=0.4)
    report, path = calibre.calibration_report(y, p), tmp_path / "page.html"
    report.save(path, title="<b>Sepsis</b>", by=np.array(["<i>", "b", "c"])[np.arange(30_000) % 3])
    page = path.read_text(encoding="utf-8")
    for part in (
        "&lt;b&gt;Sepsis",
        "&lt;i&gt;",
        calibre.__version__,
        "ECE",
        "ICI",
        "Pooled",
        "Design:",
    ):
        assert part in page
    assert page.count("<svg") == 3
    assert "<svg" in report._repr_html_()
    assert len(pickle.dumps(report)) < p.nbytes
    with pytest.raises(ValueError, match="needs the rows"):
        pickle.loads(pickle.dumps(report)).save(path, by=y)
    p /= 2
    with pytest.raises(ValueError, match="have changed"):
        report.save(path)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_summary_of_images_allows_for_their_patches(classes):
    def summary(seed, power=1):
        rng, total = np.random.default_rng(seed), calibre.ScoreSummary()
        for image in range(20):
            P = rng.dirichlet(np.ones(classes), 20)
            y = (rng.random((20, 1)) > P.cumsum(axis=1)).sum(axis=1)
            P = np.repeat(P**power / (P**power).sum(axis=1, keepdims=True), 50, axis=0)
            total.update(np.repeat(y, 50), P, groups=np.full(1000, image))
        return total

    assert sum(summary(seed).report().is_miscalibrated for seed in range(40)) <= 1
    wrong = summary(0, power=3)
    assert wrong.report().is_miscalibrated
    assert json.loads(wrong.to_json())["version"] == 3
    for copy in calibre.from_json(wrong.to_json()), pickle.loads(pickle.dumps(wrong)):
        assert copy.report().p_value == pytest.approx(wrong.report().p_value)
    with pytest.raises(ValueError, match="every batch"):
        wrong.update([0], [np.full(classes, 1 / classes)])


def test_paired_net_benefit_has_the_interval_of_the_rows_differences():
    y, p = drawn(3000)
    cuts, models = np.array([0.05, 0.1, 0.2, 0.3, 0.4]), {"a": p**1.2, "b": p}
    curve = calibre.decision_curve(y, models, thresholds=cuts, reference="b")
    at = cuts[:, None]
    leads = ((models["a"] >= at) * 1 - (p >= at)) * np.where(y, 1, -at / (1 - at))
    assert curve.difference["a"] == pytest.approx(leads.mean(axis=1))
    margins = curve.difference_upper["a"] - curve.difference["a"]
    assert margins == pytest.approx(1.96 * leads.std(axis=1) / 3000**0.5, rel=0.01)


def test_a_wavy_curve_is_not_called_calibrated():
    rng = np.random.default_rng(0)
    for p in rng.uniform(0.15, 0.85, (10, 2000)):
        y = rng.random(2000) < p + 0.14 * np.sin(40 * p)
        assert calibre.calibration_report(y, p).verdict != "calibrated"


def test_a_site_without_events_is_counted_as_left_out():
    (y, p), site = drawn(2000), np.arange(2000) % 5
    table = calibre.calibration_table(y * (site > 0), p, by=site)
    assert (table.pooled().n_groups, table.pooled().n_left_out) == (4, 1)
    assert "without 1" in str(table.pooled("slope"))


def test_no_fit_is_advised_where_none_would_help():
    y, p = drawn(2000)
    rows = np.r_[np.flatnonzero(y)[:200], np.flatnonzero(1 - y)[:200]]
    assert "sampling_weights" in calibre.calibration_report(y[rows], p[rows], strata=y[rows]).advice
    assert "one outcome" in calibre.calibration_report(0 * y, p).advice
    assert "Undecided" in str(calibre.audit_segments(y, p / 5, {"a": y}, groups=0 * y))
