"""Threads, memory, growth with the rows, import time and wheel size."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import calibre
from worker import ROOT, NotMeasuredError

from speed.arrays import Data
from speed.bench import Bench
from speed.memory import extra_megabytes
from speed.results import Row
from speed.statements import fit, metric, transform

BINARY = {
    "isotonic fit": fit("IsotonicCalibrator()"),
    "centered isotonic transform": transform("CenteredIsotonicCalibrator()"),
    "Platt fit": fit("PlattCalibrator()"),
    "beta fit": fit("BetaCalibrator()"),
    "ECE": metric("expected_calibration_error"),
    "smooth ECE": metric("smooth_calibration_error"),
    "sweep error": metric("sweep_calibration_error"),
    "CORP decomposition": metric("score_decomposition"),
    "calibration report": metric("calibration_report"),
    "auto fit": fit("AutoCalibrator()"),
    "spline fit": fit("SplineCalibrator()"),
    "confidence bands": metric("confidence_bands", "n_resamples=10"),
}
MULTICLASS = {
    "temperature fit": fit("TemperatureScaler()"),
    "temperature transform": transform("TemperatureScaler()"),
    "vector scaling fit": fit("VectorScaler()"),
    "per-class fit": fit("PerClassCalibrator()"),
    "classwise decomposition": metric("classwise_decomposition"),
    "classwise ECE": metric("classwise_ece"),
}
CALLS = BINARY | MULTICLASS
# Room for the code that a first call pages in, and the allocator's first huge pages.
CONSTANT_MEGABYTES = 8
# These may take twice the input, and the others half.
COPYING = "calibration report", "auto fit", "spline fit", "confidence bands"


def run(bench: Bench) -> Iterator[Row]:
    for part in _threads, _memory, _growth, _import_time, _wheel_size:
        yield from part(bench)


def _threads(bench: Bench) -> Iterator[Row]:
    usual = calibre.get_num_threads()
    for size, calls in (Data(10**6), BINARY), (Data(10**7), BINARY), (Data(10**6, 10), MULTICLASS):
        data = bench.sized(size)
        for label, call in calls.items():
            if bench.wants(name := f"two threads: {label}, {data}"):
                calibre.set_num_threads(1)
                alone = bench.time(name, call, data.arrays())
                calibre.set_num_threads(2)
                paired = bench.time(name, call, data.arrays())
                calibre.set_num_threads(usual)
                yield replace(paired, reference=alone.ours, against="one thread", target=1.6)


def _memory(bench: Bench) -> Iterator[Row]:
    binary = "isotonic fit", "CORP decomposition", "ECE", *COPYING
    multiclass = "temperature fit", "per-class fit", "classwise decomposition"
    for size, labels in [
        (Data(10**7), binary),
        (Data(10**7, None, "float32"), binary),
        (Data(10**6, 10), multiclass),
        (Data(10**6, 10, "float32"), multiclass),
        (Data(10**4, 1000, "float32"), multiclass),
    ]:
        data = bench.sized(size)
        for label in labels:
            if not bench.wants(name := f"extra memory: {label}, {data}"):
                continue
            arrays = data.arrays()
            try:
                extra = extra_megabytes(CALLS[label], arrays)
            except NotMeasuredError as error:
                yield Row(name, note=f"not measured: {error}")
                continue
            if label == "ECE":
                yield _limited(name, extra, CONSTANT_MEGABYTES, "MB")
            else:
                held = (arrays["p"].nbytes + arrays["y"].nbytes) / 1e6
                limit = 2 if label in COPYING else 0.5
                yield Row(name, extra, held, "input", limit, is_cost=True, unit="MB")


def _growth(bench: Bench) -> Iterator[Row]:
    for size, calls in (Data(10**8), BINARY), (Data(10**7, 4), MULTICLASS):
        largest = bench.sized(size)
        for label, call in calls.items():
            for rows in largest.rows // 10, largest.rows:
                if bench.wants(name := f"growth: {label}, {largest._replace(rows=rows)}"):
                    p, y = largest.arrays()["p"], largest.arrays()["y"]
                    tenth = bench.time(name, call, {"p": p[: rows // 10], "y": y[: rows // 10]})
                    whole = bench.time(name, call, {"p": p[:rows], "y": y[:rows]})
                    yield replace(
                        whole, reference=tenth.ours, against="a tenth", target=15, is_cost=True
                    )


def _import_time(bench: Bench) -> Iterator[Row]:
    if bench.wants(name := "import after NumPy"):
        script = "import numpy, timeit; print(timeit.timeit('import calibre', number=1))"
        with tempfile.TemporaryDirectory() as cache:
            # An installed package has its bytecode cached, whatever this shell's settings.
            command = [sys.executable, "-X", f"pycache_prefix={cache}", "-c", script]
            env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
            runs = [float(subprocess.check_output(command, env=env)) for _ in range(7)]
        yield _limited(name, 1e3 * min(runs), 30, "ms")


def _wheel_size(bench: Bench) -> Iterator[Row]:
    if bench.wants(name := "wheel size"):
        wheels = [path.stat() for path in ROOT.glob("dist/*.whl")]
        if wheels:
            yield _limited(name, max(wheels, key=lambda w: w.st_mtime).st_size / 1e6, 5, "MB")
        else:
            yield Row(name, note="not measured: run `make wheel` first")


def _limited(name: str, value: float, limit: float, unit: str) -> Row:
    return Row(name, value, limit, "limit", 1, is_cost=True, unit=unit)
