"""Converters from a .tflite's real-valued nodes to ONNX, for those that move values."""

import math
from typing import Any

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.tflite import limits
from ossicle.compiler.importers.tflite.flatfile import FileNode
from ossicle.compiler.importers.tflite.movement import integers
from ossicle.compiler.importers.tflite.onnx_writer import RULES, OnnxWriter, onnx_type, real_values

_FAR = np.iinfo(np.int32).max


@RULES.converts("DEQUANTIZE EXPAND_DIMS QUANTIZE RESHAPE SQUEEZE")
def same_values(writer: OnnxWriter, node: FileNode) -> str | None:
    """Cost nothing."""
    if node.operator == "DEQUANTIZE" and node.input().data is not None:
        node.output.data = real_values(node.input())
        return None
    if node.operator == "RESHAPE" and len(node.output.open_axes) > 1:
        pair = np.array([2] * (node.output.type == "complex64"), np.int64)
        return writer.add(
            "Reshape", writer.operand(node), writer.add("Concat", writer.operand(node, 1), pair, axis=0)
        )
    if node.operator == "EXPAND_DIMS":
        return writer.add("Unsqueeze", writer.operand(node), [integers(node, 1)[0] % len(node.output.shape)])
    if node.operator == "SQUEEZE" and node.option("SqueezeDims"):
        axes = [axis % len(node.input().shape) for axis in node.option("SqueezeDims")]
        return writer.add("Squeeze", writer.operand(node), axes)
    return writer.add("Identity", writer.operand(node))


@RULES.converts(
    "BROADCAST_ARGS BROADCAST_TO FILL GATHER GATHER_ND RANGE SHAPE TILE ZEROS_LIKE", limits.unbatched
)
def by_index(writer: OnnxWriter, node: FileNode) -> str:
    operands = writer.operands(node)
    match node.operator:
        case "BROADCAST_ARGS":
            return writer.add(
                "Shape", writer.add("Expand", writer.add("Expand", 0.0, operands[0]), operands[1])
            )
        case "BROADCAST_TO" | "FILL":
            return writer.add("Expand", *operands[:: -1 if node.operator == "FILL" else 1])
        case "GATHER":
            return writer.add("Gather", *operands, axis=node.option("Axis"))
        case "ZEROS_LIKE":
            zero = writer.add("Cast", 0.0, to=onnx_type(node.output))
            return writer.add("Expand", zero, writer.add("Shape", *operands))
    return writer.add("GatherND" if node.operator == "GATHER_ND" else node.operator.title(), *operands)


@RULES.converts("MIRROR_PAD PAD PADV2 REVERSE_V2 TRANSPOSE", limits.constant_operands)
def move(writer: OnnxWriter, node: FileNode) -> str:
    value = writer.operand(node)
    if node.operator == "TRANSPOSE":
        return writer.add("Transpose", value, perm=integers(node, 1))
    if node.operator == "REVERSE_V2":
        count = len(axes := integers(node, 1))
        return writer.add("Slice", value, [-1] * count, [-_FAR] * count, axes, [-1] * count)
    widths = real_values(node.input(1)).reshape(-1, 2)
    if node.operator != "MIRROR_PAD":
        filler = (
            [writer.add("Reshape", writer.operand(node, 2), np.zeros(0, np.int64))]
            if node.optional(2)
            else []
        )
        return writer.add("Pad", value, widths.T.ravel(), *filler)
    for axis, (size, pair) in enumerate(zip(node.input().shape, widths, strict=True)):
        if pair.any():
            checked_shape([size + abs(pair).sum()])
            mode: Any = "symmetric" if node.option("Mode") else "reflect"
            value = writer.add("Gather", value, np.pad(np.arange(size), pair, mode), axis=axis)
    return writer.add("Identity", value)


@RULES.converts("SLICE STRIDED_SLICE")
def part(writer: OnnxWriter, node: FileNode) -> str:
    value, begin, end, *_ = writer.operands(node)
    if node.operator == "SLICE":
        return writer.add(
            "Slice",
            value,
            begin,
            writer.add("Where", writer.add("Less", end, 0), _FAR, writer.add("Add", begin, end)),
        )
    steps = np.array(integers(node, 3))
    from_start, to_end, is_single, is_new, is_rest = (
        np.array([bool(node.option(f"{mask}Mask") >> index & 1) for index in range(len(steps))])
        for mask in ("Begin", "End", "ShrinkAxis", "NewAxis", "Ellipsis")
    )
    widths = np.where(is_rest, len(node.input().shape) + is_new.sum() - len(steps) + 1, 1)
    axes, is_single = widths.cumsum() - widths, is_single & ~is_new & ~is_rest
    value = writer.add("Unsqueeze", value, axes[is_new]) if is_new.any() else value
    steps, is_whole = np.where(is_single | is_new | is_rest, 1, steps), is_new | is_rest
    end = writer.add("Add", end, begin) if node.option("Offset") else end
    starts = writer.add("Where", from_start | is_whole, np.where(steps > 0, 0, -1), begin)
    following = writer.add("Where", writer.add("Equal", starts, -1), _FAR, writer.add("Add", starts, 1))
    stops = writer.add(
        "Where", is_single, following, writer.add("Where", to_end | is_whole, np.sign(steps) * _FAR, end)
    )
    if (used := np.flatnonzero(~is_rest)).size:
        starts, stops = (writer.add("Gather", each, used) for each in (starts, stops))
        value = writer.add("Slice", value, starts, stops, axes[used], steps[used])
    return writer.add("Squeeze", value, axes[is_single]) if is_single.any() else value


@RULES.converts("SPLIT SPLIT_V UNPACK")
def split(writer: OnnxWriter, node: FileNode) -> list[str]:
    count = len(node.outputs)
    if node.operator == "UNPACK":
        return [
            writer.add("Gather", writer.operand(node), index, axis=node.option("Axis"))
            for index in range(count)
        ]
    (axis,) = integers(node, 0 if node.operator == "SPLIT" else 2)
    if node.operator == "SPLIT":
        return writer.add_many("Split", count, writer.operand(node, 1), axis=axis, num_outputs=count)
    return writer.add_many(
        "Split", count, writer.operand(node), [each.shape[axis] for each in node.outputs], axis=axis
    )


@RULES.converts("CONCATENATION PACK")
def concatenate(writer: OnnxWriter, node: FileNode) -> str:
    parts: list[Any] = writer.operands(node)
    if node.operator == "PACK":
        parts = [writer.add("Unsqueeze", each, [node.option("Axis")]) for each in parts]
    return writer.add("Concat", *parts, axis=node.option("Axis"))


@RULES.converts("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", limits.constant_operands)
def exchange_batch(writer: OnnxWriter, node: FileNode) -> str:
    value, blocks, margins = (
        writer.operand(node),
        integers(node, 1),
        real_values(node.input(2)).reshape(-1, 2),
    )
    shape, count = node.input().shape, len(blocks)
    widths = np.pad(margins, ((1, len(shape) - count - 1), (0, 0)))
    # From [batch, size, block, size, block, rest] to [block, block, batch, size, size, rest].
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1]
    rest = math.prod(shape[1 + count :])
    if node.operator == "SPACE_TO_BATCH_ND":
        sizes = ((shape[1 : 1 + count] + margins.sum(axis=1)) // np.maximum(blocks, 1)).tolist()
        split = [-1, *np.ravel([sizes, blocks], "F"), rest]
        value = writer.add("Reshape", writer.add("Pad", value, widths.T.ravel()), split)
        return writer.add(
            "Reshape", writer.add("Transpose", value, perm=order), [-1, *sizes, *shape[1 + count :]]
        )
    sizes = list(shape[1 : 1 + count])
    value = writer.add(
        "Transpose",
        writer.add("Reshape", value, [*blocks, -1, *sizes, rest]),
        perm=np.argsort(order).tolist(),
    )
    value = writer.add("Reshape", value, [-1, *np.multiply(sizes, blocks), *shape[1 + count :]])
    return writer.add("Pad", value, -widths.T.ravel())


@RULES.converts("DEPTH_TO_SPACE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPACE_TO_DEPTH")
def resample(writer: OnnxWriter, node: FileNode) -> str:
    image = writer.channels_first(node)
    if "DEPTH" in node.operator:
        return writer.channels_last(
            writer.add(node.operator.title().replace("_", ""), image, blocksize=node.option("BlockSize"))
        )
    is_linear, corners = node.operator == "RESIZE_BILINEAR", node.option("AlignCorners")
    origin = "align_corners" if corners else "half_pixel" if node.option("HalfPixelCenters") else "asymmetric"
    sizes = writer.add("Concat", writer.add("Shape", image, end=2), writer.operand(node, 1), axis=0)
    options = (
        {"mode": "linear"}
        if is_linear
        else {"nearest_mode": "floor" if origin == "asymmetric" else "round_prefer_ceil"}
    )
    return writer.channels_last(
        writer.add("Resize", image, "", "", sizes, coordinate_transformation_mode=origin, **options)
    )
