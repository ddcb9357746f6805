"""Fixtures: the real forecasts, which live outside the repository, and a watchdog."""

import faulthandler
import os
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real forecasts in ../shared, which are not in the repository")
    return SHARED


@pytest.fixture(scope="session")
def real_data(shared):
    def load(name):
        with np.load(shared / "data" / f"{name}.npz") as arrays:
            return dict(arrays)

    return load


@pytest.fixture
def end_a_hang():
    # A watchdog thread, since a signal handler would wait for Rust to return.
    faulthandler.dump_traceback_later(300, exit=True)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def no_function_refuses_everything():
    from hostile import some_answers

    with some_answers():
        yield
