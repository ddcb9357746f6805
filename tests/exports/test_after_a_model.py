"""A calibrator after a real model's ONNX graph gives what it gives after the model itself."""

import calibre
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from calibre import export
from calibre.sklearn import CalibratedClassifier
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(900, 4)).astype(np.float32)
LABELS = {
    2: np.where(rng.random(900) < expit(2 * X[:, 0]), "ok", "fraud"),
    3: (X[:, :3] + rng.gumbel(size=(900, 3)) / 2).argmax(axis=1) + 5,
}
MODELS = {
    "logistic": linear_model.LogisticRegression,
    "forest": lambda: ensemble.RandomForestClassifier(10, max_depth=3, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=5),
    "bayes": naive_bayes.GaussianNB,
    "neighbours": neighbors.KNeighborsClassifier,
    "network": lambda: neural_network.MLPClassifier(5, max_iter=20, random_state=0),
    "one against the rest": lambda: OneVsRestClassifier(linear_model.LogisticRegression()),
    "linear svm": svm.LinearSVC,
    "sgd": lambda: make_pipeline(StandardScaler(), linear_model.SGDClassifier(random_state=0)),
    "svm": svm.SVC,
}


def run(graph, **inputs):
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)[-1]


def graph_of(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 15]> g {text}')


def check(graph, scores, labels, are_margins, name="X"):
    """The right calibrator agrees, and one of the other scale is refused."""
    is_binary = len(set(labels)) == 2
    given = scores[:, 1] if is_binary and scores.ndim == 2 else scores
    options = {"pos_label": max(labels.tolist())} if is_binary else {}
    fitted = calibre.VectorScaler(from_logits=are_margins, **options).fit(given, labels)
    found = run(export.to_onnx(fitted, after=graph), **{name: X})
    assert_allclose(found[:, -1] if is_binary else found, fitted.transform(given), atol=2e-4)
    other = calibre.VectorScaler(from_logits=not are_margins, **options)
    converted = (
        (expit(given) if is_binary else softmax(given, axis=1))
        if are_margins
        else np.log(given + 0.01)
    )
    with pytest.raises(ValueError, match="was fitted on"):
        export.to_onnx(other.fit(converted, labels), after=graph)


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize("name", MODELS)
def test_after_scikit_learn(name, classes):
    model = MODELS[name]().fit(X, LABELS[classes])
    are_margins = not hasattr(model, "predict_proba")
    scores = model.decision_function(X) if are_margins else model.predict_proba(X)
    options = {"raw_scores": True} if name == "sgd" else None
    check(skl2onnx.to_onnx(model, X[:1], options=options), scores, LABELS[classes], are_margins)


@pytest.mark.parametrize("zipmap", [True, False, "columns"])
def test_the_event_may_be_the_first_column(zipmap):
    model = linear_model.LogisticRegression().fit(X, LABELS[2])
    scores = model.predict_proba(X)[:, 0]
    fitted = calibre.PlattCalibrator(pos_label="fraud").fit(scores**2, LABELS[2])
    graph = export.to_onnx(fitted, after=skl2onnx.to_onnx(model, X[:1], options={"zipmap": zipmap}))
    assert_allclose(run(graph, X=X)[:, 0], fitted.transform(scores), atol=1e-5)


@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_after_boosted_trees(library, classes):
    module, tools = pytest.importorskip(library), pytest.importorskip("onnxmltools")
    from onnxmltools.convert.common.data_types import FloatTensorType

    labels = np.unique(LABELS[classes], return_inverse=True)[1]
    model = (module.XGBClassifier if library == "xgboost" else module.LGBMClassifier)(
        n_estimators=10
    ).fit(X, labels)
    graph = getattr(tools, f"convert_{library}")(
        model, initial_types=[("X", FloatTensorType([None, 4]))]
    )
    check(graph, model.predict_proba(X), labels, False)


@pytest.mark.parametrize("ends_in_softmax", [True, False])
def test_after_torch(ends_in_softmax):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(4, 3), *[torch.nn.Softmax(-1)] * ends_in_softmax
    ).eval()
    graph = torch.onnx.export(model, (torch.tensor(X),), input_names=["X"], dynamo=True).model_proto
    check(graph, model(torch.tensor(X)).detach().numpy(), LABELS[3], not ends_in_softmax)


def test_a_curve_of_margins_is_not_given_probabilities():
    graph = graph_of("(float[N] x) => (float[N] out) { out = Sigmoid(x) }")
    curve = calibre.IsotonicCalibrator().fit(X[:, 0], LABELS[2] == "ok")
    with pytest.raises(ValueError, match="logits or margins, but after gives probabilities"):
        export.to_onnx(curve, after=graph)


def test_what_a_graph_does_not_show_is_declared():
    graph = graph_of("(float[N, K] x) => (float[N, K] out) { out = Identity(x) }")
    p = expit(X[:, 0])
    fitted = calibre.PlattCalibrator().fit(p**2, LABELS[2] == "ok")
    with pytest.raises(ValueError, match="gives="):
        export.to_onnx(fitted, after=graph)
    with pytest.raises(ValueError, match="n_columns="):
        export.to_onnx(fitted, after=graph, gives="probabilities")
    whole = export.to_onnx(fitted, after=graph, gives="probabilities", n_columns=2)
    assert_allclose(run(whole, x=np.c_[1 - p, p])[:, 1], fitted.transform(p), atol=1e-6)


def test_after_a_sequence_of_logits():
    graph = graph_of("(float[N, T, 3] x) => (float[N, T, 3] out) { out = LogSoftmax(x) }")
    fitted = calibre.TemperatureScaler(from_logits=True).fit(X[:, :3], LABELS[3] - 5)
    found = run(export.to_onnx(fitted, after=graph), x=X[:, :3].reshape(30, 30, 3))
    assert_allclose(found, fitted.transform(X[:, :3]).reshape(30, 30, 3), atol=1e-6)


def test_features_share_the_models_inputs():
    graph = graph_of(
        "(float[N, 1] age) => (float[N, 1] probabilities) { probabilities = Sigmoid(age) }"
    )
    features = pd.DataFrame({"age": X[:, 0], "probabilities": X[:, 1]})
    fitted = calibre.SegmentCalibrator().fit(
        expit(X[:, 0]), X[:, 0] + X[:, 1] + X[:, 2] > 0, features=features
    )
    whole = export.to_onnx(fitted, after=graph)
    onnx.checker.check_model(whole)
    found = run(whole, age=X[:, :1], probabilities=X[:, 1].astype(float))
    assert_allclose(found.ravel(), fitted.transform(expit(X[:, 0]), features=features), atol=1e-5)


@pytest.mark.parametrize("form", ["ensemble", "single", "frozen"])
@pytest.mark.parametrize("classes", LABELS)
@pytest.mark.parametrize("name", ["logistic", "linear svm", "sgd", "svm", "boosting"])
def test_a_calibrated_classifier_converts_whole(name, classes, form):
    estimator = (
        FrozenEstimator(MODELS[name]().fit(X, LABELS[classes]))
        if form == "frozen"
        else MODELS[name]()
    )
    model = CalibratedClassifier(estimator, cv=2, ensemble=form == "ensemble").fit(
        X, LABELS[classes]
    )
    graph = skl2onnx.to_onnx(
        model, X[:1], options={id(model): {"zipmap": False}} if classes == 2 else None
    )
    labels, found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
    assert_allclose(pd.DataFrame(found), model.predict_proba(X), atol=1e-3)
    assert np.mean(labels == model.predict(X)) > 0.99
