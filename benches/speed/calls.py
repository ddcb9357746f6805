"""Every public call, from a hundred rows to ten million and from 2 to 1000 classes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from speed import statements as s
from speed.arrays import Data
from speed.bench import Bench, Case
from speed.results import Row
from speed.statements import fit, in_0_14, metric, sklearn, transform
from speed.timing import Call

SIZES = (100, 10**4, 10**6, 10**7)
CLASSES = (2, 10, 100, 1000)
MAX_VALUES = 2 * 10**7
# Never slower than a peer at a hundred rows, and four times as fast at a million.
TARGETS = {100: 1, 10**6: 4}
PEER_CLASSES = 10
PEER_SECONDS = 3
# Time grows in step with the resamples, so a few tell as much as the default.
RESAMPLES = "n_resamples=20"


class Entry(NamedTuple):
    name: str
    ours: Call
    peers: Sequence[Call] = ()
    max_rows: int = 10**9
    max_classes: int = 1000


def run(bench: Bench) -> Iterator[Row]:
    return bench.beside_peers(_cases(bench.sizes), limit=PEER_SECONDS)


def _cases(sizes: Sequence[int]) -> Iterator[Case]:
    binary = [*_binary_calibrators(), *_binary_measures(), *_diagnostics(), *_workflows()]
    multiclass = [*_multiclass_calibrators(), *_multiclass_measures()]
    for rows, classes in itertools.product(sizes, (None, *CLASSES)):
        if classes and (rows * classes > MAX_VALUES or classes > rows):
            continue
        target = TARGETS.get(rows) if classes in (None, PEER_CLASSES) else None
        for entry in multiclass if classes else binary:
            if rows <= entry.max_rows and (classes or 2) <= entry.max_classes:
                peers = entry.peers if target else ()
                yield Case(entry.name, Data(rows, classes), entry.ours, peers, target)


def _shared(name: str, call: Call, *others: Call, max_rows: int = 10**9) -> Entry:
    return Entry(name, call, [in_0_14(call), *others], max_rows)


def _calibrator(
    model: str, fitting: Sequence[Call] = (), applying: Sequence[Call] = (), **limits: int
) -> Iterator[Entry]:
    name = model.partition("(")[0]
    yield Entry(f"{name}.fit", fit(model), fitting, **limits)
    yield Entry(f"{name}.transform", transform(model), applying, **limits)


def _binary_calibrators() -> Iterator[Entry]:
    yield from _calibrator("IsotonicCalibrator()", [s.ISOTONIC_FIT], [s.ISOTONIC_TRANSFORM])
    for model in "CenteredIsotonicCalibrator()", "RelaxedPAVACalibrator(1e-8)":
        yield from _calibrator(model, [in_0_14(fit(model))], [in_0_14(transform(model))])
    for model, quick in [
        ("NearlyIsotonicCalibrator()", "NearlyIsotonicCalibrator(lam=1.0)"),
        ("SplineCalibrator()", "SplineCalibrator(n_knots=10, alpha=1.0)"),
    ]:
        name = model.removesuffix("()")
        yield _shared(f"{name}.fit", fit(model))
        # Setup has no time limit, and the peer needs minutes to fit a million rows.
        setup = f"model = c.{quick}.fit(p[:10_000], y[:10_000])"
        yield _shared(f"{name}.transform", Call("model.transform(p)", setup))
    yield from _calibrator("PlattCalibrator()", [s.PLATT_FIT], [s.PLATT_TRANSFORM])
    yield from _calibrator("BetaCalibrator()", [s.BETA_FIT], [s.BETA_TRANSFORM])
    for model in "HistogramCalibrator()", "TemperatureScaler()", "AutoCalibrator()":
        yield from _calibrator(model)

    venn_abers = transform("VennAbersCalibrator()")
    fitted = f"{s.VENN_ABERS_SETUP}\nmodel = VennAbers().fit(p[:100_000], y[:100_000])"
    yield from _calibrator(
        "VennAbersCalibrator()",
        [Call("VennAbers().fit(p, y)", s.VENN_ABERS_SETUP, "venn-abers")],
        [Call("model.predict_proba(p)", fitted, "venn-abers")],
    )
    interval = venn_abers._replace(statement="model.transform_interval(p)")
    yield Entry("VennAbersCalibrator.transform_interval", interval)

    yield Entry("isotonic_regression", Call("c.isotonic_regression(y)"), [s.ORDERED_ISOTONIC])
    yield Entry("isotonic_regression on x", metric("isotonic_regression"), [s.ISOTONIC_FIT])
    yield Entry("adjust_prior", Call("c.adjust_prior(p, from_prior=0.5, to_prior=0.1)"))


def _scores() -> Iterator[Entry]:
    for ours, theirs in ("brier_score", "brier_score_loss"), ("log_loss", "log_loss"):
        yield Entry(ours, metric(ours), [sklearn("metrics", theirs, f"{theirs}(y, p)")])


def _binary_measures() -> Iterator[Entry]:
    curve = sklearn("calibration", "calibration_curve", "calibration_curve(y, p, n_bins=10)")
    brier, log_loss = _scores()
    yield _shared(brier.name, brier.ours, *brier.peers)
    yield log_loss
    others = {
        "calibration_curve": [curve],
        "expected_calibration_error": [s.ECE, s.BINCOUNT_ECE],
        "maximum_calibration_error": [s.torchmetrics("binary_calibration_error", "10, 'max'")],
        "root_mean_squared_calibration_error": [
            s.torchmetrics("binary_calibration_error", "10, 'l2'")
        ],
        "mean_calibration_error": [],
        "plugin_calibration_error": [],
        "debiased_calibration_error": [],
        "sweep_calibration_error": [],
        "smooth_calibration_error": [s.SMOOTH_ECE],
        "score_decomposition": [s.CORP],
        "corp_reliability": [],
        "calibration_report": [],
    }
    for name, peers in others.items():
        yield _shared(name, metric(name), *peers)
    yield _shared("score_decomposition log", metric("score_decomposition", "score='log'"))
    yield Entry("calibration_test", metric("calibration_test"))
    yield Entry("calibration_slope", metric("calibration_slope"))
    for name, arguments in [
        ("consistency_bands", "p"),
        ("confidence_bands", "y, p"),
        ("bootstrap_ci", "c.brier_score, y, p"),
    ]:
        yield _shared(name, Call(f"c.{name}({arguments}, {RESAMPLES})"), max_rows=10**6)


def _diagnostics() -> Iterator[Entry]:
    calibrated = "q = p.round(2)"
    for name, arguments in [
        ("detect_plateaus", "steps"),
        ("run_plateau_diagnostics", "p, q"),
        ("unique_value_counts", "q, original_predictions=p"),
        ("tie_preservation_score", "p, q"),
        ("correlation_metrics", "y, q, input_scores=p"),
    ]:
        yield _shared(name, Call(f"c.{name}({arguments})", f"{calibrated}\nsteps = np.sort(q)"))
    yield Entry("rank_inversion_rate", Call("c.rank_inversion_rate(p, q)", calibrated))


def _workflows() -> Iterator[Entry]:
    yield _shared("make_folds", Call("c.make_folds(p, y)"))
    yield _shared(
        "cross_val_calibrate", Call("c.cross_val_calibrate(c.IsotonicCalibrator(), p, y)")
    )
    search = "c.select_by_cv(c.NearlyIsotonicCalibrator, {'lam': [0.1, 1.0]}, p, y)"
    yield _shared("select_by_cv", Call(search))

    select = "c.select_decision_policy(y, scores, case_ids=ids, **plan)"
    evaluate = f"c.evaluate_decision_policy(choice, y, scores, case_ids=others, {RESAMPLES})"
    setup = f"{s.DECISION_SETUP}\nids = np.arange(len(y))\nothers = ids + len(y)\n"
    for name, call in [
        ("decision_report", Call(f"c.decision_report(y, scores, {RESAMPLES}, **plan)", setup)),
        ("select_decision_policy", Call(select, setup)),
        ("evaluate_decision_policy", Call(evaluate, f"{setup}choice = {select}")),
    ]:
        yield _shared(name, call, max_rows=10**6)

    summarize = "c.ScoreSummary().update(y, p)"
    yield Entry("ScoreSummary.update", Call(summarize))
    for method in "merge(summary)", "rows()":
        call = Call(f"summary.{method}", f"summary = {summarize}")
        yield Entry(f"ScoreSummary.{method.partition('(')[0]}", call)

    saved = """
import tempfile
directory = tempfile.TemporaryDirectory()
path = directory.name + "/model.json"
model = c.CenteredIsotonicCalibrator().fit(p, y)
model.save(path)
"""
    yield Entry("save", Call("model.save(path)", saved))
    yield Entry("load", Call("c.load(path)", saved))


def _multiclass_calibrators() -> Iterator[Entry]:
    temperature = "TemperatureScaler()"
    yield from _calibrator(temperature, [s.TEMPERATURE_FIT], [in_0_14(transform(temperature))])
    yield from _calibrator("PerClassCalibrator()", [s.PER_CLASS_FIT])
    for model, peer, max_classes in [
        ("VectorScaler()", "SVSCalibrator", 1000),
        ("MatrixScaler()", "SMSCalibrator", 100),
    ]:
        peers = [s.probmetrics(peer)], [s.probmetrics(peer, apply=True)]
        yield from _calibrator(model, *peers, max_classes=max_classes)
    yield from _calibrator("AutoCalibrator()")
    priors = "even = np.full(p.shape[1], 1 / p.shape[1])\nseen = p.mean(axis=0)"
    yield Entry("adjust_prior", Call("c.adjust_prior(p, from_prior=seen, to_prior=even)", priors))
    yield Entry("cross_val_calibrate", Call(f"c.cross_val_calibrate(c.{temperature}, p, y)"))


def _multiclass_measures() -> Iterator[Entry]:
    yield from _scores()
    for name in (
        "classwise_decomposition",
        "classwise_ece",
        "classwise_reliability",
        "miscalibration_profile",
        "top_label_ece",
    ):
        yield _shared(name, metric(name))
    classic = metric("top_label_ece", "estimator='classic'")
    peer = s.torchmetrics("multiclass_calibration_error", "p.shape[1]")
    yield Entry("top_label_ece classic", classic, [peer])
    yield Entry("top_label", metric("top_label"))
    yield Entry("calibration_report", metric("calibration_report"))
    yield Entry("ScoreSummary.update", Call("c.ScoreSummary().update(y, p)"))
    softened = "q = c.TemperatureScaler().fit_transform(p, y)"
    yield Entry("rank_inversion_rate", Call("c.rank_inversion_rate(p, q)", softened))
