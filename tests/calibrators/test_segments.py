"""The audit of segments, and the calibrator that corrects them."""

import json
import pickle

import calibre
import designs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone


def table(rng, rows, spare=0):
    return {
        "country": rng.choice(["BR", "DE", "IN", "US", "o'x"], rows),
        "age": np.where(rng.random(rows) < 0.05, np.nan, rng.integers(18, 82, rows)),
        "member": rng.random(rows) < 0.3,
        **{f"x{i}": rng.normal(size=rows).round(i % 3) for i in range(spare)},
    }


def planted(seed, rows=10_000, shift=0.8, spare=3):
    rng = np.random.default_rng(seed)
    features, z = table(rng, rows, spare), rng.normal(-1, 1, rows)
    inside = (features["country"] == "BR") & (features["age"] > 64)
    return rng.random(rows) < expit(z + shift * inside), expit(z), features, inside


def part(features, rows):
    return {name: column[rows] for name, column in features.items()}


@pytest.mark.parametrize("design", designs.ALL)
def test_the_audit_of_a_calibrated_model_is_silent(design):
    rng, alarms = np.random.default_rng(0), 0
    for trial in range(60):
        y, p, more = design(rng)
        units = more.get("groups", np.arange(len(y)))
        features = part(table(rng, len(y), 20 * (trial % 10 == 0)), units)
        alarms += calibre.audit_segments(y, p, features, **more).p_value < 0.05
    assert alarms <= 4


def test_the_audit_finds_a_planted_segment():
    found = listed = 0
    for seed in range(20):
        y, p, features, inside = planted(seed)
        audit = calibre.audit_segments(y, p, features)
        listed += len(audit.segments)
        for segment in audit.segments[:1]:
            mask = segment.mask(features)
            assert (segment.n, segment.observed, segment.expected) == pytest.approx(
                (mask.sum(), y[mask].sum(), p[mask].sum())
            )
            found += (mask & inside).sum() > 0.6 * (mask | inside).sum()
    assert 16 <= found <= listed <= 22


def test_the_audit_has_power_under_weights_and_clusters():
    y, p, features, _ = planted(0, shift=1.5)
    for more in {"sample_weight": np.linspace(0.5, 2, len(y))}, {"groups": np.arange(len(y)) // 3}:
        assert (
            "country = BR" in calibre.audit_segments(y, p, features, **more).segments[0].description
        )


@pytest.mark.parametrize(
    "wrap",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pl.DataFrame(columns, nan_to_null=True).cast({"country": pl.Categorical}),
    ],
)
def test_containers_and_order_do_not_matter(wrap):
    y, p, features, _ = planted(0, 4000, 2.0, 1)
    order = np.random.default_rng(0).permutation(len(y))
    other = wrap(dict(reversed(part(features, order).items())))
    assert str(calibre.audit_segments(y[order], p[order], other)) == str(
        calibre.audit_segments(y, p, features)
    )
    first = calibre.SegmentCalibrator().fit_transform(p, y, features=features)
    assert_allclose(
        calibre.SegmentCalibrator().fit_transform(p[order], y[order], features=other),
        first[order],
        atol=1e-5,
    )


def test_a_range_of_the_prediction_needs_predictions_for_other_rows():
    rng = np.random.default_rng(0)
    p, features = rng.random(4000), table(rng, 4000)
    audit = calibre.audit_segments(rng.random(4000) < np.where(p > 0.8, 0.5, p), p, features)
    segment = pickle.loads(pickle.dumps(audit)).segments[0]
    assert segment.description.startswith("prediction > 0.8")
    edge = float(segment.description.split()[-1])
    assert_array_equal(segment.mask(features), p > edge)
    assert_array_equal(segment.mask(part(features, slice(9)), p[:9]), p[:9] > edge)
    with pytest.raises(ValueError, match="y_pred"):
        segment.mask(part(features, slice(None, None, -1)))
    assert json.dumps(audit.to_dict())
    assert "0.8" in audit.plot().get_yticklabels()[0].get_text()


def classes(rows):
    rng = np.random.default_rng(0)
    features, Z = table(rng, rows), rng.normal(size=(rows, 3))
    truth = softmax(Z + np.outer(features["country"] == "DE", [0, 0, 2]), axis=1)
    return (
        np.array(list("abc"))[(truth.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)],
        softmax(Z, axis=1),
        features,
        truth,
    )


def test_classes_are_audited_and_corrected():
    y, P, features, truth = classes(12_000)
    assert (
        calibre.audit_segments(y, P, features, label="c").segments[0].description == "country = DE"
    )
    assert calibre.audit_segments(y, P, features).p_value < 1e-4
    fitted = calibre.SegmentCalibrator().fit(
        P[:6000], y[:6000], features=part(features, slice(6000))
    )
    ours, raw, best = (
        calibre.log_loss(y[6000:], Q[6000:])
        for Q in (fitted.transform(P, features=features), P, truth)
    )
    assert ours - best < 0.1 * (raw - best)
    assert fitted.gain_ == pytest.approx(raw - best, rel=0.35)
    assert fitted.corrections_[0].description == "country = DE"


def test_an_interaction_is_learned_and_served():
    y, p, features, inside = planted(0, shift=2.5)
    fitted = calibre.SegmentCalibrator().fit(p, y, features=features)
    y, p, features, inside = planted(1, shift=2.5)
    q = fitted.transform(p, features=features)
    assert q[inside].mean() == pytest.approx(y[inside].mean(), abs=0.08)
    for copy in calibre.from_json(fitted.to_json()), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(copy.transform(p, features=features), q)
        assert copy.gain_ == fitted.gain_ > 0.02
    for row in range(50):
        case = {name: column[row].item() for name, column in features.items()}
        assert fitted.transform(float(p[row]), features=case) == pytest.approx(q[row], abs=1e-12)
    out_of_fold = calibre.cross_val_calibrate(clone(fitted), p, y, features=features, cv=2)
    assert calibre.log_loss(y, out_of_fold) < calibre.log_loss(y, p) - 0.02
    with pytest.raises(ValueError, match="no column 'age'"):
        fitted.transform(
            p, features={name.replace("age", "Age"): column for name, column in features.items()}
        )
    with pytest.raises(ValueError, match='"country" held text'):
        fitted.transform(p, features=features | {"country": y + 0})
    with pytest.raises(TypeError, match="features"):
        fitted.transform(p)


@pytest.mark.parametrize("rows", [300, 5000])
def test_noise_does_no_harm(rows):
    for seed in range(8):
        y, p, features, _ = planted(seed, rows, 0.0, 10)
        ours = calibre.SegmentCalibrator().fit_transform(p, y, features=features)
        auto = calibre.AutoCalibrator().fit_transform(p, y)
        assert calibre.log_loss(auto, ours) < 1.003 * calibre.log_loss(auto, auto)


def test_many_levels_are_learned_and_rare_ones_are_not_saved():
    rng = np.random.default_rng(0)
    shops = np.r_[rng.integers(0, 500, 30_000), np.arange(10**6, 10**6 + 100_000)]
    truth = expit(np.where(shops < 500, rng.normal(0, 1, 500)[shops % 500], 0))
    fitted = calibre.SegmentCalibrator(categorical=[0]).fit(
        np.full(len(shops), 0.5), rng.random(len(shops)) < truth, features=shops[:, None]
    )
    q = fitted.transform(np.full(len(shops), 0.5), features=shops[:, None])
    assert np.corrcoef(q, truth)[0, 1] > 0.9
    assert_allclose(q[-10:], 0.5, atol=0.01)
    assert len(json.loads(fitted.to_json())["segments"]["features"][0]["levels"]) == 500


def test_copies_of_a_row_cannot_vouch_for_each_other():
    y, p, features, _ = planted(0, 500, 0.0, 6)
    copies = np.arange(500).repeat(8)
    for groups, jitter in (None, 0), (copies, np.linspace(0, 1e-4, 4000)):
        fitted = calibre.SegmentCalibrator().fit(
            p[copies] + jitter, y[copies], features=part(features, copies), groups=groups
        )
        assert fitted.gain_ < 0.02


@pytest.mark.parametrize("spell", [lambda y: y, lambda y: np.where(y, "late", "paid")])
def test_the_label_among_the_features_is_refused(spell):
    y, p, features = planted(0, rows=2000)[:3]
    with pytest.raises(ValueError, match='feature "outcome" is the same as y'):
        calibre.SegmentCalibrator().fit(p, y, features={**features, "outcome": spell(y)})
