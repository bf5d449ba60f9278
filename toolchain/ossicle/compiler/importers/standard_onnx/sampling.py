"""Converters for operators that read between the points of an image."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.constants import evaluate
from ossicle.compiler.importers.standard_onnx.indexing import pick
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.importers.standard_onnx.windows import filtered, window_axes

_CUBIC = [[0, -0.75, 1.5, -0.75], [1, 0, -2.25, 1.25], [0, 0.75, 1.5, -1.25], [0, 0, -0.75, 0.75]]
"""For each of four taps, its weight as a polynomial in the fraction, lowest power first."""


@RULES.converts("Resize Upsample", limits.constant_operands)
def resize(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Repeating by whole factors is folded into the convolution that follows. Linear and cubic modes are a
    weighted sum along each axis."""
    if node.opset <= 10:
        options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        options["mode"] = node.argument("mode", "nearest").removeprefix("bi")
        node = replace(
            node, operator="Resize", inputs=(node.input(0), None, node.input(1)), attributes=options
        )
    node = replace(node, opset=max(node.opset, 19))
    value, sizes = node.input(), node.argument("sizes", position=3)
    origin = node.argument("coordinate_transformation_mode", "half_pixel")
    rounding = node.argument("nearest_mode", "round_prefer_floor")
    given = np.array(sizes) if sizes else node.input(2).data
    checked_shape([*np.ceil(np.maximum(given, 1)), 1 if sizes else value.tensor.size])
    if node.argument("mode", "nearest") != "nearest" or origin == "tf_crop_and_resize":
        return _interpolated(Calls(graph), node)
    is_centred = origin in ("half_pixel", "pytorch_half_pixel") and rounding.startswith("round")
    if not node.argument("axes") and node.argument("keep_aspect_ratio_policy", "stretch") == "stretch":
        scales = given / value.shape if sizes else given
        if not (scales % 1).any() and (is_centred or (origin, rounding) == ("asymmetric", "floor")):
            factors = [int(scales[axis]) for axis in value.order]
            return OnnxValue.of(graph.repeat(graph.stored(value), factors), value.order)
    return pick(graph, node)


def _interpolated(op: Calls, node: OnnxNode) -> OnnxValue:
    """ONNX's reference shows, by what it makes of impulses, how much each point along an axis counts."""
    value, shape = node.input(), node.input().shape
    axes = [range(len(shape))[axis] for axis in node.argument("axes", range(len(shape)))]
    region, scales, sizes = (
        each.data if (each := node.optional(i)) and each.data.size else None for i in (1, 2, 3)
    )
    outside = evaluate(node, [np.zeros(shape, np.float32), region, scales, sizes])[0]
    is_joint = node.argument("keep_aspect_ratio_policy", "stretch") != "stretch"
    for index, axis in enumerate(axes):
        chosen = list(range(len(axes))) if is_joint else [index]
        image, along = [shape[axes[each]] for each in chosen], chosen.index(index)
        checked_shape([shape[axis], *image])
        impulses = np.indices(image)[along] == np.arange(shape[axis]).reshape(-1, *[1] * len(image))
        options = node.attributes | {"axes": list(range(1, 1 + len(image))), "extrapolation_value": 0.0}
        operands = [
            None if each is None else each.reshape(-1, len(axes))[:, chosen].ravel()
            for each in (region, scales, sizes)
        ]
        answers = evaluate(replace(node, attributes=options), [impulses.astype(np.float32), *operands])[0]
        answers = np.moveaxis(answers, 1 + along, 0).reshape(answers.shape[1 + along], shape[axis], -1)
        matrix = answers[..., np.abs(answers).sum(axis=(0, 1)).argmax()]
        if not np.array_equal(matrix, np.eye(shape[axis])):
            taps = np.argsort(matrix == 0, axis=1, kind="stable")[
                :, : max((matrix != 0).sum(axis=1).max(), 1)
            ]
            weights = np.take_along_axis(matrix, taps, 1).reshape(*taps.shape, *[1] * (len(shape) - axis - 1))
            value = op.ReduceSum(op.Mul(op.Gather(value, taps, axis=axis), weights), [axis + 1], keepdims=0)
    return op.Add(value, outside) if outside.any() else value


@RULES.converts("GridSample")
def grid_sample(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Gathers and a weighted sum, in float32."""
    op, value, grid, first = Calls(graph), node.input(0), node.input(1), len(graph.nodes)
    corners, edge = node.argument("align_corners", 0), node.argument("padding_mode", "zeros")
    mode, axes = node.argument("mode", "linear").removeprefix("bi"), []
    points = op.Reshape(grid, [grid.shape[0], 1, -1, value.rank - 2])
    for index, size in enumerate(value.shape[2:]):
        place = op.Add(op.Mul(op.Gather(points, -1 - index, axis=3), (size - corners) / 2), (size - 1) / 2)
        taps = _taps(op, place, mode)
        axes.append([(_inside(op, at, size, edge, corners), weight) for at, weight in taps])
    result = _sampled(op, value, axes)
    graph.keep_in_float32(first)
    return graph.reshaped(result, [*value.shape[:2], *grid.shape[1:-1]])


@RULES.converts("DeformConv")
def deformed_convolution(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Gathers in float32, and a convolution."""
    op, value, weight, first = Calls(graph), node.input(0), node.input(1), len(graph.nodes)
    windows = window_axes(node, value.shape[2:], weight.shape[2:])
    counts, taps, rank = [axis.count for axis in windows], math.prod(weight.shape[2:]), len(windows)
    batch = value.shape[0] * node.argument("offset_group", 1)
    offsets = op.Reshape(node.input(2), [batch, taps, rank, math.prod(counts)]).transposed([0, 2, 3, 1])
    where, axes = np.indices(checked_shape([*counts, *weight.shape[2:]])), []
    for index, axis in enumerate(windows):
        plain = axis.reads[where[index], where[rank + index]].ravel()
        axes.append(
            _taps(op, op.Add(op.Reshape(op.Gather(offsets, index, axis=1), [batch, 1, -1]), plain), "linear")
        )
    result = _sampled(op, op.Reshape(value, [batch, -1, *value.shape[2:]]), axes)
    if mask := node.optional(4):
        result = op.Mul(
            result, op.Reshape(op.Reshape(mask, [batch, taps, -1]).transposed([0, 2, 1]), [batch, 1, -1])
        )
    graph.keep_in_float32(first)
    result = op.Reshape(result, [*value.shape[:2], -1])
    result = filtered(op, result, weight, node.optional(3), node.argument("group", 1), taps)
    return graph.reshaped(result, [*result.shape[:2], *counts])


def _taps(op: Calls, place: OnnxValue, mode: str) -> list[tuple[OnnxValue, OnnxValue]]:
    """The whole places round a real one, each with its weight."""
    if mode == "nearest":
        return [(op.Round(place), op.value(1.0))]
    below = op.Floor(place)
    fraction = op.Sub(place, below)
    if mode == "linear":
        return [(below, op.Sub(1, fraction)), (op.Add(below, 1), fraction)]
    return [
        (
            op.Add(below, tap - 1),
            reduce(
                lambda total, term: op.Add(op.Mul(total, fraction), term), terms[-2::-1], op.value(terms[-1])
            ),
        )
        for tap, terms in enumerate(_CUBIC)
    ]


def _inside(op: Calls, place: OnnxValue, size: int, edge: str, corners: int) -> OnnxValue:
    if edge == "reflection":
        span, shift = max(size - corners, 1), (1 - corners) / 2
        phase = op.Mod(op.Abs(op.Add(place, shift)), 2.0 * span, fmod=1)
        place = op.Sub(span - shift, op.Abs(op.Sub(phase, span)))
    return place if edge == "zeros" else op.Clip(place, 0.0, size - 1.0)


def _sampled(op: Calls, value: OnnxValue, axes: Sequence[list[tuple[OnnxValue, OnnxValue]]]) -> OnnxValue:
    """[batch, channels, points], from taps of [batch, 1, points] along each axis. Outside, all is zero."""
    image, terms = value.shape[2:], []
    padded = op.Pad(value, [0, 0, *[1] * len(image)] * 2)
    rows = op.Reshape(padded, [*value.shape[:2], -1])
    scaled = [
        [
            (op.Mul(op.Add(op.Clip(at, -1.0, float(size)), 1), math.prod(padded.shape[3 + index :])), weight)
            for at, weight in taps
        ]
        for index, (size, taps) in enumerate(zip(image, axes, strict=True))
    ]
    for corner in itertools.product(*scaled):
        places, weights = zip(*corner, strict=True)
        flat = op.Expand(reduce(op.Add, places), [*value.shape[:2], 1])
        terms.append(op.Mul(op.GatherElements(rows, flat, axis=2), reduce(op.Mul, weights)))
    return reduce(op.Add, terms)
