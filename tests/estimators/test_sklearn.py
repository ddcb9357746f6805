import copy
import pickle
from typing import ClassVar

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from calibre.sklearn import CalibratedClassifier
from catalogue import PLAIN_CLASSES
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted


class Shrink(calibre.BaseCalibrator):
    def __init__(self, strength=0.5):
        super().__init__()
        self.strength = strength

    def _fit_impl(self, X, y, sample_weight=None):
        self.rate_ = np.average(y, weights=sample_weight)

    def transform(self, X):
        return (1 - self.strength) * np.clip(np.asarray(X), 0, 1) + self.strength * self.rate_


CALIBRATORS = [
    *(cls(1e-5) if "Relaxed" in name else cls() for name, cls in PLAIN_CLASSES.items()),
    Shrink(),
    calibre.PerClassCalibrator(Shrink()),
]
MULTICLASS = [calibrator for calibrator in CALIBRATORS if calibrator._takes_classes]
each_calibrator = pytest.mark.parametrize("calibrator", CALIBRATORS, ids=repr)

rng = np.random.default_rng(0)
P = rng.dirichlet([0.5] * 3, 300)
Y = (np.log(P) / 2 + rng.gumbel(size=P.shape)).argmax(axis=1)
p, y = P[:, 1], (Y == 1).astype(int)
WEIGHTS = rng.integers(1, 5, 300)
NAMES = np.array(["ant", "bee", "cow"])


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def fold_scores(calibrator, X, labels, loss, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    for train, test in StratifiedKFold(3).split(X, labels):
        fitted = calibrator.clone().fit(X[train], labels[train], weights[train])
        yield -loss(labels[test], fitted.transform(X[test]), sample_weight=weights[test])


@each_calibrator
def test_a_clone_is_unfitted(calibrator):
    fitted = clone(calibrator).fit(p, y)
    check_is_fitted(fitted)
    assert is_classifier(fitted)
    assert repr(clone(fitted)) == repr(calibrator)
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(fitted))
    for name in "n_features_in_", "classes_", "feature_names_in_":
        assert not hasattr(calibrator, name)
    with pytest.raises(calibre.NotFittedError):
        calibrator.score(p, y)


@each_calibrator
@pytest.mark.parametrize(
    ("scoring", "loss"),
    [(None, log_loss), ("neg_log_loss", log_loss), ("neg_brier_score", brier_score_loss)],
)
def test_cross_validate_gives_real_scores(calibrator, scoring, loss):
    found = cross_validate(calibrator, p, y, cv=3, scoring=scoring, error_score="raise")
    assert_allclose(found["test_score"], list(fold_scores(calibrator, p, y, loss)))


@pytest.mark.parametrize("calibrator", MULTICLASS, ids=repr)
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_cross_validate_takes_classes_with_names(calibrator, scoring):
    found = cross_validate(calibrator, P, NAMES[Y], cv=3, scoring=scoring, error_score="raise")
    assert_allclose(found["test_score"], list(fold_scores(calibrator, P, Y, log_loss)))


@each_calibrator
def test_binary_scores_of_any_shape_predict_alike(calibrator):
    expected = clone(calibrator).fit(p, y).transform(p)
    for X in p, p[:, None], np.column_stack([1 - p, p]):
        fitted = clone(calibrator).fit(X, y)
        assert_allclose(fitted.predict_proba(X), np.column_stack([1 - expected, expected]), 0, 1e-6)
        assert fitted.predict_proba(p[:2]).shape == (2, 2)
        assert_array_equal(fitted.predict(X), fitted.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize(
    "calibrator", [calibre.PlattCalibrator(), calibre.VectorScaler(), Shrink()]
)
def test_signed_labels_are_predicted_as_given(calibrator):
    for order in np.arange(300), np.argsort(-y):
        signed = clone(calibrator).fit(p[order], 2 * y[order] - 1)
        plain = clone(calibrator).fit(p, y)
        assert_array_equal(signed.predict(p), 2 * plain.predict(p) - 1)
        assert signed.score(p, 2 * y - 1) == pytest.approx(plain.score(p, y))


def test_unsorted_classes_never_give_a_wrong_score():
    labels = np.where(y, "fraud", "ok")
    named = calibre.PlattCalibrator(pos_label="fraud").fit(p, labels)
    plain = calibre.PlattCalibrator().fit(p, y)
    assert named.score(p, labels) == plain.score(p, y)
    assert_array_equal(named.predict(p) == "fraud", plain.predict(p))
    with pytest.raises(ValueError, match="misread"):
        named.predict_proba(p)


def test_real_targets_are_scored_by_squared_error():
    targets = 5 * p - y
    fitted = calibre.IsotonicCalibrator(clip_output=False).fit(p, targets)
    assert fitted.score(p, targets) == pytest.approx(-np.mean((fitted.transform(p) - targets) ** 2))


def test_a_search_tunes_a_nested_calibrator_in_a_pipeline():
    per_class = calibre.PerClassCalibrator(calibre.HistogramCalibrator())
    grid = {"perclasscalibrator__calibrator__n_bins": [1, 4, 200]}
    search = GridSearchCV(make_pipeline(FunctionTransformer(), per_class), grid, cv=3).fit(P, Y)
    assert list(search.best_params_.values()) == [4]
    assert search.predict_proba(P).shape == P.shape
    assert "PerClassCalibrator" in estimator_html_repr(search)


@each_calibrator
@pytest.mark.usefixtures("routing")
def test_weights_are_routed_through_clones(calibrator):
    asking = clone(calibrator).set_fit_request(sample_weight="w")
    asking.set_score_request(sample_weight="w")
    found = cross_validate(asking, p, y, cv=3, params={"w": WEIGHTS}, error_score="raise")
    assert_allclose(found["test_score"], list(fold_scores(calibrator, p, y, log_loss, WEIGHTS)))


@pytest.mark.usefixtures("routing")
def test_a_pipeline_routes_weights_only_on_request():
    def pipeline(first):
        return make_pipeline(first, Shrink().set_fit_request(sample_weight=False))

    with pytest.raises(ValueError, match="sample_weight"):
        pipeline(calibre.PlattCalibrator()).fit(p, y, sample_weight=WEIGHTS)
    fitted = pipeline(calibre.PlattCalibrator().set_fit_request(sample_weight=True))
    fitted.fit(p, y, sample_weight=WEIGHTS)
    assert fitted[0].slope_ == calibre.PlattCalibrator().fit(p, y, WEIGHTS).slope_
    assert fitted[1].rate_ == y.mean()


@each_calibrator
def test_set_output_keeps_names_and_index(calibrator):
    frame = pd.DataFrame({"risk": p}, index=np.arange(300) + 7)
    pipeline = clone(make_pipeline(clone(calibrator)).set_output(transform="pandas"))
    found = pipeline.fit_transform(frame, y)
    expected = clone(calibrator).fit_transform(frame, y)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, frame.index, ["risk"]))
    assert list(pipeline.feature_names_in_) == list(pipeline.get_feature_names_out()) == ["risk"]
    assert isinstance(pipeline.predict_proba(frame), np.ndarray)
    assert isinstance(pickle.loads(pickle.dumps(pipeline)).transform(frame), pd.DataFrame)
    assert isinstance(pipeline.set_output(transform="default").transform(frame), np.ndarray)


def test_frames_of_rows_arrays_and_copies():
    scaler = calibre.TemperatureScaler().set_output(transform="polars").fit(P, Y)
    assert isinstance(scaler.transform(P), pl.DataFrame)
    assert scaler.transform(P[:3]).columns == ["x0", "x1", "x2"]
    assert scaler.transform(P[0]).shape == (1, 3)
    assert not copy.copy(scaler).fit(P[:50], Y[:50]).transform(P).equals(scaler.transform(P))
    assert calibre.cross_val_calibrate(scaler, P, Y).shape == P.shape
    with pytest.raises(ValueError, match="input_features"):
        scaler.get_feature_names_out(["a"])
    with pytest.raises(ValueError, match="transform must be one of"):
        scaler.set_output(transform="excel")


def test_a_column_transformer_calibrates_one_column():
    frame = pd.DataFrame({"risk": p, "age": WEIGHTS})
    steps = [("platt", calibre.PlattCalibrator(), ["risk"])]
    columns = ColumnTransformer(steps, remainder="passthrough").set_output(transform="pandas")
    found = columns.fit_transform(frame, y)
    assert_allclose(found["platt__risk"], calibre.PlattCalibrator().fit_transform(p, y))


def test_a_subclass_may_set_the_usual_attributes():
    class Assigning(Shrink):
        def fit(self, X, y, sample_weight=None):
            self.classes_, self.n_features_in_, self.rate_ = np.array([0, 1]), 1, 0.5
            return self

    assert np.isfinite(cross_validate(Assigning(), p, y, error_score="raise")["test_score"]).all()


def features(classes, rows=240):
    return make_classification(rows, 8, n_informative=5, n_classes=classes, random_state=0)


@parametrize_with_checks(
    [
        CalibratedClassifier(LogisticRegression(), cv=2),
        CalibratedClassifier(RidgeClassifier(), calibre.PlattCalibrator(), cv=2),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_the_classifier_passes_scikit_learns_checks(estimator, check):
    assert check(estimator) is None


@pytest.mark.parametrize("classes", [2, 3])
def test_the_calibrator_is_fitted_out_of_fold(classes):
    X, labels = features(classes)
    found = CalibratedClassifier(GaussianNB(), n_jobs=1, ensemble=False).fit(X, NAMES[labels])
    held_out = cross_val_predict(GaussianNB(), X, labels, method="predict_proba")
    scores = GaussianNB().fit(X, labels).predict_proba(X)
    expected = calibre.AutoCalibrator().fit(held_out, labels).transform(scores)
    assert_allclose(found.predict_proba(X), expected)
    assert_array_equal(found.predict(X), NAMES[expected.argmax(axis=1)])


@pytest.mark.parametrize("model", [GaussianNB(), RandomForestClassifier(10, random_state=0)])
def test_real_models_improve_and_rule_out_no_class(model):
    X, labels = load_digits(return_X_y=True)
    before = clone(model).fit(X[::2], labels[::2]).predict_proba(X[1::2])
    after = CalibratedClassifier(model).fit(X[::2], labels[::2]).predict_proba(X[1::2])
    assert before.min() == 0 < after.min()
    assert log_loss(labels[1::2], after) < 0.8 * log_loss(labels[1::2], before)


@pytest.mark.parametrize(
    "calibrator", [*CALIBRATORS, IsotonicRegression(out_of_bounds="clip")], ids=repr
)
@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
def test_any_calibrator_follows_any_model(calibrator, model, classes):
    X, labels = features(classes)
    fitted = CalibratedClassifier(model, calibrator, cv=2).fit(X, labels)
    assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)
    assert fitted.score(X, labels) > 1.2 / classes
    assert not hasattr(calibrator, "n_features_in_")


def test_from_logits_asks_for_the_decision_function():
    X, labels = features(3)
    scaler = calibre.TemperatureScaler(from_logits=True)
    fitted = CalibratedClassifier(LogisticRegression(), scaler).fit(X, labels)
    assert fitted.response_method_ == "decision_function"
    with pytest.raises(TypeError, match="from_logits"):
        CalibratedClassifier(GaussianNB(), scaler).fit(X, labels)
    with pytest.raises(ValueError, match="ovr"):
        CalibratedClassifier(SVC(decision_function_shape="ovo")).fit(X, labels)


def test_a_frozen_model_is_not_refitted_and_keeps_its_classes():
    X, labels = features(3)
    model = GaussianNB().fit(X[:100], NAMES[labels[:100]])
    rows = 100 + np.flatnonzero(labels[100:] != 1)
    fitted = CalibratedClassifier(FrozenEstimator(model))
    fitted.fit(X[rows], NAMES[labels[rows]], WEIGHTS[rows])
    expected = calibre.AutoCalibrator()
    expected.fit(model.predict_proba(X[rows]), labels[rows], WEIGHTS[rows])
    assert model.class_count_.sum() == 100
    assert_array_equal(fitted.classes_, NAMES)
    assert_array_equal(fitted.predict_proba(X), expected.transform(model.predict_proba(X)))
    with pytest.raises(ValueError, match="not among the classes"):
        fitted.fit(X[:2], ["ant", "yak"])
    with pytest.raises(NotFittedError):
        CalibratedClassifier(FrozenEstimator(GaussianNB())).fit(X, labels)


@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()], ids=repr)
@pytest.mark.parametrize("common", [2, 3])
def test_a_class_may_be_missing_from_a_fold(model, common):
    X, labels = features(common)
    labels = 2 * labels
    labels[0] = 1
    fitted = CalibratedClassifier(model, cv=KFold(3)).fit(X, labels)
    assert fitted.predict_proba(X).shape == (len(X), common + 1)
    assert fitted.predict_proba(X).min() > 0
    assert fitted.score(X, labels) > 0.9 * clone(model).fit(X, labels).score(X, labels)


class Recording(GaussianNB):
    totals: ClassVar = []

    def fit(self, X, y, sample_weight=None):
        self.totals.append(np.sum(sample_weight))
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_and_groups_reach_every_stage(is_routed):
    X, labels = features(2, 300)
    Recording.totals.clear()
    with sklearn.config_context(enable_metadata_routing=is_routed):
        steps = StandardScaler(), Recording()
        if is_routed:
            steps = [step.set_fit_request(sample_weight=True) for step in steps]
        model = CalibratedClassifier(make_pipeline(*steps), Shrink(), GroupKFold(3))
        model.fit(X, labels, WEIGHTS, groups=np.arange(300) % 7)
    assert sum(Recording.totals) == 3 * WEIGHTS.sum()
    assert_allclose(model.estimator_[0].mean_, np.average(X, axis=0, weights=WEIGHTS))
    assert model.calibrator_.rate_ == pytest.approx(np.average(labels, weights=WEIGHTS))


def test_weights_reach_a_searched_model_or_draw_a_warning():
    X, labels = features(2, 300)
    search = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, cv=2)
    fitted = CalibratedClassifier(search, cv=2).fit(X, labels, WEIGHTS)
    assert fitted.estimator_.best_estimator_.class_count_.sum() == WEIGHTS.sum()
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        CalibratedClassifier(KNeighborsClassifier()).fit(X, labels, WEIGHTS)


def test_kernels_frames_and_folds_that_leave_rows_out():
    X, labels = features(2)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    linear = CalibratedClassifier(SVC(kernel="linear"), cv=TimeSeriesSplit(3)).fit(frame, labels)
    kernel = clone(linear).set_params(estimator__kernel="precomputed").fit(X @ X.T, labels)
    assert_allclose(kernel.predict_proba(X @ X.T), linear.predict_proba(frame), atol=1e-2)
    assert list(linear.feature_names_in_) == list(frame)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [DecisionTreeClassifier, SGDClassifier, Perceptron])
def test_the_default_is_no_worse_than_scikit_learns(model, classes):
    X, labels = features(classes, 6000)
    ours, theirs = (
        log_loss(
            labels[1000:],
            wrap(model(random_state=0)).fit(X[:1000], labels[:1000]).predict_proba(X[1000:]),
        )
        for wrap in (CalibratedClassifier, CalibratedClassifierCV)
    )
    assert ours < 1.005 * theirs


@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_give_grouped_folds_by_default(is_routed):
    X, labels = rng.normal(size=(2200, 5)), rng.integers(0, 2, 2200)
    visits = rng.permutation(np.arange(200).repeat(6))
    with sklearn.config_context(enable_metadata_routing=is_routed):
        model = CalibratedClassifier(DecisionTreeClassifier(random_state=0))
        model.fit(X[visits], labels[visits], groups=visits)
    assert log_loss(labels[200:], model.predict_proba(X[200:])) < 0.72


def test_a_wrapped_one_against_one_svc_is_refused():
    X, labels = features(3)
    piped = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    for model in (
        piped,
        GridSearchCV(piped, {"svc__C": [1]}, cv=2),
        FrozenEstimator(clone(piped).fit(X, labels)),
    ):
        with pytest.raises(ValueError, match="ovr"):
            CalibratedClassifier(model).fit(X, labels)


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("wrap", [CalibratedClassifierCV, CalibratedClassifier])
def test_calls_that_scikit_learns_class_takes(wrap, is_routed):
    X, labels = features(2, 300)
    with sklearn.config_context(enable_metadata_routing=is_routed):
        model = LogisticRegression()
        if is_routed:
            model.set_fit_request(sample_weight=True)
        assert wrap(model).fit(X, labels, sample_weight=WEIGHTS).score(X, labels) > 0.6
        assert wrap(model).fit(X, labels, sample_weight=2.0).score(X, labels) > 0.6
        assert TunedThresholdClassifierCV(wrap(model), cv=2).fit(X, labels).score(X, labels) > 0.6
        assert (
            wrap(TunedThresholdClassifierCV(model, cv=2), cv=2).fit(X, labels).score(X, labels)
            > 0.6
        )


@pytest.mark.parametrize("names", [["fraud", "ok"], ["ant", "bee", "cow"], [1, 2, 3]])
def test_the_saved_calibrator_knows_the_labels_and_serves_the_ensemble(names):
    X, labels = features(len(names))
    model = CalibratedClassifier(GaussianNB()).fit(X, np.array(names)[labels])
    served = calibre.from_json(model.calibrator_.to_json())
    assert served.classes_.tolist() == names
    each = [served.transform(member.predict_proba(X)) for member in model.estimators_]
    assert_allclose(np.mean(each, axis=0), model.predict_proba(X))


def test_margins_that_could_be_probabilities_are_still_margins():
    X, labels = features(2)
    labels = np.arange(len(X)) % 10 > 0
    model = CalibratedClassifier(RidgeClassifier(1e5)).fit(X, labels)
    assert 0 < model.estimator_.decision_function(X).min() < 1
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.9, abs=0.02)


def test_errors_and_options_are_scikit_learns():
    with pytest.raises(NotFittedError) as caught:
        calibre.PlattCalibrator().transform(p)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), calibre.NotFittedError)
    for scores in p, -p:
        theirs = IsotonicRegression(increasing="auto").fit_transform(scores, y)
        assert_allclose(
            calibre.IsotonicCalibrator(increasing="auto").fit_transform(scores, y), theirs
        )
