"""Input that could be read in two ways is read in the right one, or refused."""

import json
import pickle

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import (
    BINARY,
    BINARY_MEASURES,
    CALIBRATORS,
    CLASS_CALIBRATORS,
    CLASS_MEASURES,
    MULTICLASS,
    numbers,
)
from numpy.testing import assert_allclose, assert_array_equal
from own_calibrators import OwnPlatt, Shrink
from samples import binary, multiclass
from scipy.special import expit, logit, softmax
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PAIRS = [[0.9, 0.1], [0.2, 0.8]]


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (["yes", "no"], ["p_yes", "p_no"]),
        (["yes", "no"], [".pred_yes", ".pred_no"]),
        (["yes", "no"], ["Yes (prob)", "No (prob)"]),
        (["no", "neutral"], ["p_no", "p_neutral"]),
        ([1, 0], ["1", "0"]),
        ([1.0, 0.0], ["prob_1", "prob_0"]),
        ([True, False], ["p_True", "p_False"]),
        ([1, -1], ["p_1", "p_-1"]),
        (pd.DataFrame({"is_no": [0, 1], "is_yes": [1, 0]}), ["p_yes", "p_no"]),
    ],
)
def test_names_match_labels_after_a_shared_affix(labels, columns):
    assert calibre.brier_score(labels, pd.DataFrame(PAIRS, columns=columns)) == pytest.approx(0.025)


def test_names_come_before_sorted_order():
    frame = pl.DataFrame(0.1 + 0.7 * np.eye(3), ["p_low", "p_mid", "p_high"], orient="row")
    assert calibre.log_loss(["low", "mid", "high"], frame) == pytest.approx(-np.log(0.8))
    assert calibre.log_loss(["mid"], frame[1]) == pytest.approx(-np.log(0.8))
    frame.columns = ["p_11", "p_12", "p_13"]
    with pytest.raises(ValueError, match="classes"):
        calibre.log_loss([1, 2, 3], frame)


@pytest.mark.parametrize("name", BINARY)
def test_the_events_column_is_found_by_its_name(name):
    call, (y, p) = BINARY[name], binary(60)
    expected = call(y, np.column_stack([1 - p, p]))
    expected = numbers(expected[:, ::-1] if isinstance(expected, np.ndarray) else expected)
    words = np.array(["no", "yes"])[y]
    found = call(words, pd.DataFrame({"p_yes": p, "p_no": 1 - p}), pos_label="yes")
    assert_allclose(numbers(found), expected, rtol=1e-9)
    assert_allclose(numbers(call(y, pd.DataFrame({"1": p, "0": 1 - p}))), expected, rtol=1e-9)


@pytest.mark.parametrize("name", CALIBRATORS)
def test_a_fit_with_the_event_first_keeps_that_order(name):
    y, p = binary(200)
    frame, words = pd.DataFrame({"p_fraud": p, "p_ok": 1 - p}), np.array(["ok", "fraud"])[y]
    fitted = CALIBRATORS[name](pos_label="fraud").fit(frame, words)
    plain = CALIBRATORS[name]().fit(p, y)
    for each in fitted, calibre.from_json(fitted.to_json()), pickle.loads(pickle.dumps(fitted)):
        assert each.classes_.tolist() == ["fraud", "ok"]
        assert_allclose(each.transform(frame)[:, 0], plain.transform(p), atol=1e-7)
        assert_allclose(each.predict_proba(p)[:, 0], plain.transform(p), atol=1e-7)
        assert each.score(frame, words) == pytest.approx(plain.score(p, y))
    assert json.loads(fitted.to_json())["version"] == 2
    for table in frame[["p_ok", "p_fraud"]], frame[["p_ok"]]:
        with pytest.raises(ValueError, match="column"):
            fitted.transform(table)
    with pytest.raises(ValueError, match="order"):
        plain.transform(pd.DataFrame({"p_1": p, "p_0": 1 - p}))


@pytest.mark.parametrize("name", BINARY)
def test_a_pos_label_that_sorts_first_needs_named_columns(name):
    y, p = binary(60)
    for labels, pos_label in (y, 0), (np.array(["ok", "fraud"])[y], "fraud"):
        with pytest.raises(ValueError, match="sorts first"):
            BINARY[name](labels, np.column_stack([1 - p, p]), pos_label=pos_label)


@pytest.mark.parametrize("name", MULTICLASS)
def test_integers_that_are_partly_column_numbers_need_classes(name):
    y, P = multiclass(60, 3)
    for labels in np.where(y == 2, -100, y), y + 1, y - 1:
        with pytest.raises(ValueError, match=r"count from 1.*classes.*ignore"):
            MULTICLASS[name](labels, P)


@pytest.mark.parametrize("name", MULTICLASS)
def test_labels_counted_from_1_are_noticed_without_the_last_class(name):
    y, P = multiclass(700, 4, concentration=0.2)
    with pytest.raises(ValueError, match=r"count from 1.*classes"):
        MULTICLASS[name](y[y < 3] + 1, P[y < 3])
    for labels, rows, classes in (y + 1, y < 3, [1, 2, 3, 4]), (y, y > 0, None):
        assert np.isfinite(numbers(MULTICLASS[name](labels[rows], P[rows], classes=classes))).any()


@pytest.mark.parametrize(
    "make", [*CLASS_CALIBRATORS.values(), lambda: calibre.PerClassCalibrator(Shrink())]
)
def test_after_a_fit_on_two_columns_flat_input_is_one_row(make):
    y, p = binary(200)
    fitted = make().fit(np.column_stack([1 - p, p]), y)
    assert_array_equal(fitted.transform([0.1, 0.9]), fitted.transform([[0.1, 0.9]])[0])
    for flat in [0.1], [0.1, 0.9, 0.5]:
        with pytest.raises(ValueError, match=r"one row.*\(n, 1\)"):
            fitted.transform(flat)


@pytest.mark.parametrize("seed", range(40))
def test_a_rows_reading_does_not_depend_on_its_batch(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([2, 3, 5]))
    y, P = multiclass(80, count, seed)
    spellings = [
        np.arange(count),
        np.arange(count) + 1,
        10 * np.arange(count, 0, -1),
        np.array(list("edcba"[:count])),
    ]
    names = spellings[rng.integers(4)]
    table = (
        pd.DataFrame(P, columns=[f"p_{name}" for name in names]) if seed % 2 else pd.DataFrame(P)
    )
    # Unnamed, other labels are read in sorted order, or refused.
    if not seed % 2:
        names = np.sort(names) if names[0] != 1 else names - 1
    losses = -np.log(P[np.arange(80), y])
    make = list(CLASS_CALIBRATORS.values())[seed % 5]
    fitted, flat = make().fit(table, names[y]), make().fit(P[:, 0], y == 0)
    for size in 1, 2, 2, 3, count, 40:
        rows = rng.choice(80, size, replace=False)
        assert_allclose(
            fitted.transform(table.iloc[rows]), fitted.transform(table)[rows], rtol=1e-12
        )
        assert_allclose(flat.transform(P[rows, 0]), flat.transform(P[:, 0])[rows], rtol=1e-12)
        if seed % 2 or names[0] == 0 or len(set(y[rows])) == count:
            assert calibre.log_loss(names[y[rows]], table.iloc[rows]) == pytest.approx(
                losses[rows].mean()
            )
        else:
            with pytest.raises(ValueError, match="classes"):
                calibre.log_loss(names[y[rows]], table.iloc[rows])


@pytest.mark.parametrize("columns", [1, 2, 4])
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_subclass_for_each_class_gives_what_its_parent_does(columns, from_logits):
    y, P = multiclass(300, max(columns, 2), power=2)
    y = np.minimum(y, 2)
    X = np.log(P) + np.arange(300)[:, None] % 3 if from_logits else P
    X = (X[:, 1] - X[:, 0] if from_logits else X[:, 1]) if columns == 1 else X
    own, parent = (
        calibre.PerClassCalibrator(cls(from_logits=from_logits)).fit_transform(X, y)
        for cls in (OwnPlatt, calibre.PlattCalibrator)
    )
    assert_allclose(own, parent, atol=1e-9)


@pytest.mark.parametrize("name", ["platt", "beta", *CLASS_CALIBRATORS])
def test_probabilities_declared_as_logits_are_refused(name):
    y, p = binary(60)
    for X in p, np.column_stack([1 - p, p]):
        with pytest.raises(ValueError, match=r"plainly probabilities.*from_logits"):
            CALIBRATORS[name](from_logits=True).fit(X, y)
        with pytest.raises(ValueError, match="plainly probabilities"):
            calibre.log_loss(y, X, from_logits=True)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("name", CLASS_CALIBRATORS)
def test_a_masked_class_keeps_probability_zero(name, classes):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (1500, classes))
    logits[::3, -1] = logits[1::6, 0] = -np.inf
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = CALIBRATORS[name](from_logits=True).fit_transform(2 * logits, y)
    assert_array_equal(found == 0, np.isinf(logits))
    assert_allclose(found.sum(axis=1), 1)
    best = calibre.log_loss(y, logits, from_logits=True)
    assert best == pytest.approx(calibre.log_loss(y, softmax(logits, axis=1)))
    assert calibre.log_loss(y, found) < best + 0.02
    y[3] = classes - 1
    for call in (
        CALIBRATORS[name](from_logits=True).fit,
        lambda X, y: calibre.brier_score(y, X, from_logits=True),
    ):
        with pytest.raises(ValueError, match=rf"\[3, {classes - 1}\] is -inf.*true class"):
            call(logits, y)


@pytest.mark.parametrize("name", BINARY_MEASURES)
def test_binary_measures_of_logits(name):
    y, p = binary(2000)
    assert_allclose(
        numbers(BINARY[name](y, logit(p), from_logits=True)),
        numbers(BINARY[name](y, p)),
        rtol=1e-7,
        atol=1e-12,
    )


@pytest.mark.parametrize("name", CLASS_MEASURES)
def test_class_measures_of_logits(name):
    y, P = multiclass(2000, 11)
    logits = np.log(P) + np.arange(2000)[:, None] % 7
    assert_allclose(
        numbers(MULTICLASS[name](y, logits, from_logits=True)),
        numbers(MULTICLASS[name](y, P)),
        rtol=1e-6,
        atol=1e-12,
    )


@pytest.mark.parametrize(
    "p", [np.float32([0.6, 0.7]), np.float16([0.6, 0.7]), [0, 1 - 0.9], np.float16([0, 0.1])]
)
def test_a_score_within_its_rounding_of_an_edge_is_on_it(p):
    assert calibre.expected_calibration_error([1, 0], p) == pytest.approx(0.55, abs=1e-3)
    y, q, weights = calibre.ScoreSummary().update([1, 0], p).rows()
    assert calibre.expected_calibration_error(y, q, sample_weight=weights) == pytest.approx(
        0.55, abs=1e-3
    )
    histogram = calibre.HistogramCalibrator(strategy="uniform", smoothing=False)
    assert histogram.fit(np.round(np.float64(p), 1), [1, 0]).transform(p).tolist() == [1, 0]


def test_a_score_beyond_its_rounding_of_an_edge_is_not_on_it():
    assert calibre.expected_calibration_error([1, 0], [0.6, 0.7 - 1e-12]) == pytest.approx(0.15)


def test_a_null_in_an_arrow_dictionary_is_missing():
    column = pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()])
    for labels in column, column.chunk(0), pa.table({"y": column}):
        with pytest.raises(ValueError, match=r"y_true\[1\] is missing"):
            calibre.brier_score(labels, [0.1, 0.2, 0.3], pos_label="b")


@pytest.mark.parametrize(
    "rows",
    [
        pd.Series(list(np.array(PAIRS))),
        pd.Series(PAIRS),
        pl.Series(PAIRS),
        pa.array(PAIRS),
        pd.DataFrame({"p": PAIRS}),
    ],
)
def test_a_column_of_lists_is_a_matrix(rows):
    assert calibre.brier_score([0, 1], rows) == pytest.approx(0.025)


def test_ragged_rows_are_called_so():
    for rows in [[0.5, 0.5], [1.0]], pd.Series([[0.5, 0.5], [1.0]]):
        with pytest.raises(ValueError, match=r"ragged.*-inf"):
            calibre.log_loss([0, 0], rows)


def test_unusual_labels():
    words = np.array(["a", "b"], dtype=np.dtypes.StringDType())
    assert calibre.brier_score(words, [0.1, 0.8], pos_label="b") == pytest.approx(0.025)
    assert calibre.log_loss([0.5, 1.5, 2.5], 0.1 + 0.7 * np.eye(3)) == pytest.approx(-np.log(0.8))
    assert calibre.log_loss(np.eye(8, 50_000), np.full((8, 50_000), 2e-5)) == pytest.approx(
        np.log(50_000)
    )


def test_a_soft_outcome_is_the_mean_over_its_outcomes():
    assert calibre.brier_score([1, 0.5], [0.7, 0.6]) == pytest.approx(0.175)
    assert calibre.log_loss([0.5], [0.6]) == pytest.approx(-np.log(0.6 * 0.4) / 2)


@pytest.mark.parametrize("name", [name for name in BINARY_MEASURES if name != "calibration_curve"])
def test_rates_with_their_counts_are_their_rows(name):
    events, cases, p = (
        np.array([2, 31, 140]),
        np.array([900, 1500, 700]),
        np.array([0.003, 0.02, 0.2]),
    )
    y = np.concatenate([np.arange(n) < k for k, n in zip(events, cases, strict=True)])
    found = BINARY[name](events / cases, p, calibre.counts(cases))
    assert_allclose(
        numbers(found), numbers(BINARY[name](y, p.repeat(cases))), rtol=1e-7, atol=1e-12
    )


def test_cross_validation_leaves_out_a_missing_score_of_weight_zero():
    y, p = binary(60)
    weights = np.arange(60) > 0
    found = calibre.cross_val_calibrate(
        calibre.PlattCalibrator(), np.where(weights, p, np.nan), y, sample_weight=weights
    )
    assert np.isnan(found[0])
    assert_allclose(found[1:], calibre.cross_val_calibrate(calibre.PlattCalibrator(), p[1:], y[1:]))


def test_cross_validation_takes_a_splitter():
    (y, p), platt, groups = binary(60), calibre.PlattCalibrator(), np.arange(60) // 20
    expected = platt.fit(p[20:], y[20:]).transform(p[:20])
    for options in (
        {"cv": KFold(3)},
        {"cv": KFold(3).split(p)},
        {"cv": GroupKFold(3), "groups": groups},
    ):
        assert_allclose(calibre.cross_val_calibrate(platt, p, y, **options)[:20], expected)
    with pytest.raises(ValueError, match="exactly once"):
        calibre.cross_val_calibrate(platt, p, y, cv=ShuffleSplit(2))
    with pytest.raises(ValueError, match="groups"):
        calibre.cross_val_calibrate(platt, p, y, cv=KFold(2), groups=groups)
    grid = {"n_bins": [1, 3]}
    assert calibre.select_by_cv(calibre.HistogramCalibrator, grid, p, y, cv=KFold(3)) == {
        "n_bins": 3
    }


def test_a_surveys_whole_weights_do_not_pass_for_a_huge_sample(real_data):
    data = real_data("cifar10_resnet20")
    logits, y = data["logits"], data["y"]
    weights = np.random.default_rng(0).integers(5000, 15_000, 300)
    scaler = calibre.MatrixScaler(from_logits=True)
    with pytest.raises(ValueError, match="sampling_weights"):
        scaler.fit(logits[:300], y[:300], weights)
    scaler.fit(logits[:300], y[:300], calibre.sampling_weights(weights))
    assert -scaler.score(logits[300:], y[300:]) < 0.26


def test_a_file_describes_the_fit_and_not_later_settings():
    y, p = binary(200)
    fitted = calibre.HistogramCalibrator(pos_label="b").fit(p, np.array(["a", "b"])[y])
    nested = calibre.PerClassCalibrator(calibre.HistogramCalibrator()).fit(expit(p), y)
    before = fitted.to_json(), nested.to_json()
    fitted.set_params(n_bins=2, pos_label="a")
    nested.set_params(calibrator__n_bins=2)
    assert (fitted.to_json(), nested.to_json()) == before
    assert pickle.loads(pickle.dumps(fitted)).to_json() == before[0]
