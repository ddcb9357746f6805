"""The calibrator of independent labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Array, Floats, Scale
from calibre._errors import InputError, InputTypeError
from calibre.base import reading_of
from calibre.calibrators._native import ScaledCalibrator, is_built_in
from calibre.calibrators.logistic import PlattCalibrator


class PerLabelCalibrator(ScaledCalibrator):
    """Calibrate independent labels, of shape (n, L). `y` has a 0 or a 1 for each score.

        Rows are not normalised. All labels share one fit. Each then gets its own intercept and
        slope on the log odds, shrunk
    by as much as the labels prove alike, so one with few events or none still has a sensible map.

    Parameters
    ----------
    calibrator
        The binary calibrator that they share; by default `PlattCalibrator`.
    from_logits
        Whether the scores are each label's log odds.

    Examples
    --------
    >>> fitted = PerLabelCalibrator().fit([[0.5, 0.5]] * 500, [[1, 0]] * 400 + [[0, 1]] * 100)
    >>> fitted.transform([[0.5, 0.5]]).round(1)
    array([[0.8, 0.2]])
    """

    def __init__(self, calibrator: Any = None, *, from_logits: bool = False) -> None:
        self.calibrator = calibrator
        self.from_logits = from_logits

    def _input_kind(self) -> Scale:
        is_on_logits = self.calibrator is not None and reading_of(self.calibrator).scale == "logits"
        return "logits" if is_on_logits else super()._input_kind()

    def _method(self) -> dict[str, Any]:
        shared = PlattCalibrator() if self.calibrator is None else self.calibrator
        if not is_built_in(shared):
            raise InputTypeError(
                f"calibrator must be one of calibre's binary calibrators, got {shared!r}",
                "calibrator",
            )
        if shared.pos_label not in (None, 1):
            raise InputError("each label's event is 1, so its calibrator takes no pos_label")
        return {"name": "per_label", "shared": shared._method()}

    def _map_kind(self) -> str:
        return "labels"

    def _reading(self) -> _data.Reading:
        return _data.Reading(False, self._input_kind(), is_multi_label=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _classes_of(self, data: _data.Data) -> None:
        return None

    def _check_names(self, X: object) -> None:
        names, columns = _data.column_names(X), self._columns
        if names and columns and names != columns:
            raise InputError(f"X has the columns {names[:10]}, but the fit had {columns[:10]}", "X")

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each label's probability."""
        return type(self).transform(self, X)

    def predict(self, X: ArrayLike) -> Array:
        """Whether each label is more likely than not."""
        return (self.predict_proba(X) > 0.5).astype(np.int64)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean log loss over all labels."""
        data = self._reading().read(y, X, sample_weight)
        scores = _data.Scores(self.predict_proba(X), "probabilities", "transform(X)")
        return -_core.mean_score(data._replace(scores=scores), _options.score("log"))
