"""A size past its limit is refused before any work or memory goes into it."""

import itertools
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import calibre
import numpy as np
import pytest

Y, P = np.arange(40) % 2, np.linspace(0.1, 0.9, 40)


def _fit(make, option):
    return lambda size: make(**{option: size}).fit(P, Y)


def _call(function, option, **others):
    return lambda size: function(Y, P, **{option: size}, **others)


def _wide(function):
    # One number in memory, however many columns.
    return lambda size: function([0, 1], np.broadcast_to(1 / size, (2, min(size, 10**12))))


def _decide(size):
    options = {"policies": {"all": calibre.DecisionPolicy(rule="all")}, "reference": "all"}
    calibre.decision_report(Y, {}, task=calibre.DecisionTask(), n_resamples=size, **options)


def _features(call):
    return lambda size: call(np.broadcast_to(0.0, (40, min(size, 10**12))))


def _flat(size):
    return np.broadcast_to(0.5, min(size, 10**12))


def _segments(y, X, features):
    return calibre.SegmentCalibrator().fit(X, y, features=features)


def _labels(call):
    return lambda size: call(
        np.broadcast_to(True, (2, len(_flat(size)))), np.broadcast_to(0.5, (2, len(_flat(size))))
    )


_BINNED = [
    *(f"{name}_calibration_error" for name in ["expected", "maximum", "plugin", "debiased"]),
    "root_mean_squared_calibration_error",
    *(f"calibration_{name}" for name in ["curve", "test", "report"]),
    "classwise_ece",
    "top_label_ece",
]
_REPORT = partial(calibre.calibration_report, include_brier_interval=True)
#: The limit, and a call of a given size.
LIMITS = {
    **{name: (10**6, _call(getattr(calibre, name), "n_bins")) for name in _BINNED},
    "histogram": (10**6, _fit(calibre.HistogramCalibrator, "n_bins")),
    "bootstrap": (10**6, _call(partial(calibre.bootstrap_ci, calibre.brier_score), "n_resamples")),
    "own metric": (10**6, _call(partial(calibre.bootstrap_ci, lambda y, p: 0), "n_resamples")),
    "report interval": (10**6, _call(_REPORT, "interval_n_resamples")),
    "decisions": (10**6, _decide),
    "confidence": (10**5, _call(calibre.confidence_bands, "n_resamples")),
    "consistency": (10**5, lambda size: calibre.consistency_bands(P, n_resamples=size)),
    "knots": (200, _fit(calibre.SplineCalibrator, "n_knots")),
    "degree": (7, _fit(calibre.SplineCalibrator, "degree")),
    "curve": (10**7, lambda size: calibre.SplineCalibrator().fit(P, Y).calibration_curve(size)),
    "spline folds": (10**5, _fit(calibre.SplineCalibrator, "cv")),
    "nearly folds": (10**5, _fit(calibre.NearlyIsotonicCalibrator, "cv")),
    "auto folds": (10**5, _fit(calibre.AutoCalibrator, "cv")),
    "folds": (10**5, lambda size: calibre.make_folds(P, Y, cv=size)),
    "classes of a score": (2**21, _wide(calibre.log_loss)),
    "classes of a report": (2**21, _wide(calibre.calibration_report)),
    "classes of a fit": (2**21, _wide(lambda y, X: calibre.PerClassCalibrator().fit(X, y))),
    "classes of a matrix": (500, _wide(lambda y, X: calibre.MatrixScaler().fit(X, y))),
    "classes of a table": (2**21, _wide(partial(calibre.calibration_table, by="class"))),
    "classes of an audit": (2**21, _wide(partial(calibre.audit_segments, features={"a": [0, 1]}))),
    "classes of a comparison": (
        2**21,
        _wide(lambda y, X: calibre.compare_forecasts(y, {"a": X, "b": X}, reference="a")),
    ),
    "classes of a summary": (2**21, _wide(calibre.ScoreSummary().update)),
    "classes of a monitor": (2**21, _wide(calibre.CalibrationMonitor().update)),
    "classes of segments": (200, _wide(partial(_segments, features={"a": [0, 1]}))),
    "labels": (2**21, _labels(lambda y, X: calibre.PerLabelCalibrator().fit(X, y))),
    "features of an audit": (1000, _features(partial(calibre.audit_segments, Y, P))),
    "features of a fit": (1000, _features(partial(_segments, Y, P))),
    "thresholds": (10**4, lambda size: calibre.decision_curve(Y, P, thresholds=_flat(size))),
    "threads": (1024, calibre.set_num_threads),
}


@pytest.mark.parametrize("name", LIMITS)
def test_one_past_the_limit_is_refused(name):
    limit, call = LIMITS[name]
    with pytest.raises(ValueError, match=rf"limit of {limit}\b"):
        call(limit + 1)


@pytest.mark.parametrize(
    "name",
    [*_BINNED, "histogram", "degree", "folds", "auto folds", "features of an audit", "thresholds"],
)
def test_the_limit_itself_is_allowed(name):
    limit, call = LIMITS[name]
    assert call(limit) is not None


def _distinct(size):
    return np.arange(size) % 2, np.linspace(0.1, 0.9, size), np.arange(size)


def _audit_levels(size):
    y, p, keys = _distinct(size)
    calibre.audit_segments(y, p, {"a": keys}, categorical=["a"])


def _fit_levels(size):
    y, p, keys = _distinct(size)
    calibre.SegmentCalibrator(categorical=["a"]).fit(p, y, features={"a": keys})


def _correlated_bins(size):
    y, p, keys = _distinct(20 * size)
    calibre.calibration_test(y, p, method="hosmer-lemeshow", n_bins=size, groups=keys // 2)


#: Sizes that only as much data can reach.
LIMITS_OF_DATA = {
    "levels of an audit": (10**6, _audit_levels),
    "levels of a fit": (10**6, _fit_levels),
    "groups of a table": (10**6, _labels(partial(calibre.calibration_table, by="label"))),
    "named features": (1000, lambda size: _segments(Y, P, dict.fromkeys(range(size), P))),
    "bins with groups": (200, _correlated_bins),
}


@pytest.mark.parametrize("name", LIMITS_OF_DATA)
def test_data_past_a_limit_is_refused(name):
    limit, call = LIMITS_OF_DATA[name]
    with pytest.raises(ValueError, match=rf"limit of {limit}\b"):
        call(limit + 1)


def test_edges_without_end_are_refused():
    with pytest.raises(ValueError, match="limit of 1000000"):
        calibre.calibration_curve(Y, P, n_bins=itertools.count(0, 1e-9))


def test_logits_and_targets_have_a_largest_magnitude():
    with pytest.raises(ValueError, match=r"X\[1\]"):
        calibre.PlattCalibrator(from_logits=True).fit([0, 1e101], [0, 1])
    with pytest.raises(ValueError, match=r"y\[1\]"):
        calibre.isotonic_regression([0, 1e101])


def refuse_huge_sizes():
    import resource

    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
    for _, call in LIMITS.values():
        for size in (10**9, 2**40, 2**64, 10**30):
            with pytest.raises(ValueError, match="limit"):
                call(size)
    with pytest.raises(ValueError, match="sample_weight"):
        calibre.bootstrap_ci(lambda y, p: 0, Y, P, sample_weight=np.full(40, 10**9))
    print("refused")


@pytest.mark.skipif(sys.platform != "linux", reason="reads its own size from /proc")
def test_huge_sizes_are_refused_under_a_memory_cap():
    child = subprocess.run(
        [
            sys.executable,
            "-c",
            "from robustness import test_limits; test_limits.refuse_huge_sizes()",
        ],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "CALIBRE_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (child.returncode, child.stdout) == (0, "refused\n"), child.stderr
