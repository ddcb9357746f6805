"""What summaries and monitors share: the labels of every batch, a lock, and a file."""

from __future__ import annotations

import json
import os
import threading
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core
from calibre._data import Classes, Data, class_data
from calibre.calibrators._native import to_plain


class Batched:
    from_logits = False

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
        if tuple(np.shape(y_true)[:1]) == tuple(np.shape(y_pred)[:1]) == (0,):
            return None
        known = self._labels if self.classes is None and self.pos_label is None else self.classes
        scale = self.from_logits if from_logits is None else from_logits
        data = class_data(y_true, y_pred, sample_weight, known, self.pos_label, scale)
        weights = data.weights
        is_weighted = (
            weights is None or weights.values.any() or len(weights.values) != len(data.labels)
        )
        return data if is_weighted else None

    def _require_labels(self, labels: list[Any] | None) -> None:
        """Of a later batch."""
        # Under pos_label, a batch of one class leaves its labels unknown.
        if (self.pos_label is None or (labels and self._labels)) and labels != self._labels:
            raise ValueError(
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
            raise ValueError(f"the saved {cls.__name__} is inconsistent: {error}") from error
        return new

    def to_json(self) -> str:
        """The content of the file that `save` writes, for `calibre.from_json`."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, atomically. What `calibre.load` gives carries on from here."""
        _core.write(path, self.to_json())
