"""Running a program on torch tensors."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from calibre._errors import InputError
from calibre.export._program import Program, is_text, padded

_OTHER_BIN = 63
_ENTRYWISE = {
    "sum": torch.add,
    "max": torch.maximum,
    "min": torch.minimum,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
}


def _tables(program: Program, node: int) -> list[Any]:
    """The arrays that an operation needs."""
    kind, of = program.operations[node]
    match kind:
        case "constant" | "constants":
            return [np.array(of, float, ndmin=2)]
        case "product":
            return [np.reshape(of[1], (round(len(of[1]) ** 0.5), -1)).T]
        case "search" | "range" | "recode":
            return [np.array(of[1], np.int64 if kind == "recode" else float)]
        case "search_each" | "look_up_each":
            return [padded(of[1], np.inf)]
        case "choose":
            return [np.array(program.constants(of[1]))]
        case "level":
            if is_text(of[1]) or any(float(one) != one for one in of[1] if one is not None):
                raise InputError(
                    f"the feature {of[0]!r} has levels that a float64 tensor cannot hold; fit "
                    "on codes"
                )
            known = sorted((float(one), code) for code, one in enumerate(of[1]) if one is not None)
            keys, codes = zip(*known, (np.inf, len(of[1])), strict=True)
            return [np.array(keys), np.array(codes, np.int64)]
        case "trees":
            size, trees = max(len(tree["values"]) for tree in of[1]), of[1]
            # Each node's column, and the node that each bin leads to. A leaf leads to itself.
            columns = np.zeros((len(trees), size), np.int64)
            nexts = np.arange(columns.size).reshape(-1, size, 1).repeat(_OTHER_BIN + 1, axis=2)
            for number, tree in enumerate(trees):
                for own, (column, mask) in enumerate(tree["splits"]):
                    columns[number, own] = column
                    nexts[number, own, :_OTHER_BIN] += [
                        own + 1 + (mask >> at & 1) for at in range(_OTHER_BIN)
                    ]
            values = padded([tree["values"] for tree in trees], 0)
            return [columns.ravel(), nexts.ravel(), values.ravel(), size * np.arange(len(trees))]
    return []


class CalibratorModule(torch.nn.Module):  # type: ignore[misc]
    """Its tables are not buffers, so that casting a model to half precision leaves them alone."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program, self.nodes = program, program.needed(program.roots)
        self.operands = {
            node: program.operands(node)[: 1 if program.operations[node][0] == "choose" else None]
            for node in self.nodes
        }
        read = {*program.roots, *(one for own in self.operands.values() for one in own)}
        self.nodes = [node for node in self.nodes if node in read]
        self.tables = {
            node: [torch.tensor(one.copy()) for one in _tables(program, node)]
            for node in self.nodes
        }

    def forward(self, scores: Any, features: Mapping[str, Any] | None = None) -> Any:
        """Float64 probabilities in the shape of `scores`, whose last axis is of any classes."""
        width = self.program.n_columns
        if width > 1 and (scores.dim() == 0 or scores.shape[-1] != width):
            raise InputError(
                f"the last axis must have {width} classes, got the shape {tuple(scores.shape)}"
            )
        rows, values = scores.to(torch.float64).reshape(-1, width), {}  # type: ignore[var-annotated]
        for node in self.nodes:
            tables = [table.to(rows.device) for table in self.tables[node]]
            given = [values[one] for one in self.operands[node]]
            values[node] = _computed(
                *self.program.operations[node], given, tables, rows, features or {}
            )
        output = values[self.program.outputs[0]].expand_as(rows)
        for node, low, high in self.program.guards:
            holds = ((values[node] >= low) & (values[node] <= high)).all(dim=1, keepdim=True)
            output = torch.where(holds, output, torch.nan)
        return output.reshape(scores.shape)


def _computed(
    kind: str, of: Any, given: list[Any], tables: list[Any], rows: Any, features: Any
) -> Any:
    match kind:
        case "scores":
            return rows
        case "constant" | "constants":
            return tables[0]
        case "entry":
            return given[0][:, of[1] : of[1] + 1]
        case "stack":
            return torch.cat([one.expand_as(rows[:, :1]) for one in given], dim=1)
        case "row_sum":
            return given[0].sum(dim=1, keepdim=True)
        case "row_max":
            return given[0].amax(dim=1, keepdim=True)
        case "product":
            return given[0] @ tables[0]
        case "reaches":
            return (given[1] >= given[0].topk(of[2] + 1, dim=1).values[:, -1:]).to(rows.dtype)
        case "sum_at_least":
            return ((given[0][:, :, None] <= given[0][:, None]) * given[1][:, None]).sum(dim=2)
        case "search":
            return torch.searchsorted(tables[0], given[0].contiguous(), right=True)
        case "search_each":
            return torch.searchsorted(tables[0], given[0].nan_to_num().T.contiguous(), right=True).T
        case "look_up_each":
            return tables[0].gather(1, given[0].T).T
        case "choose" | "recode":
            return tables[0][given[0]]
        case "range" | "level":
            if of[0] not in features:
                raise InputError(
                    f"features must be a dict of tensors that has {of[0]!r}", "features"
                )
            value = features[of[0]].to(rows).reshape(rows.shape[0], 1).contiguous()
            place = torch.searchsorted(tables[0], value, right=kind == "range")
            if kind == "range":
                return torch.where(value.isnan(), len(of[1]) + 1, place)
            place, unseen = place.clamp(max=len(tables[0]) - 1), len(of[1])
            code = torch.where(tables[0][place] == value, tables[1][place], unseen)
            return torch.where(value.isnan(), of[1].index(None) if None in of[1] else unseen, code)
        case "trees":
            bins, (columns, nexts, leaves, roots) = torch.cat(given, dim=1), tables
            at = roots.expand(rows.shape[0], -1)
            for _ in range(max(len(tree["splits"]) for tree in of[1]).bit_length()):
                at = nexts[at * (_OTHER_BIN + 1) + bins.gather(1, columns[at])]
            return leaves[at].sum(dim=1, keepdim=True)
        case "if_at_most":
            return torch.where(given[0] <= given[1], given[2], given[3])
        case "exp" | "ln" | "sqrt":
            return getattr(torch, kind.replace("ln", "log"))(given[0])
    return functools.reduce(_ENTRYWISE[kind], given)
