"""Which scores are accepted, and what the errors say about the others."""

import numpy as np
import pytest
from catalogue import (
    ANY_SCORE,
    BINARY,
    BINARY_MEASURES,
    CALIBRATORS,
    CLASS_CALIBRATORS,
    LOG_SCALE,
    MULTICLASS,
    numbers,
)
from numpy.testing import assert_allclose
from samples import binary, multiclass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ON_PROBABILITIES = [name for name in BINARY if name not in ANY_SCORE]


def argument(name):
    if name == "evaluate":
        return "predictions"
    return "X" if name in (*CALIBRATORS, "cross_val_calibrate", "select_by_cv") else "y_pred"


@pytest.mark.parametrize("name", ON_PROBABILITIES)
def test_slight_overshoots_are_clamped(name):
    y, p = binary(60)
    clamped, over = np.append([0, 1], p[2:]), np.append([-9e-5, 1 + 9e-5], p[2:])
    assert_allclose(numbers(BINARY[name](y, over)), numbers(BINARY[name](y, clamped)), rtol=1e-12)


@pytest.mark.parametrize("n", [60, 70_000])
@pytest.mark.parametrize("name", BINARY)
def test_the_first_bad_score_is_named(name, n):
    y, p = binary(n)
    for value, shown in [(np.inf, "inf"), (-2.5, "-2.5"), (1.001, "1.001")]:
        if name not in ANY_SCORE or value == np.inf:
            p[[n // 2, n - 1]] = value
            with pytest.raises(ValueError, match=rf"{argument(name)}\[{n // 2}\] is {shown}"):
                BINARY[name](y, p)


@pytest.mark.parametrize("name", MULTICLASS)
def test_logits_that_sum_to_one_are_not_taken_for_probabilities(name):
    with pytest.raises(ValueError, match="from_logits"):
        MULTICLASS[name]([0, 1], [[-2.5, 3.5], [4, -3]])


@pytest.mark.parametrize("name", LOG_SCALE)
def test_logits_must_be_declared(name):
    y, p = binary(200)
    logits = np.log(p / (1 - p))
    with pytest.raises(ValueError, match="from_logits"):
        CALIBRATORS[name]().fit(logits, y)
    fitted = CALIBRATORS[name]().fit(p, y)
    with pytest.raises(ValueError, match="from_logits"):
        fitted.transform(logits)
    declared = CALIBRATORS[name](from_logits=True)
    # AutoCalibrator deals its folds by the scores' values, so its blend differs a little.
    tolerance = 0.03 if name == "auto" else 1e-6
    assert_allclose(declared.fit_transform(logits, y), fitted.transform(p), atol=tolerance)
    both = np.column_stack([p, logits + p])
    assert_allclose(declared.fit_transform(both, y)[:, 1], fitted.transform(p), atol=tolerance)


@pytest.mark.parametrize("name", MULTICLASS)
def test_rounded_rows_are_accepted(name):
    y, P = multiclass(100, 6)
    for table in (P.astype(np.float32), P.astype(np.float16), P.round(2), P * 0.951):
        result = MULTICLASS[name](y, table)
        assert np.isfinite(numbers(result)).all()
        if isinstance(result, np.ndarray):
            assert_allclose(result.sum(axis=1), 1, rtol=1e-12)


@pytest.mark.parametrize("name", MULTICLASS)
def test_a_row_that_misses_one_is_named_with_its_sum(name):
    y, P = multiclass(60, 3)
    P[41] = 0.1, 0.1, 0.2
    with pytest.raises(ValueError, match=r"41.*0\.4"):
        MULTICLASS[name](y, P)


@pytest.mark.parametrize("name", BINARY)
def test_two_columns_that_are_not_one_forecast_are_refused(name):
    y, p = binary(60)
    with pytest.raises(ValueError, match="sum"):
        BINARY[name](y, np.column_stack([p, p]))


@pytest.mark.parametrize("name", [name for name in BINARY if name not in MULTICLASS])
def test_binary_functions_say_that_they_are(name):
    y, P = multiclass(60, 3)
    advice = "top_label" if name in BINARY_MEASURES else "PerClassCalibrator"
    with pytest.raises(ValueError, match=advice):
        BINARY[name](y, P)


@pytest.mark.parametrize("name", BINARY)
def test_wrong_shapes_and_types(name):
    call, (y, p) = BINARY[name], binary(60)
    with pytest.raises(ValueError, match=r"(?=.*59)(?=.*60)"):
        call(y[1:], p)
    with pytest.raises(ValueError, match="empty"):
        call([], [])
    for scores in (p.reshape(60, 1, 1), [0.5], np.empty((60, 0)), [[0.5], [0.5, 0.5]]):
        with pytest.raises(ValueError, match=argument(name)):
            call(y, scores)
    for scores in (p.astype(str), p.astype(complex), np.arange(60).astype("m8[s]")):
        with pytest.raises(TypeError, match=rf"{argument(name)}\[0\]"):
            call(y, scores)


@pytest.mark.parametrize("name", CLASS_CALIBRATORS)
def test_a_zero_first_met_in_transform_gives_a_valid_row(name):
    y, P = multiclass(200, 3, power=2)
    Q = CALIBRATORS[name]().fit(P, y).transform([[0, 0, 1], [0.5, 0, 0.5]])
    assert Q.min() >= 0
    assert_allclose(Q.sum(axis=1), 1)
    assert Q[0].argmax() == 2
