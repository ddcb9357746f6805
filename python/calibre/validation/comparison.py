"""Did the new model, or the calibration, really help?"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Classes, Data
from calibre._data.keys import named_columns
from calibre._results import Estimate, ReadOnly, Shown, digits, p_text, printable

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


def read_models(
    y_true: ArrayLike,
    models: Mapping[Any, Any],
    reading: _data.Reading,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
) -> dict[Any, Data]:
    if not models:
        raise ValueError("predictions is empty; give at least one model")
    clusters = _data.codes(groups)
    return {
        name: reading._replace(names=("y_true", f"predictions[{name!r}]"))
        .read(y_true, scores, sample_weight)
        ._replace(clusters=clusters)
        for name, scores in models.items()
    }


def compare_forecasts(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    reference: str,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> ForecastComparison:
    """Compare each model with `reference` on the same cases.

    The intervals are paired, and for the AUC are DeLong's. With over two classes, the AUC is NaN.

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
        raise _options.OptionError(
            "predictions must map the names of two or more models to their predictions"
        )
    if reference not in list(models):
        raise ValueError(f"reference must be one of {list(models)[:10]}, got {reference!r}")
    reading = _data.Reading(True, _data.scale_of(from_logits), classes, pos_label)
    data = read_models(y_true, models, reading, sample_weight, groups)
    base = data.pop(reference)
    if any(one.classes != base.classes for one in data.values() if not one.is_binary):
        raise ValueError("the models' columns name the classes in different orders; reorder them")
    found = {name: _core.compare_forecasts(one, base, level) for name, one in data.items()}
    scores = {name: {key: one[key]["own"] for key in _MEASURES} for name, one in found.items()}
    first = next(iter(found.values()))
    scores[reference] = {key: first[key]["reference"] for key in _MEASURES}
    differences = {
        name: {
            key: Difference(**one[key]["estimate"], level=level, p_value=one[key]["p_value"])
            for key in _MEASURES
        }
        for name, one in found.items()
    }
    return ForecastComparison(reference, ReadOnly(scores), ReadOnly(differences), level)
