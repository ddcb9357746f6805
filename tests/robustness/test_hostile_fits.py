"""Segment, label and prior calibrators turn bad input into probabilities, or refuse it."""

import inspect

import calibre
import numpy as np
import pytest
from catalogue import BINARY_CALIBRATORS
from hostile import (
    EDGES,
    MARKS,
    OPTIONS,
    assert_probabilities,
    attempt,
    declared,
    generator,
    hostile_case,
    hostile_rows,
    hostile_scores,
    hostile_table,
    pick,
    spoiled,
)
from numpy.testing import assert_array_equal
from samples import binary

pytestmark = MARKS


def assert_transforms(fitted, X, context, **options):
    """If it takes `X`, it gives probabilities, and so does its saved form."""
    if (Q := attempt(fitted.transform, X, **options)) is not None:
        is_per_label = isinstance(fitted, calibre.PerLabelCalibrator)
        assert_probabilities(np.ravel(Q) if is_per_label else Q, (X, options, context))
        assert_array_equal(calibre.from_json(fitted.to_json()).transform(X, **options), Q)
    return Q


def test_segments():
    rng, answered = generator("segments"), 0
    for _ in range(250):
        classes = pick(rng, [None, None, 2, 3])
        y, p, n, options = hostile_case(rng, classes)
        features = hostile_table(rng, n)
        categorical = list(features)[:1] if type(features) is dict and rng.random() < 0.3 else None
        make = calibre.SegmentCalibrator(categorical=categorical)
        if n > 130 or (fitted := attempt(make.fit, p, y, features=features, **options)) is None:
            continue
        answered, context = answered + 1, (y, p, features, categorical, options)
        assert np.isfinite(fitted.gain_), context
        assert all(0 <= one.share <= 1 + 1e-9 for one in fitted.corrections_), context
        Q = assert_transforms(fitted, p, context, features=features)
        assert Q is not None or options["sample_weight"] is not None, context
        new = hostile_scores(rng, n + 1, classes)[1:]
        assert_transforms(fitted, spoiled(rng, new), context, features=features)
        assert_transforms(fitted, new, context, features=hostile_table(rng, n))
    assert answered >= 20


@pytest.mark.parametrize("name", [name for name in BINARY_CALIBRATORS if "-cv" not in name])
def test_labels(name):
    rng, answered = generator(name), 0
    for _ in range(40):
        _, _, n, options = hostile_case(rng)
        count, wild = pick(rng, [1, 2, 5]), rng.random() < 0.3
        X = hostile_scores(rng, n * count + 1, None, wild)[1:].reshape(n, count)
        Y = rng.random(X.shape) < rng.choice([0, 0.5, 0.5, 1], count)
        rows = X, spoiled(rng, Y) if rng.random() < 0.1 else Y, options["sample_weight"]
        make = calibre.PerLabelCalibrator(BINARY_CALIBRATORS[name](), from_logits=wild)
        if (fitted := attempt(make.fit, *rows)) is not None:
            answered += 1
            Q = assert_transforms(fitted, X, rows)
            assert Q is not None or rows[2] is not None, rows
            assert_transforms(fitted, spoiled(rng, X), rows)
    assert answered >= 5


def hostile_prior(rng, classes):
    prior = hostile_scores(rng, 2, classes)[0] if classes else pick(rng, EDGES)
    usual = np.full(classes, 1 / classes) if classes else 0.3
    return pick(rng, [usual, usual, usual, prior, prior, pick(rng, OPTIONS)])


def test_priors():
    rng, estimated = generator("priors"), 0
    for _ in range(300):
        classes = pick(rng, [None, 2, 3, 11])
        _, p, w = hostile_rows(rng, classes)
        old, new = hostile_prior(rng, classes), pick(rng, [None, hostile_prior(rng, classes)])
        fitted = attempt(calibre.PriorShift(old, new).fit, p, None, declared(rng, w))
        if fitted is None:
            continue
        context = old, new, p, w
        assert_transforms(fitted, spoiled(rng, hostile_scores(rng, 9, classes)), context)
        assert_transforms(fitted, p, context)
        if new is None and w is None:
            estimated += 1
            lower, upper = fitted.to_prior_interval_
            assert np.all((lower >= 0) & (lower <= fitted.to_prior_)), context
            assert np.all((fitted.to_prior_ <= upper) & (upper <= 1)), context
    assert estimated >= 20


def test_a_shift_to_a_mean():
    rng, answered = generator("mean"), 0
    for _ in range(200):
        (_, p, w), mean = hostile_rows(rng), pick(rng, [0.02, 0.5, pick(rng, EDGES)])
        if (q := attempt(calibre.adjust_prior, p, to_mean=mean, sample_weight=w)) is not None:
            answered += 1
            assert_probabilities(q, (p, w, mean))
            shares = None if w is None else np.ravel(w).astype(float) / np.max(w)
            found = np.average(np.ravel(q), weights=shares)
            assert found == pytest.approx(mean, abs=1e-6), (p, w, mean)
    assert answered >= 30


def test_a_mean_that_needs_a_vast_shift_is_reached_or_refused():
    q = attempt(calibre.adjust_prior, [1e-310] * 3, to_mean=0.5)
    assert q is None or q.mean() == pytest.approx(0.5)


def test_flatten():
    rng, answered = generator("flatten"), 0
    for _ in range(300):
        y, X = rng.integers(-1, 3, (2, 4)), rng.random((2, 4, 3))
        given = pick(rng, [(y, X), (y, X), (spoiled(rng, y), X), (y, spoiled(rng, X))])
        axis, ignore = (pick(rng, [-1, -1, pick(rng, OPTIONS)]) for _ in range(2))
        if (found := attempt(calibre.flatten, *given, class_axis=axis, ignore=ignore)) is not None:
            answered += 1
            assert len(found[0]) == len(found[1]), (given, axis, ignore)
    assert answered >= 30


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset])
def test_labels_to_ignore_in_any_collection(kind):
    labels, _ = calibre.flatten(
        [1, 255, -100], [0.5] * 3, class_axis=None, ignore=kind([255, -100])
    )
    assert labels.tolist() == [1]


@pytest.mark.parametrize("name", ["SegmentCalibrator", "PerLabelCalibrator", "PriorShift"])
def test_options(name):
    (y, p), cls = binary(30), getattr(calibre, name)
    needed = {"from_prior": 0.5} if name == "PriorShift" else {}
    extra = {"features": {"a": y}} if name == "SegmentCalibrator" else {}
    for option in inspect.signature(cls).parameters.keys() - {"progress"}:
        for value in OPTIONS:
            calibrator = cls(**needed | {option: value})
            Q = attempt(calibrator.fit_transform, p[:, None], y[:, None], **extra)
            assert Q is None or np.all((Q >= 0) & (Q <= 1)), (option, value)


X, Y = [[0.2, 0.3], [0.6, 0.7]], [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("shared", "message"),
    [
        (calibre.PlattCalibrator(pos_label=0), "no pos_label"),
        (calibre.PriorShift(0.5, 0.1), "binary calibrator"),
    ],
)
def test_what_labels_cannot_share_is_refused(shared, message):
    with pytest.raises((ValueError, TypeError), match=message):
        calibre.PerLabelCalibrator(shared).fit(X, Y)


def test_a_shared_map_without_an_answer_gives_no_probability():
    make = calibre.PerLabelCalibrator(calibre.IsotonicCalibrator(out_of_bounds="nan"))
    fitted = attempt(make.fit, X, Y)
    assert fitted is None or np.isnan(fitted.transform([[0.1, 0.9]])).all()
