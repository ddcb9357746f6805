"""Tables, comparisons, curves and audits of bad input are valid, or refused."""

import inspect
import json
import pickle
from functools import partial

import calibre
import numpy as np
import pytest
from catalogue import numbers
from hostile import (
    MARKS,
    OPTIONS,
    attempt,
    generator,
    hostile_case,
    hostile_column,
    hostile_scores,
    hostile_table,
    pick,
    spoiled,
)
from numpy.testing import assert_allclose
from samples import binary

pytestmark = MARKS


def cases(name, trials=200, classes=(None, None, 2, 3)):
    rng = generator(name)
    return ((rng, *hostile_case(rng, pick(rng, classes))) for _ in range(trials))


def assert_shares(values, context):
    """Each is in [0, 1] up to rounding, or NaN where it does not exist."""
    values = np.asarray(values)
    assert not np.any((values < 0) | (values > 1 + 1e-12)), context


def assert_ordered(lower, value, upper, context):
    with np.errstate(invalid="ignore", over="ignore"):
        slack = 1e-9 * (1 + np.abs(value))
        assert not np.any((lower > value + slack) | (upper < value - slack)), context


def assert_usable(result):
    assert result._repr_html_()
    assert json.dumps(result.to_dict())
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_tables():
    answered = 0
    for rng, y, p, n, options in cases("table", 300):
        by = pick(rng, [hostile_column, hostile_table])(rng, n)
        if (table := attempt(calibre.calibration_table, y, p, by=by, **options)) is None:
            continue
        answered, context = answered + 1, (y, p, by, options)
        assert_usable(table)
        assert options["sample_weight"] is not None or table["n"].sum() == len(y), context
        assert len(table.keys) == (len(by) if isinstance(by, dict) else 1), context
        for name, values in table.columns.items():
            if name.endswith("p_value"):
                assert_shares(values, (name, context))
            elif name + "_lower" in table.columns:
                assert_ordered(table[name + "_lower"], values, table[name + "_upper"], context)
        assert not np.any(table["adjusted_p_value"] < table["p_value"]), context
    assert answered >= 30


def test_tables_of_labels():
    answered = 0
    for rng, _, _, n, options in cases("labels", 100):
        P = hostile_scores(rng, 3 * n).reshape(n, 3)
        Y = rng.random(P.shape) < pick(rng, [0, 0.5, P])
        given = spoiled(rng, Y) if rng.random() < 0.2 else Y
        if table := attempt(calibre.calibration_table, given, P, by="label", **options):
            answered += 1
            assert table["label"] == [0, 1, 2]
            assert_shares([table["p_value"], table["brier_score"]], (given, P, options))
    assert answered >= 20


def test_comparisons():
    answered = 0
    for rng, y, p, n, options in cases("comparison"):
        other = rng.permutation(p) if isinstance(p, np.ndarray) and p.size else np.full(n, 0.5)
        models = {"old": p, "same": p, "new": other}
        found = attempt(calibre.compare_forecasts, y, models, reference="old", **options)
        if found is None:
            continue
        answered, context = answered + 1, (y, models, options)
        assert_usable(found)
        for measure, one in found.differences["new"].items():
            assert_shares(one.p_value, context)
            assert_ordered(one.lower, one.value, one.upper, context)
            lead = found.scores["new"][measure] - found.scores["old"][measure]
            assert_allclose(one.value, lead, 1e-9, 1e-9, err_msg=str(context))
            assert not found.differences["same"][measure].p_value < 1, context
        assert_shares([one["auc"] for one in found.scores.values()], context)
        assert np.isfinite([one["log_loss"] for one in found.scores.values()]).all(), context
    assert answered >= 30


def test_smooth_curves():
    answered = 0
    for rng, y, p, _, options in cases("smooth", classes=[None, None, 2]):
        options["span"] = pick(rng, [2 / 3, 1, 0.05, 1e-300])
        if (curve := attempt(calibre.smooth_reliability, y, p, **options)) is None:
            continue
        answered, context = answered + 1, (y, p, options)
        assert_usable(curve)
        assert np.isfinite([*curve.event_rates, curve.ici, curve.emax]).all(), context
        assert_shares(numbers(curve), context)
        assert_ordered(curve.lower, curve.event_rates, curve.upper, context)
        assert_ordered(curve.e50, curve.e90, curve.emax, context)
    assert answered >= 30


def test_decision_curves():
    answered = 0
    for rng, y, p, _, options in cases("decisions", classes=[None, None, 2]):
        options["thresholds"] = pick(rng, [[0.9, 0.1, 0.1], 0.5, hostile_scores(rng, 3)])
        if (curve := attempt(calibre.decision_curve, y, {"m": p}, **options)) is None:
            continue
        answered, context, benefit = answered + 1, (y, p, options), curve.net_benefit["m"]
        assert_usable(curve)
        assert_ordered(curve.lower["m"], benefit, curve.upper["m"], context)
        assert np.isfinite([benefit, curve.treat_all]).all(), context
        assert_ordered(-curve.thresholds / (1 - curve.thresholds), benefit, 1, context)
    assert answered >= 30


def test_audits():
    answered = listed = 0
    for rng, y, p, n, options in cases("audit", 400):
        features = hostile_table(rng, n)
        if isinstance(features, dict) and rng.random() < 0.3:
            options["categorical"] = list(features)[:1]
        if (audit := attempt(calibre.audit_segments, y, p, features, **options)) is None:
            continue
        answered, context = answered + 1, (y, p, features, options)
        assert_usable(audit)
        is_untested = np.isnan(audit.p_value) and "groups" in options and not audit.segments
        assert is_untested or 0 <= audit.p_value <= 1, context
        for segment in audit.segments:
            listed, inside = listed + 1, segment.mask(features)
            assert audit.p_value <= segment.p_value <= audit.alpha, context
            assert options["sample_weight"] is not None or inside.sum() == segment.n, context
            attempt(segment.mask, hostile_table(rng, 3), hostile_scores(rng, 3))
    assert answered >= 30
    assert listed >= 10


@pytest.mark.parametrize(
    "name", ["calibration_report", "calibration_test", "calibration_slope", "bootstrap_ci"]
)
def test_groups_and_declared_weights(name):
    function, answered = getattr(calibre, name), 0
    if name == "bootstrap_ci":
        function = partial(function, calibre.brier_score, n_resamples=10)
    for rng, y, p, n, options in cases(name, 100, [None]):
        options["groups"] = hostile_column(rng, n)
        if (result := attempt(function, y, p, **options)) is not None:
            answered += 1
            figures = result if isinstance(result, dict) else result.to_dict()
            shares = [figures.get(key, 0) for key in ("p_value", "brier_score", "estimate")]
            assert_shares(numbers(shares), (y, p, options))
    assert answered >= 5


Y, P = binary(40)
CALLS = {
    "compare_forecasts": {"predictions": {"a": P, "b": P**2}, "reference": "a"},
    "decision_curve": {"predictions": P, "thresholds": [0.3]},
    "audit_segments": {"y_pred": P, "features": {"a": Y}},
    "calibration_table": {"y_pred": P, "by": np.arange(40) % 2},
}


@pytest.mark.parametrize("name", CALLS)
def test_options(name):
    function = partial(getattr(calibre, name), y_true=Y, **CALLS[name])
    assert function() is not None
    for option in inspect.signature(function).parameters:
        for value in OPTIONS:
            if (result := attempt(function, **{option: value})) is not None:
                assert "nan" not in str(result), (option, value)
                assert 0 < getattr(result, "level", 0.5) < 1, (option, value)
                assert 0 < getattr(result, "alpha", 0.5) <= 1, (option, value)


POLICIES = {"all": calibre.DecisionPolicy(rule="all"), "p": calibre.DecisionPolicy(prediction="p")}


def test_a_choice_of_policy():
    select = partial(
        calibre.select_decision_policy,
        task=calibre.DecisionTask(cost=0.4),
        policies=POLICIES,
        reference="all",
    )
    chosen, answered = select(Y, {"p": P}, case_ids=range(-40, 0)), 0
    evaluate = partial(calibre.evaluate_decision_policy, chosen, n_resamples=10)
    for rng, y, p, n, options in cases("policy", 100, [None]):
        ids = pick(rng, [range(n), range(n), hostile_column(rng, n)])
        attempt(select, y, {"p": p}, case_ids=ids, sample_weight=options["sample_weight"])
        if (report := attempt(evaluate, y, {"p": p}, case_ids=ids, **options)) is not None:
            answered += 1
            assert np.isfinite(numbers(report)).all(), (y, p, ids, options)
    assert answered >= 10


def test_a_binomial_p_value_is_at_most_one():
    y, w = [1, 0, 0, 0, 0], [1, 1, 5e-324, 1e300, 5e-324]
    table = calibre.calibration_table(y, [1e-300] * 5, by=[0] * 5, sample_weight=w)
    assert table["binomial_p_value"][0] <= 1


def test_an_auc_is_at_most_one():
    rng, y = generator("auc"), np.arange(8) // 4
    models = {"right": np.arange(8) / 8, "flat": np.full(8, 0.5)}
    for _ in range(50):
        found = calibre.compare_forecasts(y, models, reference="flat", sample_weight=rng.random(8))
        assert found.scores["right"]["auc"] <= 1


def test_the_interval_of_a_policy_does_not_depend_on_the_scale_of_the_weights():
    options = {"task": calibre.DecisionTask(cost=0.4), "policies": POLICIES, "reference": "all"}
    report = partial(calibre.decision_report, [0, 1, 0], {"p": [0.2, 0.7, 0.3]}, **options)
    w = calibre.sampling_weights([1.5, 0.1, 0.1])
    assert_allclose(*(report(sample_weight=w * by).intervals["p"] for by in (1e308, 1)))
