"""The main calls on other kinds of input, relative to their time on plain input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import real_data
from worker import describe

from speed.arrays import Arrays, Data
from speed.bench import Bench
from speed.results import Row
from speed.timing import Call

COUNTS = "w = w if w is None else c.counts(w)"


def _fit(calibrator: str, options: str = "") -> Call:
    return Call(f"c.{calibrator}({options}).fit(p, y, w)", COUNTS)


def _transform(calibrator: str, options: str = "") -> Call:
    return Call("model.transform(p)", f"model = {_fit(calibrator, options).statement}")


def _metric(name: str, options: str = "") -> Call:
    return Call(f"c.{name}(y, p, sample_weight=w, {options})", COUNTS)


POSITIVE = "pos_label=pos"
BINARY = {
    "isotonic fit": _fit("IsotonicCalibrator", POSITIVE),
    "centered isotonic transform": _transform("CenteredIsotonicCalibrator", POSITIVE),
    "Platt fit": _fit("PlattCalibrator", POSITIVE),
    "beta fit": _fit("BetaCalibrator", POSITIVE),
    "spline fit": _fit("SplineCalibrator", POSITIVE),
    "auto fit": _fit("AutoCalibrator", POSITIVE),
    "ECE": _metric("expected_calibration_error", POSITIVE),
    "smooth ECE": _metric("smooth_calibration_error", POSITIVE),
    "CORP decomposition": _metric("score_decomposition", POSITIVE),
    "calibration report": _metric("calibration_report", POSITIVE),
}
MULTICLASS = {
    "temperature fit": _fit("TemperatureScaler"),
    "temperature transform": _transform("TemperatureScaler"),
    "vector scaling fit": _fit("VectorScaler"),
    "per-class fit": _fit("PerClassCalibrator"),
    "auto fit": _fit("AutoCalibrator"),
    "log loss": _metric("log_loss"),
    "classwise decomposition": _metric("classwise_decomposition"),
    "classwise ECE": _metric("classwise_ece"),
}

CONTAINERS = ("lists", "pandas", "polars")
COMMON = ("float32", *CONTAINERS, "string labels", "weights", "heavy ties", "separable", "sorted")
GROUPS = [
    (Data(10**6), BINARY, (*COMMON, "strided", "two columns", "soft targets", "rare events")),
    (Data(200_000, 10), MULTICLASS, (*COMMON, "Fortran order")),
]
# A container's reference includes one conversion; the tenth over that allows for noise.
TARGETS = {"weights": 2.5, "soft targets": 2.5} | dict.fromkeys(CONTAINERS, 1.1)


def run(bench: Bench) -> Iterator[Row]:
    for data, calls, variations in GROUPS:
        yield from _variations(bench, bench.sized(data), calls, variations)
    yield from _real(bench)


def _variations(
    bench: Bench, data: Data, calls: dict[str, Call], variations: tuple[str, ...]
) -> Iterator[Row]:
    plain_arrays = data.arrays()
    plain: dict[str, float | None] = {}
    for variation in variations:
        varied = data._replace(variation=variation)
        for label, call in calls.items():
            name = f"{label}, {varied}"
            takes_it = variation != "soft targets" or label.endswith("fit")
            if not (takes_it and bench.wants(name)):
                continue
            try:
                arrays = varied.arrays()
            except ModuleNotFoundError as error:
                yield Row(name, note=f"not measured: {describe(error)}")
                continue
            if label not in plain:
                plain[label] = bench.time(label, call, plain_arrays).ours
            reference, against = plain[label], "plain"
            if reference and variation in CONTAINERS:
                reference += _conversion_ms(bench, arrays, labels="transform" not in label)
                against = "plain + conversion"
            yield replace(
                bench.time(name, call, arrays),
                reference=reference,
                against=against,
                target=TARGETS.get(variation),
                is_cost=True,
            )


def _conversion_ms(bench: Bench, arrays: Arrays, *, labels: bool) -> float:
    statement = "np.ascontiguousarray(p)" + (", np.ascontiguousarray(y)" if labels else "")
    return bench.time("conversion", Call(statement), arrays).ours or 0.0


def _real(bench: Bench) -> Iterator[Row]:
    if not real_data.names():
        yield Row("real data", note=f"not measured: {real_data.ABSENT}")
    for source in real_data.names():
        p, y = real_data.load(source)
        rows, classes = p.shape
        is_binary = classes == 2
        real = {"p": p[:, 1].copy() if is_binary else p, "y": y, "w": None, "pos": None}
        twin = Data(rows, None if is_binary else classes)
        for label, call in (BINARY if is_binary else MULTICLASS).items():
            name = f"{label}, {twin}, {source}"
            if bench.wants(name):
                plain = bench.time(label, call, twin.arrays()).ours
                row = bench.time(name, call, real)
                yield replace(row, reference=plain, against="plain", is_cost=True)
