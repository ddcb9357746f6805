"""What all the calibrators do, with no exceptions. Each has only its own kind of data."""

import json
import pickle
from functools import partial

import calibre
import numpy as np
import pandas as pd
import pytest
import sklearn
from calibre.calibrators._native import SAVED_CLASSES
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

N = 600
GROUPS = np.arange(N) // 3
REQUIRED = {"RelaxedPAVACalibrator": {"min_increment": 1e-6}, "PriorShift": {"from_prior": 0.5}}


def case(name):
    """What makes the calibrator, its scores and labels, and its keywords for each row."""
    make = partial(SAVED_CLASSES[name], **REQUIRED.get(name, {}))
    y, X = binary(N, 0, 0.5)
    if make()._reading().is_multi_label:
        y, X = (part.reshape(N, 3) for part in binary(3 * N, 0, 0.5))
    elif make()._takes_classes and name not in REQUIRED:
        y, X = multiclass(N, 3, 0, 2.0)
    takes_features = "features" in make()._routed("fit")
    return make, X, y, {"features": pd.DataFrame({"x": np.arange(N) % 7})} if takes_features else {}


def rows_of(columns, rows):
    return {name: column.iloc[rows] for name, column in columns.items()}


each_calibrator = pytest.mark.parametrize("name", SAVED_CLASSES)


def test_there_are_seventeen():
    public = (getattr(calibre, name) for name in calibre.__all__)
    classes = {c for c in public if isinstance(c, type) and issubclass(c, calibre.BaseCalibrator)}
    assert classes - {calibre.BaseCalibrator} == set(SAVED_CLASSES.values())
    assert len(SAVED_CLASSES) == 17


@each_calibrator
def test_cross_validation_is_a_fit_for_each_fold(name):
    make, X, y, known = case(name)
    weights = calibre.sampling_weights(1.5 + np.arange(N) % 4)
    folds = list(GroupKFold(3).split(X, groups=GROUPS))
    found = calibre.cross_val_calibrate(
        make(), X, y, sample_weight=weights, cv=folds, groups=GROUPS, **known
    )
    for seen, unseen in folds:
        fitted = make().fit(
            X[seen], y[seen], weights[seen], groups=GROUPS[seen], **rows_of(known, seen)
        )
        assert_array_equal(found[unseen], fitted.transform(X[unseen], **rows_of(known, unseen)))
    assert np.isfinite(calibre.cross_val_calibrate(make(), X, y, **known)).all()


@each_calibrator
def test_searches_agree_with_plain_cross_validation(name):
    make, X, y, known = case(name)
    key, value = next(iter(make().get_params(deep=False).items()))
    folds = list(GroupKFold(3).split(X, groups=GROUPS))
    expected = [
        make()
        .fit(X[seen], y[seen], **rows_of(known, seen))
        .score(X[unseen], y[unseen], **rows_of(known, unseen))
        for seen, unseen in folds
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make(), {key: [value]}, cv=folds, error_score="raise").fit(
            X, y, **known
        )
        assert_allclose(cross_val_score(make(), X, y, cv=folds, params=known), expected)
    assert search.best_score_ == pytest.approx(np.mean(expected))
    assert calibre.select_by_cv(make, {key: [value]}, X, y, **known) == {key: value}
    probabilities = search.best_estimator_.predict_proba(X, **known)
    assert probabilities.shape == (N, 2 if X.ndim == 1 else 3)
    assert search.best_estimator_.predict(X, **known).shape == y.shape


@each_calibrator
def test_a_fit_that_rust_saved_is_applied_in_python(name):
    make, X, y, known = case(name)
    fitted = make().fit(X, y, **known)
    # The extension's own model writes what the Rust crate does: no class and no parameters.
    text = fitted._fitted.to_json()
    assert json.loads(text)["calibrator"] is None
    loaded = calibre.from_json(text)
    for each in loaded, pickle.loads(pickle.dumps(loaded)), calibre.from_json(loaded.to_json()):
        assert_array_equal(each.transform(X, **known), fitted.transform(X, **known))
        assert each.score(X, y, **known) == fitted.score(X, y, **known)


@each_calibrator
def test_saving_and_pickling_keep_the_bits(name):
    make, X, y, known = case(name)
    fitted = make().fit(X, y, **known)
    for each in calibre.from_json(fitted.to_json()), pickle.loads(pickle.dumps(fitted)):
        assert (type(each), repr(each)) == (type(fitted), repr(fitted))
        assert_array_equal(each.transform(X, **known), make().fit_transform(X, y, **known))
