"""One binary calibrator for each class."""

from __future__ import annotations

import json
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Classes, Floats, Scale
from calibre._errors import InputError
from calibre.base import BaseCalibrator, reading_of
from calibre.base._estimator import clone
from calibre.calibrators._native import ROWS, NativeCalibrator, ScaledCalibrator, is_built_in
from calibre.calibrators.isotonic import CenteredIsotonicCalibrator


class PerClassCalibrator(ScaledCalibrator):
    """Calibrate each class against the rest, and normalise the rows.

    It corrects classes that are distorted in different ways, and so can change the predicted
    class. The binary calibrators of this package run across the classes inside Rust.

    Parameters
    ----------
    calibrator
        The binary calibrator to copy for each class; by default `CenteredIsotonicCalibrator`,
        with light blocks kept from dragging heavy ones along.
        If it has ``from_logits=True``, it gets each column of logits as it is.
    smoothing
        Turn each forecast `q` into ``(n q + 1/K) / (n + 1)``, so that none is 0.
    from_logits
        Whether the scores are logits or margins, and not probabilities.
    classes, pos_label
        The label of each column, or of the event, where labels are not column numbers.

    References
    ----------
    Zadrozny & Elkan (2002). Transforming classifier scores into accurate multiclass probability
        estimates. https://doi.org/10.1145/775047.775151

    Examples
    --------
    >>> P = [[0.6, 0.3, 0.1], [0.5, 0.4, 0.1], [0.5, 0.3, 0.2]]
    >>> PerClassCalibrator().fit(P, [0, 1, 2]).transform(P).argmax(axis=1)
    array([0, 1, 2])
    """

    _takes_classes = True

    def __init__(
        self,
        calibrator: Any = None,
        *,
        smoothing: bool = True,
        from_logits: bool = False,
        classes: Classes = None,
        pos_label: object = None,
    ) -> None:
        self.calibrator = calibrator
        self.smoothing = smoothing
        self.from_logits = from_logits
        self.classes = classes
        self.pos_label = pos_label

    @property
    def _each(self) -> Any:
        return CenteredIsotonicCalibrator() if self.calibrator is None else self.calibrator

    @property
    def _on_logits(self) -> bool:
        return reading_of(self._each).scale == "logits"

    def _input_kind(self) -> Scale:
        return "logits" if self._on_logits else super()._input_kind()

    def _frame_options(self) -> dict[str, Any]:
        return {"on_logits": self._on_logits, **self._flags("smoothing")}

    def _method(self) -> dict[str, Any]:
        each = self._each._method() | ({"guarded": True} if self.calibrator is None else {})
        return {"name": "per_class", "each": each, **self._frame_options()}

    def _fit_data(self, data: _data.Data, X: object) -> Self:
        each = self._each
        if reading_of(each).pos_label is not None:
            raise InputError(
                "each class is its calibrator's event; set pos_label on PerClassCalibrator"
            )
        if isinstance(each, NativeCalibrator):
            _core.Model.check(self._method())
        if is_built_in(each):
            return super()._fit_data(data, X)
        frame, info = _core.Model.frame(self._frame_options(), data), data.info.resolved()
        if info.weights:
            info = info.take(np.flatnonzero(info.weights.values))
        parts, is_ours = {}, isinstance(each, BaseCalibrator)
        for index, rows in frame["rows"].items():
            part = parts[data.positions[index] if data.positions else index] = clone(each)
            own = info._replace(
                weights=info.weights and info.weights._replace(values=rows["weights"])
            )
            scores = (
                rows["scores"].view(_data.Margins)
                if is_ours and self._on_logits
                else rows["scores"]
            )
            with warnings.catch_warnings():
                # Among many classes, a rare one can run backwards by chance.
                warnings.simplefilter("ignore", _options.ReversedScoresWarning)
                part.fit(scores, rows["targets"], **own.keywords(part.fit, is_ours))
        return self._keep(frame["model"], data, X, parts)

    def transform(self, X: ArrayLike, *, class_axis: int | None = ROWS) -> Floats:
        """Calibrated probabilities as float64, in the shape of `X`."""
        fit = self._fit or self._not_fitted()
        if fit.parts is None or class_axis is not ROWS:
            return super().transform(X, class_axis=class_axis)
        scores = self._scores(X, _data.as_array(X, "X"))
        if scores.size == 0:
            return np.empty(scores.shape)
        table = scores.reshape(1, 1) if scores.ndim == 0 else scores
        inputs = fit.model.class_inputs(table)
        outputs = [
            (index, _data.column(part.transform(inputs[:, index].copy()), "the per-class output"))
            for index, part in fit.parts.items()
        ]
        return fit.model.transform_around(table, outputs).reshape(scores.shape)[()]

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state.copy()
        if copies := state.pop("_copies", None):
            state["_model"], state["_parts"] = copies.migrated()
        super().__setstate__(state)


class _FittedCopies:
    """How the first release pickled a user's calibrator for each class. It is only read."""

    kind: str
    softmax: bool
    n_columns: int
    size: float | None
    #: A calibrator, or a constant for a class that never or always occurred.
    parts: list[Any]

    def migrated(self) -> tuple[str, dict[int, Any]]:
        """The saved form of its frame, and its calibrators."""
        ends = [[part] * 2 if isinstance(part, float) else [0, 1] for part in self.parts]
        maps = [
            {"kind": "curve", "curve": {"x": [0, 1], "y": y}, "out_of_bounds": "clip"} for y in ends
        ]
        steps = [
            *([{"kind": "softmax", "temperature": 1}] if self.softmax else []),
            {"kind": "per_class", "maps": maps},
            *([{"kind": "smooth", "size": self.size}] if self.size else []),
        ]
        frame = {"format": "calibre", "version": 1, "params": {}, "details": {}}
        frame |= {"input": self.kind, "n_columns": self.n_columns, "map": {"steps": steps}}
        parts = {i: part for i, part in enumerate(self.parts) if not isinstance(part, float)}
        return json.dumps(frame), parts
