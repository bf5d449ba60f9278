"""Moves PReLU and leaky ReLU into the convolutions that feed them."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Prelu
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.tensor import UNCLAMPED, Array, NumberType


def fold_leaks(graph: Graph) -> None:
    """Once number types are planned. It saves a pass over the values, and a rounding."""
    for layer, leak, slopes in list(_leaks(graph)):
        if layer.output.number_type is leak.output.number_type is NumberType.INT16:
            graph.replace(
                layer, replace(layer, output=leak.output, slopes=np.resize(slopes, len(layer.weight)))
            )
            graph.replace(leak)


def with_their_leaks(graph: Graph, names: Collection[str]) -> set[str]:
    """A folded leak goes by its convolution's name, so to ask for one in float32 is to ask for both."""
    return {*names, *(leak.name for layer, leak, _ in _leaks(graph) if layer.name in names)}


def _leaks(graph: Graph) -> Iterator[tuple[Conv, Operator, Array]]:
    for node in graph.nodes:
        if (slopes := _slopes(node)) is None:
            continue
        layer = graph.producer(node.inputs[0])
        if (
            isinstance(layer, Conv)
            and graph.only_reader(layer.output) is node
            and layer.clamp == UNCLAMPED
            and len(layer.weight) % len(slopes) == 0
        ):
            yield layer, node, slopes


def _slopes(node: Operator) -> Array | None:
    """What it multiplies negative values by: one number, or one for each channel."""
    if isinstance(node, Curve) and node.function == "leaky_relu":
        return -node.real(np.full(1, -1, np.float32))
    if not isinstance(node, Prelu) or node.clamp != UNCLAMPED or node.inputs[0].size != node.output.size:
        return None
    slopes = node.inputs[1]
    return slopes.constant.ravel() if slopes.constant is not None and slopes.positions == 1 else None
