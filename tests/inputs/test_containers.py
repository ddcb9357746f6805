"""Every function gives, for any container or layout, the result of the same values as float64."""

import tracemalloc
from decimal import Decimal

import calibre
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import BINARY, MULTICLASS, OTHERS, numbers
from numpy.testing import assert_allclose, assert_array_equal
from samples import binary, multiclass

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def misaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def record_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def arrow(array):
    if array.ndim == 1:
        return pa.chunked_array([array[:5], array[5:]])
    return pa.table({f"c{index}": column for index, column in enumerate(array.T)})


def pandas(array):
    return (pd.Series if array.ndim == 1 else pd.DataFrame)(array, index=range(len(array), 0, -1))


class Tensor:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


LAYOUTS = {
    "list": lambda a: a.tolist(),
    "tuple": lambda a: tuple(a),
    "objects": lambda a: a.astype(object),
    "decimals": lambda a: np.vectorize(Decimal, otypes=[object])(a.astype(object)),
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "long double": lambda a: a.astype(np.longdouble),
    "swapped bytes": lambda a: a.astype(a.dtype.newbyteorder()),
    "strided": lambda a: a.repeat(3, axis=-1)[..., ::3],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "fortran": np.asfortranarray,
    "misaligned": misaligned,
    "record field": record_field,
    "read-only": read_only,
    "nothing masked": np.ma.array,
    "pandas": pandas,
    "nullable pandas": lambda a: pandas(a).convert_dtypes(),
    "polars": lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a, orient="row"),
    "arrow": arrow,
    "tensor": Tensor,
}
CASES = [("binary", name) for name in BINARY | OTHERS] + [("classes", name) for name in MULTICLASS]
each_function = pytest.mark.parametrize(("kind", "name"), CASES)


def call_and_rows(kind, name, n=75):
    """Values that half precision holds exactly."""
    y, p = binary(n, 1, 0.7) if kind == "binary" else multiclass(n, 3, power=1.5)
    rows = y, np.rint(p * 256) / 256, np.arange(n) % 3 + 1
    if name in OTHERS:
        return OTHERS[name], rows[:2]
    call = (BINARY if kind == "binary" else MULTICLASS)[name]
    return lambda y, p, w=None: call(y, p, w if w is None else calibre.counts(w)), rows


@each_function
def test_containers_and_layouts(kind, name, tmp_path):
    call, rows = call_and_rows(kind, name)
    expected = numbers(call(*(array.astype(float) for array in rows)))
    for layout, convert in LAYOUTS.items():
        found = numbers(call(*map(convert, rows)))
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14, err_msg=layout)
    np.save(tmp_path / "scores.npy", rows[1])
    mapped = np.load(tmp_path / "scores.npy", mmap_mode="r")
    assert_allclose(numbers(call(rows[0], mapped, *rows[2:])), expected, rtol=1e-12, atol=1e-14)


@each_function
def test_integer_types_of_labels_and_weights(kind, name):
    call, (y, p, *w) = call_and_rows(kind, name)
    expected = numbers(call(y, p, *w))
    for dtype in ["i1", "u1", "i2", "u2", "i4", "u4", "u8"]:
        found = numbers(call(y.astype(dtype), p, *(weights.astype(dtype) for weights in w)))
        assert_array_equal(found, expected, err_msg=dtype)


@pytest.mark.parametrize(("kind", "name"), [case for case in CASES if case[1] not in OTHERS])
def test_layouts_of_many_rows(kind, name):
    call, (y, p, _) = call_and_rows(kind, name, 2501)
    weights = np.broadcast_to(2.0, len(y))
    expected = numbers(call(y, p, weights.copy()))
    for layout in ("float32", "reversed", "fortran"):
        found = numbers(call(LAYOUTS[layout](y), LAYOUTS[layout](p), weights))
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=layout)


@each_function
def test_arguments_are_left_as_they_were(kind, name):
    call, rows = call_and_rows(kind, name)
    rows = [array.astype(float) for array in rows]
    copies = [array.copy() for array in rows]
    call(*rows)
    assert_array_equal(numbers(rows), numbers(copies))


@pytest.mark.parametrize("name", BINARY | OTHERS)
def test_shapes_of_binary_scores(name):
    call, (y, p, *w) = call_and_rows("binary", name)
    expected = call(y, p, *w)
    in_columns = call(y[:, None], p[:, None], *(weights[:, None] for weights in w))
    assert_allclose(numbers(in_columns), numbers(expected), rtol=1e-12)
    both = call(y, np.column_stack([1 - p, p]), *w)
    if isinstance(both, np.ndarray) and name != "isotonic_regression":
        assert (in_columns.shape, both.shape) == ((75, 1), (75, 2))
        assert_allclose(both[:, 0], 1 - both[:, 1], atol=1e-15)
        both = both[:, 1]
    assert_allclose(numbers(both), numbers(expected), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("labels", [bool, np.int8, np.int64])
def test_plain_arrays_are_read_in_place(dtype, labels):
    y, p = binary(200_000)
    y, p = y.astype(labels), p.astype(dtype)
    tracemalloc.start()
    try:
        calibre.expected_calibration_error(y, p)
        calibre.log_loss(y, p)
        calibre.IsotonicCalibrator().fit(p, y)
        calibre.TemperatureScaler().fit(p, y)
        assert tracemalloc.get_traced_memory()[1] < len(y) / 2
    finally:
        tracemalloc.stop()


def with_gap(values, gap=None):
    return [gap if row == 7 else value for row, value in enumerate(values.tolist())]


MISSING = {
    "masked": lambda a: np.ma.array(a, mask=np.arange(len(a)) == 7),
    "none": with_gap,
    "nan": lambda a: with_gap(a, np.nan),
    "pandas": lambda a: pd.Series(with_gap(a, pd.NA)).convert_dtypes(),
    "polars": lambda a: pl.Series(with_gap(a)),
    "arrow": lambda a: pa.array(with_gap(a)),
}


@pytest.mark.parametrize("name", BINARY | OTHERS)
def test_a_missing_value_is_an_error_with_its_position(name):
    call, rows = call_and_rows("binary", name)
    reads_labels = numbers(call(1 - rows[0], *rows[1:])).tolist() != numbers(call(*rows)).tolist()
    for place in range(0 if reads_labels else 1, len(rows)):
        for spoil in MISSING.values():
            with pytest.raises(ValueError, match=r"\[7\]"):
                call(*rows[:place], spoil(rows[place]), *rows[place + 1 :])


@pytest.mark.parametrize("name", MULTICLASS)
def test_a_missing_class_or_probability_is_an_error_with_its_position(name):
    call, (y, P, _) = call_and_rows("classes", name)
    for spoil in MISSING.values():
        for labels in (y, np.array(["a", "b", "c"])[y]):
            with pytest.raises(ValueError, match=r"\[7\]"):
                call(spoil(labels), P)
    P[7, 2] = np.nan
    for table in (P, np.ma.masked_invalid(P), pd.DataFrame(P).convert_dtypes()):
        with pytest.raises(ValueError, match=r"\[7, 2\]"):
            call(y, table)
