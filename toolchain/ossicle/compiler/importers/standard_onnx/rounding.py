"""The float model inside one that was quantised with QuantizeLinear and DequantizeLinear."""

import onnx

_ROUNDING = (
    "Ceil",
    "DynamicQuantizeLinear",
    "Floor",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
    "Round",
)


def without_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """Rounding hides the patterns by which state is found. A model that has none is given back itself."""
    rounded = {node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    if not rounded:
        return model
    plain = onnx.ModelProto()
    plain.CopyFrom(model)
    for node in plain.graph.node:
        if node.op_type == "QuantizeLinear" or (
            node.op_type == "DequantizeLinear" and node.input[0] in rounded
        ):
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output, node.name))
    return plain


def rounds(model: onnx.ModelProto) -> bool:
    """Where a model rounds, sums in another order can land on the other side."""
    return any(node.op_type in _ROUNDING for node in model.graph.node) or any(
        tensor.data_type in (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
        for tensor in model.graph.initializer
    )
