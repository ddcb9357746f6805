"""The methods of the quality benchmark, and their held-out log loss.

Every method gets the same `(n, K)` probabilities. The peers' run in their own process.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int64]
Method = Callable[[Floats, Labels, Floats], Floats]

SCORED_ROWS = 10_000


def held_out_loss(name: str, p: Floats, y: Labels, fit_rows: int, seeds: int) -> float:
    losses = []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(y))
        fitting, scored = order[:fit_rows], order[fit_rows : fit_rows + SCORED_ROWS]
        forecasts = np.asarray((OURS | PEERS)[name](p[fitting], y[fitting], p[scored]))
        of_truth = forecasts[np.arange(len(scored)), y[scored]]
        losses.append(-np.log(of_truth.clip(2**-52)).mean())
    return float(np.mean(losses))


def _new(module: str, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(importlib.import_module(module), name)(*args, **options)


def _whole(name: str, **options: Any) -> Method:
    return lambda p, y, new: _new("calibre", name, **options).fit(p, y).transform(new)


def _per_class(name: str) -> Method:
    def method(p: Floats, y: Labels, new: Floats) -> Floats:
        model = _new("calibre", "PerClassCalibrator", _new("calibre", name))
        return model.fit(p, y).transform(new)

    return method


def _probmetrics(name: str, *args: str) -> Method:
    make = functools.partial(_new, "probmetrics.calibrators", name, *args)
    return lambda p, y, new: make().fit(p, y).predict_proba(new)


def _one_against_rest(module: str, name: str, apply: str, /, **options: Any) -> Method:
    def method(p: Floats, y: Labels, new: Floats) -> Floats:
        def column(k: int) -> Floats:
            model = _new(module, name, **options).fit(p[:, k], (y == k).astype(np.int64))
            return getattr(model, apply)(new[:, k])

        if p.shape[1] == 2:
            positive = column(1)
            return np.column_stack([1 - positive, positive])
        # The addend makes a row of zeros uniform.
        columns = np.column_stack([column(k) for k in range(p.shape[1])]) + 1e-300
        return columns / columns.sum(axis=1, keepdims=True)

    return method


class _Adapter:
    """Gives a binary peer the `fit` and `predict` of one column of probabilities."""

    def __init__(self, name: str) -> None:
        self.name = name

    def fit(self, p: Floats, y: Labels) -> _Adapter:
        if self.name == "log odds":
            sigmoid = _new("sklearn.calibration", "_SigmoidCalibration").fit(_log_odds(p), y)
            self.predict = lambda new: sigmoid.predict(_log_odds(new))
        else:
            model = _new("venn_abers", "VennAbers")
            model.fit(np.column_stack([1 - p, p]), y)
            self.predict = lambda new: model.predict_proba(np.column_stack([1 - new, new]))[0][:, 1]
        return self


def _log_odds(p: Floats) -> Floats:
    clipped = p.clip(2**-52, 1 - 2**-52)
    return np.log(clipped / (1 - clipped))


OURS: dict[str, Method] = {
    "auto": _whole("AutoCalibrator"),
    "temperature": _whole("TemperatureScaler"),
    "vector": _whole("VectorScaler"),
    "matrix": _whole("MatrixScaler"),
    "Platt": _per_class("PlattCalibrator"),
    "beta": _per_class("BetaCalibrator"),
    "spline": _per_class("SplineCalibrator"),
    "centered isotonic": _per_class("CenteredIsotonicCalibrator"),
    "isotonic": _per_class("IsotonicCalibrator"),
    "Venn-Abers": _per_class("VennAbersCalibrator"),
    "histogram": _per_class("HistogramCalibrator"),
}
PEERS: dict[str, Method] = {
    "uncalibrated": lambda p, y, new: new,
    "calibre 0.14 temperature": _whole("TemperatureScaler"),
    "calibre 0.14 centered": _one_against_rest(
        "calibre", "CenteredIsotonicCalibrator", "transform"
    ),
    "sklearn sigmoid": _one_against_rest("sklearn.calibration", "_SigmoidCalibration", "predict"),
    "sklearn sigmoid on log odds": _one_against_rest(
        __name__, "_Adapter", "predict", name="log odds"
    ),
    "betacal": _one_against_rest("betacal", "BetaCalibration", "predict"),
    "venn-abers": _one_against_rest(__name__, "_Adapter", "predict", name="venn-abers"),
    "sklearn isotonic": _one_against_rest(
        "sklearn.isotonic", "IsotonicRegression", "predict", out_of_bounds="clip"
    ),
    "probmetrics default": _probmetrics("LogisticCalibrator"),
    "probmetrics ts-mix": _probmetrics("get_calibrator", "ts-mix"),
    "probmetrics svs": _probmetrics("SVSCalibrator"),
    "probmetrics sms": _probmetrics("SMSCalibrator"),
}
