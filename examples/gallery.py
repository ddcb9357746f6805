"""Draw the gallery of docs/plots.md, from simulated forecasts.

Usage: python examples/gallery.py [PICTURE]
"""

import sys
from pathlib import Path

import calibre
import matplotlib.pyplot as plt
import numpy as np
from calibre import plots

picture = Path(sys.argv[1] if len(sys.argv) > 1 else "build/gallery.png")
rng = np.random.default_rng(0)


def logistic(logits):
    return 1 / (1 + np.exp(-logits))


logits = rng.normal(0, 1.5, 3000)
y = rng.random(3000) < logistic(logits)
models = {
    "overconfident": logistic(2 * logits),
    "too high": logistic(logits + 0.4),
    "noisy": logistic(logits + rng.normal(0, 1, 3000)),
}
p = models["overconfident"]
calibrators = {
    "isotonic": calibre.IsotonicCalibrator().fit(p, y),
    "Platt": calibre.PlattCalibrator().fit(p, y),
}

rare = logistic(rng.normal(-7, 2, 200_000))
rare_y = rng.random(len(rare)) < rare / 3

class_logits = rng.normal(0, 2, (3000, 8))
labels = (class_logits + rng.gumbel(size=class_logits.shape)).argmax(axis=1)
P = np.exp(class_logits + np.array([0, 0, 2, 0, 0, -1.5, 0, 0]))
P /= P.sum(axis=1, keepdims=True)

with plots.style_context():
    figure, axes = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
    corp, binned, maps, plane, sensitivity, profile = axes.flat

    corp.set(xscale="log", title="plot_reliability_diagram, on a log scale")
    bands = calibre.consistency_bands(rare, n_resamples=200)
    plots.plot_reliability_diagram(calibre.corp_reliability(rare_y, rare), ax=corp, bands=bands)

    plots.plot_calibration_curve(y, p, ax=binned).set_title("plot_calibration_curve")
    plots.plot_calibrator_comparison(calibrators, p, ax=maps)
    maps.set_title("plot_calibrator_comparison")

    parts = {name: calibre.score_decomposition(y, scores) for name, scores in models.items()}
    plots.plot_mcb_dsc_plane(parts, ax=plane).set_title("plot_mcb_dsc_plane")

    plots.plot_ece_bin_sensitivity(y, logistic(logits), ax=sensitivity)
    sensitivity.set_title("plot_ece_bin_sensitivity")

    by_class = calibre.miscalibration_profile(labels, P)
    plots.plot_miscalibration_profile(
        by_class, ax=profile, highlight_worst=2, show_interpretation=False
    )
    profile.set_title("plot_miscalibration_profile")

    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=75)
