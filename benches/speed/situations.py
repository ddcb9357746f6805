"""Validation, segments and resampling on data as people have it, relative to plain data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from speed.arrays import Data
from speed.bench import Bench
from speed.results import Row
from speed.timing import Call

PLAIN = """
rng, n, options = np.random.default_rng(7), len(p), {}
keys = rng.integers(0, 50, n)
table = {"shop": keys, "age": rng.normal(size=n), "plan": rng.integers(0, 4, n)}
"""
KEYED = r"\b(keys|table)\b"
TEXT = "keys = table['shop'] = np.array([f'shop {k}' for k in range(50)])[keys]\n"
#: What each situation changes, and a pattern that a statement must match to be affected by it.
SITUATIONS = {
    "sampling weights": ("options['sample_weight'] = rng.lognormal(0, 0.7, n)", "options"),
    "downsampled": ("options['sample_weight'] = c.sampling_weights(10 - 9 * y)", "options"),
    "clusters of 5": ("options['groups'] = rng.integers(0, n // 5, n)", "options"),
    "text clusters": (f"{TEXT}options['groups'] = keys", "options"),
    "exact zeros": ("p = rng.binomial(100, p) / 100", ""),
    "text keys": (TEXT, KEYED),
    "groups of 20": ("keys = table['shop'] = rng.integers(0, n // 20, n)", KEYED),
    "pandas": (
        f"{TEXT}import pandas as pd\ntable = pd.DataFrame(table)\nkeys = table['shop']",
        KEYED,
    ),
    "polars": (
        f"{TEXT}import polars as pl\ntable = pl.DataFrame(table)\nkeys = table['shop']",
        KEYED,
    ),
    "Arrow": (
        f"{TEXT}import pyarrow as pa\ntable = pa.table(table)\nkeys = table['shop']",
        KEYED,
    ),
}
SEGMENTS = "c.SegmentCalibrator(categorical=['shop']).fit"
LABELS = "p[: n // 10 * 10].reshape(-1, 10), y[: n // 10 * 10].reshape(-1, 10)"
CALLS = {
    "report": Call("c.calibration_report(y, p, **options)"),
    "test": Call("c.calibration_test(y, p, **options)"),
    "slope": Call("c.calibration_slope(y, p, **options)"),
    "smooth curve": Call("c.smooth_reliability(y, p, **options)"),
    "decision curve": Call("c.decision_curve(y, p, **options)"),
    "comparison": Call(
        "c.compare_forecasts(y, both, reference='old', **options)", "both = dict(old=p, new=p**0.9)"
    ),
    "groups' figures": Call("c.calibration_table(y, p, by=keys, **options)"),
    "audit": Call("c.audit_segments(y, p, table, categorical=['shop'], **options)"),
    "auto fit": Call("c.AutoCalibrator().fit(p, y, **options)"),
    "segment fit": Call(f"{SEGMENTS}(p, y, features=table, **options)"),
    "segment transform": Call(
        "model.transform(p, features=table)",
        f"model = {SEGMENTS}(p[:50_000], y[:50_000], features=first)",
    ),
    "confidence bands": Call("c.confidence_bands(y, p, n_resamples=20, **options)"),
    "Brier interval": Call("c.bootstrap_ci(c.brier_score, y, p, n_resamples=20, **options)"),
    "ECE interval": Call(
        "c.bootstrap_ci(c.expected_calibration_error, y, p, n_resamples=20, **options)"
    ),
    "label fit": Call(f"c.PerLabelCalibrator().fit({LABELS})"),
    "label transform": Call(
        "model.transform(P)", f"P, Y = {LABELS}\nmodel = c.PerLabelCalibrator().fit(P, Y)"
    ),
    "prior shift": Call("c.PriorShift(0.5).fit(p)"),
    "mean shift": Call("c.adjust_prior(p, to_mean=0.2)"),
    "monitor": Call("c.CalibrationMonitor().update(y, p)"),
}
FIRST_ROWS = "first = {name: np.asarray(table[name])[:50_000] for name in ('shop', 'age', 'plan')}"


def run(bench: Bench) -> Iterator[Row]:
    for rows in bench.sizes:
        data = bench.sized(Data(rows))
        for label, call in CALLS.items():
            plain = None
            for situation, (change, words) in {"plain": ("", ""), **SITUATIONS}.items():
                name = f"{label}, {data}, {situation}"
                if re.search(words, call.statement) and bench.wants(name):
                    setup = "\n".join([PLAIN, change, FIRST_ROWS, call.setup])
                    row = bench.time(name, call._replace(setup=setup), data.arrays())
                    yield replace(row, reference=plain, against="plain", is_cost=True)
                    plain = row.ours if situation == "plain" else plain
