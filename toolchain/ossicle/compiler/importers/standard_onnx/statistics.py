"""Converters for reductions and normalisations."""

import math
from collections.abc import Sequence

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.arithmetic import curve, line, plus, power, reduced, times
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.movement import sliced
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue, channels_last
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.operators.rms_norm import RmsNorm

_WAYS = ("Mean", "Sum", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")


def _reduction(graph: OnnxBuilder, way: str, value: OnnxValue, axes: Sequence[int]) -> OnnxValue:
    match way:
        case "Mean" | "Sum" | "Max":
            return reduced(graph, value, axes, "mean" if way == "Mean" else "sum" if way == "Sum" else "max")
        case "Min":
            return graph.affine(reduced(graph, graph.affine(value, -1.0, 0.0), axes, "max"), -1.0, 0.0)
        case "L1":
            return reduced(graph, curve(graph, value, "abs"), axes, "sum")
        case "SumSquare":
            return reduced(graph, power(graph, value, 2), axes, "sum")
        case "L2":
            return power(graph, _reduction(graph, "SumSquare", value, axes), 0.5)
        case "LogSum":
            return curve(graph, reduced(graph, value, axes, "sum"), "log")
        case "LogSumExp":
            greatest = reduced(graph, value, axes, "max")
            terms = curve(graph, plus(graph, value, greatest, -1.0), "exp")
            return plus(graph, _reduction(graph, "LogSum", terms, axes), greatest)
    for axis in axes:
        value = _product(graph, value, axis)
    return value


def _product(graph: OnnxBuilder, value: OnnxValue, axis: int) -> OnnxValue:
    """Half times half, until one is left."""
    half, odd = divmod(value.shape[axis], 2)
    if not half:
        return value
    first, second = (sliced(graph, value, {axis: slice(start, start + half)}) for start in (0, half))
    result = _product(graph, times(graph, first, second), axis)
    return times(graph, result, sliced(graph, value, {axis: slice(-1, None)})) if odd else result


@RULES.converts(
    " ".join([*(f"Reduce{way}" for way in _WAYS), "GlobalAveragePool", "GlobalMaxPool"]),
    limits.constant_operands,
)
def reduce(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Along any axes."""
    value, every = node.input(), range(node.input().rank)
    way = {"GlobalAveragePool": "Mean", "GlobalMaxPool": "Max"}.get(
        node.operator, node.operator[len("Reduce") :]
    )
    default = (
        [] if node.argument("noop_with_empty_axes") == 1 else every[2 * node.operator.startswith("Global") :]
    )
    axes = [every[axis] for axis in node.argument("axes", position=1) or default]
    result = _reduction(graph, way, value, axes)
    if node.argument("keepdims", 1) == 1:
        return result
    return graph.reshaped(result, [size for axis, size in enumerate(value.shape) if axis not in axes])


@RULES.converts("CumProd", limits.constant_operands)
def running_product(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Products with itself, shifted twice as far each time."""
    op, value, axis = Calls(graph), node.input(), int(node.input(1).data.item())

    def shifted(steps: int) -> OnnxValue:
        return op.Pad(value, [-steps, steps] if node.argument("reverse") else [steps, -steps], 1.0, [axis])

    if node.argument("exclusive"):
        value = shifted(1) if value.shape[axis] > 1 else op.value(np.ones(value.shape))
    for level in range((value.shape[axis] - 1).bit_length()):
        value = op.Mul(value, shifted(2**level))
    return value


@RULES.converts("CumSum", limits.constant_operands)
def running_sum(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """A product with a triangle of ones."""
    value = node.input()
    along = range(value.rank)[int(node.input(1).data.item())]
    order = [*(axis for axis in value.order if axis != along), along]
    count, _ = checked_shape([value.shape[along]] * 2)
    ones = np.tri(count, k=-node.argument("exclusive", 0), dtype=np.float32)
    weight = ones.T.copy() if node.argument("reverse") else ones
    return OnnxValue.of(
        graph.dense(graph.arranged(value, order), weight, np.zeros(count, np.float32), None), order
    )


@RULES.converts("LRN")
def local_response(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    op, value, size = Calls(graph), node.input(), node.argument("size")
    squares = op.Reshape(op.Pow(value, 2.0), [*value.shape[:2], -1]).transposed([0, 2, 1])
    means = op.AveragePool(
        squares, kernel_shape=[size], pads=[(size - 1) // 2, size // 2], count_include_pad=1
    )
    level = graph.affine(means, node.argument("alpha", 1e-4), node.argument("bias", 1.0))
    gain = op.Pow(level, -node.argument("beta", 0.75)).transposed([0, 2, 1])
    return op.Mul(value, graph.reshaped(gain, value.shape))


def _by_computed_statistics(op: Calls, node: OnnxNode) -> list[OnnxValue]:
    value, running = node.input(), []
    scale, offset, mean, variance = (
        op.Reshape(node.input(i), [-1, *[1] * (value.rank - 2)]) for i in range(1, 5)
    )
    if node.argument("training_mode") or any(node.wanted[1:]):
        axes, kept = [0, *range(2, value.rank)], node.argument("momentum", 0.9)
        mean = op.ReduceMean(value, axes)
        variance = op.ReduceMean(op.Pow(op.Sub(value, mean), 2.0), axes)
        pairs = zip(node.inputs[3:], (mean, variance), strict=True)
        running = [op.Add(op.Mul(old, kept), op.Mul(op.Reshape(new, [-1]), 1 - kept)) for old, new in pairs]
    gain = op.Mul(scale, op.Pow(op.Add(variance, node.argument("epsilon", 1e-5)), -0.5))
    return [op.Add(op.Mul(op.Sub(value, mean), gain), offset), *running]


@RULES.converts("BatchNormalization")
def batch_normalisation(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue | list[OnnxValue]:
    """Folded into the layer before it, where that is linear."""
    if node.argument("training_mode") or any(node.wanted[1:]) or not limits.constant_operands(node):
        return _by_computed_statistics(Calls(graph), node)
    scale, offset, mean, variance = (graph.as_float(node.input(position)).data for position in range(1, 5))
    gain, order = scale / np.sqrt(variance + node.argument("epsilon", 1e-5)), channels_last(node.input().rank)
    return graph.affine(OnnxValue.of(graph.arranged(node.input(), order), order), gain, offset - mean * gain)


def _normalised(graph: OnnxBuilder, node: OnnxNode, count: int) -> OnnxValue:
    """Each run of so many values, in ONNX's order."""
    value = node.input()
    source = graph.arranged(value)
    rows = source if source.channels == count else graph.reshape(source, [source.size // count, count])
    if node.operator != "RMSNormalization":
        rows = graph.add(Add, [rows, graph.reduce(rows, [-1], "mean", None)], rows.shape, None, subtract=True)
    fields = {"weight": np.ones(count, np.float32), "epsilon": node.argument("epsilon", 1e-5)}
    return OnnxValue(
        graph.add(RmsNorm, [rows], rows.shape, None, **fields), value.shape, tuple(range(value.rank))
    )


@RULES.converts("LayerNormalization RMSNormalization")
def layer_normalisation(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """Over one axis or several."""
    value, first = node.input(), node.argument("axis", -1)
    result = line(
        graph, _normalised(graph, node, math.prod(value.shape[first:])), node.input(1), node.optional(2)
    )
    if not any(node.wanted[1:]):
        return [result]
    axes = range(value.rank)[first:]
    mean = reduced(graph, value, axes, "mean")
    variance = reduced(graph, power(graph, plus(graph, value, mean, -1.0), 2), axes, "mean")
    return [result, mean, power(graph, graph.affine(variance, 1.0, node.argument("epsilon", 1e-5)), -0.5)]


@RULES.converts("InstanceNormalization GroupNormalization")
def group_normalisation(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    _, channels, *rest = node.input().shape
    count = channels // node.argument("num_groups", channels) * math.prod(rest)
    op, places = Calls(graph), np.arange(channels).reshape(channels, *[1] * len(rest))
    gain, offset = (
        op.Gather(each, places // (channels // each.tensor.size)) for each in map(node.input, (1, 2))
    )
    return line(graph, _normalised(graph, node, count), gain, offset)


@RULES.converts("LpNormalization MeanVarianceNormalization")
def unit_length(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    value = node.input()
    if node.operator == "LpNormalization":
        length = _reduction(
            graph, "L1" if node.argument("p") == 1 else "L2", value, [node.argument("axis", -1)]
        )
        floor = 1e-30
    else:
        axes, floor = node.argument("axes", [0, 2, 3]) or range(value.rank), node.argument("epsilon", 1e-9)
        value = plus(graph, value, reduced(graph, value, axes, "mean"), -1.0)
        length = power(graph, reduced(graph, power(graph, value, 2), axes, "mean"), 0.5)
    return times(graph, value, power(graph, graph.affine(length, 1.0, floor), -1))
