"""A short use of each extra, for the oldest and the newest releases that the package allows."""

import calibre
import dask.array as da
import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import sklearn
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

calibre.calibration_report(y, p).plot().figure.canvas.draw()
calibre.plots.plot_calibration_curve(y, p).figure.canvas.draw()
print(*(f"{module.__name__} {module.__version__}" for module in (np, sklearn, matplotlib)))
