"""Held-out scores of scikit-learn models, for the quality benchmark.

A calibrator tuned on a few data files says little about the next model. These
cases add the usual distortions: exact zeros (forests, neighbours), extreme
overconfidence (naive Bayes), margins (SVMs), a shifted base rate (class weights)
and none at all (logistic regression).
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
Sizes = tuple[int, ...]

TRAIN_ROWS = 3000
HELD_OUT_ROWS = 15_000


@dataclass(frozen=True)
class Case:
    """One model's scores on rows it was not trained on.

    `probabilities` is `(n, K)`; margins go through a softmax, since the peers take nothing
    else. `fit_sizes` lists the numbers of rows to calibrate on; the rest are for scoring.
    """

    name: str
    probabilities: Floats
    labels: Labels
    fit_sizes: Sizes


def cases() -> Iterator[Case]:
    """Yield every model on every data set, the same on each call."""
    for data, x, y, sizes in bundled():
        # Too few rows to spare a training set, so each is scored out of fold.
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        for name, model in models().items():
            method = _method(model)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                scores = cross_val_predict(model, x, y, cv=folds, method=method)
            yield _case(f"{data}/{name}", scores, y, method, sizes)

    for data, x, y, sizes in synthetic():
        kinds = models()
        if data == "rare":
            kinds["weighted_logistic"] = LogisticRegression(class_weight="balanced")
        for name, model in kinds.items():
            method = _method(model)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.fit(x[:TRAIN_ROWS], y[:TRAIN_ROWS])
            scores = getattr(model, method)(x[TRAIN_ROWS:])
            yield _case(f"{data}/{name}", scores, y[TRAIN_ROWS:], method, sizes)


def models() -> dict[str, Any]:
    def scaled(model: Any) -> Any:
        return make_pipeline(StandardScaler(), model)

    return {
        "forest": RandomForestClassifier(100, random_state=0),
        "naive_bayes": GaussianNB(),
        "boosting": HistGradientBoostingClassifier(max_iter=50, random_state=0),
        "svm": scaled(LinearSVC(random_state=0)),
        "logistic": scaled(LogisticRegression(max_iter=500)),
        "knn": scaled(KNeighborsClassifier(10)),
        "mlp": scaled(MLPClassifier((64,), max_iter=150, random_state=0)),
    }


def unstable_models() -> dict[str, Any]:
    """Models that change much from one fold to the next."""
    return {
        "tree": DecisionTreeClassifier(random_state=0),
        "sgd": make_pipeline(StandardScaler(), SGDClassifier(random_state=0)),
        "perceptron": make_pipeline(StandardScaler(), Perceptron(random_state=0)),
    }


def bundled() -> Iterator[tuple[str, Floats, Labels, Sizes]]:
    x, y = datasets.load_digits(return_X_y=True)
    yield "digits", x, y, (30, 200, 900)
    x, y = datasets.load_wine(return_X_y=True)
    yield "wine", x, y, (30, 90)
    x, y = datasets.load_breast_cancer(return_X_y=True)
    yield "breast_cancer", x, y, (30, 250)
    x, progression = datasets.load_diabetes(return_X_y=True)
    y = (progression > np.median(progression)).astype(np.int64)
    yield "diabetes", x, y, (30, 200)


def synthetic() -> Iterator[tuple[str, Floats, Labels, Sizes]]:
    designs: list[tuple[str, list[float], Sizes]] = [
        ("balanced", [0.5, 0.5], (100, 1000, 5000)),
        ("rare", [0.98, 0.02], (300, 1000, 5000)),
        ("skewed5", [0.55, 0.25, 0.12, 0.06, 0.02], (100, 1000, 5000)),
        ("even10", [0.1] * 10, (100, 1000, 5000)),
    ]
    for seed, (name, shares, sizes) in enumerate(designs):
        x, y = datasets.make_classification(
            TRAIN_ROWS + HELD_OUT_ROWS,
            n_features=30,
            n_informative=12,
            # Redundant features are what makes naive Bayes overconfident.
            n_redundant=10,
            n_classes=len(shares),
            weights=shares,
            class_sep=1.5 if len(shares) > 2 else 1.0,
            flip_y=0.005,
            random_state=seed,
        )
        yield name, x, y, sizes


def _method(model: Any) -> str:
    return "predict_proba" if hasattr(model, "predict_proba") else "decision_function"


def _case(name: str, scores: Floats, y: Labels, method: str, sizes: Sizes) -> Case:
    if method == "decision_function":
        margins = scores if scores.ndim == 2 else np.column_stack([np.zeros(len(y)), scores])
        scores = np.exp(margins - margins.max(axis=1, keepdims=True))
    scores = np.ascontiguousarray(scores, dtype=np.float64)
    return Case(name, scores / scores.sum(axis=1, keepdims=True), y.astype(np.int64), sizes)
