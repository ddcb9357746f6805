"""Teaching skl2onnx to convert a `CalibratedClassifier` whole."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import skl2onnx
from skl2onnx._parse import _apply_zipmap, _parse_sklearn
from skl2onnx.common import data_types
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from calibre._errors import InputError
from calibre.calibrators.segments import SegmentCalibrator
from calibre.export._onnx import append
from calibre.export._onnx_graph import Printer
from calibre.export._onnx_model import Output
from calibre.sklearn import CalibratedClassifier

_ALIAS = "CalibreCalibratedClassifier"


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Each fold's model is converted as usual, and its scores are the inputs of one more
    operator."""
    if isinstance(model.calibrator_, SegmentCalibrator):
        raise InputError(
            "a SegmentCalibrator needs inputs of its own; use calibre.export.to_onnx with after="
        )
    scores = []
    for given in model.estimators_:
        estimator = given.estimator if isinstance(given, FrozenEstimator) else given
        if not np.array_equal(estimator.classes_, model.classes_):
            raise InputError("a fold's model has not seen every class; fit with ensemble=False")
        features = inputs
        while isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                features = _parse_sklearn(scope, step, features, custom_parsers=custom_parsers)
            estimator = estimator[-1]
        allowed = scope._get_allowed_options(estimator, fail=False) or {}
        wanted = {"zipmap": False, "raw_scores": model.response_method_ == "decision_function"}
        scope.add_options(id(estimator), {name: wanted[name] for name in wanted if name in allowed})
        scores.append(_parse_sklearn(scope, estimator, features, custom_parsers=custom_parsers)[-1])
    operator = scope.declare_local_operator(_ALIAS, model)
    operator.inputs.extend(scores)
    is_double = isinstance(inputs[0].type, data_types.DoubleTensorType)
    label = (
        data_types.StringTensorType
        if model.classes_.dtype.kind in "OUS"
        else data_types.Int64TensorType
    )
    number = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    operator.outputs.append(scope.declare_local_variable("label", label([None])))
    operator.outputs.append(
        scope.declare_local_variable("probabilities", number([None, len(model.classes_)]))
    )
    zipmap = scope.get_options(model, {"zipmap": True})["zipmap"]
    return (
        _apply_zipmap(zipmap, scope, model, inputs[0].type, operator.outputs)
        if zipmap
        else operator.outputs
    )


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, onnx.GraphProto()
    printer, width = Printer(onnx, graph), len(model.classes_)
    printer.names = iter(lambda: scope.get_unique_variable_name("calibre"), None)
    scale = "margins" if model.response_method_ == "decision_function" else "probabilities"
    each = []
    for scores, calibrator in zip(operator.inputs, model.calibrators_, strict=True):
        name = scores.full_name
        if width == 2:
            # Some converters give the event's margin alone, and others -m and m.
            last = printer.node(
                "Gather", printer.node("Flatten", name), printer.whole([-1]), axis=1
            )
            event = append(printer, calibrator, Output(last, scale, None, None), 1)
            each.append(
                printer.node(
                    "Concat", printer.node("Sub", printer.constant(1), event), event, axis=1
                )
            )
        else:
            each.append(append(printer, calibrator, Output(name, scale, None, None), width))
    mean = printer.node("Div", printer.node("Sum", *each), printer.constant(len(each)))
    label, probabilities = operator.outputs
    names, classes = next(printer.names), model.classes_.tolist()
    texts = [one.encode() if isinstance(one, str) else int(one) for one in classes]
    container.add_initializer(names, label.type._get_element_onnx_type(), [width], texts)
    printer.node(
        "Gather", names, printer.node("ArgMax", mean, axis=1, keepdims=0), output=label.full_name
    )
    printer.node(
        "Cast", mean, output=probabilities.full_name, to=probabilities.type._get_element_onnx_type()
    )
    for tensor in graph.initializer:
        container.add_initializer(tensor.name, None, None, tensor)
    for node in graph.node:
        options = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        name = scope.get_unique_operator_name("calibre")
        container.add_node(
            node.op_type, list(node.input), list(node.output), op_version=13, name=name, **options
        )


def register() -> None:
    options = {"zipmap": [True, False, "columns"], "nocl": [False], "output_class_labels": [False]}
    skl2onnx.update_registered_converter(
        CalibratedClassifier, _ALIAS, lambda _: None, _convert, parser=_parse, options=options
    )
