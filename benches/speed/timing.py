"""Times a statement, in the same way in our process and in the peers'."""

from __future__ import annotations

import contextlib
import importlib.util
import signal
import timeit
from collections.abc import Iterator
from typing import Any, NamedTuple

# A warm call this slow is not repeated.
SLOW_SECONDS = 1.0
# Fast calls are timed in batches this long, to hide the clock's own cost.
BATCH_SECONDS = 0.002


class Call(NamedTuple):
    """Source text, so that one statement serves both packages named `calibre`.

    It sees NumPy as `np` and the arrays by their names. `setup` is not timed.
    """

    statement: str
    setup: str = ""
    library: str = "calibre"


class Time(NamedTuple):
    ms: float
    cut_short: bool = False


class _Expired(BaseException):
    """Not an `Exception`, so that a peer's own handlers let it through."""


def namespace(call: Call, arrays: dict[str, Any]) -> dict[str, Any]:
    names = dict(arrays)
    exec("import numpy as np", names)
    if call.library.startswith("calibre"):
        exec("import calibre as c", names)
    exec(call.setup, names)
    return names


def best_time(
    call: Call, arrays: dict[str, Any], seconds: float, limit: float | None = None
) -> Time:
    """The best of the runs that fit in `seconds`, after a warm-up, which may import or compile."""
    timer = timeit.Timer(call.statement, globals=namespace(call, arrays))
    try:
        with _time_limit(limit):
            timer.timeit(1)
    except _Expired:
        assert limit
        return Time(1e3 * limit, cut_short=True)
    runs = [timer.timeit(1)]
    if runs[0] > SLOW_SECONDS:
        return Time(1e3 * runs[0])
    batch = max(1, int(BATCH_SECONDS / runs[0]))
    spent = runs[0]
    while spent < seconds or len(runs) < 2:
        elapsed = timer.timeit(batch)
        runs.append(elapsed / batch)
        spent += elapsed
    return Time(1e3 * min(runs))


def best_peer_time(call: Call, arrays: dict[str, Any], seconds: float, limit: float) -> Time:
    """The better of the peer's times with its own thread pools and with one thread.

    Those pools can cost more than they gain, which would flatter us.
    """
    # Unpickled arrays lie in a bytes buffer; a copy gets NumPy's alignment and huge pages.
    own = {name: a.copy() if hasattr(a, "dtype") else a for name, a in arrays.items()}
    pooled = best_time(call, own, seconds, limit)
    if pooled.ms > 1e3 * SLOW_SECONDS or not importlib.util.find_spec("threadpoolctl"):
        return pooled
    with importlib.import_module("threadpoolctl").threadpool_limits(1):
        return min(pooled, best_time(call, own, seconds, limit))


@contextlib.contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    if seconds is None or not hasattr(signal, "setitimer"):
        yield
        return

    def expire(*_: object) -> None:
        raise _Expired

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
