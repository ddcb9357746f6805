"""Comparisons by quality, for results that need not be equal."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import calibre
import numpy as np
from worker import NotMeasuredError, Worker

from comparison import samples
from comparison.outcomes import Difference
from comparison.samples import Floats, Sample

SPLINE_ROWS = (200, 1000, 5000)
RELPLOT_TOLERANCE = 0.001


def spline(peers: Worker, seeds: int) -> Iterator[Difference]:
    """With its defaults, our spline's mean held-out log loss must be no higher."""
    losses = []
    for shape, rows, seed in itertools.product(samples.SHAPES, SPLINE_ROWS, range(seeds)):
        sample = samples.binary(shape, rows, seed)
        new = samples.binary(shape, 20_000, seed)["p"]
        rates = samples.SHAPES[shape][1](new)
        forecasts = spline_forecast(sample, new), peers.call(spline_forecast, sample, new)
        losses.append([_expected_log_loss(rates, forecast) for forecast in forecasts])
    ours, theirs = np.transpose(losses)
    summary = f"{ours.mean():.5f} against {theirs.mean():.5f}"
    error = np.std(ours - theirs, ddof=1) / np.sqrt(len(ours))
    print(
        f"Spline, held-out log loss over {len(ours)} fits: {summary} "
        f"(standard error of the gap {error:.5f}); lower in {np.sum(ours < theirs)}."
    )
    if ours.mean() > theirs.mean():
        yield Difference("spline log loss", "", "", summary)


def spline_forecast(sample: Sample, new: Floats) -> Floats:
    return calibre.SplineCalibrator().fit(sample["p"], sample["y"]).transform(new)


def _expected_log_loss(rates: Floats, forecast: Floats) -> float:
    # The true rates in place of drawn labels take the noise out of the held-out side.
    q = forecast.clip(2**-52, 1 - 2**-52)
    return float(-np.mean(rates * np.log(q) + (1 - rates) * np.log1p(-q)))


def smooth_ece(peers: Worker) -> Iterator[Difference]:
    gaps = []
    for name, sample in samples.binary_samples().items():
        # relplot weighs predictions of exactly 0 and 1 differently.
        p, y = sample["p"].clip(0.01, 0.99) if "tied" in name else sample["p"], sample["y"]
        try:
            theirs = peers.call(relplot_error, p, y)
        except NotMeasuredError as error:
            print(f"Smooth ECE against relplot: not measured: {error}.")
            return
        gaps.append(abs(calibre.smooth_calibration_error(y, p) - theirs))
        if gaps[-1] > RELPLOT_TOLERANCE:
            yield Difference("smooth ECE against relplot", "", name, f"off by {gaps[-1]:.2g}")
    print(f"Smooth ECE, largest gap from relplot over {len(gaps)} samples: {max(gaps):.5f}.")


def relplot_error(p: Floats, y: Floats) -> float:
    import relplot

    return float(relplot.smECE(p, y))
