"""The limits of `src/limits.rs` on sizes that Python would copy or list before Rust saw them."""

BINS = 1_000_000
CLASSES = 2**21
FEATURES = 1000
THRESHOLDS = 10_000


def check(name: str, size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"{name} must be at most the limit of {most}, got {size}")
