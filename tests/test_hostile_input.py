"""Whatever the arrays hold, a call gives a valid result or a ValueError or TypeError."""

import faulthandler
import inspect
import pickle
import zlib
from functools import partial

import calibre
import numpy as np
import pytest
from catalogue import BINARY, CALIBRATORS, CLASS_CALIBRATORS, LOG_SCALE, MULTICLASS, OTHERS, numbers
from samples import SCORES, binary, multiclass, normalised

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

TRIALS = 120
EDGES = [0.0, -0.0, 1.0, 0.5, 5e-324, 1e-310, 1e-300, 1e-17, 1 - 2.0**-53, 0.5 + 2.0**-53, 1.00009]
WILD = [np.nan, np.inf, -np.inf, -1.0, 2.0, 1e99, -1e99, 1.79e308, -1.79e308, 2.0**63]
JUNK = [
    None,
    "0.5",
    b"1",
    1j,
    {},
    {1},
    object(),
    [],
    [[]],
    [None],
    [[0.5], [0.5, 0.5]],
    0.5,
    10**400,
]
#: An error that the data makes certain has an infinite statistic.
#: These say that a figure which does not exist is NaN.
MAY_BE_UNDEFINED = {
    "correlation_metrics",
    "calibration_report",
    "calibration_slope",
    "calibration_table",
    "compare_forecasts",
    "decision_curve",
}
MAY_BE_INFINITE = {"calibration_test", "calibration_report", "calibration_table"}


@pytest.fixture(autouse=True)
def _end_a_hang():
    # A watchdog thread, since a signal handler would wait for Rust to return.
    faulthandler.dump_traceback_later(300, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


def pick(rng, options):
    return options[rng.integers(len(options))]


def hostile_scores(rng, n, classes=None, wild=False):
    shape = (n,) if classes is None else (n, classes)
    few = rng.choice(EDGES + WILD[3:] * wild, rng.integers(1, 4))
    usual = pick(rng, list(SCORES.values())[: None if wild else 10])(rng, int(np.prod(shape)))
    values = np.where(
        rng.random(shape) < pick(rng, [0, 0.1, 1]), rng.choice(few, shape), usual.reshape(shape)
    )
    if classes is None or wild:
        return values
    values[values.sum(axis=1) == 0, 0] = 1
    return normalised(values)


def hostile_rows(rng, classes=None, wild=False):
    n = pick(rng, [1, 2, 2, 3, 3, 4, 5, 8, 9, 17, 17, 40, 40, 130, 1600])
    p, count = hostile_scores(rng, n, classes, wild), classes or 2
    best = p > np.sort(p)[(n - 1) // 2] if classes is None else p.argmax(axis=1)
    noise = rng.integers(0, count, n)
    y = pick(rng, [noise, noise, noise, best + 0, count - 1 - best, np.arange(n) == 0, 0 * noise])
    weights = [
        rng.integers(0, 3, n),
        rng.choice([1, 1000, 10**14], n),
        10 ** rng.uniform(-300, 300, n),
        rng.choice([5e-324, 1e-200, 1.0, 1e300, 1.7e308], n),
        np.full(n, pick(rng, [5e-324, 1e-200, 2.0**53, 1e300])),
    ]
    rows = [y, p, pick(rng, weights) if rng.random() < 0.5 else None]
    if rng.random() < 0.25:
        place = rng.integers(3)
        rows[place] = spoiled(rng, np.ones(n) if rows[place] is None else rows[place])
    return rows


def spoiled(rng, array):
    poisoned = array.astype(float)
    poisoned.flat[rng.integers(array.size)] = pick(rng, WILD)
    shapes = [array[:0], array[1:], array[None], array[..., None], array[..., :0], array.T]
    types = [array.astype(kind) for kind in (str, object, complex)]
    return pick(rng, [poisoned, poisoned, pick(rng, shapes), pick(rng, types), pick(rng, JUNK)])


def attempt(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except (ValueError, TypeError):
        return None


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def assert_probabilities(Q, context):
    assert np.all((Q >= 0) & (Q <= 1)), context
    if np.ndim(Q) == 2 and Q.shape[1] > 1:
        assert np.allclose(Q.sum(axis=1), 1, rtol=0, atol=1e-9), context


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
                assert name not in ("auto", "per-class") or np.all(Q > 0), (options, rows, X)
    assert answered >= 5


OPTIONS = [*JUNK, *WILD, *EDGES[:5], -1, 0, 1, 2, 3, 2**63, True, "auto", np.ones(2), np.float32(1)]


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
    elif name == "bootstrap_ci":
        function = partial(function, calibre.brier_score)
    for option in keywords(function):
        for value in OPTIONS:
            result = attempt(function, *data, **{option: value})
            assert not np.isnan(numbers(result)).any(), (option, value)


@pytest.mark.parametrize("tiny", [5e-324, 1e-310])
def test_the_slope_of_scores_whose_logits_are_equal(tiny):
    result = attempt(calibre.calibration_slope, [0, 1, 0, 1], [0, 0, tiny, tiny])
    assert result is None or np.isnan(result.slope) or np.isfinite(numbers(result)).all()
