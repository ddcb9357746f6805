"""The headline calls, each with the speed-up that it must reach over its fastest peer."""

from __future__ import annotations

from collections.abc import Iterator

from speed import statements as s
from speed.arrays import Data
from speed.bench import Bench, Case
from speed.results import Row
from speed.statements import fit, in_0_14, metric, transform
from speed.timing import Call

SMALL, MEDIUM, LARGE = Data(6000, 5), Data(200_000, 10), Data(20_000, 1000)
MILLION, TEN_THOUSAND = Data(10**6), Data(10**4)


def run(bench: Bench) -> Iterator[Row]:
    cases = [*_isotonic(), *_binary(), *_multiclass(), *_scaling(), *_one_row()]
    return bench.beside_peers(cases, limit=60)


def _against_0_14(name: str, data: Data, call: Call, target: float) -> Case:
    return Case(name, data, call, [in_0_14(call)], target)


def _isotonic() -> Iterator[Case]:
    for data, target in [
        (Data(1000), 8),
        (Data(10**7), 25),
        (MILLION, 15),
        (MILLION._replace(variation="rare events"), 15),
        (MILLION._replace(variation="float32"), 15),
        (MILLION._replace(variation="heavy ties"), 8),
        (MILLION._replace(variation="sorted"), 4),
        (MILLION._replace(variation="range of 1e-7"), 4),
    ]:
        yield Case("isotonic fit", data, fit("IsotonicCalibrator()"), [s.ISOTONIC_FIT], target)
    centered = "CenteredIsotonicCalibrator()"
    yield _against_0_14("centered isotonic fit", MILLION, fit(centered), 150)
    yield _against_0_14("centered isotonic transform", MILLION, transform(centered), 15)
    yield _against_0_14("nearly isotonic fit", TEN_THOUSAND, fit("NearlyIsotonicCalibrator()"), 100)


def _binary() -> Iterator[Case]:
    yield Case("CORP decomposition", MILLION, metric("score_decomposition"), [s.CORP], 25)
    yield Case("ECE", MILLION, metric("expected_calibration_error"), [s.ECE], 10)
    yield Case("smooth ECE", MILLION, metric("smooth_calibration_error"), [s.SMOOTH_ECE], 40)
    yield _against_0_14("sweep error", MILLION, metric("sweep_calibration_error"), 50)
    yield _against_0_14("calibration report", MILLION, metric("calibration_report"), 100)
    yield Case("Platt fit", MILLION, fit("PlattCalibrator()"), [s.PLATT_FIT], 15)
    yield Case("beta fit", MILLION, fit("BetaCalibrator()"), [s.BETA_FIT], 15)
    yield _against_0_14("spline fit", Data(10**5), fit("SplineCalibrator()"), 100)

    bands = metric("confidence_bands", "n_resamples=200")
    yield _against_0_14("confidence bands", TEN_THOUSAND, bands, 75)
    bootstrap = Call("c.bootstrap_ci(c.brier_score, y, p)")
    yield _against_0_14("bootstrap of the Brier score", TEN_THOUSAND, bootstrap, 200)
    decisions = Call("c.decision_report(y, scores, **plan)", s.DECISION_SETUP)
    yield _against_0_14("decision report", TEN_THOUSAND, decisions, 50)
    ours = Call("c.VennAbersCalibrator().fit(p, y).transform(p)")
    theirs = Call("VennAbers().fit(p, y).predict_proba(p)", s.VENN_ABERS_SETUP, "venn-abers")
    yield Case("Venn-Abers fit and transform", TEN_THOUSAND, ours, [theirs], 30)


def _multiclass() -> Iterator[Case]:
    for data, temperature, decomposition, ece, per_class in [
        (SMALL, 10, 100, 4, 5),
        (MEDIUM, 20, 200, 10, 10),
        (LARGE, 20, 200, 10, 10),
    ]:
        ours = fit("TemperatureScaler()")
        yield Case("temperature fit", data, ours, [s.TEMPERATURE_FIT, in_0_14(ours)], temperature)
        yield _against_0_14("temperature transform", data, transform("TemperatureScaler()"), 4)
        classwise = metric("classwise_decomposition")
        yield _against_0_14("classwise decomposition", data, classwise, decomposition)
        yield _against_0_14("classwise ECE", data, metric("classwise_ece"), ece)
        yield Case("per-class fit", data, fit("PerClassCalibrator()"), [s.PER_CLASS_FIT], per_class)
    yield _against_0_14("profile", MEDIUM, metric("miscalibration_profile"), 20)


def _scaling() -> Iterator[Case]:
    vector, matrix = s.probmetrics("SVSCalibrator"), s.probmetrics("SMSCalibrator")
    for data in Data(20_000, 10), Data(10_000, 100):
        yield Case("vector scaling fit", data, fit("VectorScaler()"), [vector], 5)
        yield Case("matrix scaling fit", data, fit("MatrixScaler()"), [matrix], 3)
    # The whole search may take as long as two of the peer's matrix-scaling fits.
    yield Case(
        "auto fit against one matrix fit", Data(5000, 10), fit("AutoCalibrator()"), [matrix], 0.5
    )


def _one_row() -> Iterator[Case]:
    for name, calibrator, data, target in [
        ("centered isotonic", "CenteredIsotonicCalibrator()", TEN_THOUSAND, 25),
        ("temperature", "TemperatureScaler()", Data(10_000, 10), 15),
    ]:
        call = Call("model.transform(row)", f"{transform(calibrator).setup}\nrow = p[:1]")
        yield Case(f"{name} transform, one row", data, call, [in_0_14(call)], target, False)
