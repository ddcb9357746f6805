"""Calls functions of this directory in another interpreter.

The peers need their own environment: PyPI's `calibre` has our import name.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parent.parent


class NotMeasuredError(Exception):
    """The interpreter or a package is missing, or the call failed there."""


def peers_python() -> str:
    return os.environ.get("CALIBRE_PEERS_PYTHON") or str(ROOT / ".venv-peers/bin/python")


class Worker:
    """A process that starts on the first call and is suspended between calls.

    Thread pools spin for a while after their work is done, and would otherwise
    take a core from whatever is timed next.
    """

    def __init__(self, python: str) -> None:
        self._python = python
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        self._signal("SIGCONT")
        try:
            pickle.dump((function.__module__, function.__name__, args), process.stdin)
            process.stdin.flush()
            failure, result = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            raise NotMeasuredError("the worker process ended") from None
        self._signal("SIGSTOP")
        if failure:
            raise NotMeasuredError(failure)
        return result

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with contextlib.suppress(BrokenPipeError):
                self._process.communicate()
            self._process = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> subprocess.Popen[bytes]:
        try:
            self._process = subprocess.Popen(
                [self._python, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        except OSError:
            raise NotMeasuredError("no peers' environment; see benches/peers.txt") from None
        return self._process

    def _signal(self, name: str) -> None:
        if self._process and hasattr(signal, name):
            self._process.send_signal(getattr(signal, name))


def describe(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed"
    return f"{type(error).__name__}: {' '.join(str(error).split())[:100]}"


def _serve() -> None:
    # Whatever a peer prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek(1):
        try:
            module, name, args = pickle.load(sys.stdin.buffer)
            reply = None, getattr(importlib.import_module(module), name)(*args)
        except Exception as error:
            reply = describe(error), None
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
