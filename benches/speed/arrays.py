"""Seeded inputs: the scores of an overconfident model, and variations on them.

Statements see the scores as `p`, the labels as `y`, the weights as `w` and the
positive label as `pos`. The last two are None unless the variation sets them.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, Any]
Floats = NDArray[np.float64]

OVERCONFIDENCE = 1.8


class Data(NamedTuple):
    """Binary scores of shape `(rows,)` if `classes` is None, else `(rows, classes)`."""

    rows: int
    classes: int | None = None
    variation: str = "plain"

    def __str__(self) -> str:
        exponent = len(str(self.rows)) - 1
        size = f"1e{exponent}" if self.rows == 10**exponent >= 1000 else str(self.rows)
        size += f" x {self.classes}" if self.classes else ""
        return size if self.variation == "plain" else f"{size}, {self.variation}"

    def arrays(self) -> Arrays:
        return _varied(self)


@functools.lru_cache(maxsize=1)
def _varied(data: Data) -> Arrays:
    p, y = _plain(data.rows, data.classes)
    return {"p": p, "y": y, "w": None, "pos": None} | VARIATIONS[data.variation](p, y)


@functools.lru_cache(maxsize=2)
def _plain(rows: int, classes: int | None) -> tuple[Floats, NDArray[np.int64]]:
    rng = np.random.default_rng(0)
    if classes is None:
        logits = rng.normal(0, 1.5, rows)
        return _sigmoid(OVERCONFIDENCE * logits), _events(_sigmoid(logits))
    logits = rng.normal(0, 2, (rows, classes))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    # Some peers refuse a class that never occurs.
    labels[:classes] = np.arange(classes)[:rows]
    return _normalised(np.exp(OVERCONFIDENCE * logits)), labels


def _sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


def _events(rates: Floats) -> NDArray[np.int64]:
    return (np.random.default_rng(1).random(len(rates)) < rates).astype(np.int64)


def _normalised(scores: Floats) -> Floats:
    return scores / scores.sum(axis=1, keepdims=True)


def _rare_events(p: Floats, y: Any) -> Arrays:
    logits = np.log(p / (1 - p)) / OVERCONFIDENCE - 5.5
    return {"p": _sigmoid(OVERCONFIDENCE * logits), "y": _events(_sigmoid(logits))}


def _heavy_ties(p: Floats, y: Any) -> Arrays:
    if p.ndim == 1:
        return {"p": p.round(2)}
    # The votes of a hundred trees: few distinct values, and many exact zeros.
    return {"p": np.random.default_rng(2).multinomial(100, p) / 100}


def _sorted(p: Floats, y: Any) -> Arrays:
    order = np.argsort(p if p.ndim == 1 else y, kind="stable")
    return {"p": p[order], "y": y[order]}


def _biased(p: Floats, y: Any) -> Arrays:
    offsets = np.random.default_rng(5).normal(0, 0.7, p.shape[1])
    return {"p": _normalised(p * np.exp(offsets))}


def _strings(p: Floats, y: Any) -> Arrays:
    names = np.array([f"class {k:03}" for k in range(y.max() + 1)])
    return {"y": names[y], "pos": names[1].item() if p.ndim == 1 else None}


def _frames(library: str, p: Floats, y: Any) -> Arrays:
    module = importlib.import_module(library)
    return {"p": (module.Series if p.ndim == 1 else module.DataFrame)(p), "y": module.Series(y)}


VARIATIONS: dict[str, Callable[[Floats, Any], Arrays]] = {
    "plain": lambda p, y: {},
    "float32": lambda p, y: {"p": p.astype(np.float32)},
    "Fortran order": lambda p, y: {"p": np.asfortranarray(p)},
    "two columns": lambda p, y: {"p": np.column_stack([1 - p, p])},
    "strided": lambda p, y: {"p": np.column_stack([1 - p, p])[:, 1]},
    "lists": lambda p, y: {"p": p.tolist(), "y": y.tolist()},
    "pandas": functools.partial(_frames, "pandas"),
    "polars": functools.partial(_frames, "polars"),
    "string labels": _strings,
    "weights": lambda p, y: {"w": np.random.default_rng(3).integers(1, 5, len(y)).astype(float)},
    "soft targets": lambda p, y: {"y": 0.7 * y + 0.3 * np.random.default_rng(4).random(len(y))},
    "rare events": _rare_events,
    "heavy ties": _heavy_ties,
    "separable": lambda p, y: {"y": (p > 0.5).astype(np.int64) if p.ndim == 1 else p.argmax(1)},
    "sorted": _sorted,
    "biased": _biased,
    "range of 1e-7": lambda p, y: {"p": 0.5 + 1e-7 * p},
}
