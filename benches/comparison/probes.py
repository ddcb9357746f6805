"""Expressions that must have the same value in both packages."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from worker import Worker

from comparison import outcomes, samples
from comparison.outcomes import Difference

EXACT = 1e-9
# Both stop an iterative solver near the same optimum.
OPTIMISED = 1e-4
SMOOTH = 0.001
# The peer finds the bandwidth in steps of 0.001.
BANDWIDTH = 0.002
# The peer's spline solver stops a little short of the optimum.
SPLINE = 0.015
# The random streams differ, so edges agree to the noise of the resamples.
RESAMPLED = 0.01
BAND = 0.02

SETUP = """
import functools, pickle
import numpy as np
import calibre as c

def fitted(model, *attributes, weights=None):
    model.fit(p, y) if weights is None else model.fit(p, y, sample_weight=weights)
    return {"new": model.transform(t), "seen": model.transform(p)} | {
        name: functools.reduce(getattr, name.split("."), model) for name in attributes
    }

def band(edges):
    return {
        "keys": dict.fromkeys(edges.keys() & {"prediction_values", "lower", "upper"}),
        "at": edges["prediction_values"],
        "mean lower": edges["lower"].mean(),
        "mean upper": edges["upper"].mean(),
    }

q = np.round(p**2, 1)
scores = {"fine": p, "coarse": q}
ranks = {name: c.DecisionPolicy(prediction=name, rule="rank") for name in scores}
ranks["both"] = c.DecisionPolicy(prediction="coarse", rule="rank", tie_breaker="fine")
cuts = {name: c.DecisionPolicy(prediction=name) for name in scores}
cuts |= {rule: c.DecisionPolicy(rule=rule) for rule in ("all", "none")}
ranking = dict(task=c.DecisionTask(fraction=0.25, cost=0.1), policies=ranks, reference="coarse")
cutting = dict(task=c.DecisionTask(benefit=3.0, cost=1.0), policies=cuts, reference="none")
ids = np.arange(len(y))
choose = lambda: c.select_decision_policy(y, scores, case_ids=ids, **cutting)
"""


class Probe(NamedTuple):
    """`on` picks samples by name, for calls that are slow or noisy on some."""

    expression: str
    tolerance: float = EXACT
    on: str = ""


def compare(peers: Worker, only: re.Pattern[str]) -> Iterator[Difference]:
    binary = [*_calibrators(), *_measures(), *_resampling(), *_workflows(), *_plots()]
    for probes, inputs in [
        (binary, samples.binary_samples()),
        (list(_multiclass()), samples.multiclass_samples()),
    ]:
        for probe in probes:
            for name, sample in inputs.items():
                if only.search(probe.expression) and re.search(probe.on, name):
                    ours = outcomes.evaluate(SETUP, probe.expression, sample)
                    theirs = peers.call(outcomes.evaluate, SETUP, probe.expression, sample)
                    for part, detail in outcomes.differences(ours, theirs, probe.tolerance):
                        yield Difference(probe.expression, part, name, detail)
                    # A mistyped probe would otherwise agree, by failing in both.
                    kind, message = theirs[""]
                    if kind.startswith("raises") and kind == ours[""][0] and name != "tiny/0":
                        yield Difference(probe.expression, "", name, f"both fail: {message}")


def _calibrators() -> Iterator[Probe]:
    curve = "'calibration_curve_.x', 'calibration_curve_.y', 'n_features_in_'"
    for model, attributes in [
        ("IsotonicCalibrator()", ""),
        ("IsotonicCalibrator(y_min=0.1, y_max=0.8, out_of_bounds='nan')", ""),
        ("IsotonicCalibrator(increasing=False)", ""),
        ("CenteredIsotonicCalibrator()", curve),
        ("RelaxedPAVACalibrator(1e-4)", f"{curve}, 'min_increment_'"),
        ("RelaxedPAVACalibrator(-1e-3, clip_output=False)", ""),
    ]:
        yield Probe(f"fitted(c.{model}, {attributes})")
        yield Probe(f"fitted(c.{model}, weights=w)")
        yield Probe(f"c.{model}.get_params()", on="tiny")
    yield Probe("c.IsotonicCalibrator().fit_transform(p, 0.5 * y + 0.4 * q)")
    yield Probe("c.CenteredIsotonicCalibrator(clip_output=False).fit_transform(p, 5 * y - q)")
    yield Probe("pickle.loads(pickle.dumps(c.IsotonicCalibrator().fit(p, y))).transform(t)")
    yield Probe("c.CenteredIsotonicCalibrator().fit(p, y).calibration_curve_(t)")
    yield Probe("c.IsotonicCalibrator(enable_diagnostics=True).fit(p, y).get_diagnostics()")
    yield Probe("c.IsotonicCalibrator(enable_diagnostics=True).fit(p, y).diagnostic_summary()")
    nearly = "c.NearlyIsotonicCalibrator(lam=2.5)"
    yield Probe(f"fitted({nearly}, 'lam_')")
    # No two neighbours are equal in these targets, so the peer's solver finds the optimum.
    distinct = "0.7 * y + 0.3 * np.random.default_rng(0).random(len(y))"
    yield Probe(f"{nearly}.fit(p, {distinct}, sample_weight=w).transform(t)")
    yield Probe("c.NearlyIsotonicCalibrator().fit(p, y).lam_", on="weak/0")

    attributes = "'alpha_', 'n_knots_', 'n_features_in_', 'basis_.n_basis_', 'basis_.degree'"
    for options in "", "link='identity'", "knots='uniform', degree=2":
        spline = f"c.SplineCalibrator(n_knots=6, alpha=0.01, {options})"
        yield Probe(f"fitted({spline}, {attributes})", SPLINE, "/[12]")
    spline = "c.SplineCalibrator(n_knots=6, alpha=0.01)"
    yield Probe(f"fitted({spline}, 'coef_', 'intercept_', weights=w)", 0.05, "/[12]")
    yield Probe(f"{spline}.fit(p, y).calibration_curve(20).y", SPLINE, "/2")
    yield Probe(f"{spline}.fit(p, y).basis_.design(p)", on="/2")


def _measures() -> Iterator[Probe]:
    weighted = {
        "brier_score": [""],
        "mean_calibration_error": [""],
        "expected_calibration_error": ["", "n_bins=7"],
        "maximum_calibration_error": ["", "n_bins=7"],
        "root_mean_squared_calibration_error": ["return_details=True", "strategy='quantile'"],
        "plugin_calibration_error": ["", "norm=1, n_bins=4"],
        "calibration_curve": ["", "strategy='quantile'"],
        "corp_reliability": [""],
        "score_decomposition": ["", "score='log'", "score=lambda y, p: (y - p) ** 2"],
    }
    for name, variants in weighted.items():
        for options in variants:
            yield Probe(f"c.{name}(y, p, {options})")
        yield Probe(f"c.{name}(y, p, sample_weight=w)")
    for call in [
        "debiased_calibration_error(y, p)",
        "debiased_calibration_error(y, p, n_bins=4, squared=True)",
        "sweep_calibration_error(y, p, return_n_bins=True)",
        "sweep_calibration_error(y, p, norm=1)",
        "corp_reliability(y, p).as_function()(t)",
        "detect_plateaus(np.sort(q))",
        "detect_plateaus(q, min_width=3)",
        "run_plateau_diagnostics(p, q)",
        "unique_value_counts(q)",
        "unique_value_counts(q, original_predictions=p)",
        "tie_preservation_score(p, q)",
        "tie_preservation_score(q, p)",
        "correlation_metrics(y, q, input_scores=p, original_predictions=1 - p)",
    ]:
        yield Probe(f"c.{call}")
    yield Probe("c.smooth_calibration_error(y, p)", SMOOTH)
    yield Probe("c.smooth_calibration_error(y, p, bandwidth=0.1)", SMOOTH)
    yield Probe("c.smooth_calibration_error(y, p, return_bandwidth=True)", BANDWIDTH)
    yield Probe("c.calibration_report(y, p)", BANDWIDTH)
    exact = "{k: v for k, v in c.calibration_report(y, p).to_dict().items() if 'smooth' not in k}"
    yield Probe(exact)


def _resampling() -> Iterator[Probe]:
    yield Probe("band(c.consistency_bands(p, n_resamples=300))", BAND, "/1")
    yield Probe("band(c.confidence_bands(y, p, n_resamples=300))", BAND, "/1")
    for method in "bca", "basic", "percentile":
        yield Probe(f"c.bootstrap_ci(c.brier_score, y, p, method='{method}')", RESAMPLED, "/1")
    yield Probe("c.bootstrap_ci(lambda y, p: np.mean(abs(y - p)), y, p)", RESAMPLED, "/1")
    for name in "expected_calibration_error", "maximum_calibration_error":
        yield Probe(f"c.bootstrap_ci(c.{name}, y, p)", RESAMPLED, "overconfident/1")
    yield Probe(
        "c.calibration_report(y, p, include_brier_interval=True).intervals", RESAMPLED, "/1"
    )


def _workflows() -> Iterator[Probe]:
    yield Probe("[len(fold) for fold in c.make_folds(p, y, cv=3)]")
    yield Probe("np.sort([len(held_out) for _, held_out in c.make_folds(p, y)])")
    yield Probe("c.make_folds(p, y, cv=3)", on="calibrated/0")
    out_of_fold = "c.cross_val_calibrate(c.CenteredIsotonicCalibrator(), p, y)"
    yield Probe(out_of_fold, on="calibrated/0")
    yield Probe(f"c.brier_score(y, {out_of_fold})", RESAMPLED, "/2")
    grid = "{'increasing': [False, True]}"
    yield Probe(f"c.select_by_cv(c.IsotonicCalibrator, {grid}, p, y, scoring='brier')", on="/2")
    for plan in "ranking", "cutting":
        yield Probe(f"c.decision_report(y, scores, n_resamples=0, **{plan})")
        yield Probe(f"c.decision_report(y, scores, **{plan})", RESAMPLED, "/2")
    yield Probe("choose()")
    yield Probe(
        "c.evaluate_decision_policy(choose(), y, scores, case_ids=-1 - ids)", RESAMPLED, "/2"
    )


def _plots() -> Iterator[Probe]:
    """Only the kind of result: the pictures are our own."""
    parts = "{'a': c.score_decomposition(y, p), 'b': c.score_decomposition(y, q)}"
    for call in [
        "plot_reliability_diagram(c.corp_reliability(y, p), bands=c.consistency_bands(p))",
        "plot_calibrator_comparison({'a': c.IsotonicCalibrator().fit(p, y)}, p)",
        "plot_ece_bin_sensitivity(y, p)",
        f"plot_mcb_dsc_plane({parts})",
        f"plot_score_decomposition({parts})",
        "plot_resolution_frontier({'a': (10, 0.2), 'b': (100, 0.19)})",
        "plot_resolution_loss(scores, input_scores=p)",
    ]:
        yield Probe(f"c.plots.{call}", on="calibrated/0")
    yield Probe("c.corp_reliability(y, p).plot()", on="calibrated/0")
    yield Probe("[type(color).__name__ for color in c.plots.color_cycle(12)]", on="tiny")
    yield Probe("dict.fromkeys(c.plots.SEMANTIC)", on="tiny")


def _multiclass() -> Iterator[Probe]:
    yield Probe("fitted(c.TemperatureScaler(), 'temperature_', 'n_features_in_')", OPTIMISED)
    yield Probe("c.TemperatureScaler().fit_transform(p, y)", OPTIMISED)
    for name in "classwise_ece", "top_label_ece":
        for options in "", "n_bins=5", "estimator='sweep'":
            yield Probe(f"c.{name}(y, p, {options})")
    yield Probe("c.classwise_decomposition(y, p)")
    yield Probe("c.classwise_decomposition(y, p, score='log')")
    yield Probe("c.classwise_reliability(y, p)")
    yield Probe("c.miscalibration_profile(y, p)")
    for call in [
        "plot_classwise_reliability(c.classwise_reliability(y, p))",
        "plot_miscalibration_profile(c.miscalibration_profile(y, p))",
    ]:
        yield Probe(f"c.plots.{call}", on="uneven/0")
