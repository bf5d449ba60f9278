"""Converters for operators that move values."""

import math

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.indexing import pick
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue, leading
from ossicle.compiler.operators.real_functions import tamed


def sliced(graph: OnnxBuilder, value: OnnxValue, spans: dict[int, slice]) -> OnnxValue:
    index = [slice(None)] * value.rank
    for axis, span in spans.items():
        index[value.stored_axis(axis)] = span
    sizes = [len(range(size)[index[value.stored_axis(axis)]]) for axis, size in enumerate(value.shape)]
    if 0 in sizes:
        return graph.empty(sizes)
    return OnnxValue.of(graph.view(graph.stored(value), lambda whole: whole[tuple(index)]), value.order)


@RULES.converts("Shape Size")
def shape(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Worked out at import, as is every standard operator whose inputs are all constant."""
    sizes = node.input().shape[node.argument("start") : node.argument("end")]
    return OnnxValue.of(
        graph.constant(np.array(math.prod(sizes) if node.operator == "Size" else sizes, np.int64))
    )


@RULES.converts("Identity Dropout", limits.not_dropping)
def identity(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """Costs nothing."""
    masks = [np.ones(node.input().shape, bool) for is_wanted in node.wanted[1:] if is_wanted]
    return [node.input(), *map(Calls(graph).value, masks)]


@RULES.converts("EyeLike")
def eye(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Worked out at import."""
    rows, columns = node.input().shape
    return Calls(graph).value(np.eye(rows, columns, node.argument("k", 0)))


@RULES.converts("Reshape Flatten Squeeze Unsqueeze", limits.constant_operands)
def reshape(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Costs nothing before a dense layer, or where channels need not move."""
    value = node.input()
    model = np.empty(value.shape, np.uint8)
    if node.operator == "Reshape":
        sizes = enumerate(node.argument("shape", position=1))
        model = model.reshape([size or value.shape[axis] for axis, size in sizes])
    elif node.operator == "Flatten":
        model = model.reshape(math.prod(value.shape[: node.argument("axis", 1)]), -1)
    else:
        axes = tuple(np.ravel(node.argument("axes", [], 1)).tolist())
        model = np.squeeze(model, axes or None) if node.operator == "Squeeze" else np.expand_dims(model, axes)
    return graph.reshaped(value, model.shape)


@RULES.converts("Transpose")
def transpose(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Costs nothing until a reader needs another order than the one stored."""
    value = node.input()
    return value.transposed(node.argument("perm", range(value.rank)[::-1]))


@RULES.converts("Slice", limits.constant_operands)
def strided_slice(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    starts, ends = node.argument("starts", position=1), node.argument("ends", position=2)
    axes, steps = node.argument("axes", range(len(starts)), 3), node.argument("steps", [1] * len(starts), 4)
    return sliced(
        graph, node.input(), dict(zip(axes, map(slice, starts, ends, steps, strict=True), strict=True))
    )


@RULES.converts("Split", limits.constant_operands)
def split(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    value, axis, count = node.input(), node.argument("axis", 0), len(node.wanted)
    sizes = node.argument("split", [-(-value.shape[axis] // count)] * count, 1)
    if node.argument("num_outputs", count) != count or len(sizes) != count:
        raise ValueError(f"it has {count} outputs, and another number of parts")
    stops = np.cumsum(sizes).tolist()
    return [
        sliced(graph, value, {axis: slice(stop - size, stop)})
        for stop, size in zip(stops, sizes, strict=True)
    ]


@RULES.converts("Concat")
def concatenate(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Along any axis."""
    values = [graph.as_float(value) for value in node.inputs if value and value.tensor.size]
    lead = leading(values)
    sources = [graph.arranged(value, lead.order) for value in values]
    return OnnxValue.of(graph.concatenate(sources, lead.stored_axis(node.argument("axis", 0))), lead.order)


@RULES.converts("Pad", limits.constant_widths)
def pad(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Zeros round an image become the padding of the convolution that reads it."""
    value = node.input()
    if node.argument("mode", "constant") != "constant":
        return pick(graph, node)
    if (filler_value := node.optional(2)) and not filler_value.is_constant:
        op, operands = Calls(graph), (node.input(1), None, node.optional(3))
        return op.Where(
            op.Pad(np.ones(value.shape), *operands), op.Pad(value, *operands), op.Reshape(filler_value, [])
        )
    widths = np.zeros((value.rank, 2), int)
    widths[list(node.argument("axes", range(value.rank), 3))] = np.reshape(
        node.argument("pads", position=1), (2, -1)
    ).T
    filler = float(tamed(np.ravel(node.argument("value", 0.0, 2) or 0.0))[0])
    cuts = np.maximum(-widths, 0)
    spans = {axis: slice(start, -end or None) for axis, (start, end) in enumerate(cuts.tolist())}
    if (cuts.sum(axis=1) >= value.shape).any():
        return Calls(graph).value(np.full(checked_shape(widths.sum(axis=1) + value.shape), filler))
    value = graph.as_float(sliced(graph, value, spans))
    return OnnxValue.of(
        graph.pad(graph.stored(value), np.maximum(widths, 0)[list(value.order)], filler), value.order
    )
