"""`SegmentCalibrator` on real tables, beside MCGrad's recorded losses and `AutoCalibrator`."""

from __future__ import annotations

import csv
from collections.abc import Iterator

import calibre
import numpy as np
import real_data

DIRECTORY = real_data.DIRECTORY / "segments"


def losses(
    name: str, model: str, fit_rows: int | None = None, is_noise: bool = False
) -> np.ndarray:
    """The held-out log loss of ours and of AutoCalibrator, as means over both splits."""
    data, found = dict(np.load(DIRECTORY / f"{name}.npz")), []
    for seed in 0, 1:
        fitting, scored = data[f"fit{seed}"], data[f"test{seed}"]
        before, after = np.split(data[f"{model}{seed}"], [len(fitting)])
        before, fitting, y = before[:fit_rows], fitting[:fit_rows], data["y"]
        table = (
            np.random.default_rng(seed).permutation(data["features"])
            if is_noise
            else data["features"]
        )
        ours = calibre.SegmentCalibrator(categorical=np.flatnonzero(data["categorical"]))
        ours.fit(before, y[fitting], features=table[fitting])
        auto = calibre.AutoCalibrator().fit(before, y[fitting])
        outputs = ours.transform(after, features=table[scored]), auto.transform(after)
        found.append([calibre.log_loss(y[scored], q) for q in outputs])
    return np.mean(found, axis=0)


def changes() -> Iterator[tuple[str, list[float]]]:
    with (DIRECTORY / "peer_log_loss.csv").open() as file:
        cases = {
            (row["data"], row["model"]): min(float(row["mcgrad"]), float(row["auto_then_mcgrad"]))
            for row in csv.DictReader(file)
        }
    whole = {case: losses(*case) for case in cases}
    yield "MCGrad", [whole[case][0] / peer - 1 for case, peer in cases.items()]
    yield "AutoCalibrator", [ours / auto - 1 for ours, auto in whole.values()]
    for title, options in ("300 rows", (300,)), ("noise", (None, True)), ("both", (300, True)):
        yield f"the same, {title}", [np.divide(*losses(*case, *options)) - 1 for case in cases]
