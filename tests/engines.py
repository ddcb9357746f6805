"""Running an exported calibrator in each real engine: `run(calibrator, scores, features)`."""

import functools
import os
import sqlite3
import tempfile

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


def in_torch(calibrator, scores, features):
    torch = pytest.importorskip("torch")
    if any(isinstance(value, str) for values in features.values() for value in values):
        with pytest.raises(ValueError, match="fit on codes"):
            export.to_torch(calibrator)
        pytest.skip("tensors hold no text")
    module, scores = export.to_torch(calibrator).half(), torch.tensor(scores)
    given = (
        scores,
        {name: torch.tensor(np.array(values, float)) for name, values in features.items()},
    )
    found = module(scores[None, None], given[1])[0, 0]
    torch.testing.assert_close(
        torch.export.export(module, given).module()(*given), found, equal_nan=True
    )
    return found.numpy()


@functools.cache
def spark():
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[1]")
    local = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": "4g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    return builder.config(map=local).getOrCreate()


def in_spark(calibrator, scores, features):
    """A query for a batch, and for a stream if it is one expression, or else the query again."""
    session, (frame, _) = spark(), frame_of(scores, features)
    names = [f"s{k}" for k in range(frame.width - len(features))]
    frame = (
        frame.rename(dict(zip(frame.columns, names, strict=False)))
        .with_row_index("row")
        .cast({"row": pl.Int64})
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.write_parquet(f"{folder}/cases.parquet")
        batch, query = (
            session.read.parquet(folder),
            export.to_sql(calibrator, names, dialect="spark", table="cases"),
        )
        batch.createOrReplaceTempView("cases")
        rows = session.sql(query).collect()
        session.readStream.schema(batch.schema).parquet(folder).createOrReplaceTempView("cases")
        if len(names) == 1 and not features:
            query = f"SELECT *, {export.to_sql(calibrator, 'cases.s0', dialect='spark')} FROM cases"
        session.sql(query).writeStream.format("memory").queryName("found").trigger(
            availableNow=True
        ).start().awaitTermination()
        streamed = session.table("found").collect()
    found = [
        np.array([row[frame.width :] for row in sorted(one)], float) for one in (rows, streamed)
    ]
    np.testing.assert_allclose(*found, atol=1e-12)
    return found[0]


def in_sql(dialect, is_query, calibrator, scores, features):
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
    if is_query:
        query = export.to_sql(calibrator, names, dialect=dialect, table="cases")
        rows = [row[frame.width :] for row in sorted(cursor.execute(query).fetchall())]
        assert [one[0] for one in cursor.description] == [
            *frame.columns,
            *(f"calibrated_{name}" for name in names),
        ]
    else:
        expressions = export.to_sql(calibrator, names, dialect=dialect)
        rows = cursor.execute(
            f'SELECT {", ".join(expressions)} FROM cases ORDER BY "row"'
        ).fetchall()
    connection.close()
    return np.array(rows, float)


ENGINES = {
    "onnx": in_onnx,
    **{
        f"polars {engine}": functools.partial(in_polars, engine)
        for engine in ("in-memory", "streaming")
    },
    **{
        dialect + " query" * is_query: functools.partial(in_sql, dialect, is_query)
        for dialect in ("duckdb", "sqlite", "postgres")
        for is_query in (False, True)
    },
    "torch": in_torch,
    "spark": in_spark,
}
