"""The rows that a report was made from, for the parts of its page that need them again."""

from __future__ import annotations

from typing import Any

from calibre import _core, _options
from calibre._data import Data, require_aligned, weights
from calibre._errors import InputError
from calibre.validation._models import censoring_groups
from calibre.validation.table import CalibrationTable, table_of


class Source:
    """It refers to the caller's arrays, and copies none."""

    def __init__(
        self, data: Data, labels: Any, sample_weight: Any, log_loss: float, level: float
    ) -> None:
        """`labels` are as they were given, with the index that `by` must follow."""
        self.data, self.labels, self.log_loss, self.level = data, labels, log_loss, level
        self.sample_weight = sample_weight

    def __deepcopy__(self, memo: object) -> None:
        # So `dataclasses.asdict` of a report holds no rows, as its pickle does not.
        return None

    def require_unchanged(self) -> None:
        now = _core.mean_score(self.data, _options.score("log"))
        if abs(now - self.log_loss) > 1e-9 * self.log_loss:
            raise InputError("the rows have changed since the report was made; make it again")

    def table(self, by: Any) -> CalibrationTable:
        require_aligned({"y_true": self.labels, "by": by})
        data, codes = self.data, censoring_groups(self.labels, by)
        if codes is not None:
            given = data.info._replace(weights=weights(self.sample_weight), censoring=None)
            data = data._replace(info=self.labels.weighted([data.canonical_scores()], given, codes))
        return table_of(data, by, self.level)
