"""The calibrators. Each has `fit(X, y, sample_weight=None)`, `transform(X)` and `save(path)`."""

from calibre.calibrators.auto import AutoCalibrator, Candidate, CandidateTable
from calibre.calibrators.binned import HistogramCalibrator, VennAbersCalibrator
from calibre.calibrators.isotonic import (
    CenteredIsotonicCalibrator,
    IsotonicCalibrator,
    NearlyIsotonicCalibrator,
    PiecewiseLinear,
    RelaxedPAVACalibrator,
    isotonic_regression,
)
from calibre.calibrators.logistic import BetaCalibrator, PlattCalibrator
from calibre.calibrators.per_class import PerClassCalibrator
from calibre.calibrators.per_label import PerLabelCalibrator
from calibre.calibrators.prior import PriorShift, adjust_prior
from calibre.calibrators.scaling import MatrixScaler, TemperatureScaler, VectorScaler
from calibre.calibrators.segments import SegmentCalibrator
from calibre.calibrators.spline import SplineBasis, SplineCalibrator

__all__ = [
    "AutoCalibrator",
    "BetaCalibrator",
    "Candidate",
    "CandidateTable",
    "CenteredIsotonicCalibrator",
    "HistogramCalibrator",
    "IsotonicCalibrator",
    "MatrixScaler",
    "NearlyIsotonicCalibrator",
    "PerClassCalibrator",
    "PerLabelCalibrator",
    "PiecewiseLinear",
    "PlattCalibrator",
    "PriorShift",
    "RelaxedPAVACalibrator",
    "SegmentCalibrator",
    "SplineBasis",
    "SplineCalibrator",
    "TemperatureScaler",
    "VectorScaler",
    "VennAbersCalibrator",
    "adjust_prior",
    "isotonic_regression",
]
