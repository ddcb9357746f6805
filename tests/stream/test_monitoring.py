"""The monitor's false alarms and delays, and shifts of the base rate."""

import pickle

import calibre
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.pipeline import make_pipeline


def batch(rng, rows, shift=0.0, slope=1.0):
    z = rng.normal(-1, 1.5, rows)
    return rng.random(rows) < expit(slope * z + shift), expit(z)


def test_false_alarms_are_within_alpha_even_on_sorted_batches():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        monitor = calibre.CalibrationMonitor(0.2, tolerance=0)
        for _ in range(30):
            y, p = batch(rng, 150)
            monitor.update(np.sort(y), p[y.argsort()])
        alarms += monitor.alarm
    assert 5 < alarms < 60


@pytest.mark.parametrize(
    ("drift", "most", "words"),
    [({"shift": 0.3}, 2800, "too low"), ({"slope": 0.8}, 3500, "overconfident")],
)
@pytest.mark.parametrize("size", [40, 200, 500])
def test_the_delay_hardly_depends_on_the_batches(drift, most, words, size):
    rng, delays, named = np.random.default_rng(0), [], 0
    for _ in range(31):
        monitor = (
            calibre.CalibrationMonitor().update(*batch(rng, 10_000)).update(*batch(rng, 10_000))
        )
        while not monitor.alarm:
            monitor.update(*batch(rng, size, **drift))
        delays.append(monitor.n_observations - 20_000)
        named += words in monitor.finding
    assert np.median(delays) <= most
    assert named >= 22


def test_it_says_how_much_and_since_when_and_resumes(tmp_path):
    rng, monitor = np.random.default_rng(0), calibre.CalibrationMonitor(pos_label="yes")
    for step in range(2000):
        y, p = batch(rng, 50, shift=-0.5 * (step >= 1600))
        monitor.update(np.where(y, "yes", "no"), p)
    assert monitor.since == pytest.approx(80_000, abs=500)
    assert float(monitor.finding.split("shift of ")[1][:5]) == pytest.approx(-0.5, abs=0.05)
    monitor.save(tmp_path / "monitor.json")
    assert (tmp_path / "monitor.json").stat().st_size < 30_000
    copies = monitor, calibre.load(tmp_path / "monitor.json"), pickle.loads(pickle.dumps(monitor))
    assert len({copy.update(["yes", "no"], [0.2, 0.3]).to_json() for copy in copies}) == 1
    assert monitor.plot().get_yscale() == "log"


def test_counts_and_classes_work_and_undeclared_weights_do_not():
    rows = calibre.CalibrationMonitor().update([1] * 30 + [0] * 70, [0.2] * 100)
    counted = calibre.CalibrationMonitor().update([0.3], [0.2], calibre.counts([100]))
    top = calibre.CalibrationMonitor().update([0] * 30 + [1] * 70, [[0.2] + [0.1] * 8] * 100)
    assert rows.e_value == pytest.approx(counted.e_value)
    assert top.e_value > 0.75 * rows.e_value
    with pytest.raises(ValueError, match="counts"):
        rows.update([0, 1], [0.2, 0.3], [3, 4])
    with pytest.raises(ValueError, match="classes"):
        top.update([0, 1], [0.2, 0.3])
    assert rows.n_observations == top.n_observations == 100


@pytest.mark.parametrize(
    ("new", "distance"), [([0.7, 0.2, 0.1], 2), ([0.9, 0.1, 0.0], 2), ([0.2, 0.3, 0.5], 0.3)]
)
def test_em_finds_the_new_shares(new, distance):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 30_000, p=new)
    P = softmax(distance * (rng.normal(size=(30_000, 3)) + distance * np.eye(3)[labels]), axis=1)
    shift = calibre.PriorShift([1 / 3] * 3).fit(P)
    assert_allclose(shift.to_prior_, new, atol=0.02 / distance)
    assert_allclose(shift.transform(P).mean(axis=0), shift.to_prior_, atol=2e-3)
    assert_allclose(calibre.from_json(shift.to_json()).transform(P), shift.transform(P))


def test_a_known_shift_needs_no_fit_and_follows_another_calibrator():
    y, p = batch(np.random.default_rng(0), 500)
    shift = calibre.PriorShift(0.3, 0.05)
    for copy in (
        shift,
        clone(shift),
        calibre.from_json(shift.to_json()),
        pickle.loads(pickle.dumps(shift)),
    ):
        assert_allclose(copy.transform(p), calibre.adjust_prior(p, from_prior=0.3, to_prior=0.05))
    chain = make_pipeline(calibre.PlattCalibrator(), clone(shift)).fit(p, y)
    assert_allclose(chain.transform(p), shift.transform(chain[0].transform(p)))
    with pytest.raises(calibre.NotFittedError):
        calibre.PriorShift(0.3).transform(p)
