"""Sampling designs whose settings are all drawn at random, and a textbook test to compare with."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import expit, logit


@dataclass(frozen=True)
class Design:
    rows: int
    clusters: int
    unevenness: float
    correlation: float
    weights: str
    weight_spread: float
    kept: float
    strata: int
    centre: float
    spread: float
    grades: int

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng([22, seed])
        weights = str(rng.choice(["none", "none", "survey", "by_risk", "by_outcome", "both"]))
        has_clusters = weights == "none" or rng.random() < 0.5
        clusters = int(np.exp(rng.uniform(np.log(2), np.log(1000)))) if has_clusters else 0
        return cls(
            rows=max(int(np.exp(rng.uniform(np.log(500), np.log(4000)))), 2 * clusters),
            clusters=clusters,
            unevenness=float(rng.choice([0, 0.5, 1])),
            correlation=float(rng.choice([0, 0.02, 0.1, 0.3, 0.9])),
            weights=weights,
            weight_spread=rng.uniform(0.3, 1.5),
            kept=np.exp(rng.uniform(np.log(0.05), np.log(0.5))),
            strata=int(rng.choice([0, 0, 2, 5])) if clusters == 0 or clusters >= 20 else 0,
            centre=rng.uniform(-4, 0.5),
            spread=rng.uniform(0.5, 1.8),
            grades=int(rng.choice([0, 0, 0, 8])),
        )

    def sample(self, rng, shift=0.0, slope=1.0):
        """Outcomes, forecasts, and the keywords that declare the design."""
        follows_outcome = self.weights in ("by_outcome", "both")
        n = int(self.rows / self.kept**0.5) if follows_outcome else self.rows
        z = rng.normal(0, 1, n)
        if self.grades:
            z = np.round(z * self.grades / 5) * 5 / self.grades
        latent, more = rng.normal(0, 1, n), {}
        units = np.arange(n)
        if self.clusters:
            sizes = np.exp(
                self.unevenness * stats.norm.ppf((np.arange(self.clusters) + 0.5) / self.clusters)
            )
            units = more["groups"] = rng.choice(self.clusters, n, p=sizes / sizes.sum())
            shared = rng.normal(0, 1, self.clusters)[units]
            latent = self.correlation**0.5 * shared + (1 - self.correlation) ** 0.5 * latent
        if self.strata:
            more["strata"] = units % self.strata
        p = expit(self.centre + self.spread * z)
        truth = expit(self.centre + shift + slope * self.spread * z)
        y = (stats.norm.cdf(latent) < truth).astype(int)
        weights = np.ones(n)
        if self.weights in ("survey", "by_risk", "both"):
            noise = rng.normal(0, 1, n)
            weights = np.exp(
                self.weight_spread * (0.7 * (noise - z) if self.weights == "by_risk" else noise)
            )
        kept = np.ones(n, bool)
        if follows_outcome:
            kept, weights = (
                (y == 1) | (rng.random(n) < self.kept),
                weights / np.where(y, 1, self.kept),
            )
        if self.weights != "none":
            more["sample_weight"] = weights
        return y[kept], p[kept], {name: column[kept] for name, column in more.items()}


def textbook_p_value(y, p, sample_weight=None, groups=None, strata=None):
    """Four score tests with jackknife variances, joined by Bonferroni's bound."""
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    rank, information = stats.rankdata(p) / (len(p) + 1), w * p * (1 - p)
    terms = np.stack([np.ones(len(p)), logit(p), *np.cos(np.pi * np.outer([2, 3], rank))], axis=1)
    root = np.sqrt(information)[:, None]
    p_values = []
    for h in (np.linalg.qr(root * terms)[0] / root).T:
        scores, leverage = (
            np.bincount(units, w * h * (y - p)),
            np.bincount(units, information * h * h),
        )
        residuals = (scores - leverage * scores.sum()) / np.maximum(1 - leverage, 1e-9)
        variance = max((residuals**2).sum(), ((w * h) ** 2 * p * (1 - p)).sum())
        degrees = max(1 / (leverage**2).sum() - 1, 1)
        p_values.append(2 * stats.t.sf(abs(scores.sum()) / variance**0.5, degrees))
    return min(1, *np.divide(p_values, [0.4, 0.35, 0.125, 0.125]))
