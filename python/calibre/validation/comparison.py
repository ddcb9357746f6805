"""Did the new model, or the calibration, really help?"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from calibre import _options
from calibre._data import Classes
from calibre._data.keys import named_columns
from calibre._errors import InputError, InputTypeError
from calibre._results import Estimate, ReadOnly, Shown, digits, p_text, printable
from calibre.validation.evaluation import evaluate

_MEASURES = {"log_loss": "log loss", "brier_score": "Brier score", "auc": "AUC"}


@dataclass(frozen=True)
class Difference(Estimate):
    """A model's figure less the reference's, and the chance of one as large between equals."""

    p_value: float = math.nan


@dataclass(frozen=True, repr=False)
class ForecastComparison(Shown):
    """Each model's "log_loss", "brier_score" and "auc", and their lead on the reference's."""

    reference: str
    scores: Mapping[str, Mapping[str, float]]
    differences: Mapping[str, Mapping[str, Difference]]
    level: float

    def _title(self) -> str:
        return f"Differences from {printable(self.reference)}, with {100 * self.level:g}% intervals"

    def _header(self) -> list[str]:
        return ["model", "measure", "value", "difference", "p"]

    def _rows(self) -> Iterator[list[str]]:
        for name, differences in self.differences.items():
            for measure, one in differences.items():
                if not math.isnan(one.value):
                    own = digits(self.scores[name][measure])
                    yield [printable(name), _MEASURES[measure], own, str(one), p_text(one.p_value)]


def compare_forecasts(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    reference: str,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: Any = None,
    strata: Any = None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> ForecastComparison:
    """Compare each model with `reference` on the same cases.

    The intervals are paired, and for the AUC are DeLong's. The arguments are those of `evaluate`,
    which has more measures.

    Returns
    -------
    ForecastComparison
        ``scores[model][measure]``, and ``differences[model][measure]`` with an interval and a
        p-value. The measures are "log_loss", "brier_score" and "auc".

    References
    ----------
    DeLong, DeLong & Clarke-Pearson (1988). Comparing the areas under two or more correlated
        receiver operating characteristic curves: a nonparametric approach.
        https://doi.org/10.2307/2531595

    Examples
    --------
    >>> models = {"old": [0.5] * 40, "new": [0.2, 0.8] * 20}
    >>> comparison = compare_forecasts([0, 1] * 20, models, reference="old")
    >>> round(comparison.differences["new"]["brier_score"].value, 2)
    -0.21
    """
    models, level = named_columns(predictions), _options.real(level, "level")
    if models is None or len(models) < 2:
        raise InputTypeError(
            "predictions must map the names of two or more models to their predictions",
            "predictions",
        )
    if reference is None:
        raise InputError(f"reference must be one of {list(models)[:10]}, got None", "reference")
    found = evaluate(
        y_true,
        models,
        metrics=_MEASURES,
        reference=reference,
        level=level,
        sample_weight=sample_weight,
        groups=groups,
        strata=strata,
        classes=classes,
        pos_label=pos_label,
        from_logits=from_logits,
    )
    scores: dict[str, dict[str, float]] = {}
    differences: dict[str, dict[str, Difference]] = {}
    for row, (name, measure) in enumerate(zip(found["model"], found["metric"], strict=True)):
        value, _, _, *interval, p_value = (float(column[row]) for column in found.columns.values())
        scores.setdefault(name, {})[measure] = value
        if name != reference:
            differences.setdefault(name, {})[measure] = Difference(
                interval[0], interval[1], interval[2], level, p_value
            )
    return ForecastComparison(reference, ReadOnly(scores), ReadOnly(differences), level)
