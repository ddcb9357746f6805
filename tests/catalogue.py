"""The public functions behind one signature: `call(y, p, weights, **labels)`."""

import dataclasses
from collections.abc import Mapping
from functools import partial

import calibre
import numpy as np
from calibre.calibrators._native import SAVED_CLASSES

BINARY_CALIBRATORS = {
    "isotonic": calibre.IsotonicCalibrator,
    "centered": calibre.CenteredIsotonicCalibrator,
    "relaxed": partial(calibre.RelaxedPAVACalibrator, 1e-6),
    "nearly": partial(calibre.NearlyIsotonicCalibrator, lam=2.0),
    "nearly-cv": calibre.NearlyIsotonicCalibrator,
    "spline": partial(calibre.SplineCalibrator, n_knots=5, alpha=0.01),
    "spline-cv": calibre.SplineCalibrator,
    "platt": calibre.PlattCalibrator,
    "beta": calibre.BetaCalibrator,
    "histogram": calibre.HistogramCalibrator,
    "venn-abers": calibre.VennAbersCalibrator,
}
CLASS_CALIBRATORS = {
    "temperature": calibre.TemperatureScaler,
    "vector": calibre.VectorScaler,
    "matrix": calibre.MatrixScaler,
    "per-class": calibre.PerClassCalibrator,
    "auto": calibre.AutoCalibrator,
}
CALIBRATORS = BINARY_CALIBRATORS | CLASS_CALIBRATORS
#: Those with a `fit` of another shape have their own tests.
SPECIAL_CLASSES = {"SegmentCalibrator", "PerLabelCalibrator", "PriorShift"}
PLAIN_CLASSES = {name: cls for name, cls in SAVED_CLASSES.items() if name not in SPECIAL_CLASSES}
#: These take any finite score, and the others probabilities or declared logits.
ANY_SCORE = [name for name in BINARY_CALIBRATORS if name not in ("platt", "beta", "histogram")]
LOG_SCALE = ["platt", "beta", *CLASS_CALIBRATORS]


def _measure(function, **options):
    return lambda y, p, w=None, **labels: function(y, p, sample_weight=w, **options, **labels)


def _fit(make):
    return lambda y, p, w=None, **labels: make(**labels).fit(p, y, w).transform(p)


def _measures(*names):
    return {name: _measure(getattr(calibre, name)) for name in names}


def _cross_validated(make):
    return lambda y, p, w=None, **labels: calibre.cross_val_calibrate(
        make(**labels), p, y, sample_weight=w, cv=2
    )


def _selected(make):
    return lambda y, p, w=None, **labels: calibre.select_by_cv(
        partial(make, **labels), {"smoothing": [False, True]}, p, y, sample_weight=w, cv=2
    )


_EITHER = {
    **_measures("brier_score", "log_loss", "calibration_report", "evaluate"),
    "calibration_table": _measure(calibre.calibration_table, by="class"),
    "bootstrap_ci": _measure(
        partial(calibre.bootstrap_ci, calibre.brier_score), n_resamples=20, method="basic"
    ),
}
BINARY_MEASURES = {
    **_EITHER,
    **_measures("calibration_curve", "calibration_test", "calibration_slope"),
    **_measures("smooth_reliability"),
    **_measures("corp_reliability", "score_decomposition"),
    **_measures(*(name for name in calibre.__all__ if name.endswith("_calibration_error"))),
    "own score": _measure(calibre.score_decomposition, score=lambda y, p: (y - p) ** 2),
    "confidence_bands": _measure(calibre.confidence_bands, n_resamples=20),
    "error interval": _measure(
        partial(calibre.bootstrap_ci, calibre.expected_calibration_error), n_resamples=20
    ),
}
CLASS_MEASURES = {
    **_EITHER,
    **_measures("classwise_decomposition", "classwise_ece", "classwise_reliability"),
    **_measures("top_label_ece", "miscalibration_profile"),
    "own score": _measure(calibre.classwise_decomposition, score=lambda y, p: (y - p) ** 2),
}
BINARY = {
    **BINARY_MEASURES,
    **{name: _fit(make) for name, make in CALIBRATORS.items()},
    "cross_val_calibrate": _cross_validated(calibre.PlattCalibrator),
    "select_by_cv": _selected(calibre.HistogramCalibrator),
}
MULTICLASS = {
    **CLASS_MEASURES,
    **{name: _fit(make) for name, make in CLASS_CALIBRATORS.items()},
    "cross_val_calibrate": _cross_validated(calibre.TemperatureScaler),
    "select_by_cv": _selected(calibre.PerClassCalibrator),
}


def _decide(y, p, rule, **task):
    policies = {"model": calibre.DecisionPolicy(prediction="p", rule=rule)}
    options = {"task": calibre.DecisionTask(**task), "policies": policies, "reference": "model"}
    return calibre.decision_report(y, {"p": p}, n_resamples=10, **options)


#: Functions of binary data that take no weights, or that ignore the labels.
OTHERS = {
    "consistency_bands": lambda y, p: calibre.consistency_bands(p, n_resamples=20),
    "adjust_prior": lambda y, p: calibre.adjust_prior(p, from_prior=0.5, to_prior=0.2),
    "isotonic_regression": calibre.isotonic_regression,
    "top_label": calibre.top_label,
    "decision_curve": calibre.decision_curve,
    "make_folds": lambda y, p: calibre.make_folds(p, y, cv=2),
    "detect_plateaus": lambda y, p: calibre.detect_plateaus(p),
    "run_plateau_diagnostics": lambda y, p: calibre.run_plateau_diagnostics(p, p),
    "unique_value_counts": lambda y, p: calibre.unique_value_counts(p, original_predictions=p),
    "tie_preservation_score": lambda y, p: calibre.tie_preservation_score(p, y),
    "correlation_metrics": calibre.correlation_metrics,
    "rank_inversion_rate": lambda y, p: calibre.rank_inversion_rate(p, p),
    "threshold decision": lambda y, p: _decide(y, p, "threshold", cost=0.4),
    "ranked decision": lambda y, p: _decide(y, p, "rank", fraction=0.3),
    "own metric": lambda y, p: calibre.bootstrap_ci(
        lambda y, p: calibre.brier_score(y, p), y, p, n_resamples=5, method="percentile"
    ),
}


def numbers(result):
    """Every number in a result, as one array."""
    if dataclasses.is_dataclass(result):
        result = {
            name: value
            for name, value in result.to_dict().items()
            if name not in ("classes", "class")
        }
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return np.concatenate([[], *map(numbers, result)])
    return np.empty(0) if result is None or isinstance(result, str) else np.ravel(result) + 0.0
