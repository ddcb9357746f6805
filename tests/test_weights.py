"""Weight k is k copies of a row, and the order of rows never matters."""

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
# Resampling in Python draws row numbers, so another order gives other draws.
ORDERLESS = [case for case in POOLED if case != ("classes", "bootstrap_ci")]
GAUGE_NOISE = {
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
    w = np.random.default_rng(0).integers(0, 4, n)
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
@pytest.mark.parametrize(("kind", "name"), ORDERLESS)
def test_the_order_of_rows_does_not_matter(kind, name, n):
    call, y, p, _ = call_and_rows(kind, name, n)
    expected, order = call(y, p), np.argsort(y, kind="stable")
    expected = expected[order] if isinstance(expected, np.ndarray) else expected
    assert_allclose(numbers(call(y[order], p[order])), numbers(expected), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_fractional_weights(kind, name):
    call, y, p, _ = call_and_rows(kind, name)
    tenths = np.full(len(y), 0.1)
    if name in GAUGE_NOISE:
        with pytest.raises(ValueError, match=r"whole.*use"):
            call(y, p, tenths)
    elif "reliability" in name or name == "nearly":
        # Their total weights, or a penalty on a sum, are in the caller's units.
        assert np.isfinite(numbers(call(y, p, tenths))).all()
    else:
        assert_allclose(numbers(call(y, p, tenths)), numbers(call(y, p)), rtol=1e-6, atol=1e-9)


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
    with pytest.raises(ValueError, match="whole"):
        calibre.consistency_bands(p, sample_weight=w / 2)
