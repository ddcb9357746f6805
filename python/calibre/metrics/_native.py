"""The link from a Python metric to its `Metric` in Rust, which `bootstrap_ci` follows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Spec = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class Native(NamedTuple):
    #: From the function's keywords to its `Metric`. None if it is a mean over slices.
    spec: Callable[..., Spec] | None
    takes_classes: bool


NATIVE: dict[Any, Native] = {}


def native(
    spec: Callable[..., Spec] | None, *, takes_classes: bool = False
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        NATIVE[function] = Native(spec, takes_classes)
        return function

    return register
