"""Turns a result into plain facts that cross between processes, and compares them."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

#: The kind and the value of each part of a result, by its path.
Outcome = dict[str, tuple[str, Any]]


class Difference(NamedTuple):
    """`subject` is a name or a probe, `part` a path in its result, `sample` the input."""

    subject: str
    part: str
    sample: str
    detail: str


def evaluate(setup: str, expression: str, sample: dict[str, Any]) -> Outcome:
    names = dict(sample)
    try:
        exec(setup, names)
        return dict(_parts(eval(expression, names), ""))
    except Exception as error:
        family = next(t for t in type(error).__mro__ if t.__module__ == "builtins")
        return {"": (f"raises {family.__name__}", str(error)[:80])}


def _parts(value: Any, path: str) -> Iterator[tuple[str, tuple[str, Any]]]:
    if isinstance(value, Mapping):
        yield path, ("dict" if isinstance(value, dict) else "mapping", None)
        for key, item in value.items():
            yield from _parts(item, f"{path}[{key}]")
    elif dataclasses.is_dataclass(value):
        yield path, (type(value).__name__, None)
        for field in dataclasses.fields(value):
            if not field.name.startswith("_"):
                yield from _parts(getattr(value, field.name), f"{path}.{field.name}")
    elif isinstance(value, list | tuple):
        yield path, (f"{'list' if isinstance(value, list) else 'tuple'} of {len(value)}", None)
        for position, item in enumerate(value):
            yield from _parts(item, f"{path}[{position}]")
    else:
        yield path, _leaf(value)


def _leaf(value: Any) -> tuple[str, Any]:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} array {value.shape}", value
    if isinstance(value, bool | np.bool_):
        return "bool", bool(value)
    if isinstance(value, numbers.Real):
        return "int" if isinstance(value, numbers.Integral) else "float", value
    if isinstance(value, str | frozenset):
        return type(value).__name__, value
    return type(value).__name__, None


def differences(ours: Outcome, theirs: Outcome, tolerance: float) -> Iterator[tuple[str, str]]:
    """The path and a description of each difference. Ours may have more keys and fields."""
    unlike: list[str] = []
    for path, (kind, value) in theirs.items():
        if any(path.startswith(parent) for parent in unlike):
            continue
        our_kind, our_value = ours.get(path, ("missing", None))
        # A dict does all that a read-only mapping does.
        if our_kind != kind and (our_kind, kind) != ("dict", "mapping"):
            unlike.append(path)
            yield path, f"{_shown(our_kind, our_value)} against {_shown(kind, value)}"
        elif kind.startswith("raises") or value is None:
            continue
        elif isinstance(value, str | frozenset):
            if our_value != value:
                yield path, f"{our_value!r:.70} against {value!r:.70}"
        elif not np.allclose(our_value, value, rtol=1e-9, atol=tolerance, equal_nan=True):
            gap = np.max(np.abs(np.subtract(our_value, value, dtype=float)))
            yield path, f"off by {gap:.2g}" if np.ndim(value) else f"{our_value} against {value}"


def _shown(kind: str, value: Any) -> str:
    return f"{kind} ({value})" if kind.startswith("raises") else kind
