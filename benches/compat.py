"""Compare names, signatures and results with PyPI's calibre 0.14.

It fails on any difference that docs/switching.md does not list.
"""

from __future__ import annotations

import argparse
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator

from comparison import accuracy, interface, probes
from comparison.listed import LISTED
from comparison.outcomes import Difference
from worker import ROOT, NotMeasuredError, Worker, peers_python

PAGE = ROOT / "docs" / "switching.md"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", metavar="REGEX", type=re.compile, default="", help="run the checks that match")
    add("--seeds", type=int, default=3, help="of each shape and size, for the spline's log loss")
    add("--verbose", action="store_true", help="show the listed differences too")
    return parser.parse_args()


def find(peers: Worker, only: re.Pattern[str], seeds: int) -> Iterator[Difference]:
    if only.search("interface"):
        yield from interface.compare(peers)
    yield from probes.compare(peers, only)
    if only.search("relplot"):
        yield from accuracy.smooth_ece(peers)
    if only.search("held-out"):
        yield from accuracy.spline(peers, seeds)


def show(differences: list[Difference]) -> None:
    groups = defaultdict(list)
    for difference in differences:
        groups[difference.subject, re.sub(r"\[\d+\]", "[i]", difference.part)].append(difference)
    for (subject, part), group in groups.items():
        inputs = list(dict.fromkeys(difference.sample for difference in group))
        where = f" on {', '.join(inputs[:4])}" if inputs[0] else ""
        more = f" and {len(inputs) - 4} more" if len(inputs) > 4 else ""
        print(f"  {subject}{part}{where}{more}: {group[0].detail}")


def main() -> None:
    options = arguments()
    warnings.simplefilter("ignore")
    os.environ["MPLBACKEND"] = "agg"
    # The inputs are small, and the peer's thread pools only slow it down.
    os.environ["OMP_NUM_THREADS"] = "1"
    try:
        with Worker(peers_python()) as peers:
            found = list(find(peers, options.only, options.seeds))
    except NotMeasuredError as error:
        raise SystemExit(f"not measured: {error}") from None

    page = PAGE.read_text()
    rules = [rule for rule in LISTED if f"**{rule.entry}" in page]
    entries = [next((rule.entry for rule in rules if rule.covers(d)), None) for d in found]
    for entry, times in Counter(filter(None, entries)).items():
        print(f"Listed: {entry} ({times})")
        if options.verbose:
            show([d for d, own in zip(found, entries, strict=True) if own == entry])
    unlisted = [d for d, entry in zip(found, entries, strict=True) if entry is None]
    if unlisted:
        print("Not listed (ours against 0.14's):")
        show(unlisted)
        raise SystemExit(1)
    print("Every difference is listed.")


if __name__ == "__main__":
    main()
