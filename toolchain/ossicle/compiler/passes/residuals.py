"""Gives the tensors round a residual sum one scale."""

from functools import reduce

from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.tensor import Range, Tensor

_WIDEST_PEAK_RATIO = 4
"""A tensor that other layers read gives up at most two bits."""
_MASK_RATIO = 256
"""A term so much larger than the other is a mask, and says nothing of the digits that count."""


def share_residual_scales(graph: Graph) -> None:
    """An Add with one scale throughout needs no multiply: one saturating instruction adds two values."""
    groups: dict[Tensor, set[Tensor]] = {}
    addends: set[Tensor] = set()
    for node in graph.nodes:
        if not isinstance(node, Add) or node.subtract:
            continue
        # What only the sum reads needs no finer steps than the sum has, however faint it is.
        addends.update(tensor for tensor in node.inputs if graph.only_reader(tensor) is node)
        group = set().union(*(groups.get(tensor, {tensor}) for tensor in (*node.inputs, node.output)))
        peak = max(tensor.extent.peak for tensor in group)
        if peak > _MASK_RATIO * min(tensor.extent.peak for tensor in group):
            continue
        if all(peak <= _WIDEST_PEAK_RATIO * tensor.extent.peak for tensor in group - addends):
            groups |= dict.fromkeys(group, group)
    shared = {
        tensor: reduce(Range.union, (member.extent for member in group)) for tensor, group in groups.items()
    }
    for tensor, extent in shared.items():
        tensor.range = extent
