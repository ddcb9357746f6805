"""Monitors, summaries and refits on traffic that varies by day and by key, and is downsampled."""

import datetime
import json
import pickle

import calibre
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax


def batch(rng, rows, shift=0.0, centre=-1.5):
    z = rng.normal(centre, 1.2, rows)
    return rng.random(rows) < expit(z + shift), expit(z)


def downsampled(rng, y, p, kept):
    """`kept` is each non-event's chance."""
    chance = np.where(y, 1, kept)
    rows = rng.random(len(y)) < chance
    return y[rows], p[rows], calibre.sampling_weights(1 / chance[rows])


def day(rng, shift):
    """Twenty thousand rows, as counts at ten scores."""
    z = np.linspace(-3, 0, 10)
    return rng.binomial(2000, expit(z + shift)) / 2000, expit(z), calibre.counts(np.full(10, 2000))


def test_shifts_within_the_tolerance_raise_no_alarm_under_any_design():
    rng, alarms = np.random.default_rng(0), 0
    for run in range(120):
        monitor, shift, keys = (
            calibre.CalibrationMonitor(0.1),
            rng.choice([-0.05, 0.05]),
            rng.choice([1, 30]),
        )
        for _ in range(15):
            rows = batch(rng, 3000, shift, -3)
            rows = downsampled(rng, *rows, rng.choice([0.02, 0.2], 3000)) if run % 2 else rows
            monitor.update(*rows, by=rng.integers(0, keys, len(rows[0])))
        alarms += monitor.alarm
    assert alarms <= 12


def test_a_small_shift_is_found_only_past_the_tolerance():
    rng, strict, usual = (
        np.random.default_rng(0),
        calibre.CalibrationMonitor(tolerance=0),
        calibre.CalibrationMonitor(),
    )
    for _ in range(1000):
        rows = day(rng, 0.04)
        strict.update(*rows), usual.update(*rows)
    assert strict.shift == pytest.approx(0.04, abs=0.005)
    assert (usual.alarm, usual.shift) == (False, None)
    assert "tolerance of 0.05" in usual.finding


def test_a_downsampled_log_shows_its_shift():
    rng, monitor = np.random.default_rng(0), calibre.CalibrationMonitor()
    for _ in range(10):
        monitor.update(*downsampled(rng, *batch(rng, 50_000, 0.4, -5), 0.02))
    assert monitor.shift == pytest.approx(0.4, abs=0.08)


def daily_shifts(rng, kind, spread, days=365):
    noise = rng.standard_t(3, days) / 3**0.5 if kind == "heavy" else rng.normal(size=days)
    if kind == "weekly":
        noise = 0.7 * noise + np.sin(2 * np.pi * np.arange(days) / 7)
    for index in range(1, days if kind == "correlated" else 0):
        noise[index] = 0.6 * noise[index - 1] + 0.8 * noise[index]
    return spread * noise


@pytest.mark.parametrize("kind", ["normal", "heavy", "weekly", "correlated"])
def test_days_that_vary_raise_no_alarm(kind):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(40):
        monitor = calibre.CalibrationMonitor()
        for number, shift in enumerate(daily_shifts(rng, kind, rng.uniform(0.1, 0.4))):
            monitor.update(*day(rng, shift), period=number)
        alarms += monitor.alarm
    assert alarms <= 2


@pytest.mark.parametrize("start", [0, 100])
def test_a_lasting_shift_among_varying_days_is_found(start):
    rng, delays, since = np.random.default_rng(0), [], []
    for _ in range(31):
        monitor, number = calibre.CalibrationMonitor(), 0
        while not monitor.alarm:
            monitor.update(*day(rng, rng.normal(0.5 * (number >= start), 0.2)), period=number)
            number += 1
        delays.append(number - start)
        since.append(monitor.since or 0)
    assert np.median(delays) <= 12
    assert abs(np.median(since) - start) <= 1


def test_a_period_may_come_in_batches_or_as_a_column_and_is_saved():
    rng, whole, parts = (
        np.random.default_rng(0),
        calibre.CalibrationMonitor(),
        calibre.CalibrationMonitor(),
    )
    dates = pd.Series(pd.date_range("2026-01-01", periods=30).repeat(2000))
    y, p = batch(rng, 60_000, np.where(dates >= "2026-01-15", 0.8, 0))
    whole.update(y, p, period=dates)
    for rows in np.split(np.arange(60_000), 60):
        parts = pickle.loads(pickle.dumps(parts.update(y[rows], p[rows], period=dates[rows[0]])))
    assert parts.e_value == pytest.approx(whole.e_value)
    assert abs(whole.since - datetime.date(2026, 1, 15)).days <= 1
    assert json.loads(json.dumps(whole.to_dict()))["since"] == str(whole.since)
    for period, words in (dates[0], "ended"), (None, "every batch"):
        with pytest.raises(ValueError, match=words):
            whole.update(y[:5], p[:5], period=period)
    assert (whole.reset().alarm, whole.n_observations, whole.e_value) == (
        False,
        0,
        pytest.approx(1),
    )


def test_batches_that_swing_both_ways_name_the_period():
    rng, monitor = np.random.default_rng(0), calibre.CalibrationMonitor()
    for shift in rng.normal(0, 0.2, 15):
        monitor.update(*day(rng, shift))
    assert "pass period" in monitor.finding


def test_a_small_key_that_drifts_is_named():
    rng, monitor = np.random.default_rng(0), calibre.CalibrationMonitor()
    while not monitor.alarm:
        carrier = rng.choice([f"c{k}" for k in range(25)], 1000)
        monitor.update(*batch(rng, 1000, np.log(2) * (carrier == "c7")), by=carrier)
    assert monitor.n_observations <= 15_000
    assert calibre.from_json(monitor.to_json()).segment == "c7"
    assert "for 'c7' are too low" in monitor.finding


def test_a_class_that_never_leads_is_watched():
    rng, monitor = np.random.default_rng(0), calibre.CalibrationMonitor(classes=["a", "b", "c"])
    for _ in range(10):
        z = rng.normal(size=(1000, 3)) + np.array([0, 0, -5])
        y = (z + np.array([0, 0, 1]) + rng.gumbel(size=z.shape)).argmax(axis=1)
        monitor.update(np.array(["a", "b", "c"])[y], softmax(z, axis=1))
    assert monitor.segment == "c"


def test_rounded_zeros_are_named_and_never_decide():
    assert not calibre.CalibrationMonitor().update([1], [1e-12]).alarm
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(20):
        monitor = calibre.CalibrationMonitor()
        for _ in range(20):
            y, p = batch(rng, 2000, 0, -3.4)
            monitor.update(y, p.round(2))
        alarms += monitor.alarm
    assert alarms <= 1
    assert "exactly 0" in monitor.finding


def test_a_summary_of_a_downsampled_log_agrees_with_its_rows():
    rng, alarms = np.random.default_rng(0), 0
    for shift in [0] * 40 + [0.3]:
        y, p, weights = downsampled(rng, *batch(rng, 60_000, shift, -4.5), 0.03)
        summary = calibre.ScoreSummary()
        for rows in np.array_split(np.arange(len(y)), 3):
            summary.update(y[rows], p[rows], weights[rows])
        alarms += summary.report().is_miscalibrated
    assert 1 <= alarms <= 2
    ours, theirs = summary.report(), calibre.calibration_report(y, p, sample_weight=weights)
    assert (ours.verdict, ours.n_observations, ours.design) == (
        theirs.verdict,
        theirs.n_observations,
        theirs.design,
    )
    one, other = (report.estimates["observed_expected"] for report in (ours, theirs))
    assert one.value == pytest.approx(other.value)
    assert one.upper - one.lower == pytest.approx(other.upper - other.lower, rel=0.35)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_summary_by_key_gives_the_table_of_its_rows(is_weighted):
    rng = np.random.default_rng(0)
    country = rng.choice(["de", "br", "us"], 20_000)
    y, p = batch(rng, 20_000, 0.5 * (country == "br"))
    weights = (
        calibre.sampling_weights(rng.uniform(1, 3, 20_000)) if is_weighted else np.ones(20_000)
    )
    first, second = (
        calibre.ScoreSummary().update(y[rows], p[rows], weights[rows], by=country[rows])
        for rows in np.split(np.arange(20_000), 2)
    )
    summary = calibre.from_json(first.merge(second).to_json())
    ours, theirs = (
        summary.table(),
        calibre.calibration_table(y, p, by=country, sample_weight=weights),
    )
    assert ours["group"] == theirs["group"]
    for name in "n", "observed", "expected", "slope":
        assert ours[name] == pytest.approx(theirs[name], rel=2e-3)
    assert summary["br"].report().is_miscalibrated
    with pytest.raises(ValueError, match="every batch"):
        summary.update(y, p)
    assert summary.reset().n_classes == 0


def drifting(rng, rows=30_000):
    time = rng.uniform(0, 60, rows)
    return *batch(rng, rows, np.sin(time / 10)), time


def test_refits_never_use_a_label_before_it_is_known():
    y, p, time = drifting(np.random.default_rng(0))
    plan = {"time": time, "every": 5, "delay": 7}
    before = calibre.walk_forward(calibre.PlattCalibrator(), p, y, **plan).predictions
    start = time.min()
    after = calibre.walk_forward(
        calibre.PlattCalibrator(), p, y ^ (time >= start + 23), **plan
    ).predictions
    assert np.isnan(before).tolist() == (time < start + 10).tolist()
    np.testing.assert_array_equal(before[time < start + 35], after[time < start + 35])
    assert (before != after)[time >= start + 35].all()
    known, served = time < start + 13, (time >= start + 20) & (time < start + 25)
    assert before[served] == pytest.approx(
        calibre.PlattCalibrator().fit(p[known], y[known]).transform(p[served])
    )


def test_a_short_memory_follows_a_drift_and_dates_do_as_numbers():
    y, p, time = drifting(np.random.default_rng(0))
    time = np.floor(time)
    long, short = (
        calibre.walk_forward(calibre.PlattCalibrator(), p, y, time=time, every=2, half_life=life)
        for life in (None, 2)
    )
    assert (
        short.overall.flat()["refitted/log_loss"] < 0.97 * long.overall.flat()["refitted/log_loss"]
    )
    dates = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(time, unit="D")
    dated = calibre.walk_forward(
        calibre.PlattCalibrator(),
        p,
        y,
        time=pd.Series(dates),
        every="2d",
        half_life=pd.Timedelta(days=2),
    )
    np.testing.assert_allclose(dated.predictions, short.predictions)
    assert len(dated.plot().lines[0].get_xdata()) == 29
    json.dumps(dated.to_dict(), allow_nan=False)
    with pytest.raises(TypeError, match="duration"):
        calibre.walk_forward(calibre.PlattCalibrator(), p, y, time=dates, every=2)


def test_refits_take_features_classes_and_weights():
    rng = np.random.default_rng(0)
    z, shop, time = rng.normal(size=(6000, 3)), rng.integers(0, 3, 6000), np.arange(6000)
    y = np.array(["c", "a", "b"])[(z + np.eye(3)[shop] + rng.gumbel(size=z.shape)).argmax(axis=1)]
    result = calibre.walk_forward(
        calibre.SegmentCalibrator(),
        pd.DataFrame(softmax(z, axis=1), columns=["c", "a", "b"]),
        y,
        time=time,
        every=2000,
        features={"shop": shop},
        sample_weight=calibre.sampling_weights(rng.uniform(1, 2, 6000)),
    )
    losses = result.overall.flat()
    assert losses["refitted/log_loss"] < losses["raw/log_loss"] - 0.04
    assert calibre.log_loss(
        y[2000:], result.predictions[2000:], classes=["c", "a", "b"]
    ) == pytest.approx(losses["refitted/log_loss"], abs=0.01)


@pytest.mark.parametrize("shift", [-2, 3])
def test_a_large_shift_is_not_taken_for_a_slope(shift):
    rng, monitor = np.random.default_rng(0), calibre.CalibrationMonitor()
    for number in range(60):
        monitor.update(*batch(rng, 500, shift * (number >= 40), 0), period=number)
        assert monitor.slope is None
    assert monitor.shift == pytest.approx(shift, rel=0.15)
    figure = monitor.plot().figure
    figure.canvas.draw()
    assert [ax.get_position().y1 < 1 for ax in figure.axes] == [True, True]


def test_periods_go_in_the_order_of_time():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(60), 300)
    (y, p), names = batch(rng, len(days), 1.0 * (days >= 30)), np.char.add("day", days.astype(str))
    assert calibre.CalibrationMonitor().update(y, p, period=names).since in ("day29", "day30")
    with pytest.raises(calibre.InputError, match="order is unknown"):
        calibre.CalibrationMonitor().update(y, p, period=rng.permutation(names))
    monitor = calibre.CalibrationMonitor().update(y, p, period=datetime.date(2026, 1, 2))
    with pytest.raises(calibre.InputError, match="in order"):
        monitor.update(y, p, period=datetime.date(2026, 1, 1))


def test_keys_go_by_their_columns_names_and_a_missing_one_is_named():
    rng = np.random.default_rng(0)
    a, b = rng.choice(["x", None], 20_000), rng.choice(["u", "v"], 20_000)
    y, p = batch(rng, 20_000, 0.8 * (a != "x"))
    summary = calibre.ScoreSummary().update(y, p, by={"a": a, "b": b})
    assert len(summary.update(y, p, by={"b": b, "a": a}).table()["n"]) == 4
    assert calibre.CalibrationMonitor().update(y, p, by=a).segment == "(missing)"


def test_a_summary_with_groups_counts_rows_and_not_their_weights():
    (y, p), rows = batch(np.random.default_rng(0), 6000), np.arange(6000)
    weights, summary = calibre.sampling_weights(np.where(y, 100, 400)), calibre.ScoreSummary()
    for _ in range(2):
        summary.update(y, p, weights, groups=rows // 100, by=rows % 2)
    assert list(summary.table()["n"]) == [6000, 6000]
    assert summary.report().design.startswith("12,000 rows")


def test_fractional_times_fall_in_the_same_periods_as_whole_ones():
    (y, p), days = batch(np.random.default_rng(0), 6000), np.arange(6000) // 100
    whole, tenths = (
        calibre.walk_forward(calibre.PlattCalibrator(), p, y, time=days / unit, every=1 / unit)
        for unit in (1, 10)
    )
    assert np.array_equal(whole.predictions, tenths.predictions, equal_nan=True)
