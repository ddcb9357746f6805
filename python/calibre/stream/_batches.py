"""What summaries and monitors share: the labels of every batch, a lock, and a file."""

from __future__ import annotations

import datetime
import json
import math
import os
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core
from calibre._data import Array, Classes, Data, Reading, column_names, plain, scale_of
from calibre._data.censoring import Censored
from calibre._data.keys import groups_of
from calibre._data.names import given_names, match, require_order
from calibre._errors import InputError
from calibre.calibrators._native import to_plain


def saved_key(value: Any) -> Any:
    """A key or a period as JSON holds it, and the same whatever its container."""
    if isinstance(value, tuple):
        return list(map(saved_key, value))
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    value = plain(value)
    if isinstance(value, datetime.date):
        return {"date": value.isoformat().removesuffix("T00:00:00")}
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return (
        value
        if isinstance(value, str | int | None)
        or (isinstance(value, float) and math.isfinite(value))
        else str(value)
    )


def restored_key(value: Any) -> Any:
    if isinstance(value, dict):
        text = value["date"]
        return (datetime.datetime if "T" in text else datetime.date).fromisoformat(text)
    return tuple(map(restored_key, value)) if isinstance(value, list) else value


def read_keys(by: Any, rows: int) -> tuple[list[Any], Array | None]:
    """The distinct keys as they are saved, and each row's place among them."""
    if by is None:
        return [], None
    if np.isscalar(by) or isinstance(by, datetime.date):
        return [saved_key(by)], np.zeros(rows, np.uint32)
    keys, codes = groups_of(by, rows)
    # In the order of the names, so that batches may have their columns in any order.
    columns = [keys[name] for name in sorted(keys)]
    each = zip(*columns, strict=True) if len(keys) > 1 else columns[0]
    return list(map(saved_key, each)), codes


def read_periods(period: Any, rows: int) -> tuple[list[Any], Array | None]:
    """As `read_keys`, with the periods in the order of time."""
    if np.ndim(period) and len(period) != rows:
        raise InputError(f"period must be one label, or one for each of {rows} rows", "period")
    periods, codes = read_keys(period, rows)
    if None in periods:
        raise InputError("period is missing for some row", "period")
    texts = [one for one in periods if isinstance(one, str)]
    if codes is None or all(one[:4].isdigit() and len(one) == len(texts[0]) for one in texts):
        return periods, codes
    # Text that does not start with the year does not sort as its times do, so the rows must tell.
    order = codes[np.r_[True, codes[1:] != codes[:-1]]]
    if len(order) > len(periods):
        raise InputError(
            "these periods are text whose order is unknown; pass dates, or sort the rows by time",
            "period",
        )
    return [periods[code] for code in order], np.argsort(order).astype(np.uint32)[codes]


class Batched:
    from_logits = False
    _has_read_logits = False
    #: The names of the columns, where the labels are numbers that do not match them.
    _columns: list[Any] | None = None

    def __init__(self, classes: Classes, pos_label: object, from_logits: bool) -> None:
        self.classes = classes
        self.pos_label = pos_label
        self.from_logits = from_logits
        self._labels: list[Any] | None = None
        self._lock = threading.RLock()

    def _read(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        sample_weight: ArrayLike | None,
        from_logits: bool | None,
    ) -> Data | None:
        """A batch, or None if it has no weighted row."""
        if isinstance(y_true, Censored):
            raise InputError(
                "censoring is estimated from all rows at once, so batches cannot be censored",
                "y_true",
            )
        if tuple(np.shape(y_true)[:1]) == tuple(np.shape(y_pred)[:1]) == (0,):
            return None
        is_named = given_names(y_pred) is not None and self.pos_label is None
        known = self._labels if self.classes is None and self.pos_label is None else self.classes
        if (
            is_named
            and self._labels
            and None not in (places := match(self._labels, column_names(y_pred) or [])[0])
        ):
            # Later batches may have their named columns in any order.
            known = [label for _, label in sorted(zip(places, self._labels, strict=True))]
        scale = scale_of(self.from_logits if from_logits is None else from_logits)
        # Once some rows have been accepted as logits, no batch's values can put that in doubt.
        is_trusted = self._has_read_logits or (self.from_logits and self._has_rows())
        reading = Reading(
            True,
            scale,
            known,
            self.pos_label,
            names=("y_true", "y_pred"),
            is_trusted=is_trusted,
            sorts_columns=False,
        )
        data = reading.read(y_true, y_pred, sample_weight)
        if is_named and self._labels and data.classes and set(data.classes) == set(self._labels):
            data = data.rearranged(self._labels)
        weights = data.info.weights
        is_weighted = (
            weights is None or weights.values.any() or len(weights.values) != len(data.labels)
        )
        return data if is_weighted else None

    def _forget(self) -> None:
        self._labels, self._columns, self._has_read_logits = None, None, False

    def _has_rows(self) -> bool:
        raise NotImplementedError

    def _require_columns(self, columns: list[Any] | None) -> None:
        """Of a later batch, whose labels would otherwise stand for other classes."""
        if columns and self._columns:
            require_order(columns, self._columns, [], ("y_pred", "earlier rows had"))

    def _require_labels(self, labels: list[Any] | None) -> None:
        """Of a later batch."""
        # Under pos_label, a batch of one class leaves its labels unknown.
        if (self.pos_label is None or (labels and self._labels)) and labels != self._labels:
            raise InputError(
                f"the columns stood for {self._labels or 'their numbers'}, and now for "
                f"{labels or 'their numbers'}; pass the same classes to every {type(self).__name__}"
            )

    def _params(self, *more: str) -> Any:
        names = "classes", "pos_label", "from_logits", *more
        params = {name: getattr(self, name) for name in names} | {"labels": self._labels}
        return json.loads(json.dumps(params, default=to_plain))

    @classmethod
    def _with_params(cls, params: Any) -> Self:
        try:
            given = dict(params or {})
            labels, new = given.pop("labels", None), cls(**given)
            new._labels = None if labels is None else list(labels)
        except (TypeError, ValueError) as error:
            raise InputError(f"the saved {cls.__name__} is inconsistent: {error}") from error
        return new

    def to_json(self) -> str:
        """The content of the file that `save` writes, for `calibre.from_json`."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, atomically. What `calibre.load` gives carries on from here."""
        _core.write(path, self.to_json())
