"""Real forecasts, read from a directory that is not part of the repository."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from worker import ROOT

DIRECTORY = Path(os.environ.get("CALIBRE_DATA") or ROOT.parent / "shared" / "data")
ABSENT = "the real data is absent; CALIBRE_DATA names its directory"


def names() -> list[str]:
    return sorted(path.stem for path in DIRECTORY.glob("*.npz"))


def load(name: str) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Probabilities in normalised rows, two columns for binary data, and labels."""
    with np.load(DIRECTORY / f"{name}.npz") as file:
        labels = file["y"].astype(np.int64)
        if "logits" in file:
            logits = file["logits"].astype(np.float64)
            scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        else:
            scores = file["p"].astype(np.float64)
    if scores.ndim == 1:
        scores = np.column_stack([1 - scores, scores])
    return scores / scores.sum(axis=1, keepdims=True), labels
