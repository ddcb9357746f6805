"""Matching labels to the names of columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from calibre._data.arrays import column_names
from calibre._errors import InputError

_TRUTH = {"false": "0", "true": "1"}
#: Names of two columns that say which is for the label 1.
_EVENT_AND_OTHER = ("yes", "no"), ("positive", "negative"), ("pos", "neg")
_WHOLE_FLOAT = re.compile(r"(?<=\d)\.0+$")


def given_names(table: Any) -> list[Any] | None:
    """The names of two or more columns, unless they are pandas' or polars' own numbering."""
    names = column_names(table)
    if names and len(names) == 1 and hasattr(type(table), "to_series"):
        # A polars frame of one struct.
        names = column_names(table.to_series())

    if not names or len(names) < 2 or len(set(names)) < len(names):
        return None
    numbers = range(len(names))
    return None if names in (list(numbers), [f"column_{i}" for i in numbers]) else names


def _spelling(label: object) -> str:
    """The same for 1, 1.0, "1" and True, and for any case of letters."""
    text = _WHOLE_FLOAT.sub("", str(label).casefold())
    return _TRUTH.get(text, text)


def _cuts(texts: list[str]) -> list[int]:
    """The lengths of the prefixes that all share. None ends inside a number."""
    shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    lengths = range(1, min(len(list(shared)) + 1, *map(len, texts)))
    return [0, *(n for n in lengths if not any(text[n - 1 : n + 1].isdigit() for text in texts))]


def stems(names: Sequence[Any]) -> Iterator[list[str]]:
    """The names without each prefix and suffix that they all share, the least cut first."""
    texts = list(map(str, names))
    ends = itertools.product(_cuts(texts), _cuts([text[::-1] for text in texts]))
    for start, end in sorted(ends, key=sum):
        yield [text[start : len(text) - end] for text in texts]


def match(labels: Sequence[Any], names: Sequence[Any]) -> tuple[list[int | None], list[str]]:
    """The column of each label that has one, and the stems under which the most of them do."""
    best: tuple[list[int | None], list[str]] = [None] * len(labels), []
    for texts, spell in ((texts, spell) for texts in stems(names) for spell in (str, _spelling)):
        columns = {spell(text): index for index, text in enumerate(texts)}
        places = [columns.get(spell(label)) for label in labels]
        found = [place for place in places if place is not None]
        is_one_to_one = len(columns) == len(names) and len(set(found)) == len(found)
        if is_one_to_one and places.count(None) < best[0].count(None):
            best = places, texts
            if None not in places:
                break
    return best


def match_names(own: Sequence[Any], others: Sequence[Any]) -> list[int | None]:
    """As `match`, where both sides are names, and may have a prefix or a suffix."""
    return min((match(texts, others)[0] for texts in stems(own)), key=lambda p: p.count(None))


def contradicts(places: Sequence[int | None], expected: Sequence[int]) -> bool:
    return any(place not in (None, own) for place, own in zip(places, expected, strict=True))


def event_is_first(names: list[Any], event: Any, other: Any, name: str) -> bool | None:
    """Whether two columns' names put the event first. None if they do not say.

    The event is None for the labels 0 and 1, or -1 and 1.
    """
    pairs = [[1, 0], [1, -1]] if event is None else [[event, other]]
    places = min((match(pair, names)[0] for pair in pairs), key=lambda p: p.count(None))
    if places == [None, None] and event is None:
        spelled = (match(pair, names)[0] for pair in _EVENT_AND_OTHER)
        places = next((both for both in spelled if None not in both), places)
    if places == [None, None]:
        return None
    if event is None and None in places and contradicts(places, [1, 0]):
        raise InputError(
            f"{name} has the columns {names}, which only partly match the labels 0 and 1; "
            "pass the event's column alone",
            name,
        )
    return places[0] == 0 or places[1] == 1


def require_order(
    names: list[Any],
    columns: list[Any] | None,
    classes: list[Any],
    whose: tuple[str, str] = ("X", "the calibrator was fitted on"),
) -> None:
    """Refuse columns whose names stand in another order than a fit's columns or classes."""
    if names == columns or (names == list(range(len(names))) and not columns):
        return
    position = {name: place for place, name in enumerate(names)}
    for fitted in filter(None, (columns, classes)):
        places = match_names(fitted, names)
        if None in places:
            places = [position.get(name) for name in fitted]
        if contradicts(places, range(len(fitted))):
            raise InputError(
                f"{whose[0]} has the columns {names[:10]}, but {whose[1]} the order "
                f"{fitted[:10]}; put the columns in that order",
                whose[0],
            )
