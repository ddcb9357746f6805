"""Held-out log loss of our calibrators beside the peers', on real and on fitted models.

A method's excess on a row is `(its loss - best) / max(best, 0.1)`, where `best` is the
least loss of any peer there, leaving the scores alone included.
"""

from __future__ import annotations

import argparse
import csv
import json
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import quality_classifier
import quality_models
import quality_segments
import quality_tables
import quality_tails
import real_data
from quality_methods import OURS, PEERS, Floats, Labels, held_out_loss
from worker import NotMeasuredError, Worker, describe, peers_python

SEEDS = 3
RECORDED = real_data.DIRECTORY / "peer_log_loss.csv"
SIZE_BANDS = {
    "30-100": (0, 100),
    "200-300": (101, 300),
    "900-1000": (301, 1000),
    "5000": (1001, 5000),
}
#: The kinds of model that played no part in setting the second stage or the blend.
KEPT_OUT = "/mlp", "/knn"
TWINS = {"vector": "probmetrics svs", "matrix": "probmetrics sms"}


@dataclass(frozen=True)
class Row:
    """The loss of each method that ran, on one model's scores at one size."""

    name: str
    fit_rows: int
    classes: int
    has_zeros: bool
    losses: dict[str, float]

    def excess(self, method: str) -> float:
        best = min(loss for name, loss in self.losses.items() if name in PEERS)
        return (self.losses[method] - best) / max(best, 0.1)


class Scorer:
    def __init__(self, peers: Worker, earlier: list[Row]) -> None:
        self.peers = peers
        self.earlier = {(row.name, row.fit_rows): row.losses for row in earlier}
        self.failures: dict[str, str] = {}

    def row(self, name: str, p: Floats, y: Labels, fit_rows: int, methods: Iterable[str]) -> Row:
        losses, earlier = {}, self.earlier.get((name, fit_rows), {})
        if "auto" in earlier:
            losses["earlier auto"] = earlier["auto"]
        for method in methods:
            arguments = method, p, y, fit_rows, SEEDS
            try:
                if method in OURS or method == "uncalibrated":
                    loss = held_out_loss(*arguments)
                elif method in earlier:
                    loss = earlier[method]
                else:
                    loss = self.peers.call(held_out_loss, *arguments)
            except (NotMeasuredError, ValueError) as error:
                reason = str(error) if isinstance(error, NotMeasuredError) else describe(error)
                self.failures.setdefault(method, f"{name}, {fit_rows} rows: {reason}")
                continue
            if math.isfinite(loss):
                losses[method] = loss
        # Under 2**-52 a probability is as good as zero to a library that clips there.
        return Row(name, fit_rows, p.shape[1], bool(p.min() < 2**-52), losses)


def real_rows(scorer: Scorer) -> Iterator[Row]:
    with RECORDED.open() as file:
        for record in csv.DictReader(file):
            name, fit_rows = record.pop("data"), int(record.pop("n_fit"))
            unrecorded = [peer for peer in PEERS if peer not in record]
            row = scorer.row(name, *real_data.load(name), fit_rows, [*OURS, *unrecorded])
            row.losses.update({peer: float(loss) for peer, loss in record.items()})
            yield row


def model_rows(scorer: Scorer) -> Iterator[Row]:
    for case in quality_models.cases():
        for fit_rows in case.fit_sizes:
            yield scorer.row(case.name, case.probabilities, case.labels, fit_rows, OURS | PEERS)


def twin_rows(scorer: Scorer, real: list[Row]) -> Iterator[Row]:
    for row in real:
        if not row.has_zeros:
            methods = [*TWINS, *TWINS.values()]
            yield scorer.row(row.name, *real_data.load(row.name), row.fit_rows, methods)


def print_table(title: str, header: list[str], lines: Iterable[list[str]]) -> None:
    print(f"\n## {title}\n")
    for line in [header, ["---"] + ["---:"] * (len(header) - 1), *lines]:
        print("| " + " | ".join(line) + " |")


def percent(values: list[float], summary: Callable[[list[float]], float]) -> str:
    return f"{100 * summary(values):.1f}" if values else "not measured"


def excesses(rows: Iterable[Row], method: str) -> list[float]:
    return [row.excess(method) for row in rows if method in row.losses]


def print_overall(title: str, rows: list[Row]) -> None:
    found = {method: excesses(rows, method) for method in OURS | PEERS}
    ranked = sorted(found, key=lambda method: np.mean(found[method] or [math.inf]))
    lines = (
        [m, *(percent(found[m], f) for f in (np.mean, np.median, max)), str(len(found[m]))]
        for m in ranked
    )
    print_table(f"{title}: excess in %", ["method", "mean", "median", "worst", "rows"], lines)
    worst = sorted(rows, key=lambda row: -row.excess("auto"))[:3]
    named = (f"{row.name} at {row.fit_rows} ({row.excess('auto'):.2%})" for row in worst)
    print(f"\nAuto: mean {np.mean(found['auto']):.2%}; worst on {', '.join(named)}.")


def print_groups(title: str, groups: dict[str, list[Row]]) -> None:
    lines = (
        [method, *(percent(excesses(rows, method), np.mean) for rows in groups.values())]
        for method in [*OURS, "uncalibrated", "probmetrics default"]
    )
    print_table(f"{title}: mean excess in %", ["method", *groups], lines)


def print_changes(title: str, changes: Iterable[tuple[str, list[float]]]) -> None:
    lines = (
        [name, *(f"{f(found):+.2%}" for f in (np.mean, min, max)), str(len(found))]
        for name, found in changes
    )
    print_table(title, ["set", "mean", "best", "worst", "cases"], lines)


def changes_since(rows: list[Row]) -> Iterator[tuple[str, list[float]]]:
    for title, is_binary in ("two classes", True), ("more classes", False):
        own = (row.losses for row in rows if (row.classes == 2) == is_binary)
        yield title, [losses["auto"] / losses["earlier auto"] - 1 for losses in own]


def print_breakdowns(rows: list[Row]) -> None:
    kinds: dict[str, list[Row]] = {}
    for row in rows:
        kinds.setdefault(row.name.partition("/")[2], []).append(row)
    print_groups("By kind of model", kinds)
    for title, is_binary in ("Two classes", True), ("More classes", False):
        own = [row for row in rows if (row.classes == 2) == is_binary]
        sizes = {
            band: [row for row in own if low <= row.fit_rows <= high]
            for band, (low, high) in SIZE_BANDS.items()
        }
        print_groups(f"{title}, by rows in the fit", sizes)


def print_twins(groups: dict[str, list[Row]]) -> None:
    lines = []
    for title, rows in groups.items():
        for ours, theirs in TWINS.items():
            gaps = {
                f"{row.name} at {row.fit_rows}": row.losses[ours] / row.losses[theirs] - 1
                for row in rows
                if not row.has_zeros and {ours, theirs} <= row.losses.keys()
            }
            if not gaps:
                lines.append([f"{ours}, {title}", "not measured", "", "", ""])
                continue
            worst = max(gaps, key=gaps.__getitem__)
            close = sum(gap <= 0.005 for gap in gaps.values())
            figures = np.mean(list(gaps.values())), min(gaps.values())
            lines.append(
                [
                    f"{ours}, {title}",
                    *(f"{figure:+.2%}" for figure in figures),
                    f"{gaps[worst]:+.2%} ({worst})",
                    f"{close} of {len(gaps)}",
                ]
            )
    header = ["method", "mean", "best", "worst", "at most 0.5% higher"]
    print_table("Our loss relative to probmetrics' SVS and SMS, with no zeros", header, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        choices=["real", "models", "classifier", "segments", "tables"],
        help="run one part",
    )
    parser.add_argument("--json", metavar="PATH", type=Path, help="save every loss")
    parser.add_argument(
        "--against", metavar="PATH", type=Path, help="compare with a saved run, and reuse its peers"
    )
    options = parser.parse_args()
    earlier = json.loads(options.against.read_text()) if options.against else []
    warnings.simplefilter("ignore")
    # The fits are small, and the peers' thread pools only slow them down.
    os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"

    real, models, twins = [], [], {}
    with Worker(peers_python()) as peers:
        scorer = Scorer(peers, [Row(**row) for row in earlier])
        if options.only in (None, "real") and not RECORDED.exists():
            print(f"Real models: skipped, as {real_data.ABSENT}.")
        elif options.only in (None, "real"):
            real = list(real_rows(scorer))
            print_overall("Real models", real)
            print_changes("Auto's Brier score over matrix scaling's", quality_tails.brier_changes())
            twins["real"] = list(twin_rows(scorer, real))
        if options.only in (None, "models"):
            twins["scikit-learn"] = models = list(model_rows(scorer))
            print_overall("scikit-learn models", models)
            print_overall(
                "Those kept out of the design",
                [row for row in models if row.name.endswith(KEPT_OUT)],
            )
            print_breakdowns(models)
            ratios = quality_tails.low_tail_ratios()
            lines = (
                [name, *(f"{f(found):.2f}" for f in (np.mean, min, max))] for name, found in ratios
            )
            print_table(
                "True over predicted rate, lowest 1%", ["method", "mean", "least", "most"], lines
            )
    if earlier and real:
        print_changes("Auto's log loss over the saved run's", changes_since(real))
    print_twins(twins)
    if options.only in (None, "classifier"):
        print_changes(
            "CalibratedClassifier's log loss over scikit-learn's", quality_classifier.changes()
        )
    if options.only in (None, "segments") and quality_segments.DIRECTORY.exists():
        print_changes("SegmentCalibrator's log loss over another's", quality_segments.changes())
    if options.only in (None, "tables") and quality_tables.DIRECTORY.exists():
        print_changes(
            "Auto's excess over the best peer on six hard tables", quality_tables.excesses()
        )
    for method, reason in scorer.failures.items():
        print(f"\n{method} was not measured on some rows. The first is {reason}")
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in real + models], indent=1))


if __name__ == "__main__":
    main()
