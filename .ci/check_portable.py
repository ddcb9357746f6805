"""Saves calibrators with their outputs on one machine, and checks them on another."""

import platform
import sys
from pathlib import Path

import calibre
import numpy as np

action, folder = sys.argv[1], Path(sys.argv[2])
if action == "save":
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.full(5, 0.3), 3000)
    labels = (np.log(P + 1e-9) / 2 + rng.gumbel(size=P.shape)).argmax(axis=1)
    binary = "Auto", "Platt", "Beta", "Spline", "CenteredIsotonic", "VennAbers", "Histogram"
    fits = [(f"{name}Calibrator", P[:, 0], labels == 0) for name in binary]
    of_classes = "AutoCalibrator", "TemperatureScaler", "MatrixScaler", "PerClassCalibrator"
    for number, (name, scores, y) in enumerate(fits + [(one, P, labels) for one in of_classes]):
        fitted = getattr(calibre, name)().fit(scores, y)
        fitted.save(folder / f"{number}.json")
        np.save(folder / f"{number}.npy", [scores, fitted.transform(scores)])
else:
    gaps = []
    for path in folder.glob("*.json"):
        scores, expected = np.load(path.with_suffix(".npy"))
        gaps.append(np.abs(calibre.load(path).transform(scores) - expected).max())
    print(f"{len(gaps)} files on {platform.machine()}: outputs differ by at most {max(gaps):.1e}")
    assert max(gaps) < 1e-12
