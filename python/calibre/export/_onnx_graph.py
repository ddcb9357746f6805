"""Printing a program as ONNX nodes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from calibre._errors import InputError
from calibre.export._program import Program, is_text, padded

_OPERATORS = {
    "sum": "Sum",
    "max": "Max",
    "min": "Min",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "exp": "Exp",
    "ln": "Log",
    "sqrt": "Sqrt",
}
#: Up to this many edges, comparing with all takes less time than the nodes of a binary search.
_FEW_EDGES = 64
_OTHER_BIN = 63


class Printer:
    """Every value is a matrix with a row for each case, or a constant that stands for each row."""

    def __init__(self, onnx: Any, graph: Any) -> None:
        self.onnx, self.graph = onnx, graph
        self.names: Iterator[str] = map(f"calibre_{len(graph.node)}_{{}}".format, itertools.count())
        self.known: dict[tuple[str, tuple[int, ...], bytes], str] = {}

    def constant(self, value: Any, dtype: Any = np.float64) -> str:
        array = np.asarray(value, dtype)
        key = array.dtype.char, array.shape, array.tobytes()
        if key not in self.known:
            self.known[key] = next(self.names)
            self.graph.initializer.append(self.onnx.numpy_helper.from_array(array, self.known[key]))
        return self.known[key]

    def whole(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def node(self, kind: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or next(self.names)
        self.graph.node.append(self.onnx.helper.make_node(kind, inputs, [output], **attributes))
        return output

    def cast(self, value: str, kind: str) -> str:
        return self.node("Cast", value, to=getattr(self.onnx.TensorProto, kind))

    def feature(self, name: str, kind: str) -> str:
        """An input as one column. One that the graph has already is shared."""
        given = next((one for one in self.graph.input if one.name == name), None)
        if given is None:
            element = getattr(self.onnx.TensorProto, kind)
            self.graph.input.append(
                self.onnx.helper.make_tensor_value_info(name, element, ["rows"])
            )
        else:
            tensor = given.type.tensor_type
            has_text = tensor.elem_type == self.onnx.TensorProto.STRING
            if has_text != (kind == "STRING") or any(
                one.dim_value > 1 for one in tensor.shape.dim[1:]
            ):
                raise InputError(
                    f"the graph's input {name!r} is not one column of the type that the feature had"
                )
        column = self.node("Reshape", name, self.whole([-1, 1]))
        return column if given is None or kind == "STRING" else self.cast(column, kind)

    def search(self, value: str, edges: Sequence[Sequence[float]]) -> str:
        """How many edges are at or below each entry. There is a list for each, or one for all."""
        longest = max(map(len, edges))
        if longest <= _FEW_EDGES:
            each = self.node("Unsqueeze", value, self.whole([2]))
            reached = self.node("LessOrEqual", self.constant(padded(edges, np.nan, 1)), each)
            return self.node("ReduceSum", self.cast(reached, "INT32"), self.whole([2]), keepdims=0)
        # One bit of the result at a time, in tables that stand one after another.
        size = 2 ** longest.bit_length()
        table = self.constant(padded([[-np.inf, *own] for own in edges], np.nan, size).ravel())
        found = starts = self.index([size * np.arange(len(edges))])
        for bit in reversed(range(longest.bit_length())):
            further = self.node("Add", found, self.index(2**bit))
            is_reached = self.node("LessOrEqual", self.node("Gather", table, further), value)
            found = self.node("Where", is_reached, further, found)
        return self.node("Sub", found, starts)

    def index(self, value: Any) -> str:
        return self.constant(value, np.int32)

    def range(self, name: str, edges: Sequence[float]) -> str:
        value = self.feature(name, "DOUBLE")
        is_there = self.node("Equal", value, value)
        return self.node("Where", is_there, self.search(value, [edges]), self.index(len(edges) + 1))

    def level(self, name: str, levels: Sequence[Any]) -> str:
        known = {level: code for code, level in enumerate(levels) if level is not None}
        missing = levels.index(None) if None in levels else len(levels)
        if is_text(levels):
            if "" in known and None in levels:
                raise InputError(
                    f"the feature {name!r} has both empty and missing text, which ONNX cannot "
                    "tell apart; fill in one of them and fit again"
                )
            codes = {"": missing} | {str(level): code for level, code in known.items()}
            tables: Any = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
            text = self.feature(name, "STRING")
            found = self.node(
                "LabelEncoder", text, domain="ai.onnx.ml", default_int64=len(levels), **tables
            )
            return self.cast(found, "INT32")
        if any(float(level) != level for level in known):
            raise InputError(
                f"the feature {name!r} has levels that float64 cannot hold; fit on them as text"
            )
        value, keys = self.feature(name, "DOUBLE"), sorted(known)
        place = self.search(value, [keys])
        is_known = self.node(
            "Equal", self.node("Gather", self.constant([np.nan, *keys]), place), value
        )
        code = self.node("Gather", self.index([0, *map(known.get, keys)]), place)
        other = self.index(len(levels))
        if missing != len(levels):
            other = self.node("Where", self.node("Equal", value, value), other, self.index(missing))
        return self.node("Where", is_known, code, other)

    def trees(self, bins: Sequence[str], trees: Sequence[Any]) -> str:
        """A split is a chain of tests, one for each run of bins that go the same way."""
        nodes: list[tuple[int, int, int, str, float, int, int]] = []
        leaves: list[tuple[int, int, float]] = []
        for number, tree in enumerate(trees):
            values, spare = tree["values"], itertools.count(len(tree["values"]))
            for own, (column, mask) in enumerate(tree["splits"]):
                here, last = own, -1
                for side, run in itertools.groupby(mask >> at & 1 for at in range(_OTHER_BIN)):
                    following, last = next(spare), last + len(list(run))
                    nodes.append(
                        (
                            number,
                            here,
                            column,
                            "BRANCH_LEQ",
                            last,
                            2 * own + 1 + side,
                            following,
                        )
                    )
                    here = following
                leaves.append((number, here, values[own]))
            leaves += [
                (number, own, values[own]) for own in range(len(tree["splits"]), len(values))
            ]
        nodes += [(number, own, 0, "LEAF", 0, 0, 0) for number, own, _ in leaves]
        nodes = _reachable(nodes)
        kept = {node[:2] for node in nodes}
        of_tree, of_node, weights = map(
            list, zip(*(leaf for leaf in leaves if leaf[:2] in kept), strict=True)
        )
        # The operator adds in single precision. Each value is split into three parts, of which the
        # first two have so few bits that their sums are exact.
        rest, parts, bits = np.array(weights), [], 22 - len(trees).bit_length()
        for _ in range(2):
            unit = 2.0 ** (np.frexp(np.abs(rest).max())[1] - bits)
            parts.append(np.round(rest / unit) * unit)
            rest = rest - parts[-1]
        names = "treeids", "nodeids", "featureids", "modes", "values", "truenodeids", "falsenodeids"
        fields: Any = {
            f"nodes_{name}": list(own)
            for name, own in zip(names, zip(*nodes, strict=True), strict=True)
        }
        sums = self.node(
            "TreeEnsembleRegressor",
            self.cast(self.node("Concat", *bins, axis=1), "FLOAT"),
            domain="ai.onnx.ml",
            n_targets=3,
            target_treeids=np.repeat(of_tree, 3).tolist(),
            target_nodeids=np.repeat(of_node, 3).tolist(),
            target_ids=[0, 1, 2] * len(rest),
            target_weights=np.column_stack([*parts, rest]).ravel().tolist(),
            **fields | {"nodes_values": list(map(float, fields["nodes_values"]))},
        )
        return self.row_sum(self.cast(sums, "DOUBLE"))

    def row_sum(self, value: str) -> str:
        return self.node("ReduceSum", value, self.whole([1]))

    def largest(self, value: str, count: int) -> str:
        """In falling order. The reductions' own inputs differ between operator sets."""
        found = next(self.names)
        outputs = [found, next(self.names)]
        self.graph.node.append(
            self.onnx.helper.make_node("TopK", [value, self.whole([count])], outputs)
        )
        return found

    def entry(self, value: str, column: int) -> str:
        return self.node("Gather", value, self.whole([column]), axis=1)

    def spelled(self, program: Program, node: int, values: dict[int, str], scores: str) -> str:
        kind, of = program.operations[node]
        given = (
            [values[one] for one in program.operands(node)] if kind != "choose" else [values[of[0]]]
        )
        match kind:
            case "scores":
                return scores
            case "constants":
                return self.constant([of])
            case "entry":
                return self.entry(given[0], of[1])
            case "stack":
                shape = self.node("Shape", self.entry(scores, 0))
                return self.node(
                    "Concat", *(self.node("Expand", one, shape) for one in given), axis=1
                )
            case "row_sum":
                return self.row_sum(*given)
            case "row_max":
                return self.largest(given[0], 1)
            case "product":
                size = round(len(of[1]) ** 0.5)
                return self.node(
                    "MatMul", given[0], self.constant(np.reshape(of[1], (size, size)).T)
                )
            case "reaches":
                bar = self.entry(self.largest(given[0], of[2] + 1), of[2])
                return self.cast(self.node("LessOrEqual", bar, given[1]), "DOUBLE")
            case "sum_at_least":
                own, other = (
                    self.node("Unsqueeze", given[0], self.whole([axis])) for axis in (2, 1)
                )
                members = self.cast(self.node("LessOrEqual", own, other), "DOUBLE")
                terms = self.node("Mul", members, self.node("Unsqueeze", given[1], self.whole([1])))
                return self.node("ReduceSum", terms, self.whole([2]), keepdims=0)
            case "search" | "search_each":
                return self.search(given[0], [of[1]] if kind == "search" else of[1])
            case "look_up_each":
                table = padded(of[1], 0)
                places = self.node(
                    "Add", given[0], self.index([np.arange(len(table)) * table.shape[1]])
                )
                return self.node("Gather", self.constant(table.ravel()), places)
            case "range":
                return self.range(*of)
            case "level":
                return self.level(*of)
            case "recode":
                return self.node("Gather", self.index(of[1]), given[0])
            case "choose":
                return self.node("Gather", self.constant(program.constants(of[1])), given[0])
            case "trees":
                return self.trees(given, of[1])
            case "if_at_most":
                return self.node("Where", self.node("LessOrEqual", *given[:2]), *given[2:])
        return self.node(_OPERATORS[kind], *given)

    def run(self, program: Program, scores: str) -> str:
        """From a float64 matrix of scores to one of probabilities."""
        values: dict[int, str] = {}
        nodes = program.needed(program.roots)
        # The entries of tables need no names of their own.
        read = {
            one
            for node in nodes
            if program.operations[node][0] != "choose"
            for one in program.operands(node)
        }
        for node in nodes:
            kind, of = program.operations[node]
            if kind != "constant":
                values[node] = self.spelled(program, node, values, scores)
            elif node in read or node in program.roots:
                values[node] = self.constant([[of]])
        faults = []
        for node, low, high in program.guards:
            bounds = itertools.pairwise([self.constant(low), values[node], self.constant(high)])
            holds = self.node("And", *(self.node("LessOrEqual", *pair) for pair in bounds))
            faults.append(
                self.row_sum(self.node("Where", holds, self.constant(0), self.constant(np.nan)))
            )
        output = functools.reduce(
            functools.partial(self.node, "Add"), faults, values[program.outputs[0]]
        )
        return self.node("Expand", output, self.node("Shape", scores))


def _reachable(nodes: list[Any]) -> list[Any]:
    """Those that a root leads to, tree by tree, with each root first."""
    by_place, found = {node[:2]: node for node in nodes}, {}
    waiting = [place for place in by_place if place[1] == 0]
    while waiting:
        if (place := waiting.pop()) not in found:
            node = found[place] = by_place[place]
            waiting += [(place[0], child) for child in node[5:] if node[3] != "LEAF"]
    return sorted(found.values())
