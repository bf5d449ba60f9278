"""Import an int8 .tflite model as a quantised graph that keeps TFLite's arithmetic."""

from collections import Counter
from functools import partial
from pathlib import Path

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.rules import Rule, printable, refuse
from ossicle.compiler.importers.tflite import computed, movement, tables, variables, weighted  # noqa: F401
from ossicle.compiler.importers.tflite.flatfile import FileGraph, FileNode, read_subgraphs
from ossicle.compiler.importers.tflite.translation import RULES, Translation, format_of
from ossicle.compiler.tensor import Tensor
from ossicle.errors import InputError

__all__ = ["RULES", "read_tflite"]


def read_tflite(path: Path) -> Graph:
    subgraphs = read_subgraphs(path)
    main = _without_float_edges(subgraphs[0])
    activations = {tensor.type for node in main.nodes for tensor in node.outputs}
    if "float32" in activations and not activations & {"int8", "uint8", "int16"}:
        raise InputError(
            f"{path} computes in float; convert it with full int8 quantisation, "
            "or give its .onnx with --calibration"
        )
    graph = Translation(subgraphs)
    try:
        inputs = [graph.declare(tensor) for tensor in main.inputs]
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    refusals = []
    for node in main.nodes:
        graph.label = f"{node.operator.lower()}_{node.index}"
        if reason := RULES.apply(node.operator, node, partial(_convert, graph, node)):
            name = printable(node.output.name) if node.outputs else ""
            refusals.append(f"node {node.index} ({printable(node.operator)} {name!r}): {reason}")
            _skip(graph, node)
    refuse(path, refusals)
    outputs = [graph.tensors[tensor] for tensor in main.outputs if tensor in graph.tensors]
    if len(outputs) < len(main.outputs) or not all(tensor.quantisation for tensor in (*inputs, *outputs)):
        raise InputError(f"{path}: every input must be quantised, and every output computed from them")
    return graph.finish(inputs, outputs)


def _convert(graph: Translation, node: FileNode, rule: Rule) -> None:
    results = rule.convert(graph, node)
    if results is not None:
        for declared, result in zip(
            node.outputs, [results] if isinstance(results, Tensor) else results, strict=True
        ):
            graph.bind(declared, result)


def _skip(graph: Translation, node: FileNode) -> None:
    """Stand in for a refused node's outputs, so that later nodes are judged on their own merits."""
    for tensor in node.outputs:
        graph.tensors[tensor] = Tensor(tensor.name, tensor.shape or (1,), format_of(tensor))


def _without_float_edges(main: FileGraph) -> FileGraph:
    """A float input that is only quantised becomes that quantised tensor, and likewise at outputs."""
    reads = Counter(tensor for node in main.nodes for tensor in node.inputs)
    inside, nodes = {}, []
    for node in main.nodes:
        if len(node.inputs) == len(node.outputs) == 1:
            source, result = node.inputs[0], node.output
            if (
                node.operator == "QUANTIZE"
                and source.type == "float32"
                and source in main.inputs
                and reads[source] == 1
            ):
                inside[source] = result
                continue
            if node.operator == "DEQUANTIZE" and result in main.outputs and not reads[result]:
                inside[result] = source
                continue
        nodes.append(node)
    inputs, outputs = (
        [inside.get(tensor, tensor) for tensor in side] for side in (main.inputs, main.outputs)
    )
    return FileGraph(inputs, outputs, nodes)
