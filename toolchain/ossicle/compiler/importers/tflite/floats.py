"""Float tensors at the edges of int8 models, or left by the converter between two conversions."""

from collections import Counter

from ossicle.compiler.importers.tflite.flatfile import FileGraph, FileTensor

_ONLY_MOVE = {
    *("DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE"),
    *("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK"),
}


def keep_integers(graph: FileGraph) -> None:
    """Dequantised values stay integers for as long as they are only moved about."""
    for node in graph.nodes:
        sources = [tensor for tensor in node.inputs if tensor.type in ("int8", "uint8", "int16")]
        if node.operator in _ONLY_MOVE and len(sources) == 1:
            for tensor in node.outputs:
                if tensor.type == "float32":
                    tensor.type, tensor.was_float = sources[0].type, True
                    tensor.scales, tensor.zero_points = sources[0].scales, sources[0].zero_points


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
