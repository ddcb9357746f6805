"""Sequences, images and independent labels, as rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _options
from calibre._data import arrays, tensors
from calibre._data.alignment import require_aligned
from calibre._data.arrays import Floats
from calibre._errors import InputError


def _kept(X: Any, name: str) -> Any:
    """An array, or a tensor that NumPy could hold only by widening it."""
    if not tensors.is_bfloat16(X):
        return arrays.as_array(X, name)
    return X.detach().cpu() if tensors.is_tensor(X) else np.asarray(X)


def class_axis_last(X: Any, class_axis: int) -> Any:
    scores, axis = _kept(X, "X"), _options.integer(class_axis, "class_axis")
    if not -scores.ndim <= axis < scores.ndim:
        raise InputError(
            f"class_axis is {axis}, but X has shape {tuple(scores.shape)}", "class_axis"
        )
    return scores.movedim(axis, -1) if tensors.is_tensor(scores) else np.moveaxis(scores, axis, -1)


def in_given_shape(rows: Floats, moved: Any, class_axis: int) -> Floats:
    return np.moveaxis(rows.reshape(tuple(moved.shape)), -1, class_axis)


def flatten(
    y: ArrayLike,
    X: ArrayLike,
    *,
    class_axis: int | None,
    ignore: object = None,
    return_groups: bool = False,
) -> tuple[Any, ...]:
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
    return_groups
        Whether to give each row's sequence or image too, as a third array for `groups`.

    Returns
    -------
    labels, rows
        Of shapes (n,) and (n, K), or for binary scores both (n,).

    Examples
    --------
    >>> flatten([[1, -100]], [[[0.1, 0.9], [0.5, 0.5]]], class_axis=-1, ignore=-100)
    (array([1]), array([[0.1, 0.9]]))
    """
    require_aligned({"y": y, "X": X}, has_rows=False)
    labels = arrays.as_array(y, "y")
    scores = _kept(X, "X") if class_axis is None else class_axis_last(X, class_axis)
    row = () if class_axis is None else (scores.shape[-1],)
    positions = tuple(scores.shape[: scores.ndim - len(row)])
    if class_axis is not None and labels.ndim == scores.ndim and labels.shape[class_axis] == 1:
        labels = labels.squeeze(class_axis)
    if labels.shape != positions:
        raise InputError(
            f"y has shape {labels.shape}, but with class_axis={class_axis} the scores need "
            f"{positions}",
            "y",
        )
    if isinstance(ignore, set | frozenset):
        ignore = list(ignore)
    groups = [
        np.broadcast_to(np.indices(labels.shape[:1] or (1,))[0], labels.shape[::-1] or (1,)).T
    ] * _options.flag(return_groups, "return_groups")
    if ignore is not None and not (kept := ~np.isin(labels, np.asarray(ignore))).all():
        return labels[kept], scores[kept], *(one[kept] for one in groups)
    return (
        labels.reshape(-1),
        scores.reshape(labels.size, *row),
        *(one.reshape(-1) for one in groups),
    )
