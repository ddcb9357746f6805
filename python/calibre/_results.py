"""What the frozen result classes share."""

from __future__ import annotations

import dataclasses
import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

V = TypeVar("V")


class Result:
    """A dataclass that converts to plain data."""

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them: nested results are dicts, and NaN is None."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {
            f.name: to_plain(getattr(self, f.name)) for f in fields if not f.name.startswith("_")
        }


def to_plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray):
        return (
            to_plain(value.tolist())
            if value.dtype.kind == "f" and not np.isfinite(value).all()
            else value.tolist()
        )
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(to_plain, value))
    return list(value) if isinstance(value, frozenset) else value


def plain_keys(values: Iterable[Any]) -> list[Any]:
    """Names of groups or models as JSON holds them. Dates and the like become text."""
    return [
        to_plain(one) if isinstance(one, str | int | float | None) else str(one) for one in values
    ]


class ReadOnly(Mapping[str, V]):
    """A mapping that cannot be changed and, unlike `MappingProxyType`, pickles."""

    def __init__(self, items: Mapping[str, V]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


def digits(value: float, count: int = 3) -> str:
    """A figure to `count` significant digits, or to the unit if that is more."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (count - 1) <= abs(value) < 1e15 else f"{value:#.{count}g}"


def amount(value: float) -> str:
    """A number of cases, which need not be whole."""
    return (
        f"{value:,.0f}"
        if math.isfinite(value) and abs(value - round(value)) < 1e-6
        else digits(value)
    )


def p_text(p_value: float) -> str:
    return "<0.0001" if p_value < 1e-4 else "-" if math.isnan(p_value) else f"{p_value:.2g}"


def p_statement(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_text(p_value)}"


def printable(name: object) -> str:
    """A user's name, with its control characters spelled out."""
    text = str(name)
    return text if text.isprintable() else repr(text)


def key_text(key: object) -> str:
    return "missing" if key is None else str(key)


def escaped(text: str) -> str:
    # Notebooks would read what stands between two dollar signs as mathematics.
    import html

    return html.escape(text).replace("$", "<span>$</span>")


@dataclasses.dataclass(frozen=True)
class Estimate(Result):
    """A figure with its confidence interval. What does not exist is NaN."""

    value: float
    lower: float
    upper: float
    level: float = 0.95

    def __str__(self) -> str:
        interval = f" ({digits(self.lower)} to {digits(self.upper)})"
        return digits(self.value) + ("" if math.isnan(self.lower) else interval)

    def _repr_html_(self) -> str:
        return f"<span>{self}</span>"


class Shown(Result):
    """A result that prints, and shows in a notebook, as a title, some sentences and a table."""

    #: A longer table is cut short. `to_dict` has all of it.
    _MOST_ROWS = 60

    def _title(self) -> str:
        raise NotImplementedError

    def _sentences(self) -> list[str]:
        return []

    def _header(self) -> list[str]:
        return []

    def _rows(self) -> Iterable[Sequence[str]]:
        raise NotImplementedError

    def _shown_rows(self) -> list[Sequence[str]]:
        rows = list(itertools.islice(self._rows(), self._MOST_ROWS + 1))
        return rows if len(rows) <= self._MOST_ROWS else [*rows[:-1], ["..."] * len(rows[0])]

    def __str__(self) -> str:
        rows = [row for row in (self._header(), *self._shown_rows()) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        words = "\n".join(textwrap.fill(text, 80) for text in self._sentences())
        return "\n\n".join(filter(None, [self._title(), words, table]))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            start = f'<{tag} style="text-align:left;white-space:pre">'
            return "<tr>" + "".join(f"{start}{escaped(cell)}</{tag}>" for cell in cells) + "</tr>"

        words = "".join(f"<p>{escaped(text)}</p>" for text in self._sentences())
        rows = line("th", self._header()) + "".join(line("td", row) for row in self._shown_rows())
        return f"<div><h4>{escaped(self._title())}</h4>{words}<table>{rows}</table></div>"


@dataclasses.dataclass(frozen=True, repr=False)
class _Entries(Shown):
    title: str
    entries: Mapping[str, Any]

    def _title(self) -> str:
        return self.title

    def _sentences(self) -> list[str]:
        return [value for value in self.entries.values() if _is_sentence(value)]

    def _rows(self) -> Iterable[Sequence[str]]:
        return [(key, _brief(one)) for key, one in self.entries.items() if not _is_sentence(one)]


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and value.endswith(".")


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_brief(one)}" for key, one in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        return "; ".join(map(_brief, value[:8])) + f"; ... ({len(value):,})" * (len(value) > 8)
    return digits(value) if isinstance(value, float) else printable(value)


class PrintedDict(dict[str, Any]):
    """A dict that prints as the other results do."""

    title = ""

    def __str__(self) -> str:
        return str(_Entries(self.title, self))

    def _repr_html_(self) -> str:
        return _Entries(self.title, self)._repr_html_()


def printed(title: str, entries: V) -> V:
    """The same typed dict, as a `PrintedDict`."""
    result = PrintedDict(cast("Mapping[str, Any]", entries))
    result.title = title
    return cast("V", result)
