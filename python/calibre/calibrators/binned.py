"""Calibrators whose maps are step functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from calibre import _data, _options
from calibre._data import Floats, Scale
from calibre.calibrators._native import NativeCalibrator, required


class HistogramCalibrator(NativeCalibrator):
    """Each bin's event rate. The map need not be monotone.

    Bins never split a tie. A probability between two occupied bins goes to the nearer.

    Parameters
    ----------
    n_bins
        The number of bins to aim for, or with the "uniform" strategy a list of edges.
    strategy
        Bins of equal mass, or of equal width.
    smoothing
        Turn each forecast `q` into `(n q + 1/2) / (n + 1)`, so that none is 0 or 1.
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Zadrozny & Elkan (2001). Obtaining calibrated probability estimates from decision trees and
        naive Bayesian classifiers.

    Examples
    --------
    >>> histogram = HistogramCalibrator(n_bins=2).fit([0.1, 0.2, 0.8, 0.9], [0, 0, 0, 1])
    >>> histogram.transform([0.3, 0.7])
    array([0.1, 0.5])
    """

    def __init__(
        self,
        *,
        n_bins: int | Sequence[float] = 10,
        strategy: Literal["quantile", "uniform"] = "quantile",
        smoothing: bool = True,
        pos_label: object = None,
        enable_diagnostics: bool = False,
    ) -> None:
        self.n_bins = n_bins
        self.strategy = strategy
        self.smoothing = smoothing
        self.pos_label = pos_label
        self.enable_diagnostics = enable_diagnostics

    def _input_kind(self) -> Scale:
        return "probabilities"

    def _method(self) -> dict[str, Any]:
        return {
            "name": "histogram",
            "binning": _options.binning(self.strategy, self.n_bins),
            **self._flags("smoothing"),
        }

    @property
    def edges_(self) -> Floats:
        """The probabilities at which the map takes its next value."""
        return np.array(required(self._fitted.parameters["step_function"], "steps")["edges"])

    @property
    def values_(self) -> Floats:
        """The map's values, one more than `edges_`."""
        return np.array(required(self._fitted.parameters["step_function"], "steps")["values"])


class VennAbersCalibrator(NativeCalibrator):
    """The inductive Venn-Abers predictor, for any finite score.

    For a new score, `p0` and `p1` are the isotonic fit there had it joined the data as a
    non-event or as an event. `transform` gives ``p1 / (1 - p0 + p1)``.

    Parameters
    ----------
    pos_label
        The event's label, where labels are not bools, 0 and 1, or -1 and 1.
    enable_diagnostics
        Whether `fit` also looks for plateaus.

    References
    ----------
    Vovk, Petej & Fedorova (2015). Large-scale probabilistic predictors with and without guarantees
        of validity. https://arxiv.org/abs/1511.00213

    Examples
    --------
    >>> VennAbersCalibrator().fit([1, 2, 3, 4], [0, 0, 1, 1]).transform_interval([1.5, 3.5])
    (array([0. , 0.5]), array([0.5, 1. ]))
    """

    def __init__(self, *, pos_label: object = None, enable_diagnostics: bool = False) -> None:
        self.pos_label = pos_label
        self.enable_diagnostics = enable_diagnostics

    def _method(self) -> dict[str, Any]:
        return {"name": "venn_abers"}

    def _check_saved(self) -> None:
        super()._check_saved()
        self.transform_interval(0.0)

    def transform_interval(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """`p0` and `p1` for the positive class, one of each a row. A wide gap means little data."""
        scores = self._scores(X, _data.as_array(X, "X"))
        lower, upper = self._fitted.transform_interval(np.atleast_1d(scores))
        return (lower[0], upper[0]) if scores.ndim == 0 else (lower, upper)
