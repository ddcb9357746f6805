"""Size, power and coverage on sampling designs drawn at random."""

from __future__ import annotations

import argparse
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import calibre
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from random_designs import Design, textbook_p_value  # type: ignore[import-not-found]

TESTS = "bridge", "spiegelhalter", "ks", "kuiper", "hosmer-lemeshow"
IDEALS = {"observed_expected": 1, "intercept": 0, "slope": 1}
FAULTS = {"shift": {"shift": 0.5}, "slope": {"slope": 0.6}}


def declared(more: dict[str, Any]) -> dict[str, Any]:
    if "sample_weight" not in more:
        return more
    return more | {"sample_weight": calibre.sampling_weights(more["sample_weight"])}


def of_calibrated(design: Any, rng: np.random.Generator) -> dict[str, float]:
    y, p, more = design.sample(rng)
    more, keys = declared(more), rng.integers(0, 4, len(y))
    found = {name: calibre.calibration_test(y, p, method=name, **more).p_value for name in TESTS}  # type: ignore[arg-type]
    found["table"] = calibre.calibration_table(y, p, by=keys, **more)["adjusted_p_value"].min()
    audited = {name: column for name, column in more.items() if name != "strata"}
    found["audit"] = calibre.audit_segments(y, p, {"key": keys}, **audited).p_value
    figures = {
        f"size at {level:.0%}, {name}": float(value < level)
        for level in (0.05, 0.01)
        for name, value in found.items()
    }
    table = calibre.evaluate(y, p, metrics=list(IDEALS), **more)
    for row, (name, ideal) in enumerate(IDEALS.items()):
        lower, upper = table["lower"][row], table["upper"][row]
        figures[f"misses of 95% intervals, {name}"] = float(lower > ideal or upper < ideal)
    return figures


def measure(seed: int, draws: int) -> dict[str, float]:
    design, rng = Design.drawn(seed), np.random.default_rng(seed)
    found = [of_calibrated(design, rng) for _ in range(draws)]
    figures = {name: float(np.mean([one[name] for one in found])) for name in found[0]}
    for name, fault in FAULTS.items():
        ours = theirs = 0
        for _ in range(draws // 3):
            y, p, more = design.sample(rng, **fault)
            ours += calibre.calibration_test(y, p, **declared(more)).p_value < 0.05
            theirs += textbook_p_value(y, p, **more) < 0.05
        # A ratio of two small powers is mostly noise.
        figures[f"power over the textbook's, {name}"] = (
            ours / theirs if theirs > draws / 10 else np.nan
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=200)
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--first", type=int, default=0, help="the first design's seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.designs)
    with multiprocessing.get_context("spawn").Pool() as pool:
        found = pool.starmap(measure, [(seed, options.draws) for seed in seeds], chunksize=1)
    print("| figure | mean | worst | its design | designs past the target |\n" + "| --- " * 5 + "|")
    for name in found[0]:
        values, is_power = np.array([one[name] for one in found]), name.startswith("power")
        worst = np.nanargmin(values) if is_power else np.argmax(values)
        most = 0.08 if "at 5%" in name else 0.025 if "at 1%" in name else 0.09
        past = np.sum(values < 0.85 if is_power else values > most)
        print(
            f"| {name} | {np.nanmean(values):.3f} | {values[worst]:.3f} | {seeds[worst]} | {past} |"
        )


if __name__ == "__main__":
    main()
