"""Printing a program as an ONNX graph."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from calibre._errors import InputError
from calibre.export._program import Program, require

#: The oldest operator sets and file version that have all that is used.
_OPSETS, _IR_VERSION = {"": 13, "ai.onnx.ml": 2}, 8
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


class _Printer:
    """Every value is a vector with an entry for each row."""

    def __init__(self, onnx: Any, graph: Any) -> None:
        self.onnx, self.graph = onnx, graph
        self.names = map(f"calibre_{len(graph.node)}_{{}}".format, itertools.count())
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

    def input(self, name: str, kind: int, shape: Sequence[Any]) -> str:
        if any(name == other.name for other in self.graph.input):
            raise InputError(f"the graph has an input named {name!r} already; rename that feature")
        self.graph.input.append(self.onnx.helper.make_tensor_value_info(name, kind, shape))
        return name

    def search(self, value: str, edges: Sequence[float]) -> str:
        """A binary search, one bit of the result at a time."""
        bits = len(edges).bit_length()
        table = self.constant([-np.inf, *edges, *[np.nan] * (2**bits - len(edges) - 1)])
        found = self.whole([0])
        for bit in reversed(range(bits)):
            further = self.node("Add", found, self.whole(2**bit))
            is_reached = self.node("LessOrEqual", self.node("Gather", table, further), value)
            found = self.node("Where", is_reached, further, found)
        return found

    def range(self, name: str, edges: Sequence[float]) -> str:
        value = self.input(name, self.onnx.TensorProto.DOUBLE, ["rows"])
        return self.node(
            "Where",
            self.node("Equal", value, value),
            self.search(value, edges),
            self.whole(len(edges) + 1),
        )

    def level(self, name: str, levels: Sequence[Any]) -> str:
        known = {level: code for code, level in enumerate(levels) if level is not None}
        missing = levels.index(None) if None in levels else len(levels)
        if any(isinstance(level, str) for level in known):
            if "" in known and None in levels:
                raise InputError(
                    f"the feature {name!r} has both empty and missing text, which ONNX cannot "
                    "tell apart; fill in one of them and fit again"
                )
            codes = {"": missing} | {str(level): code for level, code in known.items()}
            text = self.input(name, self.onnx.TensorProto.STRING, ["rows"])
            return self.node(
                "LabelEncoder",
                text,
                domain="ai.onnx.ml",
                keys_strings=list(codes),
                values_int64s=list(codes.values()),
                default_int64=len(levels),
            )
        if any(float(level) != level for level in known):
            raise InputError(
                f"the feature {name!r} has levels that float64 cannot hold; fit on them as text"
            )
        value, keys = self.input(name, self.onnx.TensorProto.DOUBLE, ["rows"]), sorted(known)
        place = self.search(value, keys)
        is_known = self.node(
            "Equal", self.node("Gather", self.constant([np.nan, *keys]), place), value
        )
        other = self.node(
            "Where", self.node("Equal", value, value), self.whole(len(levels)), self.whole(missing)
        )
        return self.node(
            "Where",
            is_known,
            self.node("Gather", self.whole([0, *map(known.get, keys)]), place),
            other,
        )

    def run(self, program: Program, scores: Sequence[str]) -> list[str]:
        values: dict[int, str] = {}

        def value(node: int) -> str:
            return values.get(node) or self.constant(program.operations[node][1])

        for node in program.needed([*program.outputs, *(guard[0] for guard in program.guards)]):
            kind, of = program.operations[node]
            match kind:
                case "constant":
                    continue
                case "score":
                    result = scores[of]
                case "search":
                    result = self.search(value(of[0]), of[1])
                case "range":
                    result = self.range(*of)
                case "level":
                    result = self.level(*of)
                case "choose" if table := program.constants(of[1]):
                    result = self.node("Gather", self.constant(table), value(of[0]))
                case "choose":
                    *others, last = dict.fromkeys(of[1])
                    result = value(last)
                    for option in others:
                        is_chosen = self.node(
                            "Gather", self.constant(np.equal(of[1], option), bool), value(of[0])
                        )
                        result = self.node("Where", is_chosen, value(option), result)
                case "if_at_most":
                    left, right, *results = map(value, of)
                    result = self.node("Where", self.node("LessOrEqual", left, right), *results)
                case _:
                    result = self.node(_OPERATORS[kind], *map(value, of))
            values[node] = result
        bounds = (
            (self.constant(low), value(node), self.constant(high))
            for node, low, high in program.guards
        )
        checks = [
            self.node("LessOrEqual", *pair)
            for bound in bounds
            for pair in itertools.pairwise(bound)
        ]
        is_valid = functools.reduce(functools.partial(self.node, "And"), checks)
        return [
            self.node("Where", is_valid, value(node), self.constant(np.nan))
            for node in program.outputs
        ]

    def finish(self, columns: Sequence[str], is_flat: bool) -> None:
        """Replaces the graph's outputs with "probabilities"."""
        for node in self.graph.node:
            for names in node.input, node.output:
                names[:] = [
                    f"calibre_given_{len(self.graph.node)}" if name == "probabilities" else name
                    for name in names
                ]
        parts = (
            columns
            if is_flat
            else [self.node("Unsqueeze", one, self.whole([1])) for one in columns]
        )
        self.node("Concat", *parts, output="probabilities", axis=int(not is_flat))
        shape = ["rows"] if is_flat else ["rows", len(columns)]
        del self.graph.output[:], self.graph.value_info[:]
        self.graph.output.append(
            self.onnx.helper.make_tensor_value_info(
                "probabilities", self.onnx.TensorProto.DOUBLE, shape
            )
        )


def _probabilities(onnx: Any, graph: Any) -> tuple[str, int | None, list[Any] | None]:
    """A model's scores, their columns (0 if flat, None if it does not say), and its labels."""
    labels = next(
        (
            [one.decode() for one in field.strings] or list(field.ints)
            for node in graph.node
            for field in node.attribute
            if field.name.startswith("classlabels_")
        ),
        None,
    )
    if maps := [node for node in graph.node if node.op_type == "ZipMap"]:
        return maps[0].input[0], None, labels
    kinds = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16
    floats = [one for one in graph.output if one.type.tensor_type.elem_type in kinds]
    floats = floats if len(floats) == 1 else [one for one in floats if "prob" in one.name.lower()]
    if len(floats) != 1 or len(sizes := floats[0].type.tensor_type.shape.dim) > 2:
        raise InputError(
            f"after must have one output of probabilities, of shape (n,) or (n, K); it has "
            f"{[one.name for one in graph.output]}"
        )
    return (
        floats[0].name,
        0 if len(sizes) == 1 else (sizes[1].dim_value or None) if sizes else None,
        labels,
    )


def _append(onnx: Any, calibrator: Any, model: Any) -> None:
    name, count, labels = _probabilities(onnx, model.graph)
    program, classes = Program(calibrator, None), calibrator.classes_.tolist()
    if labels and calibrator._input_kind() == "logits":
        raise InputError(
            "the calibrator takes logits, but after is a classifier that gives probabilities"
        )
    printer, own = _Printer(onnx, model.graph), len(program.outputs)
    count = (len(labels) if labels else own) if count is None else count
    scores = printer.node("Cast", name, to=onnx.TensorProto.DOUBLE)
    columns = [
        printer.node("Gather", scores, printer.whole(column), axis=1) for column in range(count)
    ] or [scores]
    if len(columns) != own and {len(columns), own} != {1, 2}:
        raise InputError(
            f"after gives {len(columns)} columns, but the calibrator was fitted on {own}"
        )
    if len(columns) != own:
        program = Program(calibrator, None, len(columns))
    # The calibrator's own labels say which of the model's columns is which.
    is_named = labels is not None and len(labels) == len(columns) and set(labels) == set(classes)
    order = (
        [labels.index(label) for label in classes] if labels and is_named else range(len(columns))
    )
    outputs = printer.run(program, [columns[place] for place in order])
    printer.finish([outputs[place] for place in np.argsort(order)], count == 0)


def to_onnx(calibrator: Any, *, after: Any = None) -> Any:
    """Export a fitted calibrator as an ONNX graph. It needs `onnx`.

    Each feature of a `SegmentCalibrator` is a further input of shape (n,): text, with "" for
    missing, or float64.

    Parameters
    ----------
    after
        A model whose probabilities are calibrated, in a copy with the same inputs. Its other
        outputs are dropped, since its predicted label may no longer be the likeliest.

    Returns
    -------
    onnx.ModelProto
        From the float64 input "scores" to the output "probabilities". Both have shape (n,) after a
        fit on one column, and else (n, K).

    Examples
    --------
    >>> from calibre import PlattCalibrator
    >>> to_onnx(PlattCalibrator().fit([0.2, 0.4, 0.6, 0.8], [0, 1, 0, 1])).graph.input[0].name
    'scores'
    """
    onnx = require("onnx", "onnx")
    model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="calibre")
    if after is None:
        program, printer = Program(calibrator, None), _Printer(onnx, model.graph)
        model.graph.name, count = "calibrator", len(program.outputs)
        scores = printer.input(
            "scores", onnx.TensorProto.DOUBLE, ["rows", count][: 1 + (count > 1)]
        )
        columns = (
            [printer.node("Gather", scores, printer.whole(k), axis=1) for k in range(count)]
            if count > 1
            else [scores]
        )
        printer.finish(printer.run(program, columns), count == 1)
    else:
        if not isinstance(after, onnx.ModelProto):
            raise TypeError(f"after must be an onnx.ModelProto, got {type(after).__name__}")
        is_old = any(one.domain == "" and one.version < _OPSETS[""] for one in after.opset_import)
        model.CopyFrom(
            onnx.version_converter.convert_version(after, _OPSETS[""]) if is_old else after
        )
        model.ir_version = max(model.ir_version, _IR_VERSION)
        _append(onnx, calibrator, model)
    versions = {one.domain: one.version for one in model.opset_import}
    for domain in {
        "",
        *(
            node.domain
            for node in model.graph.node
            if node.op_type == "LabelEncoder" and node.output[0].startswith("calibre_")
        ),
    }:
        versions[domain] = max(versions.get(domain, 0), _OPSETS[domain])
    del model.opset_import[:]
    model.opset_import.extend(itertools.starmap(onnx.helper.make_opsetid, versions.items()))
    return model
