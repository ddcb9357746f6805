"""The differences that are meant. Each names its entry in docs/switching.md."""

from __future__ import annotations

import re
from typing import NamedTuple

from comparison.outcomes import Difference


class Listed(NamedTuple):
    """Patterns, as narrow as the difference itself, so that they hide no other."""

    entry: str
    subject: str
    part: str = ""
    sample: str = ""
    detail: str = ""

    def covers(self, difference: Difference) -> bool:
        return all(map(re.search, self[1:], difference))


SMOOTH = r"smooth_calibration_error|^c\.calibration_report\(y, p\)$"
LISTED = [
    Listed("Left out", r"\.(CDIIso\w+|cdi_iso|MonotonicMixin|resolve_auto|utils)$"),
    Listed(
        "Internals", r"^calibre\.calibrators\.(centered_isotonic|nearly_isotonic|relaxed_pava)$"
    ),
    Listed("Internals", r"\.(analyze_plateau_simple|N_AUTO_LAMBDAS|ALPHA_GRID|N_KNOTS_GRID)$"),
    Listed("Routing", r"\.set_fit_request$", "sample_weight", detail="UNCHANGED"),
    Listed("Temperature", r"\.TemperatureScaler$", "max_log_temperature", detail="10.0 against 3"),
    Listed("Wording", "get_diagnostics|run_plateau_diagnostics", r"^\[warnings\]\[\d+\]$"),
    Listed("Wording", r"diagnostic_summary\(\)$", detail="^'"),
    Listed("Profile", "miscalibration_profile", r"^\[interpretation\]$"),
    Listed("Profile", "miscalibration_profile", "worst_classes", "two classes"),
    Listed("Folds", r"^c\.(make_folds|cross_val_calibrate)\(", detail="off by"),
    Listed("Folds", r"NearlyIsotonicCalibrator\(\)\.fit\(p, y\)\.lam_$"),
    Listed("Nearly isotonic", r"^fitted\(c\.NearlyIsotonic", "new|seen", detail="off by"),
    Listed("Centered isotonic", r"^fitted\(c\.Centered|\.calibration_curve_\(", sample="weak/1"),
    Listed("Centered isotonic", r"^fitted\(c\.Centered.*weights", sample="^calibrated/2"),
    Listed("Centered isotonic", r"Centered.*clip_output=False", sample="underconfident/2"),
    Listed(
        "Equal-width bins",
        r"^c\.((expected|maximum|root_mean_squared)_calibration_error|calibration_curve)"
        r"\(y, p, (return_details=True|sample_weight=w)?\)",
        sample="tied|tiny",
    ),
    Listed("Equal-mass bins", r"^c\.(plugin|debiased)_calibration_error", sample="tied"),
    Listed("Equal-mass bins", "calibration_report", "(plugin|debiased)_calibration_error", "tied"),
    Listed("Debiased error", r"^c\.debiased_calibration_error", sample="tiny"),
    Listed("Debiased error", "calibration_report", "debiased_calibration_error", "tiny"),
    Listed("Sweep error", r"top_label_ece.*'sweep'", sample="overconfident/0"),
    Listed("Smooth ECE", f"{SMOOTH}|relplot", r"^(\[[01]\]|\.smooth_\w+)?$", "tied|weak/0"),
    Listed("Confidence bands", "confidence_bands", "mean (lower|upper)"),
    Listed("Intervals", r"bootstrap_ci\(c\.expected_", "lower|upper|method"),
    Listed("Intervals", r"bootstrap_ci\(c\.maximum_", detail="^raises ValueError"),
]
