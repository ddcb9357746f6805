"""Summaries and monitors take a bad batch whole or not at all, and always save."""

import inspect

import calibre
import numpy as np
import pytest
from hostile import JUNK, MARKS, OPTIONS, attempt, declared, generator, hostile_rows, pick
from numpy.testing import assert_array_equal

pytestmark = MARKS


def streams(name, make):
    """After each batch: the state, its saved form, and the batches so far."""
    rng, taken = generator(name), 0
    for _ in range(40):
        state, classes, batches = make(), pick(rng, [None, None, 2, 3]), []
        for _ in range(4):
            y, p, w = hostile_rows(rng, classes if rng.random() < 0.9 else 4)
            batches.append((y, p, declared(rng, w)))
            before = state.to_json()
            if attempt(state.update, *batches[-1]) is None:
                assert state.to_json() == before, batches
                continue
            taken += 1
            restored = calibre.from_json(state.to_json())
            assert restored.to_json() == state.to_json(), batches
            yield state, restored, batches
    assert taken >= 40


def test_monitors():
    for monitor, restored, batches in streams("monitor", calibre.CalibrationMonitor):
        assert 0 <= monitor.e_value < np.inf, batches
        assert monitor.alarm or monitor.e_value < 1 / monitor.alpha, batches
        assert "nan" not in monitor.finding, batches
        assert (restored.finding, restored.e_value) == (monitor.finding, monitor.e_value)


@pytest.mark.parametrize("top_label", [False, True])
def test_summaries(top_label):
    for summary, restored, batches in streams(
        "summary", lambda: calibre.ScoreSummary(top_label=top_label)
    ):
        if not summary.n_classes:
            continue
        column = 0 if summary.n_classes > 2 and not top_label else None
        y, p, w = rows = np.array(summary.rows(column))
        assert np.all((y >= 0) & (y <= 1) & (p >= 0) & (p <= 1) & (w > 0)), batches
        assert w.sum() == pytest.approx(summary.total_weight), batches
        assert_array_equal(restored.rows(column), rows)
        if (report := attempt(restored.report)) is not None:
            assert 0 <= report.brier_score <= 2.001, batches
            assert 0 <= report.log_loss <= 36.1, batches


@pytest.mark.parametrize("cls", [calibre.ScoreSummary, calibre.CalibrationMonitor])
def test_options(cls):
    for option in inspect.signature(cls).parameters:
        for value in OPTIONS:
            state = attempt(cls, **{option: value})
            if state is not None and attempt(state.update, [0, 1], [0.2, 0.7]) is not None:
                text = attempt(state.to_json)
                assert text is None or repr(calibre.from_json(text)) == repr(state), (option, value)


def test_a_summary_of_huge_weights_loads_or_is_refused():
    y, P = [0, 1], [[1e-9, 0.3, 0.7], [0.6, 1e-9, 0.4]]
    if (summary := attempt(calibre.ScoreSummary().update, y, P, [1e307] * 2)) is not None:
        assert calibre.from_json(summary.to_json()).total_weight == summary.total_weight


def test_what_is_not_text_is_not_a_saved_file():
    for value in [*JUNK, 5, 2**62]:
        with pytest.raises((TypeError, ValueError), match=r"str or bytes|not a saved"):
            calibre.from_json(value)
