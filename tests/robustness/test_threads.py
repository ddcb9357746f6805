import dataclasses
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import calibre
import numpy as np
import pytest
from catalogue import PLAIN_CLASSES
from numpy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(0)
p = rng.beta(0.6, 0.9, 150_001)
y = (rng.random(len(p)) < 0.1 + 0.7 * p).astype(int)
weights = calibre.counts(rng.integers(0, 4, len(p)))
P = rng.dirichlet([0.5] * 7, 20_001)
Y = (np.log(P) / 2 + rng.gumbel(size=P.shape)).argmax(axis=1)
FEW = {"n_resamples": 16}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def decisions(**options):
    scores = {"fine": p, "coarse": p.round(1)}
    return calibre.decision_report(
        y,
        scores,
        task=calibre.DecisionTask(capacity=5000),
        policies={name: calibre.DecisionPolicy(prediction=name, rule="rank") for name in scores},
        reference="coarse",
        **options,
    )


def large_calls():
    """Each public call, on enough rows to be shared among threads."""
    calls = {}
    for name, cls in PLAIN_CLASSES.items():
        new = cls(1e-7) if "Relaxed" in name else cls()
        calls[name] = lambda new=new: new.clone().fit_transform(p, y)
        calls[f"weighted {name}"] = lambda new=new: new.clone().fit_transform(p, y, weights / 3)
        if new._takes_classes:
            calls[f"multiclass {name}"] = lambda new=new: new.clone().fit_transform(P, Y)
    of_classes = "classwise_", "top_label", "miscalibration_profile"
    of_both = "brier_score", "log_loss", "calibration_report"
    for name in calibre.__all__:
        call = getattr(calibre, name)
        if (
            name != "calibration_table" and name.startswith(("calibration_", *of_both))
        ) or name.endswith("_error"):
            calls[name] = lambda call=call: call(y_true=y, y_pred=p)
            calls[f"weighted {name}"] = lambda call=call: call(y, p, sample_weight=weights)
        if name.startswith(of_classes + of_both):
            calls[f"multiclass {name}"] = lambda call=call: call(y_true=Y, y_pred=P)
    features = {"a": np.arange(len(y)) % 7, "b": p.round(2)}
    return calls | {
        "segments": lambda: calibre.SegmentCalibrator().fit_transform(
            p, y | (features["a"] == 0), features=features
        ),
        "audit": lambda: calibre.audit_segments(y, p, features).p_value,
        "corp_reliability": lambda: calibre.corp_reliability(y_true=y, y_pred=p),
        "score_decomposition": lambda: calibre.score_decomposition(y_true=y, y_pred=p),
        "isotonic_regression": lambda: calibre.isotonic_regression(y, p),
        "adjust_prior": lambda: calibre.adjust_prior(p, from_prior=0.5, to_prior=0.1),
        "cross_val_calibrate": lambda: calibre.cross_val_calibrate(calibre.BetaCalibrator(), p, y),
        "rank_inversion_rate": lambda: calibre.rank_inversion_rate(P, P[::-1]),
        "tie_preservation_score": lambda: calibre.tie_preservation_score(p.round(3), p.round(2)),
        "bootstrap_ci": lambda: calibre.bootstrap_ci(calibre.brier_score, y, p, **FEW),
        "confidence_bands": lambda: calibre.confidence_bands(y, p, **FEW),
        "consistency_bands": lambda: calibre.consistency_bands(p, **FEW),
        "decision_report": lambda: decisions(**FEW),
        "summary": lambda: calibre.ScoreSummary().update(y, p).rows(),
        "multiclass summary": lambda: calibre.ScoreSummary().update(Y, P).rows(3),
    }


def saved_outputs():
    paths = sorted((Path(__file__).parents[1] / "fixtures" / "v1").glob("*.json"))
    loaded = map(calibre.load, paths)
    table = np.column_stack([P[:, 0], P[:, 1], P[:, 2:].sum(axis=1)])
    return [each.transform(table if each.n_features_in_ == 3 else p) for each in loaded]


def numbers(result):
    """All the numbers in a result, as one array."""
    if dataclasses.is_dataclass(result):
        result = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if hasattr(result, "values"):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return np.concatenate([[], *map(numbers, result)])
    array = np.ravel(result)
    return array.astype(float) if array.dtype.kind in "biuf" else np.empty(0)


def command(program):
    """A new interpreter in which `program` can import this file as `test_threads`."""
    here = str(Path(__file__).parents[1])
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {here!r})\n{program}"]


def run(program, **variables):
    inherited = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    result = subprocess.run(
        command(program), env=inherited | variables, capture_output=True, timeout=300
    )
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


@pytest.fixture(autouse=True)
def restore_thread_count():
    before = calibre.get_num_threads()
    yield
    calibre.set_num_threads(before)


@pytest.mark.parametrize("name", large_calls())
def test_results_are_the_same_bits_at_any_thread_count(name):
    call, results = large_calls()[name], []
    for count in 1, 2, 5:
        calibre.set_num_threads(count)
        results.append(numbers(call()).tobytes())
    assert results[0]
    assert len(set(results)) == 1


@pytest.mark.parametrize("level", ["avx512", "avx2", "sse4.2", "baseline"])
def test_every_simd_level_agrees(level):
    program = """
import pickle, calibre
from robustness.test_threads import large_calls, numbers, saved_outputs
name = calibre._core.simd_name()
calls = large_calls() | {"saved": saved_outputs} if name == LEVEL else {}
sys.stdout.buffer.write(pickle.dumps({key: numbers(call()) for key, call in calls.items()}))
"""
    if level == calibre._core.simd_name():
        pytest.skip(f"every other test runs at {level}")
    results = pickle.loads(run(program.replace("LEVEL", repr(level)), CALIBRE_SIMD=level))
    if not results:
        assert level != "baseline"
        pytest.skip(f"this CPU does not run {level}")
    for name, call in large_calls().items():
        assert_allclose(results[name], numbers(call()), 1e-6, 1e-9, err_msg=name)
    assert_allclose(results["saved"], numbers(saved_outputs()), 0, 1e-12)


@pytest.mark.parametrize("name", ["IsotonicCalibrator", "calibration_report", "bootstrap_ci"])
def test_long_calls_release_the_gil(name):
    call, go, ran = large_calls()[name], threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    # Python now never takes the lock away, so the other thread runs only if a call lets go.
    sys.setswitchinterval(1000)
    try:
        go.set()
        released = any(call() is not None and ran.is_set() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert released


@pytest.mark.parametrize(
    ("calibrator", "X", "labels"),
    [(calibre.SplineCalibrator(), p, y), (calibre.AutoCalibrator(), P, Y)],
)
def test_threads_share_a_fitted_calibrator(calibrator, X, labels):
    expected = calibrator.fit_transform(X, labels)
    shared = pickle.loads(pickle.dumps(calibrator))
    parts = [slice(None), 7, slice(10, 50)] * 16
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda part: shared.transform(X[part]), parts))
    for part, result in zip(parts, results, strict=True):
        assert_array_equal(result, expected[part])


@posix_only
def test_a_large_call_works_in_a_child_forked_after_one():
    program = """
import multiprocessing, threading, calibre
from robustness.test_threads import p, y

def fit(_=None):
    return calibre.IsotonicCalibrator().fit_transform(p, y).tobytes()

def keep_busy():
    while not done.is_set():
        fit()

expected, done = fit(), threading.Event()
busy = threading.Thread(target=keep_busy)
busy.start()
try:
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        print(pool.map_async(fit, range(8), 1).get(120) == [expected] * 8, fit() == expected)
finally:
    done.set()
"""
    assert run(program, CALIBRE_NUM_THREADS="3").split() == [b"True", b"True"]


@linux_only
@pytest.mark.parametrize(
    ("variables", "setting", "expected"),
    [
        ({"CALIBRE_NUM_THREADS": "1"}, "", 1),
        ({"OMP_NUM_THREADS": "1"}, "", 1),
        ({"OMP_NUM_THREADS": "3,1", "CALIBRE_NUM_THREADS": "many"}, "", 3),
        ({"OMP_NUM_THREADS": "1", "CALIBRE_NUM_THREADS": "4"}, "", 4),
        ({"CALIBRE_NUM_THREADS": "4"}, "calibre.set_num_threads(2)", 2),
    ],
)
def test_the_pool_has_the_size_asked_for(variables, setting, expected):
    program = f"""
import os, numpy as np, calibre
{setting}
p = np.linspace(0, 1, 10**6)
before = len(os.listdir("/proc/self/task"))
calibre.brier_score(p > 0.5, p)
print([calibre.get_num_threads(), len(os.listdir("/proc/self/task")) - before + 1])
"""
    assert json.loads(run(program, **variables)) == [expected, expected]


@pytest.mark.parametrize("count", [0, -1, 10**9, 1.5, None, True])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(ValueError, match="threads"):
        calibre.set_num_threads(count)


@linux_only
def test_memory_stays_flat_over_ten_million_calls():
    program = """
import resource, numpy as np, calibre
p, P = np.linspace(0, 1, 30), np.random.default_rng(0).dirichlet([1] * 3, 30)
y, row, large = np.arange(30) % 2, P[0], np.linspace(0, 1, 100_000)
binary = calibre.CenteredIsotonicCalibrator().fit(p, y)
scaler = calibre.TemperatureScaler().fit(P, y)

def serve(rounds):
    for _ in range(rounds):
        for _ in range(1000):
            binary.transform(0.5)
        for _ in range(50):
            scaler.transform(row)
        binary.fit(p, y)
        try:
            scaler.transform(p)
        except ValueError:
            pass
    for _ in range(rounds // 20):
        binary.transform(large)
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize()

before = serve(500)
print(serve(10_000) - before)
"""
    assert int(run(program)) < 2 * 2**20


#: Each of these would run for many minutes.
ENDLESS = {
    "bootstrap": "calibre.bootstrap_ci(calibre.brier_score, y, p, n_resamples=10**6)",
    "bands": "calibre.confidence_bands(y.repeat(20), p.repeat(20), n_resamples=10**4)",
    "decisions": "decisions(n_resamples=10**6)",
    "auto": "calibrator.fit(P, Y)",
}


@posix_only
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_long_call(name):
    program = f"""
import os, signal, threading, calibre
from robustness.test_threads import P, Y, decisions, p, y
signal.signal(signal.SIGINT, signal.default_int_handler)
calibrator = calibre.AutoCalibrator(cv=20_000)
threading.Timer(0.3, os.kill, [os.getpid(), {signal.SIGINT}]).start()
try:
    {ENDLESS[name]}
except KeyboardInterrupt:
    print(hasattr(calibrator, "method_"), calibre.brier_score(y, y * 1.0))
"""
    result = subprocess.run(command(program), capture_output=True, text=True, timeout=60)
    assert result.stdout.split() == ["False", "0.0"], result.stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda **option: calibre.bootstrap_ci(calibre.brier_score, y, p, **FEW, **option),
        lambda **option: calibre.confidence_bands(y, p, **FEW, **option),
        lambda **option: calibre.consistency_bands(p, **FEW, **option),
        lambda **option: decisions(**FEW, **option),
        lambda **option: calibre.AutoCalibrator(**option).fit_transform(p, y),
    ],
    ids=["bootstrap", "confidence", "consistency", "decisions", "auto"],
)
def test_a_progress_bar_fills_and_changes_no_result(call, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    quiet = numbers(call())
    assert not sys.stderr.getvalue()
    assert_array_equal(numbers(call(progress=True)), quiet)
    assert "100%" in sys.stderr.getvalue().split("\r")[-1]
