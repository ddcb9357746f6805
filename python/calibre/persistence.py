"""Loading saved calibrators."""

from __future__ import annotations

import os
from typing import Any

from calibre import _core
from calibre.calibrators._native import SAVED_CLASSES, NativeCalibrator

__all__ = ["load"]


def load(path: str | os.PathLike[str]) -> NativeCalibrator:
    """Read a calibrator that `save` wrote. It gives the same bits, and no code in it is run.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, too large or from a newer release.
    """
    try:
        model = _core.Model.load(path)
    except OSError as error:
        raise type(error)(f"cannot load {os.fspath(path)!r}: {error}") from None
    description = model.description
    try:
        calibrator = _build(description)
        calibrator._model = model
        calibrator._classes, calibrator._columns = description["classes"], description["columns"]
        calibrator.diagnostics_ = model.details.get("diagnostics")
        for plateau in calibrator.diagnostics_["plateaus"] if calibrator.diagnostics_ else ():
            low, high = plateau["input_score_range"]
            plateau["input_score_range"] = low, high
        calibrator._check_saved()
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            "the saved calibrator is inconsistent: its parameters or its map are not those of "
            f"a {description['calibrator']} ({error})"
        ) from error
    return calibrator


def _build(saved: dict[str, Any]) -> NativeCalibrator:
    params = {
        name: _build(value) if isinstance(value, dict) else value
        for name, value in saved["params"].items()
    }
    return SAVED_CLASSES[saved["calibrator"]](**params)
