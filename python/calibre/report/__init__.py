"""Everything about a model's calibration, from one call."""

from __future__ import annotations

import importlib.util
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Classes, class_data
from calibre._errors import InputError
from calibre._results import Estimate, ReadOnly, Shown, amount, digits
from calibre.metrics.corp import Decomposition, ReliabilityDiagram
from calibre.metrics.resampling import BootstrapInterval, IntervalMethod, interval_from
from calibre.report._findings import Findings, design_text
from calibre.report._source import Source
from calibre.validation.curves import SmoothReliability

__all__ = ["CalibrationReport", "calibration_report"]

_LISTED_CLASSES = 10
_ESTIMATES = {
    "observed_expected": "Observed / expected",
    "intercept": "Intercept",
    "slope": "Slope",
    "auc": "AUC",
}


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
    #: That of `miscalibration_profile`, on a sample of the rows if they are as many as
    #: `AutoCalibrator` samples from.
    recommendation: str | None = None
    #: The events, or the right answers, in the units of the weights.
    n_events: float = math.nan
    log_loss: float = math.nan
    #: "miscalibrated" if the test rejects; else "calibrated" if there is no fault, and the
    #: intervals put the intercept and the slope within the tolerance; else "undecided".
    verdict: Literal["miscalibrated", "calibrated", "undecided"] = "undecided"
    #: What the intervals show: "reversed", "too_high", "too_low", "overconfident",
    #: "underconfident".
    faults: tuple[str, ...] = ()
    #: "observed_expected", "intercept", "slope" and "auc".
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    alpha: float = 0.01
    #: A binary event's label, or the name of its column, as text. None if it is just 1 or True.
    event: str | None = None
    #: The rows and events seen, and their weights, groups and strata, in words.
    design: str = ""
    #: The expected calibration error, over `n_bins` equal-width bins.
    ece: float = math.nan
    #: The smooth curve's mean distance from the predictions.
    ici: float = math.nan
    #: If they are miscalibrated, about how much log loss `AutoCalibrator` would save.
    gain: float | None = None
    _source: Source | None = field(default=None, repr=False, compare=False)
    _diagram: ReliabilityDiagram | None = field(default=None, repr=False, compare=False)
    _curve: SmoothReliability | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle must not carry the rows.
        return vars(self) | {"_source": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release had no verdict and no estimates.
        verdict = "miscalibrated" if state["is_miscalibrated"] else "undecided"
        vars(self).update({"estimates": {}, "verdict": verdict, **state})

    def _title(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"Calibration report: {self.n_observations:,} rows{classes}"

    def _sentences(self) -> list[str]:
        design = f"Design: {self.design}." if self.design else ""
        return list(filter(None, [self.finding, self.advice, design]))

    def _repr_html_(self) -> str:
        if self._diagram is None or not importlib.util.find_spec("matplotlib"):
            return super()._repr_html_()
        from calibre.report._page import curve_svg

        row = '<div style="display:flex;flex-wrap:wrap;gap:2em;align-items:center">'
        figure = f'<div style="background:white">{curve_svg(self)}</div>'
        return f"{row}{super()._repr_html_()}{figure}</div>"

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
            f"{top}ECE": self.ece,
            f"{top}ICI": self.ici,
            f"{top}smooth error".capitalize(): self.smooth_calibration_error,
            f"{top}debiased error".capitalize(): self.debiased_calibration_error,
            f"{top}plug-in error".capitalize(): self.plugin_calibration_error,
            f"{top}sweep error".capitalize(): self.sweep_calibration_error,
        }
        # An error is never 0 in a sample, so say where the test puts it down to chance.
        noise = " (within noise)" * (self.p_value >= self.alpha and not self.faults)
        weighted = ", weighted" * ("sampling weights" in self.design or "censored" in self.design)
        rows = {
            ("Right answers" if top else "Events") + weighted: amount(self.n_events),
            **{
                f"{_labelled(top, _ESTIMATES[name])}, {100 * one.level:g}%": str(one)
                for name, one in self.estimates.items()
            },
            **{
                name: digits(value) + noise * name.endswith(("(MCB)", "ECE", "ICI", "error"))
                for name, value in figures.items()
            },
            "Brier score": brier,
            "Distinct predictions": f"{self.n_unique_predictions:,}",
        }
        if self.classes and self.classwise:
            rows["Classwise debiased error"] = (
                digits(self.classwise_calibration_error or 0.0) + noise
            )
            parts = zip(self.classes, self.classwise, strict=True)
            worst = sorted(parts, key=lambda part: -part[1]["miscalibration"])[:_LISTED_CLASSES]
            # Through repr, so that a name's control characters stay text.
            rows |= {
                f"  MCB of class {name!r}": digits(part["miscalibration"]) + noise
                for name, part in worst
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

    def save(
        self, path: str | os.PathLike[str], *, title: str | None = None, by: Any = None
    ) -> None:
        """Write the whole validation as one self-contained HTML page. It needs matplotlib.

        `by` adds the `calibration_table` of those keys, with its pooled row. The page holds no
        row, but reads the arrays that the report was given; a pickled report has let go of them.
        """
        if not os.fspath(path).lower().endswith((".html", ".htm")):
            raise InputError(
                f"a report is saved as a page, so path must end in .html, got {path!r}"
            )
        from calibre.report._page import page

        _core.write(path, page(self, title, by))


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
    tolerance: float = 0.2,
    groups: Any = None,
    strata: Any = None,
) -> CalibrationReport:
    """Say whether binary or class probabilities are calibrated, by how much, and what to do.

    Give it held-out or out-of-fold predictions: on the rows that a calibrator was fitted to,
    the figures flatter it.

    Parameters
    ----------
    n_bins
        The equal-width bins of ECE, and the equal-mass ones of the debiased and the plug-in error.
    include_brier_interval
        Whether to add the `bootstrap_ci` of the Brier score, with the settings that follow.
    interval_level
        Of every interval.
    alpha
        How often a calibrated model may be called miscalibrated.
    tolerance
        For "calibrated", the intercept must be within this of 0, and the slope between
        ``1 - tolerance`` and its inverse.
    sample_weight
        `counts` act as repeated rows. `sampling_weights` get sandwich variances, at any scale.
    groups
        Names the rows that are not independent, such as one patient's visits.
    strata
        Names the parts that were sampled apart, each with a fixed number of rows or groups.

    Returns
    -------
    CalibrationReport
        Print it, or read its `verdict`, `finding`, `advice` and `estimates`.

    Examples
    --------
    >>> calibration_report([0, 1] * 100, [0.7] * 200).faults
    ('too_high',)
    """
    data = class_data(
        y_true, y_pred, sample_weight, classes, pos_label, from_logits, groups=groups, strata=strata
    )
    n_bins, alpha = _options.whole(n_bins, "n_bins"), _options.real(alpha, "alpha")
    level = _options.real(interval_level, "interval_level")
    tolerance = _options.real(tolerance, "tolerance")
    standards = {"n_bins": n_bins, "alpha": alpha, "level": level, "tolerance": tolerance}
    _options.choice(interval_method, "interval_method", "bca", "basic", "percentile")
    intervals = {}
    if _options.flag(include_brier_interval, "include_brier_interval"):
        resampling = _options.resampling(interval_level, interval_n_resamples, random_state)
        interval = _core.bootstrap(data, {"name": "mean_score"}, interval_method, resampling, None)
        intervals["brier_score"] = interval_from(interval, resampling)
    extra: dict[str, Any]
    if data.is_binary:
        binary, whole = _core.report(data, standards), None
        figures, outline = binary["figures"], binary["outline"]
        parts, names = figures["decomposition"], data.class_names()
        extra = {"event": None if names in ([0, 1], [-1, 1]) else str(names[1])}
        if pos_label is not None:
            extra = {"event": str(pos_label)}
    else:
        of_classes = _core.class_report(data, standards)
        whole, outline = of_classes["figures"], of_classes["outline"]
        figures = whole["top_label"]
        each = whole["classes"]
        parts = Decomposition(
            mean_score=sum(one["mean_score"] for one in each),
            miscalibration=sum(one["miscalibration"] for one in each),
            discrimination=sum(one["discrimination"] for one in each),
            uncertainty=sum(one["uncertainty"] for one in each),
        )
        extra = {
            "classes": tuple(data.in_column_order(data.class_names())),
            "classwise": tuple(data.in_column_order(whole["classes"])),
            "classwise_calibration_error": whole["classwise_error"],
            "recommendation": whole["profile"]["recommendation"],
        }
    named = extra.get("event") if data.is_binary else data.class_names()
    finding, advice = Findings(figures, whole, named, alpha, tolerance).words()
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
        design=design_text(
            figures,
            "events" if data.is_binary else "right answers",
            getattr(y_true, "horizon_text", None),
        ),
        ece=figures["ece"],
        ici=figures["curve"]["ici"],
        gain=gain if math.isfinite(gain := (whole or figures)["gain"]) else None,
        _source=Source(data, y_true, sample_weight, (whole or figures)["log_loss"], level),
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
