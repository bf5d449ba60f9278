"""Arithmetic on ONNX values, from which the converters build their formulas."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ossicle.compiler.graph import Operator
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxValue, leading
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.elementwise import Add, Mul
from ossicle.compiler.operators.formula import Formula
from ossicle.compiler.tensor import Array


def constant(graph: OnnxBuilder, values: Array | float) -> OnnxValue:
    return OnnxValue.of(graph.constant(np.asarray(values, np.float32)))


def curve(graph: OnnxBuilder, value: OnnxValue, function: str, **options: Any) -> OnnxValue:
    source = value.tensor
    return replace(
        value, tensor=graph.add(Curve, [source], source.shape, None, function=function, options=options)
    )


def broadcast(
    graph: OnnxBuilder, kind: type[Operator], operands: list[OnnxValue], **fields: Any
) -> OnnxValue:
    """In the order in which the largest computed operand is stored."""
    shape = np.broadcast_shapes(*(value.shape for value in operands))
    lead = leading(operands)
    order = lead.order if lead.rank == len(shape) else tuple(range(len(shape)))
    inputs = [graph.arranged(graph.as_float(value), order or (0,)) for value in operands]
    return OnnxValue(graph.add(kind, inputs, [shape[axis] for axis in order], None, **fields), shape, order)


def formula(graph: OnnxBuilder, function: str, *operands: OnnxValue | float) -> OnnxValue:
    values = [each if isinstance(each, OnnxValue) else constant(graph, each) for each in operands]
    return broadcast(graph, Formula, values, function=function)


def plus(graph: OnnxBuilder, first: OnnxValue, second: OnnxValue, sign: float = 1.0) -> OnnxValue:
    if _is_by_channel(second, first):
        return graph.affine(first, 1.0, sign * second.data.astype(np.float32))
    if _is_by_channel(first, second):
        return graph.affine(second, sign, first.data)
    return broadcast(graph, Add, [first, second], subtract=sign < 0)


def times(graph: OnnxBuilder, first: OnnxValue, second: OnnxValue) -> OnnxValue:
    if _is_by_channel(second, first):
        return graph.affine(first, second.data, 0.0)
    if _is_by_channel(first, second):
        return graph.affine(second, first.data, 0.0)
    return broadcast(graph, Mul, [first, second])


def line(graph: OnnxBuilder, value: OnnxValue, gain: OnnxValue, offset: OnnxValue | None) -> OnnxValue:
    if offset and _is_by_channel(gain, value) and _is_by_channel(offset, value):
        return graph.affine(value, gain.data, offset.data)
    scaled = times(graph, value, gain)
    return plus(graph, scaled, offset) if offset else scaled


def power(graph: OnnxBuilder, value: OnnxValue, exponent: float) -> OnnxValue:
    if value.is_constant:
        return constant(graph, value.data.astype(np.float32) ** exponent)
    if exponent in (2, 3):
        return broadcast(graph, Mul, [power(graph, value, exponent - 1), value])
    return value if exponent == 1 else curve(graph, value, "power", exponent=exponent)


def reduced(
    graph: OnnxBuilder, value: OnnxValue, axes: Sequence[int], mode: Literal["max", "mean", "sum"]
) -> OnnxValue:
    """The axes stay, with size one."""
    if not axes:
        return value
    stored = [value.stored_axis(axis) for axis in axes]
    return OnnxValue.of(graph.reduce(graph.stored(value), stored, mode, None), value.order)


def _is_by_channel(fixed: OnnxValue, value: OnnxValue) -> bool:
    """Whether a constant varies along nothing but the innermost stored axis of a computed value."""
    if not fixed.is_constant or value.is_constant or fixed.rank > value.rank:
        return False
    shape = (1,) * (value.rank - fixed.rank) + fixed.shape
    return (
        fixed.tensor.size == 1 or fixed.tensor.size == shape[value.order[-1]] == value.shape[value.order[-1]]
    )
