"""Loading what was saved."""

from __future__ import annotations

import os
from typing import Any

from calibre import _core
from calibre._data import Scale
from calibre._errors import InputError, InputTypeError
from calibre.calibrators._native import SAVED_CLASSES, Fit, NativeCalibrator
from calibre.calibrators.per_label import PerLabelCalibrator
from calibre.calibrators.segments import SegmentCalibrator
from calibre.stream.monitor import CalibrationMonitor
from calibre.stream.summary import ScoreSummary

__all__ = ["from_json", "load"]


class RustCalibrator(NativeCalibrator):
    """A map that the Rust crate fitted. Its file names no method, so it cannot be fitted again."""

    def __init__(self) -> None:
        pass

    def _method(self) -> dict[str, Any]:
        raise TypeError("this calibrator was fitted in Rust; make a new one to fit again")

    def _input_kind(self) -> Scale:
        scale: Scale = self._fitted.schema["input"]
        return scale

    @property
    def _takes_classes(self) -> bool:  # type: ignore[override]
        return self.n_features_in_ > 1

    def _check_saved(self) -> None:
        """There are no parameters to hold the map to."""

    def _described(self) -> _core.Model:
        return self._fitted


class RustLabelCalibrator(RustCalibrator, PerLabelCalibrator):
    """The same, of independent labels."""


def load(path: str | os.PathLike[str]) -> Any:
    """Read a calibrator, a summary or a monitor that `save` wrote.

    It gives the same bits, and no code in it is run.

    Returns
    -------
    object
        The fitted calibrator, the `ScoreSummary` or the `CalibrationMonitor`.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, too large or from a newer release.
    """
    return from_json(_core.read(path))


def from_json(text: str | bytes) -> Any:
    """Read the text that `to_json` gave, as from a database. No code in it is run.

    Returns
    -------
    object
        The fitted calibrator, the `ScoreSummary` or the `CalibrationMonitor`.
    """
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise InputTypeError(f"text must be a str or bytes, got {type(text).__name__}", "text")
    text = text if isinstance(text, str) else bytes(text).decode()
    match _core.format_of(text):
        case "calibre-summary":
            return ScoreSummary._from_json(text)
        case "calibre-monitor":
            return CalibrationMonitor._from_json(text)
    return _open(_core.Model.from_json(text))


def _open(model: _core.Model) -> NativeCalibrator:
    description, schema = model.origin, model.schema
    try:
        calibrator = _from_rust(model) if description["calibrator"] is None else _build(description)
        classes = _names(schema["classes"]) or ([1, 0] if model.event_first else None)
        calibrator._fit = Fit(model, classes, _names(schema["columns"]), calibrator._params())
        if calibrator._classes and len(set(calibrator._classes)) < len(calibrator._classes):
            raise ValueError("a class is listed twice")
        calibrator.diagnostics_ = model.details.get("diagnostics")
        for plateau in calibrator.diagnostics_["plateaus"] if calibrator.diagnostics_ else ():
            low, high = plateau["input_score_range"]
            plateau["input_score_range"] = low, high
        calibrator._check_saved()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            "the saved calibrator is inconsistent: its parameters or its map are not those of "
            f"a {description['calibrator']} ({error})"
        ) from error
    return calibrator


def _from_rust(model: _core.Model) -> NativeCalibrator:
    """Maps that take features, or independent labels, need the methods of their own classes."""
    from_logits, segments = model.schema["input"] == "logits", _core.describe_segments(model)
    if segments["names"]:
        return SegmentCalibrator(from_logits=from_logits)
    is_per_label = model.parameters["kind"] == "labels"
    return RustLabelCalibrator() if is_per_label else RustCalibrator()


def _names(saved: list[Any] | None) -> list[Any] | None:
    """Labels or column names. Those of a pandas MultiIndex are tuples, which JSON makes lists."""
    if saved is None:
        return None
    names = [tuple(name) if isinstance(name, list) else name for name in saved]
    hash(tuple(names))
    return names


def _build(saved: Any) -> NativeCalibrator:
    params: dict[str, Any] = {
        name: _build(value) if isinstance(value, dict) else value
        for name, value in saved["params"].items()
    }
    return SAVED_CLASSES[saved["calibrator"]](**params)
