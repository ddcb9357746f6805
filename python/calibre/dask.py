"""Summaries of Dask collections. It needs the `dask` extra.

To calibrate a Dask array, call ``p.map_blocks(calibrator.transform, dtype=float)``.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from typing import Any, NamedTuple

from calibre import _data, _options
from calibre._data import Classes
from calibre._data.weights import Kind, kind_of
from calibre._errors import InputError
from calibre.stream.summary import ScoreSummary

try:
    import dask
    import dask.array
except ImportError as error:
    raise ImportError('calibre.dask needs Dask; run `pip install "dask[array]"`') from error

__all__ = ["summarize"]

#: Steps that put rows into an order of their own. An index shows this where it is kept. Where it is
#: not, as in an array or after a merge, only the names of the graph's steps do.
_REORDERING = re.compile(
    r"(^|-)((disk|task|simple|p2p)shuffle|(hash|broadcast)join\w*|blockwisemerge|sample|sortvalues\w*)-"
)


def summarize(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    by: Any = None,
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
    groups, by
        One column each, as in `ScoreSummary.update`.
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
        raise InputError(f"split_every must be at least 2, got {split_every}", "split_every")
    given = {
        "y_pred": y_pred,
        "y_true": y_true,
        "sample_weight": sample_weight,
        "groups": groups,
        "by": by,
    }
    given = {name: values for name, values in given.items() if values is not None or name[0] == "y"}
    arrays = {name: _whole_rows(values, name) for name, values in given.items()}
    _require_one_order(arrays)
    frames = {
        name: values for name, values in given.items() if hasattr(type(values), "to_dask_array")
    }
    if len(frames) > 1:
        arrays |= {f"{name}.index": _stacked(frame, _hash_index) for name, frame in frames.items()}
    options = {
        "classes": classes,
        "pos_label": pos_label,
        "top_label": top_label,
        "from_logits": from_logits,
    }
    columns = {name: _data.column_names(values) for name, values in given.items()}
    summarize_chunk = functools.partial(_summarize_chunk, options, columns, kind_of(sample_weight))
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
            raise InputError(
                f"{name} has {array.shape[0]} rows but y_pred has {rows}; "
                "they must have the same length",
                name,
            )
    aligned = {name: array.rechunk({0: chunks}) for name, array in arrays.items()}
    summary = _reduce(summarize_chunk, aligned, split_every)
    if summary is None:
        raise InputError("a chunk does not have the number of rows that its array declares")
    return summary


def _require_one_order(arrays: dict[str, Any]) -> None:
    def reorderings(array: Any) -> set[str]:
        names = {str(key[0] if isinstance(key, tuple) else key) for key in array.__dask_graph__()}
        return set(filter(_REORDERING.search, names))

    steps = {name: reorderings(array) for name, array in arrays.items()}
    for name, own in steps.items():
        if own != steps["y_pred"]:
            raise InputError(
                f"{name} and y_pred have been through different merges, sorts, shuffles or "
                "samples, so their rows may not line up; pass columns of one Dask frame",
                name,
            )


def _whole_rows(values: Any, name: str) -> Any:
    """`values` as a Dask array whose chunks do not split a row."""
    if hasattr(type(values), "to_dask_array"):
        array = _stacked(values, operator.methodcaller("to_numpy"), values.shape[1:])
    elif dask.is_dask_collection(values):
        array = dask.array.asanyarray(values)
    else:
        array = dask.array.from_array(_data.as_array(values, name), chunks=2**20)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (n,) or (n, K), got shape {array.shape}", name)
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _stacked(frame: Any, convert: Any, row_shape: tuple[int, ...] = ()) -> Any:
    """The arrays that `convert` makes of a frame's partitions, as one Dask array."""
    # Optimised apart, two columns of a frame would each get a shuffle of their own.
    parts = map(dask.delayed(convert), frame.to_delayed(optimize_graph=False))
    return dask.array.concatenate(
        [dask.array.from_delayed(part, (math.nan, *row_shape), float) for part in parts]
    )


def _hash_index(part: Any) -> Any:
    import pandas

    return pandas.util.hash_pandas_object(part.index).to_numpy()


class _Partial(NamedTuple):
    """Of some chunks."""

    summary: ScoreSummary
    #: For each frame, the sum of its index labels' hashes, which does not depend on their order.
    index_sums: list[int]
    #: For each pair of frames, whether they label some row differently.
    index_differs: list[bool]


def _reduce(summarize_chunk: Any, arrays: dict[str, Any], split_every: int) -> ScoreSummary | None:
    """The merged summary of all chunks, or None if their lengths do not match."""
    # Optimised apart, the arrays would each repeat the work that they share.
    chunks = [array.to_delayed(optimize_graph=False).ravel() for array in arrays.values()]
    summarize_later, merge_later = dask.delayed(summarize_chunk), dask.delayed(_merge)
    level = [
        summarize_later(index == 0, *parts) for index, parts in enumerate(zip(*chunks, strict=True))
    ]
    while len(level) > 1:
        starts = range(0, len(level), split_every)
        level = [merge_later(*level[start : start + split_every]) for start in starts]
    whole: _Partial | None = level[0].compute()
    if whole is None:
        return None
    for (first, second), differs in zip(
        itertools.combinations(whole.index_sums, 2), whole.index_differs, strict=True
    ):
        if differs and first == second:
            raise InputError(
                "the arguments have the same index labels in different orders, so their rows "
                "do not "
                "line up; pass columns of one Dask frame"
            )
    return whole.summary


def _summarize_chunk(
    options: dict[str, Any],
    columns: dict[str, list[Any] | None],
    kind: Kind,
    is_first: bool,
    *parts: Any,
) -> _Partial | None:
    if len(set(map(len, parts))) > 1:
        return None
    named = {name: _named(part, columns[name]) for name, part in zip(columns, parts, strict=False)}
    if "sample_weight" in named:
        named["sample_weight"] = _data.declare(
            _data.column(named["sample_weight"], "sample_weight"), kind
        )
    summary, hashes = ScoreSummary(**options), parts[len(columns) :]
    # The first chunk alone is asked whether its logits look like probabilities.
    summary._has_read_logits = not is_first
    differs = [bool((first != second).any()) for first, second in itertools.combinations(hashes, 2)]
    return _Partial(summary.update(**named), [int(own.sum()) for own in hashes], differs)


def _named(chunk: Any, columns: list[Any] | None) -> Any:
    """A frame's chunk with its column names again, since they may say which class is which."""
    if columns is None or chunk.ndim == 1:
        return chunk
    import pandas

    return pandas.DataFrame(chunk, columns=columns, copy=False)


def _merge(*parts: _Partial | None) -> _Partial | None:
    whole = [part for part in parts if part is not None]
    if len(whole) < len(parts):
        return None
    summaries, sums, differs = zip(*whole, strict=True)
    return _Partial(
        functools.reduce(ScoreSummary.merge, summaries),
        [sum(each) % 2**64 for each in zip(*sums, strict=True)],
        [any(each) for each in zip(*differs, strict=True)],
    )
