"""The rows that a report was made from, for the parts of its page that need them again."""

from __future__ import annotations

from typing import Any, NamedTuple

from calibre import _core, _options
from calibre._data import Data, require_aligned
from calibre._errors import InputError
from calibre.validation.table import CalibrationTable, table_of


class Source(NamedTuple):
    """It refers to the caller's arrays, and copies none."""

    data: Data
    #: The labels as they were given, whose index `by` must follow.
    labels: Any
    log_loss: float
    level: float

    def require_unchanged(self) -> None:
        now = _core.mean_score(self.data, _options.score("log"))
        if abs(now - self.log_loss) > 1e-9 * self.log_loss:
            raise InputError("the rows have changed since the report was made; make it again")

    def table(self, by: Any) -> CalibrationTable:
        require_aligned({"y_true": self.labels, "by": by})
        return table_of(self.data, by, self.level)
