"""Works out at import what does not depend on any input, with ONNX's reference implementation."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ossicle.compiler.importers.geometry import MAX_TENSOR_SIZE, checked_shape
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.tensor import Array

_OLDEST_OPSETS = {"QuantizeLinear": 21, "DequantizeLinear": 21}
"""The reference lacks the older versions of these, which mean the same."""


def fold_constants(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """The results of a node whose inputs are all constant, or none if they cannot be worked out."""
    is_fixed = all(value is None or value.is_constant for value in node.inputs)
    if not is_fixed or node.has_body or node.operator.startswith(("Random", "Bernoulli", "Multinomial")):
        return []
    try:
        results = evaluate(node, [value.data if value else None for value in node.inputs])
    except ValueError:
        return []
    return [OnnxValue.of(graph.constant(result)) for result in results]


def evaluate(node: OnnxNode, operands: Sequence[Array | None]) -> list[Array]:
    """What the node gives for these operands."""
    names = ["" if values is None else f"input{index}" for index, values in enumerate(operands)]
    feeds = {name: values for name, values in zip(names, operands, strict=True) if values is not None}
    outputs = [f"output{index}" for index in range(len(node.wanted))]
    try:
        _check_size(node.operator, list(feeds.values()))
        proto = onnx.helper.make_node(node.operator, names, outputs)
        for name, value in node.attributes.items():
            kind = onnx.AttributeProto.INTS if value == [] else None
            proto.attribute.append(onnx.helper.make_attribute(name, value, attr_type=kind))
        sources, targets = (
            list(map(onnx.helper.make_empty_tensor_value_info, side)) for side in (feeds, outputs)
        )
        alone = onnx.helper.make_graph([proto], "constant", sources, targets)
        opset = max(node.opset, _OLDEST_OPSETS.get(node.operator, 0))
        with np.errstate(all="ignore"):
            return [
                np.asarray(result)
                for result in ReferenceEvaluator(alone, opsets={"": opset}).run(None, feeds)
            ]
    except (
        TypeError,
        IndexError,
        KeyError,
        RuntimeError,
        MemoryError,
        AssertionError,
        ArithmeticError,
        AttributeError,
    ) as error:
        raise ValueError(str(error)) from error


def _check_size(operator: str, operands: list[Array]) -> None:
    """Before a few bytes of a file ask for gigabytes."""
    if operator in ("ConstantOfShape", "Expand"):
        checked_shape(np.maximum(operands[-1], 1).tolist())
    elif operator == "Tile":
        checked_shape([max(operands[0].size, 1), *np.maximum(operands[1], 1).tolist()])
    elif operator == "Pad" and len(operands) > 1:
        checked_shape([1, *(np.maximum(operands[1], 0).reshape(2, -1).sum(axis=0) + 1).tolist()])
    elif (
        operator == "Range"
        and (operands[1].item() - operands[0].item()) / operands[2].item() > MAX_TENSOR_SIZE
    ):
        raise ValueError("the range is too long")
