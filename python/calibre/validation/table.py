"""Calibration in each subgroup, site, rating grade or month."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _options
from calibre._data import Array, Classes, Reading, require_aligned, scale_of
from calibre._errors import InputError
from calibre._results import (
    Estimate,
    ReadOnly,
    Shown,
    amount,
    digits,
    key_text,
    p_text,
    plain_keys,
    printable,
    to_plain,
)
from calibre.validation._models import Grouping


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationTable(Shown):
    """A row for each group. ``table["slope"]`` is a column, and `to_dict` has them all.

    After the keys come `n`, `observed`, `expected`; `observed_expected`, `intercept` and `slope`,
    each with `_lower` and `_upper`; `brier_score`; `p_value` and Holm's `adjusted_p_value`; and the
    one-sided `binomial_p_value` and `jeffreys_p_value`, which are small where risk is
    underestimated. A figure that does not exist is NaN, and a missing key is None.
    """

    keys: Mapping[str, list[Any]]
    columns: Mapping[str, Array]
    level: float

    def __len__(self) -> int:
        return len(self.columns["n"])

    def __getitem__(self, name: str) -> Any:
        return {**self.keys, **self.columns}[name]

    def to_dict(self) -> dict[str, Any]:
        """A list for each column, ready for a data frame or for strict JSON. NaN becomes None."""
        keys = {name: plain_keys(values) for name, values in self.keys.items()}
        return keys | {name: to_plain(values) for name, values in self.columns.items()}

    def estimate(self, name: str, row: int) -> Estimate:
        """One group's "observed_expected", "intercept" or "slope"."""
        value, lower, upper = (
            float(self.columns[name + end][row]) for end in ("", "_lower", "_upper")
        )
        return Estimate(value, lower, upper, self.level)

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
    groups: ArrayLike | None = None,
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
    )
    require_aligned({"y_true": y_true, "y_pred": y_pred, "by": by})
    data = reading.read(y_true, y_pred, sample_weight, groups=groups)
    grouping = Grouping.of(by, data)
    columns = _core.calibration_table(data, grouping.codes, level)
    if data.positions and grouping.codes is None:
        columns = {
            name: np.array(data.in_column_order(list(values))) for name, values in columns.items()
        }
    keys = grouping.keys_of(columns.pop("slice"), columns)
    return CalibrationTable(
        ReadOnly(keys), ReadOnly({**columns, "n": columns["n"].round().astype(np.int64)}), level
    )
