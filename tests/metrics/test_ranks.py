"""Measures of order and resolution against counting every pair."""

import calibre
import numpy as np
import oracles
import pytest
from pytest import approx  # noqa: PT013
from samples import SCORES, multiclass
from scipy.stats import kendalltau, spearmanr


@pytest.mark.parametrize("n", [15, 17, 400])
@pytest.mark.parametrize("kind", SCORES)
def test_against_every_pair(kind, n):
    rng = np.random.default_rng(n)
    before, after = SCORES[kind](rng, n), SCORES[kind](rng, n)
    old, new = oracles.pair_orders(before), oracles.pair_orders(after)
    assert calibre.rank_inversion_rate(before, after) == approx(np.mean(old * new < 0))
    assert calibre.tie_preservation_score(before, after) == approx(
        np.mean((old == 0) == (new == 0))
    )
    counts = calibre.unique_value_counts(after, original_predictions=before)
    distinct = len(set(after)), len(set(before))
    assert list(counts.values()) == approx([*distinct, distinct[0] / distinct[1]])
    y = np.arange(n) % 2
    found = calibre.correlation_metrics(y, after, input_scores=before, original_predictions=-before)
    expected = [spearmanr(other, after).statistic for other in (y, before, -before)]
    assert list(found.values()) == approx(expected, abs=1e-12)
    for least in (2, 3):
        assert calibre.detect_plateaus(after, min_width=least) == oracles.runs(after, least)


def test_inversions_of_many_rows_and_classes():
    y, P = multiclass(30_000, 3, power=2)
    Q = calibre.TemperatureScaler().fit_transform(P, y)
    expected = np.mean([(1 - kendalltau(P[:, k], Q[:, k]).statistic) / 2 for k in range(3)])
    assert calibre.rank_inversion_rate(P, Q) == approx(expected, abs=1e-8)


def test_plateaus_follow_the_order_of_the_scores():
    sizes = [1, 4, 5, 9, 10]
    order = np.random.default_rng(0).permutation(29)
    found = calibre.run_plateau_diagnostics(order, np.repeat(np.arange(5) / 4, sizes)[order])
    assert [tuple(plateau.values()) for plateau in found["plateaus"]] == [
        (0, (1, 4), 0.25, 4, "very_sparse"),
        (1, (5, 9), 0.5, 5, "sparse"),
        (2, (10, 18), 0.75, 9, "sparse"),
        (3, (19, 28), 1.0, 10, "adequate"),
    ]
    assert (found["n_plateaus"], len(found["warnings"])) == (4, 3)


def test_tiny_distinct_values_are_not_a_plateau():
    assert calibre.detect_plateaus([1e-20, 1e-18, 1e-16]) == []


def test_a_constant_has_no_correlation():
    assert np.isnan(calibre.correlation_metrics([0, 1], [0.5, 0.5])["spearman_corr_to_y_true"])
