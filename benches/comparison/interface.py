"""Names, module paths and signatures."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from worker import Worker

from comparison.outcomes import Difference

Kind = inspect.Parameter


class Parameter(NamedTuple):
    name: str
    kind: int
    default: str | None


def compare(peers: Worker) -> Iterator[Difference]:
    theirs = peers.call(public_names)
    absent: list[str] = []
    for path, signature in theirs.items():
        if any(path.startswith(f"{parent}.") for parent in absent):
            continue
        try:
            ours = _signature(pkgutil.resolve_name(path))
        except (ImportError, AttributeError):
            absent.append(path)
            yield Difference(path, "", "", "missing")
            continue
        if signature is not None:
            for name, detail in _mismatches(ours or [], signature):
                yield Difference(path, f"({name})", "", detail)


def public_names() -> dict[str, list[Parameter] | None]:
    """Each public module, each name that it exports, and each class's members."""
    package = importlib.import_module("calibre")
    modules = [module.name for module in pkgutil.walk_packages(package.__path__, "calibre.")]
    names: dict[str, list[Parameter] | None] = {}
    # Some paths are other names for a module, and have no file.
    modules += [name for name in sys.modules if name.startswith("calibre.") and name not in modules]
    for path in ["calibre", *(name for name in modules if "._" not in name)]:
        module = importlib.import_module(path)
        names[path] = None
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == path]
        for name in _public(getattr(module, "__all__", own)):
            value = getattr(module, name)
            names[f"{path}.{name}"] = _signature(value)
            # A class is exported from several modules; its members count once.
            if inspect.isclass(value) and (path == "calibre" or name not in package.__all__):
                for member in _public(dir(value)):
                    # Slots are an instance's fields, which the probes compare.
                    if not inspect.ismemberdescriptor(getattr(value, member)):
                        names[f"{path}.{name}.{member}"] = _signature(getattr(value, member))
    return names


def _public(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith("_")]


def _signature(value: Any) -> list[Parameter] | None:
    if not callable(value):
        return None
    return [
        Parameter(p.name, int(p.kind), None if p.default is p.empty else repr(p.default))
        for p in inspect.signature(value).parameters.values()
        if p.name != "self"
    ]


def _mismatches(ours: list[Parameter], theirs: list[Parameter]) -> Iterator[tuple[str, str]]:
    """Whatever would break a call written for them. Ours may add optional parameters."""
    by_name = {p.name: p for p in ours}
    kinds = {p.kind for p in ours}
    for position, their in enumerate(theirs):
        our = by_name.get(their.name)
        if their.kind in (Kind.VAR_POSITIONAL, Kind.VAR_KEYWORD):
            if their.kind not in kinds:
                yield their.name, "missing"
        elif our is None:
            if not (their.kind == Kind.KEYWORD_ONLY and Kind.VAR_KEYWORD in kinds):
                yield their.name, "missing"
        elif their.kind != Kind.KEYWORD_ONLY and (
            our.kind == Kind.KEYWORD_ONLY or ours.index(our) != position
        ):
            yield their.name, "in another position"
        elif their.default not in (None, our.default):
            yield their.name, f"defaults to {our.default or 'nothing'} against {their.default}"
    for our in ours:
        is_required = our.default is None and our.kind not in (
            Kind.VAR_POSITIONAL,
            Kind.VAR_KEYWORD,
        )
        if is_required and our.name not in [p.name for p in theirs]:
            yield our.name, "required here only"
