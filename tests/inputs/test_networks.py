"""A neural network's outputs as they come: tensors, shapes, masks, vocabularies and labels."""

import pickle

import calibre
import ml_dtypes
import numpy as np
import pytest
from catalogue import CLASS_CALIBRATORS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.special import expit, log_softmax, softmax


def outputs(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    Z = rng.normal(0, 4, (rows, classes)).astype(np.float32)
    return (Z / 1.5 + rng.gumbel(size=Z.shape)).argmax(axis=1), Z


def figures(y, Z):
    options = {"from_logits": True}
    scaler = calibre.TemperatureScaler(**options).fit(Z, y)
    measures = calibre.log_loss, calibre.brier_score, calibre.top_label_ece
    return [
        *(measure(y, Z, **options) for measure in measures),
        scaler.temperature_,
        scaler.transform(Z)[3].max(),
    ]


@pytest.mark.parametrize("shape", [(50, 6), (3000, 30), (200, 2500)])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_its_exact_values(shape, dtype):
    y, Z = outputs(*shape)
    Z[0, (y[0] + 1) % shape[1]], Z[1, 0] = -np.inf, 1e-6
    assert_allclose(
        figures(y, Z.astype(dtype)), figures(y, Z.astype(dtype).astype(float)), rtol=1e-9
    )


@pytest.mark.parametrize("shape", [(50, 6), (200, 2500)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_with_gradients(shape, dtype):
    torch = pytest.importorskip("torch")
    y, Z = outputs(*shape)
    tensor = torch.tensor(Z, dtype=getattr(torch, dtype), requires_grad=True)
    expected = figures(y, tensor.detach().double().numpy())
    assert_allclose(figures(torch.tensor(y), tensor), expected, rtol=1e-9)
    labels, rows = calibre.flatten(
        torch.tensor(np.r_[-100, y[1:]]).view(10, -1),
        tensor.view(10, -1, shape[1]),
        class_axis=-1,
        ignore=-100,
    )
    assert calibre.log_loss(labels, rows, from_logits=True) == pytest.approx(
        calibre.log_loss(y[1:], tensor[1:], from_logits=True)
    )


def test_a_tensor_is_detached_and_brought_to_the_host():
    class Tensor:
        def __init__(self, values, steps=()):
            self.values, self.steps = values, steps

        def detach(self):
            return Tensor(self.values, (*self.steps, "detach"))

        def cpu(self):
            return Tensor(self.values, (*self.steps, "cpu"))

        def numpy(self):
            assert self.steps == ("detach", "cpu")
            return self.values

    y, Z = outputs(50, 4)
    assert figures(Tensor(y), Tensor(Z)) == figures(y, Z)


@pytest.mark.parametrize("classes", [2049, 50_257])
def test_a_vocabulary_gives_the_figures_of_its_softmax(classes):
    y, Z = outputs(130, classes)
    weights = np.arange(130) % 3
    Z[0], P = np.nan, softmax(Z.astype(float), axis=1)
    for measure in (
        calibre.log_loss,
        calibre.brier_score,
        lambda *a, **k: calibre.top_label_ece(*a, estimator="classic", **k),
    ):
        assert measure(y, Z, sample_weight=weights, from_logits=True) == pytest.approx(
            measure(y, P, sample_weight=weights), rel=1e-10
        )
    best = optimize.minimize_scalar(
        lambda t: -log_softmax(Z[1:].astype(float) / t, axis=1)[np.arange(129), y[1:]].mean(),
        bounds=(1, 2),
    )
    assert calibre.TemperatureScaler(from_logits=True).fit(
        Z[1:], y[1:]
    ).temperature_ == pytest.approx(best.x, rel=1e-4)
    with pytest.raises(ValueError, match=r"y_pred\[0, 0\]"):
        calibre.log_loss(y, Z, from_logits=True)


def test_a_million_classes():
    y, Z = outputs(8, 1_000_000)
    Q = calibre.AutoCalibrator(from_logits=True).fit_transform(Z, y)
    assert_allclose(Q.sum(axis=1), 1)
    assert calibre.log_loss(y, Q) < calibre.log_loss(y, Z, from_logits=True) + 0.1


def test_the_mass_of_the_top_k():
    y, Z = outputs(500, 9)
    P = softmax(Z.astype(float), axis=1)
    hits, mass = calibre.top_label(y, P, k=3)
    assert_array_equal(hits, (np.argsort(-P)[:, :3] == y[:, None]).any(axis=1))
    assert_allclose(mass, np.sort(P)[:, -3:].sum(axis=1))
    assert calibre.top_label_ece(y, Z, k=3, estimator="classic", from_logits=True) == pytest.approx(
        calibre.expected_calibration_error(hits, mass, n_bins=15)
    )


def test_images_and_sequences():
    y, Z = outputs(120, 5)
    images, masks = (
        Z.reshape(4, 5, 6, 5).transpose(0, 3, 1, 2).copy(),
        np.r_[255, y[1:]].reshape(4, 5, 6),
    )
    labels, rows = calibre.flatten(masks, images, class_axis=1, ignore=255)
    assert_array_equal(rows, Z[1:])
    assert np.shares_memory(
        calibre.flatten(y.reshape(4, 30), Z.reshape(4, 30, 5), class_axis=-1, ignore=-100)[1], Z
    )
    fitted = calibre.VectorScaler(from_logits=True).fit(rows, labels)
    assert_array_equal(fitted.transform(images, class_axis=1)[2, :, 3, 4], fitted.transform(Z)[82])
    binary = calibre.PlattCalibrator(from_logits=True).fit(
        *calibre.flatten(masks == 1, images[:, 1], class_axis=None)[::-1]
    )
    assert binary.transform(images[:, 1], class_axis=None).shape == masks.shape
    for call in (
        lambda: fitted.transform(images),
        lambda: calibre.log_loss(masks, images, from_logits=True),
    ):
        with pytest.raises(ValueError, match="flatten"):
            call()
    with pytest.raises(ValueError, match="class_axis=-1"):
        calibre.flatten(masks, images, class_axis=-1)


@pytest.mark.parametrize("name", CLASS_CALIBRATORS)
def test_padded_options_stay_at_zero(name):
    rng = np.random.default_rng(0)
    Z = np.where(np.arange(6) < rng.integers(2, 7, (2000, 1)), rng.normal(0, 2, (2000, 6)), -np.inf)
    y = (Z / 2 + (np.sort(Z)[:, [-2]] == Z) + rng.gumbel(size=Z.shape)).argmax(axis=1)
    Q = CLASS_CALIBRATORS[name](from_logits=True).fit_transform(Z, y)
    assert_array_equal(Q == 0, np.isinf(Z))
    assert calibre.log_loss(y, Q) < calibre.log_loss(y, Z, from_logits=True)


@pytest.mark.parametrize("spread", [0.0, 1.0])
def test_labels_are_shrunk_by_as_much_as_they_are_alike(spread):
    rng = np.random.default_rng(0)
    z = np.log(np.geomspace(1e-4, 0.1, 300)) - 0.5 + rng.normal(0, 1.2, (3000, 300))
    truth, scores = (
        expit(z),
        expit(z * (1.4 + rng.normal(0, 0.15 * spread, 300)) + 1 + rng.normal(0, spread, 300)),
    )
    y = rng.random((1000, 300)) < truth[:1000]
    fitted = calibre.PerLabelCalibrator().fit(scores[:1000], y)
    pooled = (
        calibre.PlattCalibrator()
        .fit(scores[:1000].ravel(), y.ravel())
        .transform(scores, class_axis=None)
    )
    ours, shared, best = (
        calibre.log_loss(truth[1000:].ravel(), q[1000:].ravel())
        for q in (fitted.transform(scores), pooled, truth)
    )
    assert ours - best < (0.25 * (shared - best) if spread else 0.002 * best)
    assert_array_equal(
        calibre.from_json(fitted.to_json()).transform(scores[0]), fitted.transform(scores)[0]
    )
    table = calibre.calibration_table(y, scores[:1000], by="label")
    assert_allclose(table["observed"], y.sum(axis=0))


@pytest.mark.parametrize("top_label", [True, False])
def test_a_validation_loop(top_label, tmp_path):
    y, Z = outputs(600, 3000 if top_label else 7)
    workers = [calibre.ScoreSummary(top_label=top_label, from_logits=True) for _ in range(2)]
    for start in range(0, 600, 50):
        workers[start // 300].update(y[start : start + 50], Z[start : start + 50])
    pickle.loads(pickle.dumps(workers[0])).merge(workers[1]).save(tmp_path / "summary.json")
    assert (tmp_path / "summary.json").stat().st_size < (100_000 if top_label else 700_000)
    report = calibre.load(tmp_path / "summary.json").report()
    assert [report.log_loss, report.brier_score] == pytest.approx(figures(y, Z)[:2])
    whole = calibre.calibration_report(*calibre.top_label(y, Z, from_logits=True))
    assert (report.n_observations, report.n_events, report.verdict) == (
        600,
        whole.n_events,
        whole.verdict,
    )
    assert report.estimates["slope"].value == pytest.approx(
        whole.estimates["slope"].value, rel=1e-3
    )
    with pytest.raises(ValueError, match="top label"):
        workers[0].merge(
            calibre.ScoreSummary(top_label=not top_label).update(y[:1], Z[:1], from_logits=True)
        )
