"""Files of format version 2 open, give what they gave, and are refused when damaged."""

import json
import pickle
from pathlib import Path

import calibre
import numpy as np
import pytest
from numpy.testing import assert_allclose

FOLDER = Path(__file__).parents[1] / "fixtures" / "v2"
CASES = json.loads((FOLDER.parent / "v2-outputs.json").read_text("utf-8"))
JUNK = [None, -1, 0, 64, 1e300, -1e300, 2**63, "x", [], {}, [[]], True]


def outputs(loaded, case):
    if isinstance(loaded, calibre.ScoreSummary):
        return loaded.report().log_loss
    if isinstance(loaded, calibre.CalibrationMonitor):
        return loaded.update([0, 1], [0.3, 0.6]).e_value if loaded.finding else None
    return loaded.transform(case["scores"], **case["options"])


@pytest.mark.parametrize("name", CASES)
def test_a_file_gives_its_recorded_outputs(name):
    text = (FOLDER / f"{name}.json").read_text("utf-8")
    assert json.loads(text)["version"] == 2
    for variant in (
        text,
        "\ufeff" + json.dumps(json.loads(text), indent=1, sort_keys=True).replace("\n", "\r\n"),
    ):
        assert_allclose(
            outputs(calibre.from_json(variant), CASES[name]), CASES[name]["outputs"], 1e-12, 1e-12
        )


def damage(saved, rng):
    node = saved
    while True:
        key = list(node if isinstance(node, dict) else range(len(node)))[rng.integers(len(node))]
        if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.1:
            break
        node = node[key]
    if rng.random() < 0.25:
        del node[key]
    else:
        node[key] = JUNK[rng.integers(len(JUNK))]
    return json.dumps(saved)


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_file_is_refused_or_harmless(name):
    rng, text, refused = np.random.default_rng(0), (FOLDER / f"{name}.json").read_text("utf-8"), 0
    for _ in range(300):
        try:
            loaded = calibre.from_json(damage(json.loads(text), rng))
            found = outputs(loaded, CASES[name])
        except (ValueError, TypeError):
            refused += 1
            continue
        assert not isinstance(loaded, calibre.BaseCalibrator) or np.all((found >= 0) & (found <= 1))
    assert refused > 100


def test_a_scaler_whose_map_has_no_temperature_is_refused():
    saved = json.loads((FOLDER.parent / "v1" / "TemperatureScaler.json").read_text("utf-8"))
    saved["map"] = {"steps": [{"kind": "normalize"}]}
    with pytest.raises(ValueError, match="no temperature"):
        calibre.from_json(json.dumps(saved))


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("monitor", ["state", "alarm_at"], -1),
        ("monitor", ["state", "recent", 0, "cases"], 1e20),
        ("summary", ["state", "top", "losses", 0], -1),
    ],
)
def test_a_state_that_no_rows_could_leave_is_refused(name, path, value):
    node = saved = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    with pytest.raises(ValueError, match="not valid"):
        calibre.from_json(json.dumps(saved))


def test_rows_sum_to_one_if_a_refinement_changes_the_leader():
    saved = json.loads((FOLDER / "refine.json").read_text("utf-8"))
    refinement = saved["map"]["steps"][0]["steps"][0]
    refinement["keeps_leader"], refinement["coefficients"][7] = False, -5
    try:
        loaded = calibre.from_json(json.dumps(saved))
    except ValueError:
        return
    assert_allclose(loaded.transform([0.24, 0.22, 0.2, 0.18, 0.16]).sum(), 1)


@pytest.fixture(scope="module")
def pickled():
    """What release 0.2.0 pickled, beside what it computed from each."""
    return pickle.loads((FOLDER.parent / "v2.pickle").read_bytes())


def test_pickled_calibrators_give_their_recorded_outputs(pickled):
    for calibrator, scores, options, expected in pickled["calibrators"].values():
        for each in calibrator, calibre.from_json(calibrator.to_json()):
            assert_allclose(each.transform(scores, **options), expected, 0, 1e-12)


def test_pickled_summaries_and_monitors_open_whole_and_go_on(pickled):
    for summary, rows in pickled["summaries"].values():
        assert [part.tolist() for part in summary.rows()] == rows
        assert summary.merge(summary).report().n_observations == 200
    monitor, e_value, rows, alarm = pickled["monitor"]
    assert (monitor.n_observations, monitor.alarm) == (rows, alarm)
    assert monitor.e_value == pytest.approx(e_value, rel=1e-12)
    assert monitor.update([0, 1], [0.3, 0.6]).n_observations == rows + 2


def test_pickled_results_still_print_and_convert(pickled):
    for result in pickled["results"].values():
        assert len(str(result)) > 20
        assert result.to_dict()
