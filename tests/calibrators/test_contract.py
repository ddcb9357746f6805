"""What every calibrator does alike, ours or a user's."""

import copy
import pickle

import calibre
import numpy as np
import pytest
from catalogue import BINARY_CALIBRATORS, CALIBRATORS, CLASS_CALIBRATORS, SPECIAL_CLASSES
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass, normalised


class Shift(calibre.BaseCalibrator):
    def __init__(self, *, share=1.0):
        self.share = share

    def _fit_impl(self, X, y, sample_weight=None):
        self.shift_ = self.share * np.average(y - X, weights=sample_weight)

    def transform(self, X):
        return np.clip(np.asarray(X) + self.shift_, 0, 1)


class OwnCentered(calibre.CenteredIsotonicCalibrator):
    """The same fit, which `PerClassCalibrator` must run in Python."""


class OwnPlatt(calibre.PlattCalibrator):
    pass


def per_class_own(**options):
    return calibre.PerClassCalibrator(OwnCentered(), **options)


ALL = {**CALIBRATORS, "per-class own": per_class_own, "own": Shift}
CASES = [(name, 0) for name in ALL] + [(name, 4) for name in [*CLASS_CALIBRATORS, "per-class own"]]
SAVED = [case for case in CASES if "own" not in case[0]]
OURS = [case for case in CASES if case[0] != "own"]


def rows(classes, seed=0, n=200):
    y, X = multiclass(n, classes, seed, 1.7) if classes else binary(n, seed, 0.6)
    return X, y


def test_the_catalogue_has_every_calibrator():
    public = [getattr(calibre, name) for name in calibre.__all__]
    classes = {c for c in public if isinstance(c, type) and issubclass(c, calibre.BaseCalibrator)}
    classes -= {getattr(calibre, name) for name in SPECIAL_CLASSES}
    assert classes - {calibre.BaseCalibrator} == {type(make()) for make in CALIBRATORS.values()}


@pytest.mark.parametrize(("name", "classes"), CASES)
def test_fit_clone_and_pickle(name, classes):
    (X, y), (new, _), calibrator = rows(classes), rows(classes, 1), ALL[name]()
    params = repr(calibrator.get_params())
    assert calibrator.fit(X, y) is calibrator
    Q = calibrator.transform(new)
    assert (Q.shape, Q.dtype) == (new.shape, np.float64)
    assert repr(calibrator.get_params()) == params
    twin = calibrator.clone()
    assert repr(twin.get_params()) == params
    assert not twin.__sklearn_is_fitted__()
    assert_array_equal(twin.fit_transform(X, y), calibrator.transform(X))
    for restored in (pickle.loads(pickle.dumps(calibrator)), copy.deepcopy(calibrator)):
        assert_array_equal(restored.transform(new), Q)
    assert_array_equal(pickle.loads(pickle.dumps(ALL[name]())).fit(X, y).transform(new), Q)


@pytest.mark.parametrize("name", ALL)
def test_parameters(name):
    calibrator = ALL[name]()
    for key in calibrator.get_params(deep=False):
        marker = object()
        assert calibrator.set_params(**{key: marker}).get_params()[key] is marker
    with pytest.raises(ValueError, match="colour"):
        calibrator.set_params(colour=1)


def test_nested_parameters():
    calibrator = calibre.PerClassCalibrator(calibre.HistogramCalibrator())
    twin = calibrator.clone().set_params(calibrator__n_bins=3)
    assert (calibrator.calibrator.n_bins, twin.get_params()["calibrator__n_bins"]) == (10, 3)
    assert repr(twin) == "PerClassCalibrator(calibrator=HistogramCalibrator(n_bins=3))"


@pytest.mark.parametrize(("name", "classes"), SAVED)
def test_save_and_load(name, classes, tmp_path):
    X, y = rows(classes)
    calibrator = ALL[name]().fit(X, y)
    calibrator.save(tmp_path / "fit.json")
    loaded = calibre.load(tmp_path / "fit.json")
    assert (type(loaded), loaded.get_params()) == (type(calibrator), calibrator.get_params())
    assert_array_equal(loaded.transform(X), calibrator.transform(X))


@pytest.mark.parametrize(("name", "classes"), CASES)
def test_a_failed_fit_changes_nothing_and_a_new_one_everything(name, classes):
    (X, y), (new, labels) = rows(classes), rows(classes, 1)
    calibrator = ALL[name]().fit(X, y)
    before, state = calibrator.transform(new), pickle.dumps(calibrator)
    for bad in [(X * np.nan, y), (X, y[1:]), (X, y, -np.ones(200)), (np.ones((200, 7)), y)]:
        with pytest.raises(ValueError, match=r"."):
            calibrator.fit(*bad)
        assert pickle.dumps(calibrator) == state
    X[:] = 0
    assert_array_equal(calibrator.transform(new), before)
    assert_array_equal(
        calibrator.fit_transform(new, labels), ALL[name]().fit_transform(new, labels)
    )


@pytest.mark.parametrize(("name", "classes"), OURS)
def test_single_rows_and_empty_batches(name, classes):
    X, y = rows(classes)
    with pytest.raises(calibre.NotFittedError, match="fit"):
        ALL[name]().transform(X)
    calibrator = ALL[name]().fit(X, y)
    Q = calibrator.transform(X)
    for row in range(12):
        for one in (X[row], X[row].tolist(), np.array(X[row]), X[row : row + 1]):
            assert np.shape(calibrator.transform(one)) == np.shape(one)
            assert_array_equal(np.ravel(calibrator.transform(one)), np.ravel(Q[row]))
    assert calibrator.transform(X[:0]).shape == X[:0].shape
    assert calibrator.transform([]).size == 0
    if not classes:
        assert isinstance(calibrator.transform(0.3), float)
        assert calibrator.transform(1) == calibrator.transform(np.float32(1))
        assert_array_equal(calibrator.transform(X[:2]), Q[:2])
    for bad in (X * np.nan, np.full((2, 5), 0.2), X[None, :, None], "0.5", None, np.nan):
        with pytest.raises((ValueError, TypeError), match="X"):
            calibrator.transform(bad)


@pytest.mark.parametrize("name", [*CALIBRATORS, "per-class own"])
def test_a_fit_on_two_columns_takes_one_and_a_row(name):
    p, y = rows(0)
    P = np.column_stack([1 - p, p])
    calibrator = ALL[name]().fit(P, y)
    Q = calibrator.transform(P)
    assert_allclose(calibrator.transform(p[:, None]), Q[:, 1:], atol=1e-12)
    assert_allclose(calibrator.transform(float(p[0])), Q[0, 1], atol=1e-12)
    if name in BINARY_CALIBRATORS:
        assert_allclose(calibrator.transform(p[:2]), Q[:2, 1], atol=1e-12)
    else:
        assert_allclose(calibrator.transform(P[0]), Q[0], atol=1e-12)


@pytest.mark.parametrize(
    "name", [name for name in CALIBRATORS if not name.startswith(("rel", "near"))]
)
def test_a_fit_does_not_keep_its_rows(name):
    X, y = rows(0, n=20_000)
    assert len(pickle.dumps(ALL[name]().fit(X, y))) < X.nbytes / 4


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", [*BINARY_CALIBRATORS, "own"])
def test_per_class_is_one_fit_for_each_column(name, weighted):
    P, y = rows(4)
    w = np.arange(200) % 3 if weighted else None
    size = w.sum() if weighted else 200
    Q = np.column_stack([ALL[name]().fit(P[:, k], y == k, w).transform(P[:, k]) for k in range(4)])
    plain = calibre.PerClassCalibrator(ALL[name](), smoothing=False).fit_transform(P, y, w)
    assert_allclose(plain, normalised(Q), atol=1e-9)
    smoothed = calibre.PerClassCalibrator(ALL[name]()).fit_transform(P, y, w)
    assert_allclose(smoothed, (size * normalised(Q) + 1 / 4) / (size + 1), atol=1e-9)


@pytest.mark.parametrize("weight", [1, 0.01, 5])
@pytest.mark.parametrize("case", ["plain", "unseen class", "binary", "signs", "logits", "margins"])
def test_a_subclass_gives_what_runs_in_rust(case, weight):
    X, y = rows(0 if case in ("binary", "signs") else 4)
    y = {"unseen class": y % 3, "signs": 2 * y - 1}.get(case, y)
    X, w = np.log(X) if case in ("logits", "margins") else X, weight * (np.arange(200) % 3)
    pair = calibre.CenteredIsotonicCalibrator(), OwnCentered()
    if case == "margins":
        pair = calibre.PlattCalibrator(from_logits=True), OwnPlatt(from_logits=True)
    ours, own = (
        calibre.PerClassCalibrator(each, from_logits=case == "logits").fit_transform(X, y, w)
        for each in pair
    )
    assert_allclose(own, ours, atol=1e-9)


@pytest.mark.parametrize("name", CLASS_CALIBRATORS)
def test_per_class_needs_a_binary_calibrator(name):
    with pytest.raises(ValueError, match="binary calibrator"):
        calibre.PerClassCalibrator(ALL[name]()).fit(*rows(4))


def test_a_subclass_gets_checked_rows():
    fitted = Shift().fit([[0.5, 0.5], [0.0, 1.0], [0.9, 0.1]], [-1, 1, 1], [1, 1, 0])
    assert fitted.shift_ == -0.25
    with pytest.raises(ValueError, match="pos_label"):
        Shift().fit([0.1, 0.2], [1, 2])


def test_a_subclass_cannot_be_saved_as_data(tmp_path):
    for calibrator in (OwnCentered(), per_class_own()):
        with pytest.raises(TypeError, match="pickle"):
            calibrator.fit(*rows(0)).save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", BINARY_CALIBRATORS)
def test_diagnostics(name):
    X, y = rows(0)
    assert ALL[name]().fit(X, y).get_diagnostics() is None
    calibrator = ALL[name](enable_diagnostics=True).fit(X, y)
    expected = calibre.run_plateau_diagnostics(X, calibrator.transform(X))
    assert calibrator.get_diagnostics() == expected
    assert str(expected["n_plateaus"]) in calibrator.diagnostic_summary()
