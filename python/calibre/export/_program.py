"""The program that Rust lowers a map to, and the order in which its values are named."""

from __future__ import annotations

import functools
import importlib
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from calibre._errors import InputError
from calibre.calibrators._native import NativeCalibrator

#: Inputs, and indices, which a choice reads many times.
_ALWAYS_NAMED = "score", "range", "level", "search", "recode"


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this export needs the `{extra}` extra; run `pip install {module}`"
        ) from error


def names_of(columns: str | Sequence[str]) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(columns)
    if (
        not names
        or not all(isinstance(name, str) for name in names)
        or len(set(names)) < len(names)
    ):
        raise InputError(
            f"columns must be a name or a list of distinct names, got {columns!r}", "columns"
        )
    return names


class Program:
    """Operations by number, each with its kind and its arguments."""

    def __init__(
        self,
        calibrator: Any,
        form: Literal["columns", "sql", "tensors"],
        columns: list[str] | None = None,
        count: int | None = None,
    ) -> None:
        if not isinstance(calibrator, NativeCalibrator):
            raise TypeError(f"only calibre's own calibrators can be exported, got {calibrator!r}")
        model = calibrator._exported()
        if columns:
            calibrator._check_names(_Named(columns))
        self.n_columns = len(columns) if columns else count or model.n_columns
        lowered = model.lower(self.n_columns, form)
        self.extent = lowered["extent"]
        self.operations = [(one["op"], one["of"]) for one in lowered["operations"]]
        self.outputs: list[int] = lowered["outputs"]
        self.guards: list[tuple[int, float, float]] = lowered["guards"]
        # A fit keeps an infinite level as the largest float, which no engine would match to it.
        for kind, of in self.operations:
            if kind == "level" and {sys.float_info.max, -sys.float_info.max} & set(of[1]):
                raise InputError(f"the feature {of[0]!r} has an infinite level; fit on it as text")

    @property
    def roots(self) -> list[int]:
        return [*self.outputs, *(guard[0] for guard in self.guards)]

    def features(self) -> dict[str, list[Any] | None]:
        """Each feature that it reads, with its levels unless it is a number."""
        needed = (self.operations[node] for node in self.needed(self.roots))
        return {
            of[0]: of[1] if kind == "level" else None
            for kind, of in needed
            if kind in ("range", "level")
        }

    def operands(self, node: int) -> list[int]:
        kind, of = self.operations[node]
        match kind:
            case "score" | "scores" | "constant" | "constants" | "range" | "level":
                return []
            case "search" | "search_each" | "look_up_each" | "recode" | "interpolate":
                return [of[0]]
            case "entry" | "product":
                return [of[0]]
            case "choose":
                return [of[0], *dict.fromkeys(of[1])]
            case "reaches":
                return list(of[:2])
            case "trees":
                return list(of[0])
        return list(of)

    def constants(self, nodes: Sequence[int]) -> list[float] | None:
        """Their values, if all are constants."""
        operations = [self.operations[node] for node in nodes]
        return (
            [of for _, of in operations]
            if all(kind == "constant" for kind, _ in operations)
            else None
        )

    def needed(self, roots: Sequence[int]) -> list[int]:
        """The operations that these depend on, in order."""
        found = set(roots)
        for node in range(max(roots), -1, -1):
            if node in found:
                found.update(self.operands(node))
        return sorted(found)

    def stages(self, roots: Sequence[int]) -> list[list[int]]:
        """The values that are used more than once, in groups that each need only earlier ones."""
        nodes = self.needed(roots)
        uses = Counter([*roots, *(operand for node in nodes for operand in self.operands(node))])
        depths: dict[int, int] = {}
        stages: list[list[int]] = []
        for node in nodes:
            kind = self.operations[node][0]
            depths[node] = max((depths[operand] for operand in self.operands(node)), default=0)
            is_table = kind == "choose" and len(self.operands(node)) > 8
            is_searched = is_table or node in self._searched
            if kind != "constant" and (uses[node] > 1 or is_searched or kind in _ALWAYS_NAMED):
                if depths[node] == len(stages):
                    stages.append([])
                stages[depths[node]].append(node)
                depths[node] += 1
        return stages

    @functools.cached_property
    def _searched(self) -> set[int]:
        return {of[0] for kind, of in self.operations if kind in ("search", "interpolate")}


def is_text(levels: Sequence[Any] | None) -> bool:
    return any(isinstance(level, str) for level in levels or ())


def padded(tables: Sequence[Sequence[float]], filler: float, width: int = 0) -> NDArray[np.float64]:
    """Tables of different lengths as the rows of one."""
    rows = np.full((len(tables), max(width, *map(len, tables))), filler, float)
    for row, table in zip(rows, tables, strict=True):
        row[: len(table)] = table
    return rows


class _Named:
    """Column names, as a data frame has them."""

    columns: Sequence[str] = ()

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns
