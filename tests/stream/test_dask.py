import os

import calibre
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from calibre.dask import summarize
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(0)
P = rng.dirichlet([1, 1, 1], 6000)
Y = (np.log(P) / 2 + rng.gumbel(size=P.shape)).argmax(axis=1)
p, y, weights = P[:, 1], (Y == 1).astype(int), rng.integers(0, 4, 6000)
FRAME = pd.DataFrame({"y": y, "p": p, "w": weights})


@pytest.fixture(scope="module", autouse=True)
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def assert_summarises(found, *data, column=None):
    expected = calibre.ScoreSummary().update(*data)
    assert found.total_weight == expected.total_weight
    assert_allclose(found.rows(column), expected.rows(column), rtol=1e-12)


def test_the_workers_are_two_other_processes(client):
    assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2


@pytest.mark.parametrize("split_every", [2, 8])
def test_arrays_with_different_chunks(split_every):
    found = summarize(
        da.from_array(y, chunks=700),
        da.from_array(p, chunks=((1, 0, 2, 997, *[500] * 10),)),
        sample_weight=da.from_array(weights, chunks=2500),
        split_every=split_every,
    )
    assert_summarises(found, y, p, weights)


def test_classes_split_across_chunks_with_labels_in_memory():
    names = np.array(["c", "a", "b"])
    found = summarize(names[Y], da.from_array(P, chunks=((1, 5999), 2)), classes=names)
    assert_summarises(found, Y, P, column=0)


def test_columns_of_a_filtered_frame():
    frame = dd.from_pandas(FRAME.assign(y=np.where(y, "yes", "no")), npartitions=5)
    frame, kept = frame[frame.p > 0.5], p > 0.5
    found = summarize(frame.y, frame.p, sample_weight=frame.w, pos_label="yes")
    assert_summarises(found, y[kept], p[kept], weights[kept])


@pytest.mark.parametrize(
    "labels",
    [
        dd.from_pandas(FRAME.y, npartitions=7),
        dd.from_pandas(FRAME.y, chunksize=2500),
        da.from_array(y, chunks=1000),
    ],
    ids=["more partitions", "other lengths", "array"],
)
def test_series_with_different_partitions(labels):
    assert_summarises(summarize(labels, dd.from_pandas(FRAME.p, npartitions=3)), y, p)


def test_a_frames_column_names_say_which_class_is_which():
    names = np.array(["c", "a", "b"])
    frame = dd.from_pandas(pd.DataFrame(P, columns=names).assign(y=names[Y]), npartitions=3)
    assert_summarises(summarize(frame.y, frame[["c", "a", "b"]]), Y, P, column=0)


SCHEDULERS = pytest.mark.parametrize("scheduler", ["threads", "synchronous", "distributed"])


def merged(upstream=lambda part: part):
    ids = np.arange(6000)
    scores = dd.from_pandas(pd.DataFrame({"id": ids, "p": p, "spare": 0}), npartitions=7)
    labels = dd.from_pandas(
        FRAME[["y", "w"]].assign(id=ids).sample(frac=1, random_state=0, ignore_index=True),
        npartitions=5,
    )
    return scores.map_partitions(upstream, meta=scores._meta).merge(labels, on="id")


@SCHEDULERS
@pytest.mark.parametrize(
    "reorder",
    [
        lambda df: df,
        lambda df: df.sort_values("w"),
        lambda df: df.shuffle("y"),
        lambda df: df.sample(frac=1, random_state=0),
        lambda df: df.set_index("w", drop=False),
    ],
    ids=["merge", "sort", "shuffle", "sample", "index"],
)
def test_rows_stay_together_through_a_reordering(scheduler, reorder, client):
    with dask.config.set(on(scheduler, client)):
        frame = reorder(merged())
        assert_summarises(summarize(frame.y, frame.p, sample_weight=frame.w), y, p, weights)
        assert_summarises(summarize(frame.y, frame.p.repartition(npartitions=2)), y, p)


def on(scheduler, client):
    if scheduler == "distributed":
        return {"scheduler": client.get}
    return {"scheduler": scheduler, "dataframe.shuffle.method": "disk"}


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_work_before_a_merge_is_done_once(scheduler, client, tmp_path):
    def note(part):
        with (tmp_path / "calls").open("a") as file:
            file.write(".")
        return part

    with dask.config.set(on(scheduler, client)):
        frame = merged(note)
        summarize(frame.y, frame.p)
    assert (tmp_path / "calls").read_text() == "." * 7


@SCHEDULERS
def test_rows_that_may_not_line_up_are_refused(scheduler, client):
    with dask.config.set(on(scheduler, client)):
        frame, plain = merged(), dd.from_pandas(FRAME, npartitions=3)
        for labels, scores in [
            (y, frame.p),
            (frame.y.to_dask_array(), frame.p.to_dask_array()),
            (plain.y, plain.sort_values("p").p),
            (plain.sample(frac=0.5).y, plain.sample(frac=0.5).p),
        ]:
            with pytest.raises(ValueError, match="line up"):
                summarize(labels, scores)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="y_true has 5999 rows but y_pred has 6000"):
        summarize(dd.from_pandas(FRAME.y[1:], npartitions=2), da.from_array(p, chunks=3000))
    with pytest.raises(ValueError, match="y_pred"):
        summarize(y, da.from_array(p * np.nan, chunks=3000))
    with pytest.raises(ValueError, match="split_every"):
        summarize(y, p, split_every=1)


def test_work_that_labels_and_scores_share_is_done_once():
    calls = []
    with dask.config.set(scheduler="synchronous"):
        source = da.from_array(p, chunks=2000)
        shared = source.map_blocks(lambda block: calls.append(1) or block, meta=p[:0])
        summarize(shared > 0.5, shared / 2)
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("calibrator", "scores", "labels"),
    [(calibre.IsotonicCalibrator(), p, y), (calibre.AutoCalibrator(), P, Y)],
)
def test_a_calibrator_applies_through_map_blocks(calibrator, scores, labels):
    calibrator.fit(scores, labels)
    lazy = da.from_array(scores, chunks={0: (1, 0, 2, 5997)})
    found = lazy.map_blocks(calibrator.transform, dtype=float)
    assert_array_equal(found.compute(), calibrator.transform(scores))
