"""Seeded inputs."""

import numpy as np
from scipy.special import expit, logit

#: Probabilities that strain bucketing and binning, each a function of a generator and a size.
PROBABILITIES = {
    "uniform": lambda rng, n: rng.random(n),
    "two decimals": lambda rng, n: rng.random(n).round(2),
    "five values": lambda rng, n: rng.integers(0, 5, n) / 4,
    "one heavy tie": lambda rng, n: np.where(rng.random(n) < 0.6, 0.5, rng.random(n)),
    "zeros and ones": lambda rng, n: np.clip(rng.normal(0.5, 0.7, n), 0, 1),
    "both tails": lambda rng, n: expit(rng.normal(0, 15, n)),
    "rare": lambda rng, n: rng.beta(0.3, 20, n),
    "narrow": lambda rng, n: 0.5 + rng.integers(0, 300, n) * 2.0**-53,
    "sorted": lambda rng, n: np.sort(rng.random(n)),
    "float32": lambda rng, n: rng.random(n, dtype=np.float32),
}
SCORES = {
    **PROBABILITIES,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "subnormal": lambda rng, n: rng.integers(-500, 500, n) * 5e-324,
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-300, 300, n),
    "an outlier": lambda rng, n: np.append(rng.random(n - 1), 1e200),
    "signed zeros": lambda rng, n: rng.choice([-1.0, -0.0, 0.0, 2.0], n),
}


def outcomes(rng, chances):
    """Labels drawn at those chances, with both classes present."""
    y = (rng.random(len(chances)) < chances).astype(np.int64)
    y[:2] = 0, 1
    return y


def binary(n, seed=0, scale=1.0, shift=0.0):
    """Labels and forecasts whose true log odds are `scale * logit(p) + shift`."""
    rng = np.random.default_rng(seed)
    p = expit(rng.normal(0, 1.5, n))
    return (rng.random(n) < expit(scale * logit(p) + shift)).astype(np.int64), p


def draw_classes(rng, truth):
    above = rng.random((len(truth), 1)) > truth.cumsum(axis=1)
    return np.minimum(above.sum(axis=1), truth.shape[1] - 1)


def normalised(table):
    return table / table.sum(axis=1, keepdims=True)


def multiclass(n, classes=4, seed=0, power=1.0, factor=1.0, concentration=0.7):
    """Labels drawn from a Dirichlet truth, and the forecasts `factor * truth ** power`."""
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.ones(classes) * concentration, n)
    return draw_classes(rng, truth), normalised(np.asarray(factor) * truth**power)
