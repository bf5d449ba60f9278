"""Limits on the nodes of a .tflite file. Each docstring is both the error and the docs."""

import math

import numpy as np

from ossicle.compiler.importers.tflite.flatfile import FileNode, FileTensor
from ossicle.compiler.operators.softmax import MAX_CLASSES

CLAMPS = {0: (-np.inf, np.inf), 1: (0.0, np.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
"""By the schema's ActivationFunctionType."""
_FUSED_TANH = 4


def _computed(node: FileNode) -> list[FileTensor]:
    return [tensor for tensor in (*node.inputs, *node.outputs) if tensor.data is None]


def dense_storage(node: FileNode) -> bool:
    """Tensors must not be stored sparse."""
    return not any(tensor.is_sparse for tensor in node.inputs)


def usable_scales(node: FileNode) -> bool:
    """A computed 8- or 16-bit tensor needs one positive scale, and a zero point in its type's range."""
    return all(
        tensor.scales.size == 1
        and 0 < tensor.scale < math.inf
        and np.iinfo(tensor.type).min <= tensor.zero_point <= np.iinfo(tensor.type).max
        for tensor in _computed(node)
        if tensor.type in ("int8", "uint8", "int16")
    )


def int8_only(node: FileNode) -> bool:
    """Input and output must be int8."""
    return node.input().type == node.output.type == "int8"


def int8_operands(node: FileNode) -> bool:
    """Both inputs and the output must be int8, with one scale each."""
    tensors = (node.input(0), node.input(1), node.output)
    return all(tensor.type == "int8" and tensor.scales.size == 1 and tensor.scale > 0 for tensor in tensors)


def integer_data(node: FileNode) -> bool:
    """Computed tensors must be all int8, all uint8 or all int16."""
    if all(tensor.data is not None for tensor in node.inputs):
        return True
    return {tensor.type for tensor in _computed(node)} in ({"int8"}, {"uint8"}, {"int16"})


def one_format(node: FileNode) -> bool:
    """Inputs and output must share one scale and zero point."""
    return len({(tensor.scale, tensor.zero_point) for tensor in (*node.inputs, node.output)}) == 1


def constant_operands(node: FileNode) -> bool:
    """Every input but the first must be constant."""
    return all(tensor.data is not None for tensor in node.inputs[1:])


def symmetric_weights(node: FileNode) -> bool:
    """Weights must be int8 with zero point 0, and a bias int32."""
    weight, bias = node.input(1), node.optional(3 if node.operator == "TRANSPOSE_CONV" else 2)
    return weight.type == "int8" and not weight.zero_points.any() and (bias is None or bias.type == "int32")


def true_multiplier(node: FileNode) -> bool:
    """A depth multiplier must be the one that the weights have."""
    multiplier = node.option("DepthMultiplier")
    return not multiplier or multiplier * node.input().shape[-1] == node.input(1).shape[-1]


def plain_weight_order(node: FileNode) -> bool:
    """Weights must not be shuffled."""
    return not node.option("WeightsFormat")


def clamping_activation(node: FileNode) -> bool:
    """A fused activation must be RELU, RELU6 or RELU_N1_TO_1."""
    return node.option("FusedActivationFunction") in CLAMPS


def no_activation(node: FileNode) -> bool:
    """There must be no fused activation."""
    return not node.option("FusedActivationFunction")


def one_image(node: FileNode) -> bool:
    """The batch must be one image."""
    return len(node.output.shape) == 4 and node.output.shape[0] == 1


def one_image_or_rows(node: FileNode) -> bool:
    """The batch must be one image, unless the kernel is one row with a stride of one between rows."""
    return one_image(node) or node.input(1).shape[1] == node.option("StrideH") == 1


def int8_transposed(node: FileNode) -> bool:
    """The input and output must be int8, and the weights constant."""
    return node.input(2).type == node.output.type == "int8" and node.input(1).data is not None


def softmax_types(node: FileNode) -> bool:
    """The input must be int8; the output int8 or int16, spanning 0 to 1."""
    if node.input().type != "int8" or node.output.type not in ("int8", "int16"):
        return False
    limits = np.iinfo(node.output.type)
    return node.output.zero_point == limits.min and math.isclose(
        node.output.scale * 2**limits.bits, 1, rel_tol=1e-3
    )


def softmax_size(node: FileNode) -> bool:
    """There must be at most 4,095 classes, and beta times the input's scale must exceed 2^-26."""
    return node.input().shape[-1] <= MAX_CLASSES and bool(node.option("Beta") * node.input().scale > 2**-26)


def integer_conversion(node: FileNode) -> bool:
    """No operator may compute in float."""
    quantised = ("int8", "uint8", "int16")
    return (
        node.input().type in quantised and node.output.type in (*quantised, "int32") and node.output.scale > 0
    )


def no_ellipsis(node: FileNode) -> bool:
    """The ellipsis and new-axis masks must be unused."""
    return not node.option("EllipsisMask") and not node.option("NewAxisMask")


def whole_factors(node: FileNode) -> bool:
    """Height and width must grow by whole factors, without align_corners."""
    sizes = zip(node.input().shape, node.output.shape, strict=True)
    return not node.option("AlignCorners") and all(after % before == 0 for before, after in sizes)


def plain_lstm(node: FileNode) -> bool:
    """It must have four gates, tanh, and no peepholes, projection or layer normalisation."""
    present = {position for position, tensor in enumerate(node.operands) if tensor is not None}
    return (
        present == {*range(9), *range(12, 16), 18, 19}
        and node.option("FusedActivationFunction") == _FUSED_TANH
    )


def lstm_types(node: FileNode) -> bool:
    """Weights must be int8 with one scale each, and the cell int16 with a scale from 2^-28 to 1."""
    weights, cell = [node.input(position) for position in range(1, 9)], node.input(19)
    return (
        all(weight.type == "int8" and weight.scales.size == 1 and not weight.zero_point for weight in weights)
        and all(node.input(position).type == "int32" for position in range(12, 16))
        and (node.input(18).type, cell.type) == ("int8", "int16")
        and 2**-28 <= cell.scale <= 1
    )


def one_sequence(node: FileNode) -> bool:
    """The batch must be one sequence."""
    return node.input().shape[1 if node.option("TimeMajor") else 0] == 1


def svdf_types(node: FileNode) -> bool:
    """Feature weights must be int8; time weights and state both int8 or both int16."""
    return node.input(1).type == "int8" and node.input(2).type == node.input(4).type in ("int8", "int16")


def integer_variable(node: FileNode) -> bool:
    """The variable must be int8 or int16, or a float that only holds such values dequantised."""
    return (node.output if node.outputs else node.input(1)).type in ("int8", "int16")


def unbatched(node: FileNode) -> bool:
    """A gather must have no batch_dims."""
    return not node.option("BatchDims")


def of_sizes(node: FileNode) -> bool:
    """Its input must be a list of sizes."""
    return node.input().data is not None and node.input().type == "int32" and len(node.input().shape) == 1


def clamping_or_tanh(node: FileNode) -> bool:
    """A fused activation must be RELU, RELU6, RELU_N1_TO_1 or TANH."""
    return node.option("FusedActivationFunction") in (*CLAMPS, _FUSED_TANH)


def plain_complex(node: FileNode) -> bool:
    """A complex tensor may only be reshaped, or have its parts or its magnitude taken."""
    readers = ("COMPLEX_ABS", "EXPAND_DIMS", "IMAG", "REAL", "RESHAPE", "SQUEEZE")
    makers = ("RFFT2D", *readers)
    return all(node.operator in readers or "complex" not in each.type for each in node.inputs) and all(
        node.operator in makers or "complex" not in each.type for each in node.outputs
    )


def fixed_time(node: FileNode) -> bool:
    """No window, padding or reduction may run along a size that the model's input leaves open, but for the
    batch. Convert the model with that size fixed."""
    source = node.optional(2 if node.operator == "TRANSPOSE_CONV" else 0)
    if source is None or not node.has_open_input:
        return True
    match node.operator:
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV":
            spans = [1, *node.input(1).shape[1:3], 1]
        case "AVERAGE_POOL_2D" | "MAX_POOL_2D":
            spans = [1, node.option("FilterHeight"), node.option("FilterWidth"), 1]
        case "PAD" | "PADV2":
            spans = (1 + node.input(1).values.sum(axis=1)).tolist()
        case "MEAN" | "SUM" | "REDUCE_MAX" | "REVERSE_V2":
            along = node.input(1).values % len(source.shape)
            spans = [1 + (axis in along) for axis in range(len(source.shape))]
        case _:
            return True
    return all(spans[axis] == 1 for axis in source.open_axes if axis)
