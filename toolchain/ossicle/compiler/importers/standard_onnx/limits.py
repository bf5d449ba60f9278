"""Limits on the nodes of a float .onnx file. Each docstring is both the error and the docs."""

from onnx import defs, helper

from ossicle.compiler.importers.rules import Rules
from ossicle.compiler.importers.standard_onnx.values import OnnxNode

MAX_UNROLLED_STEPS = 512
DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}

_FLAGS = (
    *("align_corners", "antialias", "ceil_mode", "count_include_pad", "exclude_outside", "exclusive", "fmod"),
    *("input_forget", "interleaved", "inverse", "is_causal", "keepdims", "largest", "onesided", "reverse"),
    *("select_last_index", "sorted", "storage_order", "training_mode", "transA", "transB"),
)
"""Runtimes differ on what another value means."""
ONLY_FOLDED = (
    *("Constant", "ConstantOfShape", "Range"),
    *("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"),
)
WHY_NOT = {
    **dict.fromkeys(
        ("com.microsoft", "com.microsoft.nchwc"),
        "It is onnxruntime's own. Give the model as it was before onnxruntime optimised it.",
    ),
    **dict.fromkeys(
        ("NonMaxSuppression", "NonZero", "Unique"),
        "The shape of its result depends on the values. For a mask, use `where` and not indexing.",
    ),
    **dict.fromkeys(
        (
            "Bernoulli",
            "Multinomial",
            "RandomNormal",
            "RandomNormalLike",
            "RandomUniform",
            "RandomUniformLike",
        ),
        "It draws random numbers. Export the model in evaluation mode, or make them an input.",
    ),
    **dict.fromkeys(
        ONLY_FOLDED,
        "Its inputs must be valid, and follow from shapes and constants.",
    ),
}
"""For operators and domains that have no converter."""


def recent_opset(node: OnnxNode) -> bool:
    """The operator must be as opset 9 or a later one defines it."""
    return node.opset >= 9 or (
        defs.has(node.operator, 9) and defs.get_schema(node.operator, 9).since_version <= node.opset
    )


def plain_tensors(node: OnnxNode) -> bool:
    """An operand must be a tensor of numbers, unless the operator is for sequences."""
    return node.has_body or all(v.parts is None and v.dtype.kind not in "OUSc" for v in node.inputs if v)


def plain_flags(node: OnnxNode) -> bool:
    """An attribute that is a flag must be 0 or 1."""
    return all(node.argument(name, 0) in (0, 1) for name in _FLAGS)


RULES = Rules(recent_opset, plain_tensors, plain_flags)


def constant_operands(node: OnnxNode) -> bool:
    """Every input but the first must be constant."""
    return all(value is None or value.is_constant for value in node.inputs[1:])


def constant_widths(node: OnnxNode) -> bool:
    """Widths and axes must be constant."""
    return all(value is None or value.is_constant for value in node.inputs[1::2])


def not_dropping(node: OnnxNode) -> bool:
    """It must not drop values: export the model in evaluation mode."""
    return not (node.argument("training_mode", position=2) and node.argument("ratio", 0.5, 1))


def nonzero_divisor(node: OnnxNode) -> bool:
    """A constant divisor must not be zero."""
    return node.operator != "Div" or not node.input(1).is_constant or bool(node.input(1).data.all())


def to_plain_number(node: OnnxNode) -> bool:
    """A cast must be to bool, to an integer of 8 bits or more, or to a float of 16 or more."""
    like = node.optional(1)
    dtype = like.dtype if like else helper.tensor_dtype_to_np_dtype(node.argument("to"))
    return dtype.kind in "iub" or dtype.name in ("bfloat16", "float16", "float32", "float64")


def narrow_if_unsigned(node: OnnxNode) -> bool:
    """An unsigned integer that is inverted must have 8 or 16 bits."""
    dtype = node.input().dtype
    return node.operator != "BitwiseNot" or dtype.kind != "u" or dtype.itemsize <= 2


def integer_steps(node: OnnxNode) -> bool:
    """A computed tensor must be quantised to integers of 8 bits or more."""
    steps = node.optional(2 if node.operator == "QuantizeLinear" else 0)
    wanted = node.operator == "QuantizeLinear" and node.argument("output_dtype")
    return (not steps or steps.is_whole) and (
        not wanted or helper.tensor_dtype_to_np_dtype(wanted).kind in "iu"
    )


def softmax_axes(node: OnnxNode) -> range:
    every = range(node.input().rank)
    first = every[node.argument("axis", -1 if node.opset >= 13 else 1)]
    return every[first : first + 1 if node.opset >= 13 else None]


def counted_loop(node: OnnxNode) -> bool:
    """The number of steps must follow from shapes and constants."""
    return any(node.inputs[:2]) and all(value is None or value.is_constant for value in node.inputs[:2])


def constant_weights(node: OnnxNode) -> bool:
    """Its weights must be constant."""
    return all(value is None or value.is_constant for value in (*node.inputs[1:4], *node.inputs[7:]))


def short_when_unrolled(node: OnnxNode) -> bool:
    """There must be at most 512 steps, unless it is PyTorch's GRU or LSTM, from zero, and its last cell is
    not read."""
    return starts_from_zero(node) or node.input().shape[node.argument("layout", 0)] <= MAX_UNROLLED_STEPS


def starts_from_zero(node: OnnxNode) -> bool:
    """Whether a recurrent node is PyTorch's, and needs no state but what a fused kernel keeps to itself."""
    states, defaults = [value for value in node.inputs[5:7] if value], DEFAULT_ACTIVATIONS[node.operator]
    layout = node.argument("layout", 0)
    return (
        all(value.is_constant and not value.data.any() for value in states)
        and not any(node.wanted[2:])
        and node.input().shape[1 - layout] <= node.input().shape[layout]
        and (node.operator == "LSTM" or node.argument("linear_before_reset") == 1)
        and node.argument("activations", defaults) in (defaults, 2 * defaults)
        and not any(
            [node.argument("clip"), node.argument("input_forget"), node.optional(7), ends_early(node)]
        )
    )


def ends_early(node: OnnxNode) -> bool:
    lengths, steps = node.optional(4), node.input().shape[node.argument("layout", 0)]
    return lengths is not None and not (lengths.is_constant and (lengths.data == steps).all())
