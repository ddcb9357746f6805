"""The limits of `src/limits.rs` on sizes that Python would copy or list before Rust saw them."""

from calibre import _core
from calibre._errors import InputError

BINS = _core.MOST_BINS
CLASSES = _core.MOST_CLASSES
FEATURES = _core.MOST_FEATURES
THRESHOLDS = _core.MOST_THRESHOLDS


def check(name: str, size: int, most: int) -> None:
    if size > most:
        raise InputError(f"{name} must be at most the limit of {most}, got {size}", name)
