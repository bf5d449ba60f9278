"""Converters for convolutions and pooling."""

from typing import Any

import numpy as np

from ossicle.compiler.importers.builder import ungrouped
from ossicle.compiler.importers.geometry import Padding, checked_shape, reach_of, same_padding, window_counts
from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import (
    OnnxBuilder,
    OnnxNode,
    OnnxValue,
    from_image,
)
from ossicle.compiler.importers.standard_onnx.windows import any_convolution, any_pool
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.tensor import Array


def _has_kernel(node: OnnxNode) -> bool:
    """For one image, [1, C, H, W], or any number of sequences, [N, C, W], with constant weights."""
    value = node.input()
    return (value.rank == 3 or (value.rank == 4 and value.shape[0] == 1)) and limits.constant_operands(node)


def _pair(node: OnnxNode, name: str, default: int) -> tuple[int, int]:
    """For height and width. A sequence is one row."""
    height, width = [default, default, *node.argument(name, [])][-2:]
    return height, width


def _padding(node: OnnxNode, image: tuple[int, ...], reach: list[int]) -> Padding:
    mode = node.argument("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        top, bottom, left, right = same_padding(image, reach, _pair(node, "strides", 1))
        return (top, bottom, left, right) if mode == "SAME_UPPER" else (bottom, top, right, left)
    pads = node.argument("pads", [0, 0])
    top, left, bottom, right = pads if len(pads) == 4 else (0, pads[0], 0, pads[1])
    return top, bottom, left, right


def _filters(node: OnnxNode) -> Array:
    """The weights with their second axis last, and a sequence's as one row."""
    weight = node.input(1).data.astype(np.float32)
    return np.moveaxis(weight if weight.ndim == 4 else weight[:, :, None], 1, -1)


def _bias(node: OnnxNode, channels: int) -> Array:
    bias = node.optional(2)
    return np.broadcast_to(bias.data.ravel() if bias else 0, channels).astype(np.float32)


@RULES.converts("Conv")
def convolution(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Any stride, dilation and padding. Groups other than depthwise cost as much as one group."""
    if not _has_kernel(node):
        return any_convolution(graph, node)
    source, weight = graph.image(node.input()), _filters(node)
    dilation = _pair(node, "dilations", 1)
    padding = _padding(node, source.shape[1:], reach_of(weight.shape[1:3], dilation))
    fields: dict[str, Any] = {"stride": _pair(node, "strides", 1), "dilation": dilation, "padding": padding}
    return from_image(
        graph.convolve(source, weight, _bias(node, len(weight)), None, **fields), node.input().rank
    )


@RULES.converts("ConvTranspose")
def transposed_convolution(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Any stride, dilation, padding and groups. It becomes a convolution, and with a stride a copy too."""
    if not _has_kernel(node):
        return any_convolution(graph, node)
    source, filters, groups = graph.image(node.input()), _filters(node), node.argument("group", 1)
    by_group = filters.reshape(groups, -1, *filters.shape[1:]).swapaxes(1, 4)
    weight = by_group.reshape(-1, *by_group.shape[2:])
    stride, dilation, bias = _pair(node, "strides", 1), _pair(node, "dilations", 1), _bias(node, len(weight))
    reach = reach_of(weight.shape[1:3], dilation)
    crop = _kept_outputs(node, source.shape[1:3], reach)
    margins = [(reach[i] - 1 - crop[i].start, crop[i].stop - source.shape[1 + i]) for i in (0, 1)]
    if stride == (1, 1) and np.min(margins) >= 0:
        flipped, padding = weight[:, ::-1, ::-1].copy(), (*margins[0], *margins[1])
        result = graph.convolve(source, flipped, bias, None, dilation=dilation, padding=padding)
    else:
        spread = np.zeros(checked_shape([len(weight), *reach, source.channels]), np.float32)
        spread[:, :: dilation[0], :: dilation[1]] = ungrouped(weight, groups)
        result = graph.convolve_transposed(source, spread, bias, None, stride=stride, crop=crop)
    return from_image(result, node.input().rank)


def _kept_outputs(node: OnnxNode, image: tuple[int, ...], reach: list[int]) -> list[slice]:
    """Of all the rows and columns that a transposed convolution touches."""
    stride, extra, mode = (
        _pair(node, "strides", 1),
        _pair(node, "output_padding", 0),
        node.argument("auto_pad", ""),
    )
    ends = [(image[i] - 1) * stride[i] + reach[i] + extra[i] for i in (0, 1)]
    if not mode.startswith("SAME") and not node.argument("output_shape"):
        pads = _padding(node, (), [])
        return [slice(pads[2 * i], ends[i] - pads[2 * i + 1]) for i in (0, 1)]
    sizes = [*np.multiply(image, stride).tolist()]
    if given := node.argument("output_shape", [])[2 - node.input().rank :]:
        sizes[-len(given) :] = given
    starts = [max(ends[i] - sizes[i] + (mode != "SAME_UPPER"), 0) // 2 for i in (0, 1)]
    return [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]


@RULES.converts("AveragePool MaxPool")
def pool(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue | list[OnnxValue]:
    """Any window, stride, dilation and padding."""
    if not _has_kernel(node) or any(node.wanted[1:]) or set(node.argument("dilations", [1])) != {1}:
        return any_pool(graph, node)
    source, window, stride = (
        graph.image(node.input()),
        _pair(node, "kernel_shape", 1),
        _pair(node, "strides", 1),
    )
    given = np.reshape(_padding(node, source.shape[1:], list(window)), (2, 2))
    pads = given.copy()
    if node.argument("ceil_mode"):
        # One more window, unless it would start in the padding.
        spans = np.array(source.shape[1:3]) + given.sum(axis=1) - window
        missing = -spans % stride
        pads[:, 1] += missing * (spans + missing < given[:, 0] + source.shape[1:3])
    if node.argument("count_include_pad") and given.any():
        source, pads = graph.pad(source, np.pad(given, ((1, 1), (0, 0))), 0.0), pads - given
    if (pads.max(axis=1) >= window).any():
        raise ValueError("a window holds nothing but padding")
    top, bottom, left, right = pads.ravel().tolist()
    shape = [
        1,
        *window_counts(source.image_shape, window, stride, (top, bottom, left, right)),
        source.channels,
    ]
    fields = {
        "image": source.image_shape,
        "window": window,
        "stride": stride,
        "padding": (top, bottom, left, right),
    }
    mode = "max" if node.operator == "MaxPool" else "average"
    return from_image(graph.add(Pool, [source], shape, None, mode=mode, **fields), node.input().rank)
