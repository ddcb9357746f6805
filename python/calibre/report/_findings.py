"""A report's verdict, faults, design and advice in plain words."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from calibre import _core
from calibre._results import Estimate, amount, digits, p_statement

#: A saving under this share of the log loss is about what a fit's own noise costs.
_LEAST_GAIN = 0.003
_NAMED_CLASSES = 3
_FIT = "Fit AutoCalibrator on held-out rows"


def _times(ratio: float) -> str:
    for factor, words in (2, "twice"), (0.5, "half"):
        if abs(ratio / factor - 1) < 0.075:
            return f"about {words} as many"
    return f"{digits(ratio, 2 if abs(ratio - 1) > 0.2 else 3)} times as many"


def _counts(observed: float, expected: float, events: str = "events") -> str:
    ratio = f", {_times(observed / expected)}" if observed and expected else ""
    return f"{amount(observed)} {events} where {amount(expected)} were expected{ratio}"


def _fault(fault: str, figures: _core.Validation, events: str) -> str:
    if fault in ("overconfident", "underconfident"):
        return f"{fault}, with a slope of {Estimate(**figures['slope'])}"
    counts = _counts(figures["observed"], figures["expected"], events)
    return f"{fault.replace('_', ' ')} on average ({counts})"


def class_text(name: object, test: _core.ClassTest) -> str:
    """A class that fails its test, with its counts if they show why."""
    observed, expected = test["observed"], test["expected"]
    if 0.8 * expected <= observed <= 1.25 * expected:
        return f"class {name!r} fails its own test"
    return f"class {name!r} has {_counts(observed, expected)}"


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def design_text(report: _core.Report, events: str, horizon: str | None) -> str:
    """The cases seen, and how they were drawn."""
    sampling, rows = report["sampling"], round(report["validation"]["n"])
    clusters, strata, censoring = sampling["clusters"], sampling["strata"], sampling["censoring"]
    parts = [
        f"{rows:,} rows with {amount(sampling['events_seen'])} {events}",
        f"{censoring[1]:,} competing events and {censoring[2]:,} censored "
        f"by the horizon of {horizon}"
        if censoring
        else None,
        "with sampling weights" if sampling["is_weighted"] else None,
        f"in {_counted(clusters, 'group', 'groups')}" if clusters else "taken as independent",
        f"in {_counted(strata, 'stratum', 'strata')}" if strata else None,
    ]
    return ", ".join(filter(None, parts))


def advice_for(gain: float, log_loss: float) -> str:
    """What to do about a model that is miscalibrated."""
    if not math.isfinite(gain):
        return f"{_FIT}, and measure it on others or with cross_val_calibrate."
    share = gain / log_loss if log_loss else 0.0
    saving = f"about {digits(gain, 2)} of log loss, or {digits(100 * share, 2)}%"
    if share >= _LEAST_GAIN:
        return f"{_FIT}. It should save {saving}; check that with cross_val_calibrate."
    saving = saving if share > 1e-6 else "no log loss"
    return (
        f"AutoCalibrator would save {saving}, which is too little to chase. Leave them as they "
        "are, unless the fault named here matters in itself."
    )


class Findings(NamedTuple):
    report: _core.Report
    #: With this, `report` is of the top label.
    overall: _core.ClassReport | None
    #: The event's label, or each class's.
    names: Any
    alpha: float
    tolerance: float

    def words(self) -> tuple[str, str]:
        """What was found, and what to do."""
        whole = self.overall or self.report
        if "reversed" in self.report["faults"] and self.overall is None:
            auc = digits(self.report["auc"]["value"])
            return (
                f"The scores{self._of_event} run against the labels: their AUC is {auc} "
                f"({self._test}).",
                "They may be reversed. Check that they are the event's probability, and which "
                "label is the event.",
            )
        if whole["verdict"] == "miscalibrated":
            return self._rejected(), self._obstacle() or advice_for(
                whole["gain"], whole["log_loss"]
            )
        if whole["verdict"] == "undecided":
            return self._undecided()
        low = 1 - self.tolerance
        return (
            f"The predictions{self._of_event} are calibrated ({self._test}): the intercept is "
            f"within {self.tolerance:g} of 0, and the slope within {low:.3g} to {1 / low:.3g}.",
            "Leave them as they are. They may still be wrong within segments: see audit_segments.",
        )

    @property
    def _of_event(self) -> str:
        return "" if self.overall or self.names is None else f" of {self.names!r}"

    @property
    def _test(self) -> str:
        p_value = (self.overall or self.report["validation"])["p_value"]
        return f"{p_statement(p_value)}, tested at {100 * self.alpha:g}%"

    def _obstacle(self) -> str | None:
        """Why no calibrator should be fitted to these rows."""
        sampling = self.report["sampling"]
        if self.overall is None and self.report["base_rate"] in (0, 1):
            return (
                "These rows have one outcome only, so nothing can be fitted to them. Check the "
                "labels, and collect rows of both outcomes."
            )
        if sampling["strata_fix_outcomes"] and not sampling["is_weighted"]:
            return (
                "The strata fix each outcome's count, so the event rate is the sample's. Give "
                "sampling_weights for the population's before correcting anything."
            )
        return None

    def _faults(self) -> str:
        events, figures = "right answers" if self.overall else "events", self.report["validation"]
        faults = (fault for fault in self.report["faults"] if fault != "reversed")
        return " and ".join(_fault(fault, figures, events) for fault in faults)

    def _undecided(self) -> tuple[str, str]:
        figures, start = self.report["validation"], f"Calibration{self._of_event} is undecided."
        clusters = self.report["sampling"]["clusters"]
        if clusters == 1:
            return (
                f"{start} All rows are in one group, which cannot show how much groups vary.",
                "Collect rows from more groups. To judge this group alone, leave out groups.",
            )
        if self.report["is_uneven"]:
            return (
                f"{start} The level and the slope are right ({self._test}), but a test over "
                "bins finds the curve uneven.",
                "Look at the plot. compare_forecasts tells whether AutoCalibrator helps.",
            )
        parts = {name: Estimate(**figures[name]) for name in ("intercept", "slope")}
        known = " and the ".join(
            f"{name} is {one}" for name, one in parts.items() if str(one) != "-"
        )
        is_off = any(
            one.lower > ideal or one.upper < ideal
            for one, ideal in zip(parts.values(), (0, 1), strict=True)
        )
        units = f"{clusters:,} groups" if clusters else "rows"
        test = (
            f"The test does not reject it ({self._test}), but an interval points to a fault"
            if is_off or self._faults()
            else f"The test finds no fault ({self._test}), but these {units} cannot rule one out"
        )
        hint = f" They look {faults}." if (faults := self._faults()) else ""
        hint += " A constant forecast has no slope to judge." * (self.report["distinct"] == 1)
        more = (
            "rows from more groups"
            if clusters
            else "more held-out rows, above all of the rarer outcome"
        )
        return (
            f"{start} {test}{known and ': the '}{known}.{hint}",
            f"Collect {more}. compare_forecasts tells whether a correction helps.",
        )

    def _rejected(self) -> str:
        tests = self.overall["tests"][:_NAMED_CLASSES] if self.overall else []
        failed = [test for test in tests if 2 * test["p_value"] < self.alpha]
        causes = [class_text(self.names[test["number"]], test) for test in failed]
        subject = "the predicted class's probabilities are" if self.overall else "they are"
        if faults := self._faults():
            causes.insert(0, f"{subject} {faults}")
        cause = (
            "; ".join(causes)
            or "the intervals of their level and their slope do not show why, so look at the curve"
        )
        ici = self.report["curve"]["ici"]
        # The smooth curve hides waves, which bins show beyond their noise.
        size = max(ici, self.report["ece"]) if self.report["debiased"] > 2 * ici else ici
        error = f" On average they are off by {digits(size, 2)}."
        is_of_top = bool(faults) or self.overall is None
        start = f"The predictions{self._of_event} are miscalibrated ({self._test})"
        return f"{start}: {cause}.{error * is_of_top}"
