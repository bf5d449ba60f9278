"""Integers and truth values that the network computes. They are held in float32, which is exact to 2^24."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from ossicle.compiler.importers.standard_onnx.arithmetic import curve, formula
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue

_TRUNCATING = {"Cast", "CastLike", "Div", "Pow", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean"}
_WRAPPING = {"Abs", "Add", "BitShift", "BitwiseNot", "Cast", "CastLike", "Mul", "Neg", "Sub"}
_TYPE_ATTRIBUTES = ("to", "output_dtype", "dtype")


def with_types(
    graph: OnnxBuilder, node: OnnxNode, results: Sequence[OnnxValue], first: int
) -> list[OnnxValue]:
    """Each result in the type that ONNX gives it. `first` counts the layers that came before the node's."""
    if node.has_body:
        return list(results)
    typed = [_as_type(graph, node, value, output_type(node, index)) for index, value in enumerate(results)]
    if typed and typed[0].is_whole and node.operator != "QuantizeLinear":
        graph.keep_in_float32(first)
    return typed


def output_type(node: OnnxNode, index: int = 0) -> np.dtype[Any]:
    schema = onnx.defs.get_schema(node.operator, node.opset if node.operator != "QuantizeLinear" else 21)
    label = schema.outputs[min(index, len(schema.outputs) - 1)].type_str
    if given := next(filter(None, map(node.attributes.get, _TYPE_ATTRIBUTES)), None):
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(given))
    if node.operator == "QuantizeLinear":
        return zero.dtype if (zero := node.optional(2)) else np.dtype(np.uint8)
    for formal, value in zip(schema.inputs, node.inputs, strict=False):
        if formal.type_str == label and value:
            return value.dtype
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    only = {f"tensor({name})": name for name in ("bool", "int32", "int64", "uint8")}
    options = allowed.get(label, [label])
    return np.dtype(only.get(options[0], "float32") if len(options) == 1 else "float32")


def _as_type(graph: OnnxBuilder, node: OnnxNode, value: OnnxValue, dtype: np.dtype[Any]) -> OnnxValue:
    if value.is_constant:
        return OnnxValue.of(graph.constant(value.data.astype(dtype))) if value.dtype != dtype else value
    if dtype.kind in "iu":
        if node.operator in _TRUNCATING and not (node.operator.startswith("Cast") and node.input().is_whole):
            value = curve(graph, value, "trunc")
        if node.operator in _WRAPPING and dtype.itemsize <= 2:
            low = np.iinfo(dtype).min
            wrapped = formula(graph, "FloorMod", graph.affine(value, 1.0, -low), 2.0 ** (8 * dtype.itemsize))
            value = graph.affine(wrapped, 1.0, low)
    return replace(value, computed_type=dtype)
