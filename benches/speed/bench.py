"""One run's settings, and the comparison of a call with its peers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from worker import NotMeasuredError, Worker, describe

from speed.arrays import Arrays, Data
from speed.results import Row
from speed.timing import Call, best_peer_time, best_time


class Case(NamedTuple):
    name: str
    data: Data
    ours: Call
    peers: Sequence[Call] = ()
    target: float | None = None
    shows_size: bool = True


@dataclass(frozen=True)
class Bench:
    peers: Worker
    only: re.Pattern[str]
    seconds: float
    sizes: Sequence[int]
    max_rows: int | None
    earlier: dict[str, Row]

    def sized(self, data: Data) -> Data:
        return data._replace(rows=min(data.rows, self.max_rows or data.rows))

    def wants(self, name: str) -> bool:
        return bool(self.only.search(name))

    def time(self, name: str, call: Call, arrays: Arrays) -> Row:
        """Our time alone. A failure is a row too, so that it does not cost the whole run."""
        try:
            return Row(name, best_time(call, arrays, self.seconds).ms)
        except Exception as error:
            return Row(name, failed=True, note=f"FAILED {describe(error)}")

    def beside_peers(self, cases: Iterable[Case], *, limit: float) -> Iterator[Row]:
        """Each case against its fastest peer. A peer's call is stopped after `limit` seconds."""
        for case in cases:
            data = self.sized(case.data)
            name = f"{case.name}, {data}" if case.shows_size else case.name
            if self.wants(name):
                row = self.time(name, case.ours, data.arrays())
                if case.peers and not row.failed:
                    row = replace(row, target=case.target)
                    row = self._with_fastest(row, case.peers, data.arrays(), limit)
                yield row

    def _with_fastest(self, row: Row, peers: Sequence[Call], arrays: Arrays, limit: float) -> Row:
        old = self.earlier.get(row.name)
        if old and old.reference:
            return replace(
                row, reference=old.reference, against=old.against, cut_short=old.cut_short
            )
        times, reason = [], ""
        for peer in peers:
            try:
                time = self.peers.call(best_peer_time, peer, arrays, self.seconds, limit)
                times.append((time, peer.library))
            except NotMeasuredError as error:
                reason = str(error)
        if not times:
            return replace(row, against=peers[0].library, note=f"not measured: {reason}")
        time, library = min(times)
        return replace(row, reference=time.ms, against=library, cut_short=time.cut_short)
