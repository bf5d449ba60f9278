"""Folds normalisations, biases and clamps into the layers that feed them."""

from collections import Counter

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.tensor import Tensor


def fold_affine_steps(graph: Graph) -> None:
    reads = Counter([*graph.outputs, *(tensor for node in graph.nodes for tensor in node.inputs)])
    producers: dict[Tensor, Operator] = {}
    for node in graph.nodes:
        before = producers.get(node.inputs[0])
        if before and reads[before.output] == 1 and isinstance(node, Conv) and _absorb(before, node):
            before.output = node.output
            producers[node.output] = producers.pop(node.inputs[0])
        else:
            producers[node.output] = node
    kept = set(producers.values())
    graph.nodes = [node for node in graph.nodes if node in kept]


def _absorb(before: Operator, step: Conv) -> bool:
    """Have `before` do the work of a step that scales, offsets and clamps each channel, if it can."""
    is_affine = (
        step.depthwise
        and step.weight.size == step.input_channels
        and step.output.shape == before.output.shape
    )
    if not is_affine or any(step.padding) or not isinstance(before, Conv | Broadcast | Pool):
        return False
    if before.clamp != (-np.inf, np.inf):
        return False
    if isinstance(before, Conv):
        before.weight, before.bias = (
            before.weight * step.weight,
            before.bias * step.weight.ravel() + step.bias,
        )
    elif (step.weight != 1).any() or step.bias.any():
        return False
    before.clamp = step.clamp
    return True
