"""What labels mean, in every function."""

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import BINARY, CALIBRATORS, CLASS_CALIBRATORS, MULTICLASS, numbers
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMES = ["dog", "cat", "bird"]


@pytest.mark.parametrize("name", BINARY)
def test_spellings_of_binary_labels(name):
    call, (y, p) = BINARY[name], binary(60)
    expected, words = numbers(call(y, p)), np.array(["spam", "ham"])[y]
    for labels, pos_label in [
        (y == 1, None),
        (2 * y - 1, None),
        (2.0 * y - 1, None),
        (np.eye(2)[y], None),
        (y + 1, 2),
        (2 - y, 1),
        (1 - y, 0),
        (y == 0, False),
        (words, "ham"),
        (words.tolist(), "ham"),
        (pd.Series(words, dtype="category"), "ham"),
        (pl.Series(words), "ham"),
    ]:
        assert_allclose(numbers(call(labels, p, pos_label=pos_label)), expected, rtol=1e-12)


@pytest.mark.parametrize("name", BINARY)
def test_other_binary_labels_are_refused(name):
    call, (y, p) = BINARY[name], binary(60)
    for labels in (y + 1, 2 * y, y.astype(str), np.where(y, "yes", "no")):
        with pytest.raises(ValueError, match="pos_label"):
            call(labels, p)
    for labels, pos_label in [(y, 2), (y, "1"), (np.arange(60) % 3, 1), (y.astype(str), 1)]:
        with pytest.raises(ValueError, match="pos_label"):
            call(labels, p, pos_label=pos_label)
    with pytest.raises(ValueError, match="-1"):
        call(np.arange(60) % 3 - 1, p)


@pytest.mark.parametrize(
    "name", [name for name in CALIBRATORS if name not in ("nearly-cv", "spline-cv", "auto")]
)
def test_a_soft_target_is_a_weighted_event_and_non_event(name):
    _, p = binary(60)
    share = np.random.default_rng(0).binomial(4, p)
    soft = CALIBRATORS[name]().fit(p, share / 4, np.full(60, 4))
    hard = CALIBRATORS[name]().fit(np.tile(p, 2), [1] * 60 + [0] * 60, np.append(share, 4 - share))
    assert_allclose(soft.transform(p), hard.transform(p), atol=1e-6)


@pytest.mark.parametrize("name", BINARY)
def test_swapped_arguments_are_recognised(name):
    y, p = binary(60)
    with pytest.raises(ValueError, match="swapped"):
        BINARY[name](p, y)


@pytest.mark.parametrize("name", MULTICLASS)
def test_spellings_of_class_labels(name):
    call, (y, P) = MULTICLASS[name], multiclass(60, 3)
    expected, words = numbers(call(y, P)), np.array(NAMES)[y]
    frame = pd.DataFrame(P, columns=NAMES)
    for labels, table, classes in [
        (np.eye(3)[y], P, None),
        (np.eye(3, dtype=bool)[y], P, None),
        (y + 1, P, [1, 2, 3]),
        (10.0 * y + 10, P, None),
        (np.array([2, 0, 1])[y], pd.DataFrame(P, columns=[2, 0, 1]), None),
        (np.array(["10", "2", "3"])[y], P, None),
        (words, P, NAMES),
        (words.tolist(), P, np.array(NAMES)),
        (2 - y, P, [2, 1, 0]),
        (words, frame, None),
        (pd.Series(words, dtype="category"), frame, None),
        (pl.Series(words), pl.DataFrame(P, NAMES, orient="row"), None),
        (pd.get_dummies(words), frame, None),
        (pd.get_dummies(words), P, NAMES),
        (30 - 10 * y, pd.DataFrame(P, columns=[30, 20, 10]), None),
    ]:
        assert_allclose(numbers(call(labels, table, classes=classes)), expected, rtol=1e-12)


@pytest.mark.parametrize("name", MULTICLASS)
def test_unclear_class_labels_are_refused(name):
    call, (y, P) = MULTICLASS[name], multiclass(60, 3)
    words = np.array(NAMES)[y]
    for labels, table, classes in [
        (np.array(NAMES)[y % 2], P, None),
        ((y % 2).astype(str), P, None),
        (np.arange(60) % 4, P, None),
        (y % 2 + 2, P, None),
        (words, P, NAMES[:2]),
        (words, P, ["dog", "cat", "cat"]),
        (words, P, ["dog", "cat", "fish"]),
        (words, pd.DataFrame(P, columns=NAMES), sorted(NAMES)),
    ]:
        with pytest.raises(ValueError, match="classes"):
            call(labels, table, classes=classes)
    with pytest.raises(TypeError, match="classes"):
        call(words, P, classes=set(NAMES))
    for labels in (np.ones((60, 3)), np.zeros((60, 3)), np.eye(4)[y], P):
        with pytest.raises(ValueError, match="one-hot"):
            call(labels, P)


@pytest.mark.parametrize("name", MULTICLASS)
def test_columns_named_for_other_labels_are_not_matched_by_sorting(name):
    y, P = multiclass(60, 3)
    with pytest.raises(ValueError, match="classes"):
        MULTICLASS[name](np.array(["dog", "cat", "fish"])[y], pd.DataFrame(P, columns=NAMES))


@pytest.mark.parametrize("name", CLASS_CALIBRATORS)
def test_named_columns_are_refused_in_another_order(name):
    y, P = multiclass(60, 3)
    frame = pd.DataFrame(P, columns=NAMES)
    fitted = CALIBRATORS[name]().fit(frame, np.array(NAMES)[y])
    assert fitted.classes_.tolist() == NAMES
    assert_array_equal(fitted.transform(frame), fitted.transform(P))
    with pytest.raises(ValueError, match="order"):
        fitted.transform(frame[sorted(NAMES)])


def test_one_label_alone_keeps_its_meaning():
    assert calibre.brier_score(["a"], [0.25], pos_label="b") == 0.0625
    assert calibre.brier_score(["b"], [0.25], pos_label="b") == 0.5625
    assert calibre.log_loss([2], [[0.5, 0.25, 0.25]]) == pytest.approx(np.log(4))
