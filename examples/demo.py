"""Diagnose and correct a random forest's probabilities on handwritten digits.

Usage: python examples/demo.py [PICTURE]
"""

import sys
from pathlib import Path

import calibre
import matplotlib.pyplot as plt
from calibre import plots
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

picture = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo.png")

# A third of the images train the model, a third calibrate it, and a third judge the result.
X, y = load_digits(return_X_y=True)
X_train, X, y_train, y = train_test_split(X, y, train_size=1 / 3, stratify=y, random_state=0)
X_fit, X_test, y_fit, y_test = train_test_split(X, y, train_size=0.5, stratify=y, random_state=0)
forest = RandomForestClassifier(random_state=0).fit(X_train, y_train)
p_fit, before = forest.predict_proba(X_fit), forest.predict_proba(X_test)

print("1. Diagnose a random forest on the digits\n")
print(calibre.calibration_report(y_fit, p_fit))
profile = calibre.miscalibration_profile(y_fit, p_fit)
print(f"\nThe simplest correction that is enough: {profile['recommendation']}")

print("\n2. Calibrate\n")
calibrator = calibre.AutoCalibrator().fit(p_fit, y_fit)
after = calibrator.transform(before)
print(calibrator.candidates_)

print(f"\n3. Score {len(y_test)} held-out images\n")
scores = {
    "log loss": calibre.log_loss,
    "Brier score": calibre.brier_score,
    "top-label ECE": lambda y, p: calibre.top_label_ece(y, p, n_bins=10, estimator="classic"),
    "accuracy": lambda y, p: calibre.top_label(y, p)[0].mean(),
}
print(f"{'':<16}{'before':>8}{'after':>8}")
for name, score in scores.items():
    print(f"{name:<16}{score(y_test, before):>8.4f}{score(y_test, after):>8.4f}")

with plots.style_context():
    figure, axes = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
    for ax, title, p in zip(axes, ["Random forest", "Calibrated"], [before, after], strict=True):
        correct, confidence = calibre.top_label(y_test, p)
        band = calibre.consistency_bands(confidence)
        calibre.corp_reliability(correct, confidence).plot(ax=ax, bands=band)
        ax.set_title(f"{title}: log loss {calibre.log_loss(y_test, p):.2f}")
        ax.set_ylabel("Share of predicted digits that are right")
    figure.supxlabel(
        "Held-out images. The band is where a calibrated model's curve would lie (90%, pointwise).",
        fontsize="small",
    )
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=110)
print(f"\nThe picture is in {picture}")
