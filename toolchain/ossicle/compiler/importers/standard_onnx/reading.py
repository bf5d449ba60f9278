"""Opens an .onnx file and checks that it is whole."""

import copy
import math
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from ossicle.compiler.importers.files import MAX_MODEL_BYTES, read_model_bytes
from ossicle.support.errors import InputError

STANDARD_DOMAINS = ("", "ai.onnx")
_ONNX_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, DecodeError)


def load_onnx(path: Path) -> onnx.ModelProto:
    """A model that passes ONNX's own checks, with any weights that are kept in a file beside it."""
    try:
        model = onnx.load_from_string(read_model_bytes(path))
        if 4 * sum(math.prod(tensor.dims) for tensor in model.graph.initializer) > MAX_MODEL_BYTES:
            raise InputError(f"{path} has more than the limit of {MAX_MODEL_BYTES // 2**20} MiB of weights")
        onnx.load_external_data_for_model(model, str(path.parent))
        _tidy(model)
        onnx.checker.check_model(model)
        if any(isinstance(name, bytes) for node in model.graph.node for name in (node.name, *node.input)):
            raise ValueError("a name in it is not UTF-8")
    except (*_ONNX_ERRORS, ValueError, OSError) as error:
        raise InputError(f"{path} is not a whole, valid ONNX model: {first_line(error)}") from error
    return model


def _tidy(model: onnx.ModelProto) -> None:
    """Tools write files that onnxruntime runs but the checker refuses."""
    graph = model.graph
    model.ir_version, graph.name = min(model.ir_version, onnx.IR_VERSION), graph.name or "graph"
    for declared in graph.output:
        if declared.type.WhichOneof("value") in (None, "tensor_type"):
            declared.type.tensor_type.elem_type = (
                declared.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
            )
            declared.type.tensor_type.shape.SetInParent()
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        index: {makers[name] for name in names_read(node) if name in makers}
        for index, node in enumerate(graph.node)
    }
    if any(other > index for index, others in needs.items() for other in others):
        nodes = [copy.copy(graph.node[index]) for index in TopologicalSorter(needs).static_order()]
        del graph.node[:]
        graph.node.extend(nodes)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """By it, or by any subgraph of its own."""
    yield from node.input
    for body in (each.g for each in node.attribute if each.HasField("g")):
        yield from (declared.name for declared in body.output)
        for inner in body.node:
            yield from names_read(inner)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def opset_of(model: onnx.ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), default=0)


def attributes_of(proto: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {item.name: plain(onnx.helper.get_attribute_value(item)) for item in proto.attribute}
