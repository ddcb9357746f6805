"""An odd key or level means the same in a fit, a mask, a transform and an export."""

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from calibre import export
from engines import ENGINES
from hostile import MARKS, OPTIONS, attempt
from numpy.testing import assert_allclose

pytestmark = MARKS

#: Rows take three levels in turn, whose event rates are these.
RATES = [0.9, 0.5, 0.1]
Y, P = (np.arange(600) // 3 % 10 < np.tile([9, 5, 1], 200)), np.full(600, 0.5)
LONG = {
    "positive": [2**53, 2**53 + 1, 2**53 + 2],
    "negative": [-(2**60), -(2**60) - 1, -(2**60) - 2],
    "mixed": [2**60 + 1, 7, 2**60 + 2],
    "unsigned": [2**64 - 1, 2**64 - 2, 2**63],
}


def fit(column):
    return calibre.SegmentCalibrator(categorical=["k"]).fit(P, Y, features={"k": column})


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize("name", LONG)
def test_identifiers_that_a_float_cannot_tell_apart(name, container):
    levels, features = LONG[name], {"k": container(LONG[name] * 200)}
    fitted = calibre.from_json(fit(features["k"]).to_json())
    assert_allclose(fitted.transform(P, features=features)[:3], RATES, atol=0.05)
    assert_allclose(
        [fitted.transform(0.5, features={"k": one}) for one in levels], RATES, atol=0.05
    )
    audit = calibre.audit_segments(Y, P, features, categorical=["k"])
    masks = sorted(one.mask(features)[:3].tolist() for one in audit.segments)
    assert masks == [[False, False, True], [True, False, False]]


def test_a_mask_knows_the_audited_rows_by_long_identifiers():
    features, p = {"k": np.full(600, 2**64 - 1)}, np.tile([0.4, 0.5, 0.6], 200)
    segments = calibre.audit_segments(Y, p, features, categorical=["k"]).segments
    assert "prediction" in segments[0].description
    assert segments[0].mask(features).sum() == segments[0].n


@pytest.mark.parametrize("dtype", [pl.Object, pl.Int128])
def test_polars_types_that_numpy_lacks(dtype):
    column = pl.Series([1, 2, 3] * 200, dtype=dtype)
    assert_allclose(calibre.calibration_table(Y, P, by=column)["observed"] / 200, RATES)
    assert_allclose(fit(column).transform(P, features={"k": column})[:3], RATES, atol=0.05)


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("values", [[[1], [2, 3]], [{"a": 1}, {"a": 2}]])
def test_nested_values_are_refused_by_name(values, container):
    with pytest.raises(TypeError, match="the feature 'k' must hold one"):
        calibre.audit_segments(Y, P, {"k": container(values * 300)})


@pytest.mark.parametrize("features", [{"k": ["\ud800"] * 600}, {"\ud800": Y}])
def test_broken_text_is_refused(features):
    with pytest.raises(ValueError, match="not valid Unicode"):
        calibre.audit_segments(Y, P, features)


def test_keys_with_one_name_are_refused():
    with pytest.raises(ValueError, match="same name"):
        calibre.calibration_table(Y, P, by={1: Y, "1": np.arange(600) % 3})


@pytest.mark.parametrize("features", [{}, {"other": [1, 2, 3], "k": ["a"]}])
def test_a_mask_needs_columns_of_one_length(features):
    segment = calibre.audit_segments(Y, P, {"k": ["a", "b", "c"] * 200}).segments[0]
    with pytest.raises(ValueError, match="features has"):
        segment.mask(features)


def test_the_mask_of_one_case():
    segment = calibre.audit_segments(Y, P, {"k": ["abc", "b", "c"] * 200}).segments[0]
    assert segment.mask({"k": "abc"}).shape == segment.mask({"k": None}).shape == (1,)


EXPORTED = {
    "quotes": ["'); --", '\\"', "%s ? :a $1"],
    "cases and spaces": ["a", "A", "a "],
    "unicode": ["é", "e\u0301", "\n😀"],
    "empty text": ["", "a", "b"],
    "empty and missing": ["", None, "a"],
    "null character": ["a\0b", "a", "b"],
    "flags": [True, None, False],
    "fractions": [0.1 + 0.2, 0.3, 1e-300],
    "infinities": [np.inf, 1.0, -np.inf],
    "large floats": [1e19, 1e300, 2.0**60],
    **{name: levels for name, levels in LONG.items() if name != "unsigned"},
    "small first": [-3, 2**60 + 1, 2**60 + 2],
    "large whole floats": [2.0**60, None, 1.0],
}
REFUSED = {
    "onnx": ["infinities", "empty and missing", *LONG, "small first"],
    "polars in-memory": ["infinities"],
    "duckdb": ["infinities", "null character"],
    "sqlite": ["infinities", "null character"],
}


@pytest.mark.parametrize("engine", REFUSED)
@pytest.mark.parametrize("name", EXPORTED)
def test_an_export_tells_levels_apart_or_refuses(name, engine):
    fitted, features = fit(EXPORTED[name] * 200), {"k": EXPORTED[name]}
    if name in REFUSED[engine]:
        with pytest.raises(ValueError, match="the feature 'k'"):
            ENGINES[engine](fitted, P[:3], features)
    else:
        expected = fitted.transform(P[:3], features=features)
        assert_allclose(expected, RATES, atol=0.05)
        assert_allclose(ENGINES[engine](fitted, P[:3], features).ravel(), expected, atol=1e-9)


def test_the_arguments_of_an_export():
    fitted = fit(["a", "b", "c"] * 200)
    assert attempt(export.to_sql, fitted, "p", dialect="duckdb")
    assert attempt(export.to_onnx, fitted)
    assert attempt(export.to_polars, fitted, "p") is not None
    for value in [*OPTIONS, "", "\0", ["p", "p"], ["p", "q", "r"]]:
        assert attempt(export.to_sql, fitted, "p", dialect=value) is None
        assert value is None or attempt(export.to_onnx, fitted, after=value) is None
        assert attempt(export.to_onnx, value) is None
        is_name = isinstance(value, str)
        assert is_name or attempt(export.to_sql, fitted, value, dialect="duckdb") is None
        assert is_name or attempt(export.to_polars, fitted, value) is None
