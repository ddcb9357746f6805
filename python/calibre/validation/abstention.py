"""When a model should answer, and when it should abstain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Classes, Floats, Reading
from calibre._results import Shown, digits

__all__ = ["RiskCoverage", "risk_coverage"]


@dataclass(frozen=True, repr=False, eq=False)
class RiskCoverage(Shown):
    """Answering at or over each of the `confidences` gives that `coverage` and `risk`.

    The risk is the error rate among the answers, and `aurc` its mean over all coverages.
    """

    confidences: Floats
    coverage: Floats
    risk: Floats
    aurc: float
    #: None with sampling weights, groups or partial credit.
    n_cases: float | None

    def threshold(self, max_risk: float, confidence: float = 0.95) -> float:
        """The least confidence to answer at, for an error rate of at most `max_risk` on new cases.

        That holds with the chance `confidence`, if they are drawn like these. It is infinite if no
        threshold can be shown to be safe. Sampling weights and `groups` are refused.
        """
        return _core.safe_threshold(
            [self.confidences, self.coverage, self.risk],
            self.n_cases,
            _options.real(max_risk, "max_risk"),
            _options.real(confidence, "confidence"),
        )

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """Draw the risk against the coverage. Returns the axes."""
        from calibre.plots.validation import plot_risk_coverage

        return plot_risk_coverage(self, ax, label)

    def _title(self) -> str:
        return f"Risk and coverage, with an area of {digits(self.aurc)}"

    def _header(self) -> list[str]:
        return ["confidence", "coverage", "risk"]

    def _rows(self) -> Iterator[list[str]]:
        for row in np.unique(np.searchsorted(self.coverage, np.arange(1, 11) / 10 - 1e-9)):
            yield [
                f"{self.confidences[row]:.6g}",
                digits(self.coverage[row]),
                digits(self.risk[row]),
            ]


def risk_coverage(
    y: ArrayLike,
    P: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: Any = None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> RiskCoverage:
    """The error rate among the answers that a model is surest of, and a threshold that is safe.

    Parameters
    ----------
    y, P
        True labels and a column of scores for each class, whose top probability is the confidence.
        Or whether each answer was right, and one column of confidences on any scale. So give a
        binary classifier's probabilities as two columns.
    pos_label
        With one column, the label of a right answer.

    Returns
    -------
    RiskCoverage
        The curve and its area. Its `threshold` gives the confidence to answer at.

    References
    ----------
    Geifman & El-Yaniv (2017). Selective classification for deep neural networks.
        https://arxiv.org/abs/1705.08500
    Angelopoulos, Bates, Candès, Jordan & Lei (2021). Learn then test. https://arxiv.org/abs/2110.01052

    Examples
    --------
    >>> risk_coverage([1] * 500 + [0, 1] * 50, [0.9] * 500 + [0.6] * 100).threshold(0.05)
    0.9
    """
    is_flat = np.shape(P)[1:] in ((), (1,))
    scale = "scores" if is_flat else _data.scale_of(from_logits)
    reading = Reading(not is_flat, scale, classes, pos_label, names=("y", "P"))
    return RiskCoverage(**_core.risk_coverage(reading.read(y, P, sample_weight, groups=groups)))
