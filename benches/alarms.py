"""The monitor's false alarms and delays, on days that vary.

Usage: python benches/alarms.py
"""

import calibre
import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

YEARS = 200
LOG_ODDS = np.linspace(-3, 0, 10)


def correlated(correlation):
    return lambda rng: lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=465)
    )[100:]


#: A year of daily shifts with a variance of 1.
DAYS = {
    "normal": lambda rng: rng.normal(size=365),
    "heavy tails": lambda rng: rng.standard_t(3, 365) / np.sqrt(3),
    "weekly cycle": lambda rng: np.sin(np.arange(365) * 2 * np.pi / 7) + rng.normal(0, 0.7, 365),
    "correlation 0.5": correlated(0.5),
    "correlation 0.8": correlated(0.8),
}


def first_alarm(rng, shifts):
    monitor, size = calibre.CalibrationMonitor(), int(10 ** rng.uniform(2, 4))
    p, weights = expit(LOG_ODDS), calibre.counts(np.full(10, size))
    rates = rng.binomial(size, expit(LOG_ODDS + shifts[:, None])) / size
    alarms = (monitor.update(y, p, weights, period=day).alarm for day, y in enumerate(rates))
    return next((day for day, alarm in enumerate(alarms) if alarm), np.inf)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    for name, draw in DAYS.items():
        days = [first_alarm(rng, rng.uniform(0.1, 0.4) * draw(rng)) for _ in range(YEARS)]
        print(f"{name}: a false alarm in {np.isfinite(days).mean():.1%} of years")
    for start in 0, 30, 180:
        drift = 0.5 * (np.arange(365) >= start)
        days = [first_alarm(rng, rng.normal(drift, 0.2)) - start for _ in range(YEARS)]
        print(f"a shift of 0.5 from day {start}: median {np.median(days)} days, worst {max(days)}")
