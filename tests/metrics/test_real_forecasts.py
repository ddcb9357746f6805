"""Published figures, the walkthrough, and awkward real files through every function."""

import re

import calibre
import numpy as np
import oracles
import pytest
from catalogue import BINARY, CLASS_CALIBRATORS, MULTICLASS, OTHERS, numbers
from pytest import approx  # noqa: PT013
from scipy.special import softmax
from scipy.stats import entropy


@pytest.mark.parametrize(
    ("name", "forecaster", "score", "expected"),
    [
        ("niamey", "ENS", "brier", [0.066, 0.044, 0.244]),
        ("niamey", "EPC", "brier", [0.022, 0.032, 0.244]),
        ("niamey", "EMOS", "brier", [0.018, 0.030, 0.244]),
        ("niamey", "Logistic", "brier", [0.017, 0.056, 0.244]),
        ("recidivism", "COMPAS", "brier", [0.019, 0.033, 0.249]),
        ("recidivism", "MTurk", "brier", [0.027, 0.036, 0.249]),
        ("flares_c1", "NOAA", "brier", [0.006, 0.073, 0.211]),
        ("flares_c1", "NOAA", "log", [0.027, 0.191, 0.614]),
    ],
)
def test_published_decompositions(real_data, name, forecaster, score, expected):
    data = real_data(name)
    parts = calibre.score_decomposition(data["y"], data[f"p_{forecaster}"], score=score)
    assert list(parts.values())[1:] == approx(expected, abs=0.0005)


def test_published_errors_of_solar_flare_forecasts(real_data):
    data = real_data("flares_c1_731")
    y, p = data["y"], data["p_DAFFS"]
    assert calibre.expected_calibration_error(y, p, n_bins=15) == approx(0.075, abs=0.0005)
    assert calibre.smooth_calibration_error(y, p) == approx(0.067, abs=0.0005)


def test_published_errors_on_imagenet(real_data):
    data = real_data("imagenet_resnext101_top1")
    y, p = data["y"], data["p"]
    assert calibre.expected_calibration_error(y, p, n_bins=20) == approx(0.08073629151433703)
    assert calibre.maximum_calibration_error(y, p, n_bins=20) == approx(0.1919470946617725)


@pytest.mark.parametrize(
    ("name", "ece", "temperature"),
    [
        ("agnews_gpt2", 0.184, 1.3569),
        ("cifar10_resnet20", 0.039, 1.6701),
        ("cifar100_resnet20", 0.103, 1.4402),
    ],
)
def test_published_errors_and_temperatures_of_networks(real_data, name, ece, temperature):
    data = real_data(name)
    y, logits = data["y"], data["logits"]
    found = calibre.top_label_ece(y, softmax(logits, axis=1), estimator="classic")
    assert found == approx(ece, abs=0.0005)
    scaler = calibre.TemperatureScaler(from_logits=True).fit(logits, y)
    assert scaler.temperature_ == approx(temperature, abs=0.0001)
    assert scaler.temperature_ == approx(oracles.temperature(logits.astype(float), y), rel=1e-6)


def test_published_gains_from_a_temperature_and_biases(real_data):
    data = real_data("agnews_gpt2")
    y, P = data["y"], softmax(data["logits"], axis=1)
    scalers = calibre.TemperatureScaler(), calibre.VectorScaler(shared_scale=True)
    tables = [P, *(calibre.cross_val_calibrate(scaler, P, y) for scaler in scalers)]
    losses = [calibre.log_loss(y, table) / entropy(np.bincount(y)) for table in tables]
    assert losses == approx([0.814, 0.797, 0.536], abs=0.001)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", BINARY | OTHERS)
def test_rows_that_overshoot_one_go_through(real_data, name):
    data = real_data("imdb")
    assert np.isfinite(numbers((BINARY | OTHERS)[name](data["y"], data["p"]))).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file", ["imdb", "news20"])
@pytest.mark.parametrize("name", MULTICLASS)
def test_awkward_class_probabilities_go_through(real_data, name, file):
    data = real_data(file)
    y, P = data["y"], data["p"]
    result = MULTICLASS[name](y, P)
    assert np.isfinite(numbers(result)).all()
    if name in CLASS_CALIBRATORS:
        assert result.sum(axis=1) == approx(1, abs=1e-12)
        assert calibre.log_loss(y, result) < calibre.log_loss(y, P) + 1e-4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", BINARY | OTHERS)
def test_mostly_exact_zeros_go_through(real_data, name):
    data = real_data("news20")
    for y, p in [calibre.top_label(data["y"], data["p"]), (data["y"] == 3, data["p"][:, 3])]:
        values = numbers((BINARY | OTHERS)[name](y, p))
        assert np.isfinite(values).all()


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_walkthrough_prints_its_figures(shared, capsys):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    text, namespace = (shared / "walkthrough.md").read_text(encoding="utf-8"), {}
    for cell in re.findall(r"^```\{code-cell\}\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(cell, namespace)
    pyplot.close("all")
    # The profile's words, which are indented furthest, are not among the expected figures.
    lines = capsys.readouterr().out.splitlines()
    printed = [line for line in lines if line and not line.startswith(" " * 11)]
    # The expected file has two blocks of rate 1/30 that rounding kept apart. Equal blocks pool.
    expected = (shared / "walkthrough.expected.txt").read_text().replace("0.01900", "0.01899")
    assert printed == expected.splitlines()
