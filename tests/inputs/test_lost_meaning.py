"""Inputs whose meaning was once lost on the way in, each with the right answer."""

import json
import pickle
import subprocess
import sys

import calibre
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from calibre.dask import summarize
from calibre.sklearn import CalibratedClassifier
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass
from scipy.special import expit, log_softmax, logit
from sklearn.linear_model import LogisticRegression

y, p = binary(2000, shift=0.6)
WORDS = np.array(["no", "yes"])[y]
FRAME = pd.DataFrame({"no": 1 - p, "yes": p})


def refused(match):
    return pytest.raises(calibre.InputError, match=match)


def test_one_model_in_two_column_orders_is_one_model():
    found = calibre.compare_forecasts(WORDS, {"a": FRAME, "b": FRAME[["yes", "no"]]}, reference="a")
    assert found.scores["a"] == found.scores["b"]
    assert {(one.value, one.p_value) for one in found.differences["b"].values()} == {(0, 1)}


@pytest.mark.parametrize("labels", [WORDS, y])
def test_the_report_names_one_event_in_either_order(labels):
    first, second = (
        calibre.calibration_report(labels, FRAME[names]) for names in (["no", "yes"], ["yes", "no"])
    )
    assert (first.finding, first.event, first.faults) == (second.finding, "yes", ("too_low",))
    assert "'yes'" in first.finding


def test_priors_go_by_label_and_may_be_counts_or_hold_a_zero():
    shares = pd.Series([1] * 8 + [0] * 2).value_counts(normalize=True)
    assert_allclose(calibre.adjust_prior([0.5], from_prior=[0.5, 0.5], to_prior=shares), 0.8)
    assert_allclose(calibre.PriorShift(0.5, shares).transform([0.5]), 0.8)
    for new in [0.7, 0.3, 0], {1: 0.3, 0: 0.7}, [70, 30, 0]:
        found = calibre.adjust_prior(
            [[0.6, 0.2, 0.2], [0, 0, 1]], from_prior=[4, 3, 3], to_prior=new
        )
        assert_allclose(found, [[0.84, 0.16, 0], [0.5, 0.5, 0]])
    frame = pd.DataFrame({"b": [0.2], "c": [0.2], "a": [0.6]})
    shift = calibre.PriorShift({"a": 4, "b": 3, "c": 3}, {"a": 7, "b": 3}).fit(frame)
    assert json.loads(shift.to_json())["version"] == 3
    assert_allclose(calibre.from_json(shift.to_json()).transform(frame), [[0.16, 0, 0.84]])
    with refused("which is the event"):
        calibre.adjust_prior([0.5], from_prior=0.5, to_prior={"ham": 1, "spam": 3})
    with refused("from_prior"):
        calibre.adjust_prior([[0.6, 0.2, 0.2]], from_prior=[0.7, 0.3, 0], to_prior=[1, 1, 1])


LABELS, SHUFFLED = pd.Series(y, np.arange(2000) + 5), pd.Series(p, np.arange(2000) + 5)[::-1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: calibre.brier_score(LABELS, SHUFFLED),
        lambda: calibre.log_loss(LABELS, p, sample_weight=SHUFFLED),
        lambda: calibre.calibration_test(LABELS, p, groups=SHUFFLED),
        lambda: calibre.evaluate(y, {"a": LABELS, "b": SHUFFLED}),
        lambda: calibre.evaluate(LABELS, p, by={"site": SHUFFLED > 0.5}),
        lambda: calibre.calibration_table(LABELS, p, by=SHUFFLED > 0.5),
        lambda: calibre.audit_segments(LABELS, p, SHUFFLED.to_frame("x")),
        lambda: calibre.PlattCalibrator().fit(SHUFFLED, LABELS),
        lambda: calibre.PlattCalibrator().fit(p, y).score(SHUFFLED, LABELS),
        lambda: calibre.cross_val_calibrate(calibre.PlattCalibrator(), SHUFFLED, LABELS),
        lambda: calibre.ScoreSummary().update(LABELS, SHUFFLED),
        lambda: calibre.isotonic_regression(LABELS, SHUFFLED),
        lambda: calibre.correlation_metrics(LABELS, SHUFFLED),
        lambda: calibre.brier_score(xr.DataArray(LABELS), xr.DataArray(SHUFFLED)),
    ],
)
def test_the_same_index_in_another_order_is_refused(call):
    with refused("another order"):
        call()


def test_a_default_or_unrelated_index_goes_by_position():
    expected = calibre.brier_score(y, p)
    shuffled = pd.Series(y, np.random.default_rng(0).permutation(2000))
    assert calibre.brier_score(shuffled, pd.Series(p)) == expected
    assert calibre.brier_score(shuffled, pd.Series(p, np.arange(2000) + 9000)) == expected


def test_a_transposed_square_grid_is_refused():
    events, chances = (xr.DataArray(one[:9].reshape(3, 3), dims=["lat", "lon"]) for one in (y, p))
    assert_array_equal(calibre.flatten(events, chances, class_axis=None)[1], p[:9])
    with refused("transpose"):
        calibre.flatten(events, chances.T, class_axis=None)


def test_a_struct_goes_by_its_fields():
    struct = pl.DataFrame({"p_1": p, "p_0": 1 - p}).to_struct("scores")
    for scores in struct, struct.to_frame():
        assert calibre.brier_score(y, scores) == calibre.brier_score(y, p)


def test_long_nullable_levels_stay_apart_beside_a_null():
    ids = pd.Series(2**53 + np.arange(2000) % 2, dtype="Int64")
    outcomes = (np.arange(2000) % 2 == 0) ^ (np.arange(2000) % 10 < 2)
    fitted = calibre.SegmentCalibrator(categorical=["id"]).fit(
        [0.5] * 2000, outcomes, features={"id": ids}
    )
    alone = fitted.transform([0.5] * 2, features={"id": ids[:2]})
    beside = fitted.transform(
        [0.5] * 3, features={"id": pd.Series([2**53, 2**53 + 1, None], dtype="Int64")}
    )
    assert alone[0] - alone[1] > 0.4
    assert_array_equal(beside[:2], alone)


@pytest.mark.parametrize("size", [40.0, 900.0])
def test_the_log_loss_of_far_logits_is_exact(size):
    for label, logits in (0, [size]), (1, [-size]), (0, [[0, size]]), (0, [[0, size, -size]]):
        assert calibre.log_loss([label], logits, from_logits=True, eps=0) == pytest.approx(size)
    wide = np.zeros((1, 3000))
    wide[0, 1] = size
    assert calibre.log_loss([0], wide, from_logits=True, eps=0) == pytest.approx(size)


def test_the_slope_and_the_auc_of_far_logits_are_exact():
    outcomes, z = binary(5000)[0], logit(binary(5000)[1])
    slope, auc = calibre.evaluate(outcomes, z, metrics=["slope", "auc"], from_logits=True)["value"]
    for labels, logits in (outcomes, 20 * z), (1 - outcomes, -20 * z):
        assert calibre.calibration_slope(labels, logits, from_logits=True).slope == pytest.approx(
            slope / 20
        )
        assert calibre.calibration_report(labels, logits, from_logits=True).estimates[
            "auc"
        ].value == pytest.approx(auc)


def test_small_logits_are_logits():
    small = np.linspace(0.05, 0.95, 200)
    assert calibre.log_loss(y[:10], small[:10], from_logits=True) == pytest.approx(
        calibre.log_loss(y[:10], expit(small[:10]))
    )
    for stream in (
        calibre.ScoreSummary(from_logits=True),
        calibre.CalibrationMonitor(from_logits=True),
    ):
        with refused("plainly probabilities"):
            stream.update(y[:200], small)
        pickle.loads(pickle.dumps(stream.update(y, logit(p)))).update(y[:200], small)
    mixed = np.concatenate([logit(p[:200]), small])
    frame = dd.from_pandas(pd.DataFrame({"y": y[:400], "z": mixed}), npartitions=2)
    assert summarize(frame.y, frame.z, from_logits=True).total_weight == 400


@pytest.mark.parametrize(
    ("scores", "hint"),
    [(np.log(p), "np.exp"), (100 * p, "divide them by 100"), (100 * FRAME.to_numpy(), "by 100")],
)
def test_the_hint_fits_the_scale(scores, hint):
    with refused(hint) as caught:
        calibre.calibration_report(y, scores)
    assert "pass from_logits" not in str(caught.value)


def test_rows_of_log_probabilities_are_logits():
    with refused("from_logits=True"):
        calibre.calibration_report(y, log_softmax(np.log(FRAME.to_numpy()), axis=1))


def test_dask_rows_that_were_sorted_apart_are_refused():
    ids = np.random.default_rng(0).permutation(2000)
    frame = dd.from_pandas(pd.DataFrame({"id": ids, "y": y, "p": p}), npartitions=4)
    with refused("line up"):
        summarize(frame.y, frame.sort_values("id").persist().p)
    weights = calibre.counts(1 + ids % 3)
    assert (
        summarize(frame.y, frame.p, sample_weight=weights).report().n_observations == weights.sum()
    )


@pytest.mark.parametrize(
    "name", ["AutoCalibrator", "VectorScaler", "MatrixScaler", "PerClassCalibrator"]
)
def test_labels_of_one_class_are_refused(name):
    with refused("only one class"):
        getattr(calibre, name)().fit(multiclass(100, 3)[1], np.zeros(100, int))


@pytest.mark.parametrize("has_features", [False, True])
def test_a_classifier_can_be_corrected_by_segment(has_features):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "site": rng.integers(0, 3, 3000)})
    labels = rng.random(3000) < expit(X.x + 2 * (X.site == 1))
    known = {"features": X[["site"]]} if has_features else {}
    losses = [
        calibre.log_loss(
            labels,
            CalibratedClassifier(LogisticRegression(), one)
            .fit(X, labels, **own)
            .predict_proba(X, **own),
        )
        for one, own in ((calibre.SegmentCalibrator(), known), (None, {}))
    ]
    assert losses[0] < losses[1] - 0.04


def test_several_labels_a_row_get_an_error_that_names_the_route():
    outcomes, scores = y.reshape(-1, 4), p.reshape(-1, 4)
    for measure in calibre.log_loss, calibre.expected_calibration_error, calibre.evaluate:
        with refused('by="label"'):
            measure(outcomes, scores)


@pytest.mark.parametrize(
    "inner",
    [calibre.PerLabelCalibrator(), calibre.PriorShift(0.5, 0.2), calibre.SegmentCalibrator()],
)
def test_each_class_needs_a_binary_calibrator(inner):
    for outer, rows in (
        (calibre.PerClassCalibrator, multiclass(60, 3)),
        (calibre.PerLabelCalibrator, (y.reshape(-1, 4), p.reshape(-1, 4))),
    ):
        with refused("binary calibrator"):
            outer(inner).fit(*rows[::-1])


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("make", [calibre.SplineCalibrator, calibre.NearlyIsotonicCalibrator])
def test_folds_inside_a_fit_keep_clusters_together(make, wrapped):
    rng, user = np.random.default_rng(1), np.arange(60).repeat(40)
    scores = (rng.uniform(0.1, 0.9, 60)[user] + rng.normal(0, 1e-4, 2400)).clip(0, 1)
    outcomes, (labels, new) = (rng.random(60) < scores[::40])[user], binary(5000)
    calibrator = (
        calibre.PerClassCalibrator(make())
        if wrapped
        else make(**({"smoothing": True} if make is not calibre.SplineCalibrator else {}))
    )
    apart, together = (
        -calibrator.fit(scores, outcomes, groups=groups).score(new, labels)
        for groups in (None, user)
    )
    assert together < apart - 0.01


def test_a_constant_several_keys_and_classes_as_a_tensor():
    assert calibre.brier_score([1, 0, 0], 1 / 3) == pytest.approx(2 / 9)
    assert calibre.evaluate([1, 0, 0], {"rate": 1 / 3}, metrics="brier_score")[
        "value"
    ] == pytest.approx(2 / 9)
    keys = pd.DataFrame({"year": np.arange(2000) % 7, "team": WORDS[::-1]})
    joined = calibre.calibration_slope(y, p, groups=keys.year.astype(str) + keys.team)
    for groups in keys, dict(keys), pl.from_pandas(keys):
        assert calibre.calibration_slope(y, p, groups=groups).slope_se == pytest.approx(
            joined.slope_se
        )

    class Tensor:
        detach = cpu = lambda self: self
        numpy = staticmethod(lambda: np.array([7, 5, 6]))

    labels, P = multiclass(50, 3)
    assert calibre.log_loss(np.array([7, 5, 6])[labels], P, classes=Tensor()) == calibre.log_loss(
        labels, P
    )


def test_errors_name_the_call_that_was_meant():
    for call in calibre.decision_curve, calibre.evaluate:
        with refused(r"dict\(frame\)"):
            call(y, pd.DataFrame({"old": p, "new": p**2}))
    with refused("evaluate"):
        calibre.expected_calibration_error(*multiclass(50, 10))


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_an_audit_of_many_features_runs_out_of_memory_cleanly():
    program = """
import resource, calibre, numpy as np
rng = np.random.default_rng(0)
X, p = rng.random((3000, 1000)), rng.random(3000)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100 * 2**20,) * 2)
try:
    calibre.audit_segments(p > 0.5, p, X)
except MemoryError:
    print("refused")
"""
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
        == "refused\n"
    )


def test_results_are_strict_json_and_frames():
    models = {"a": p, "b": p**2}
    for result in (
        calibre.calibration_report(y, 0.5),
        calibre.evaluate(y, 0.5),
        calibre.calibration_table(y, 0.5, by=WORDS),
    ):
        assert "null" in json.dumps(result.to_dict(), allow_nan=False)
    curve = calibre.decision_curve(y, models, thresholds=[0.2, 0.4])
    frame = pd.DataFrame(curve.to_dict())
    assert_array_equal(frame.query("model == 'b'").net_benefit, curve.net_benefit["b"])


@pytest.mark.parametrize(
    ("call", "argument", "position"),
    [
        (lambda: calibre.brier_score([0, 1], [0.1, np.nan]), "y_pred", (1,)),
        (lambda: calibre.brier_score([0, None], [0.1, 0.2]), "y_true", (1,)),
        (lambda: calibre.log_loss([0, 1], [[0.5, 0.5, 0], [0.1, 0.1, 0.1]]), "y_pred", (1,)),
        (lambda: calibre.log_loss([0, 1], [0.1, 0.2], sample_weight=[1]), "sample_weight", None),
        (lambda: calibre.evaluate([0, 1], [0.1, 0.2], level=2), "level", None),
        (lambda: calibre.evaluate([0, 1], [0.1, 0.2], metrics="f1"), "metrics", None),
        (lambda: calibre.PerLabelCalibrator().fit([[0.1, 2]], [[0, 1]]), "X", (0, 1)),
        (lambda: calibre.SplineCalibrator(degree=9).fit([np.nan], [0]), "degree", None),
    ],
)
def test_an_error_says_where_it_is(call, argument, position):
    with pytest.raises(calibre.InputError) as caught:
        call()
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.argument, error.position) == (argument, position)
