"""The rows that a suite yields, as a table and as JSON."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """Our figure beside a reference: a peer's time, our time on plain input, or a limit.

    The ratio is a speed-up, `reference / ours`, that should reach `target`. With
    `is_cost` it is `ours / reference`, and should stay under it.
    """

    name: str
    ours: float | None = None
    reference: float | None = None
    against: str = ""
    target: float | None = None
    is_cost: bool = False
    unit: str = "ms"
    cut_short: bool = False
    failed: bool = False
    note: str = ""

    @property
    def ratio(self) -> float | None:
        if self.ours is None or not self.reference:
            return None
        return self.ours / self.reference if self.is_cost else self.reference / self.ours

    @property
    def margin(self) -> float:
        """Under 1 where the target is missed, and infinite where there is none."""
        if self.failed:
            return 0.0
        if self.ratio is None or self.target is None:
            return math.inf
        return self.target / max(self.ratio, 1e-9) if self.is_cost else self.ratio / self.target

    @property
    def verdict(self) -> str:
        if self.note or self.margin == math.inf:
            return self.note
        if self.margin >= 1:
            return "ok"
        return "undecided: the peer was cut short" if self.cut_short else f"MISS {self.margin:.0%}"


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def table(rows: list[Row], *, markdown: bool) -> str:
    ranked = sorted(rows, key=lambda row: (row.margin, -(row.ratio or 0) * row.is_cost))
    lines = [["call", "ours", "against", "reference", "ratio", "target", ""], *map(_cells, ranked)]
    if markdown:
        lines.insert(1, ["---", "---:", "---", "---:", "---:", "---:", "---"])
        text = ["| " + " | ".join(line) + " |" for line in lines]
    else:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        layout = "  ".join(f"{{:{side}{n}}}" for side, n in zip("<><>>><", widths, strict=True))
        text = [layout.format(*line).rstrip() for line in lines]
    margins = [row.margin for row in rows if row.margin < math.inf]
    return "\n".join([*text, "", f"{sum(m >= 1 for m in margins)} of {len(margins)} targets met"])


def _cells(row: Row) -> list[str]:
    over = "> " if row.cut_short else ""
    return [
        row.name,
        "" if row.ours is None else f"{figure(row.ours)} {row.unit}",
        row.against,
        "" if row.reference is None else f"{over}{figure(row.reference)} {row.unit}",
        "" if row.ratio is None else f"{over}{figure(row.ratio)}x",
        "" if row.target is None else f"{'<= ' if row.is_cost else ''}{row.target:g}x",
        row.verdict,
    ]


def with_progress(rows: Iterable[Row]) -> Iterator[Row]:
    """Name the last row on a terminal, since the table needs them all before it prints."""
    clear = "\r\x1b[K"
    for row in rows:
        if sys.stderr.isatty():
            print(clear + row.name, end="", file=sys.stderr, flush=True)
        yield row
    if sys.stderr.isatty():
        print(clear, end="", file=sys.stderr, flush=True)


def save(rows: list[Row], path: Path) -> None:
    path.write_text(json.dumps([asdict(row) for row in rows], indent=1) + "\n")


def load(path: Path) -> dict[str, Row]:
    return {fields["name"]: Row(**fields) for fields in json.loads(path.read_text())}
