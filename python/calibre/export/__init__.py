"""A fitted calibrator as ONNX, SQL or polars expressions, for where the wheel does not go.

Outputs agree with `transform` to 1e-9. A score that is missing, or that `transform` would refuse or
mask, gives a null in SQL and polars, and NaN in ONNX.
"""

from calibre.export._onnx import to_onnx
from calibre.export._polars import to_polars
from calibre.export._sql import to_sql

__all__ = ["to_onnx", "to_polars", "to_sql"]
