"""Seeded inputs. Each has scores `p`, labels `y`, whole weights `w` and new scores `t`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Sample = dict[str, Any]
SEEDS = range(3)


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


def logit(p: Floats) -> Floats:
    return np.log(p / (1 - p))


#: From a standard normal to the scores, and from the scores to the true event rates.
SHAPES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "calibrated": (lambda z: sigmoid(1.5 * z), lambda p: p),
    "overconfident": (lambda z: sigmoid(3 * z), lambda p: sigmoid(logit(p) / 2)),
    "underconfident": (lambda z: sigmoid(0.7 * z), lambda p: sigmoid(2.5 * logit(p))),
    "rare": (lambda z: sigmoid(1.2 * z - 2), lambda p: sigmoid(logit(p) - 1.2)),
    "steps": (sigmoid, lambda p: 0.1 + 0.4 * (p > 0.35) + 0.35 * (p > 0.7)),
    "wavy": (lambda z: sigmoid(1.5 * z), lambda p: p + 0.07 * np.sin(4 * np.pi * p)),
    "weak": (lambda z: sigmoid(1.5 * z), lambda p: 0.4 + 0.2 * p),
    # Heavy ties, exact zeros and ones, and scores on the edges of bins.
    "tied": (lambda z: np.round(20 * sigmoid(2.5 * z)) / 20, lambda p: 0.1 + 0.8 * p**2),
}


def binary(shape: str, rows: int, seed: int) -> Sample:
    rng = np.random.default_rng([seed, rows, list(SHAPES).index(shape)])
    scores, rates = SHAPES[shape]
    p = scores(rng.normal(size=rows))
    return {
        "p": p,
        "y": (rng.random(rows) < rates(p)).astype(np.int64),
        "w": rng.integers(1, 4, rows).astype(np.float64),
        "t": np.linspace(0, 1, 41),
    }


def multiclass(powers: Floats, rows: int, seed: int) -> Sample:
    rng = np.random.default_rng([seed, rows])
    truth = rng.dirichlet(np.full(len(powers), 1.5), rows)
    p = truth**powers / (truth**powers).sum(axis=1, keepdims=True)
    return {"p": p, "y": rng.multinomial(1, truth).argmax(axis=1), "t": truth[:20]}


def binary_samples() -> dict[str, Sample]:
    samples = {
        f"{shape}/{seed}": binary(shape, rows, seed)
        for shape in SHAPES
        for seed, rows in zip(SEEDS, (150, 601, 2000), strict=True)
    }
    return samples | {"tiny/0": binary("calibrated", 9, 0)}


def multiclass_samples() -> dict[str, Sample]:
    designs = {
        "calibrated": np.ones(3),
        "overconfident": np.full(10, 2.2),
        "uneven": np.linspace(0.6, 2.4, 5),
        "two classes": np.full(2, 0.5),
    }
    return {
        f"{name}/{seed}": multiclass(powers, rows, seed)
        for name, powers in designs.items()
        for seed, rows in zip(SEEDS, (150, 601, 2000), strict=True)
    }
