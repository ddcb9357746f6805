"""`CalibratedClassifier` beside `CalibratedClassifierCV`, each with its defaults."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import quality_models
from calibre.sklearn import CalibratedClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss

FIT_ROWS = 1500


def changes() -> Iterator[tuple[str, list[float]]]:
    """For each kind of model, our held-out log loss over theirs, less 1, on each data set."""
    for name, model in (quality_models.models() | quality_models.unstable_models()).items():
        found = []
        for _, x, y, _ in [*quality_models.bundled(), *quality_models.synthetic()]:
            order = np.random.default_rng(0).permutation(len(y))
            fitting, scored = np.split(order[:6000], [min(len(y) // 2, FIT_ROWS)])
            ours, theirs = (
                log_loss(
                    y[scored], wrap(model).fit(x[fitting], y[fitting]).predict_proba(x[scored])
                )
                for wrap in (CalibratedClassifier, CalibratedClassifierCV)
            )
            found.append(ours / theirs - 1)
        yield name, found
