"""Proves a memory plan safe by playing it through. It shares no logic with the planner."""

from itertools import combinations
from typing import NamedTuple

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import ALIGNMENT, READ_SLACK, Kernel
from ossicle.compiler.memory_plan import MemoryPlan
from ossicle.compiler.tensor import Tensor
from ossicle.support.errors import CheckError


class _Span(NamedTuple):
    name: str
    start: int
    stop: int

    def overlaps(self, other: _Span) -> bool:
        return max(self.start, other.start) < min(self.stop, other.stop)


def check_plan(graph: Graph, kernels: list[Kernel], plan: MemoryPlan) -> None:
    """Every write destroys the tensors that it touches, and nothing may read a destroyed tensor."""
    spans = {
        tensor: _Span(repr(tensor.name), offset, offset + tensor.nbytes)
        for tensor, offset in plan.tensors.items()
    }
    intact = set(graph.inputs)
    _check_apart([spans[tensor] for tensor in graph.inputs], plan)
    for step, (node, kernel) in enumerate(zip(graph.nodes, kernels, strict=True)):
        operands = [tensor for tensor in node.inputs if tensor.constant is None]
        _check_intact(operands, intact)
        output = spans[node.output]
        if node in plan.views:
            _require(
                output.start - spans[node.inputs[0]].start == kernel.view_offset,
                f"{output.name} is misplaced",
            )
            _check_apart([output], plan)
        else:
            writes = [output]
            for buffer in kernel.scratch:
                start = plan.scratch[step, buffer.name]
                writes.append(_Span(f"scratch {buffer.name} of {node.name!r}", start, start + buffer.nbytes))
            _check_apart(writes, plan)
            margins = _margins(node, kernel, spans)
            for margin in margins:
                _require(
                    margin.start >= 0 and margin.stop <= plan.arena_bytes, f"{margin.name} leaves the arena"
                )
                _check_clear(margin, writes)
            for index, tensor in enumerate(node.inputs):
                if tensor.constant is None:
                    shares_start = index in kernel.in_place and spans[tensor].start == output.start
                    _check_clear(spans[tensor], (writes[1:] if shares_start else writes) + margins)
            intact = {tensor for tensor in intact if not any(map(spans[tensor].overlaps, writes + margins))}
        intact.add(node.output)
    _check_intact(graph.outputs, intact)


def _margins(node: Operator, kernel: Kernel, spans: dict[Tensor, _Span]) -> list[_Span]:
    margins = []
    for index, (before, after) in kernel.margins.items():
        name, start, stop = spans[node.inputs[index]]
        margins += [
            _Span(f"the margin of {name}", start - before, start),
            _Span(f"the margin of {name}", stop, stop + after),
        ]
    return margins


def _check_intact(tensors: list[Tensor], intact: set[Tensor]) -> None:
    for tensor in tensors:
        _require(tensor in intact, f"{tensor.name!r} is overwritten while it is still needed")


def _check_clear(span: _Span, others: list[_Span]) -> None:
    for other in others:
        _require(not span.overlaps(other), f"{span.name} overlaps {other.name}")


def _check_apart(spans: list[_Span], plan: MemoryPlan) -> None:
    for span in spans:
        _require(
            span.start >= 0 and span.stop + READ_SLACK <= plan.arena_bytes, f"{span.name} leaves the arena"
        )
        _require(span.start % ALIGNMENT == 0, f"{span.name} is not aligned")
    for first, second in combinations(spans, 2):
        _check_clear(first, [second])


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise CheckError(f"the memory plan is unsafe: {fault}")
