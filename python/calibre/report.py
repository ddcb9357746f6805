"""Everything about a model's calibration, from one call."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from calibre import _core, _findings, _options
from calibre._data import Classes, class_data
from calibre._results import Result
from calibre.evaluation import Decomposition, ReliabilityDiagram
from calibre.multiclass import profile_from
from calibre.uncertainty import BootstrapInterval, IntervalMethod, interval_from

__all__ = ["CalibrationReport", "calibration_report"]

_LISTED_CLASSES = 10


@dataclass(frozen=True)
class CalibrationReport(Result):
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
    #: Whether the test rejects calibration at the 1% level.
    is_miscalibrated: bool = False
    finding: str = ""
    advice: str = ""
    #: The rest are set only for over two classes.
    classes: tuple[Any, ...] | None = None
    classwise: tuple[Decomposition, ...] | None = None
    classwise_calibration_error: float | None = None
    recommendation: str | None = None
    _diagram: ReliabilityDiagram | None = field(default=None, repr=False, compare=False)

    def _title(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"Calibration report: {self.n_observations:,} rows{classes}"

    def _figures(self) -> list[tuple[str, str]]:
        top = "Top-label " if self.classes else ""
        interval = self.intervals.get("brier_score")
        span = (
            "  ({lower:.4f} to {upper:.4f}, {level:.0%})".format_map(interval) if interval else ""
        )
        rows = [
            ("Accuracy" if top else "Event rate", f"{self.base_rate:.4f}"),
            ("Mean confidence" if top else "Mean prediction", f"{self.mean_prediction:.4f}"),
            ("Brier score", f"{self.brier_score:.4f}{span}"),
            ("  miscalibration (MCB)", f"{self.miscalibration:.4f}"),
            ("  discrimination (DSC)", f"{self.discrimination:.4f}"),
            ("  uncertainty (UNC)", f"{self.uncertainty:.4f}"),
            (f"{top}smooth error".capitalize(), f"{self.smooth_calibration_error:.4f}"),
            (f"{top}debiased error".capitalize(), f"{self.debiased_calibration_error:.4f}"),
            (f"{top}plug-in error".capitalize(), f"{self.plugin_calibration_error:.4f}"),
            (f"{top}sweep error".capitalize(), f"{self.sweep_calibration_error:.4f}"),
            ("Distinct predictions", f"{self.n_unique_predictions:,}"),
        ]
        if self.classes and self.classwise:
            rows.append(("Classwise debiased error", f"{self.classwise_calibration_error:.4f}"))
            parts = zip(self.classes, self.classwise, strict=True)
            worst = sorted(parts, key=lambda part: -part[1]["miscalibration"])[:_LISTED_CLASSES]
            # Through repr, so that a name's control characters stay text.
            rows += [
                (f"  MCB of class {name!r}", f"{part['miscalibration']:.4f}")
                for name, part in worst
            ]
        return rows

    def __str__(self) -> str:
        figures = self._figures()
        width = max(len(name) for name, _ in figures)
        words = "\n".join(textwrap.fill(text, 80) for text in (self.finding, self.advice))
        table = "\n".join(f"{name:<{width}}  {value}" for name, value in figures)
        return f"{self._title()}\n\n{words}\n\n{table}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def text(value: str) -> str:
            # Notebooks would read what stands between two dollar signs as mathematics.
            return html.escape(value).replace("$", "<span>$</span>")

        rows = "".join(
            f'<tr><th style="text-align:left;white-space:pre">{text(name)}</th>'
            f"<td>{text(value)}</td></tr>"
            for name, value in self._figures()
        )
        return (
            f"<div><h4>{text(self._title())}</h4><p>{text(self.finding)}</p>"
            f"<p>{text(self.advice)}</p><table>{rows}</table></div>"
        )

    def plot(self, **kwargs: Any) -> Any:
        """Draw the reliability diagram, of the predicted class if there are over two.

        Keywords go to `calibre.plots.plot_reliability_diagram`. It returns the axes.
        """
        if self._diagram is None:
            raise ValueError("only a report made by calibration_report can be plotted")
        return self._diagram.plot(**kwargs)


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
) -> CalibrationReport:
    """Say whether binary or class probabilities are calibrated, by how much, and what to do.

    Give it held-out or out-of-fold predictions: on the rows that a calibrator was fitted to,
    the figures flatter it. Weights must be whole numbers.

    Parameters
    ----------
    n_bins
        The equal-mass bins of the debiased and the plug-in error.
    include_brier_interval
        Whether to add the `bootstrap_ci` of the Brier score, with the settings that follow.

    Examples
    --------
    >>> calibration_report([0, 1] * 100, [0.5] * 200).finding
    'The predictions are consistent with being calibrated (p = 1).'
    """
    data = class_data(y_true, y_pred, sample_weight, classes, pos_label, from_logits)
    n_bins = _options.whole(n_bins, "n_bins")
    _options.choice(interval_method, "interval_method", "bca", "basic", "percentile")
    intervals = {}
    if _options.flag(include_brier_interval, "include_brier_interval"):
        resampling = _options.resampling(interval_level, interval_n_resamples, random_state)
        interval = _core.bootstrap(data, {"name": "mean_score"}, interval_method, resampling, None)
        intervals["brier_score"] = interval_from(interval, resampling)
    if data.is_binary:
        figures, outline = _core.report(data, n_bins)
        parts = figures["decomposition"]
        finding, advice = _findings.binary_findings(figures)
        extra = {
            "is_miscalibrated": _findings.rejects(figures, _findings.LEVEL),
            "p_value": figures["p_value"],
        }
    else:
        whole, outline = _core.class_report(data, n_bins)
        figures, profile = whole["top_label"], profile_from(whole["profile"])
        parts = {key: sum(part[key] for part in whole["classes"]) for key in whole["classes"][0]}
        is_off, finding, advice = _findings.class_findings(whole, profile["interpretation"])
        extra = {
            "is_miscalibrated": is_off,
            "p_value": min(1.0, 2 * min(figures["p_value"], whole["classwise_p_value"])),
            "classes": tuple(data.classes or range(len(whole["classes"]))),
            "classwise": tuple(whole["classes"]),
            "classwise_calibration_error": whole["classwise_error"],
            "recommendation": profile["recommendation"],
        }
    return CalibrationReport(
        n_observations=round(figures["size"]),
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
        unique_prediction_ratio=figures["distinct"] / figures["size"],
        intervals=intervals,
        finding=finding,
        advice=advice,
        _diagram=ReliabilityDiagram(*outline),
        **extra,
    )
