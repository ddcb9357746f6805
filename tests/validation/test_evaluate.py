"""`evaluate` against the single functions, textbook formulas and simulation."""

import json
import pickle

import calibre
import numpy as np
import pandas as pd
import pytest
from calibre.validation._statistics import _catalogue
from numpy.testing import assert_allclose
from samples import binary, multiclass, normalised
from scipy import stats
from scipy.special import expit, logit
from sklearn.metrics import accuracy_score, roc_auc_score

ALL = list(_catalogue(15))
SMOOTH = [
    "log_loss",
    "brier_score",
    "scaled_brier_score",
    "accuracy",
    "auc",
    "observed_expected",
    "intercept",
    "slope",
]
y, p = binary(900, scale=0.7)
Y, P = multiclass(900, 4, power=1.5)
SITE = np.array(["north", "south", None])[np.arange(900) % 3]
WEIGHTS = 0.5 + np.arange(900) % 5


def ends(found, names=("lower", "upper")):
    return np.column_stack([found[name] for name in names])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_binary_values_are_those_of_the_single_functions(weights):
    found, options = (
        calibre.evaluate(y, p, metrics=ALL, sample_weight=weights).flat(),
        {"sample_weight": weights},
    )
    slope = calibre.calibration_slope(y, p, **options)
    rate = np.average(y, weights=weights)
    expected = {
        "accuracy": accuracy_score(y, p > 0.5, **options),
        "auc": roc_auc_score(y, p, **options),
        "aurc": calibre.risk_coverage(y, np.c_[1 - p, p], **options).aurc,
        "ece": calibre.expected_calibration_error(y, p, n_bins=15, **options),
        "mce": calibre.maximum_calibration_error(y, p, n_bins=15, **options),
        "ici": calibre.smooth_reliability(y, p, **options).ici,
        "intercept": slope.intercept,
        "slope": slope.slope,
        "observed_expected": rate / np.average(p, weights=weights),
        "scaled_brier_score": 1 - calibre.brier_score(y, p, **options) / (rate * (1 - rate)),
    }
    for name in found.keys() - expected.keys():
        function = getattr(calibre, name)
        expected[name] = function(
            y, p, **options, **{"n_bins": 15} if "n_bins" in function.__kwdefaults__ else {}
        )
    assert found == pytest.approx(expected, rel=1e-9)


def test_class_values_are_those_of_the_single_functions():
    found, (is_right, confidence) = (
        calibre.evaluate(Y, P, metrics=ALL).flat(),
        calibre.top_label(Y, P),
    )
    assert found["auc"] == pytest.approx(roc_auc_score(Y, P, multi_class="ovr"))
    assert found["accuracy"] == pytest.approx(is_right.mean())
    assert found["ece"] == calibre.top_label_ece(Y, P, estimator="classic")
    assert found["top_label_slope"] == calibre.calibration_slope(is_right, confidence).slope
    for name in "log_loss", "brier_score", "top_label_ece", "classwise_ece":
        assert found[name] == getattr(calibre, name)(Y, P)
    constant = calibre.brier_score(Y, np.tile(np.bincount(Y) / 900, (900, 1)))
    assert found["scaled_brier_score"] == pytest.approx(1 - found["brier_score"] / constant)
    assert "slope" not in found


@pytest.mark.parametrize(("labels", "scores"), [(y, p), (Y, P)])
@pytest.mark.parametrize(
    "design", [{}, {"sample_weight": WEIGHTS}, {"groups": np.arange(900) // 7}]
)
def test_a_group_is_its_own_rows(labels, scores, design):
    models = {"a": scores, "b": normalised(scores**0.8) if scores.ndim == 2 else scores**0.8}
    whole = pd.DataFrame(
        calibre.evaluate(
            labels, models, metrics=ALL, by={"site": SITE}, reference="a", **design
        ).to_dict()
    )
    rows = SITE == "south"
    own = {name: values[rows] for name, values in design.items()}
    alone = calibre.evaluate(
        labels[rows],
        {name: one[rows] for name, one in models.items()},
        metrics=ALL,
        reference="a",
        **own,
    )
    for name, values in alone.columns.items():
        assert_allclose(
            whole[whole.site == "south"][name].astype(float), values, rtol=1e-6, atol=1e-12
        )


def test_classes_and_independent_labels_are_binary_problems():
    one_hot = np.eye(4)[Y]
    by_class, by_label = (
        calibre.evaluate(Y, P, by="class"),
        calibre.evaluate(one_hot, P, by="label"),
    )
    each = np.vstack(
        [ends(calibre.evaluate(k == Y, P[:, k]), ("value", "lower", "upper")) for k in range(4)]
    )
    for found in by_class, by_label:
        assert_allclose(ends(found, ("value", "lower", "upper")), each, rtol=1e-9)
    assert list(by_label.flat())[:2] == ["0/log_loss", "0/brier_score"]


def test_counts_are_repeated_rows():
    copies, models = np.arange(900) % 4, {"a": p, "b": p**1.2}
    counted = calibre.evaluate(y, models, reference="a", sample_weight=calibre.counts(copies))
    repeated = calibre.evaluate(
        y.repeat(copies), {name: one.repeat(copies) for name, one in models.items()}, reference="a"
    )
    for name, values in repeated.columns.items():
        assert_allclose(counted[name], values, rtol=1e-6, atol=1e-12)


def test_a_difference_of_losses_is_a_paired_t_test_and_of_aucs_delongs():
    other = expit(logit(p) + np.random.default_rng(5).normal(0, 1, 900))
    found = calibre.evaluate(y, {"a": p, "b": other}, metrics=["brier_score", "auc"], reference="a")
    test = stats.ttest_rel((other - y) ** 2, (p - y) ** 2)
    assert found["p_value"][2] == pytest.approx(test.pvalue, rel=1e-6)
    assert_allclose(
        ends(found, ("difference_lower", "difference_upper"))[2],
        test.confidence_interval(),
        rtol=1e-6,
    )
    wins = np.subtract(*(1.0 * (one[y == 1, None] > one[y == 0]) for one in (other, p)))
    parts = [wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)]
    degrees = sum(parts) ** 2 / sum(
        part**2 / (wins.shape[1 - axis] - 1) for axis, part in enumerate(parts)
    )
    assert found["p_value"][3] == pytest.approx(
        2 * stats.t.sf(abs(wins.mean()) / np.sqrt(sum(parts)), degrees)
    )


def population(rng, count, classes):
    """Labels, and two models that are both miscalibrated."""
    labels, first = (
        multiclass(count, classes, rng, 1.4) if classes else binary(count, rng, 0.8, 0.3)
    )
    noisy = first * np.exp(rng.normal(0, 0.4, first.shape))
    return labels, {"a": first, "b": normalised(noisy) if classes else noisy / (noisy + 1 - first)}


@pytest.mark.parametrize("classes", [0, 4])
@pytest.mark.parametrize("design", ["plain", "copies", "weights"])
def test_intervals_cover_and_are_no_wider_than_the_noise(classes, design):
    rng, metrics = np.random.default_rng(0), [*SMOOTH, "ece", "debiased_calibration_error"]
    labels, models = population(rng, 200_000, classes)
    truth, trials = calibre.evaluate(labels, models, metrics=metrics, reference="a"), []
    for _ in range(250):
        rows, options = rng.integers(0, len(labels), 700), {}
        if design == "copies":
            rows = rows.repeat(rng.integers(1, 5, 700))
            options = {"groups": rows}
        elif design == "weights":
            options = {"sample_weight": rng.lognormal(0, 0.7, 700)}
        trials.append(
            calibre.evaluate(
                labels[rows],
                {name: one[rows] for name, one in models.items()},
                metrics=metrics,
                reference="a",
                **options,
            )
        )
    is_smooth = np.array([name not in metrics[-2:] for name in truth["metric"]])
    for value, lower, upper in (
        ("value", "lower", "upper"),
        ("difference", "difference_lower", "difference_upper"),
    ):
        found, low, high = (
            np.array([one[name] for one in trials]) for name in (value, lower, upper)
        )
        has_interval = (
            is_smooth & (np.array(truth["model"]) == "b")
            if value == "difference"
            else is_smooth | True
        )
        assert (np.isfinite(low).all(axis=0) == has_interval).all()
        covered = ((low <= truth[value]) & (truth[value] <= high)).mean(axis=0)
        widths = (high - low).mean(axis=0) / (3.92 * found.std(axis=0))
        assert covered[has_interval].min() > 0.9
        assert widths[has_interval & is_smooth].max() < 1.2
        assert widths[has_interval].max() < 3.5


def test_strata_remove_the_noise_of_their_sizes():
    rng, (labels, scores) = np.random.default_rng(0), binary(200_000, shift=-2)
    outcomes, rate = np.repeat([0, 1], 300), labels.mean()
    weights, found = calibre.sampling_weights(np.where(outcomes, rate, 1 - rate)), []
    for _ in range(300):
        drawn = np.concatenate([rng.choice(scores[labels == label], 300) for label in (0, 1)])
        options = {"metrics": ["observed_expected", "brier_score"], "sample_weight": weights}
        found.append(
            ends(
                calibre.evaluate(outcomes, drawn, strata=outcomes, **options),
                ("value", "lower", "upper"),
            )
        )
    value, lower, upper = np.moveaxis(found, 2, 0)
    assert_allclose((upper - lower).mean(axis=0), 3.92 * value.std(axis=0), rtol=0.12)
    with pytest.raises(calibre.InputError, match="within one stratum"):
        calibre.evaluate(y, p, groups=np.arange(900) // 2, strata=np.arange(900) % 2)


def test_where_the_rows_cannot_tell_the_interval_is_nan():
    assert np.isnan(ends(calibre.evaluate(y, p, groups=np.zeros(900)))).all()
    separated = calibre.evaluate(
        [0, 0, 1, 1],
        {"a": [0.1, 0.2, 0.8, 0.9], "b": [0.9, 0.8, 0.2, 0.1]},
        metrics="auc",
        reference="a",
    )
    assert (separated["difference"][1], np.isnan(separated["p_value"][1])) == (-1, True)
    assert (
        0.5 < calibre.evaluate([0, 1] * 10, [0.2, 0.8] * 10, metrics="accuracy")["lower"][0] < 0.9
    )


def test_the_result_converts_and_prints():
    found = calibre.evaluate(
        y, {"<b>": p, "new": p**2}, metrics=["ece", "auc"], by=SITE, reference="<b>"
    )
    table = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert list(table) == [
        "model",
        "group",
        "metric",
        "value",
        "lower",
        "upper",
        "difference",
        "difference_lower",
        "difference_upper",
        "p_value",
    ]
    assert {len(column) for column in table.values()} == {12}
    assert list(found.flat())[-1] == "new/missing/auc"
    assert "<b>" not in found._repr_html_()
    assert str(pickle.loads(pickle.dumps(found))) == str(found)
    panels = found.plot()
    assert [panel.get_xlabel() for panel in panels] == ["ece", "auc"]
    assert_allclose(panels[1].lines[1].get_xdata(), found["value"][7::2])
