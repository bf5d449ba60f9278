"""Converters for the operators of quantised files. Their rounding is part of what they mean, and is kept."""

import numpy as np

from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.arithmetic import constant, curve, formula, line
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.number_types import output_type
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue


def _spread(op: Calls, node: OnnxNode, each: OnnxValue | None) -> OnnxValue:
    """A scale or a zero point, in a shape that broadcasts."""
    if each is None or each.tensor.size == 1:
        return op.graph.reshaped(op.graph.as_float(each or op.value(0.0)), ())
    value = node.input()
    axis = range(value.rank)[node.argument("axis", 1)]
    if block := node.argument("block_size"):
        return op.Gather(op.graph.as_float(each), np.arange(value.shape[axis]) // block, axis=axis)
    return op.Reshape(op.graph.as_float(each), [value.shape[axis], *[1] * (value.rank - axis - 1)])


@RULES.converts("QuantizeLinear DequantizeLinear", limits.integer_steps)
def quantised(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """The file's rounding is kept, in float32, so the float model that it came from is faster."""
    op, value = Calls(graph), node.input()
    scale, zero = (_spread(op, node, node.optional(position)) for position in (1, 2))
    is_plain = all(each.is_constant and not each.rank for each in (scale, zero)) and scale.data > 0
    if node.operator == "DequantizeLinear":
        if is_plain:
            return line(graph, value, scale, constant(graph, -zero.data * scale.data))
        return op.Mul(op.Sub(value, zero), scale)
    kind = np.iinfo(output_type(node) if node.scope else node.input(2).dtype)
    if is_plain:
        step, centre = float(scale.data), float(zero.data)
        steps = curve(graph, value, "steps", scale=step, low=kind.min - centre, high=kind.max - centre)
        return graph.affine(steps, 1.0, centre)
    first = len(graph.nodes)
    result = op.Clip(
        op.Add(op.Round(formula(graph, "Div", value, scale)), zero), float(kind.min), float(kind.max)
    )
    graph.keep_in_float32(first)
    return result


@RULES.converts("ConvInteger MatMulInteger QLinearConv QLinearMatMul")
def integer_product(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """In float32, so the float model that they came from is smaller and faster."""
    op, is_matrix, is_scaled = Calls(graph), "MatMul" in node.operator, node.operator.startswith("Q")

    def real(position: int, zero_at: int, trailing: int) -> OnnxValue:
        def along(each: OnnxValue) -> OnnxValue:
            return op.Reshape(each, [-1, *[1] * trailing]) if each.rank == 1 else each

        value = op.Sub(node.input(position), along(node.optional(zero_at) or op.value(0)))
        return op.Mul(value, along(node.input(position + 1))) if is_scaled else value

    source = real(0, 2, int(is_matrix and node.input().rank > 1))
    weight_at = 3 if is_scaled else 1
    weight = real(weight_at, weight_at + 2, 0 if is_matrix else node.input(weight_at).rank - 1)
    bias = op.Mul(op.Mul(given, node.input(1)), node.input(4)) if (given := node.optional(8)) else None
    result = op.MatMul(source, weight) if is_matrix else op.Conv(source, weight, bias, **node.attributes)
    return op.QuantizeLinear(result, node.input(6), node.input(7)) if is_scaled else result
