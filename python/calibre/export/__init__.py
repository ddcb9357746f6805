"""A fitted calibrator as ONNX, SQL, polars or torch, for where the wheel does not go.

Outputs agree with `transform` to 1e-9. A score that is missing, or that `transform` would refuse or
mask, gives a null in SQL and polars, and NaN in ONNX and torch. Once this module is imported,
`skl2onnx.to_onnx` converts a `CalibratedClassifier` whole.
"""

import contextlib
from typing import Any

from calibre.export._onnx import to_onnx
from calibre.export._polars import to_polars
from calibre.export._program import Program
from calibre.export._sql import to_sql

__all__ = ["to_onnx", "to_polars", "to_sql", "to_torch"]

with contextlib.suppress(ImportError):
    from calibre.export._skl2onnx import register

    register()


def to_torch(calibrator: Any) -> Any:
    """Export a fitted calibrator as a torch module, which passes `torch.export`. It needs `torch`.

    It computes in float64 on the device of its input, so not on Apple's MPS.

    Returns
    -------
    torch.nn.Module
        From scores with any leading dimensions, and any classes last, to probabilities of that
        shape. After a `SegmentCalibrator` it also takes a dict of numeric features.
    """
    from calibre.export._torch import CalibratorModule

    return CalibratorModule(Program(calibrator, "tensors"))
