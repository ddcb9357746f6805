"""What `AutoCalibrator` promises."""

import calibre
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass, normalised

pytestmark = pytest.mark.filterwarnings("ignore:the scores run against")


def excess_loss(make, n, seed, **design):
    """The expected log loss on new rows, less that of their true chances."""
    y, P = multiclass(n, seed=seed, **design)
    new, truth = (
        multiclass(2000, seed=999, **design)[1],
        multiclass(2000, design["classes"], 999)[1],
    )
    return np.mean(np.sum(truth * np.log(truth / make().fit(P, y).transform(new)), axis=1))


@pytest.mark.parametrize(
    "design",
    [
        {"classes": 4},
        {"classes": 4, "power": 2.2},
        {"classes": 4, "factor": [1, 3, 1, 3]},
        {"classes": 4, "power": np.linspace(0.6, 2.4, 4)},
        {"classes": 2, "power": np.array([0.6, 2.4])},
    ],
)
def test_it_is_close_to_the_best_single_method(design):
    def mean_excess(make):
        return np.mean([excess_loss(make, 2000, seed, **design) for seed in range(4)])

    singles = calibre.TemperatureScaler, calibre.VectorScaler, calibre.PerClassCalibrator
    assert mean_excess(calibre.AutoCalibrator) < min(map(mean_excess, singles)) + 0.005


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_thirty_rows_do_little_harm_to_a_calibrated_model(classes):
    losses = [excess_loss(calibre.AutoCalibrator, 30, seed, classes=classes) for seed in range(20)]
    assert np.mean(losses) < 0.08


@pytest.mark.parametrize("preserve", [None, "argmax"])
@pytest.mark.parametrize("n", [30, 1000])
def test_no_class_gets_zero_even_if_never_seen(n, preserve):
    y, P = multiclass(n, 3, power=3)
    P = normalised(np.column_stack([P.round(1), np.zeros(n)]))
    auto = calibre.AutoCalibrator(preserve=preserve).fit(P, y)
    Q = auto.transform(np.vstack([P, np.eye(4)]))
    assert Q.min() > 0
    assert_allclose(Q.sum(axis=1), 1)
    sure = calibre.AutoCalibrator(preserve=preserve, from_logits=True)
    q = sure.fit([-50, 50] * n, [0, 1] * n).transform([-1e6, 0, 1e6])
    assert 0 < q.min() <= q.max() < 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("classes", [2, 6])
def test_preserving_the_predicted_class(classes, seed):
    y, P = multiclass(600, classes, seed, np.linspace(0.5, 2.5, classes))
    auto = calibre.AutoCalibrator(preserve="argmax").fit(P, y)
    for table in (P, P.round(2)):
        assert_array_equal(auto.transform(table).argmax(axis=1), table.argmax(axis=1))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("scale", [0.1, 0.5, 3])
def test_preserving_the_ranking(scale, seed):
    y, p = binary(600, seed, scale, 1)
    auto = calibre.AutoCalibrator(preserve="ranking").fit(p, y)
    assert np.all(np.diff(auto.transform(np.linspace(0, 1, 1001))) > 0)


def test_a_ranking_needs_binary_scores():
    with pytest.raises(ValueError, match="ranking"):
        calibre.AutoCalibrator(preserve="ranking").fit(*multiclass(60)[::-1])


def test_it_shows_its_work():
    y, P = multiclass(1000, power=2)
    auto = calibre.AutoCalibrator().fit(P, y)
    assert sum(candidate.weight for candidate in auto.candidates_) == pytest.approx(1)
    assert auto.method_.startswith(max(auto.candidates_, key=lambda one: one.weight).method)
    assert all(candidate.method in str(auto.candidates_) for candidate in auto.candidates_)
