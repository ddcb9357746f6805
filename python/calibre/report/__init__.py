"""Everything about a model's calibration, from one call."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Classes, class_data
from calibre._errors import InputError
from calibre._results import Estimate, ReadOnly, Shown, amount, digits, escaped
from calibre.metrics.corp import Decomposition, ReliabilityDiagram
from calibre.metrics.multiclass import profile_from
from calibre.metrics.resampling import BootstrapInterval, IntervalMethod, interval_from
from calibre.report._findings import findings
from calibre.validation.curves import SmoothReliability

__all__ = ["CalibrationReport", "calibration_report"]

_LISTED_CLASSES = 10
_ESTIMATES = {
    "observed_expected": "Observed / expected",
    "intercept": "Intercept",
    "slope": "Slope",
    "auc": "AUC",
}
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; }}
main {{ display: flex; flex-wrap: wrap; gap: 2em; align-items: center; }}
main > * {{ flex: 1 1 24em; min-width: 0; height: auto; }}
h4 {{ font-size: 1.4em; margin: 0; }}
td {{ padding-right: 1.5em; border-top: 1px solid #ddd; }}
table {{ border-collapse: collapse; }}
</style></head><body><main>{body}{figure}</main></body></html>
"""


@dataclass(frozen=True, repr=False)
class CalibrationReport(Shown):
    """A model's calibration in figures and in words. Print it, or show it in a notebook.

    For over two classes, the Brier score and its parts are sums over the classes against the
    rest, and the other figures describe the predicted class's probability.
    """

    n_observations: int
    base_rate: float
    mean_prediction: float
    mean_calibration_error: float
    brier_score: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    smooth_calibration_error: float
    smooth_calibration_bandwidth: float
    debiased_calibration_error: float
    plugin_calibration_error: float
    sweep_calibration_error: float
    sweep_n_bins: int
    n_bins: int
    n_unique_predictions: int
    unique_prediction_ratio: float
    intervals: Mapping[str, BootstrapInterval] = field(default_factory=dict)
    #: Of the default `calibration_test`.
    p_value: float = 1.0
    #: Whether the test rejects calibration at `alpha`.
    is_miscalibrated: bool = False
    finding: str = ""
    advice: str = ""
    #: The rest are set only for over two classes.
    classes: tuple[Any, ...] | None = None
    classwise: tuple[Decomposition, ...] | None = None
    classwise_calibration_error: float | None = None
    recommendation: str | None = None
    #: The events, or the right answers, in the units of the weights.
    n_events: float = math.nan
    log_loss: float = math.nan
    #: "miscalibrated" if the test rejects; else "calibrated" if the intervals put the intercept
    #: within ±0.2 and the slope within 0.8 to 1.25; else "undecided".
    verdict: Literal["miscalibrated", "calibrated", "undecided"] = "undecided"
    #: Each beyond chance at `alpha`: "reversed", "too_high", "too_low", "overconfident",
    #: "underconfident".
    faults: tuple[str, ...] = ()
    #: "observed_expected", "intercept", "slope" and "auc".
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    alpha: float = 0.01
    #: A binary event's label, or the name of its column, as text. None if it is just 1 or True.
    event: str | None = None
    _diagram: ReliabilityDiagram | None = field(default=None, repr=False, compare=False)
    _curve: SmoothReliability | None = field(default=None, repr=False, compare=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release had no verdict and no estimates.
        verdict = "miscalibrated" if state["is_miscalibrated"] else "undecided"
        vars(self).update({"estimates": {}, "verdict": verdict, **state})

    def _title(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"Calibration report: {self.n_observations:,} rows{classes}"

    def _sentences(self) -> list[str]:
        return [self.finding, self.advice]

    def _rows(self) -> list[tuple[str, str]]:
        top = "Top-label " if self.classes else ""
        brier = digits(self.brier_score)
        if interval := self.intervals.get("brier_score"):
            brier = str(Estimate(self.brier_score, interval["lower"], interval["upper"]))
        part = "  top-label " if top and not self.classwise else "  "
        figures = {
            "Accuracy" if top else "Event rate": self.base_rate,
            "Mean confidence" if top else "Mean prediction": self.mean_prediction,
            "Log loss": self.log_loss,
            "Brier score": self.brier_score,
            f"{part}miscalibration (MCB)": self.miscalibration,
            f"{part}discrimination (DSC)": self.discrimination,
            f"{part}uncertainty (UNC)": self.uncertainty,
            f"{top}smooth error".capitalize(): self.smooth_calibration_error,
            f"{top}debiased error".capitalize(): self.debiased_calibration_error,
            f"{top}plug-in error".capitalize(): self.plugin_calibration_error,
            f"{top}sweep error".capitalize(): self.sweep_calibration_error,
        }
        rows = {
            "Right answers" if top else "Events": amount(self.n_events),
            **{
                f"{_labelled(top, _ESTIMATES[name])}, {100 * one.level:g}%": str(one)
                for name, one in self.estimates.items()
            },
            **{name: digits(value) for name, value in figures.items()},
            "Brier score": brier,
            "Distinct predictions": f"{self.n_unique_predictions:,}",
        }
        if self.classes and self.classwise:
            rows["Classwise debiased error"] = digits(self.classwise_calibration_error or 0.0)
            parts = zip(self.classes, self.classwise, strict=True)
            worst = sorted(parts, key=lambda part: -part[1]["miscalibration"])[:_LISTED_CLASSES]
            # Through repr, so that a name's control characters stay text.
            rows |= {
                f"  MCB of class {name!r}": digits(part["miscalibration"]) for name, part in worst
            }
        return list(rows.items())

    def plot(self, **kwargs: Any) -> Any:
        """Draw the reliability diagram, of the predicted class if there are over two, and the
        smooth curve with its confidence band.

        Keywords go to `calibre.plots.plot_reliability_diagram`. It returns the axes.
        """
        if self._diagram is None:
            raise InputError("only a report made by calibration_report can be plotted")
        from calibre.plots.validation import add_smooth_curve

        ax = self._diagram.plot(**kwargs)
        if self._curve is not None and kwargs.get("bands") is None:
            add_smooth_curve(ax, self._curve, beside_isotonic=True)
        return ax

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report and its plot as one self-contained HTML page. It needs matplotlib."""
        if not os.fspath(path).lower().endswith((".html", ".htm")):
            raise InputError(
                f"a report is saved as a page, so path must end in .html, got {path!r}"
            )
        from calibre.plots._axes import detached_axes

        is_rare = min(self.base_rate, self.mean_prediction) < 0.02
        drawing = io.StringIO()
        self.plot(ax=detached_axes("log" if is_rare else "linear")).figure.savefig(
            drawing, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
        figure = "<svg" + drawing.getvalue().partition("<svg")[2]
        _core.write(
            path, _PAGE.format(title=escaped(self._title()), body=self._repr_html_(), figure=figure)
        )


def calibration_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    n_bins: int = 15,
    include_brier_interval: bool = False,
    interval_level: float = 0.95,
    interval_n_resamples: int = 1000,
    random_state: int | None = 0,
    interval_method: IntervalMethod = "bca",
    sample_weight: ArrayLike | None = None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
    alpha: float = 0.01,
    groups: ArrayLike | None = None,
) -> CalibrationReport:
    """Say whether binary or class probabilities are calibrated, by how much, and what to do.

    Give it held-out or out-of-fold predictions: on the rows that a calibrator was fitted to,
    the figures flatter it.

    Parameters
    ----------
    n_bins
        The equal-mass bins of the debiased and the plug-in error.
    include_brier_interval
        Whether to add the `bootstrap_ci` of the Brier score, with the settings that follow.
    interval_level
        Of every interval.
    alpha
        How often a calibrated model may be called miscalibrated.
    sample_weight
        `counts` act as repeated rows. `sampling_weights` get sandwich variances, at any scale.
    groups
        Names the rows that are not independent, such as one patient's visits.

    Returns
    -------
    CalibrationReport
        Print it, or read its `verdict`, `finding`, `advice` and `estimates`.

    Examples
    --------
    >>> calibration_report([0, 1] * 100, [0.7] * 200).faults
    ('too_high',)
    """
    data = class_data(y_true, y_pred, sample_weight, classes, pos_label, from_logits, groups=groups)
    n_bins, alpha = _options.whole(n_bins, "n_bins"), _options.real(alpha, "alpha")
    level = _options.real(interval_level, "interval_level")
    standards = {"n_bins": n_bins, "alpha": alpha, "level": level}
    _options.choice(interval_method, "interval_method", "bca", "basic", "percentile")
    intervals = {}
    if _options.flag(include_brier_interval, "include_brier_interval"):
        resampling = _options.resampling(interval_level, interval_n_resamples, random_state)
        interval = _core.bootstrap(data, {"name": "mean_score"}, interval_method, resampling, None)
        intervals["brier_score"] = interval_from(interval, resampling)
    extra: dict[str, Any]
    if data.is_binary:
        binary, whole, correction = _core.report(data, standards), None, None
        figures, outline = binary["figures"], binary["outline"]
        parts, names = figures["decomposition"], data.class_names()
        extra = {"event": None if names in ([0, 1], [-1, 1]) else str(names[1])}
        if pos_label is not None:
            extra = {"event": str(pos_label)}
    else:
        of_classes = _core.class_report(data, standards)
        whole, outline = of_classes["figures"], of_classes["outline"]
        figures, profile = whole["top_label"], profile_from(whole["profile"], data)
        each = whole["classes"]
        parts = Decomposition(
            mean_score=sum(one["mean_score"] for one in each),
            miscalibration=sum(one["miscalibration"] for one in each),
            discrimination=sum(one["discrimination"] for one in each),
            uncertainty=sum(one["uncertainty"] for one in each),
        )
        correction = None if profile["recommendation"] == "none" else profile["interpretation"]
        extra = {
            "classes": tuple(data.in_column_order(data.class_names())),
            "classwise": tuple(data.in_column_order(whole["classes"])),
            "classwise_calibration_error": whole["classwise_error"],
            "recommendation": profile["recommendation"],
        }
    finding, advice = findings(figures, whole, extra.get("event"), alpha, correction)
    validation, verdict = figures["validation"], (whole or figures)["verdict"]
    estimates = (
        validation["observed_expected"],
        validation["intercept"],
        validation["slope"],
        figures["auc"],
    )
    return CalibrationReport(
        p_value=(whole or validation)["p_value"],
        n_observations=round(validation["n"]),
        n_events=validation["observed"],
        log_loss=(whole or figures)["log_loss"],
        verdict=verdict,
        is_miscalibrated=verdict == "miscalibrated",
        faults=tuple(figures["faults"]),
        estimates=ReadOnly(
            {
                name: Estimate(**one, level=level)
                for name, one in zip(_ESTIMATES, estimates, strict=True)
            }
        ),
        alpha=alpha,
        _curve=SmoothReliability._of(figures["curve"], level),
        base_rate=figures["base_rate"],
        mean_prediction=figures["mean_prediction"],
        mean_calibration_error=abs(figures["mean_prediction"] - figures["base_rate"]),
        brier_score=parts["mean_score"],
        miscalibration=parts["miscalibration"],
        discrimination=parts["discrimination"],
        uncertainty=parts["uncertainty"],
        smooth_calibration_error=figures["smooth"]["error"],
        smooth_calibration_bandwidth=figures["smooth"]["bandwidth"],
        debiased_calibration_error=figures["debiased"],
        plugin_calibration_error=figures["plugin"],
        sweep_calibration_error=figures["sweep"]["error"],
        sweep_n_bins=figures["sweep"]["n_bins"],
        n_bins=n_bins,
        n_unique_predictions=figures["distinct"],
        unique_prediction_ratio=figures["distinct"] / validation["n"],
        intervals=intervals,
        finding=finding,
        advice=advice,
        _diagram=ReliabilityDiagram(**outline),
        **extra,
    )


def _labelled(prefix: str, name: str) -> str:
    return prefix + (name.lower() if prefix and not name.isupper() else name)
