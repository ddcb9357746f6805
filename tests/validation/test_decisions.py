"""The value of acting on predictions."""

import pickle

import calibre
import numpy as np
import oracles
import pandas as pd
import pytest
from calibre import DecisionPolicy, DecisionTask
from pytest import approx  # noqa: PT013
from samples import binary

RANKINGS = {
    "coarse": DecisionPolicy(prediction="coarse", rule="rank"),
    "fine": DecisionPolicy(prediction="fine", rule="rank"),
    "both": DecisionPolicy(prediction="coarse", rule="rank", tie_breaker="noise"),
}
THRESHOLDS = {
    "coarse": DecisionPolicy(prediction="coarse"),
    "all": DecisionPolicy(rule="all"),
    "none": DecisionPolicy(rule="none"),
}


def cases(n=100, seed=0):
    y, p = binary(n, seed)
    return y, {"fine": p, "coarse": np.rint(4 * p) / 4, "noise": np.arange(n) % 3}


def ranked(y, predictions, n_resamples=0, **task):
    options = {"policies": RANKINGS, "reference": "coarse", "n_resamples": n_resamples}
    return calibre.decision_report(y, predictions, task=DecisionTask(**task), **options)


@pytest.mark.parametrize("capacity", [0, 1, 17, 50, 99, 100])
def test_ties_at_the_edge_share_the_remaining_places(capacity):
    y, predictions = cases()
    report = ranked(y, pd.DataFrame(predictions), benefit=3, cost=0.5, capacity=capacity)
    for name, policy in RANKINGS.items():
        columns = [predictions[key] for key in (policy.prediction, policy.tie_breaker) if key]
        actions = oracles.ranked_actions(list(zip(*columns, strict=True)), capacity)
        assert report.values[name] == approx(np.mean(actions * (3 * y - 0.5)))
        assert report.action_rates[name] == approx(capacity / 100)
        assert report.differences[name] == approx(report.values[name] - report.values["coarse"])


def test_a_fraction_is_not_rounded_below_itself():
    for places in range(101):
        assert ranked(*cases(), fraction=places / 100).action_rates["fine"] == places / 100
    assert ranked(*cases(), fraction=0.299).action_rates["fine"] == 0.29


def test_thresholds_and_their_paired_interval():
    y, predictions = cases(4000)
    task, gains = DecisionTask(benefit=4, cost=1), 4 * y - 1
    report = calibre.decision_report(
        y, predictions, task=task, policies=THRESHOLDS, reference="all"
    )
    acted = gains * (predictions["coarse"] > 0.25)
    assert dict(report.values) == approx({"coarse": acted.mean(), "all": gains.mean(), "none": 0})
    lead = acted - gains
    margin = 1.96 * lead.std() / np.sqrt(4000)
    expected = lead.mean() - margin, lead.mean() + margin
    assert report.intervals["coarse"] == approx(expected, abs=0.12 * margin)
    assert report.intervals["all"] == (0, 0)


def test_the_interval_of_a_ranking_matches_a_plain_bootstrap():
    (y, predictions), rng = cases(300), np.random.default_rng(0)
    leads = [
        ranked(y[rows], {k: p[rows] for k, p in predictions.items()}, capacity=60).differences[
            "fine"
        ]
        for rows in rng.integers(0, 300, (1000, 300))
    ]
    found = ranked(y, predictions, 4000, capacity=60).intervals["fine"]
    assert found == approx(np.quantile(leads, [0.025, 0.975]), abs=0.3 * np.std(leads))


def test_a_selection_is_evaluated_on_other_cases():
    options = {"task": DecisionTask(fraction=0.1), "policies": RANKINGS, "reference": "coarse"}
    selection = calibre.select_decision_policy(*cases(2000), case_ids=range(2000), **options)
    selection = pickle.loads(pickle.dumps(selection))
    assert selection.to_dict()["selected"] == "fine"
    report = calibre.evaluate_decision_policy(selection, *cases(100, 1), case_ids=range(-100, 0))
    expected = ranked(*cases(100, 1), 2000, fraction=0.1)
    assert report == expected
    assert pickle.loads(pickle.dumps(report)) == report
    assert "fine" in str(report)
    for ids in (np.arange(1999, 2099), [-1] * 100, range(-99, 0), [*range(-99, 0), np.nan]):
        with pytest.raises(ValueError, match="case_ids"):
            calibre.evaluate_decision_policy(selection, *cases(100, 1), case_ids=ids)


@pytest.mark.parametrize(
    "task",
    [
        {"benefit": 0},
        {"cost": -1},
        {"cost": np.nan},
        {"capacity": 1.5},
        {"capacity": 101},
        {"fraction": 1.1},
        {"capacity": 1, "fraction": 0.1},
    ],
)
def test_a_bad_task_is_refused(task):
    with pytest.raises(ValueError, match=next(iter(task))):
        ranked(*cases(), **task)


def test_policies_must_suit_the_task_and_the_predictions():
    y, predictions = cases()
    with pytest.raises(ValueError, match="capacity"):
        ranked(y, predictions)
    with pytest.raises(ValueError, match="'noise'"):
        ranked(y, {"fine": y, "coarse": y}, capacity=1)
    with pytest.raises(ValueError, match="99"):
        ranked(y[1:], predictions, capacity=1)
