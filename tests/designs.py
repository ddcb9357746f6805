"""Samples as they are really drawn. Each gives outcomes, forecasts, and a call's keywords."""

import calibre
import numpy as np
from scipy.special import expit, logit

GRADES = np.array([0.001, 0.003, 0.006, 0.012, 0.025, 0.05, 0.12])


def drawn(rng, p, shift):
    return rng.random(len(p)) < expit(logit(p) + shift), p


def plain(rng, shift=0.0):
    return *drawn(rng, expit(rng.normal(-1, 1.2, 1000)), shift), {}


def rare(rng, shift=0.0):
    return *drawn(rng, expit(rng.normal(-5.5, 1, 2000)), shift), {}


def graded(rng, shift=0.0):
    return *drawn(rng, rng.choice(GRADES, 2000), shift), {}


def three_scores(rng, shift=0.0):
    return *drawn(rng, rng.choice([0.1, 0.3, 0.6], 1000), shift), {}


def one_score(rng, shift=0.0):
    return *drawn(rng, np.full(1000, 0.05), shift), {}


def downsampled(rng, shift=0.0, one_in=10, centre=-3.5):
    y, p = drawn(rng, expit(rng.normal(centre, 1, 500 * one_in)), shift)
    kept = y | (rng.random(len(y)) < 1 / one_in)
    weights = calibre.sampling_weights(np.where(y, 1, one_in)[kept])
    return y[kept], p[kept], {"sample_weight": weights}


def heavily_downsampled(rng, shift=0.0):
    return downsampled(rng, shift, 100, -5.5)


def downsampled_by_site(rng, shift=0.0):
    y, p = drawn(rng, expit(rng.normal(-4, 1, 10_000)), shift)
    weights = np.where(y, 1, rng.choice([10, 40], len(y)))
    kept = rng.random(len(y)) < 1 / weights
    return y[kept], p[kept], {"sample_weight": calibre.sampling_weights(weights[kept])}


def survey(rng, shift=0.0, of=plain):
    y, p, _ = of(rng, shift)
    return y, p, {"sample_weight": rng.lognormal(0, 0.7, len(y))}


def rare_survey(rng, shift=0.0):
    return survey(rng, shift, rare)


def clustered(rng, shift=0.0):
    patients = np.arange(150).repeat(rng.integers(1, 10, 150))
    p = expit(rng.normal(-1, 1, 150)[patients] + rng.normal(0, 0.5, len(patients)))
    return rng.random(150)[patients] < expit(logit(p) + shift), p, {"groups": patients}


def repeated(rng, shift=0.0):
    y, p = drawn(rng, expit(rng.normal(-1, 1.2, 300)), shift)
    return y.repeat(6), p.repeat(6), {"groups": np.arange(300).repeat(6)}


UNWEIGHTED = [plain, rare, graded, three_scores, one_score]
ALL = [
    *UNWEIGHTED,
    downsampled,
    heavily_downsampled,
    downsampled_by_site,
    survey,
    rare_survey,
    clustered,
    repeated,
]
