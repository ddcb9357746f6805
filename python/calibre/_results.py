"""What the frozen result classes share."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

V = TypeVar("V")


class Result:
    """A dataclass that converts to plain data."""

    def to_dict(self) -> dict[str, Any]:
        """The fields, with nested results as dicts too."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {f.name: _plain(getattr(self, f.name)) for f in fields if not f.name.startswith("_")}


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return list(value) if isinstance(value, frozenset) else value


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
