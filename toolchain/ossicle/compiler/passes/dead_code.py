"""Drops what no output depends on."""

from ossicle.compiler.graph import Graph


def remove_dead_nodes(graph: Graph) -> None:
    needed = {*graph.outputs, *(node.output for node in graph.nodes if node.state_owner is not node)}
    for node in reversed(graph.nodes):
        if node.output in needed:
            needed.update(node.inputs)
    graph.nodes = [node for node in graph.nodes if node.output in needed]
