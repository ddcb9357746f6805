"""How often each procedure is right, over seeded trials whose truth is known."""

import calibre
import numpy as np
from samples import multiclass
from scipy.special import expit, logit

FORECASTS = {
    "spread": lambda rng, n: expit(rng.normal(0, 1.5, n)),
    "uniform": lambda rng, n: rng.random(n),
    "rare": lambda rng, n: expit(rng.normal(-4, 1, n)),
    "tied": lambda rng, n: rng.integers(1, 10, n) / 10,
}
ERRORS = {
    "expected": calibre.expected_calibration_error,
    "mean": calibre.mean_calibration_error,
    "plugin": calibre.plugin_calibration_error,
    "debiased": calibre.debiased_calibration_error,
    "smooth": calibre.smooth_calibration_error,
}
_IMBALANCED = np.array([5, 2, 1, 0.3, 0.1])
#: The arguments of `multiclass`, and the right advice.
DESIGNS = {
    "calibrated": ({}, "none"),
    "calibrated and imbalanced": ({"concentration": _IMBALANCED}, "none"),
    "one power": ({"power": 2.2}, "temperature"),
    "one power and imbalanced": ({"power": 2.2, "concentration": _IMBALANCED}, "temperature"),
    "one power and 20 classes": ({"power": 2.2, "classes": 20, "n": 500}, "temperature"),
    "five powers": ({"power": np.linspace(0.6, 2.4, 5)}, "per-class"),
    "two powers": ({"power": np.array([0.6, 2.4]), "classes": 2}, "per-class"),
    "factors": ({"factor": [1, 3, 1, 3], "classes": 4}, "per-class"),
}


def trials_of(kind, n, trials, scale=1.0, shift=0.0):
    """Labels, forecasts and true chances."""
    rng = np.random.default_rng(0)
    for _ in range(trials):
        p = FORECASTS[kind](rng, n)
        truth = expit(scale * logit(p) + shift)
        yield rng.random(n) < truth, p, truth


def rejection_rate(method, kind, n, trials, **distortion):
    samples = trials_of(kind, n, trials, **distortion)
    return np.mean(
        [calibre.calibration_test(y, p, method=method).p_value < 0.05 for y, p, _ in samples]
    )


def band_coverage(band, kind, n, trials, **distortion):
    """A 90% band's coverage and mean width, at ranks from the lowest forecast to the highest."""
    covered, widths = [], []
    ranks = (np.array([0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1]) * (n - 1)).astype(int)
    for seed, (y, p, truth) in enumerate(trials_of(kind, n, trials, **distortion)):
        rows, options = np.argsort(p)[ranks], {"n_resamples": 200, "random_state": seed}
        if band == "confidence":
            edges, target = calibre.confidence_bands(y, p, **options), truth[rows]
        else:
            edges = calibre.consistency_bands(p, **options)
            target = calibre.corp_reliability(y, p).as_function()(p[rows])
        at = np.searchsorted(edges["prediction_values"], p[rows])
        covered.append((edges["lower"][at] <= target) & (target <= edges["upper"][at]))
        widths.append(edges["upper"][at] - edges["lower"][at])
    return np.mean(covered, axis=0), np.mean(widths, axis=0)


def true_error(name, kind, scale, shift):
    if (scale, shift) == (1, 0):
        return 0.0
    _, p, truth = next(trials_of(kind, 400_000, 1, scale, shift))
    # Each row as an event and a non-event, weighted by their chances, leaves no noise.
    y, w = np.repeat([1, 0], len(p)), np.append(truth, 1 - truth)
    return ERRORS["plugin" if name == "debiased" else name](y, np.tile(p, 2), sample_weight=w)


def interval_coverage(name, kind, n, trials, scale=1.0, shift=0.0):
    """The coverage and the mean width of a 95% interval for a calibration error."""
    truth, covered, width = true_error(name, kind, scale, shift), 0, 0
    for seed, (y, p, _) in enumerate(trials_of(kind, n, trials, scale, shift)):
        found = calibre.bootstrap_ci(ERRORS[name], y, p, n_resamples=200, random_state=seed)
        covered += found["lower"] <= truth <= found["upper"]
        width += found["upper"] - found["lower"]
    return covered / trials, width / trials


def alarm_rate(kind, n, trials, **distortion):
    """`kind` names binary forecasts, or is a number of classes."""
    if kind in FORECASTS:
        samples = (sample[:2] for sample in trials_of(kind, n, trials, **distortion))
    else:
        samples = (multiclass(n, kind, seed, **distortion) for seed in range(trials))
    return np.mean([calibre.calibration_report(*sample).is_miscalibrated for sample in samples])


def right_advice(design, trials):
    options, advice = DESIGNS[design]
    samples = (multiclass(**{"n": 3000, "classes": 5, **options}, seed=s) for s in range(trials))
    return np.mean(
        [calibre.miscalibration_profile(*s)["recommendation"] == advice for s in samples]
    )
