"""Keeps counters, running sums and slow averages in float32.

In 16 bits they would stop at the edge of their calibrated range, or once their steps round to nothing.
"""

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.elementwise import Add, Extremum, Mul
from ossicle.compiler.operators.formula import Formula
from ossicle.compiler.operators.state import WriteState
from ossicle.compiler.passes.patterns.elements import only_moves
from ossicle.compiler.tensor import NumberType, Tensor


def keep_totals_in_float(graph: Graph) -> None:
    """So is the arithmetic that reads them, as far as the product that brings them back to size."""
    for writer in graph.nodes:
        if not isinstance(writer, WriteState):
            continue
        stored = writer.reader.output
        carried, changed, readers = {stored}, set[Tensor](), [stored]
        for node in graph.nodes:
            if not carried.isdisjoint(node.inputs) and (_passes_on(node) or isinstance(node, Mul)):
                readers.append(node.output)
                if _passes_on(node):
                    carried.add(node.output)
                if not only_moves(node) or not changed.isdisjoint(node.inputs):
                    changed.add(node.output)
        if stored.is_whole or writer.inputs[0] in carried & changed:
            for tensor in readers:
                tensor.number_type = NumberType.FLOAT32


def _passes_on(node: Operator) -> bool:
    """Whether its output grows as an input does."""
    if isinstance(node, Mul):
        return any(tensor.constant is not None for tensor in node.inputs)
    if isinstance(node, Curve):
        return not node.fits_table
    return (
        only_moves(node)
        or isinstance(node, Add | Extremum | Formula)
        or (isinstance(node, Conv) and node.is_affine)
    )
