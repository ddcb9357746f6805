"""Summaries of Dask collections. It needs the `dask` extra.

To calibrate a Dask array, call ``p.map_blocks(calibrator.transform, dtype=float)``.
"""

from __future__ import annotations

import functools
import math
import re
from typing import Any

from calibre import _data, _options
from calibre._data import Classes
from calibre.summary import ScoreSummary

try:
    import dask
    import dask.array
except ImportError as error:
    raise ImportError('calibre.dask needs Dask; run `pip install "dask[array]"`') from error

__all__ = ["summarize"]

#: The names of the steps after which a frame's rows stand in an order of that step's own.
_REORDERING = re.compile(
    r"(^|-)((disk|task|simple|p2p)shuffle|(hash|broadcast)join\w*|blockwisemerge|sample|sortvalues\w*)-"
)


def summarize(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    classes: Classes = None,
    pos_label: object = None,
    top_label: bool = False,
    from_logits: bool = False,
    split_every: int = 8,
) -> ScoreSummary:
    """Compute the `ScoreSummary` of Dask arrays, series or frames, a chunk at a time.

    Rows are matched by position, not by index, and the arguments' chunks may differ. After a
    merge, a sort, a shuffle or a sample, all must come from that one frame. Its graph runs once
    and as it was written, so select columns where you read them.

    Parameters
    ----------
    classes, pos_label
        The label of each column, or of the event. Labels other than column numbers need one of
        them, since a chunk may lack some of the labels.
    top_label
        Keep only the top label, the log loss and the Brier score, in one class's memory.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    split_every
        How many summaries each step of the reduction merges.

    Returns
    -------
    ScoreSummary
        Of all the rows, already computed.

    Examples
    --------
    >>> import dask.array as da
    >>> summarize(da.ones(1000, chunks=300), da.full(1000, 0.9, chunks=250))
    <ScoreSummary of 1,000 rows and 2 classes>
    """
    if _options.whole(split_every, "split_every") < 2:
        raise ValueError(f"split_every must be at least 2, got {split_every}")
    given = {"y_pred": y_pred, "y_true": y_true, "sample_weight": sample_weight}
    given = {name: values for name, values in given.items() if values is not None or name[0] == "y"}
    arrays = {name: _whole_rows(values, name) for name, values in given.items()}
    _require_one_order(arrays)
    columns = {name: _data.column_names(values) for name, values in given.items()}
    summarize_chunk = functools.partial(
        _summarize_chunk,
        {
            "classes": classes,
            "pos_label": pos_label,
            "top_label": top_label,
            "from_logits": from_logits,
        },
        columns,
    )

    if any(math.isnan(array.shape[0]) for array in arrays.values()):
        # Columns of one frame already line up, which saves a pass to count their rows.
        if len({array.numblocks[0] for array in arrays.values()}) == 1:
            summary = _reduce(summarize_chunk, arrays, split_every)
            if summary is not None:
                return summary
        arrays = {name: array.copy().compute_chunk_sizes() for name, array in arrays.items()}
    rows, chunks = arrays["y_pred"].shape[0], arrays["y_pred"].chunks[0]
    for name, array in arrays.items():
        if array.shape[0] != rows:
            raise ValueError(
                f"{name} has {array.shape[0]} rows but y_pred has {rows}; "
                "they must have the same length"
            )
    aligned = {name: array.rechunk({0: chunks}) for name, array in arrays.items()}
    summary = _reduce(summarize_chunk, aligned, split_every)
    if summary is None:
        raise ValueError("a chunk does not have the number of rows that its array declares")
    return summary


def _require_one_order(arrays: dict[str, Any]) -> None:
    def reorderings(array: Any) -> set[str]:
        names = {str(key[0] if isinstance(key, tuple) else key) for key in array.__dask_graph__()}
        return set(filter(_REORDERING.search, names))

    steps = {name: reorderings(array) for name, array in arrays.items()}
    for name, own in steps.items():
        if own != steps["y_pred"]:
            raise ValueError(
                f"{name} and y_pred have been through different merges, sorts, shuffles or "
                "samples, so their rows may not line up; pass columns of one Dask frame"
            )


def _whole_rows(values: Any, name: str) -> Any:
    """`values` as a Dask array whose chunks do not split a row."""
    if hasattr(type(values), "to_dask_array"):
        # Optimised apart, two columns of a frame would each get a shuffle of their own.
        shape = (math.nan, *values.shape[1:])
        parts = [part.to_numpy() for part in values.to_delayed(optimize_graph=False)]
        chunks = [dask.array.from_delayed(part, shape, float) for part in parts]
        array = dask.array.concatenate(chunks)
    elif dask.is_dask_collection(values):
        array = dask.array.asanyarray(values)
    else:
        array = dask.array.from_array(_data.as_array(values, name), chunks=2**20)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n,) or (n, K), got shape {array.shape}")
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _reduce(summarize_chunk: Any, arrays: dict[str, Any], split_every: int) -> ScoreSummary | None:
    """The merged summary of all chunks, or None if their lengths do not match."""
    # Optimised apart, the arrays would each repeat the work that they share.
    chunks = [array.to_delayed(optimize_graph=False).ravel() for array in arrays.values()]
    summarize_later, merge_later = dask.delayed(summarize_chunk), dask.delayed(_merge)
    level = [summarize_later(*parts) for parts in zip(*chunks, strict=True)]
    while len(level) > 1:
        starts = range(0, len(level), split_every)
        level = [merge_later(*level[start : start + split_every]) for start in starts]
    summary: ScoreSummary | None = level[0].compute()
    return summary


def _summarize_chunk(
    options: dict[str, Any], columns: dict[str, list[Any] | None], *parts: Any
) -> ScoreSummary | None:
    if len(set(map(len, parts))) > 1:
        return None
    named = {name: _named(part, columns[name]) for name, part in zip(columns, parts, strict=True)}
    return ScoreSummary(**options).update(**named)


def _named(chunk: Any, columns: list[Any] | None) -> Any:
    """A frame's chunk with its column names again, since they may say which class is which."""
    if columns is None or chunk.ndim == 1:
        return chunk
    import pandas

    return pandas.DataFrame(chunk, columns=columns, copy=False)


def _merge(*summaries: ScoreSummary | None) -> ScoreSummary | None:
    whole = [summary for summary in summaries if summary is not None]
    return functools.reduce(ScoreSummary.merge, whole) if len(whole) == len(summaries) else None
