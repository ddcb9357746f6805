"""Printing a program as polars expressions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from calibre.export._program import Program, is_text, names_of, padded, require

_INFIX = {"subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}


_BOUNDS = {"max": "lower_bound", "min": "upper_bound"}


class _Printer:
    def __init__(self, program: Program, columns: list[str]) -> None:
        self.program, self.columns, self.pl = program, columns, require("polars", "polars")
        self.named: set[int] = set()

    def column(self, name: str) -> Any:
        # Polars would read these as patterns.
        is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
        return self.pl.col(f"^{self.pl.escape_regex(name)}$" if is_pattern else name)

    def number(self, name: str) -> Any:
        return self.column(name).cast(self.pl.Float64, strict=False).fill_nan(None)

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
            column, keys = self.number(name), list(map(float, known))  # type: ignore[arg-type]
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
            case "recode":
                return self.lookup(self.value(of[0]), of[1], pl.Int64)
            case "range":
                number = self.number(of[0])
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
            if kind == "sum" and len(parts) < 40:
                return functools.reduce(operator.add, parts)
            if len(parts) == 2 and (bound := self.program.constants(of[1:])):
                return parts[0].clip(**{_BOUNDS[kind]: bound[0]})
            return horizontal[kind](part.alias(str(place)) for place, part in enumerate(parts))
        return {"exp": pl.Expr.exp, "ln": pl.Expr.log, "sqrt": pl.Expr.sqrt}[kind](parts[0])

    def expressions(self) -> list[Any]:
        """Shared values are the fields of a struct, so that none is computed twice."""
        pl, guards = self.pl, self.program.guards
        state: Any = None
        for stage in self.program.stages(self.program.roots):
            fields = [self.spelled(node).alias(str(node)) for node in stage]
            state = pl.struct(fields) if state is None else state.struct.with_fields(fields)
            self.named.update(stage)
        checks = [self.is_within(*guard) for guard in guards]
        is_valid = pl.all_horizontal(one.alias(str(place)) for place, one in enumerate(checks))
        state = state.struct.with_fields(is_valid.alias("valid"))
        results = [
            pl.when(pl.field("valid")).then(self.value(node)).alias(f"out{place}")
            for place, node in enumerate(self.program.outputs)
        ]
        state, features = state.struct.with_fields(results), self.program.features()
        outputs = self.split([state.struct.field(f"out{place}") for place in range(len(results))])
        if typed := [self.has_its_type(*feature) for feature in features.items()]:
            outputs = [pl.when(functools.reduce(operator.and_, typed)).then(one) for one in outputs]
        return [one.alias(name) for one, name in zip(outputs, self.columns, strict=True)]

    def is_within(self, node: int, low: float, high: float) -> Any:
        return self.value(node).is_between(low, high)

    def split(self, outputs: list[Any]) -> list[Any]:
        return outputs

    def has_its_type(self, name: str, levels: list[Any] | None) -> Any:
        """Numbers where the fit had text, or the reverse, are what `transform` refuses."""
        column, selectors = self.column(name), self.pl.selectors
        text = selectors.string() | selectors.categorical() | selectors.enum()
        has_text = self.pl.dtype_of(column).matches(text)
        return column.is_null() | (has_text if is_text(levels) else ~has_text)


class _ListPrinter(_Printer):
    """Keeps the classes in a list, since polars plans a column for each far too slowly."""

    def __init__(self, program: Program, columns: list[str]) -> None:
        super().__init__(program, columns)
        self.lists: set[int] = set()
        for node in program.needed(program.roots):
            kind = program.operations[node][0]
            has_list = kind in ("scores", "constants", "stack") or self.lists & set(
                program.operands(node)
            )
            if has_list and kind not in ("row_sum", "row_max", "entry"):
                self.lists.add(node)

    def is_within(self, node: int, low: float, high: float) -> Any:
        if node not in self.lists:
            return super().is_within(node, low, high)
        return (
            self.value(node)
            .list.eval(self.pl.element().is_between(low, high).fill_null(False))
            .list.all()
        )

    def split(self, outputs: list[Any]) -> list[Any]:
        return [outputs[0].list.get(place, null_on_oob=True) for place in range(len(self.columns))]

    def spelled(self, node: int) -> Any:
        pl, (kind, of), each = self.pl, self.program.operations[node], self.pl.element()
        if node not in self.lists and kind not in ("row_sum", "row_max", "entry"):
            return super().spelled(node)
        given = [
            self.value(one)
            for one in self.program.operands(node)[: 1 if kind == "choose" else None]
        ]
        classes, vector = range(len(self.columns)), pl.List(pl.Float64)

        def at_most(left: Any, right: Any) -> Any:
            return (left - right).list.eval((each <= 0).cast(pl.Float64))

        match kind:
            case "scores":
                return pl.concat_list(self.column(name).cast(pl.Float64) for name in self.columns)
            case "constants":
                return pl.lit(of, vector)
            case "stack":
                return pl.concat_list(given)
            case "entry":
                return given[0].list.get(of[1])
            case "row_sum" | "row_max":
                return given[0].list.sum() if kind == "row_sum" else given[0].list.max()
            case "product":
                rows = (of[1][k * len(classes) :][: len(classes)] for k in classes)
                return pl.concat_list((given[0] * pl.lit(row, vector)).list.sum() for row in rows)
            case "reaches":
                return at_most(given[0].list.sort(descending=True).list.get(of[2]), given[1])
            case "sum_at_least":
                return pl.concat_list(
                    (at_most(given[0].list.get(k), given[0]) * given[1]).list.sum() for k in classes
                )
            case "search":
                return given[0].list.eval(self.search(each, of[1]))
            case "search_each":
                return pl.concat_list(self.search(given[0].list.get(k), of[1][k]) for k in classes)
            case "choose":
                return given[0].list.eval(
                    self.lookup(each, self.program.constants(of[1]) or [], pl.Float64)
                )
            case "look_up_each":
                table = padded(of[1], 0)
                places = given[0] + pl.lit([k * table.shape[1] for k in classes], pl.List(pl.Int64))
                return places.list.eval(self.lookup(each, table.ravel().tolist(), pl.Float64))
            case "exp" | "ln" | "sqrt":
                return given[0].list.eval(getattr(each, kind.replace("ln", "log"))())
            case "max" | "min" if bound := self.program.constants(of[1:]):
                return given[0].list.eval(each.clip(**{_BOUNDS[kind]: bound[0]}))
            case "max" | "min":
                given = [*given, *(given[::-1] if kind == "max" else given)]
            case "sum" | "subtract" | "multiply" | "divide":
                return functools.reduce(_INFIX.get(kind, operator.add), given)
        # Lists have no entrywise choice, but every value is finite, so a product with 0 or 1 is
        # exact.
        if kind == "if_at_most" and (bound := self.program.constants(of[1:3])) and of[0] == of[3]:
            return given[0].list.eval(pl.when(each <= bound[0]).then(bound[1]).otherwise(each))
        is_first = at_most(*given[:2])
        return is_first * given[2] + (1 - is_first) * given[3]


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
    program = Program(calibrator, "tensors", names)
    if len(names) > 2 and not program.features():
        expressions = _ListPrinter(program, names).expressions()
    else:
        expressions = _Printer(Program(calibrator, "columns", names), names).expressions()
    return expressions[0] if isinstance(columns, str) else expressions
