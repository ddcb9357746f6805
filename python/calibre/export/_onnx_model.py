"""Working out what an ONNX model gives: which scale, and which class in which column."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from calibre._errors import InputError

#: These move numbers, or average them, without changing their scale.
_KEEP_THE_SCALE = {
    "Identity",
    "Cast",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "Flatten",
    "Slice",
    "Gather",
    "ArrayFeatureExtractor",
    "Transpose",
    "Expand",
    "Split",
    "Mean",
    "ReduceMean",
    "Clip",
    "Abs",
}
_SCALES = {
    **dict.fromkeys(
        ["Softmax", "Sigmoid", "Exp", "Normalizer", "LpNormalization"], "probabilities"
    ),
    **dict.fromkeys(["LogSoftmax", "Log", "Gemm", "MatMul", "Conv", "Einsum"], "logits"),
}
#: What the outputs of our own graphs say of themselves.
CALIBRATED = "calibrated probabilities"


class Output(NamedTuple):
    name: str
    #: "probabilities", "logits", or "margins", of which two columns are -m and m.
    #: "reversed margins" are m and -m. None if unknown.
    scale: str | None
    #: None for a size that the model does not say. The whole is None if it gives no rank.
    shape: list[int | None] | None
    labels: list[Any] | None


class Model:
    def __init__(self, onnx: Any, model: Any) -> None:
        self.onnx, self.graph = onnx, model.graph
        self.makers = {name: node for node in model.graph.node for name in node.output}

    def attributes(self, node: Any) -> dict[str, Any]:
        return {one.name: self.onnx.helper.get_attribute_value(one) for one in node.attribute}

    def constant(self, name: str) -> Any:
        tensors = [one for one in self.graph.initializer if one.name == name]
        node = self.makers.get(name)
        if node is not None and node.op_type == "Constant":
            tensors = [one.t for one in node.attribute if one.name == "value"]
        return self.onnx.numpy_helper.to_array(tensors[0]) if tensors else None

    def source(self, name: str) -> str:
        """What a value is a part or a copy of."""
        node = self.makers.get(name)
        return (
            self.source(node.input[0])
            if node is not None and node.op_type in _KEEP_THE_SCALE
            else name
        )

    def scale(self, name: str) -> str | None:
        name = self.source(name)
        if (node := self.makers.get(name)) is None:
            return None
        kind, options = node.op_type, self.attributes(node)
        if kind.endswith("Classifier") or kind in ("LinearRegressor", "TreeEnsembleRegressor"):
            # A forest's leaves hold shares, where a boosted model's have both signs.
            are_votes = min(options.get("class_weights", [-1])) >= 0 and not any(
                options.get("base_values", ())
            )
            is_transformed = options.get("post_transform", b"NONE") != b"NONE" or options.get(
                "prob_a"
            )
            if kind == "SVMClassifier" and not is_transformed:
                return "reversed margins"
            is_unclear = kind == "TreeEnsembleRegressor" and not is_transformed
            return (
                None
                if is_unclear
                else "probabilities"
                if is_transformed or are_votes
                else "margins"
            )
        variables = [one for one in node.input if self.constant(one) is None]
        if (
            kind == "Div"
            and (divisor := self.makers.get(self.source(node.input[1])))
            and divisor.op_type in ("ReduceSum", "Max", "Where")
        ):
            return "probabilities"
        if kind == "Concat" and len(variables) == 2 and self.is_negation(*variables):
            return "margins"
        if kind in ("Add", "Sub", "Mul", "Div", "Sum", "Neg", "Concat"):
            scales = set(map(self.scale, variables))
            if scales == {"reversed margins"} and self.is_negation(name, variables[0]):
                return "margins"
            return scales.pop() if len(scales) == 1 else None
        return _SCALES.get(kind)

    def is_negation(self, first: str, second: str) -> bool:
        node = self.makers.get(self.source(first))
        if node is None or self.source(second) not in map(self.source, node.input):
            return False
        return bool(
            node.op_type == "Neg"
            or (
                node.op_type == "Mul"
                and any(np.array_equal(np.ravel(self.constant(one)), [-1]) for one in node.input)
            )
        )

    def labels(self) -> list[Any] | None:
        """From the map of probabilities, the lookup of the predicted label, or the one
        classifier."""

        def own(node: Any) -> list[Any]:
            return next(
                (
                    labels
                    for name, labels in self.attributes(node).items()
                    if name.startswith("classlabels_")
                ),
                [],
            )

        nodes = list(self.graph.node)
        lookups = [
            self.constant(self.source(one.name))
            for one in self.graph.output
            if one.type.tensor_type.elem_type
            in (self.onnx.TensorProto.INT64, self.onnx.TensorProto.STRING)
        ]
        classifiers = [own(node) for node in nodes if node.op_type.endswith("Classifier")]
        found = [
            *(own(node) for node in nodes if node.op_type == "ZipMap"),
            *(one.ravel().tolist() for one in lookups if one is not None),
            *classifiers[: len(classifiers) == 1],
        ]
        return (
            [one.decode() if isinstance(one, bytes) else one for one in found[0]] if found else None
        )

    def output(self, chosen: str | None) -> Output:
        kinds = self.onnx.TensorProto
        floats = [
            one
            for one in self.graph.output
            if one.type.tensor_type.elem_type in (kinds.FLOAT, kinds.DOUBLE, kinds.FLOAT16)
        ]
        names = [one.name for one in self.graph.output]
        maps = [
            node
            for node in self.graph.node
            if node.op_type == "ZipMap" and chosen in (None, node.output[0])
        ]
        labels, sources = self.labels(), {self.source(one.name) for one in floats}
        # A column for each class, cut from one matrix.
        are_columns = chosen is None and len(sources) == 1 and len(floats) == len(labels or ()) > 1
        if maps or are_columns:
            name = maps[0].input[0] if maps else sources.pop()
            return Output(name, self.scale(name), [None, len(labels or ())], labels)
        if chosen is not None or len(floats) > 1:
            floats = [
                one
                for one in floats
                if (one.name == chosen if chosen else "prob" in one.name.lower())
            ]
        if len(floats) != 1:
            raise InputError(
                f"after has the outputs {names}; pass output= to say which holds the scores",
                "output",
            )
        (own,), tensor = floats, floats[0].type.tensor_type
        scale = "probabilities" if own.doc_string == CALIBRATED else self.scale(own.name)
        if len(labels or ()) > 2 and any(
            self.scale(one.output[-1]) == "reversed margins" for one in self.graph.node
        ):
            # An SVM gives a margin for each pair of classes, unless more nodes make one for each
            # class.
            scale = "margins" if self.makers[self.source(own.name)].op_type == "Add" else None
        shape = [one.dim_value or None for one in tensor.shape.dim] if tensor.shape.dim else None
        return Output(
            own.name,
            scale or ("probabilities" if "prob" in own.name.lower() else None),
            shape,
            labels,
        )
