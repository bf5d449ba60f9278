"""Outputs that have bounds of their own, such as probabilities and masks."""

import itertools

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.formula import TESTS
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.shape import Concat
from ossicle.compiler.operators.softmax import Softmax
from ossicle.compiler.tensor import NumberType, Range, Tensor

# A curve's bounds, and the arguments that bring it within a quarter of a percent of their span.
_CURVES = {"sigmoid": (Range(0, 1), Range(-6, 6)), "tanh": (Range(-1, 1), Range(-3, 3))}
_PAST_THRESHOLD = 2
_WIDEST_CLAMP = 16
"""A wider one only guards against overflow, and says nothing of the values."""


def ranges_to_hold(graph: Graph) -> dict[Tensor, Range]:
    """What tensors must hold whatever calibration saw, so that a detector which never fired still can."""
    ends, held, bounds = set(graph.outputs), dict[Tensor, Range](), _bounds(graph)

    def hold(tensor: Tensor, extent: Range) -> None:
        held[tensor] = extent.union(held.get(tensor, extent))

    for node in reversed(graph.nodes):
        is_end = node.output in ends
        if node.keeps_format or isinstance(node, Concat):
            ends.update(node.inputs if is_end else [])
            for tensor in node.inputs if node.output in held else []:
                hold(tensor, held[node.output])
        elif node.kind in TESTS:
            hold(node.output, Range(0, 1))
            ends.update(node.inputs)
            for value, threshold in itertools.permutations(node.inputs):
                if threshold.constant is not None and threshold.extent.peak <= _WIDEST_CLAMP:
                    hold(value, Range(*(_PAST_THRESHOLD * end for end in threshold.extent)))
        elif is_end and node.output in bounds:
            hold(node.output, bounds[node.output])
            if isinstance(node, Curve | Softmax):
                hold(node.inputs[0], _CURVES["tanh" if node.kind == "Tanh" else "sigmoid"][1])
            elif bounds.keys() >= set(node.inputs):
                ends.update(node.inputs)
    for node in graph.nodes:
        for tensor in node.inputs if node.keeps_format or isinstance(node, Concat) else []:
            if tensor in held:
                hold(node.output, held[tensor])
    return held


def _bounds(graph: Graph) -> dict[Tensor, Range]:
    """Of the tensors that have any, whatever the input."""
    bounds = {tensor: tensor.extent for tensor in graph.constants}
    for node in graph.nodes:
        found = _bound(node, [bounds.get(tensor) for tensor in node.inputs])
        if found and found.peak <= _WIDEST_CLAMP:
            bounds[node.output] = found
    return bounds


def _bound(node: Operator, operands: list[Range | None]) -> Range | None:
    if isinstance(node, Curve):
        return _CURVES[node.function][0] if node.function in _CURVES else None
    if isinstance(node, Softmax) or node.kind in TESTS:
        return Range(0, 1)
    known = [np.array(each) for each in operands if each]
    values = np.array([-np.inf, np.inf])
    if known and len(known) == len(operands):
        if node.keeps_format or isinstance(node, Concat) or (isinstance(node, Pool) and node.mode == "mean"):
            values = np.concatenate(known)
        elif isinstance(node, Conv) and node.is_affine:
            values = np.outer(known[0], node.weight) + node.bias
        elif isinstance(node, Broadcast) and NumberType.INT16 in node.number_types:
            values = node.real(*np.meshgrid(*known))
    values = np.clip(values, *node.clamp) if isinstance(node, Conv | Broadcast) else values
    return Range(float(values.min()), float(values.max()))
