"""A calibrator as an ONNX graph, alone or after a model."""

from __future__ import annotations

import itertools
from typing import Any, Literal

import numpy as np

from calibre import _options
from calibre._errors import InputError
from calibre.export._onnx_graph import Printer
from calibre.export._onnx_model import CALIBRATED, Model, Output
from calibre.export._program import Program, require

#: The oldest operator sets and file version that have all that is used.
_OPSETS, _IR_VERSION = {"": 13, "ai.onnx.ml": 2}, 8


def _require_scale(calibrator: Any, program: Program, scale: str | None, is_declared: bool) -> None:
    """A curve takes scores of any scale, so only its knots show what it was fitted on."""
    if scale is None:
        raise InputError(
            'it is not clear what after gives; pass gives="probabilities", "logits" or "margins"',
            "gives",
        )
    takes = calibrator._input_kind()
    if takes == "scores":
        if is_declared or program.extent is None:
            return
        takes = (
            "probabilities"
            if -1e-3 <= program.extent[0] <= program.extent[1] <= 1.001
            else "logits"
        )
    if (takes == "probabilities") != (scale == "probabilities"):
        raise InputError(
            f"the calibrator was fitted on {takes.replace('logits', 'logits or margins')}, "
            f"but after gives {scale}; "
            "fit it on what this graph gives, or if that is misread, say what it is with gives=",
            "after",
        )


def _width(given: Output, own: int, declared: int | None) -> int:
    """The number of the model's columns."""
    if given.shape is not None and len(given.shape) == 1:
        return 1
    said = given.shape[-1] if given.shape else None
    if width := declared or said or len(given.labels or ()) or (own if own > 1 else None):
        return width
    raise InputError(
        "after does not say whether it gives one column or two; pass n_columns=", "n_columns"
    )


def _rename(graph: Any, names: set[str]) -> dict[str, str]:
    """Moves the model's own values out of the way of new inputs and outputs."""
    inputs = {one.name for one in graph.input}
    new = {name: f"calibre_given_{len(graph.node)}_{name}" for name in names - inputs}
    for node in graph.node:
        for own in node.input, node.output:
            own[:] = [new.get(name, name) for name in own]
    for tensor in graph.initializer:
        tensor.name = new.get(tensor.name, tensor.name)
    return new


def _finish(printer: Printer, value: str, shape: list[Any]) -> None:
    """Replaces the graph's outputs with that of the probabilities."""
    graph, onnx = printer.graph, printer.onnx
    is_taken = any(one.name == "probabilities" for one in graph.input)
    name = printer.node("Identity", value, output="calibrated_" * is_taken + "probabilities")
    del graph.output[:], graph.value_info[:]
    graph.output.append(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape, CALIBRATED)
    )


def append(printer: Printer, calibrator: Any, given: Output, width: int) -> str:
    """The calibrated probabilities of a model's scores, as a matrix in the model's order."""
    own, classes = Program(calibrator, "tensors").n_columns, calibrator.classes_.tolist()
    if width != own and {width, own} != {1, 2}:
        raise InputError(
            f"after gives {width} columns, but the calibrator was fitted on {own}", "after"
        )
    scores = printer.node("Reshape", printer.cast(given.name, "DOUBLE"), printer.whole([-1, width]))
    if given.scale == "reversed margins":
        scores, given = printer.node("Neg", scores), given._replace(scale="margins")
    # The calibrator's own labels say which of the model's columns is which.
    labels = given.labels or []
    is_named = len(labels) == width and set(labels) == set(classes)
    order = [labels.index(label) for label in classes] if is_named else list(range(width))

    def reordered(value: str, places: Any) -> str:
        return (
            value
            if order == sorted(order)
            else printer.node("Gather", value, printer.whole(places), axis=1)
        )

    scores = reordered(scores, order)
    if (width, own) == (2, 1) and given.scale != "probabilities":
        # Of -m and m, the second is the margin. Two logits mean only their difference.
        score = printer.entry(scores, 1)
        score = (
            score
            if given.scale == "margins"
            else printer.node("Sub", score, printer.entry(scores, 0))
        )
        event = printer.run(Program(calibrator, "tensors"), score)
        output = printer.node(
            "Concat", printer.node("Sub", printer.constant(1), event), event, axis=1
        )
    else:
        output = printer.run(Program(calibrator, "tensors", count=width), scores)
    return reordered(output, np.argsort(order))


def _after(
    onnx: Any,
    calibrator: Any,
    model: Any,
    gives: str | None,
    output: str | None,
    n_columns: int | None,
) -> None:
    given, program = Model(onnx, model).output(output), Program(calibrator, "tensors")
    given = given._replace(scale=gives or given.scale)
    _require_scale(calibrator, program, given.scale, gives is not None)
    width = _width(given, program.n_columns, n_columns)
    renamed = _rename(
        model.graph, {"probabilities", "calibrated_probabilities", *program.features()}
    )
    given, printer = (
        given._replace(name=renamed.get(given.name, given.name)),
        Printer(onnx, model.graph),
    )
    found = append(printer, calibrator, given, width)
    shape = printer.node("Shape", given.name)
    rank = len(given.shape or "nk")
    if rank > 1:
        # With the width stated, a model that gives another fails, and is not misread.
        leading = printer.node("Slice", shape, printer.whole([0]), printer.whole([-1]))
        shape = printer.node("Concat", leading, printer.whole([width]), axis=0)
    sizes = ["rows", *[None] * (rank - 2), width][:rank]
    _finish(printer, printer.node("Reshape", found, shape), sizes)


def to_onnx(
    calibrator: Any,
    *,
    after: Any = None,
    gives: Literal["probabilities", "logits", "margins"] | None = None,
    output: str | None = None,
    n_columns: int | None = None,
) -> Any:
    """Export a fitted calibrator as an ONNX graph. It needs `onnx`.

    Each feature of a `SegmentCalibrator` is a further input of shape (n,): text, with "" for
    missing, or float64. If `after` has an input of that name, it is shared.

    Parameters
    ----------
    after
        A model whose scores are calibrated, in a copy with the same inputs. Classes are its last
        axis. Its other outputs are dropped, since its predicted label may no longer be the
        likeliest.
    gives, output, n_columns
        The scale, the name and the width of the model's scores. They are read from the graph, and
        needed only where it does not show them. Two columns of margins are -m and m.

    Returns
    -------
    onnx.ModelProto
        From the float64 input "scores" to the output "probabilities". Both have shape (n,) after a
        fit on one column, and else (n, K). After a model, the output has the shape of its scores.

    Examples
    --------
    >>> from calibre import PlattCalibrator
    >>> to_onnx(PlattCalibrator().fit([0.2, 0.4, 0.6, 0.8], [0, 1, 0, 1])).graph.input[0].name
    'scores'
    """
    onnx = require("onnx", "onnx")
    model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="calibre")
    if after is None:
        if (gives, output, n_columns) != (None, None, None):
            raise InputError("gives, output and n_columns describe the model in after", "after")
        program, printer = Program(calibrator, "tensors"), Printer(onnx, model.graph)
        if "scores" in program.features():
            raise InputError("the graph has an input named 'scores' already; rename that feature")
        model.graph.name, width = "calibrator", program.n_columns
        shape = ["rows", width][: 1 + (width > 1)]
        model.graph.input.append(
            onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.DOUBLE, shape)
        )
        if width > 1:
            _finish(printer, printer.run(program, "scores"), shape)
        else:
            found = printer.run(program, printer.node("Unsqueeze", "scores", printer.whole([1])))
            _finish(printer, printer.node("Squeeze", found, printer.whole([1])), shape)
    else:
        if not isinstance(after, onnx.ModelProto):
            raise TypeError(f"after must be an onnx.ModelProto, got {type(after).__name__}")
        scale = gives and _options.choice(gives, "gives", "probabilities", "logits", "margins")
        is_old = any(one.domain == "" and one.version < _OPSETS[""] for one in after.opset_import)
        model.CopyFrom(
            onnx.version_converter.convert_version(after, _OPSETS[""]) if is_old else after
        )
        model.ir_version = max(model.ir_version, _IR_VERSION)
        _after(
            onnx,
            calibrator,
            model,
            scale,
            output,
            n_columns and _options.whole(n_columns, "n_columns"),
        )
    versions = {one.domain: one.version for one in model.opset_import}
    for domain in {
        "",
        *(node.domain for node in model.graph.node if node.output[0].startswith("calibre_")),
    } & _OPSETS.keys():
        versions[domain] = max(versions.get(domain, 0), _OPSETS[domain])
    del model.opset_import[:]
    model.opset_import.extend(itertools.starmap(onnx.helper.make_opsetid, versions.items()))
    return model
