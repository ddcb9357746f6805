"""Simulated cohorts with a horizon of 1, whose true risks are known."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Cohort:
    rows: int
    #: The mean and the spread of the log hazard.
    centre: float
    spread: float
    #: The hazards of a competing event and of censoring, and how the last follows the log hazard.
    competing: float
    censoring: float
    dependence: float
    #: Times are rounded up to so many steps, unless this is 0.
    steps: int

    @classmethod
    def random(cls, rng):
        return cls(
            int(np.exp(rng.uniform(np.log(400), np.log(5000)))),
            rng.uniform(-2.3, -0.5),
            rng.uniform(0.4, 1.1),
            rng.choice([0, rng.uniform(0, 0.5)]),
            rng.uniform(0.1, 1.6),
            rng.choice([0, rng.uniform(-0.4, 0.4)]),
            rng.choice([0, 12, 365]),
        )

    def draw(self, rng):
        """Times, codes, the true risks, and those of a hazard that is 1.3 times too high."""
        z = rng.normal(0, self.spread, self.rows)
        hazard = np.exp(self.centre + z)
        total = hazard + self.competing
        onset = rng.exponential(1 / total)
        leaves = rng.exponential(np.exp(-self.dependence * z) / self.censoring)
        if self.steps:
            onset, leaves = (np.ceil(one * self.steps) / self.steps for one in (onset, leaves))
        cause = np.where(rng.random(self.rows) < hazard / total, 1, 2)
        risks = [
            one / (one + self.competing) * -np.expm1(-one - self.competing)
            for one in (hazard, 1.3 * hazard)
        ]
        return np.minimum(onset, leaves), np.where(onset <= leaves, cause, 0), *risks


def kaplan_meier_rejects(time, event, risk):
    """A test at 5% of the Aalen-Johansen risk against the mean forecast, by the delta method."""
    times, place = np.unique(time, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place)[::-1])[::-1][times <= 1]
    own, ended = (np.bincount(place, one)[times <= 1] for one in (event == 1, event > 0))
    before = np.cumprod(np.r_[1, 1 - ended / at_risk])[:-1]
    incidence = np.cumsum(before * own / at_risk)
    later = incidence[-1] - incidence
    variance = np.sum(
        later**2 * ended / (at_risk * np.maximum(at_risk - ended, 1))
        + before**2 * own * (at_risk - own) / at_risk**3
        - 2 * later * before * own / at_risk**2
    )
    return abs(incidence[-1] - risk.mean()) > 1.96 * np.sqrt(variance)
