"""Exports give the numbers of `transform`, in the real engines."""

import contextlib
import functools
import json
import re
import sqlite3

import calibre
import numpy as np
import onnxruntime
import pytest
import sqlglot
from calibre import export
from catalogue import BINARY_CALIBRATORS, CLASS_CALIBRATORS
from engines import ENGINES, connect
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

rng = np.random.default_rng(0)
z = rng.normal(0, 2, 1500)
p, y = expit(z), rng.random(1500) < expit(0.6 * z + 0.3)
Z = rng.normal(0, 2, (1500, 5))
P = softmax(Z, axis=1)
Y = (
    softmax(0.7 * Z + (np.sort(Z)[:, [-2]] == Z), axis=1).cumsum(axis=1) < rng.random((1500, 1))
).sum(axis=1)
FEATURES = {
    "it's": rng.choice(["o'x", 'a"b', "c\\", "%s?", None], 1500).tolist(),
    "age": np.where(rng.random(1500) < 0.1, np.nan, rng.integers(18, 80, 1500)),
    "shop": rng.integers(0, 90, 1500),
    "flag": rng.random(1500) < 0.5,
}
ODD = (np.array(FEATURES["it's"]) == "o'x") ^ (FEATURES["age"] > 50) ^ (FEATURES["shop"] == 3)
pair = np.column_stack([1 - p, p])

FITS = {
    **{name: (make, p, y) for name, make in (BINARY_CALIBRATORS | CLASS_CALIBRATORS).items()},
    **{f"{name}, classes": (make, P, Y) for name, make in CLASS_CALIBRATORS.items()},
    "auto, logits": (lambda: calibre.AutoCalibrator(from_logits=True), Z, Y),
    "auto, argmax": (lambda: calibre.AutoCalibrator(preserve="argmax"), P, Y),
    "auto, ranking": (lambda: calibre.AutoCalibrator(preserve="ranking"), pair, y),
    "auto, calibrated": (calibre.AutoCalibrator, expit(0.6 * z + 0.3), y),
    "auto, rare": (calibre.AutoCalibrator, p / 20, y & (z > 3)),
    "beta, logits": (lambda: calibre.BetaCalibrator(from_logits=True), z, y),
    "platt, bounded": (
        lambda: calibre.PlattCalibrator(from_logits=True),
        np.r_[z, -9999],
        np.r_[y, True],
    ),
    "platt, rounded": (calibre.PlattCalibrator, p.round(2).clip(0.01, 0.99), y),
    "venn-abers, downsampled": (calibre.VennAbersCalibrator, p, y),
    "auto, downsampled": (calibre.AutoCalibrator, p, y),
    "platt, pair": (calibre.PlattCalibrator, pair, y),
    "spline, identity": (lambda: calibre.SplineCalibrator(link="identity"), z, y),
    "temperature, zeros": (calibre.TemperatureScaler, P.round(2), Y),
    "constant": (calibre.IsotonicCalibrator, np.full(1500, 0.5), y),
    "equal widths": (
        lambda: calibre.HistogramCalibrator(n_bins=[0, 0.1, 0.3, 1], strategy="uniform"),
        p,
        y,
    ),
    "long curve": (calibre.IsotonicCalibrator, p[:1000], p[:1000] ** 2),
    "labels": (
        calibre.PerLabelCalibrator,
        expit(Z),
        rng.random(Z.shape) < expit(Z * [1, 2, 1, 1, 0.5]),
    ),
    "prior": (
        lambda: calibre.PriorShift([0.2] * 5),
        P**2 / (P**2).sum(axis=1, keepdims=True),
        None,
    ),
    "segments": (
        lambda: calibre.SegmentCalibrator(categorical=["shop"]),
        p,
        rng.random(1500) < expit(z + 3 * ODD),
    ),
    "segments, numbers": (
        lambda: calibre.SegmentCalibrator(categorical=["shop"]),
        p,
        rng.random(1500) < expit(z + 3 * (FEATURES["age"] > 50)),
    ),
    "segments, classes": (
        calibre.SegmentCalibrator,
        softmax(Z[:, :3], axis=1),
        np.where(ODD, 0, Y % 3),
    ),
}


@functools.cache
def case(name):
    make, X, labels = FITS[name]
    columns = {
        key: values for key, values in FEATURES.items() if key != "it's" or "numbers" not in name
    }
    more = {"features": columns} if "segments" in name else {}
    if "downsampled" in name:
        more["sample_weight"] = calibre.sampling_weights(np.where(labels, 1, 30))
    fitted = make().fit(X, labels, **more)
    is_probability = X.min() >= 0
    if X.ndim == 2:
        scores = np.vstack(
            [
                X[:40],
                np.eye(X.shape[1]) * (1 if is_probability else 2000),
                np.eye(X.shape[1]) + 1e-300,
            ]
        )
    else:
        lists = re.findall(r'"(?:x|edges|knots)":(\[.*?\])', fitted.to_json())
        knots = rng.permutation([knot for text in lists for knot in json.loads(text)])[:25]
        scores = np.r_[
            X[:25], knots, np.nextafter(knots, -1), 0, 1, 1e-300, 0.3, 1 - 0.9, -1e5, 1e5
        ]
        scores = scores.clip(0, 1) if is_probability else scores
    features = {
        key: [*values[: len(scores) - 1], values[0]]
        for key, values in columns.items()
        if "segments" in name
    }
    if features:
        features = {key: np.array(values).tolist() for key, values in features.items()}
        features.get("it's", [""])[-1], features["shop"][-2], features["age"][-3] = (
            "unseen",
            1000,
            200.0,
        )
    return fitted, scores, features


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", FITS)
def test_an_export_gives_the_numbers_of_transform(name, engine):
    fitted, scores, features = case(name)
    expected = fitted.transform(scores, **({"features": features} if features else {}))
    assert_allclose(
        ENGINES[engine](fitted, scores, features).reshape(scores.shape), expected, rtol=0, atol=1e-9
    )


def test_the_cases_hold_every_kind_of_map():
    text = "".join(case(name)[0].to_json() for name in FITS)
    kinds = "curve steps bins venn_abers logistic spline log softmax vector matrix"
    kinds += " per_class positive normalize reweight smooth refine blend keep_leader"
    kinds += " restore_leader shifted clamped"
    for part in [
        *(f'"kind":"{kind}"' for kind in kinds.split()),
        '"bound"',
        '"shares"',
        '"splits"',
        '"labels"',
        '"softmax":true',
        '"range"',
    ]:
        assert part in text


@pytest.mark.parametrize("engine", ENGINES)
def test_a_bad_score_gives_no_probability(engine):
    for name in "auto", "platt":
        found = ENGINES[engine](
            case(name)[0], np.array([0.5, np.nan, -0.1, 1.5, np.inf]), {}
        ).ravel()
        assert np.isnan(found).tolist() == [False, True, True, True, True]
    rows = np.array([[0.2] * 5, [0.5] * 5, [np.nan, 1, 0, 0, 0], [0.0] * 5])
    assert np.isnan(ENGINES[engine](case("auto, classes")[0], rows, {})).sum(axis=1).tolist() == [
        0,
        5,
        5,
        5,
    ]
    bounded = calibre.IsotonicCalibrator(out_of_bounds="nan").fit([1, 3], [0, 1])
    assert_allclose(ENGINES[engine](bounded, np.array([2.0, 4.0]), {}).ravel(), [0.5, np.nan])


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_the_other_dialects_parse(dialect):
    text = export.to_sql(case("platt")[0], 'a `b"', dialect=dialect)
    assert {
        column.name for column in sqlglot.parse_one(text, dialect).find_all(sqlglot.exp.Column)
    } == {'a `b"'}


def test_one_calibrator_after_another():
    first, second = case("platt")[0], calibre.PriorShift(0.5, 0.1)
    graph = export.to_onnx(second, after=export.to_onnx(first))
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"scores": p})
    assert_allclose(found, second.transform(first.transform(p)), atol=1e-12)


def test_what_cannot_be_exported_is_refused():
    many = np.linspace(0, 1, 200_000)
    with pytest.raises(ValueError, match=r"too large.*saved file"):
        export.to_onnx(calibre.IsotonicCalibrator().fit(many, many))
    with pytest.raises(ValueError, match="too large for SQL"):
        export.to_sql(
            calibre.IsotonicCalibrator().fit(many[::5], many[::5] ** 2), "p", dialect="duckdb"
        )
    with pytest.raises(ValueError, match="5 classes"):
        export.to_polars(case("auto, classes")[0], "p")
    with pytest.raises(calibre.NotFittedError):
        export.to_onnx(calibre.PlattCalibrator())


def plain_blends():
    draws = np.random.default_rng(1)
    for rows in 60, 300, 3000, 30_000:
        for options in {}, {"from_logits": True}, {"preserve": "argmax"}:
            x = draws.normal(draws.uniform(-3, 0), 2, rows)
            labels = draws.random(rows) < expit(0.7 * x + draws.uniform(0, 1.5) * np.sin(2 * x))
            scores = x if "from_logits" in options else expit(x)
            yield calibre.AutoCalibrator(**options).fit(scores, labels), scores[:30]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_a_binary_blend_is_a_plain_expression(dialect):
    for fitted, scores in plain_blends():
        for one in dialect, "bigquery":
            assert "SELECT" not in export.to_sql(fitted, "t.score", dialect=one)
        assert_allclose(
            ENGINES[dialect](fitted, scores, {}).ravel(),
            fitted.transform(scores),
            rtol=0,
            atol=1e-9,
        )


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_a_dialect_without_correlated_subqueries_gets_a_whole_query(dialect):
    fitted, names = case("auto, classes")[0], list("abcde")
    with pytest.raises(ValueError, match="table="):
        export.to_sql(fitted, names, dialect=dialect)
    query = sqlglot.parse_one(
        export.to_sql(fitted, names, dialect=dialect, table="data.cases"), dialect
    )
    assert [(table.db, table.name) for table in query.find_all(sqlglot.exp.Table)] == [
        ("data", "cases")
    ]
    assert all(
        isinstance(one.parent, sqlglot.exp.From) for one in query.find_all(sqlglot.exp.Subquery)
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_single_precision_and_tiny_scores(engine):
    histogram = calibre.HistogramCalibrator(strategy="uniform").fit(p.round(1), y)
    tenths = (np.arange(11) / 10).astype(np.float32)
    assert_allclose(
        ENGINES[engine](histogram, tenths.astype(float), {}).ravel(), histogram.transform(tenths)
    )
    curve, scores = case("spline, identity")[0], np.array([5e-324, np.inf])
    assert_allclose(
        ENGINES[engine](curve, scores, {}).ravel(), [curve.transform(0.0), np.nan], atol=1e-9
    )
    assert_allclose(
        ENGINES[engine](case("auto")[0], scores[:1], {}).ravel(),
        case("auto")[0].transform(0.0),
        atol=1e-9,
    )


@pytest.mark.parametrize("engine", [name for name in ENGINES if name not in ("onnx", "torch")])
def test_a_feature_of_another_type_gives_no_probability(engine):
    fitted, scores, features = case("segments")
    assert np.isnan(ENGINES[engine](fitted, scores, features | {"it's": [1] * len(scores)})).all()
    if "postgres" not in engine:
        assert np.isnan(
            ENGINES[engine](fitted, scores, features | {"age": ["70"] * len(scores)})
        ).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_numeric_category_may_be_nan_or_in_single_precision(engine):
    code = np.random.default_rng(0).choice([0.1, 0.2, np.nan], 1500)
    fitted = calibre.SegmentCalibrator(categorical=["code"]).fit(
        p, np.where(code == 0.2, y, code == 0.1), features={"code": code}
    )
    features = {"code": [0.1, float(np.float32(0.1)), np.nan, 7.0]}
    assert_allclose(
        ENGINES[engine](fitted, p[:4], features).ravel(),
        fitted.transform(p[:4], features=features),
        atol=1e-9,
    )


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_column_that_ignores_case_does_not_merge_levels(dialect):
    fitted, connection = (
        calibre.SegmentCalibrator().fit(p, y, features={"k": np.where(y ^ (z > 2), "a", "A")}),
        connect(dialect),
    )
    connection.execute("CREATE TABLE t (p DOUBLE, k TEXT COLLATE NOCASE)")
    connection.execute("INSERT INTO t VALUES (0.5, 'a'), (0.5, 'A')")
    found = connection.execute(export.to_sql(fitted, "p", dialect=dialect, table="t")).fetchall()
    assert {row[1]: row[2] for row in found} == pytest.approx(
        {k: fitted.transform(0.5, features={"k": k}) for k in "aA"}
    )


def test_classes_stay_an_axis_in_onnx():
    logits = np.random.default_rng(0).normal(size=(50, 1000))
    fitted = calibre.TemperatureScaler(from_logits=True).fit(
        logits, logits.argmax(axis=1) * (np.arange(50) % 2)
    )
    assert len(export.to_onnx(fitted).graph.node) < 60
    assert "TreeEnsembleRegressor" in {
        node.op_type for node in export.to_onnx(case("segments")[0]).graph.node
    }


def test_a_column_named_rowid_joins_no_wrong_rows():
    fitted = calibre.PlattCalibrator().fit([0.2, 0.4, 0.6, 0.8], [0, 1, 0, 1])
    query = export.to_sql(fitted, "s", dialect="sqlite", table="t")
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (rowid, calibre_row, s)")
        database.execute("INSERT INTO t VALUES (1, 0, 0.1), (1, 0, 0.5), (NULL, 0, 0.9)")
        found = [row[-1] for row in database.execute(query)]
    assert found == pytest.approx(fitted.transform([0.1, 0.5, 0.9]))
