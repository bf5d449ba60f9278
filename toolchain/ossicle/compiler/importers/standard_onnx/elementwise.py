"""Converters for arithmetic between tensors, comparisons, activations and softmax."""

import math
from functools import partial, reduce

import numpy as np

from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.arithmetic import (
    broadcast,
    curve,
    formula,
    plus,
    power,
    times,
)
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.number_types import output_type
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Prelu
from ossicle.compiler.operators.elementwise import Add, Extremum
from ossicle.compiler.operators.formula import TESTS
from ossicle.compiler.operators.real_functions import LARGEST
from ossicle.compiler.operators.softmax import Softmax

_MOST_TABLED_CLASSES = 64
"""Of a log-softmax. With more, the terms that its table leaves out would add up."""
_CURVES = {
    "Abs": "abs",
    "Elu": "elu",
    "Erf": "erf",
    "Exp": "exp",
    "Gelu": "gelu",
    "HardSwish": "hard_swish",
    "LeakyRelu": "leaky_relu",
    "Softplus": "softplus",
}


@RULES.converts("Add Sub Mul Div", limits.nonzero_divisor)
def arithmetic(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Either input may be broadcast. A constant for each channel is folded into the layer before it.
    A computed divisor runs in float32, unless it is that of a norm."""
    first, second = node.input(0), node.input(1)
    if node.operator == "Div" and first.is_whole:
        return formula(graph, "Div", first, second)
    if node.operator in ("Mul", "Div"):
        return times(graph, first, power(graph, second, -1) if node.operator == "Div" else second)
    return plus(graph, first, second, -1.0 if node.operator == "Sub" else 1.0)


@RULES.converts("Sum Mean")
def total(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    result = reduce(partial(plus, graph), node.computed_first)
    return graph.affine(result, 1 / len(node.inputs), 0.0) if node.operator == "Mean" else result


@RULES.converts("Pow Sqrt Reciprocal")
def powers(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Squares and cubes are products. The rest run in float32, unless they are part of a norm."""
    if node.operator != "Pow":
        return power(graph, node.input(), 0.5 if node.operator == "Sqrt" else -1)
    base, exponent = node.input(0), node.input(1)
    if exponent.is_constant and exponent.tensor.size == 1 and exponent.rank <= base.rank:
        return power(graph, base, float(exponent.data.item()))
    return formula(graph, "Pow", base, exponent)


@RULES.converts(
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Expm1 Floor Log Log1p Round Sign Sin Sinh Tan"
)
def steep_curve(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """In float32."""
    return curve(graph, node.input(), node.operator.lower())


@RULES.converts(" ".join([*TESTS, "Mod", "Not", "Where"]))
def logic(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """In float32. True is one and false is zero, in outputs too."""
    if node.operator == "Not":
        return formula(graph, "Equal", node.input(), 0)
    name = "FloorMod" if node.operator == "Mod" and not node.argument("fmod") else node.operator
    return formula(graph, name, *map(node.input, range(len(node.inputs))))


@RULES.converts("IsInf IsNaN")
def special_value(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """[Nothing is NaN](#float32), and 2^50 counts as infinite."""
    op, value = Calls(graph), node.input()
    tests = [op.value(np.zeros(value.shape, bool))]
    if node.operator == "IsInf":
        sides = {"detect_positive": value, "detect_negative": op.Neg(value)}
        tests += [op.GreaterOrEqual(side, LARGEST) for name, side in sides.items() if node.argument(name, 1)]
    return reduce(op.Or, tests)


@RULES.converts("BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor", limits.narrow_if_unsigned)
def bits(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """In float32."""
    op, value = Calls(graph), node.input()
    if node.operator == "BitwiseNot":
        return op.Sub(-1, value)
    if node.operator != "BitShift":
        return formula(graph, node.operator, value, node.input(1))
    width = min(8.0 * value.dtype.itemsize, 32.0)
    count = op.Where(op.Less(node.input(1), 0), width, op.Min(node.input(1), width))
    if node.argument("direction") == "RIGHT":
        return op.Floor(op.Mul(value, op.Pow(0.5, count)))
    return op.Mul(value, op.Where(op.Less(count, width), op.Pow(2.0, count), 0.0))


@RULES.converts("Cast CastLike", limits.to_plain_number)
def cast(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """To a float, it costs nothing and rounds nothing."""
    value = node.input()
    is_test = output_type(node).kind == "b" and value.dtype.kind != "b" and not value.is_constant
    return formula(graph, "Or", value, 0) if is_test else value


@RULES.converts("Max Min")
def extremum(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Any input may be broadcast."""
    return reduce(
        lambda *pair: broadcast(graph, Extremum, list(pair), greater=node.operator == "Max"),
        node.computed_first,
    )


@RULES.converts("Relu Clip Neg HardSigmoid")
def clamped_line(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Folded into the layer before it, where that has a clamp."""
    if not limits.constant_operands(node):
        op, value, (least, most) = Calls(graph), node.input(), map(node.optional, (1, 2))
        value = op.Max(value, least) if least else value
        return op.Min(value, most) if most else value
    gain, offset, low, high = {
        "Relu": (1, 0, 0, np.inf),
        "Clip": (1, 0, node.argument("min", -np.inf, 1), node.argument("max", np.inf, 2)),
        "Neg": (-1, 0, -np.inf, np.inf),
        "HardSigmoid": (node.argument("alpha", 0.2), node.argument("beta", 0.5), 0, 1),
    }[node.operator]
    low, high = float(np.ravel(low)[0]), float(np.ravel(high)[0])
    return graph.affine(node.input(), gain, offset, (min(low, high), high))


@RULES.converts("PRelu")
def prelu(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    return broadcast(graph, Prelu, [node.input(0), node.input(1)])


@RULES.converts("Sigmoid Tanh")
def squash(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """An interpolated table."""
    return curve(graph, node.input(), node.operator.lower())


@RULES.converts(" ".join(_CURVES))
def smooth_curve(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """An interpolated table over the calibrated range."""
    return curve(graph, node.input(), _CURVES[node.operator], **node.attributes)


@RULES.converts("Celu Mish Selu Shrink Softsign Swish ThresholdedRelu")
def composed_curve(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Spelled out in the operators above."""
    value, alpha = node.input(), node.argument("alpha", 1.67326319 if node.operator == "Selu" else 1.0)
    match node.operator:
        case "Celu":
            return graph.affine(curve(graph, graph.affine(value, 1 / alpha, 0.0), "elu"), alpha, 0.0)
        case "Selu":
            return graph.affine(
                curve(graph, value, "elu", alpha=alpha), node.argument("gamma", 1.05070102), 0.0
            )
        case "Mish":
            gain = curve(graph, curve(graph, value, "softplus"), "tanh")
        case "Softsign":
            gain = power(graph, graph.affine(curve(graph, value, "abs"), 1.0, 1.0), -1)
        case "Swish":
            gain = curve(graph, graph.affine(value, alpha, 0.0), "sigmoid")
        case "Shrink":
            gain = formula(graph, "Greater", curve(graph, value, "abs"), node.argument("lambd", 0.5))
            value = plus(
                graph, value, graph.affine(curve(graph, value, "sign"), -node.argument("bias", 0.0), 0.0)
            )
        case _:
            gain = formula(graph, "Greater", value, alpha)
    return times(graph, value, gain)


@RULES.converts("Softmax LogSoftmax")
def softmax(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    value = node.input()
    axes = limits.softmax_axes(node)
    if len(axes) == 1:
        return _softmax(graph, node.operator, value, axes[0])
    rows = graph.reshaped(value, [*value.shape[: axes[0]], math.prod(value.shape[axes[0] :])])
    return graph.reshaped(_softmax(graph, node.operator, rows, axes[0]), value.shape)


def _softmax(graph: OnnxBuilder, operator: str, value: OnnxValue, classes: int) -> OnnxValue:
    order = [*(axis for axis in value.order if axis != classes), classes]
    source = graph.arranged(value, order)
    if operator == "Softmax":
        return OnnxValue.of(graph.add(Softmax, [source], source.shape, None), order)
    if source.channels > _MOST_TABLED_CLASSES:
        op, first = Calls(graph), len(graph.nodes)
        result = op.Sub(value, op.ReduceLogSumExp(value, [classes]))
        graph.keep_in_float32(first)
        return result
    operands = [source, graph.reduce(source, [-1], "max", None)]
    # Terms further below the maximum than this vanish in 16 bits, and would only stretch the table.
    near = graph.add(Add, operands, source.shape, None, subtract=True, clamp=(-10.0, np.inf))
    sums = graph.reduce(graph.add(Curve, [near], near.shape, None, function="exp"), [-1], "sum", None)
    logarithm = graph.add(Curve, [sums], sums.shape, None, function="log", options={"floor": 0.1})
    offset = graph.add(Add, [operands[1], logarithm], sums.shape, None)
    return OnnxValue.of(graph.add(Add, [source, offset], source.shape, None, subtract=True), order)
