"""Printing a program as polars expressions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from calibre.export._program import Program, names_of, require

_INFIX = {"subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}


class _Printer:
    def __init__(self, program: Program, columns: list[str]) -> None:
        self.program, self.columns, self.pl = program, columns, require("polars", "polars")
        self.named: set[int] = set()

    def column(self, name: str) -> Any:
        # Polars would read these as patterns.
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return self.pl.col(f"^{self.pl.escape_regex(name)}$" if is_pattern else name)

    def lookup(self, index: Any, values: Sequence[Any], dtype: Any) -> Any:
        return index.replace_strict(
            range(len(values)), values, default=values[-1], return_dtype=dtype
        )

    def search(self, value: Any, edges: Sequence[float]) -> Any:
        pl = self.pl
        if not edges:
            return value.is_null().cast(pl.Int64) * 0
        return (
            pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(value, "right").cast(pl.Int64)
        )

    def level(self, name: str, levels: Sequence[Any]) -> Any:
        pl, known = self.pl, {level: code for code, level in enumerate(levels) if level is not None}
        column, missing = self.column(name), levels.index(None) if None in levels else len(levels)
        if any(isinstance(level, str) for level in known):
            column, keys = column.cast(pl.String), list(map(str, known))
        elif all(type(level) is int for level in known) and max(map(abs, known), default=0) > 2**53:
            # A float cannot tell these apart.
            column = pl.when(column.cast(pl.Float64).is_not_nan()).then(column)
            keys = list(known)
        elif not known:
            keys = []
        else:
            column, keys = column.cast(pl.Float64).fill_nan(None), list(map(float, known))  # type: ignore[arg-type]
        codes = (
            column.replace_strict(
                keys, list(known.values()), default=len(levels), return_dtype=pl.Int64
            )
            if known
            else len(levels)
        )
        return pl.when(column.is_null()).then(missing).otherwise(codes).cast(pl.Int64)

    def value(self, node: int) -> Any:
        return self.pl.field(str(node)) if node in self.named else self.spelled(node)

    def spelled(self, node: int) -> Any:
        pl, (kind, of) = self.pl, self.program.operations[node]
        match kind:
            case "constant":
                return pl.lit(of, pl.Float64)
            case "score":
                return self.column(self.columns[of]).cast(pl.Float64)
            case "level":
                return self.level(*of)
            case "search":
                return self.search(self.value(of[0]), of[1])
            case "range":
                number = self.column(of[0]).cast(pl.Float64).fill_nan(None)
                return (
                    pl.when(number.is_null())
                    .then(len(of[1]) + 1)
                    .otherwise(self.search(number, of[1]))
                )
            case "choose" if len(set(of[1])) > 3 and (values := self.program.constants(of[1])):
                return self.lookup(self.value(of[0]), values, pl.Float64)
            case "choose":
                *others, last = dict.fromkeys(of[1])
                chosen = self.value(last)
                for option in others:
                    codes = [code for code, one in enumerate(of[1]) if one == option]
                    chosen = (
                        pl.when(self.value(of[0]).is_in(codes))
                        .then(self.value(option))
                        .otherwise(chosen)
                    )
                return chosen
        parts = list(map(self.value, of))
        if kind == "if_at_most":
            return pl.when(parts[0] <= parts[1]).then(parts[2]).otherwise(parts[3])
        if kind in _INFIX:
            return functools.reduce(_INFIX[kind], parts)
        horizontal = {"sum": pl.sum_horizontal, "max": pl.max_horizontal, "min": pl.min_horizontal}
        if kind in horizontal:
            return horizontal[kind](part.alias(str(place)) for place, part in enumerate(parts))
        return {"exp": pl.Expr.exp, "ln": pl.Expr.log, "sqrt": pl.Expr.sqrt}[kind](parts[0])

    def expressions(self) -> list[Any]:
        """Shared values are the fields of a struct, so that none is computed twice."""
        pl, guards, state = self.pl, self.program.guards, None
        for stage in self.program.stages([*self.program.outputs, *(guard[0] for guard in guards)]):
            fields = [self.spelled(node).alias(str(node)) for node in stage]
            state = pl.struct(fields) if state is None else state.struct.with_fields(fields)
            self.named.update(stage)
        is_valid = pl.all_horizontal(
            self.value(node).is_between(low, high).alias(str(place))
            for place, (node, low, high) in enumerate(guards)
        )
        results = [
            pl.when(is_valid).then(self.value(node)).alias(f"out{place}")
            for place, node in enumerate(self.program.outputs)
        ]
        state = pl.struct(results) if state is None else state.struct.with_fields(results)
        return [
            state.struct.field(f"out{place}").alias(name) for place, name in enumerate(self.columns)
        ]


def to_polars(calibrator: Any, columns: str | Sequence[str]) -> Any:
    """Export a fitted calibrator to polars, with no Python, for lazy and streaming queries too.

    Returns
    -------
    polars.Expr or list
        An expression for one column name, or a list of them for a list. Each has its column's name.

    Examples
    --------
    >>> import polars as pl
    >>> from calibre import IsotonicCalibrator
    >>> expression = to_polars(IsotonicCalibrator().fit([1, 3], [0, 1]), "score")
    >>> pl.DataFrame({"score": [2, None]}).select(expression)["score"].to_list()
    [0.5, None]
    """
    names = names_of(columns)
    expressions = _Printer(Program(calibrator, names), names).expressions()
    return expressions[0] if isinstance(columns, str) else expressions
