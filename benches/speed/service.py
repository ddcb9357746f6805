"""A scoring service's latency while another thread refits and bootstraps."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator

import calibre
import numpy as np

from speed.arrays import Data
from speed.bench import Bench
from speed.results import Row

REQUESTS = 1000
#: Between requests, so that the other thread gets to run.
PAUSE_SECONDS = 0.003


def _latencies_ms(request: Callable[[], object]) -> list[float]:
    times = []
    for _ in range(REQUESTS):
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        request()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def run(bench: Bench) -> Iterator[Row]:
    arrays = bench.sized(Data(10**6)).arrays()
    p, y, batch = arrays["p"], arrays["y"], arrays["p"][:100_000]
    for cls in calibre.AutoCalibrator, calibre.CenteredIsotonicCalibrator:
        served, stop = cls().fit(p, y), threading.Event()

        def refit(served: calibre.BaseCalibrator = served, stop: threading.Event = stop) -> None:
            while not stop.is_set():
                served.fit(p, y)
                calibre.bootstrap_ci(calibre.brier_score, y[:200_000], p[:200_000], n_resamples=500)

        idle = _latencies_ms(lambda served=served: served.transform(batch))
        other = threading.Thread(target=refit)
        other.start()
        busy = _latencies_ms(lambda served=served: served.transform(batch))
        stop.set()
        other.join()
        name = f"{cls.__name__}, 1e5 scores: 99th percentile under load"
        yield Row(name, np.percentile(busy, 99), np.median(idle), "idle median", 5, is_cost=True)
