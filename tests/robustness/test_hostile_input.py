"""Whatever the arrays hold, a call gives a valid result or a ValueError or TypeError."""

import inspect
import pickle
from functools import partial

import calibre
import numpy as np
import pytest
from catalogue import BINARY, CALIBRATORS, CLASS_CALIBRATORS, LOG_SCALE, MULTICLASS, OTHERS, numbers
from hostile import (
    ATTEMPTS,
    MARKS,
    OPTIONS,
    assert_probabilities,
    attempt,
    generator,
    hostile_rows,
    hostile_scores,
    pick,
    some_answers,
    spoiled,
)
from samples import binary, multiclass

pytestmark = MARKS

TRIALS = 120
#: An error that the data makes certain has an infinite statistic.
#: These say that a figure which does not exist is NaN.
MAY_BE_UNDEFINED = {
    "correlation_metrics",
    "calibration_report",
    "calibration_slope",
    "calibration_table",
    "compare_forecasts",
    "decision_curve",
    "evaluate",
}
MAY_BE_INFINITE = {"calibration_test", "calibration_report", "calibration_table"}


@pytest.mark.parametrize(
    ("name", "classes"),
    [(name, None) for name in BINARY | OTHERS if name not in CALIBRATORS]
    + [(name, 3) for name in MULTICLASS if name not in CALIBRATORS],
)
def test_functions(name, classes):
    rng, answered = generator(name), 0
    for _ in range(TRIALS):
        rows = hostile_rows(rng, classes and pick(rng, [2, 3, 11]), rng.random() < 0.15)
        if name in OTHERS:
            result = attempt(OTHERS[name], *rows[:2])
        else:
            result = attempt((MULTICLASS if classes else BINARY)[name], *rows)
        answered += result is not None
        values = numbers(result)
        assert name in MAY_BE_UNDEFINED or not np.isnan(values).any(), rows
        assert name in MAY_BE_INFINITE or not np.isinf(values).any(), rows
    assert answered >= 5


@pytest.mark.parametrize("name", CALIBRATORS)
def test_calibrators(name):
    rng, answered = generator(name), 0
    for _ in range(TRIALS):
        classes = pick(rng, [None, 2, 3, 11]) if name in CLASS_CALIBRATORS else None
        wild = rng.random() < 0.4
        options = {"from_logits": wild} if name in LOG_SCALE else {}
        y, p, w = rows = hostile_rows(rng, classes, wild)
        fitted = attempt(CALIBRATORS[name](**options).fit, p, y, w)
        if fitted is None:
            continue
        answered += 1
        restored, new = pickle.loads(pickle.dumps(fitted)), hostile_scores(rng, 9, classes, wild)
        for X in (p, new, spoiled(rng, new)):
            if (Q := attempt(fitted.transform, X)) is not None:
                assert_probabilities(Q, (options, rows, X))
                assert np.array_equal(restored.transform(X), Q), (options, rows, X)
                is_masked = np.isneginf(np.asarray(X, float))
                assert name not in ("auto", "per-class") or np.all((Q > 0) | is_masked), (
                    options,
                    rows,
                    X,
                )
    assert answered >= 5


def keywords(function):
    skipped = ("sample_weight", "progress", "y_true", "y_pred")
    return [name for name in inspect.signature(function).parameters if name not in skipped]


@pytest.mark.parametrize("name", [name for name in CALIBRATORS if "-cv" not in name])
def test_options_of_calibrators(name):
    y, p = binary(30)
    for option in keywords(type(CALIBRATORS[name]())):
        for value in OPTIONS:
            calibrator = CALIBRATORS[name]().set_params(**{option: value})
            if (Q := attempt(calibrator.fit_transform, p, y)) is not None:
                assert np.isfinite(Q).all(), (option, value)


@pytest.mark.parametrize(
    "name", [name for name in calibre.__all__ if name in BINARY | MULTICLASS and "cv" not in name]
)
def test_options_of_functions(name):
    function, data = getattr(calibre, name), binary(30) if name in BINARY else multiclass(30)
    if name == "cross_val_calibrate":
        function, data = partial(function, calibre.PlattCalibrator()), data[::-1]
    elif name == "calibration_table":
        function = partial(function, by=np.arange(30) % 2)
    elif name == "bootstrap_ci":
        function = partial(function, calibre.brier_score)
    for option in keywords(function):
        for value in OPTIONS:
            result = attempt(function, *data, **{option: value})
            assert name in MAY_BE_UNDEFINED or not np.isnan(numbers(result)).any(), (option, value)


@pytest.mark.parametrize("tiny", [5e-324, 1e-310])
def test_the_slope_of_scores_whose_logits_are_equal(tiny):
    result = attempt(calibre.calibration_slope, [0, 1, 0, 1], [0, 0, tiny, tiny])
    assert result is None or np.isnan(result.slope) or np.isfinite(numbers(result)).all()


def test_a_function_that_refuses_everything_is_caught():
    def refuse():
        raise ValueError

    with pytest.raises(AssertionError, match="refused every input"), some_answers():
        [attempt(refuse) for _ in range(10)]
    ATTEMPTS.clear()
