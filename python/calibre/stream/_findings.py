"""What a monitor has found, in plain words."""

from __future__ import annotations

from typing import Any

from calibre import _core
from calibre._results import amount, digits
from calibre.stream._batches import restored_key


def _fault(drift: _core.Drift) -> str:
    size = drift["size"]
    if drift["is_slope"]:
        return f"{'over' if size < 1 else 'under'}confident, with a slope of about {size:.2f}"
    return (
        f"too {'low' if size > 0 else 'high'}: {amount(drift['observed'])} events where "
        f"{digits(drift['expected'])} were expected, a shift of {size:+.2f} in the log odds"
    )


def _alarm(status: _core.Status, since: Any, segment: Any) -> str:
    alarm_at, period, drift = status["alarm_at"], status["alarm_period"], status["drift"]
    if alarm_at is None:
        rows, tolerance = amount(round(status["cases"])), status["tolerance"]
        return (
            f"No drift has been found in {rows} rows, beyond the tolerance of {tolerance:g} in "
            "the log odds."
        )
    when = (
        f"at row {amount(round(alarm_at))}"
        if period is None
        else f"by period {restored_key(period)}"
    )
    if drift is None:
        return f"The alarm was raised {when}. The latest rows show no drift."
    start = f"row {amount(since)}" if drift["period"] is None else f"period {since}"
    whose = "" if drift["column"] is None else f" of class {segment!r}"
    whose = whose if drift["key"] is None else f" for {segment!r}"
    return (
        f"The alarm was raised {when}. Since about {start}, the predictions{whose} are "
        f"{_fault(drift)}."
    )


def finding(status: _core.Status, since: Any, segment: Any) -> str:
    sentences = [_alarm(status, since, segment)]
    if status["alarm_at"] is not None and status["swings_both_ways"]:
        sentences.append(
            "Batches swing both ways, so their rows may not be independent; pass period, such as "
            "the day, to allow for that."
        )
    for count, outcome, end in zip(
        status["certain_misses"], ("events", "non-events"), "01", strict=True
    ):
        if count:
            sentences.append(
                f"{amount(count)} of the {outcome} had a prediction of exactly {end}; if "
                "scores are "
                "rounded, log them with more digits."
            )
    return " ".join(sentences)
