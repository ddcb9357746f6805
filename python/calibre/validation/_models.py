"""Reading several models' predictions of the same rows, and the groups to judge them in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Array, Data, Reading, RowInfo
from calibre._data.censoring import Censored
from calibre._data.keys import groups_of
from calibre._data.names import given_names
from calibre._errors import InputError


def read_models(
    y_true: ArrayLike, predictions: Any, reading: Reading, *, by: Any = None, **columns: Any
) -> dict[Any, Data]:
    """Each model of a dict by its name, or else the one model as "model". `columns` go to
    `RowInfo.of`."""
    labels_name, is_single = reading.names[0], not isinstance(predictions, Mapping)
    models = {"model": predictions} if is_single else dict(predictions)
    if not models:
        raise InputError("predictions is empty; give at least one model", "predictions")
    called = {name: "predictions" if is_single else f"predictions[{name!r}]" for name in models}
    _data.require_aligned(
        {labels_name: y_true, "by": by, **columns} | {called[name]: models[name] for name in models}
    )
    info = RowInfo.of(**columns)
    if isinstance(y_true, Censored):
        # One set of weights, so that the models are compared on the same rows.
        plain, blank = reading._replace(takes_classes=False), np.zeros(len(y_true), np.uint8)
        each = (
            plain._replace(names=(labels_name, called[name])).read_with(blank, scores, info)
            for name, scores in models.items()
        )
        info = y_true.weighted(
            [data.canonical_scores() for data in each], info, censoring_groups(y_true, by)
        )
    if is_single and given_names(predictions) and not reading.is_multi_label:
        return {
            "model": _read_frame(
                y_true, predictions, reading._replace(names=(labels_name, "predictions")), info
            )
        }
    read = {
        name: reading._replace(names=(labels_name, called[name])).read_with(y_true, scores, info)
        for name, scores in models.items()
    }
    named = [(name, data.column_names) for name, data in read.items() if data.column_names]
    for name, own in named[1:]:
        # Labels that are column numbers would stand for other classes in each.
        _data.require_order(own, named[0][1], [], (called[name], f"{called[named[0][0]]} has"))
    return read


def censoring_groups(y_true: object, by: Any) -> Array | None:
    is_needed = isinstance(y_true, Censored) and by is not None and not isinstance(by, str)
    return groups_of(by, len(y_true))[1] if is_needed else None  # type: ignore[arg-type]


def _read_frame(y_true: ArrayLike, frame: Any, reading: Reading, info: RowInfo) -> Data:
    """One model's class scores. Where they are not that, they may be several models."""
    try:
        data = reading.read_with(y_true, frame, info)
        _core.check(data, False)
    except InputError as error:
        if error.argument != "predictions" or len(error.position or ()) == 2:
            raise
        hint = "If each column is a model, pass dict(frame), or in polars frame.to_dict()"
        raise InputError(f"{error}. {hint}", error.argument, error.position) from None
    return data


class Grouping(NamedTuple):
    """What `by` asks for."""

    #: For each key, its value in each group.
    keys: dict[str, list[Any]]
    #: Each row's group. Without any, the groups are the classes or the labels, if there are keys.
    codes: Array | None

    @staticmethod
    def is_by_label(by: Any) -> bool:
        return isinstance(by, str) and _options.choice(by, "by", "class", "label") == "label"

    @classmethod
    def of(cls, by: Any, data: Data) -> Grouping:
        if by is None or isinstance(by, str):
            return cls({} if by is None else {by: data.class_names()}, None)
        return cls(*groups_of(by, data.n_rows))

    def keys_of(self, slices: Array, other_columns: Any) -> dict[str, list[Any]]:
        """The keys of some groups, as columns to stand beside others."""
        if clash := self.keys.keys() & set(other_columns):
            raise InputError(
                f"by has a column named {clash.pop()!r}, as the table has; rename it", "by"
            )
        numbers = slices.astype(int).tolist()
        return {name: [values[number] for number in numbers] for name, values in self.keys.items()}
