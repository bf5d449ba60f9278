"""Chooses which activations have eight bits, for kernels that multiply 16-bit halves.

Each reader must widen an int8 tensor again, so one is worth having only where the arena is fullest. An
8-bit value in an int16's place saves a little time, since stacked weights need no sum of the inputs.
That and a little more is spent on RAM: placement makes fewer copies or, failing all else, recurrent
layers take fewer positions at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.operators.recurrent import Recurrent
from ossicle.compiler.operators.selective_scan import SelectiveScan
from ossicle.compiler.tensor import NumberType, Tensor

FEW_POSITIONS = 3
"""Past this, tiles widen their weights once for many inputs, and run as fast on any int16."""
LARGEST_GATE_TERM = 24.0
"""Input times weight. Past this, a step of their 8-bit product is too coarse for a gate's argument."""
MOST_ROUNDS = 8
NEARLY_FULLEST = 0.9
WORTHWHILE_SHARE = 0.98


@dataclass(frozen=True)
class Trial:
    """What the graph takes with its types as they stand."""

    usage: dict[str, int]
    """Bytes of the arena in use while each node runs, by the name of its output."""
    makes_copies: bool

    @property
    def peak(self) -> int:
        return max(self.usage.values(), default=0)


def plan_eight_bits(graph: Graph, compile_copy: Callable[[Graph], Trial], makes_copies: bool) -> None:
    """`makes_copies` is whether the real target gives the graph, as it stands, any code in fast memory."""
    first = compile_copy(graph)
    has_shrunk = _shrink_fullest_steps(graph, first, compile_copy)
    for node in graph.nodes:
        if isinstance(node, Recurrent) and not (has_shrunk or makes_copies):
            node.scratch_bytes //= 2
        # A sum shares its scale with its terms, and a scan's gated output is mostly far below its peak.
        can_narrow = node.honours_spare_bits and not isinstance(node, Add | SelectiveScan)
        if can_narrow and node.output.number_type is NumberType.INT16:
            node.output.narrow = _only_feeds_products(graph, node.output)


def quickened_macs(graph: Graph) -> int:
    """Those that were planned to have 8-bit inputs for speed, in a quantised graph."""
    formats = {node: node.inputs[0].quantisation for node in graph.nodes if node.inputs}
    return sum(_input_macs(node) for node, source in formats.items() if source and source.spare_bits == 8)


def _input_macs(node: Operator) -> int:
    """Of the products on a layer's input that 8-bit values would speed up."""
    if node.output.positions > FEW_POSITIONS or len(node.inputs) != 1:
        return 0
    if isinstance(node, Recurrent):
        return node.output.positions * node.weight_ih.size // node.every
    return node.macs if isinstance(node, Conv) and not node.depthwise else 0


def _shrink_fullest_steps(graph: Graph, first: Trial, compile_copy: Callable[[Graph], Trial]) -> bool:
    """Round by round, what is live at the fullest steps becomes int8. Fruitless rounds are undone."""
    spans = {group: _lifetime(graph, group) for group in _int8_groups(graph)}
    best, latest, on_trial = first, first, list[Tensor]()
    for _ in range(MOST_ROUNDS):
        sizes = (latest.usage[node.output.name] for node in graph.nodes)
        fullest = {step for step, size in enumerate(sizes) if size >= NEARLY_FULLEST * latest.peak}
        chosen = [group for group, span in spans.items() if fullest.intersection(span)]
        if not chosen:
            break
        for group in chosen:
            del spans[group]
            on_trial += group
            for tensor in group:
                tensor.number_type = NumberType.INT8
        latest = compile_copy(graph)
        if latest.peak < WORTHWHILE_SHARE * best.peak:
            best, on_trial = latest, []
    for tensor in on_trial:
        tensor.number_type = NumberType.INT16
    return best is not first


def _int8_groups(graph: Graph) -> list[frozenset[Tensor]]:
    """Sets of tensors that can become int8 together with no conversion added."""
    groups = {node.output: frozenset([node.output]) for node in graph.nodes}
    barred = {*graph.inputs, *graph.outputs}
    for node in graph.nodes:
        operands = [tensor for tensor in node.inputs if tensor.constant is None]
        is_float = node.output.number_type is NumberType.FLOAT32
        if is_float or (not node.keeps_format and NumberType.INT8 not in node.number_types):
            barred.add(node.output)
        if node.input_format or node.state_owner is not node:
            barred.update(operands)
        # A convolution's inputs share its weights' steps, which would be too coarse for the finer type.
        alike = operands if node.mixes_types else [*operands, node.output]
        joined = frozenset[Tensor]().union(*(groups.get(tensor, [tensor]) for tensor in alike))
        groups |= dict.fromkeys(joined, joined)
    return [group for group in dict.fromkeys(groups.values()) if not group & barred]


def _lifetime(graph: Graph, group: frozenset[Tensor]) -> range:
    steps = [step for step, node in enumerate(graph.nodes) if group.intersection([node.output, *node.inputs])]
    return range(steps[0], steps[-1] + 1)


def _only_feeds_products(graph: Graph, tensor: Tensor) -> bool:
    def gains(reader: Operator) -> bool:
        if reader.keeps_format:
            return _only_feeds_products(graph, reader.output)
        if (
            isinstance(reader, Recurrent)
            and tensor.extent.peak * np.abs(reader.weight_ih).max() > LARGEST_GATE_TERM
        ):
            return False
        return _input_macs(reader) > 0

    readers = graph.readers(tensor)
    return bool(readers) and tensor not in graph.outputs and all(map(gains, readers))
