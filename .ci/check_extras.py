"""A short use of each extra, for the oldest and the newest releases that the package allows."""

import sqlite3

import calibre
import dask.array as da
import dask.dataframe as dd
import matplotlib
import numpy as np
import onnx
import onnx.reference
import pandas as pd
import polars as pl
import sklearn
from calibre import export
from calibre.dask import summarize
from calibre.sklearn import CalibratedClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate

matplotlib.use("Agg")
rng = np.random.default_rng(0)
p = rng.random(3000)
y = (rng.random(3000) < p).astype(int)
error = calibre.expected_calibration_error(y, p)

scores = dd.from_pandas(pd.DataFrame({"id": range(3000), "p": p, "spare": 0}), npartitions=5)
labels = dd.from_pandas(pd.DataFrame({"id": range(3000), "y": y}), npartitions=3)
merged = scores.merge(labels, on="id")
for summary in summarize(merged.y, merged.p), summarize(y, da.from_array(p, chunks=700)):
    *rows, weights = summary.rows()
    assert abs(calibre.expected_calibration_error(*rows, sample_weight=weights) - error) < 1e-12

with sklearn.config_context(enable_metadata_routing=True):
    model = CalibratedClassifier(LogisticRegression().set_fit_request(sample_weight=True))
    model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
    params = {"sample_weight": rng.random(3000), "groups": np.arange(3000) // 10}
    found = cross_validate(model, p[:, None], y, cv=2, params=params, error_score="raise")
    assert found["test_score"].min() > 0.7

P = rng.dirichlet(np.ones(3), 3000)
for given, outcomes in (p, y), (P, (P + rng.random(P.shape)).argmax(axis=1)):
    auto = calibre.AutoCalibrator(progress=True).fit(given, outcomes)
    expected, columns = auto.transform(given).reshape(3000, -1), given.reshape(3000, -1)
    names = list("abc")[: columns.shape[1]]
    graph = export.to_onnx(auto)
    onnx.checker.check_model(graph)
    connection = sqlite3.connect(":memory:")
    pd.DataFrame(columns, columns=names).to_sql("cases", connection, index=False)
    query = export.to_sql(auto, names, dialect="sqlite", table="cases")
    for found in (
        onnx.reference.ReferenceEvaluator(graph).run(None, {"scores": given})[0],
        pl.DataFrame(columns, names, orient="row").select(export.to_polars(auto, names)),
        np.array(connection.execute(query).fetchall())[:, len(names) :],
    ):
        assert np.abs(np.asarray(found).reshape(3000, -1) - expected).max() < 1e-9
keys = {"key": np.where(y ^ (p > 0.9), "a", "b")}
segments = calibre.SegmentCalibrator().fit(p, y, features=keys)
found = pl.DataFrame({"p": p, **keys}).select(export.to_polars(segments, "p"))["p"].to_numpy()
assert np.abs(found - segments.transform(p, features=keys)).max() < 1e-9

calibre.calibration_report(y, p).plot().figure.canvas.draw()
calibre.plots.plot_calibration_curve(y, p).figure.canvas.draw()
print(*(f"{module.__name__} {module.__version__}" for module in (np, sklearn, matplotlib)))
