"""Checks of the results and names that plots are given."""

from __future__ import annotations

from collections.abc import Mapping, Sized

from calibre._errors import InputError, InputTypeError


def require_named(items: object, name: str) -> None:
    if not hasattr(items, "items"):
        raise InputTypeError(
            f"{name} must be a dict with names as keys, got {type(items).__name__}", name
        )
    if isinstance(items, Sized) and len(items) == 0:
        raise InputError(f"{name} is empty, so there is nothing to draw", name)


def require_keys(result: object, name: str, keys: tuple[str, ...], source: str) -> None:
    missing = [key for key in keys if not isinstance(result, Mapping) or key not in result]
    if missing:
        raise InputError(f"{name} lacks {missing}; pass the result of {source}", name)


def require_length(items: Sized, name: str, count: int) -> None:
    if len(items) != count:
        raise InputError(f"{name} must have {count} entries, got {len(items)}", name)
