"""Printing a program as SQL."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, overload

from calibre import _options
from calibre._errors import InputError
from calibre.export._program import Program, names_of, require

Dialect = Literal["duckdb", "sqlite", "postgres", "spark", "bigquery", "snowflake"]

#: An expression longer than this names its shared values in a subquery, and repeats none.
_LONGEST_PLAIN = 100_000
#: Within what the engines take: characters of one expression, and columns of one SELECT.
_LONGEST, _MOST_COLUMNS = 1_000_000, 1600
#: What keeps a planner from pasting a named value into each of its uses.
_FENCES = {"postgres": " OFFSET 0", "sqlite": " LIMIT -1 OFFSET 0"}
_INFIX = {"sum": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def _chained(parts: Sequence[str], joint: str, function: str = "") -> str:
    """Joins in runs, since engines limit both the length of a chain and the depth of brackets."""
    runs = [
        f"{function}({joint.join(parts[at : at + 40])})"
        if len(parts[at : at + 2]) > 1
        else parts[at]
        for at in range(0, len(parts), 40)
    ]
    return runs[0] if len(runs) == 1 else _chained(runs, joint, function)


def _search(value: str, edges: Sequence[str], results: Sequence[str]) -> str:
    if not edges:
        return results[0]
    half = len(edges) // 2
    below, above = (
        _search(value, edges[:half], results[: half + 1]),
        _search(value, edges[half + 1 :], results[half + 1 :]),
    )
    return f"CASE WHEN {value} < {edges[half]} THEN {below} ELSE {above} END"


class _Printer:
    def __init__(self, program: Program, columns: list[str], dialect: str) -> None:
        self.program, self.columns, self.dialect = program, columns, dialect
        self.sqlglot = require("sqlglot", "sql").exp
        self.double = self.sqlglot.DataType.build("double").sql(dialect)
        self.texts: dict[int, str] = {}

    def number(self, value: float, exact: bool = False) -> str:
        if self.dialect == "sqlite" and exact and value != float(f"{value:.6g}"):
            # SQLite may read a long decimal as its neighbour, which would move an edge.
            fraction, power = math.frexp(value)
            return f"({int(fraction * 2**53)} / 9007199254740992.0 * POWER(2.0, {power}))"
        text = repr(value) if "e" in repr(value) else f"{value!r}e0"
        return (
            f"'{value!r}'::float8"
            if self.dialect == "postgres"
            else f"({text})"
            if text[0] == "-"
            else text
        )

    def column(self, name: str) -> str:
        if "\0" in name:
            raise InputError(f"the name {name!r} holds a null character, which SQL cannot")
        quoted: str = self.sqlglot.to_identifier(name, quoted=True).sql(self.dialect)
        # SQLite reads a double-quoted name that it cannot find as a string, and then as 0.
        return "`" + name.replace("`", "``") + "`" if self.dialect == "sqlite" else quoted

    def numeric(self, name: str) -> str:
        value = f"CAST({self.column(name)} AS {self.double})"
        if self.dialect != "sqlite":
            return value
        return f"CASE WHEN TYPEOF({self.column(name)}) IN ('real', 'integer') THEN {value} END"

    def level(self, name: str, levels: Sequence[Any]) -> str:
        column = self.column(name)
        if any(isinstance(level, str) and "\0" in level for level in levels):
            raise InputError(f"the feature {name!r} holds a null character, which SQL cannot")
        literals = {
            code: self.sqlglot.convert(level).sql(self.dialect) for code, level in enumerate(levels)
        }
        cases = " ".join(
            f"WHEN {text} THEN {code}"
            for code, text in literals.items()
            if levels[code] is not None
        )
        known = f"CASE {column} {cases} ELSE {len(levels)} END" if cases else str(len(levels))
        return (
            f"CASE WHEN {column} IS NULL THEN {levels.index(None)} ELSE {known} END"
            if None in levels
            else known
        )

    def choose(self, index: str, options: Sequence[int]) -> str:
        starts = [
            0,
            *itertools.accumulate(len(list(run)) for _, run in itertools.groupby(options)),
        ][:-1]
        distinct, table = list(dict.fromkeys(options)), self.program.constants(options)
        if table and len(distinct) > 8 and self.dialect in ("duckdb", "postgres"):
            entries = ",".join(map(repr, table))
            array = f"'{{{entries}}}'" if self.dialect == "postgres" else f"'[{entries}]'"
            return f"(CAST({array} AS {self.double}[]))[{index} + 1]"
        if len(distinct) == len(starts) or (table and len(distinct) > 3):
            return _search(
                index, list(map(str, starts[1:])), [self.text(options[at]) for at in starts]
            )
        distinct.sort(key=options.count)
        cases = (
            f"WHEN {index} IN "
            f"({', '.join(str(at) for at, one in enumerate(options) if one == node)}) THEN "
            f"{self.text(node)}"
            for node in distinct[:-1]
        )
        return f"CASE {' '.join(cases)} ELSE {self.text(distinct[-1])} END"

    def text(self, node: int) -> str:
        if node not in self.texts:
            self.texts[node] = self.spelled(node)
        return self.texts[node]

    def spelled(self, node: int) -> str:
        kind, of = self.program.operations[node]
        match kind:
            case "constant":
                return self.number(of)
            case "score":
                return self.numeric(self.columns[of])
            case "level":
                return self.level(*of)
            case "choose":
                return self.choose(self.text(of[0]), of[1])
            case "search" | "range":
                value = self.text(of[0]) if kind == "search" else self.numeric(of[0])
                edges = [self.number(edge, exact=True) for edge in of[1]]
                found = _search(value, edges, list(map(str, range(len(edges) + 1))))
                is_nan = (
                    ""
                    if self.dialect == "sqlite"
                    else f" OR {value} = CAST('NaN' AS {self.double})"
                )
                is_nan = f" OR IS_NAN({value})" if self.dialect == "bigquery" else is_nan
                missing = (
                    f"CASE WHEN {value} IS NULL{is_nan} THEN {len(edges) + 1} ELSE {found} END"
                )
                return found if kind == "search" else missing
        parts = list(map(self.text, of))
        if kind in _INFIX:
            return _chained(parts, f" {_INFIX[kind]} ")
        if kind == "if_at_most":
            return "CASE WHEN {} <= {} THEN {} ELSE {} END".format(*parts)
        name = (
            kind
            if self.dialect == "sqlite"
            else {"max": "greatest", "min": "least"}.get(kind, kind)
        )
        return (
            _chained(parts, ", ", name.upper())
            if kind in ("max", "min")
            else f"{name.upper()}({parts[0]})"
        )

    def guarded(self, output: int) -> str:
        checks = [
            f"{self.text(node)} BETWEEN {self.number(low, True)} AND {self.number(high, True)}"
            for node, low, high in self.program.guards
        ]
        return f"CASE WHEN {_chained(checks, ' AND ')} THEN {self.text(output)} END"

    def expression(self, output: int) -> str:
        roots = [output, *(guard[0] for guard in self.program.guards)]
        # SQLite's parser cannot nest a long search inside much else.
        self.texts, most = {}, 4000 if self.dialect == "sqlite" else _LONGEST_PLAIN
        for node in self.program.needed(roots):
            kind, of = self.program.operations[node]
            repeats = len(of[1]) if kind in ("search", "choose") else 1
            longest = max(
                (
                    len(self.texts[one])
                    for one in self.program.operands(node)[: 1 if repeats > 1 else None]
                ),
                default=0,
            )
            if repeats * longest > most or len(self.text(node)) > most:
                return self.staged(output, roots)
        return self.guarded(output)

    def staged(self, output: int, roots: list[int]) -> str:
        self.texts, selects, stages = {}, [], self.program.stages(roots)
        for number, stage in enumerate(stages):
            new = [f"{self.spelled(node)} AS calibre_{node}" for node in stage]
            self.texts |= {node: f"calibre_{node}" for node in stage}
            columns = (
                ", ".join(["*", *new]) + f" FROM calibre_stage_{number - 1}"
                if number
                else ", ".join(new)
            )
            selects.append(
                f"calibre_stage_{number} AS (SELECT {columns}{_FENCES.get(self.dialect, '')})"
            )
        result = f"MAX({self.guarded(output)})" if self.dialect == "spark" else self.guarded(output)
        text = f"(WITH {', '.join(selects)} SELECT {result} FROM calibre_stage_{len(stages) - 1})"
        if len(text) > _LONGEST or sum(map(len, stages)) > _MOST_COLUMNS:
            raise InputError(
                f"this calibrator is too large for SQL: over {_LONGEST:,} characters or "
                f"{_MOST_COLUMNS:,} "
                "shared values a column; use to_onnx or the saved file, or fit a simpler one"
            )
        return text


@overload
def to_sql(calibrator: Any, columns: str, *, dialect: Dialect) -> str: ...
@overload
def to_sql(calibrator: Any, columns: Sequence[str], *, dialect: Dialect) -> list[str]: ...
def to_sql(calibrator: Any, columns: str | Sequence[str], *, dialect: Dialect) -> str | list[str]:
    """Export a fitted calibrator to SQL. It needs `sqlglot`.

    Names are quoted as they are. A `SegmentCalibrator` also reads the columns named for its
    features.

    Returns
    -------
    str or list
        An expression for one column name, or a list of them for a list.

    Examples
    --------
    >>> import sqlite3
    >>> from calibre import IsotonicCalibrator
    >>> sql = to_sql(IsotonicCalibrator().fit([1, 3], [0, 1]), "score", dialect="sqlite")
    >>> sqlite3.connect(":memory:").execute(f"SELECT {sql} FROM (SELECT 2 AS score)").fetchone()
    (0.5,)
    """
    spelled = "postgres" if dialect == "postgresql" else dialect  # type: ignore[comparison-overlap]
    name = _options.choice(
        spelled, "dialect", "duckdb", "sqlite", "postgres", "spark", "bigquery", "snowflake"
    )
    names = names_of(columns)
    printer = _Printer(Program(calibrator, names), names, name)
    expressions = list(map(printer.expression, printer.program.outputs))
    return expressions[0] if isinstance(columns, str) else expressions
