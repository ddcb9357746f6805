"""Outcomes by a horizon: published figures, error rates on random cohorts, and bad input."""

import calibre
import numpy as np
import pandas as pd
import pytest
from cohorts import Cohort, kaplan_meier_rejects
from pytest import approx  # noqa: PT013
from scipy.special import expit, logit

#: From R's survival 3.8 and riskRegression's Score: estimates, and their standard errors.
FROM_R = {
    ("gbsg_5y", 1826, "risk_pgr"): {
        "observed_expected": (1.01739, 0.04492),
        "auc": (0.68068, 0.02806),
        "brier_score": (0.22386, 0.00786),
        "scaled_brier_score": (0.10432, None),
        "slope": (0.98724, None),
        "differences": [(-0.00788, 0.00265), (0.02483, 0.00946)],
        "ici": 0.028,
    },
    ("flchain_12y", 4383, "risk_naive"): {
        "observed_expected": (0.91387, 0.04429),
        "auc": (0.81895, 0.01272),
        "brier_score": (0.07019, 0.00307),
        "scaled_brier_score": (0.15871, None),
        "slope": (1.17172, None),
        "differences": [(0.00623, 0.00149), (0.00025, 0.00012)],
        "ici": 0.016,
    },
}


@pytest.mark.parametrize(("name", "horizon", "second"), FROM_R)
def test_the_figures_of_r(shared, name, horizon, second):
    table = pd.read_csv(shared / "data" / "survival" / f"{name}.csv")
    y = calibre.censored(table.time, table.status, horizon=horizon, censoring="independent")
    expected = dict(FROM_R[name, horizon, second])
    differences, ici = expected.pop("differences"), expected.pop("ici")
    for metric, (value, error) in expected.items():
        found = calibre.evaluate(y, table.risk, metrics=[metric])
        assert found["value"][0] == approx(value, abs=1e-4)
        if error:
            assert (found["upper"] - found["lower"])[0] / 3.92 == approx(error, rel=0.02)
    models = {"first": table.risk, "second": table[second]}
    found = calibre.evaluate(y, models, metrics=["brier_score", "auc"], reference="first")
    errors = (found["difference_upper"] - found["difference_lower"])[2:] / 3.92
    assert found["difference"][2:] == approx([value for value, _ in differences], abs=1e-4)
    assert errors == approx([error for _, error in differences], rel=0.02, abs=1e-5)
    assert calibre.smooth_reliability(y, table.risk).ici == approx(ici, abs=0.01)


def test_random_cohorts_keep_the_size_the_coverage_and_the_power():
    rejected, covered, ours, theirs = [], [], [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        cohort = Cohort.random(rng)
        for _ in range(50):
            time, event, risk, too_high = cohort.draw(rng)
            y = calibre.censored(time, event, horizon=1)
            found = calibre.evaluate(y, risk, metrics=["observed_expected", "slope"])
            covered.append((found["lower"] < 1) & (found["upper"] > 1))
            rejected.append(calibre.calibration_test(y, risk).p_value < 0.05)
            if cohort.dependence == 0:
                ours.append(calibre.calibration_test(y, too_high).p_value < 0.05)
                theirs.append(kaplan_meier_rejects(time, event, too_high))
    assert np.mean(rejected) < 0.08
    assert np.mean(covered, axis=0) == approx(0.95, abs=0.03)
    assert np.mean(ours) > 0.75 * np.mean(theirs) > 0.2


@pytest.fixture
def cohort():
    return Cohort(20_000, -1.2, 0.9, 0.3, 0.8, 0.8, 0).draw(np.random.default_rng(0))


def test_censoring_that_follows_the_risk_misleads_one_curve_but_not_the_default(cohort):
    time, event, risk, _ = cohort
    ratios = [
        calibre.calibration_report(
            calibre.censored(time, event, horizon=1, censoring=censoring), risk
        ).estimates["observed_expected"]
        for censoring in ("by_risk", "independent")
    ]
    assert ratios[0].lower < 1 < ratios[0].upper
    assert ratios[1].upper < 0.97


@pytest.mark.parametrize("name", ["Auto", "Platt", "Beta", "Spline", "Isotonic"])
def test_recalibration_recovers_the_true_risks(cohort, name):
    time, event, risk, _ = cohort
    wrong, y = expit(1.5 * logit(risk) + 1), calibre.censored(time, event, horizon=1)
    make = getattr(calibre, f"{name}Calibrator")
    assert np.abs(make().fit(wrong, y).transform(wrong) - risk).mean() < 0.025
    assert np.abs(calibre.cross_val_calibrate(make(), wrong, y) - risk).mean() < 0.025


def test_the_unit_of_time_changes_nothing(cohort):
    time, event, risk, _ = cohort
    days = np.ceil(365 * time)
    record = np.rec.fromarrays([event == 1, days], names="event,time")
    reports = [
        calibre.calibration_report(y, risk).estimates
        for y in (
            calibre.censored(days, event == 1, horizon=365),
            calibre.censored(days / 365, event == 1, horizon=1),
            calibre.censored(pd.to_timedelta(days, "D"), event == 1, horizon="365d"),
            calibre.censored(record, horizon=365),
        )
    ]
    assert all(report == reports[0] for report in reports)
    with pytest.raises((TypeError, ValueError), match="censored"):
        calibre.brier_score(record, risk)


def test_every_call_of_a_validation_takes_them_with_any_design(cohort):
    time, event, risk, too_high = cohort
    y, rng = calibre.censored(time, event, horizon=1), np.random.default_rng(1)
    site = rng.integers(0, 4, len(risk))
    design = {
        "sample_weight": calibre.sampling_weights(rng.uniform(1, 3, len(risk))),
        "groups": rng.integers(0, 500, len(risk)),
    }
    right, wrong = (calibre.calibration_report(y, p, **design) for p in (risk, too_high))
    assert (right.is_miscalibrated, wrong.is_miscalibrated) == (False, True)
    assert f"{np.sum((event == 2) & (time <= 1)):,} competing" in str(right)
    assert calibre.calibration_table(y, risk, by=site, **design)["adjusted_p_value"].min() > 0.01
    assert calibre.audit_segments(y, risk, site[:, None], **design).p_value > 0.01
    assert calibre.smooth_reliability(y, risk, **design).ici < 0.02
    found = calibre.evaluate(
        y, {"a": risk, "b": too_high}, metrics=["log_loss"], reference="a", **design
    )
    assert found["difference_lower"][1] > 0
    benefit = calibre.decision_curve(y, risk, thresholds=[0.3], **design).to_dict()["net_benefit"][
        0
    ]
    assert benefit == approx(np.mean((risk >= 0.3) * (risk - 0.3) / 0.7), abs=0.01)
    assert len(y[:10]) == 10


@pytest.mark.parametrize(
    ("time", "event", "horizon", "message"),
    [
        ([1, -2] * 10, [0, 1] * 10, 1, "not negative"),
        ([1, np.nan] * 10, [0, 1] * 10, 1, "time"),
        ([1, 2] * 10, [0, 0.5] * 10, 1, "whole"),
        ([1, 2] * 10, [1, 0] * 10, 3, "followed to the horizon"),
        ([1, 2] * 10, [0, 1] * 10, 0, "horizon"),
        ([1, 2] * 10, [0, 2] * 10, 1, "no row has the code 1"),
    ],
)
def test_bad_follow_up_is_refused(time, event, horizon, message):
    with pytest.raises(calibre.InputError, match=message):
        calibre.brier_score(calibre.censored(time, event, horizon=horizon), [0.5] * 20)


@pytest.mark.parametrize("make", [calibre.ScoreSummary, calibre.CalibrationMonitor])
def test_streams_refuse_them(cohort, make):
    time, event, risk, _ = cohort
    with pytest.raises((TypeError, ValueError), match="censor"):
        make().update(calibre.censored(time, event, horizon=1), risk)


def test_a_poor_model_does_not_bias_a_good_one_beside_it(cohort):
    time, event, risk, _ = cohort
    y, noise = calibre.censored(time, event, horizon=1), np.random.default_rng(1).random(len(risk))
    both = calibre.evaluate(y, {"good": risk, "noise": noise}, metrics=["observed_expected"])
    assert both["value"][0] == calibre.evaluate(y, risk, metrics=["observed_expected"])["value"][0]


def test_follow_up_that_differs_by_a_feature_is_no_fault_of_the_model():
    rng = np.random.default_rng(0)
    time, event, risk, too_high = Cohort(20_000, -1, 0.8, 0.2, 0.01, 0, 0).draw(rng)
    features = {"site": rng.choice(["new", "old"], len(risk)), "age": rng.normal(size=len(risk))}
    is_new = features["site"] == "new"

    def followed(longest):
        leaves = np.where(is_new, rng.uniform(0, longest, len(risk)), 9)
        return calibre.censored(np.minimum(time, leaves), event * (time <= leaves), horizon=1)

    y = followed(1.4)
    assert calibre.audit_segments(y, risk, features).p_value > 0.05
    assert calibre.audit_segments(y, np.where(is_new, too_high, risk), features).p_value < 0.05
    fitted = calibre.SegmentCalibrator().fit(risk, y, features=features)
    assert np.abs(fitted.transform(risk, features=features) - risk).mean() < 0.015
    with pytest.raises(calibre.InputError, match=r"follow-up differs by .*site"):
        calibre.audit_segments(followed(0.8), risk, features)


@pytest.mark.parametrize("call", [calibre.top_label, calibre.risk_coverage])
def test_calls_about_right_answers_refuse_them(cohort, call):
    time, event, risk, _ = cohort
    with pytest.raises(calibre.InputError, match="censored"):
        call(calibre.censored(time, event, horizon=1), risk)
