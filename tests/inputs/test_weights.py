"""A count of k is k copies, sampling weights have no scale, and row order never matters."""

import pickle

import calibre
import numpy as np
import pytest
from catalogue import BINARY, MULTICLASS, numbers
from numpy.testing import assert_allclose
from samples import binary, multiclass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CASES = [("binary", name) for name in BINARY] + [("classes", name) for name in MULTICLASS]
#: These give each row a fold, so a row's copies and its position matter.
FOLD_BY_ROW = ("cross_val_calibrate", "select_by_cv")
POOLED = [case for case in CASES if case[1] not in FOLD_BY_ROW]
DEPEND_ON_SIZE = {
    "nearly-cv",
    "spline-cv",
    "platt",
    "histogram",
    "venn-abers",
    "vector",
    "matrix",
    "per-class",
    "auto",
    "select_by_cv",
    "cross_val_calibrate",
}
GAUGE_NOISE = {
    "evaluate",
    "calibration_table",
    "compare_forecasts",
    "decision_curve",
    "smooth_reliability",
    "debiased_calibration_error",
    "sweep_calibration_error",
    "calibration_test",
    "calibration_slope",
    "calibration_report",
    "confidence_bands",
    "bootstrap_ci",
    "error interval",
    "classwise_ece",
    "top_label_ece",
    "miscalibration_profile",
}


def call_and_rows(kind, name, n=120):
    y, p = binary(n, 1, 0.7) if kind == "binary" else multiclass(n, 3, power=1.5)
    w = calibre.counts(np.random.default_rng(0).integers(0, 4, n))
    return (BINARY if kind == "binary" else MULTICLASS)[name], y, p.round(2), w


@pytest.mark.parametrize("n", [120, 2600])
@pytest.mark.parametrize(("kind", "name"), POOLED)
def test_a_weight_is_that_many_copies(kind, name, n):
    call, y, p, w = call_and_rows(kind, name, n)
    weighted, copied = call(y, p, w), call(y.repeat(w), p.repeat(w, axis=0))
    if isinstance(weighted, np.ndarray):
        weighted = weighted.repeat(w, axis=0)
    elif name == "calibration_curve":
        # Its third array counts rows.
        weighted, copied = weighted[:2], copied[:2]
    assert_allclose(numbers(weighted), numbers(copied), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_row_of_weight_zero_is_not_there(kind, name):
    call, y, p, w = call_and_rows(kind, name)
    weighted, dropped = call(y, p, w), call(y[w > 0], p[w > 0], w[w > 0])
    weighted = weighted[w > 0] if isinstance(weighted, np.ndarray) else weighted
    assert_allclose(numbers(weighted), numbers(dropped), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("n", [120, 2600])
@pytest.mark.parametrize(("kind", "name"), POOLED)
def test_the_order_of_rows_does_not_matter(kind, name, n):
    call, y, p, _ = call_and_rows(kind, name, n)
    expected, order = call(y, p), np.argsort(y, kind="stable")
    expected = expected[order] if isinstance(expected, np.ndarray) else expected
    assert_allclose(numbers(call(y[order], p[order])), numbers(expected), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_the_scale_of_sampling_weights_does_not_matter(kind, name):
    call, y, p, w = call_and_rows(kind, name)
    found = [
        call(y, p, weights)
        for weights in (
            calibre.sampling_weights(w),
            w * 0.37,
            w * 1000.01,
            calibre.sampling_weights(w) * 1024,
        )
    ]
    # Totals are in the caller's units.
    if name == "calibration_report":
        found = [[each.p_value, each.estimates, each.debiased_calibration_error] for each in found]
    elif name == "calibration_table":
        found = [[each["p_value"], each["slope_upper"], each["jeffreys_p_value"]] for each in found]
    elif name in ("corp_reliability", "classwise_reliability"):
        found = [np.ravel([each])[0].event_probabilities for each in found]
    for other in found[1:]:
        assert_allclose(numbers(other), numbers(found[0]), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_undeclared_whole_weights_are_refused_where_their_meaning_matters(kind, name):
    call, y, p, w = call_and_rows(kind, name)
    plain = np.asarray(w)
    assert_allclose(numbers(call(y, p, plain > 0)), numbers(call(y, p, calibre.counts(plain > 0))))
    if name in GAUGE_NOISE:
        with pytest.raises(ValueError, match=r"counts.*sampling_weights"):
            call(y, p, plain)
    else:
        assert_allclose(numbers(call(y, p, plain)), numbers(call(y, p, w)))
    if name in DEPEND_ON_SIZE | GAUGE_NOISE and (kind, name) != ("classes", "cross_val_calibrate"):
        with pytest.raises(ValueError, match=r"counts.*sampling_weights"):
            call(y, p, plain * 100)
    else:
        assert np.isfinite(numbers(call(y, p, plain * 100))).all()


def test_a_declaration_lasts_as_long_as_it_is_true():
    counts, sampling = calibre.counts([1, 2, 3]), calibre.sampling_weights([1, 2, 3])
    for weights in counts, sampling:
        for copy in (
            weights[1:],
            weights[[0, 2]],
            pickle.loads(pickle.dumps(weights)),
            np.concatenate([weights, weights]),
        ):
            assert type(copy) is type(weights)
        assert type(weights > 1) is np.ndarray
        assert type(weights.sum()) is np.int64
    assert type(sampling / 6) is type(sampling)
    assert type(counts * 20) is np.ndarray
    with pytest.raises(ValueError, match=r"weight\[1\] is 0.5.*whole"):
        calibre.counts([1, 0.5])


@pytest.mark.parametrize("declare", [calibre.sampling_weights, np.asarray])
def test_a_summary_gives_counts_only_if_it_got_counts(declare):
    _, y, p, w = call_and_rows("binary", "brier_score")
    counted, weighted = (calibre.ScoreSummary().update(y, p, each) for each in (w, declare(w)))
    *rows, weights = counted.rows()
    assert calibre.calibration_test(*rows, sample_weight=weights).p_value == pytest.approx(
        calibre.calibration_test(y, p, sample_weight=w).p_value
    )
    for summary in weighted, counted.merge(weighted), pickle.loads(pickle.dumps(weighted)):
        *rows, weights = summary.rows()
        assert calibre.brier_score(*rows, sample_weight=weights) == pytest.approx(
            calibre.brier_score(y, p, sample_weight=w)
        )
        with pytest.raises(ValueError, match="number of cases is lost"):
            calibre.calibration_test(*rows, sample_weight=weights)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_bad_weights_are_refused(kind, name):
    call, y, p, w = call_and_rows(kind, name)
    for value in (-1, np.inf, np.nan):
        with pytest.raises(ValueError, match=r"sample_weight\[5\]"):
            call(y, p, np.where(np.arange(len(w)) == 5, value, w))
    for weights in (0 * w, w[1:], np.column_stack([w, w]), 1.0):
        with pytest.raises(ValueError, match="sample_weight"):
            call(y, p, weights)


def test_consistency_bands_take_weights_as_copies():
    _, _, p, w = call_and_rows("binary", "brier_score")
    weighted = calibre.consistency_bands(p, sample_weight=w, n_resamples=50)
    assert_allclose(
        numbers(weighted), numbers(calibre.consistency_bands(p.repeat(w), n_resamples=50))
    )
    with pytest.raises(ValueError, match="counts"):
        calibre.consistency_bands(p, sample_weight=np.asarray(w))
