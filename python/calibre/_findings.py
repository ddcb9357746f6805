"""A report's figures in plain words."""

from __future__ import annotations

from typing import Any

#: A calibrated model is called miscalibrated about this often.
LEVEL = 0.01
#: With less variance than this in the number of events, a p-value is only a rough guide.
_ENOUGH_INFORMATION = 5.0
#: A smooth error under this share of the rarer outcome's rate hardly changes a decision.
_SMALL_ERROR = 0.03

FIT_ADVICE = (
    "Fit AutoCalibrator on held-out rows, and measure it on others or with cross_val_calibrate."
)


def rejects(figures: dict[str, Any], level: float) -> bool:
    """Whether the test finds miscalibration. With few events it must be beyond all doubt."""
    return bool(
        figures["p_value"] < (level if figures["information"] >= _ENOUGH_INFORMATION else 1e-12)
    )


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def binary_findings(figures: dict[str, Any]) -> tuple[str, str]:
    """What was found, and what to do."""
    test = p_text(figures["p_value"])
    if not rejects(figures, LEVEL):
        if figures["information"] < _ENOUGH_INFORMATION:
            return (
                "There is too little data to judge the calibration.",
                "Collect more held-out rows, above all of the rarer outcome.",
            )
        return (
            f"The predictions are consistent with being calibrated ({test}).",
            "Leave them as they are: a correction fitted to these rows would mostly add noise.",
        )
    rate, mean = figures["base_rate"], figures["mean_prediction"]
    shift = (mean - rate) * figures["size"] / max(figures["information"], 1e-300) ** 0.5
    causes = []
    if abs(shift) > 2.5:
        causes.append(
            f"too {'high' if shift > 0 else 'low'} on average "
            f"({mean:.3g}, for an event rate of {rate:.3g})"
        )
    # A shift alone moves Spiegelhalter's z by up to its own z.
    if abs(figures["overconfidence"]) > 2.5 + abs(shift):
        causes.append("overconfident" if figures["overconfidence"] > 0 else "underconfident")
    error = figures["smooth"]["error"]
    cause = f": they are {' and '.join(causes)}" if causes else ""
    found = f"The predictions are miscalibrated ({test}){cause}. They are off by about {error:.2g}."
    if error < _SMALL_ERROR * min(rate, 1 - rate):
        return found, f"That is small. If it matters to your decisions: {FIT_ADVICE}"
    return found, FIT_ADVICE


def class_findings(figures: dict[str, Any], interpretation: str) -> tuple[bool, str, str]:
    """Whether the probabilities are miscalibrated, what was found, and what to do."""
    top = figures["top_label"]
    top_is_off, class_is_off = rejects(top, LEVEL / 2), figures["classwise_p_value"] < LEVEL / 2
    if not (top_is_off or class_is_off):
        if top["information"] < _ENOUGH_INFORMATION:
            return False, *binary_findings({**top, "p_value": 1.0})
        return False, *binary_findings(
            {**top, "p_value": min(1.0, 2 * min(top["p_value"], figures["classwise_p_value"]))}
        )
    if top_is_off:
        found = (
            f"The predictions are miscalibrated ({p_text(top['p_value'])}): the predicted class "
            f"has a mean probability of {top['mean_prediction']:.1%}, and is right "
            f"{top['base_rate']:.1%} of the time."
        )
    else:
        test = p_text(figures["classwise_p_value"])
        found = f"The predictions of some classes are miscalibrated ({test})."
    if figures["profile"]["recommendation"] == "none":
        return (
            True,
            found,
            f"Neither a temperature nor a curve for each class clearly helps alone. {FIT_ADVICE}",
        )
    return True, found, interpretation
