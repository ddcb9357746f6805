"""Shared objects, busy helpers, and a shortage of memory."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import calibre
import numpy as np
import pytest
from numpy.testing import assert_allclose
from own_calibrators import Shrink
from samples import binary, multiclass

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=280, cwd=Path(__file__).parents[1]
    )
    assert done.returncode == 0, done.stdout[-300:] + done.stderr[-1000:]
    return done.stdout


def test_threads_that_share_a_summary_lose_no_rows():
    y, P = multiclass(6400, 100)
    shared = calibre.ScoreSummary()

    def add(start):
        shared.update(y[start : start + 64], P[start : start + 64])
        return pickle.loads(pickle.dumps(shared)).total_weight if start % 1280 == 0 else 64

    with ThreadPoolExecutor(4) as pool:
        assert all(seen % 64 == 0 for seen in pool.map(add, range(0, 6400, 64)))
    assert_allclose(shared.rows(7), calibre.ScoreSummary().update(y, P).rows(7), rtol=1e-12)


@pytest.mark.parametrize("each", [None, Shrink()])
def test_a_transform_during_a_refit_gets_one_map_or_the_other(each):
    samples = [multiclass(20_000, 5, seed, power=seed + 1) for seed in (0, 1)]
    calibrator, row = calibre.PerClassCalibrator(each), samples[0][1][0]
    allowed = {calibrator.fit(P, y).transform(row).tobytes() for y, P in samples}
    with ThreadPoolExecutor(1) as pool:
        refits = pool.submit(lambda: [calibrator.fit(P, y) for y, P in samples * 10])
        while not refits.done():
            assert calibrator.transform(row).tobytes() in allowed
    refits.result()


def test_a_short_call_ends_while_a_long_one_has_every_helper():
    y, p = binary(200_000)
    calibrator, started, stop = (
        calibre.PlattCalibrator().fit(p, y),
        threading.Event(),
        threading.Event(),
    )

    def report(done, total):
        started.set()
        if stop.is_set():
            raise TimeoutError

    data, resampling = calibre._data.binary_data(y, p, None, None), {"resamples": 10**6}
    with ThreadPoolExecutor(2) as pool:
        long = pool.submit(
            calibre._core.bootstrap, data, {"name": "mean_score"}, "basic", resampling, report
        )
        try:
            assert started.wait(60)
            assert len(pool.submit(calibrator.transform, p).result(60)) == len(p)
            assert not long.done()
        finally:
            stop.set()


@linux_only
def test_changing_the_number_of_threads_leaks_none():
    grown = run("""
import os, calibre, numpy as np
p = np.linspace(0, 1, 2_000_000)
before = len(os.listdir("/proc/self/task"))
for count in [*range(2, 33), 5, 32]:
    calibre.set_num_threads(count)
    calibre.brier_score(p > 0.5, p)
print(len(os.listdir("/proc/self/task")) - before)
""")
    assert 1 <= int(grown) <= 31


ADDRESSES = """
import resource
def used():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
def leave(megabytes):
    resource.setrlimit(resource.RLIMIT_AS, (used() + (megabytes << 20), -1))
"""


@linux_only
@pytest.mark.parametrize("limit", ["", "leave(4000)"])
def test_importing_reserves_few_addresses(limit):
    program = (
        f"import numpy\n{ADDRESSES}{limit}\nbefore = used()\nimport calibre\nprint(used() - before)"
    )
    assert int(run(program)) < 24 << 20


@linux_only
@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_every_call_fits_or_raises_memory_error_under_a_cap(kind):
    """Each call starts with little room, and gets more until it fits."""
    rows = os.environ.get("CALIBRE_CAPPED_ROWS", "3000000")
    program = f"""{ADDRESSES}
import sys, warnings, calibre, numpy as np
from catalogue import BINARY, MULTICLASS, OTHERS
from samples import binary, multiclass
warnings.simplefilter("ignore")
rows = int(sys.argv[2])
y, p = binary(rows) if sys.argv[1] == "binary" else multiclass(rows // 4, 4)
fitted = calibre.AutoCalibrator().set_params(cv=2)
leave(4000)
before = fitted.fit(p[:500], y[:500]).transform(p[:9])
refusals = 0
for name, call in (BINARY | OTHERS if sys.argv[1] == "binary" else MULTICLASS).items():
    for megabytes in (4, 30, 70, 100, 140, 200, 280):
        print(name, megabytes, flush=True)
        leave(megabytes)
        try:
            call(y, p)
            break
        except MemoryError:
            refusals += 1
        except ValueError:
            assert name == "relaxed"
leave(10)
try:
    fitted.fit(p, y)
except MemoryError:
    assert (fitted.transform(p[:9]) == before).all()
print(refusals)
"""
    assert int(run(program, kind, rows).split()[-1]) > 20


def test_a_summary_of_small_batches_stays_bounded():
    summary, p = calibre.ScoreSummary(), np.tile([0.25, 0.75], 32)
    for _ in range(500):
        summary.update(p > 0.5, p)
    assert summary.rows().sample_weight.tolist() == [16_000, 16_000]
    assert len(pickle.dumps(summary)) < 1000
