"""Import an int8 .tflite model as a quantised graph that keeps TFLite's arithmetic."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.rules import ImportRule, refuse
from ossicle.compiler.importers.tflite import computed, movement, tables, variables, weighted  # noqa: F401
from ossicle.compiler.importers.tflite.flatfile import FileGraph, FileNode
from ossicle.compiler.importers.tflite.floats import keep_integers, without_float_inputs
from ossicle.compiler.importers.tflite.translation import RULES, TfliteBuilder
from ossicle.compiler.tensor import Tensor
from ossicle.support.errors import InputError

__all__ = ["RULES", "import_int8"]


def import_int8(subgraphs: list[FileGraph], path: Path) -> Graph:
    main = without_float_inputs(subgraphs[0])
    keep_integers(main)
    graph = TfliteBuilder(subgraphs)
    try:
        inputs = [graph.declare(tensor) for tensor in main.inputs]
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    refusals = []
    for node in main.nodes:
        graph.label = f"{node.operator.lower()}_{node.index}"
        if reason := RULES.apply(node.operator, node, partial(_convert, graph, node)):
            refusals.append(f"{node.title}: {reason}")
            _skip(graph, node)
    refuse(path, refusals)
    outputs = [graph.tensors[tensor] for tensor in main.outputs if tensor in graph.tensors]
    if len(outputs) < len(main.outputs) or not all(tensor.quantisation for tensor in (*inputs, *outputs)):
        raise InputError(f"{path}: every input must be quantised, and every output computed from them")
    names = [tensor.label for tensor in main.outputs]
    return graph.finish(inputs, list(map(graph.named, outputs, names, strict=True)))


def _convert(graph: TfliteBuilder, node: FileNode, rule: ImportRule) -> None:
    results = rule.convert(graph, node)
    if results is not None:
        for declared, result in zip(
            node.outputs, [results] if isinstance(results, Tensor) else results, strict=True
        ):
            graph.bind(declared, result)


def _skip(graph: TfliteBuilder, node: FileNode) -> None:
    """Stand in for a refused node's outputs, so that later nodes are judged on their own merits."""
    for tensor in node.outputs:
        with suppress(ValueError):
            graph.declare(tensor)
