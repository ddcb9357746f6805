"""Printing a program as SQL."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, Literal, overload

from calibre import _options
from calibre._errors import InputError, InputTypeError
from calibre.export._program import Program, is_text, names_of, require

Dialect = Literal["duckdb", "sqlite", "postgres", "spark", "bigquery", "snowflake"]

#: Past two classes, or with features, a longer expression names its shared values in stages.
_LONGEST_PLAIN = 100_000
#: These run a subquery that reads the outer row. The others reject it, or cannot stream it.
_TAKE_CORRELATED = "duckdb", "sqlite", "postgres"
#: Within what the engines take: characters of one expression, and columns of one SELECT.
_LONGEST, _MOST_COLUMNS = 1_000_000, 1600
#: Levels of brackets and CASE that SQLite parses, before version 3.46.
_SQLITE_DEPTH = 27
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
    """Six ways at a time, which keeps both the comparisons and the nesting few."""
    if not edges:
        return results[0]
    step = -(-len(results) // 6)
    starts = range(0, len(results), step)
    parts = [_search(value, edges[at : at + step - 1], results[at : at + step]) for at in starts]
    cases = (
        f"WHEN {value} < {edges[at - 1]} THEN {part}"
        for at, part in zip(starts[1:], parts, strict=False)
    )
    return f"CASE {' '.join(cases)} ELSE {parts[-1]} END"


def _parts_of(name: str) -> list[str]:
    """`t.score` is a qualified name. In double quotes it is one name with a dot."""
    if re.fullmatch(r'"[^"]*\.[^"]*"', name):
        return [name[1:-1]]
    return name.split(".") if re.fullmatch(r"[^\W\d][\w-]*(\.[^\W\d]\w*)+", name) else [name]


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
            return f"({int(fraction * 2**53)} / 4503599627370496.0 * POWER(2.0, {power - 1}))"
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

    def qualified(self, name: str) -> str:
        return ".".join(map(self.column, _parts_of(name)))

    def numeric(self, column: str) -> str:
        value = f"CAST({column} AS {self.double})"
        if self.dialect == "postgres":
            # A product that underflows would abort the whole query.
            return f"CASE WHEN ABS({value}) < 1e-300 THEN 0 ELSE {value} END"
        if self.dialect != "sqlite":
            return value
        return f"CASE WHEN TYPEOF({column}) IN ('real', 'integer') THEN {value} END"

    def is_missing(self, column: str) -> str:
        """Of a number."""
        value = f"CAST({column} AS {self.double})"
        is_nan = {"sqlite": "", "bigquery": f" OR IS_NAN({value})"}
        return f"{column} IS NULL" + is_nan.get(
            self.dialect, f" OR {value} = CAST('NaN' AS {self.double})"
        )

    def has_its_type(self, name: str, levels: list[Any] | None) -> str:
        """Numbers where the fit had text, or the reverse, are what `transform` refuses."""
        column = self.column(name)
        has_text = {
            "sqlite": f"TYPEOF({column}) IN ('text', 'blob')",
            "duckdb": (
                f"(STARTS_WITH(TYPEOF({column}), 'ENUM') OR STARTS_WITH(TYPEOF({column}), "
                "'VARCHAR'))"
            ),
            "spark": f"TYPEOF({column}) RLIKE '^(string|varchar|char)'",
            "postgres": f"JSONB_TYPEOF(TO_JSONB({column})) = 'string'",
        }.get(self.dialect)
        # PostgreSQL's JSON has NaN as a string, and the last two dialects check types themselves.
        if has_text is None or (self.dialect == "postgres" and not is_text(levels)):
            return "1 = 1"
        return f"({column} IS NULL OR {'' if is_text(levels) else 'NOT '}{has_text})"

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
        # A column's own collation may ignore case.
        exact = {
            "sqlite": f"{column} COLLATE BINARY",
            "duckdb": f'CAST({column} AS TEXT) COLLATE "C"',
            "postgres": f'CAST({column} AS TEXT) COLLATE "C"',
        }
        compared = exact.get(self.dialect, column) if is_text(levels) else column
        known = f"CASE {compared} {cases} ELSE {len(levels)} END" if cases else str(len(levels))
        if None not in levels:
            return known
        are_numbers = any(type(level) in (int, float) for level in levels)
        is_missing = self.is_missing(column) if are_numbers else f"{column} IS NULL"
        return f"CASE WHEN {is_missing} THEN {levels.index(None)} ELSE {known} END"

    def interpolate(self, value: str, x: list[float], y: list[float]) -> str:
        def piece(left: float, right: float, start: float, end: float) -> str:
            slope, way = (end - start) / (right - left), f"({value} - {self.number(left)})"
            if abs(slope) * max(abs(left), abs(right), 1e-3) < 1e4:
                # The shortest form, where it loses no digits that matter.
                line = f" + {value} * {self.number(float(f'{slope:.15g}'))}" * (slope != 0)
                return self.number(float(f"{start - slope * left:.15g}")) + line
            return (
                f"{self.number(start)} + {way} / {self.number(right - left)} * "
                f"{self.number(end - start)}"
            )

        pieces = [self.number(y[0]), *map(piece, x, x[1:], y, y[1:]), self.number(y[-1])]
        return _search(value, [self.number(knot) for knot in x], pieces)

    def recode(self, index: str, table: list[int]) -> str:
        runs = itertools.groupby(enumerate(table), key=lambda entry: entry[1] - entry[0])
        starts = [(next(run)[0], shift) for shift, run in runs]
        if len(set(table[63:])) == 1 and table[:63] == list(range(63)):
            return _search(index, ["63"], [index, str(table[-1])])
        return _search(
            index, [str(at) for at, _ in starts[1:]], [f"{index} + {shift}" for _, shift in starts]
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

    def is_fused(self, node: int) -> bool:
        """Whether a choice is by a search that has no name, and so is best made within that."""
        kind, of = self.program.operations[node]
        return bool(
            kind == "choose"
            and self.program.operations[of[0]][0] == "search"
            and self.texts.get(of[0]) != self.name(of[0])
            and len(of[1]) == len(self.program.operations[of[0]][1][1]) + 1
        )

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
                return self.numeric(self.qualified(self.columns[of]))
            case "interpolate":
                return self.interpolate(self.text(of[0]), **of[1])
            case "recode":
                return self.recode(self.text(of[0]), of[1])
            case "level":
                return self.level(*of)
            case "choose" if self.is_fused(node):
                value, edges = self.program.operations[of[0]][1]
                return _search(
                    self.text(value),
                    [self.number(edge, True) for edge in edges],
                    list(map(self.text, of[1])),
                )
            case "choose":
                return self.choose(self.text(of[0]), of[1])
            case "search" | "range":
                value = self.text(of[0]) if kind == "search" else self.numeric(self.column(of[0]))
                edges = [self.number(edge, exact=True) for edge in of[1]]
                found = _search(value, edges, list(map(str, range(len(edges) + 1))))
                if kind == "search":
                    return found
                missing = self.is_missing(self.column(of[0]))
                return f"CASE WHEN {missing} THEN {len(edges) + 1} ELSE {found} END"
        # SQLite allows few levels of brackets, so none is spent needlessly.
        loose = {"sum": ("multiply", "divide"), "subtract": ("multiply", "divide")}.get(
            kind, () if kind in _INFIX else _INFIX
        )
        parts = [
            text[1:-1]
            if (text := self.text(one))[0] == "(" and self.program.operations[one][0] in loose
            else text
            for one in of
        ]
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

    def is_valid(self, types: Sequence[str]) -> str:
        checks = [
            f"{self.text(node)} BETWEEN {self.number(low, True)} AND {self.number(high, True)}"
            for node, low, high in self.program.guards
        ]
        return _chained([*checks, *types], " AND ")

    def types(self) -> list[str]:
        return [self.has_its_type(*feature) for feature in self.program.features().items()]

    def plain(self, output: int) -> str | None:
        """One expression that repeats its shared values, unless that is too long."""
        is_binary = len(self.columns) <= 2 and not self.program.features()
        # SQLite's parser cannot nest trees within much else.
        self.texts, most = (
            {},
            _LONGEST if is_binary else 4000 if self.dialect == "sqlite" else _LONGEST_PLAIN,
        )
        for node in self.program.needed([output, *(guard[0] for guard in self.program.guards)]):
            kind, of = self.program.operations[node]
            repeats = (
                len(of[1]["x"])
                if kind == "interpolate"
                else len(of[1])
                if kind in ("search", "choose")
                else 1
            )
            operands = self.program.operands(of[0] if self.is_fused(node) else node)[
                : 1 if repeats > 1 else None
            ]
            if (
                repeats * max((len(self.texts[one]) for one in operands), default=0) > most
                or len(self.text(node)) > most
            ):
                return None
        text = f"CASE WHEN {self.is_valid(self.types())} THEN {self.text(output)} END"
        levels = ({")": -1, "END": -1}.get(mark, 1) for mark in re.findall(r"[()]|CASE|END", text))
        is_too_deep = self.dialect == "sqlite" and max(itertools.accumulate(levels)) > _SQLITE_DEPTH
        return None if is_too_deep else text

    def stages(self, outputs: list[int], carried: list[str]) -> list[list[str]]:
        """The columns of SELECTs that each read the one before. The last has the outputs alone."""
        roots = [*outputs, *(guard[0] for guard in self.program.guards)]
        stages, self.texts = self.program.stages(roots), {}
        # Inputs come first, so the first stage has them all.
        typed = (
            [f"CASE WHEN {_chained(types, ' AND ')} THEN 1 ELSE 0 END AS calibre_typed"]
            if (types := self.types())
            else []
        )
        selects: list[dict[str, str]] = []
        for stage in stages:
            selects.append({self.name(node): self.spelled(node) for node in stage})
            self.texts |= {node: self.name(node) for node in stage}
        is_valid = self.is_valid(["calibre_typed = 1"] * len(typed))
        selects.append({"calibre_valid": f"CASE WHEN {is_valid} THEN 1 ELSE 0 END"})
        results = [f"CASE WHEN calibre_valid = 1 THEN {self.text(node)} END" for node in outputs]
        if sum(map(len, stages)) > _MOST_COLUMNS:
            raise _too_large()
        first, *rest = (
            [f"{text} AS {name}" for name, text in select.items()] for select in selects
        )
        return [[*carried, *typed, *first], *(["*", *one] for one in rest), results]

    def name(self, node: int) -> str:
        return f"_c{node}"

    def common_tables(self, stages: list[list[str]], source: str) -> tuple[str, str]:
        """A WITH clause, and the name of its last table."""
        tables = []
        for number, columns in enumerate(stages):
            select = f"SELECT {', '.join(columns)}{source}{_FENCES.get(self.dialect, '')}"
            tables.append(f"calibre_stage_{number} AS ({select})")
            source = f" FROM calibre_stage_{number}"
        return f"WITH {', '.join(tables)}", f"calibre_stage_{len(stages) - 1}"

    def expression(self, output: int) -> str:
        if text := self.plain(output):
            return text
        if self.dialect not in _TAKE_CORRELATED:
            raise InputError(
                f"this calibrator is too large for one expression in {self.dialect}; pass "
                "table= to get a whole query"
            )
        *stages, (result,) = self.stages([output], [])
        tables, last = self.common_tables(stages, "")
        return f"({tables} SELECT {result} FROM {last})"

    def query(self, table: str) -> str:
        """The table's own row is carried through the stages, so that none reads an outer one."""
        names = [self.column("calibrated_" + _parts_of(name)[-1]) for name in self.columns]
        source, own = self.qualified(table), self.column(_parts_of(table)[-1])
        # One name for the table's row, since one of its columns may have the table's name.
        # A table may have its own column named rowid, which would hide SQLite's.
        row = {"sqlite": "_ROWID_", "spark": "STRUCT(*)", "snowflake": None}.get(
            self.dialect, "calibre_table"
        )
        self.columns = [
            f'"{last}"' if "." in (last := _parts_of(name)[-1]) else last for name in self.columns
        ]
        *stages, results = self.stages(
            self.program.outputs, [f"{row} AS calibre_row" if row else "*"]
        )
        outputs = ", ".join(f"{text} AS {name}" for text, name in zip(results, names, strict=True))
        if self.dialect == "sqlite":
            tables, last = self.common_tables(
                [*stages, ["calibre_row", outputs]], f" FROM {source}"
            )
            chosen = ", ".join(f"{last}.{name}" for name in names)
            return (
                f"{tables} SELECT {own}.*, {chosen} FROM {source} LEFT JOIN {last} "
                f"ON {last}.calibre_row = {own}._ROWID_"
            )
        text = f"{source} AS calibre_table"
        for number, columns in enumerate(stages):
            text = (
                f"(SELECT {', '.join(columns)} FROM {text}{_FENCES.get(self.dialect, '')}) AS "
                f"calibre_stage_{number}"
            )
        made = ", ".join(
            re.findall(
                r" AS (_c\d+|calibre_valid|calibre_typed)$",
                "\n".join(itertools.chain(*stages)),
                re.MULTILINE,
            )
        )
        kept = {"postgres": "(calibre_row).*", "snowflake": f"* EXCLUDE ({made})"}.get(
            self.dialect, "calibre_row.*"
        )
        return f"SELECT {kept}, {outputs} FROM {text}"


def _too_large() -> InputError:
    return InputError(
        f"this calibrator is too large for SQL: over {_LONGEST:,} characters or {_MOST_COLUMNS:,} "
        "shared values; use to_onnx or the saved file, or fit a simpler one"
    )


@overload
def to_sql(
    calibrator: Any, columns: str | Sequence[str], *, dialect: Dialect, table: str
) -> str: ...
@overload
def to_sql(calibrator: Any, columns: str, *, dialect: Dialect) -> str: ...
@overload
def to_sql(calibrator: Any, columns: Sequence[str], *, dialect: Dialect) -> list[str]: ...
def to_sql(
    calibrator: Any, columns: str | Sequence[str], *, dialect: Dialect, table: str | None = None
) -> str | list[str]:
    """Export a fitted calibrator to SQL. It needs `sqlglot`.

    A `SegmentCalibrator` also reads the columns named for its features.

    Parameters
    ----------
    columns
        The scores' names, which are quoted. `t.score` is a qualified name; put double quotes around
        one that has a dot of its own.
    table
        The table or view to read. In SQLite it must be a table with row ids.

    Returns
    -------
    str or list
        An expression for one column name, or a list of them for a list. With `table`, a whole
        query: that table's columns, and then ``calibrated_<name>`` for each score.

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
    printer = _Printer(
        Program(calibrator, "sql", [_parts_of(one)[-1] for one in names]), names, name
    )
    if not isinstance(table, str | None):
        raise InputTypeError(f"table must be a name, got {table!r}", "table")
    texts = (
        list(map(printer.expression, printer.program.outputs))
        if table is None
        else [printer.query(table)]
    )
    if max(map(len, texts)) > _LONGEST:
        raise _too_large()
    return texts[0] if isinstance(columns, str) or table is not None else texts
