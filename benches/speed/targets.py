"""The headline calls, each with the speed-up that it must reach over its fastest peer."""

from __future__ import annotations

from collections.abc import Iterator

from speed import newer
from speed import statements as s
from speed.arrays import Data
from speed.bench import Bench, Case
from speed.results import Row
from speed.statements import fit, in_0_14, metric, transform
from speed.timing import Call

SMALL, MEDIUM, LARGE = Data(6000, 5), Data(200_000, 10), Data(20_000, 1000)
MILLION, TEN_THOUSAND = Data(10**6), Data(10**4)


def run(bench: Bench) -> Iterator[Row]:
    cases = [*_isotonic(), *_binary(), *_multiclass(), *_scaling(), *_one_row(), *newer.cases()]
    return bench.beside_peers(cases, limit=60)


def _shared(name: str, data: Data, call: Call, target: float, *others: Call) -> Case:
    """A call that calibre 0.14 has too. Every other candidate is timed beside it."""
    return Case(name, data, call, [in_0_14(call), *others], target)


def _isotonic() -> Iterator[Case]:
    for data, target in [
        (Data(1000), 10),
        (Data(10**7), 45),
        (MILLION, 30),
        (MILLION._replace(variation="rare events"), 30),
        (MILLION._replace(variation="float32"), 25),
        (MILLION._replace(variation="heavy ties"), 20),
        (MILLION._replace(variation="sorted"), 15),
        (MILLION._replace(variation="range of 1e-7"), 20),
    ]:
        yield Case("isotonic fit", data, fit("IsotonicCalibrator()"), [s.ISOTONIC_FIT], target)
    ordered = Call("c.isotonic_regression(y)", "y = y[np.argsort(p)] * 1.0")
    scipy = s.ORDERED_ISOTONIC._replace(setup=f"{s.ORDERED_ISOTONIC.setup}\n{ordered.setup}")
    yield Case("isotonic regression in order", MILLION, ordered, [scipy], 5)
    centered = "CenteredIsotonicCalibrator()"
    yield _shared("centered isotonic fit", MILLION, fit(centered), 350)
    yield _shared("centered isotonic transform", MILLION, transform(centered), 20)
    yield _shared("nearly isotonic fit", TEN_THOUSAND, fit("NearlyIsotonicCalibrator()"), 200)


def _binary() -> Iterator[Case]:
    yield _shared("CORP decomposition", MILLION, metric("score_decomposition"), 55, s.CORP)
    yield _shared("ECE", MILLION, metric("expected_calibration_error"), 6, s.ECE, s.BINCOUNT_ECE)
    yield _shared("smooth ECE", MILLION, metric("smooth_calibration_error"), 150, s.SMOOTH_ECE)
    yield _shared("sweep error", MILLION, metric("sweep_calibration_error"), 80)
    yield _shared("calibration report", MILLION, metric("calibration_report"), 100)
    yield Case("Platt fit", MILLION, fit("PlattCalibrator()"), [s.PLATT_FIT], 50)
    yield Case("beta fit", MILLION, fit("BetaCalibrator()"), [s.BETA_FIT], 50)
    yield _shared("spline fit", Data(10**5), fit("SplineCalibrator()"), 500)

    bands = metric("confidence_bands", "n_resamples=200")
    yield _shared("confidence bands", TEN_THOUSAND, bands, 200)
    bootstrap = Call("c.bootstrap_ci(c.brier_score, y, p)")
    yield _shared("bootstrap of the Brier score", TEN_THOUSAND, bootstrap, 45, s.BOOTSTRAP)
    decisions = Call("c.decision_report(y, scores, **plan)", s.DECISION_SETUP)
    yield _shared("decision report", TEN_THOUSAND, decisions, 50)
    ours = Call("c.VennAbersCalibrator().fit(p, y).transform(p)")
    theirs = Call("VennAbers().fit(p, y).predict_proba(p)", s.VENN_ABERS_SETUP, "venn-abers")
    yield Case("Venn-Abers fit and transform", TEN_THOUSAND, ours, [theirs], 80)


def _multiclass() -> Iterator[Case]:
    temperature, classwise = "TemperatureScaler()", metric("classwise_decomposition")
    for data, fitting, applying, ece, per_class in [
        (SMALL, 20, 10, 8, 8),
        (MEDIUM, 50, 10, 20, 15),
        (LARGE, 50, 5, 20, 15),
    ]:
        yield _shared("temperature fit", data, fit(temperature), fitting, s.TEMPERATURE_FIT)
        yield _shared("temperature transform", data, transform(temperature), applying)
        yield _shared("classwise decomposition", data, classwise, 40, s.CLASSWISE_CORP)
        yield _shared("classwise ECE", data, metric("classwise_ece"), ece)
        yield Case("per-class fit", data, fit("PerClassCalibrator()"), [s.PER_CLASS_FIT], per_class)
    yield _shared("profile", MEDIUM, metric("miscalibration_profile"), 50)


def _scaling() -> Iterator[Case]:
    svs, sms = s.probmetrics("SVSCalibrator"), s.probmetrics("SMSCalibrator")
    for data, vector, matrix in [
        (Data(20_000, 10, "biased"), 40, 30),
        (Data(10_000, 100, "biased"), 12, 8),
    ]:
        yield Case("vector scaling fit", data, fit("VectorScaler()"), [svs], vector)
        yield Case("matrix scaling fit", data, fit("MatrixScaler()"), [sms], matrix)
    default = s.probmetrics("LogisticCalibrator")
    for data, target in (MILLION, 15), (Data(5000, 10), 10), (MEDIUM, 20), (Data(10_000, 100), 8):
        yield Case("automatic fit", data, fit("AutoCalibrator()"), [default], target)


def _one_row() -> Iterator[Case]:
    for name, calibrator, data, target in [
        ("centered isotonic", "CenteredIsotonicCalibrator()", TEN_THOUSAND, 50),
        ("temperature", "TemperatureScaler()", Data(10_000, 10), 25),
    ]:
        call = Call("model.transform(row)", f"{transform(calibrator).setup}\nrow = p[:1]")
        yield Case(f"{name} transform, one row", data, call, [in_0_14(call)], target, False)
