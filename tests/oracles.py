"""Slow and obvious forms of the definitions, which share no code with the package."""

from bisect import bisect_right
from fractions import Fraction
from itertools import pairwise

import numpy as np
from scipy import optimize, special, stats


def ones_or(weights, rows):
    return np.ones(len(rows)) if weights is None else np.asarray(weights, float)


def pool_ties(x, y, weights=None):
    """The distinct scores of positive weight, with their total weights and mean targets."""
    w = ones_or(weights, x)
    x, y, w = np.asarray(x, float)[w > 0], np.asarray(y, float)[w > 0], w[w > 0]
    scores, tie = np.unique(x, return_inverse=True)
    totals = np.bincount(tie, w)
    return scores, totals, np.bincount(tie, w * y) / totals


def isotonic(x, y, weights=None, increasing=True):
    """The distinct scores, and the fit at each."""
    scores, totals, means = pool_ties(x, y, weights)
    return scores, optimize.isotonic_regression(means, weights=totals, increasing=increasing).x


def centered_knots(x, y, weights):
    """For whole weights and labels, so that equal rates compare exactly."""
    scores, totals, means = pool_ties(x, y, weights)
    blocks = []
    for end, (weight, mean) in enumerate(zip(totals, means, strict=True), 1):
        start, weight, events = end - 1, round(weight), round(weight * mean)
        while blocks and blocks[-1][3] * weight >= events * blocks[-1][2]:
            start, _, more_weight, more_events = blocks.pop()
            weight, events = weight + more_weight, events + more_events
        blocks.append((start, end, weight, events))
    knots = [np.sum(scores[a:b] * (totals[a:b] / weight)) for a, b, weight, _ in blocks]
    knots[0], knots[-1] = scores[blocks[0][1] - 1], scores[blocks[-1][0]]
    return np.array(knots), np.array([events / weight for _, _, weight, events in blocks])


def interpolate(xs, ys, at):
    """In exact arithmetic, which neither overflows nor underflows."""
    right = bisect_right(xs, at)
    if right in (0, len(xs)):
        return ys[max(right - 1, 0)]
    low, high = Fraction(xs[right - 1]), Fraction(xs[right])
    share = float((Fraction(at) - low) / (high - low))
    return ys[right - 1] + share * (ys[right] - ys[right - 1])


def venn_abers(x, y, weights, query):
    bounds = []
    for label in (0, 1):
        scores, fit = isotonic([*x, query], [*y, label], [*weights, 1])
        bounds.append(fit[np.searchsorted(scores, query)])
    return bounds


def nearly_isotonic(means, totals, lam):
    """By bounded least squares on the dual, which has one variable for each neighbouring pair."""
    falls = -np.diff(np.eye(len(means)), axis=0).T
    root = np.sqrt(totals)
    dual = optimize.lsq_linear(falls / root[:, None], root * means, (0, lam), "bvls", tol=1e-14).x
    return means - falls @ dual / totals


def equal_width_bins(p, n_bins):
    edges = np.array([k / n_bins for k in range(1, n_bins)])
    edges -= np.finfo(np.asarray(p).dtype).eps / 2
    return np.searchsorted(edges, np.asarray(p, float), side="right")


def equal_mass_bins(p, n_bins, weights=None):
    """Each row's bin, for whole weights."""
    _, tie = np.unique(p, return_inverse=True)
    totals = np.bincount(tie, ones_or(weights, p)).astype(np.int64)
    shares_before = (totals.cumsum() - totals) * n_bins // totals.sum()
    starts = (np.diff(shares_before, prepend=0) > 0) | (totals * n_bins >= totals.sum())
    return starts.cumsum()[tie]


def bin_table(y, p, bins, weights=None):
    """The weight, event rate and mean prediction of each non-empty bin."""
    _, totals, rates = pool_ties(bins, y, weights)
    return totals, rates, pool_ties(bins, p, weights)[2]


def binned_error(table, norm):
    totals, rates, means = table
    return np.average(np.abs(rates - means) ** norm, weights=totals) ** (1 / norm)


def debiased_square(y, p, n_bins, weights=None):
    w, bins = ones_or(weights, p), equal_mass_bins(p, n_bins, weights)
    for index in np.unique(bins):
        if w[bins == index].sum() == 1:
            later = bins[bins > index]
            bins[bins == index] = later.min() if later.size else bins[bins < index].max()
    totals, rates, means = bin_table(y, p, bins, w)
    return np.average((rates - means) ** 2 - rates * (1 - rates) / (totals - 1), weights=totals)


def sweep(y, p, norm, weights=None):
    """The error, and the number of non-empty bins."""
    tables = (
        bin_table(y, p, equal_mass_bins(p, n_bins, weights), weights)
        for n_bins in range(2, int(ones_or(weights, p).sum()) + 1)
    )
    best = next(tables)
    if np.all(np.diff(best[1]) >= 0):
        for table in tables:
            if np.any(np.diff(table[1]) < 0):
                break
            best = table
            if len(best[0]) == len(np.unique(p)):
                break
    return binned_error(best, norm), len(best[0])


def smooth_error(y, p, bandwidth, weights=None):
    """The integral of |sum of K(t, p) (y - p)|, with a Gaussian reflected at 0 and 1."""
    scores, totals, rates = pool_ties(p, y, weights)
    nodes = max(400, int(40 / bandwidth))
    t = (np.arange(nodes)[:, None] + 0.5) / nodes
    reach = int(3 * bandwidth) + 1
    images = [2 * k + sign * scores for k in range(-reach, reach + 1) for sign in (1, -1)]
    kernel = sum(np.exp(-0.5 * ((t - image) / bandwidth) ** 2) for image in images)
    residuals = totals * (rates - scores) / totals.sum()
    return np.abs(kernel @ residuals).mean() / (bandwidth * np.sqrt(2 * np.pi))


def brier(y, p):
    return (np.asarray(p, float) - y) ** 2


def log_score(y, p):
    return -np.log(np.clip(np.where(y == 1, p, 1 - np.asarray(p, float)), 2.0**-52, 1 - 2.0**-52))


def decomposition(y, p, score, weights=None):
    scores, fit = isotonic(p, y, weights)
    forecasts = p, np.interp(p, scores, fit), np.full(len(y), np.average(y, weights=weights))
    given, best, flat = (np.average(score(y, q), weights=weights) for q in forecasts)
    return {
        "mean_score": given,
        "miscalibration": given - best,
        "discrimination": flat - best,
        "uncertainty": flat,
    }


def temperature(logits, y, weights=None):
    """The root of the log loss's derivative."""

    def slope(log_temperature):
        expected = (special.softmax(logits / np.exp(log_temperature), axis=1) * logits).sum(axis=1)
        return np.average(expected - logits[np.arange(len(y)), y], weights=weights)

    return np.exp(optimize.brentq(slope, -9, 9, xtol=1e-10))


def minimize(objective, start, bounds=None):
    """The least point of a function that returns its value and its gradient."""
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000, "maxcor": 30}
    return optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x


def logistic(features, targets, weights=None, least_slope=None, offset=0.0):
    """The intercept and slopes, and their standard errors."""
    design, w = np.column_stack([np.ones(len(targets)), *features]), ones_or(weights, targets)

    def objective(point):
        z = design @ point + offset
        loss = np.logaddexp(0, z) - targets * z
        return w @ loss / w.sum(), (w * (special.expit(z) - targets)) @ design / w.sum()

    bounds = [(None, None)] + [(least_slope, None)] * len(features)
    point = minimize(objective, np.zeros(len(bounds)), bounds)
    q = special.expit(design @ point + offset)
    return point, np.sqrt(np.diag(np.linalg.inv(design.T * (w * q * (1 - q)) @ design)))


def platt_targets(y, weights=None):
    w = ones_or(weights, y)
    events, others = w @ y, w @ (1 - y)
    return y * (events + 1) / (events + 2) + (1 - y) / (others + 2)


def affine_scaling(logits, y, form, weights=None):
    """The fitted rows of structured scaling. `form` is "shared", "vector" or "matrix"."""
    w, k = ones_or(weights, y), logits.shape[1]
    n, eye = w.sum(), np.eye(k)
    x = np.log((n * special.softmax(logits / temperature(logits, y, w), axis=1) + 1 / k) / (n + 1))
    cells = np.eye(k * k)
    basis = {"shared": eye.reshape(1, -1), "vector": cells[:: k + 1], "matrix": cells}[form]
    penalty = np.where(eye, k, k * (k - 1)) / n

    def parts(point):
        d, b = (point[k:] @ basis).reshape(k, k), point[:k]
        return d, b, special.log_softmax(x @ (eye + d).T + b, axis=1)

    def objective(point):
        d, b, log_q = parts(point)
        residuals = (np.exp(log_q) - eye[y]) * w[:, None] / n
        value = -w @ log_q[np.arange(len(y)), y] / n + k / n * b @ b + (penalty * d * d).sum()
        in_d = basis @ (residuals.T @ x + 2 * penalty * d).ravel()
        return value, np.concatenate([residuals.sum(axis=0) + 2 * k / n * b, in_d])

    return np.exp(parts(minimize(objective, np.zeros(k + len(basis))))[2])


def calibration_tests(y, p, n_bins, weights=None):
    """The statistic and p-value of each test."""
    scores, totals, rates = pool_ties(p, y, weights)
    errors, variances = totals * (rates - scores), totals * scores * (1 - scores)
    walk = np.append(0, errors.cumsum()) / np.sqrt(variances.sum())
    time = np.append(0, variances.cumsum()) / variances.sum()
    bridge = np.abs(walk - time * walk[-1]).max()
    fisher = -2 * np.log(2 * stats.norm.sf(abs(walk[-1])) * stats.kstwobign.sf(bridge))
    z = errors @ (1 - 2 * scores) / np.sqrt(variances @ (1 - 2 * scores) ** 2)
    sizes, observed, expected = bin_table(y, p, equal_mass_bins(p, n_bins, weights), weights)
    pearson = np.sum(sizes * (observed - expected) ** 2 / (expected * (1 - expected)))
    # The theta-function forms of the laws of a Brownian motion's peak and range.
    peak, span, odd = np.abs(walk).max(), np.ptp(walk), np.arange(1, 400, 2)
    half = odd * np.pi / 2
    peak_cdf = np.sum(2 * (-1) ** (odd // 2) / half * np.exp(-(half**2) / (2 * peak**2)))
    span_cdf = np.sum((8 / span**2 + 2 / half**2) * np.exp(-2 * half**2 / span**2))
    return {
        "bridge": (fisher, stats.chi2.sf(fisher, 4)),
        "spiegelhalter": (z, 2 * stats.norm.sf(abs(z))),
        "kolmogorov-smirnov": (peak, 1 - peak_cdf),
        "kuiper": (span, 1 - span_cdf),
        "hosmer-lemeshow": (pearson, stats.chi2.sf(pearson, len(sizes))),
    }


def pair_orders(values):
    """-1, 0 or 1 for each pair of rows."""
    first, second = (np.asarray(values)[rows] for rows in np.triu_indices(len(values), 1))
    return (first > second).astype(int) - (first < second)


def runs(values, least):
    cuts = [0, *(i for i in range(1, len(values)) if values[i] != values[i - 1]), len(values)]
    return [(a, b - 1, values[a]) for a, b in pairwise(cuts) if b - a >= least]


def ranked_actions(keys, places):
    """Each case's chance of one of the places, with ties broken at random."""
    ahead = np.array([sum(other > key for other in keys) for key in keys])
    tied = np.array([keys.count(key) for key in keys])
    return np.clip((places - ahead) / tied, 0, 1)
