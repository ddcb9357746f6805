"""The memory that one call takes, measured in a fresh process on Linux."""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from worker import Worker

from speed.arrays import Arrays
from speed.timing import Call, namespace


def extra_megabytes(call: Call, arrays: Arrays) -> float:
    with tempfile.TemporaryDirectory() as directory, Worker(sys.executable) as worker:
        # Files load with no passing copy, which would hide the call's own peak.
        for name in "p", "y":
            np.save(Path(directory, name), arrays[name])
        return float(worker.call(peak_rise, call, Path(directory)))


def peak_rise(call: Call, directory: Path) -> float:
    names = namespace(call, {path.stem: np.load(path) for path in directory.iterdir()})
    before = _megabytes("VmRSS")
    exec(call.statement, names)
    return _megabytes("VmHWM") - before


def _megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e6
