"""Chooses the tensors that stay float32."""

from collections.abc import Collection

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.floats import runs_in_float
from ossicle.compiler.operators.formula import Formula
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.recurrent import Recurrent
from ossicle.compiler.operators.shape import Concat
from ossicle.compiler.operators.softmax import MAX_CLASSES, Softmax
from ossicle.compiler.tensor import NumberType, Tensor

WIDE_INPUTS = "the inputs (int32)"
"""Among the precise names, it has the caller give 32 bits, which the layers read as float32."""

_SPANNING = ("power", "steps")
"""Curves whose results span more than 16 bits."""
_LARGEST_GATE_TERM = 2000
"""Input times weight. Past this, a gate's sum would have too few fraction bits."""
_LARGEST_SCORE = 500
"""Of a softmax. More than this is a mask, beside which the scores would have no bits left."""
_AS_INFINITY = 1e9
"""What exporters fill masked places with."""


def plan_floats(graph: Graph, precise: Collection[str] = ()) -> None:
    """The layers named `precise`, those that the importer chose, those with no integer form, and the cheap
    arithmetic next to the latter.

    What a root or a logarithm reads is often a sum of squares, which has twice the digits of its terms.
    """
    for tensor in graph.inputs if WIDE_INPUTS in precise else ():
        tensor.number_type = NumberType.FLOAT32
    floats = {tensor for tensor in graph.tensors if tensor.number_type is NumberType.FLOAT32}
    steep: set[Tensor] = set()
    for node in reversed(graph.nodes):
        feeds_steep = node.output in steep and _is_cheap(node)
        if feeds_steep or _has_no_integer_form(node):
            floats.add(node.output)
            if (feeds_steep and node.kind != "Mul") or node.kind in ("Power", "Log", "Softmax"):
                steep.update(node.inputs)
    spanning: set[Tensor] = set()
    for node in graph.nodes:
        reads_spanning = not spanning.isdisjoint(node.inputs)
        if node.keeps_format:
            is_float = node.inputs[0] in floats
        elif node.state_owner is not node:
            is_float = node.state_owner.output in floats
        else:
            joins_floats = isinstance(node, Concat) and floats.issuperset(node.inputs)
            is_wanted = node.output in floats or node.name in precise or joins_floats
            is_float = runs_in_float(node) and (is_wanted or (reads_spanning and _is_cheap(node)))
        (floats.add if is_float else floats.discard)(node.output)
        is_spanning = isinstance(node, Formula) or (isinstance(node, Curve) and node.function in _SPANNING)
        if is_spanning or (reads_spanning and node.keeps_format):
            spanning.add(node.output)
        node.output.number_type = NumberType.FLOAT32 if is_float else NumberType.INT16


def _has_no_integer_form(node: Operator) -> bool:
    if isinstance(node, Recurrent):
        largest = node.inputs[0].extent.peak * float(np.abs(node.weight_ih).max())
        return bool(largest * 2 ** node.spare_input_bits() > _LARGEST_GATE_TERM)
    if (_is_cheap(node) or isinstance(node, Curve)) and any(
        each.extent.peak >= _AS_INFINITY for each in node.inputs
    ):
        return True
    if isinstance(node, Softmax):
        return node.inputs[0].extent.peak > _LARGEST_SCORE or node.output.channels > MAX_CLASSES
    return NumberType.INT16 not in node.number_types or (isinstance(node, Curve) and not node.fits_table)


def _is_cheap(node: Operator) -> bool:
    is_line = isinstance(node, Conv) and node.is_affine
    return is_line or node.keeps_format or isinstance(node, Broadcast | Pool | Concat)
