"""The size of the thread pool. Results are the same bits at any size."""

from calibre import _core, _options

__all__ = ["get_num_threads", "set_num_threads"]


def set_num_threads(n_threads: int) -> None:
    """Limit the threads of later calls, the calling thread included."""
    _core.set_num_threads(_options.whole(n_threads, "n_threads"))


def get_num_threads() -> int:
    """The limit that was set, else `CALIBRE_NUM_THREADS`, `OMP_NUM_THREADS`, or the cores."""
    return _core.num_threads()
