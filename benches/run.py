"""Time calibre beside its peers. The rows furthest from their targets come first."""

from __future__ import annotations

import argparse
import re
import warnings
from pathlib import Path

from speed import calls, inputs, results, scaling, service, situations, targets
from speed.bench import Bench
from worker import Worker, peers_python

SUITES = {
    "targets": targets.run,
    "calls": calls.run,
    "inputs": inputs.run,
    "situations": situations.run,
    "scaling": scaling.run,
    "service": service.run,
}


def count(text: str) -> int:
    return int(float(text))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, default="targets")
    add("--only", metavar="REGEX", type=re.compile, default="", help="run the rows that match")
    add(
        "--sizes",
        metavar="ROWS",
        type=count,
        nargs="+",
        default=calls.SIZES,
        help="for calls and situations",
    )
    add("--max-rows", metavar="ROWS", type=count, help="shrink the inputs, to check that all runs")
    add("--seconds", type=float, default=0.3, help="how long to repeat each call (default 0.3)")
    add("--reuse-peers", metavar="PATH", type=Path, help="take the peers' times from this JSON")
    add("--json", metavar="PATH", type=Path, help="save the rows")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--chart", metavar="PATH", type=Path, help="draw the speed-ups over the peers")
    return parser.parse_args()


def main() -> None:
    options = arguments()
    warnings.simplefilter("ignore")
    with Worker(peers_python()) as peers:
        bench = Bench(
            peers=peers,
            only=options.only,
            seconds=options.seconds,
            sizes=options.sizes,
            max_rows=options.max_rows,
            earlier=results.load(options.reuse_peers) if options.reuse_peers else {},
        )
        rows = list(results.with_progress(SUITES[options.suite](bench)))
    print(results.table(rows, markdown=options.markdown))
    if options.json:
        results.save(rows, options.json)
    if options.chart:
        from speed import chart

        chart.draw(rows, options.chart)
    if any(row.failed for row in rows):
        raise SystemExit("some of our calls failed")


if __name__ == "__main__":
    main()
