import pickle
from pathlib import Path

import calibre
import numpy as np
import pytest
from calibre import ScoreSummary
from numpy.testing import assert_allclose, assert_array_equal

DATA = Path(__file__).parents[3] / "shared" / "data"


def draw(rows, seed=0):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 6, rows)
    return (logits / 2 + rng.logistic(size=rows) > 0).astype(int), 1 / (1 + np.exp(-logits))


def assert_same_rows(found, expected):
    assert_array_equal(found.y_true, expected.y_true)
    assert_allclose(found.y_pred, expected.y_pred, rtol=1e-12)
    assert_array_equal(found.sample_weight, expected.sample_weight)


def of(*data, **options):
    return ScoreSummary(**options).update(*data)


def figures(y, p, weights=None):
    parts = calibre.score_decomposition(y, p, sample_weight=weights)
    ece = calibre.expected_calibration_error
    return [
        parts["miscalibration"],
        *(ece(y, p, n_bins=n, sample_weight=weights) for n in (10, 15)),
    ]


def errors(y, p, rows):
    """How far the rows' MCB and ECE are from the exact ones."""
    return list(np.abs(np.subtract(figures(*rows), figures(y, p))))


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the real data in ../shared/data")
def test_ece_and_mcb_of_real_forecasts_are_within_1e_4():
    worst = {}
    for path in sorted(DATA.glob("*.npz")):
        data = np.load(path)
        for key in (key for key in data if key.partition("_")[0] in ("p", "logits")):
            y, p = data["y"], data[key].astype(float)
            if key == "logits":
                p = np.exp(p - p.max(axis=1, keepdims=True))
                p /= p.sum(axis=1, keepdims=True)
            summary = ScoreSummary().update(y, p)
            if summary.n_classes == 2:
                found = errors(y, p, summary.rows())
            else:
                top = calibre.top_label(y, p)
                found = errors(*top, of(*top).rows())
                for column in range(summary.n_classes):
                    found += errors(y == column, p[:, column], summary.rows(column))
            worst[path.stem, key] = max(found)
    assert max(worst.values()) < 1e-4, worst


def test_rows_stand_in_for_the_data():
    y, p = draw(300_000)
    rows = of(y, p).rows()
    assert max(errors(y, p, rows)) < 1e-5
    assert calibre.log_loss(**rows._asdict()) == pytest.approx(calibre.log_loss(y, p), abs=1e-5)
    for calibrator in calibre.PlattCalibrator(), calibre.TemperatureScaler():
        exact = calibrator.clone().fit(p, y).transform(p)
        calibrator.fit(rows.y_pred, rows.y_true, rows.sample_weight)
        assert_allclose(calibrator.transform(p), exact, atol=1e-4)


def test_size_is_bounded_and_no_score_moves_far():
    tail = 10 ** np.random.default_rng(0).uniform(-12, -1, 200_000)
    p = np.sort(np.concatenate([tail, 1 - tail, np.linspace(0, 1, 200_000)]))
    rows = of(np.zeros(len(p), bool), p).rows()
    assert len(rows.y_pred) < 20_000
    moved = np.abs(np.repeat(rows.y_pred, rows.sample_weight.astype(int)) - p)
    assert moved.max() <= 1 / 12_000
    assert (moved <= 0.016 * np.minimum(p, 1 - p) + 2.4e-10).all()


def test_merging_is_associative_and_changes_neither_side():
    y, p = draw(3000)
    a, b, c = (of(y[part], p[part]) for part in np.split(np.arange(3000), [10, 1700]))
    batches = of(y[:5], p[:5]).update([], []).update(y[5:], p[5:])
    empty = ScoreSummary()
    for merged in a.merge(b).merge(c), a.merge(b.merge(c)), empty.merge(batches).merge(empty):
        assert_same_rows(merged.rows(), of(y, p).rows())
    assert (a.total_weight, empty.total_weight) == (10, 0)


def test_a_weight_counts_as_copies():
    y, p = draw(500)
    weights = np.arange(500) % 4
    summary = of(y, p, weights).update(y, p, 0 * weights)
    assert_same_rows(summary.rows(), of(y.repeat(weights), p.repeat(weights)).rows())


def test_each_class_is_summarised_against_the_rest():
    P, y = np.random.default_rng(0).dirichlet([1, 1, 1], 300), np.arange(300) % 3
    names = np.array(["c", "a", "b"])
    summary = of(names[y[:1]], P[:1], classes=names).update(names[y[1:]], P[1:])
    for column in range(3):
        assert_same_rows(summary.rows(column), of(y == column, P[:, column]).rows())
    with pytest.raises(ValueError, match="say which"):
        summary.rows()
    with pytest.raises(ValueError, match="at most"):
        summary.rows(3)
    with pytest.raises(ValueError, match="same classes"):
        summary.merge(of(names[y], P))


def test_batches_of_one_label_merge_under_pos_label():
    events, others = (of([label], [0.5], pos_label="yes") for label in ("yes", "no"))
    assert_same_rows(events.merge(others).rows(), of([0, 1], [0.5, 0.5]).rows())
    with pytest.raises(ValueError, match="pos_label"):
        events.merge(of(["no"], [0.5], pos_label="no"))


def test_a_pickle_keeps_the_bits_and_takes_more_rows():
    y, p = draw(1000)
    copy = pickle.loads(pickle.dumps(of(y, p)))
    assert_array_equal(copy.rows(), of(y, p).rows())
    assert copy.update(y, p).total_weight == 2000
    assert pickle.loads(pickle.dumps(ScoreSummary())).n_classes == 0


@pytest.mark.parametrize(
    "batch",
    [([0], [np.nan]), ([0], [3.0]), ([0, 1], [0.5]), ([0], [0.5], [-1]), ([0], [[0.2, 0.3, 0.5]])],
)
def test_a_bad_batch_changes_nothing(batch):
    summary = of([1], [0.5])
    with pytest.raises(ValueError, match=r"y_pred|sample_weight|classes"):
        summary.update(*batch)
    assert_same_rows(summary.rows(), of([1], [0.5]).rows())


def test_an_empty_summary_has_no_rows():
    with pytest.raises(ValueError, match="empty"):
        ScoreSummary().rows()
