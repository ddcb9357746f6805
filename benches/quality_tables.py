"""`AutoCalibrator` on the tables where it does worst, beside the best of ten peers in hindsight."""

from __future__ import annotations

import csv
from collections.abc import Iterator

import calibre
import numpy as np
import real_data
from quality_methods import SCORED_ROWS

DIRECTORY = real_data.DIRECTORY / "tables"
#: These played no part in choosing the blend's weights.
KEPT_OUT = "Caravan", "hypothyroid", "splice"


def losses(table: str, model: str, fit_rows: int) -> tuple[float, float, int]:
    """The mean log loss and Brier score over three splits, and the number of classes."""
    with np.load(DIRECTORY / f"{table}.npz") as file:
        y, p = file["y"].astype(int), file[f"p_{model}"].astype(float)
    p = np.c_[1 - p, p] if p.ndim == 1 else p / p.sum(axis=1, keepdims=True)
    found = []
    for seed in range(3):
        fitting, scored = np.split(np.random.default_rng(seed).permutation(len(y)), [fit_rows])
        scored = scored[:SCORED_ROWS]
        q = calibre.AutoCalibrator().fit(p[fitting], y[fitting]).transform(p[scored])
        errors = q - np.eye(p.shape[1])[y[scored]]
        found.append([calibre.log_loss(y[scored], q), (errors**2).sum(axis=1).mean()])
    log_loss, brier = np.mean(found, axis=0)
    return log_loss, brier, p.shape[1]


def excesses() -> Iterator[tuple[str, list[float]]]:
    found: dict[str, list[float]] = {}
    with (DIRECTORY / "peer_losses.csv").open() as file:
        for row in csv.DictReader(file):
            log_loss, brier, classes = losses(row["table"], row["model"], int(row["n_fit"]))
            best, best_brier = float(row["best_log_loss"]), float(row["best_brier_score"])
            for part in "", ", kept out" if row["table"] in KEPT_OUT else ", used":
                kind = "two classes" if classes == 2 else "more classes"
                found.setdefault(f"log loss, {kind}{part}", []).append(
                    (log_loss - best) / max(best, 0.1)
                )
                found.setdefault(f"Brier score{part}", []).append(
                    (brier - best_brier) / max(best_brier, 0.05)
                )
    return iter(sorted(found.items()))
