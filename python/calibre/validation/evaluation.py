"""Any figures of any models, by any group, with intervals and paired differences."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Classes, Data, Floats, Reading, scale_of
from calibre._errors import InputError
from calibre._results import (
    Estimate,
    ReadOnly,
    Shown,
    key_text,
    p_text,
    plain_keys,
    printable,
    to_plain,
)
from calibre.metrics.errors import Bins
from calibre.validation._models import Grouping, read_models
from calibre.validation._statistics import statistics

_Column = Literal[
    "value", "lower", "upper", "difference", "difference_lower", "difference_upper", "p_value"
]
_OWN: tuple[_Column, ...] = "value", "lower", "upper"
_PAIRED: tuple[_Column, ...] = "difference", "difference_lower", "difference_upper", "p_value"


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Shown):
    """A row for each model, group and metric. ``evaluation["value"]`` is a column.

    The `keys` are `model`, those of `by`, and `metric`. The `columns` are `value`, `lower` and
    `upper`, and with a `reference` also `difference`, `difference_lower`, `difference_upper` and
    `p_value`. What does not exist, or has no sound interval, is NaN.
    """

    keys: Mapping[str, list[Any]]
    columns: Mapping[str, Floats]
    reference: Any
    level: float
    #: Of two classes with names, the one whose risk is judged.
    event: Any = None

    def __len__(self) -> int:
        return len(self.columns["value"])

    def __getitem__(self, name: str) -> Any:
        return {**self.keys, **self.columns}[name]

    def to_dict(self) -> dict[str, Any]:
        """Equally long lists, ready for a data frame or for strict JSON. NaN becomes None."""
        keys = {name: plain_keys(values) for name, values in self.keys.items()}
        return keys | {name: to_plain(values) for name, values in self.columns.items()}

    def flat(self) -> dict[str, float]:
        """The values for a logger, named as in "log_loss", "north/ece" or "new/north/ece"."""
        names = [
            "/".join(map(key_text, row)) for row in zip(*self._shown_keys().values(), strict=True)
        ]
        values = dict(zip(names, self.columns["value"].tolist(), strict=True))
        if len(values) < len(names):
            raise InputError("two models or groups have the same name as text; use to_dict")
        return values

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the estimates and their intervals, in a panel for each metric.

        Returns the axes, or for several metrics an array of them, which `ax` may also be.
        """
        from calibre.plots.evaluation import plot_evaluation

        return plot_evaluation(self, ax)

    def _shown_keys(self) -> dict[str, list[Any]]:
        """Without the model's name, if there is only one."""
        has_several = len(set(self.keys["model"])) > 1
        return {
            name: values for name, values in self.keys.items() if has_several or name != "model"
        }

    def _estimate(self, names: Iterable[str], row: int) -> Estimate:
        value, lower, upper = (float(self.columns[name][row]) for name in names)
        return Estimate(value, lower, upper, self.level)

    def _title(self) -> str:
        paired = f" and differences from {printable(self.reference)}" * (
            "difference" in self.columns
        )
        event = "" if self.event is None else f" for the event {printable(self.event)}"
        return f"Estimates{event}{paired}, with {100 * self.level:g}% intervals"

    def _header(self) -> list[str]:
        paired = ["difference", "p"] if "difference" in self.columns else []
        return [*map(printable, self._shown_keys()), "value", *paired]

    def _rows(self) -> Iterator[list[str]]:
        for row, keys in enumerate(zip(*self._shown_keys().values(), strict=True)):
            cells = [*(printable(key_text(key)) for key in keys), str(self._estimate(_OWN, row))]
            if "difference" in self.columns:
                cells += [
                    str(self._estimate(_PAIRED[:3], row)),
                    p_text(self.columns["p_value"][row]),
                ]
            yield cells


def evaluate(
    y: ArrayLike,
    predictions: ArrayLike | Mapping[Any, ArrayLike],
    *,
    metrics: str | Iterable[str] | None = None,
    by: Any = None,
    reference: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: Any = None,
    strata: Any = None,
    level: float = 0.95,
    n_bins: Bins = 15,
    from_logits: bool = False,
    classes: Classes = None,
    pos_label: object = None,
) -> Evaluation:
    """Estimate any figures of any models, by any group, with intervals and paired differences.

    Parameters
    ----------
    y
        The true labels.
    predictions
        One model's binary or class scores, or a dict of models by name.
    metrics
        By default "log_loss", "brier_score", "accuracy", "ece", "auc", "observed_expected",
        "intercept" and "slope". The others are "scaled_brier_score", "mce", "ici", "aurc", and the
        name of any function for a calibration error, such as "smooth_calibration_error". "ece" and
        "mce" are those of the papers, over equal-width bins. Past two classes, the errors are of
        the predicted class, "slope" and its like become "top_label_slope" and so on, and "auc" is
        the mean over the classes that occur, each against the rest.
    by
        A key for each row, or a frame or a dict of several; missing keys form a group. "class"
        judges each class against the rest, and "label" each column of independent labels.
    reference
        The name of the model that the others get paired differences from.
    sample_weight
        `counts` act as repeated rows. `sampling_weights` get sandwich variances, at any scale.
    groups
        Names the rows that are not independent, such as one patient's visits.
    strata
        Names the parts that were sampled apart, each with a fixed number of rows or groups.
    level
        Of the intervals.
    n_bins
        Of the binned errors. Those with equal widths also take a list of edges.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.

    Returns
    -------
    Evaluation
        Print it or `plot` it. `to_dict` gives the columns of a data frame, and `flat` a dict for a
        logger.

    Examples
    --------
    >>> evaluate([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.8], metrics=["accuracy", "auc"]).flat()
    {'accuracy': 0.75, 'auc': 1.0}
    """
    level = _options.real(level, "level")
    reading = Reading(
        True, scale_of(from_logits), classes, pos_label, is_multi_label=Grouping.is_by_label(by)
    )
    models = read_models(
        y, predictions, reading, by=by, sample_weight=sample_weight, groups=groups, strata=strata
    )
    return evaluation_of(models, metrics, by, reference, level, n_bins)


def evaluation_of(
    models: Mapping[Any, Data],
    metrics: str | Iterable[str] | None,
    by: Any,
    reference: Any,
    level: float = 0.95,
    n_bins: Bins = 15,
) -> Evaluation:
    names, first = list(models), next(iter(models.values()))
    if reference is not None and reference not in names:
        raise InputError(f"reference must be one of {names[:10]}, got {reference!r}", "reference")
    grouping = Grouping.of(by, first)
    is_by_column = isinstance(by, str)
    chosen = statistics(metrics, n_bins, is_top_label=not (first.is_binary or is_by_column))
    place = None if reference is None else names.index(reference)
    found = _core.estimate(
        list(models.values()), list(chosen.values()), grouping.codes, is_by_column, place, level
    )
    shown = _OWN if reference is None else _OWN + _PAIRED
    rows = len(found["slice"])
    keys = {
        "model": [name for name in names for _ in range(rows // len(names))],
        **grouping.keys_of(found["slice"], ["model", "metric", *shown]),
        "metric": list(chosen) * (rows // len(chosen)),
    }
    event = first.classes[1] if first.classes and first.is_binary and not is_by_column else None
    columns = ReadOnly({name: found[name] for name in shown})
    return Evaluation(ReadOnly(keys), columns, reference, level, event)
