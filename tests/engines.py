"""Running an exported calibrator in each real engine: `run(calibrator, scores, features)`."""

import functools
import os
import sqlite3

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from calibre import export

NAMES = ['a "score"', "b`s", "^c$", "*", "e; --", *(f"p{k}" for k in range(5, 40))]


def frame_of(scores, features):
    columns = np.reshape(scores, (len(scores), -1)).T
    names = NAMES[: len(columns)]
    return pl.DataFrame({**dict(zip(names, columns, strict=True)), **features}), names


def in_onnx(calibrator, scores, features):
    model = export.to_onnx(calibrator)
    onnx.checker.check_model(model)
    inputs = {"scores": scores}
    for one in model.graph.input[1:]:
        is_text = one.type.tensor_type.elem_type == onnx.TensorProto.STRING
        values = list(features[one.name])
        inputs[one.name] = np.array(
            [value or "" for value in values] if is_text else values, object if is_text else float
        )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def in_polars(engine, calibrator, scores, features):
    frame, names = frame_of(scores, features)
    return (
        frame.lazy().select(export.to_polars(calibrator, names)).collect(engine=engine).to_numpy()
    )


def connect(dialect):
    if dialect == "postgres":
        if not (address := os.environ.get("CALIBRE_POSTGRES")):
            pytest.skip("CALIBRE_POSTGRES names no PostgreSQL server")
        return pytest.importorskip("psycopg").connect(address, options="-c jit=off")
    return duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")


def in_sql(dialect, calibrator, scores, features):
    (frame, names), connection = frame_of(scores, features), connect(dialect)
    frame = frame.with_row_index("row")
    kinds = {pl.String: "TEXT", pl.Boolean: "BOOLEAN", pl.Float64: "DOUBLE PRECISION"}
    columns = [
        '"{}" {}'.format(name.replace('"', '""'), kinds.get(kind, "BIGINT"))
        for name, kind in frame.schema.items()
    ]
    cursor, mark = connection.cursor(), "%s" if dialect == "postgres" else "?"
    cursor.execute(f"CREATE TEMP TABLE cases ({', '.join(columns)})")
    cursor.executemany(
        f"INSERT INTO cases VALUES ({', '.join([mark] * frame.width)})", frame.rows()
    )
    expressions = export.to_sql(calibrator, names, dialect=dialect)
    rows = cursor.execute(f'SELECT {", ".join(expressions)} FROM cases ORDER BY "row"').fetchall()
    connection.close()
    return np.array(rows, float)


ENGINES = {
    "onnx": in_onnx,
    **{
        f"polars {engine}": functools.partial(in_polars, engine)
        for engine in ("in-memory", "streaming")
    },
    **{dialect: functools.partial(in_sql, dialect) for dialect in ("duckdb", "sqlite", "postgres")},
}
