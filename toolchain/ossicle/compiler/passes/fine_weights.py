"""Gives layers the precision of 16-bit weights."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ossicle.compiler.arithmetic import WEIGHT_LIMIT
from ossicle.compiler.backends import Backend
from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.operators.recurrent import Recurrent
from ossicle.compiler.tensor import UNCLAMPED

FINE_WEIGHTS = " (16-bit weights)"
"""After a layer's name, it asks for this in place of float32."""


def refine_weights(graph: Graph, precise: Collection[str], backend: Backend) -> None:
    for node in list(graph.nodes):
        if node.name + FINE_WEIGHTS not in precise or node.name in precise:
            continue
        if isinstance(node, Conv | Recurrent) and backend.takes_fine_weights:
            node.weight_bits = 16
        elif isinstance(node, Conv):
            _split(graph, node)


def _split(graph: Graph, node: Conv) -> None:
    """One layer has the weights rounded to eight bits and another what that left. Their results are added."""
    peaks = np.abs(node.weight).max(axis=(1, 2, 3), keepdims=True)
    steps = np.maximum(peaks / WEIGHT_LIMIT, np.finfo(np.float32).tiny)
    rounded = np.rint(node.weight / steps) * steps
    parts = {"coarse": (rounded, node.bias), "fine": (node.weight - rounded, np.zeros_like(node.bias))}
    halves = [
        replace(
            node,
            name=f"{node.name}.{label}",
            output=replace(node.output, name=f"{node.output.name}.{label}", means=None),
            inputs=node.inputs[:],
            weight=weight,
            bias=bias,
            clamp=UNCLAMPED,
        )
        for label, (weight, bias) in parts.items()
    ]
    total = Add(name=node.name, inputs=[half.output for half in halves], output=node.output, clamp=node.clamp)
    graph.replace(node, *halves, total)
