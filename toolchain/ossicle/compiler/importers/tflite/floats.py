"""Float tensors at the edges of int8 models, or left by the converter between two conversions."""

from collections import Counter

from ossicle.compiler.importers.tflite.flatfile import FileGraph, FileNode, FileTensor, variable_of

_ONLY_MOVE = {
    *("DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE"),
    *("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK"),
}
_PRODUCTS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM"}


def is_real_valued(graph: FileGraph) -> bool:
    """Whether it computes anything in float, or has int16 activations and not int8 ones."""
    types = {tensor.type for tensor in graph.inputs} | {
        each.type for node in graph.nodes for each in node.outputs
    }
    if types & {"int8", "uint8"}:
        computing = (node for node in graph.nodes if node.operator not in (*_ONLY_MOVE, "READ_VARIABLE"))
        return any(each.type == "float32" for node in computing for each in node.outputs)
    factors = {
        tensor.type for node in graph.nodes if node.operator in _PRODUCTS for tensor in node.inputs[:1]
    }
    return "int16" in factors or "float32" in (factors if "int16" in types else types)


def keep_integers(graph: FileGraph) -> None:
    """Dequantised values stay integers for as long as they are only moved about, or kept in a variable."""
    _follow_moves(graph)
    variables = {
        node.output: variable_of(node)
        for node in graph.nodes
        if node.operator == "VAR_HANDLE" and node.outputs
    }
    accesses = [(node, variables.get(node.inputs[0])) for node in graph.nodes if node.inputs]
    for node, variable in accesses:
        if node.operator == "READ_VARIABLE":
            stored = [
                other.inputs[-1]
                for other, same in accesses
                if other.operator == "ASSIGN_VARIABLE" and same == variable
            ]
            if len(stored) == 1 and stored[0].was_float:
                _give_format(node, stored[0])
    _follow_moves(graph)


def _follow_moves(graph: FileGraph) -> None:
    for node in graph.nodes:
        sources = [tensor for tensor in node.inputs if tensor.type in ("int8", "uint8", "int16")]
        if node.operator in _ONLY_MOVE and len(sources) == 1:
            _give_format(node, sources[0])


def _give_format(node: FileNode, source: FileTensor) -> None:
    for tensor in node.outputs:
        if tensor.type == "float32":
            tensor.type, tensor.was_float = source.type, True
            tensor.scales, tensor.zero_points = source.scales, source.zero_points


def without_float_inputs(graph: FileGraph) -> FileGraph:
    """A float input that is only quantised becomes that quantised tensor."""
    reads = Counter(tensor for node in graph.nodes for tensor in node.inputs)
    edges = {tensor for tensor in graph.inputs if tensor.type == "float32" and reads[tensor] == 1}
    inside: dict[FileTensor, FileTensor] = {}
    nodes = []
    for node in graph.nodes:
        if node.operator == "QUANTIZE" and len(node.outputs) == 1 and edges.intersection(node.inputs):
            inside[node.inputs[0]] = node.output
        else:
            nodes.append(node)
    return FileGraph([inside.get(tensor, tensor) for tensor in graph.inputs], graph.outputs, nodes)
