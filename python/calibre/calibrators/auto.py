"""The calibrator that chooses for you."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from calibre import _core, _options
from calibre._data import Classes
from calibre._results import Result
from calibre.calibrators._native import ScaledCalibrator


@dataclass(frozen=True)
class Candidate(Result):
    """One method's cross-validated log loss, and its share of the blend."""

    method: str
    log_loss: float
    weight: float


class CandidateTable(tuple[Candidate, ...]):
    """The candidates, best first. It prints as a table."""

    def __repr__(self) -> str:
        rows = (f"{c.method:<24}{c.log_loss:>10.5f}{c.weight:>8.2f}" for c in self)
        return "\n".join([f"{'method':<24}{'log loss':>10}{'weight':>8}", *rows])


class AutoCalibrator(ScaledCalibrator):
    """A blend of the methods with the best cross-validated log loss.

    The candidates are: no change; a temperature, fitted to plain and to smoothed labels; a
    temperature and biases; logistic regression on the probability and beta calibration (two
    classes) or matrix scaling (up to 40); and centered isotonic regression, shared or per class. A
    candidate's weight falls by a factor of e for every 6 nats of total held-out loss behind the
    best, and simple ones have a head start. With more than two classes, a second stage then
    corrects the blend by each class's rank and its row's spread, learned from out-of-fold
    forecasts. No class ever gets probability 0, and the order of the rows does not matter.

    Parameters
    ----------
    preserve
        "argmax" keeps each row's predicted class; "ranking" keeps the order of binary scores,
        down to differences that rounding hides.
    cv, random_state
        The number of folds and their seed. The folds hold at most ``300000 / K`` rows, within
        6,000 to 60,000; the final fit uses all. Past 5,000 classes only the temperatures are
        tried, on the rows of the fit.
    progress
        Whether to show a progress bar, which needs tqdm.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.

    Examples
    --------
    >>> auto = AutoCalibrator().fit([0.01, 0.99] * 500, [0, 1] * 400 + [1, 0] * 100)
    >>> auto.transform([0.01, 0.99]).round(2)
    array([0.2, 0.8])
    """

    _takes_classes = True

    def __init__(
        self,
        *,
        preserve: Literal["argmax", "ranking"] | None = None,
        from_logits: bool = False,
        classes: Classes = None,
        pos_label: object = None,
        cv: int = 3,
        random_state: int | None = 0,
        progress: bool = False,
    ) -> None:
        self.preserve = preserve
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label
        self.cv = cv
        self.random_state = random_state
        self.progress = progress

    def _method(self) -> dict[str, Any]:
        keep = self.preserve
        return {
            "name": "auto",
            "preserve": None
            if keep is None
            else _options.choice(keep, "preserve", "argmax", "ranking"),
            "cv": _options.whole(self.cv, "cv"),
            "random_state": _options.seed(self.random_state),
        }

    @property
    def candidates_(self) -> CandidateTable:
        """Every candidate's score and weight. Print it to see the work."""
        trials = (Candidate(**trial) for trial in self._fitted.details["candidates"])
        return CandidateTable(sorted(trials, key=lambda trial: trial.log_loss))

    @property
    def method_(self) -> str:
        """The methods in the blend, heaviest first, joined by " + "."""
        heaviest = sorted(self.candidates_, key=lambda trial: -trial.weight)
        return " + ".join(trial.method for trial in heaviest if trial.weight > 0)

    @property
    def class_changes_(self) -> _core.ClassChanges | None:
        """On held-out rows, the `share` whose predicted class changed, and the `accuracy_before`
        and `accuracy_after`. None for a downsampled fit, or one that an earlier release saved."""
        return self._fitted.details.get("class_changes")
