"""Error rates with censored outcomes, over cohorts drawn at random.

Usage: python benches/censoring.py
"""

import sys
from pathlib import Path

import calibre
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from cohorts import Cohort, kaplan_meier_rejects

COHORTS, SAMPLES = 40, 400
METRICS = ["observed_expected", "slope"]


def outcomes(cohort, rng):
    time, event, risk, too_high = cohort.draw(rng)
    y = calibre.censored(time, event, horizon=1)
    found = calibre.evaluate(y, risk, metrics=METRICS)
    return [
        np.mean((event == 0) & (time <= 1)),
        *(calibre.calibration_test(y, p).p_value < 0.05 for p in (risk, too_high)),
        kaplan_meier_rejects(time, event, too_high),
        *(found["lower"] < 1) & (found["upper"] > 1),
    ]


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    cohorts = [Cohort.random(rng) for _ in range(COHORTS)]
    means = [np.mean([outcomes(one, rng) for _ in range(SAMPLES)], axis=0) for one in cohorts]
    censored, size, power, other, *coverages = np.transpose(means)
    # The Kaplan-Meier test is valid only where censoring does not follow the risk.
    relative = (power / other)[[one.dependence == 0 for one in cohorts]]
    figures = {"censored": censored, "size": size, "relative power": relative}
    for name, values in (figures | dict(zip(METRICS, coverages, strict=True))).items():
        print(f"{name}: mean {values.mean():.3f}, from {values.min():.3f} to {values.max():.3f}")
