"""Permuting named columns changes no result of any call, or is refused."""

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import BINARY, CALIBRATORS, MULTICLASS, OTHERS, numbers
from numpy.testing import assert_allclose
from samples import multiclass, normalised

NAMES = np.array(["ant", "bee", "cat", "dog", "elk"])
#: These give one result for each column, in the order of the columns.
BY_COLUMN = {"classwise_decomposition", "classwise_reliability", "own score"}


def draw(rng, count):
    """Labels and a frame, in one of the ways that names go with labels. Rounding makes ties."""
    y, P = multiclass(400, count, rng.integers(1000), 1.6)
    P = normalised(P.round(1) + 0.01) if rng.random() < 0.5 else P
    labels = NAMES[:count] if rng.random() < 0.5 else np.arange(count)
    return labels[y], pd.DataFrame(P, columns=[f"p_{label}" for label in labels])


def by_name(name, result, frame):
    """The numbers of a result, with whatever follows the columns put into the order of their
    names."""
    order = np.argsort(frame.columns)
    if isinstance(result, np.ndarray) and result.shape == frame.shape:
        return result[:, order].ravel()
    if isinstance(result, list) and name in BY_COLUMN:
        return numbers([result[index] for index in order])
    if isinstance(result, dict) and "worst_classes" in result:
        own = {"classwise_miscalibration": result["classwise_miscalibration"][order]}
        # Two classes are equally miscalibrated, so either may be called the worst.
        worst = np.argsort(order)[result["worst_classes"]] if len(order) > 2 else None
        return numbers(result | own | {"worst_classes": worst})
    if getattr(result, "classwise", None):
        return numbers(
            result.to_dict()
            | {"classes": None, "classwise": [result.classwise[index] for index in order]}
        )
    if isinstance(result, calibre.CalibrationTable):
        return np.array(
            [column[np.argsort(result["class"])] for column in result.columns.values()]
        ).ravel()
    return numbers(result)


def outcome(name, call, y, frame):
    try:
        return by_name(name, call(y, frame), frame)
    except calibre.InputError:
        return None


def compared(y, frame):
    models = {"sorted": frame[sorted(frame.columns)].pow(1.0), "given": frame}
    return calibre.compare_forecasts(y, models, reference="sorted")


MORE = {
    "compare_forecasts": compared,
    "by class": lambda y, P: calibre.evaluate(y, P, by="class"),
    "audit": lambda y, P: (
        calibre.audit_segments(y, P, {"x": np.arange(len(y)) % 3}, alpha=1).p_value
    ),
    "segments": lambda y, P: calibre.SegmentCalibrator().fit_transform(
        P, y, features={"x": np.arange(len(y)) % 3}
    ),
    "summary": lambda y, P: calibre.ScoreSummary().update(y, P).report().brier_score,
    "struct": lambda y, P: calibre.log_loss(y, pl.from_pandas(P).to_struct()),
    "prior": lambda y, P: calibre.PriorShift(
        pd.Series(y).value_counts(), pd.Series(y[:50]).value_counts()
    ).fit_transform(P),
    "prior by folds": lambda y, P: calibre.cross_val_calibrate(
        calibre.PriorShift(pd.Series(y).value_counts()), P, y
    ),
}
#: These compare scores with themselves or take no classes, and so have no columns to name.
UNNAMED = {"make_folds", "isotonic_regression", "threshold decision", "ranked decision"}
CALLS = [(name, 2) for name in BINARY | OTHERS | MORE if name not in UNNAMED]
CALLS += [
    (name, count) for name in MULTICLASS | MORE for count in (2, 5) if (name, count) not in CALLS
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "count"), CALLS)
def test_permuting_named_columns(name, count):
    call = (MULTICLASS | MORE if count > 2 else MULTICLASS | BINARY | OTHERS | MORE)[name]
    rng, answered = np.random.default_rng([count, *name.encode()]), 0
    for _ in range(8):
        y, frame = draw(rng, count)
        permuted = frame[frame.columns[rng.permutation(count) if count > 2 else [1, 0]]]
        before, after = outcome(name, call, y, frame), outcome(name, call, y, permuted)
        if before is not None and after is not None:
            answered += 1
            assert_allclose(after, before, rtol=1e-9, atol=1e-12)
    assert answered >= 1


@pytest.mark.parametrize("name", ["vector", "matrix", "per-class", "auto"])
def test_a_fit_keeps_the_callers_order_of_columns(name):
    y, P = multiclass(500, 4, 0, 1.6, [3, 1, 1, 0.5])
    order = [2, 0, 3, 1]
    fitted = CALIBRATORS[name]().fit(pd.DataFrame(P[:, order], columns=NAMES[order]), NAMES[y])
    assert fitted.classes_.tolist() == NAMES[order].tolist()
    expected = CALIBRATORS[name]().fit_transform(P, y)[:, order]
    assert_allclose(
        calibre.from_json(fitted.to_json()).transform(P[:, order]), expected, atol=1e-12
    )


def test_models_whose_columns_cannot_be_matched_to_the_labels_must_agree():
    y, P = multiclass(50, 3)
    frame = pd.DataFrame(P, columns=["x", "y", "z"])
    with pytest.raises(calibre.InputError, match="order"):
        calibre.evaluate(y, {"a": frame, "b": frame[["z", "x", "y"]]})
    assert calibre.calibration_report(y, frame).classes == ("x", "y", "z")


def test_later_batches_may_have_their_columns_in_any_order():
    y, P = multiclass(300, 3)
    frame = pd.DataFrame(P, columns=["c", "a", "b"])
    words = frame.columns[y].to_numpy()
    mixed = calibre.ScoreSummary().update(words, frame).update(words, frame[["a", "b", "c"]])
    plain = calibre.ScoreSummary().update(y, P).update(y, P)
    assert_allclose(mixed.rows(0), plain.rows(0))
