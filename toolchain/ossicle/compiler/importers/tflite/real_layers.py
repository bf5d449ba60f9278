"""Converters from a .tflite's real-valued nodes to ONNX, for those that compute or keep values."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ossicle.compiler.importers.geometry import checked_shape, reach_of, same_padding
from ossicle.compiler.importers.standard_onnx.limits import MAX_UNROLLED_STEPS
from ossicle.compiler.importers.tflite import limits
from ossicle.compiler.importers.tflite.flatfile import FileNode, variable_of
from ossicle.compiler.importers.tflite.movement import integers
from ossicle.compiler.importers.tflite.onnx_writer import RULES, OnnxWriter, onnx_type, real_values
from ossicle.compiler.importers.tflite.weighted import VALID

_SAME_IN_ONNX = {
    **{name.upper(): name for name in ("Abs", "Ceil", "Cos", "Elu", "Exp", "Floor", "Log", "Neg", "Relu")},
    **{name.upper(): name for name in ("Round", "Sign", "Sin", "Sqrt", "Tanh")},
    **{name.upper(): name for name in ("Add", "Div", "Equal", "Greater", "Less", "Mul", "Pow", "Sub")},
    **{f"LOGICAL_{name.upper()}": name for name in ("And", "Not", "Or")},
    "ADD_N": "Sum",
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LESS_EQUAL": "LessOrEqual",
    "LOG_SOFTMAX": "LogSoftmax",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "PRELU": "PRelu",
    "SELECT_V2": "Where",
}
_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
}
_CLIPS = {"RELU6": (0.0, 6.0), "RELU_0_TO_1": (0.0, 1.0), "RELU_N1_TO_1": (-1.0, 1.0)}


@RULES.converts(" ".join(sorted(_SAME_IN_ONNX)))
def plain(writer: OnnxWriter, node: FileNode) -> str:
    return writer.add(_SAME_IN_ONNX[node.operator], *writer.operands(node))


@RULES.converts(" ".join(["CAST GELU L2_NORMALIZATION LEAKY_RELU", *_CLIPS, "RSQRT SOFTMAX SQUARE"]))
def of_one(writer: OnnxWriter, node: FileNode) -> str:
    value = writer.operand(node)
    match node.operator:
        case "CAST":
            return writer.add("Cast", value, to=onnx_type(node.output))
        case "GELU":
            return writer.add("Gelu", value, approximate="tanh" if node.option("Approximate") else "none")
        case "L2_NORMALIZATION":
            return writer.add("Div", value, writer.add("Max", writer.add("ReduceL2", value, [-1]), 1e-6))
        case "LEAKY_RELU":
            return writer.add("LeakyRelu", value, alpha=float(node.option("Alpha")))
        case "RSQRT":
            return writer.add("Pow", value, -0.5)
        case "SOFTMAX":
            return writer.add("Softmax", writer.add("Mul", value, float(node.option("Beta"))))
        case "SQUARE":
            return writer.add("Mul", value, value)
    return writer.add("Clip", value, *_CLIPS[node.operator])


@RULES.converts("ATAN2 FLOOR_DIV FLOOR_MOD NOT_EQUAL SELECT SQUARED_DIFFERENCE")
def of_several(writer: OnnxWriter, node: FileNode) -> str:
    first, second, *others = writer.operands(node)
    match node.operator:
        case "ATAN2":
            turn = writer.add("Where", writer.add("Less", first, 0.0), -np.pi, np.pi)
            divisor = writer.add("Where", writer.add("Equal", second, 0.0), 1e-12, second)
            angle = writer.add("Atan", writer.add("Div", first, divisor))
            return writer.add("Add", angle, writer.add("Where", writer.add("Less", second, 0.0), turn, 0.0))
        case "NOT_EQUAL":
            return writer.add("Not", writer.add("Equal", first, second))
        case "SELECT":  # A condition of one axis chooses whole rows.
            missing = range(len(node.input().shape), len(node.output.shape))
            return writer.add(
                "Where", writer.add("Unsqueeze", first, missing) if missing else first, second, *others
            )
        case "SQUARED_DIFFERENCE":
            difference = writer.add("Sub", first, second)
            return writer.add("Mul", difference, difference)
    reals = [writer.add("Cast", each, to=TensorProto.FLOAT) for each in (first, second)]
    times = writer.add("Cast", writer.add("Floor", writer.add("Div", *reals)), to=onnx_type(node.output))
    return (
        times if node.operator == "FLOOR_DIV" else writer.add("Sub", first, writer.add("Mul", times, second))
    )


@RULES.converts(" ".join(["ARG_MAX ARG_MIN CUMSUM", *_REDUCTIONS]), limits.constant_operands)
def reduce(writer: OnnxWriter, node: FileNode) -> str:
    value, axes = writer.operand(node), np.array(integers(node, 1), int)
    if node.operator == "CUMSUM":
        options = {name.lower(): int(node.option(name)) for name in ("Exclusive", "Reverse")}
        return writer.add("CumSum", value, axes[0], **options)
    if node.operator.startswith("ARG"):
        return writer.add(node.operator.title().replace("_", ""), value, axis=int(axes[0]), keepdims=0)
    options = {"noop_with_empty_axes": 1, "keepdims": int(node.option("KeepDims"))}
    return writer.add(_REDUCTIONS[node.operator], value, axes, **options)


@RULES.converts("COMPLEX_ABS IMAG REAL RFFT2D")
def spectrum(writer: OnnxWriter, node: FileNode) -> str:
    value = writer.operand(node)
    if node.operator == "COMPLEX_ABS":
        return writer.add("ReduceL2", value, [-1], keepdims=0)
    if node.operator != "RFFT2D":
        return writer.add("Gather", value, int(node.operator == "IMAG"), axis=-1)
    height, width = integers(node, 1)
    rows = writer.add("DFT", writer.add("Unsqueeze", value, [-1]), width, -2, onesided=1)
    return rows if height == node.input().shape[-2] == 1 else writer.add("DFT", rows, height, -3)


def _biased(writer: OnnxWriter, node: FileNode, value: str, position: int = 2) -> str:
    return writer.add("Add", value, writer.operand(node, position)) if node.optional(position) else value


@RULES.converts("FULLY_CONNECTED", limits.plain_weight_order)
def fully_connected(writer: OnnxWriter, node: FileNode) -> str:
    rows, (_, depth) = writer.operand(node), node.input(1).shape
    rows = rows if node.option("KeepNumDims") else writer.add("Reshape", rows, [-1, depth])
    return _biased(writer, node, writer.add("MatMul", rows, writer.add("Transpose", writer.operand(node, 1))))


@RULES.converts("BATCH_MATMUL")
def matrix_product(writer: OnnxWriter, node: FileNode) -> str:
    def side(position: int, option: str) -> Any:
        *batch, rows, columns = range(len(node.input(position).shape))
        value = writer.operand(node, position)
        return writer.add("Transpose", value, perm=[*batch, columns, rows]) if node.option(option) else value

    return writer.add("MatMul", side(0, "AdjX"), side(1, "AdjY"))


@RULES.converts(
    "AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D", limits.constant_operands, limits.true_multiplier
)
def window(writer: OnnxWriter, node: FileNode) -> str:
    stride, shape = [node.option("StrideH"), node.option("StrideW")], node.input().shape
    operands: list[Any] = [writer.channels_first(node)]
    if "POOL" in node.operator:
        operator = "MaxPool" if node.operator == "MAX_POOL_2D" else "AveragePool"
        reach = [node.option("FilterHeight"), node.option("FilterWidth")]
        options: dict[str, Any] = {"kernel_shape": reach}
    else:
        weight = real_values(node.input(1)).transpose(
            (0, 3, 1, 2) if node.operator == "CONV_2D" else (3, 0, 1, 2)
        )
        dilation = [node.options.get("DilationHFactor", 1), node.options.get("DilationWFactor", 1)]
        operator, reach = "Conv", reach_of(weight.shape[2:], dilation)
        options = {"dilations": dilation, "group": shape[3] // weight.shape[1]}
        operands.append(weight)
    top, bottom, left, right = (
        (0,) * 4 if node.option("Padding") == VALID else same_padding(shape[1:], reach, stride)
    )
    result = writer.add(operator, *operands, strides=stride, pads=[top, left, bottom, right], **options)
    return _biased(writer, node, writer.channels_last(result))


@RULES.converts("TRANSPOSE_CONV")
def transposed_convolution(writer: OnnxWriter, node: FileNode) -> str:
    weight, stride = (
        real_values(node.input(1)).transpose(3, 0, 1, 2),
        [node.option("StrideH"), node.option("StrideW")],
    )
    image = np.array(node.input(2).shape[1:3])
    full = (image - 1) * stride + weight.shape[2:]
    is_valid = node.option("Padding") == VALID
    size = np.maximum(full, image * stride) if is_valid else image * stride
    size = size if {1, 2} & set(node.output.open_axes) else np.array(node.output.shape[1:3])
    top, _, left, _ = (0,) * 4 if is_valid else same_padding(size.tolist(), weight.shape[2:], stride)
    whole = writer.add("ConvTranspose", writer.channels_first(node, 2), weight, strides=stride)
    cropped = writer.add("Pad", whole, [0, 0, -top, -left, 0, 0, *(size + np.array([top, left]) - full)])
    return _biased(writer, node, writer.channels_last(cropped), 3)


@RULES.converts("UNIDIRECTIONAL_SEQUENCE_LSTM", limits.plain_lstm)
def lstm(writer: OnnxWriter, node: FileNode) -> str:
    """State is kept between calls, until a reset."""
    axis, clip, variables = (
        int(not node.option("TimeMajor")),
        float(node.option("CellClip")),
        node.operands[18:20],
    )
    inward, around, bias = (
        writer.add("Identity", np.concatenate([real_values(node.input(first + gate)) for gate in range(4)]).T)
        for first in (1, 5, 12)
    )
    shares, outputs = writer.add("Add", writer.add("MatMul", writer.operand(node), inward), bias), []
    shape = checked_shape([node.input().shape[1 - axis], node.output.shape[-1]])
    hidden, cell = (writer.read(variable, shape) for variable in variables)
    if node.input().shape[axis] > MAX_UNROLLED_STEPS:
        raise ValueError(f"it has more than {MAX_UNROLLED_STEPS} steps")
    for step in range(node.input().shape[axis]):
        sums = writer.add(
            "Add", writer.add("Gather", shares, step, axis=axis), writer.add("MatMul", hidden, around)
        )
        gates = writer.add_many("Split", 4, sums, axis=1, num_outputs=4)
        admit, keep, candidate, show = map(
            writer.add, ("Sigmoid", "Sigmoid", "Tanh", "Sigmoid"), gates, strict=True
        )
        cell = writer.add("Add", writer.add("Mul", keep, cell), writer.add("Mul", admit, candidate))
        cell = writer.add("Clip", cell, -clip, clip) if clip > 0 else cell
        hidden = writer.add("Mul", show, writer.add("Tanh", cell))
        outputs.append(writer.add("Unsqueeze", hidden, [axis]))
    writer.variables.update(zip(variables, (hidden, cell), strict=True))
    return writer.add("Concat", *outputs, axis=axis)


@RULES.converts("ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE")
def variable(writer: OnnxWriter, node: FileNode) -> str | None:
    """Values are kept between calls, until a reset."""
    if node.operator == "CALL_ONCE":
        for step in writer.subgraphs[node.option("InitSubgraphIndex")].nodes:
            if step.operator == "VAR_HANDLE":
                writer.handles[step.output] = variable_of(step)
            elif step.operator == "ASSIGN_VARIABLE":
                writer.starts[writer.handles[step.input()]] = real_values(step.input(1))
            else:
                raise ValueError(f"its subgraph's {step.operator} does not fill a variable")
    elif node.operator == "VAR_HANDLE":
        writer.handles[node.output] = variable_of(node)
    elif node.input() not in writer.handles:
        raise ValueError("its variable has no handle")
    elif node.operator == "READ_VARIABLE":
        return writer.read(writer.handles[node.input()], node.output.shape, onnx_type(node.output))
    else:
        writer.variables[writer.handles[node.input()]] = writer.add("Identity", writer.operand(node, 1))
    return None


@RULES.converts("WHILE")
def loop(writer: OnnxWriter, node: FileNode) -> list[str]:
    """Unrolled, so the number of steps must follow from shapes and constants."""
    test, step = (writer.subgraphs[node.option(f"{name}SubgraphIndex")] for name in ("Cond", "Body"))
    starts = writer.operands(node)

    def goes_on(values: list[Any]) -> str:
        return writer.add("Reshape", writer.inline(test, values)[0], np.zeros(0, np.int64))

    going = goes_on(starts)
    with writer.nested([TensorProto.INT64, TensorProto.BOOL, *map(onnx_type, step.inputs)]) as body:
        results = writer.inline(step, [each.name for each in body.input[2:]])
        for value in (goes_on(results), *results):
            body.output.add(name=writer.add("Identity", value))
    return writer.add_many("Loop", len(starts), "", going, *starts, body=body)
