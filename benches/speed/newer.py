"""The cases of segments, tables, vocabularies and the monitor."""

from __future__ import annotations

from collections.abc import Iterator

from speed.arrays import Data
from speed.bench import Case
from speed.timing import Call

SEGMENTS = """
import pandas as pd
rng = np.random.default_rng(1)
cats, nums = [f"c{i}" for i in range(4)], [f"x{i}" for i in range(4)]
frame = pd.DataFrame({name: rng.integers(0, 3 + 6 * i, len(p)) for i, name in enumerate(cats)})
frame[nums] = rng.normal(size=(len(p), 4))
odds = p / (1 - p) * np.exp(0.8 * (frame.c0 == 1) * (frame.x0 > 0) - 0.3 * frame.x1).to_numpy()
y = (rng.random(len(p)) < odds / (1 + odds)) * 1
whole = frame.assign(p=p, y=y)
columns = dict(categorical_feature_column_names=cats, numerical_feature_column_names=nums)
"""
MCGRAD = f"{SEGMENTS}\nfrom mcgrad import methods, metrics"
VOCABULARY = """
rng = np.random.default_rng(1)
Z = 3 * rng.standard_normal((min(len(p), 1024), 128_256), dtype=np.float32)
y = np.array([(row / 1.3 + rng.gumbel(size=len(row))).argmax() for row in Z])
"""
TORCH = f"{VOCABULARY}\nimport torch, torchmetrics\nZ, y = torch.from_numpy(Z), torch.from_numpy(y)"


def cases() -> Iterator[Case]:
    ours = "c.SegmentCalibrator(categorical=cats).fit(p, y, features=frame)"
    theirs = "methods.MCGrad().fit(whole, 'p', 'y', **columns)"
    for rows, target in (10**4, 10), (10**5, 20):
        peer = Call(theirs, MCGRAD, "MCGrad")
        yield Case("segment fit", Data(rows), Call(ours, SEGMENTS), [peer], target)
    applying = Call("model.transform(p, features=frame)", f"{SEGMENTS}\nmodel = {ours}")
    peer = Call("model.predict(whole, 'p', **columns)", f"{MCGRAD}\nmodel = {theirs}", "MCGrad")
    yield Case("segment transform", Data(10**5), applying, [peer], 5)
    audit = Call("c.audit_segments(y, p, frame, categorical=cats)", SEGMENTS)
    error = "metrics.MulticalibrationError(whole, 'y', 'p', None, cats, nums).mce"
    yield Case("segment audit", Data(10**5), audit, [Call(error, MCGRAD, "MCGrad")], 10)

    keys = "keys = np.random.default_rng(1).integers(0, 1000, len(p))"
    setup = f"{keys}\nimport polars as pl\nfrom model_diagnostics.calibration import compute_bias"
    setup += "\nkeys = pl.Series('key', keys).cast(str).cast(pl.Categorical)"
    peer = Call("compute_bias(y, p, keys, n_bins=1000)", setup, "model-diagnostics")
    table = Call("c.calibration_table(y, p, by=keys)", keys)
    yield Case("table of 1000 groups", Data(10**6), table, [peer], 1)

    batches = "batches = list(zip(np.array_split(y, 50), np.array_split(p, 50)))"
    watching = Call("m = c.CalibrationMonitor(); [m.update(*one) for one in batches]", batches)
    setup = f"{batches}\nfrom probcal.monitor import CalibrationMonitor"
    peer = Call("m = CalibrationMonitor(); [m.update(*one) for one in batches]", setup, "probcal")
    yield Case("monitor, in 50 batches", Data(50_000), watching, [peer], 200)

    error = "torchmetrics.functional.calibration_error(Z, y, 'multiclass', num_classes=128_256)"
    scaling = f"{VOCABULARY}\nfrom sklearn.calibration import _TemperatureScaling"
    for name, statement, peer, target in [
        (
            "top-label ECE",
            "c.top_label_ece(y, Z, estimator='classic', from_logits=True)",
            Call(error, TORCH, "torchmetrics"),
            8,
        ),
        (
            "log loss",
            "c.log_loss(y, Z, from_logits=True)",
            Call("torch.nn.functional.cross_entropy(Z, y)", TORCH, "torch"),
            3,
        ),
        (
            "temperature fit",
            "c.TemperatureScaler(from_logits=True).fit(Z, y)",
            Call("_TemperatureScaling().fit(Z, y)", scaling, "scikit-learn"),
            40,
        ),
    ]:
        yield Case(
            f"{name}, 1024 x 128,256 logits",
            Data(1024),
            Call(statement, VOCABULARY),
            [peer],
            target,
            False,
        )
