"""The report's verdict, tables by group, comparisons and curves."""

import json
import os
import pickle
from pathlib import Path

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score

CLINICAL = (
    Path(os.environ.get("CALIBRE_DATA") or Path(__file__).parents[3] / "shared" / "data")
    / "clinical"
)
needs_data = pytest.mark.skipif(not CLINICAL.exists(), reason="CALIBRE_DATA has no clinical data")


def sample(rows=3000, slope=1.0, shift=0.0, centre=-1.0, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(centre, 1.2, rows)
    return rng.random(rows) < expit(slope * z + shift), expit(z)


@needs_data
def test_the_figures_of_r():
    data = np.load(CLINICAL / "gbsg.npz")
    y, p, weight = (data[key][data["weight"] > 0] for key in ("y", "p", "weight"))
    assert calibre.calibration_report(y, p).estimates["auc"].value == pytest.approx(
        0.7038, abs=1e-4
    )
    assert_allclose(
        list(calibre.calibration_slope(y, p).to_dict().values()),
        [1.22598, 0.15207, 0.14960, 0.09094],
        rtol=2e-4,
    )
    curve = calibre.smooth_reliability(y, p)
    assert_allclose([curve.ici, curve.e90, curve.emax], [0.0357, 0.0947, 0.1883], atol=0.01)
    weighted = calibre.calibration_slope(y, p, sample_weight=weight)
    assert_allclose([weighted.slope, weighted.slope_se], [1.21921, 0.15172], rtol=2e-4)
    data = np.load(CLINICAL / "pbcseq.npz")
    clustered = calibre.calibration_slope(data["y"], data["p"], groups=data["patient"])
    assert_allclose(
        list(clustered.to_dict().values()), [1.02863, 0.11918, 0.05345, 0.20942], rtol=2e-4
    )


@pytest.mark.parametrize(
    ("events", "rows", "p"), [(12, 2000, 0.001), (34, 1000, 0.02), (0, 900, 0.01), (5, 5, 0.1)]
)
def test_few_events_get_their_mid_p_value(events, rows, p):
    report = calibre.calibration_report(np.arange(rows) < events, np.full(rows, p))
    law = stats.binom(rows, p)
    assert report.p_value == pytest.approx(
        2 * min(law.sf(events), law.cdf(events - 1)) + law.pmf(events), rel=0.3
    )
    assert report.verdict == "miscalibrated"
    assert report.faults == ("too_high" if events == 0 else "too_low",)


def test_the_report_says_what_it_finds_and_what_it_cannot_tell():
    unsure = calibre.calibration_report(*sample(300, slope=0.9))
    assert unsure.verdict == "undecided"
    assert str(unsure.estimates["slope"]) in unsure.finding
    assert calibre.calibration_report(*sample(20_000)).verdict == "calibrated"
    timid = calibre.calibration_report(*sample(60_000, slope=1.3, shift=0.4))
    assert timid.faults == ("too_low", "underconfident")
    assert "slope of 1.3" in timid.finding
    y, p = sample()
    assert "run against the labels" in calibre.calibration_report(y, 1 - p).finding
    twice = calibre.calibration_report(np.arange(100_000) < 200, np.full(100_000, 0.001))
    assert "twice as many" in twice.finding
    assert "1.00e-06" in str(twice)


def test_alpha_decides_the_verdict():
    y, p = np.arange(1000) < 31, np.full(1000, 0.02)
    assert [calibre.calibration_report(y, p, alpha=a).verdict for a in (0.01, 0.05)] == [
        "undecided",
        "miscalibrated",
    ]


def test_one_distinct_score_has_an_intercept():
    fit = calibre.calibration_slope([0, 1] * 50, [0.25] * 100)
    assert (fit.intercept, fit.intercept_se) == pytest.approx((np.log(3), 0.2))
    assert np.isnan(fit.slope)


def test_rates_with_counts_are_their_rows():
    y, p = np.repeat([1, 0, 1, 0], [2, 898, 31, 1469]), np.repeat([0.003, 0.02], [900, 1500])
    pooled = calibre.calibration_report(
        [2 / 900, 31 / 1500], [0.003, 0.02], sample_weight=calibre.counts([900, 1500])
    )
    assert str(pooled) == str(calibre.calibration_report(y, p))


def test_the_page_is_self_contained_and_keeps_names_as_text(tmp_path):
    names = ["<script>alert(1)</script>", "$a$", "c"]
    P = np.random.default_rng(0).dirichlet([1, 1, 1], 300)
    calibre.calibration_report(np.array(names)[P.argmax(axis=1)], P, classes=names).save(
        tmp_path / "x.html"
    )
    page = (tmp_path / "x.html").read_text()
    assert all(part in page for part in ("<svg", "confidence band", "&lt;script&gt;"))
    assert not any(part in page for part in ("<script", "src="))


@pytest.mark.parametrize(
    "wrap",
    [list, pd.Series, pd.Categorical, pl.Series, lambda keys: pa.array(keys).dictionary_encode()],
)
def test_a_tables_row_is_its_groups_report(wrap):
    y, p = sample(900)
    keys = ["b", "a", None] * 300
    table = calibre.calibration_table(y, p, by=wrap(keys))
    assert table["group"] == ["a", "b", None]
    for row, start in enumerate([1, 0, 2]):
        report = calibre.calibration_report(y[start::3], p[start::3])
        assert table["p_value"][row] == pytest.approx(report.p_value)
        assert str(table.estimate("slope", row)) == str(report.estimates["slope"])
    assert table["adjusted_p_value"].min() == pytest.approx(min(1, 3 * table["p_value"].min()))


def test_a_back_test_by_grade():
    cases, defaults, pds = (
        np.array([900, 1500, 10**7, 40]),
        np.array([0, 41, 100_500, 3]),
        np.array([0.003, 0.02, 0.01, 0.1]),
    )
    by = {"grade": list("ABCD"), "year": [2020] * 4}
    table = calibre.calibration_table(
        defaults / cases, pds, by=by, sample_weight=calibre.counts(cases)
    )
    assert_allclose(table["binomial_p_value"], stats.binom.sf(defaults - 1, cases, pds), rtol=1e-4)
    assert_allclose(
        table["jeffreys_p_value"],
        stats.beta.cdf(pds, defaults + 0.5, cases - defaults + 0.5),
        rtol=1e-4,
    )
    assert_allclose(table["observed"], defaults)
    assert np.isnan(table["slope"]).all()
    assert pd.DataFrame(table.to_dict())["grade"].tolist() == list("ABCD")


def test_a_table_by_class():
    P, y = np.random.default_rng(0).dirichlet([1, 1, 1], 300), np.array(list("abc") * 100)
    table = calibre.calibration_table(y, P, by="class")
    assert table["class"] == list("abc")
    assert_allclose(table["expected"], P.sum(axis=0))


def test_a_comparison_is_a_paired_test():
    y, p = sample()
    rival = (p + np.random.default_rng(1).random(len(p)) / 5).round(1).clip(0.05, 0.95)
    found = calibre.compare_forecasts(y, {"old": rival, "new": p}, reference="old").differences[
        "new"
    ]
    paired = stats.ttest_rel((y - p) ** 2, (y - rival) ** 2)
    assert_allclose(
        [found["brier_score"].lower, found["brier_score"].upper],
        paired.confidence_interval(),
        rtol=1e-3,
    )
    assert found["auc"].value == pytest.approx(roc_auc_score(y, p) - roc_auc_score(y, rival))
    assert found["log_loss"].p_value < 1e-6


def test_net_benefit_by_its_definition():
    y, p = sample()
    p, cuts = p.round(1), np.array([0.5, 0.1, 0.3])
    curve = calibre.decision_curve(y, {"m": p}, thresholds=cuts)
    gains = np.where(y[:, None], 1, -cuts / (1 - cuts))
    assert_allclose(curve.net_benefit["m"], (gains * (p[:, None] >= cuts)).mean(axis=0))
    assert_allclose(curve.treat_all, gains.mean(axis=0))


@pytest.mark.parametrize("rows", [1500, 50_000])
def test_the_smooth_curve_is_a_local_line(rows):
    y, p = sample(rows, slope=0.6)
    curve = calibre.smooth_reliability(y, p, span=0.4)
    for at, rate in list(zip(curve.predictions, curve.event_rates, strict=True))[::9]:
        distances = abs(p - at)
        weights = (1 - (distances / np.quantile(distances, 0.4)).clip(max=1) ** 3) ** 3
        assert rate == pytest.approx(np.polyfit(p - at, y, 1, w=weights**0.5)[1], abs=1e-3)


def test_a_target_mean():
    _, p = sample()
    shifted = calibre.adjust_prior(p, to_mean=0.02)
    assert shifted.mean() == pytest.approx(0.02, rel=1e-9)
    assert np.ptp(shifted / (1 - shifted) * (1 - p) / p) < 1e-9
    with pytest.raises(ValueError, match="cannot move"):
        calibre.adjust_prior([1.0, 0.5], to_mean=0.2)


def test_results_print_pickle_and_plot():
    y, p = sample(500)
    models = {"<a>": p, "$b": p**2}
    for result in (
        calibre.calibration_report(y, p),
        calibre.calibration_table(y, p, by=np.where(p > 0.3, "<a>", "$b")),
        calibre.compare_forecasts(y, models, reference="$b"),
        calibre.smooth_reliability(y, p),
        calibre.decision_curve(y, models),
    ):
        copy = pickle.loads(pickle.dumps(result))
        assert json.dumps(copy.to_dict()) == json.dumps(result.to_dict())
        assert "<a>" not in copy._repr_html_()
        assert str(copy) == repr(result)
        if hasattr(result, "plot"):
            ax = result.plot()
            ax.figure.canvas.draw()
            assert "95%" in ax.get_xlabel() + "".join(
                text.get_text() for text in ax.get_legend().get_texts()
            )
