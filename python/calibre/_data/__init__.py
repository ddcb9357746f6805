"""The only code that reads a container, a label or a shape. Rust checks the values."""

from calibre._data.alignment import require_aligned
from calibre._data.arrays import (
    FLOAT_TYPES,
    Array,
    Floats,
    Margins,
    as_array,
    column,
    column_names,
    column_of_any,
    floats,
    is_missing,
    listed,
    plain,
    refuse_missing,
    rounding_of,
    table,
    widened,
)
from calibre._data.declared import (
    Data,
    Reading,
    Scale,
    Scores,
    binary_data,
    class_data,
    event_scores,
    scale_of,
)
from calibre._data.labels import Classes, binary_labels, factorize, label_array
from calibre._data.names import require_order
from calibre._data.row_info import RowInfo
from calibre._data.weights import Weights, counts, declare, sampling_weights, weights
from calibre._errors import InputError

__all__ = [
    "FLOAT_TYPES",
    "Array",
    "Classes",
    "Data",
    "Floats",
    "InputError",
    "Margins",
    "Reading",
    "RowInfo",
    "Scale",
    "Scores",
    "Weights",
    "as_array",
    "binary_data",
    "binary_labels",
    "class_data",
    "column",
    "column_names",
    "column_of_any",
    "counts",
    "declare",
    "event_scores",
    "factorize",
    "floats",
    "is_missing",
    "label_array",
    "listed",
    "plain",
    "refuse_missing",
    "require_aligned",
    "require_order",
    "rounding_of",
    "sampling_weights",
    "scale_of",
    "table",
    "weights",
    "widened",
]
