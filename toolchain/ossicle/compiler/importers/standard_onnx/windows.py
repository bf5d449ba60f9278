"""Convolutions and pools of any rank: a copy lays each window's values side by side, along one axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape, reach_of
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.indexing import rearranged
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.tensor import Array


@dataclass(frozen=True)
class WindowAxis:
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    count: int
    """Of the windows."""
    after: int = 0

    @property
    def reads(self) -> Array:
        """[count, taps]: where each tap lies, which may be outside."""
        checked_shape([self.count, self.taps])
        starts = np.arange(self.count) * self.stride - self.before
        return np.asarray(starts[:, None] + np.arange(self.taps) * self.dilation)

    @property
    def transposed_reads(self) -> Array:
        checked_shape([self.count, self.taps])
        starts = np.arange(self.count)[:, None] + self.before - np.arange(self.taps) * self.dilation
        return np.where(starts % self.stride, -1, starts // self.stride)


def window_axes(node: OnnxNode, image: Sequence[int], kernel: Sequence[int]) -> list[WindowAxis]:
    rank, mode, axes = len(image), node.argument("auto_pad", "NOTSET"), []
    strides, dilations = (node.argument(name, [1] * rank) for name in ("strides", "dilations"))
    pads = np.reshape(node.argument("pads", [0] * 2 * rank), (2, rank)).T.tolist()
    if min(*strides, *kernel) < 1 or np.min(pads) < 0:
        raise ValueError("windows and strides must be positive")
    rows = zip(image, kernel, strides, dilations, reach_of(kernel, dilations), pads, strict=True)
    for index, (size, taps, stride, dilation, reach, (before, after)) in enumerate(rows):
        if node.operator == "ConvTranspose":
            end = (size - 1) * stride + reach + node.argument("output_padding", [0] * rank)[index]
            count = end - before - after
            if mode.startswith("SAME") or node.argument("output_shape"):
                count = node.argument("output_shape", [size * stride] * rank)[index - rank]
                before = max(end - count + (mode != "SAME_UPPER"), 0) // 2
        else:
            if mode.startswith("SAME"):
                total = max((-(-size // stride) - 1) * stride + reach - size, 0)
                before = (total + (mode == "SAME_LOWER")) // 2
                after = total - before
            count, rest = divmod(size + before + after - reach + stride, stride)
            # One more window, unless it would start in the padding.
            count += bool(node.argument("ceil_mode") and rest and count * stride < size + before)
        axes.append(WindowAxis(size, taps, stride, dilation, before, count, after))
    return axes


def _flat(reads: Sequence[Array], sizes: Sequence[int]) -> Array:
    """[windows, taps]: the flat index of each tap in the image, or -1."""
    checked_shape([each.size for each in reads])
    flat = np.zeros((1, 1), np.int64)
    for along, size in zip(reads, sizes, strict=True):
        outer, inner = flat[:, None, :, None], along[None, :, None, :]
        flat = np.where((outer < 0) | (inner < 0) | (inner >= size), -1, outer * size + inner)
        flat = flat.reshape(flat.shape[0] * flat.shape[1], -1)
    return flat


def _gathered(graph: OnnxBuilder, value: OnnxValue, flat: Array) -> OnnxValue:
    """[batch, channels, windows * taps], with zeros for padding."""
    checked_shape([*value.shape[:2], flat.size])
    return rearranged(
        graph,
        [value],
        lambda each: each.reshape(*value.shape[:2], -1)[..., flat.ravel()] * (flat.ravel() >= 0),
        (0, 2, 1),
    )


def any_convolution(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    op, value, weight, groups = Calls(graph), node.input(0), node.input(1), node.argument("group", 1)
    axes = window_axes(node, value.shape[2:], weight.shape[2:])
    if node.operator == "ConvTranspose":
        by_group = op.Reshape(weight, [groups, -1, weight.shape[1], math.prod(weight.shape[2:])])
        weight = op.Reshape(op.Transpose(by_group, perm=[0, 2, 1, 3]), [groups * weight.shape[1], -1])
    reads = [axis.transposed_reads if node.operator == "ConvTranspose" else axis.reads for axis in axes]
    flat = _flat(reads, value.shape[2:])
    result = filtered(op, _gathered(graph, value, flat), weight, node.optional(2), groups, flat.shape[1])
    return graph.reshaped(result, [*result.shape[:2], *(axis.count for axis in axes)])


def filtered(
    op: Calls, windows: OnnxValue, weight: OnnxValue, bias: OnnxValue | None, groups: int, taps: int
) -> OnnxValue:
    """From [batch, channels, windows * taps] to [batch, filters, windows]."""
    batch, channels, _ = windows.shape
    filters = op.Reshape(weight, [weight.shape[0], channels // groups, taps])
    if weight.is_constant and not windows.is_constant:
        result = op.Conv(windows, filters, strides=[taps], group=groups)
    else:
        split = op.Reshape(windows, [batch, groups, channels // groups, -1, taps])
        columns = op.Reshape(op.Transpose(split, perm=[0, 1, 2, 4, 3]), [batch, groups, -1, split.shape[3]])
        products = op.MatMul(op.Reshape(filters, [groups, -1, columns.shape[2]]), columns)
        result = op.Reshape(products, [batch, weight.shape[0], -1])
    return op.Add(result, op.Reshape(bias, [weight.shape[0], 1])) if bias else result


def any_pool(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    op, value = Calls(graph), node.input()
    axes = window_axes(node, value.shape[2:], node.argument("kernel_shape"))
    flat, shape = (
        _flat([axis.reads for axis in axes], value.shape[2:]),
        [*value.shape[:2], *(a.count for a in axes)],
    )
    if node.operator != "LpPool" and (flat.max(axis=1) < 0).any():
        raise ValueError("a window holds nothing but padding")
    if node.operator == "MaxPool":
        flat = np.where(flat < 0, np.take_along_axis(flat, (flat >= 0).argmax(axis=1)[:, None], 1), flat)
    windows = op.Reshape(_gathered(graph, value, flat), [*value.shape[:2], *flat.shape])
    if node.operator == "LpPool":
        results = [_norm(op, windows, [-1], node.argument("p", 2))]
    elif node.operator == "AveragePool":
        if node.argument("count_include_pad"):
            flat = _flat([a.reads + a.before for a in axes], [a.size + a.before + a.after for a in axes])
        results = [op.Div(op.ReduceSum(windows, [-1]), (flat >= 0).sum(axis=1, keepdims=True))]
    else:
        results = [op.ReduceMax(windows, [-1])]
        if any(node.wanted[1:]):
            image = value.shape[2:]
            if node.argument("storage_order"):
                flat = np.ravel_multi_index(np.unravel_index(flat, image), image, order="F")
            starts = np.arange(math.prod(shape[:2])).reshape(*shape[:2], 1, 1) * math.prod(image)
            results.append(op.GatherElements(starts + flat, op.ArgMax(windows, axis=-1), axis=-1))
    return [graph.reshaped(each, shape) for each in results]


def _norm(op: Calls, value: OnnxValue, axes: Sequence[int], order: float) -> OnnxValue:
    return op.Pow(op.ReduceSum(op.Pow(op.Abs(value), float(order)), axes), 1 / order)


@RULES.converts("LpPool GlobalLpPool")
def norm_pool(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    if node.operator == "LpPool":
        return any_pool(graph, node)
    return [_norm(Calls(graph), node.input(), range(2, node.input().rank), node.argument("p", 2))]


@RULES.converts("Col2Im MaxUnpool")
def spread(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """A scatter. Sizes must be constant."""
    op, value = Calls(graph), node.input()
    if node.operator == "MaxUnpool":
        axes = window_axes(
            OnnxNode("ConvTranspose", node.opset, (), (), node.attributes),
            value.shape[2:],
            node.argument("kernel_shape"),
        )
        shape = checked_shape(node.argument("output_shape", [*value.shape[:2], *(a.count for a in axes)], 2))
        indices, updates = (op.Reshape(each, [-1]) for each in (node.input(1), value))
        return op.Reshape(op.ScatterElements(np.zeros(math.prod(shape)), indices, updates), shape)
    image = checked_shape(node.input(1).data)
    flat = _flat(
        [axis.reads for axis in window_axes(node, image, node.input(2).data.tolist())], image
    ).T.ravel()
    rows = op.Reshape(value, [value.shape[0], -1, flat.size])
    # What falls in the padding goes to one more place, at the end.
    zeros = np.zeros(checked_shape([*rows.shape[:2], math.prod(image) + 1]))
    sums = op.ScatterElements(zeros, np.broadcast_to(flat, rows.shape), rows, axis=2, reduction="add")
    return op.Reshape(op.Slice(sums, [0], [-1], [2]), [*rows.shape[:2], *image])
