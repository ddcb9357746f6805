"""Outcomes by a horizon, where some cases were not followed that long."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from calibre import _core, _options
from calibre._data import arrays
from calibre._data.alignment import require_aligned
from calibre._data.arrays import Array, Floats
from calibre._data.row_info import RowInfo
from calibre._data.times import as_numbers, duration, read_times
from calibre._data.weights import Weights
from calibre._errors import InputError, InputTypeError


@dataclass(frozen=True, repr=False, eq=False)
class Censored:
    """What `censored` gives. Index it as you would an array of labels."""

    time: Floats
    event: Array
    horizon: float
    cause: int
    censoring: str
    #: The horizon as it was given.
    horizon_text: str
    #: The pandas index of the times, which other arguments must follow.
    index: Any = None

    def __len__(self) -> int:
        return len(self.time)

    @property
    def shape(self) -> tuple[int]:
        """As that of an array of labels."""
        return (len(self),)

    def __getitem__(self, rows: Any) -> Censored:
        rows = rows[0] if isinstance(rows, tuple) and rows[1:] in ((), (...,)) else rows
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        index = None if self.index is None else self.index[rows]
        return replace(
            self, time=np.ascontiguousarray(self.time[rows]), event=self.event[rows], index=index
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise InputTypeError(
            "censored outcomes have no plain labels, and this call cannot allow for censoring"
        )

    def __repr__(self) -> str:
        return f"<Censored outcomes of {len(self):,} rows, by a horizon of {self.horizon_text}>"

    def weighted(self, scores: Sequence[Array], info: RowInfo, by: Array | None = None) -> RowInfo:
        """The rows' columns with censoring weights, which models with these scores share."""
        if any(one.shape[1:] not in ((), (1,), (2,)) for one in scores):
            raise InputError("censored outcomes take the risk of one event, in one column or two")
        is_by_risk = self.censoring == "by_risk"
        risks = [one if one.ndim == 1 else one[:, -1] - one[:, :-1].sum(axis=1) for one in scores]
        estimate = _core.Censoring(self, risks * is_by_risk, by if is_by_risk else None, info)
        return info._replace(weights=Weights(estimate.weights(), "sampling"), censoring=estimate)


def censored(
    time: Any,
    event: Any = None,
    *,
    horizon: Any,
    cause: int = 1,
    censoring: Literal["by_risk", "independent"] = "by_risk",
) -> Censored:
    """Outcomes by a horizon, to give wherever binary labels go. Predictions are risks by then.

    A row whose outcome is known is weighted by the inverse of its chance of staying uncensored.

    Parameters
    ----------
    time
        How long each row was followed: numbers or durations. A scikit-survival array stands for
        `event` too.
    event
        0 or False for a censored row, `cause` for the event, and any other whole number for a
        competing event, after which the event cannot happen.
    censoring
        "by_risk" lets censoring depend on the predicted risk, and on `by`. "independent" uses one
        Kaplan-Meier curve, as R's `Score` does by default.

    Returns
    -------
    Censored
        It can be indexed like an array of labels.

    References
    ----------
    Gerds & Schumacher (2006). Consistent estimation of the expected Brier score in general survival
        models with right-censored event times. https://doi.org/10.1002/bimj.200610301

    Examples
    --------
    >>> from calibre import brier_score
    >>> y = censored([1, 2, 9, 9, 9, 9, 9, 9], [1, 0, 0, 0, 0, 0, 0, 1], horizon=5)
    >>> round(brier_score(y, [0.0] * 8), 3)
    0.125
    """
    if event is None:
        if not arrays.is_survival_array(time):
            raise InputTypeError("give event too, unless time is a scikit-survival array", "event")
        event, time = (time[name] for name in time.dtype.names)
    require_aligned({"time": time, "event": event})
    times = read_times(time, "time")
    if times.dtype.kind == "M":
        raise InputTypeError("time holds dates; subtract each row's start from them", "time")
    outcomes = Censored(
        as_numbers(times),
        arrays.column(event, "event"),
        duration(horizon, "horizon", times),
        _options.whole(cause, "cause"),
        _options.choice(censoring, "censoring", "by_risk", "independent"),
        f"{horizon:g}"
        if isinstance(horizon, float)
        else str(horizon).removesuffix(" 00:00:00").removesuffix(", 0:00:00"),
        time.index if hasattr(type(time), "iloc") else None,
    )
    _core.check_follow_up(outcomes)
    return outcomes
