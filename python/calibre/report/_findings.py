"""A report's verdict and faults in plain words."""

from __future__ import annotations

from typing import Any

from calibre import _core
from calibre._results import Estimate, amount, digits, p_statement

_FIT = "Fit AutoCalibrator on held-out rows, and measure it on others or with cross_val_calibrate."


def _times(ratio: float) -> str:
    for factor, words in (2, "twice"), (0.5, "half"):
        if abs(ratio / factor - 1) < 0.075:
            return f"about {words} as many"
    return f"{digits(ratio, 2 if abs(ratio - 1) > 0.2 else 3)} times as many"


def _fault(fault: str, figures: _core.Validation, events: str) -> str:
    if fault in ("overconfident", "underconfident"):
        return f"{fault}, with a slope of {Estimate(**figures['slope'])}"
    observed, expected = figures["observed"], figures["expected"]
    ratio = f", {_times(observed / expected)}" if observed and expected else ""
    counts = f"{amount(observed)} {events} where {amount(expected)} were expected"
    return f"{fault.replace('_', ' ')} on average ({counts}{ratio})"


def findings(
    report: _core.Report,
    overall: _core.ClassReport | None,
    event: Any,
    alpha: float,
    correction: str | None,
) -> tuple[str, str]:
    """What was found, and what to do. With an `overall` report of classes, `report` is of the top
    label."""
    figures, is_binary, verdict = (
        report["validation"],
        overall is None,
        (overall or report)["verdict"],
    )
    test = f"{p_statement((overall or figures)['p_value'])}, tested at {100 * alpha:g}%"
    of_event = "" if event is None else f" of {event!r}"
    if "reversed" in report["faults"] and is_binary:
        return (
            f"The scores{of_event} run against the labels: their AUC is "
            f"{digits(report['auc']['value'])} "
            f"({test}).",
            "They may be reversed. Check that they are the event's probability, and which label "
            "is the event.",
        )
    if verdict == "calibrated":
        return (
            f"The predictions{of_event} are calibrated ({test}): the intercept is within 0.2 of "
            "0, and the "
            "slope within 0.8 to 1.25.",
            "Leave them as they are. They may still be wrong within segments: see audit_segments.",
        )
    events = "events" if is_binary else "right answers"
    faults = [_fault(fault, figures, events) for fault in report["faults"] if fault != "reversed"]
    if verdict == "undecided":
        intercept, slope = Estimate(**figures["intercept"]), Estimate(**figures["slope"])
        parts = {"intercept": intercept, "slope": slope}
        known = " and the ".join(
            f"{name} is {one}" for name, one in parts.items() if str(one) != "-"
        )
        hint = f" They look {' and '.join(faults)}." if faults else ""
        return (
            f"Calibration{of_event} is undecided. The test finds no fault ({test}), but these "
            "rows cannot "
            f"rule one out{known and ': the '}{known}.{hint}",
            "Collect more held-out rows, above all of the rarer outcome. compare_forecasts tells "
            "whether a correction helps.",
        )
    subject = "they are" if is_binary else "the predicted class's probabilities are"
    unnamed = (
        "neither their level nor their slope explains it"
        if is_binary
        else "the fault is in some classes, or in the curve's shape"
    )
    cause = f"{subject} {' and '.join(faults)}" if faults else unnamed
    error = digits(report["curve"]["ici"], 2)
    return (
        f"The predictions{of_event} are miscalibrated ({test}): {cause}. On average they are "
        f"off by {error}.",
        correction or _FIT,
    )
