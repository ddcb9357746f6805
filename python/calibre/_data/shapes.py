"""Sequences, images and independent labels, as rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _limits, _options
from calibre._data import arrays, tensors
from calibre._data.arrays import Array, Floats
from calibre._data.declared import Data, Reading, Scale
from calibre._data.labels import codes
from calibre._data.weights import weights


def _kept(X: Any, name: str) -> Any:
    """An array, or a tensor that NumPy could hold only by widening it."""
    if not tensors.is_bfloat16(X):
        return arrays.as_array(X, name)
    return X.detach().cpu() if tensors.is_tensor(X) else np.asarray(X)


def class_axis_last(X: Any, class_axis: int) -> Any:
    scores, axis = _kept(X, "X"), _options.integer(class_axis, "class_axis")
    if not -scores.ndim <= axis < scores.ndim:
        raise ValueError(f"class_axis is {axis}, but X has shape {tuple(scores.shape)}")
    return scores.movedim(axis, -1) if tensors.is_tensor(scores) else np.moveaxis(scores, axis, -1)


def in_given_shape(rows: Floats, moved: Any, class_axis: int) -> Floats:
    return np.moveaxis(rows.reshape(tuple(moved.shape)), -1, class_axis)


def flatten(
    y: ArrayLike, X: ArrayLike, *, class_axis: int | None, ignore: object = None
) -> tuple[Array, Any]:
    """Turn the labels and scores of sequences or images into rows.

    Nothing is copied if the layout allows and no label is ignored. The rows keep their type, so a
    bfloat16 tensor stays a tensor.

    Parameters
    ----------
    class_axis
        The axis of `X` that has the classes: -1 for ``(batch, sequence, K)``, 1 for
        ``(N, K, H, W)``. None means binary scores in the shape of `y`.
    ignore
        A label, or a list of them, whose positions are dropped: -100 or 255, say.

    Returns
    -------
    labels, rows
        Of shapes (n,) and (n, K), or for binary scores both (n,).

    Examples
    --------
    >>> flatten([[1, -100]], [[[0.1, 0.9], [0.5, 0.5]]], class_axis=-1, ignore=-100)
    (array([1]), array([[0.1, 0.9]]))
    """
    labels = arrays.as_array(y, "y")
    scores = _kept(X, "X") if class_axis is None else class_axis_last(X, class_axis)
    row = () if class_axis is None else (scores.shape[-1],)
    positions = tuple(scores.shape[: scores.ndim - len(row)])
    if class_axis is not None and labels.ndim == scores.ndim and labels.shape[class_axis] == 1:
        labels = labels.squeeze(class_axis)
    if labels.shape != positions:
        raise ValueError(
            f"y has shape {labels.shape}, but with class_axis={class_axis} the scores need "
            f"{positions}"
        )
    if isinstance(ignore, set | frozenset):
        ignore = list(ignore)
    if ignore is not None and not (kept := ~np.isin(labels, np.asarray(ignore))).all():
        return labels[kept], scores[kept]
    return labels.reshape(-1), scores.reshape(labels.size, *row)


def label_entries(
    y: ArrayLike,
    X: ArrayLike,
    scale: Scale,
    names: tuple[str, str],
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None = None,
    pos_label: object = None,
) -> tuple[Data, int]:
    """Independent labels of shape (n, L) as binary data, row after row; and L."""
    outcomes, scores = arrays.as_array(y, names[0]), arrays.table(X, names[1])
    if scores.ndim != 2 or outcomes.shape != scores.shape:
        raise ValueError(
            f"for independent labels, {names[0]} and {names[1]} both have shape (n, L); got "
            f"{outcomes.shape} and {scores.shape}"
        )
    _limits.check("the number of labels", scores.shape[1], _limits.CLASSES)
    own, theirs = (list(map(str, arrays.column_names(one) or [])) for one in (y, X))
    if own != theirs and sorted(own) == sorted(theirs):
        raise ValueError(
            f"{names[0]} and {names[1]} have their columns in different orders; reorder them"
        )
    count, given, clusters = scores.shape[1], weights(sample_weight), codes(groups)
    for name, values in ("sample_weight", given and given.values), ("groups", clusters):
        if values is not None and len(values) != len(scores):
            raise ValueError(f"{name} has length {len(values)}, but there are {len(scores)} rows")
    reading = Reading(
        False, scale, None, pos_label, False, (f"{names[0]}.ravel()", f"{names[1]}.ravel()")
    )
    data = reading.read(outcomes.ravel(), scores.ravel(), None)
    return data._replace(
        weights=given and given._replace(values=given.values.repeat(count)),
        clusters=None if clusters is None else clusters.repeat(count),
    ), count
