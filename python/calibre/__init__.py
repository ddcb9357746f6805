"""Probability calibration: learn whether a classifier's "80%" means 80%, and correct it.

Start with `calibration_report` or `evaluate` to measure, and `AutoCalibrator` to correct.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from calibre import _core, metrics
from calibre._data import InputError, counts, sampling_weights
from calibre._data.censoring import Censored, censored
from calibre._data.shapes import flatten
from calibre._results import Estimate
from calibre.base import BaseCalibrator, NotFittedError
from calibre.calibrators import (
    AutoCalibrator,
    BetaCalibrator,
    CenteredIsotonicCalibrator,
    HistogramCalibrator,
    IsotonicCalibrator,
    MatrixScaler,
    NearlyIsotonicCalibrator,
    PerClassCalibrator,
    PerLabelCalibrator,
    PlattCalibrator,
    PriorShift,
    RelaxedPAVACalibrator,
    SegmentCalibrator,
    SplineCalibrator,
    TemperatureScaler,
    VectorScaler,
    VennAbersCalibrator,
    adjust_prior,
    isotonic_regression,
)
from calibre.calibrators.persistence import from_json, load
from calibre.calibrators.selection import cross_val_calibrate, make_folds, select_by_cv
from calibre.metrics import (
    brier_score,
    calibration_curve,
    debiased_calibration_error,
    expected_calibration_error,
    log_loss,
    maximum_calibration_error,
    mean_calibration_error,
    plugin_calibration_error,
    root_mean_squared_calibration_error,
    smooth_calibration_error,
    sweep_calibration_error,
)
from calibre.metrics.corp import ReliabilityDiagram, corp_reliability, score_decomposition
from calibre.metrics.multiclass import (
    classwise_decomposition,
    classwise_ece,
    classwise_reliability,
    miscalibration_profile,
    top_label,
    top_label_ece,
)
from calibre.metrics.ranks import (
    correlation_metrics,
    detect_plateaus,
    rank_inversion_rate,
    run_plateau_diagnostics,
    tie_preservation_score,
    unique_value_counts,
)
from calibre.metrics.resampling import bootstrap_ci, confidence_bands, consistency_bands
from calibre.report import CalibrationReport, calibration_report
from calibre.stream.monitor import CalibrationMonitor
from calibre.stream.refits import WalkForward, walk_forward
from calibre.stream.summary import ScoreSummary
from calibre.threads import get_num_threads, set_num_threads
from calibre.validation.abstention import RiskCoverage, risk_coverage
from calibre.validation.audit import Segment, SegmentAudit, audit_segments
from calibre.validation.comparison import Difference, ForecastComparison, compare_forecasts
from calibre.validation.curves import (
    DecisionCurve,
    SmoothReliability,
    decision_curve,
    smooth_reliability,
)
from calibre.validation.evaluation import Evaluation, evaluate
from calibre.validation.significance import (
    CalibrationSlope,
    CalibrationTest,
    calibration_slope,
    calibration_test,
)
from calibre.validation.table import CalibrationTable, PooledEstimate, calibration_table

if TYPE_CHECKING:
    from calibre.decisions import (
        DecisionPolicy,
        DecisionReport,
        DecisionSelection,
        DecisionTask,
        decision_report,
        evaluate_decision_policy,
        select_decision_policy,
    )

__version__: str = _core.VERSION

__all__ = [
    "AutoCalibrator",
    "BaseCalibrator",
    "BetaCalibrator",
    "CalibrationMonitor",
    "CalibrationReport",
    "CalibrationSlope",
    "CalibrationTable",
    "CalibrationTest",
    "Censored",
    "CenteredIsotonicCalibrator",
    "DecisionCurve",
    "DecisionPolicy",
    "DecisionReport",
    "DecisionSelection",
    "DecisionTask",
    "Difference",
    "Estimate",
    "Evaluation",
    "ForecastComparison",
    "HistogramCalibrator",
    "InputError",
    "IsotonicCalibrator",
    "MatrixScaler",
    "NearlyIsotonicCalibrator",
    "NotFittedError",
    "PerClassCalibrator",
    "PerLabelCalibrator",
    "PlattCalibrator",
    "PooledEstimate",
    "PriorShift",
    "RelaxedPAVACalibrator",
    "ReliabilityDiagram",
    "RiskCoverage",
    "ScoreSummary",
    "Segment",
    "SegmentAudit",
    "SegmentCalibrator",
    "SmoothReliability",
    "SplineCalibrator",
    "TemperatureScaler",
    "VectorScaler",
    "VennAbersCalibrator",
    "WalkForward",
    "adjust_prior",
    "audit_segments",
    "bootstrap_ci",
    "brier_score",
    "calibration_curve",
    "calibration_report",
    "calibration_slope",
    "calibration_table",
    "calibration_test",
    "censored",
    "classwise_decomposition",
    "classwise_ece",
    "classwise_reliability",
    "compare_forecasts",
    "confidence_bands",
    "consistency_bands",
    "corp_reliability",
    "correlation_metrics",
    "counts",
    "cross_val_calibrate",
    "debiased_calibration_error",
    "decision_curve",
    "decision_report",
    "detect_plateaus",
    "evaluate",
    "evaluate_decision_policy",
    "expected_calibration_error",
    "flatten",
    "from_json",
    "get_num_threads",
    "isotonic_regression",
    "load",
    "log_loss",
    "make_folds",
    "maximum_calibration_error",
    "mean_calibration_error",
    "metrics",
    "miscalibration_profile",
    "plugin_calibration_error",
    "rank_inversion_rate",
    "risk_coverage",
    "root_mean_squared_calibration_error",
    "run_plateau_diagnostics",
    "sampling_weights",
    "score_decomposition",
    "select_by_cv",
    "select_decision_policy",
    "set_num_threads",
    "smooth_calibration_error",
    "smooth_reliability",
    "sweep_calibration_error",
    "tie_preservation_score",
    "top_label",
    "top_label_ece",
    "unique_value_counts",
    "walk_forward",
]


#: Import paths that PyPI's calibre has, or that pickles name, and the modules that they stand for.
_ALIASES = {
    "diagnostics": "metrics.ranks",
    "evaluation": "metrics.corp",
    "monitor": "stream.monitor",
    "multiclass": "metrics.multiclass",
    "persistence": "calibrators.persistence",
    "selection": "calibrators.selection",
    "significance": "validation.significance",
    "summary": "stream.summary",
}
sys.modules.update(
    {f"calibre.{old}": sys.modules[f"calibre.{new}"] for old, new in _ALIASES.items()}
)


def __getattr__(name: str) -> Any:
    # These load on first use: the first is slow to import, and the others need an extra.
    if name in ("decisions", "dask", "export", "plots", "sklearn", *_ALIASES):
        return importlib.import_module(f"calibre.{name}")
    if name in __all__:
        return globals().setdefault(name, getattr(__getattr__("decisions"), name))
    raise AttributeError(f"module 'calibre' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
