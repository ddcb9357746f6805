"""Scores and calibration errors, each one number.

Every function takes the outcomes first. Binary predictions have shape (n,), (n, 1), or the
(n, 2) of `predict_proba`. With `from_logits` they are logits. `pos_label` names the event
where outcomes are not bools, -1 and 1, or numbers in [0, 1].
"""

from calibre.metrics.errors import (
    calibration_curve,
    debiased_calibration_error,
    expected_calibration_error,
    maximum_calibration_error,
    mean_calibration_error,
    plugin_calibration_error,
    root_mean_squared_calibration_error,
    smooth_calibration_error,
    sweep_calibration_error,
)
from calibre.metrics.ranks import correlation_metrics, tie_preservation_score, unique_value_counts
from calibre.metrics.scores import brier_score, log_loss

__all__ = [
    "brier_score",
    "calibration_curve",
    "correlation_metrics",
    "debiased_calibration_error",
    "expected_calibration_error",
    "log_loss",
    "maximum_calibration_error",
    "mean_calibration_error",
    "plugin_calibration_error",
    "root_mean_squared_calibration_error",
    "smooth_calibration_error",
    "sweep_calibration_error",
    "tie_preservation_score",
    "unique_value_counts",
]
