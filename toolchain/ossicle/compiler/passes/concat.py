"""Spares a concat its copy, or failing that its conversions."""

from dataclasses import replace

from ossicle.compiler.backends import Backend
from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.shape import Concat


def read_concats_in_place(graph: Graph, backend: Backend) -> None:
    """That saves the copy and its buffer, and each part keeps its own scale."""
    for node in list(graph.nodes):
        if not isinstance(node, Conv) or node.depthwise:
            continue
        concat = graph.producer(node.inputs[0])
        if isinstance(concat, Concat) and all(part.constant is None for part in concat.inputs):
            fused = replace(node, inputs=[*concat.inputs, *node.inputs[1:]])
            if backend.accepts(fused):
                graph.replace(node, fused)


def share_concat_scales(graph: Graph) -> None:
    """What only a concat reads is made at the concat's scale, to which it would be rounded anyway."""
    for node in reversed(graph.nodes):
        for part in node.inputs if isinstance(node, Concat) else ():
            while graph.only_reader(part) and (source := graph.producer(part)) and source.inputs:
                if not source.keeps_format:
                    part.range = part.extent.union(node.output.extent)
                    break
                part = source.inputs[0]
