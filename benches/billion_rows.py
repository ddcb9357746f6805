"""Summarise, calibrate and check a billion generated rows on two Dask workers, in bounded memory.

Usage: python benches/billion_rows.py [--rows 1e9] [--chunk 2e6]
"""

import argparse
import resource
import sys
import time

import calibre
import dask.array as da
import numpy as np
from calibre.dask import summarize
from dask.distributed import Client, LocalCluster

TRUE_TEMPERATURE = 2.0


def overconfident_model(rows, chunk, seed):
    """Lazy outcomes and probabilities, whose log odds are too large by the true temperature."""
    rng = da.random.default_rng(seed)
    logits = rng.normal(-1, 1.5, rows, chunks=chunk)
    outcomes = rng.random(rows, chunks=chunk) < 1 / (1 + np.exp(-logits))
    return outcomes, 1 / (1 + np.exp(-TRUE_TEMPERATURE * logits))


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def measure(title, outcomes, probabilities):
    start = time.perf_counter()
    summary = summarize(outcomes, probabilities)
    seconds, rows = time.perf_counter() - start, summary.rows()
    ece = calibre.expected_calibration_error(**rows._asdict())
    mcb = calibre.score_decomposition(**rows._asdict())["miscalibration"]
    print(
        f"{title}: {summary.total_weight:,.0f} rows as {len(rows.y_pred):,} in {seconds:.1f} s "
        f"(generation included), ECE {ece:.6f}, MCB {mcb:.6f}"
    )
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, default=1e9)
    parser.add_argument("--chunk", type=float, default=2e6)
    arguments = parser.parse_args()
    size = int(arguments.rows), int(arguments.chunk)
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GiB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        rows = measure("Before", *overconfident_model(*size, seed=0))
        scaler = calibre.TemperatureScaler().fit(rows.y_pred, rows.y_true, rows.sample_weight)
        print(f"Temperature: {scaler.temperature_:.4f} fitted, {TRUE_TEMPERATURE} true")
        outcomes, probabilities = overconfident_model(*size, seed=1)
        measure("After, on new rows", outcomes, probabilities.map_blocks(scaler.transform))
        workers = ", ".join(f"{peak:.0f}" for peak in client.run(peak_megabytes).values())
    print(
        f"Peak memory: workers {workers} MiB, client and scheduler {peak_megabytes():.0f} MiB; "
        f"the rows themselves take {size[0] * 9 / 2**20:,.0f} MiB"
    )


if __name__ == "__main__":
    main()
