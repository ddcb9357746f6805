"""Calibration in each subgroup, site, rating grade or month."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Array, Classes, Data, Reading, require_aligned, scale_of
from calibre._errors import InputError
from calibre._results import (
    Estimate,
    ReadOnly,
    Result,
    Shown,
    amount,
    digits,
    key_text,
    p_text,
    plain_keys,
    printable,
    to_plain,
)
from calibre.validation._models import Grouping, censoring_groups

#: Where each figure is about normal from site to site (Snell et al. 2018).
_SCALES = {"observed_expected": "log", "intercept": "linear", "slope": "linear", "auc": "log_odds"}


@dataclass(frozen=True)
class PooledEstimate(Result):
    """A random-effects mean over `n_groups` groups, and the range of a new group's true figure.

    `tau` is the groups' standard deviation: of the logarithm for observed over expected, and of
    the log odds for the AUC. The interval needs two groups, and the prediction interval three.
    """

    value: float
    lower: float
    upper: float
    tau: float
    prediction_lower: float
    prediction_upper: float
    n_groups: int
    #: The groups that have no such figure, or no standard error for it.
    n_left_out: int

    level: float

    def __str__(self) -> str:
        ends = f"{digits(self.prediction_lower)} to {digits(self.prediction_upper)}"
        mean = Estimate(self.value, self.lower, self.upper)
        rest = f"; without {self.n_left_out:,} that have no events or no such figure" * bool(
            self.n_left_out
        )
        return f"{mean}; tau {digits(self.tau)}; in a new group {ends}{rest}"


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationTable(Shown):
    """A row for each group. ``table["slope"]`` is a column, and `to_dict` has them all.

    After the keys come `n`, `observed`, `expected`; `observed_expected`, `intercept`, `slope`
    and `auc`, each with `_lower` and `_upper`; `brier_score`; `p_value` and Holm's
    `adjusted_p_value`; and the one-sided `binomial_p_value` and `jeffreys_p_value`, which are small
    where risk is underestimated. A figure that does not exist is NaN, and a missing key is None.
    """

    keys: Mapping[str, list[Any]]
    columns: Mapping[str, Array]
    level: float
    #: Standard errors, if the rows are groups that can be pooled.
    _errors: Mapping[str, Array] | None = None

    def __len__(self) -> int:
        return len(self.columns["n"])

    def __getitem__(self, name: str) -> Any:
        return {**self.keys, **self.columns}[name]

    def to_dict(self) -> dict[str, Any]:
        """A list for each column, ready for a data frame or for strict JSON. NaN becomes None."""
        keys = {name: plain_keys(values) for name, values in self.keys.items()}
        return keys | {name: to_plain(values) for name, values in self.columns.items()}

    def estimate(self, name: str, row: int) -> Estimate:
        """One group's "observed_expected", "intercept", "slope" or "auc"."""
        value, lower, upper = (
            float(self.columns[name + end][row]) for end in ("", "_lower", "_upper")
        )
        return Estimate(value, lower, upper, self.level)

    def pooled(self, measure: str = "observed_expected") -> PooledEstimate:
        """The random-effects mean of "observed_expected", "intercept", "slope" or "auc".

        The groups must be independent, as sites are and classes are not. Those without a standard
        error are left out. See Debray et al. (2017), https://doi.org/10.1136/bmj.i6460.
        """
        scale = _SCALES[_options.choice(measure, "measure", *_SCALES)]
        if self._errors is None:
            raise InputError("only a new table by groups of rows can be pooled, not one by class")
        values, errors = self.columns[measure], self._errors[measure]
        found = _core.pool(values.tolist(), errors.tolist(), scale, self.level)
        return PooledEstimate(
            **found["estimate"],
            tau=found["tau"],
            prediction_lower=found["prediction_lower"],
            prediction_upper=found["prediction_upper"],
            n_groups=found["sites"],
            n_left_out=len(self) - found["sites"],
            level=self.level,
        )

    def _sentences(self) -> list[str]:
        is_untested = np.isnan(self.columns["p_value"]).any()
        return [
            "A row that lies in one of `groups` has no test and no interval: one cluster "
            "cannot show how much clusters vary."
        ] * bool(is_untested)

    def _names(self, row: int) -> list[str]:
        return [printable(key_text(key[row])) for key in self.keys.values()]

    def _label(self, row: int) -> str:
        named = zip(self.keys, self._names(row), strict=True)
        return ", ".join(
            value if key == "group" else f"{printable(key)} = {value}" for key, value in named
        )

    def _title(self) -> str:
        return f"Calibration in {len(self):,} groups, with {100 * self.level:g}% intervals"

    def _header(self) -> list[str]:
        figures = "n", "observed", "expected", "observed / expected", "slope", "adjusted p"
        return [*map(printable, self.keys), *figures]

    def _rows(self) -> Iterator[list[str]]:
        for row in range(len(self)):
            yield [
                *self._names(row),
                *(amount(self.columns[name][row]) for name in ("n", "observed")),
                digits(self.columns["expected"][row]),
                *(str(self.estimate(name, row)) for name in ("observed_expected", "slope")),
                p_text(self.columns["adjusted_p_value"][row]),
            ]

    def plot(self, measure: str = "observed_expected", *, ax: Any = None) -> Any:
        """Draw a forest plot of "observed_expected", "intercept" or "slope". Returns the axes."""
        from calibre.plots.validation import plot_table

        return plot_table(self, measure, ax)


def calibration_table(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    by: Any,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: Any = None,
    strata: Any = None,
    classes: Classes = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> CalibrationTable:
    """Validate the predictions within each group.

    Parameters
    ----------
    by
        A key for each row, or a frame or a dict of several; missing keys form a group. With over
        two classes, a group's top label is judged. "class" judges each class against the rest, and
        "label" each column of independent labels.
    sample_weight
        `counts` act as repeated rows. `sampling_weights` get sandwich variances, at any scale.
    groups
        Names the rows that are not independent, such as one patient's visits.
    strata
        Names the parts that were sampled apart, each with a fixed number of rows or groups.

    Returns
    -------
    CalibrationTable
        A row for each group, with observed and expected events, the intercept, the slope and tests.

    Examples
    --------
    >>> calibration_table([0, 1, 1, 1], [0.5] * 4, by=["a", "a", "b", "b"])["observed_expected"]
    array([1., 2.])
    """
    level = _options.real(level, "level")
    if by is None:
        raise InputError("by must give each row's group; for all rows together, use evaluate", "by")
    reading = Reading(
        True,
        scale_of(from_logits),
        classes,
        pos_label,
        names=("y_true", "y_pred"),
        is_multi_label=Grouping.is_by_label(by),
        censored_by=censoring_groups(y_true, by),
    )
    require_aligned({"y_true": y_true, "y_pred": y_pred, "by": by})
    data = reading.read(y_true, y_pred, sample_weight, groups=groups, strata=strata)
    return table_of(data, by, level)


def table_of(data: Data, by: Any, level: float) -> CalibrationTable:
    grouping = Grouping.of(by, data)
    columns = _core.calibration_table(data, grouping.codes, level)
    if data.positions and grouping.codes is None:
        columns = {
            name: np.array(data.in_column_order(list(values))) for name, values in columns.items()
        }
    errors = ReadOnly({name: columns.pop(f"{name}_se") for name in _SCALES})
    keys = grouping.keys_of(columns.pop("slice"), columns)
    return CalibrationTable(
        ReadOnly(keys),
        ReadOnly({**columns, "n": columns["n"].round().astype(np.int64)}),
        level,
        None if grouping.codes is None else errors,
    )
