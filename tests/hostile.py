"""Seeded bad input, and the errors that it may raise."""

import collections
import contextlib
import datetime
import decimal
import zlib

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import SCORES, normalised

MARKS = [
    pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning"),
    pytest.mark.usefixtures("end_a_hang", "no_function_refuses_everything"),
]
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
OPTIONS = [*JUNK, *WILD, *EDGES[:5], -1, 0, 1, 2, 3, 2**63, True, "auto", np.ones(2), np.float32(1)]
#: What a column of keys, features or groups may hold.
LEVELS = [
    ["a", "b", "", None, "a\0", "é", "<b>$", "1"],
    [0, 1, 2, 70_000, -1, None],
    [True, False, None],
    [*EDGES, *WILD],
    [2**53, 2**53 + 1, -(2**60), -(2**60) - 1, 2**63 - 1, 7],
    [2**63, 2**64 - 1, 2**64 - 2, 10**400],
    [1, "1", 1.5, None, np.nan, b"1", (1, 2), 1j, "\ud800"],
    [datetime.date(2024, 2, 29), datetime.date.min, None],
    [decimal.Decimal("0.1"), decimal.Decimal(2), None],
    [[1], [2, 3], None],
    [{"a": 1}, {"a": 2}],
]
CONTAINERS = [
    list,
    list,
    np.array,
    lambda values: np.ma.array(values, mask=np.arange(len(values)) % 3 == 0),
    pd.Series,
    lambda values: pd.Series(values, dtype="category"),
    lambda values: pd.Series(values).convert_dtypes(),
    pl.Series,
    lambda values: pl.Series(values, dtype=pl.Object),
    pa.array,
    lambda values: pa.chunked_array([values]).dictionary_encode(),
]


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


#: For each function of the running test, whether each attempt got an answer.
ATTEMPTS = collections.defaultdict(list)


def attempt(call, *arguments, **options):
    """The result, or None if the input was refused."""
    answers = ATTEMPTS[getattr(call, "__qualname__", None) or repr(call)]
    try:
        result = call(*arguments, **options)
    except (ValueError, TypeError):
        answers.append(False)
        return None
    answers.append(True)
    return result


@contextlib.contextmanager
def some_answers():
    """Fails if a function refused everything, which any test of bad input would otherwise pass."""
    ATTEMPTS.clear()
    yield
    mute = [name for name, answers in ATTEMPTS.items() if len(answers) >= 10 and not any(answers)]
    assert not mute, f"{mute} refused every input"


def generator(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def assert_probabilities(Q, context):
    assert np.all((Q >= 0) & (Q <= 1)), context
    if np.ndim(Q) == 2 and Q.shape[1] > 1:
        assert np.allclose(Q.sum(axis=1), 1, rtol=0, atol=1e-9), context


def declared(rng, w):
    """The weights as they are, or with a meaning if they can have it."""
    declare = pick(rng, [None, calibre.counts, calibre.sampling_weights])
    found = None if w is None or declare is None else attempt(declare, w)
    return w if found is None else found


def hostile_column(rng, n):
    if rng.random() < 0.05:
        return pick(rng, [*JUNK, np.zeros(n + 1), np.zeros((n, 2))])
    if rng.random() < 0.3:
        return pick(
            rng, [np.arange(n), np.arange(n) % 2, hostile_scores(rng, n + 1, None, True)[1:]]
        )
    levels = pick(rng, LEVELS)
    values = [levels[index] for index in rng.choice(rng.integers(len(levels), size=3), n)]
    try:
        return pick(rng, CONTAINERS)(values)
    except Exception:  # That library cannot hold them.
        return values


def hostile_table(rng, n):
    if rng.random() < 0.15:
        return pick(rng, [rng.integers(0, 3, (n, 2)), np.zeros((n, 0)), pick(rng, JUNK)])
    names = ["a", "b", "", 0, "0", "n", "scores", None, "\ud800"]
    return {pick(rng, names): hostile_column(rng, n) for _ in range(rng.integers(1, 3))}


def hostile_case(rng, classes=None):
    """Labels, scores, their number, and the keywords for weights and groups."""
    y, p, w = hostile_rows(rng, classes)
    n = len(y) if isinstance(y, np.ndarray) and len(y) else 1
    groups = hostile_column(rng, n) if rng.random() < 0.2 else None
    return y, p, n, {"sample_weight": declared(rng, w), "groups": groups}
