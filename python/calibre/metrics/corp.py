"""CORP reliability diagrams and score decompositions (Dimitriadis, Gneiting & Jordan 2021).

Measure held-out or out-of-fold predictions. On the rows that an isotonic calibrator was
fitted to, miscalibration is zero by construction.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Floats, binary_data
from calibre._results import Result, printed
from calibre.calibrators.isotonic import PiecewiseLinear
from calibre.metrics._parameters import with_shared_parameters
from calibre.metrics.resampling import bootstrap_ci, confidence_bands, consistency_bands

__all__ = [
    "ReliabilityDiagram",
    "bootstrap_ci",
    "confidence_bands",
    "consistency_bands",
    "corp_reliability",
    "score_decomposition",
]

Score = Literal["brier", "log"] | Callable[[Floats, Floats], ArrayLike]


class Decomposition(TypedDict):
    """``mean_score = miscalibration - discrimination + uncertainty``."""

    mean_score: float
    miscalibration: float
    discrimination: float
    uncertainty: float


@dataclass(frozen=True, eq=False)
class ReliabilityDiagram(Result):
    """The isotonic estimate of the event probability at each distinct prediction."""

    prediction_values: Floats
    event_probabilities: Floats
    prediction_weights: Floats

    def as_function(self) -> PiecewiseLinear:
        """The diagram as a function of any prediction."""
        return PiecewiseLinear(self.prediction_values, self.event_probabilities)

    def plot(self, **kwargs: Any) -> Any:
        """Draw it with `calibre.plots.plot_reliability_diagram`. Returns the axes."""
        from calibre.plots import plot_reliability_diagram

        return plot_reliability_diagram(self, **kwargs)


@with_shared_parameters
def corp_reliability(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> ReliabilityDiagram:
    """A reliability diagram whose bins are chosen by isotonic regression, with nothing to tune.

    Returns
    -------
    ReliabilityDiagram
        The distinct `prediction_values`, and the `event_probabilities` at them. `plot` draws it.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118

    Examples
    --------
    >>> corp_reliability([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).event_probabilities
    array([0. , 0.5, 0.5, 1. ])
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    return ReliabilityDiagram(**_core.reliabilities(data, "binary")[0])


@with_shared_parameters
def score_decomposition(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    score: Score = "brier",
    sample_weight: ArrayLike | None = None,
    pos_label: object = None,
    eps: float = _options.LOG_CLIP,
    from_logits: bool = False,
) -> Decomposition:
    """Split a mean score into miscalibration (MCB), discrimination (DSC) and uncertainty (UNC).

    MCB is what isotonic recalibration would save. DSC is what the recalibrated predictions
    save over the base rate, and UNC is the base rate's score. MCB and DSC are never negative.

    Parameters
    ----------
    score
        "brier", "log", or a proper score ``score(y, p)`` that gives one loss a row.
    eps
        The log score clips probabilities to ``[eps, 1 - eps]``.

    Returns
    -------
    dict
        `mean_score`, which is `miscalibration` - `discrimination` + `uncertainty`.

    References
    ----------
    Dimitriadis, Gneiting & Jordan (2021). Stable reliability diagrams for probabilistic
        classifiers. https://doi.org/10.1073/pnas.2016191118

    Examples
    --------
    >>> score_decomposition([0, 1], [0.25, 0.75])
    {'mean_score': 0.0625, 'miscalibration': 0.0625, 'discrimination': 0.25, 'uncertainty': 0.25}
    """
    data = binary_data(y_true, y_pred, sample_weight, pos_label, from_logits)
    return printed("Score decomposition", decompositions(data, score, eps, "binary")[0])


def decompositions(data: _data.Data, score: Score, eps: float, by: str) -> list[Decomposition]:
    if not callable(score):
        return _core.decompositions(data, _options.score(score, eps), by)
    results = []
    for rows in _core.recalibrated(data, by):
        candidates = (
            rows["forecasts"],
            rows["recalibrated"],
            np.full_like(rows["forecasts"], rows["base_rate"]),
        )
        losses = [_data.column(score(rows["outcomes"], p), "score(y, p)") for p in candidates]
        results.append(_core.decompose_losses(losses, rows["weights"]))
    return results
