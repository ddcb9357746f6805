"""What log loss hardly sees: the Brier score, and the lowest forecasts of a rare event."""

from __future__ import annotations

from collections.abc import Iterator

import calibre
import numpy as np
import real_data


def brier_changes() -> Iterator[tuple[str, list[float]]]:
    """For each real model, AutoCalibrator's held-out Brier score over MatrixScaler's, less 1."""
    for name in "agnews_gpt2", "cifar10_resnet20", "cifar100_resnet20", "news20", "imdb", "nfl_elo":
        (p, y), found = real_data.load(name), []
        for seed, fit_rows in enumerate([300, 1000, 3000]):
            fitting, scored = np.split(np.random.default_rng(seed).permutation(len(y)), [fit_rows])
            ours, plain = (
                calibre.brier_score(
                    y[scored], make().fit(p[fitting], y[fitting]).transform(p[scored])
                )
                for make in (calibre.AutoCalibrator, calibre.MatrixScaler)
            )
            found.append(ours / plain - 1)
        yield name, found


def low_tail_ratios() -> Iterator[tuple[str, list[float]]]:
    """True over predicted rate in the lowest 1% of a model whose odds are ten times too high."""
    for make in calibre.AutoCalibrator, calibre.VectorScaler, calibre.PlattCalibrator:
        found = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            odds = np.exp(np.sort(rng.normal(-8, 2.2, 200_000)))
            truth, p = odds / (1 + odds), 10 * odds / (1 + 10 * odds)
            fitted = make().fit(p, rng.random(len(p)) < truth)
            found.append(truth[:2000].mean() / fitted.transform(p[:2000]).mean())
        yield make.__name__, found
