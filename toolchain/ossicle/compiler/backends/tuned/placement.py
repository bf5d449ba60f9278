"""Chooses the code and the constants that get a copy in tightly coupled memory.

Whatever stays in flash is fetched again each hop, since other work evicts it from the caches. A copy saves
those stalls and costs RAM, so the best savings a byte go first, until little is left to save.
"""

import re
from dataclasses import dataclass, field

from ossicle.compiler.backends import Memories
from ossicle.compiler.backends.tuned.routines import BYTES_PER_INSTRUCTION, CACHED_BYTES
from ossicle.compiler.graph import Graph
from ossicle.compiler.kernel import Constant, Function, Kernel, aligned
from ossicle.compiler.memory_plan import plan_memory

STALL_CYCLES_A_BYTE = 0.6
CYCLES_A_MAC = 0.7
TOLERATED_STALL_SHARE = 0.02

# The size of C is a guess until it is compiled, so only this share of ITCM is counted on.
SAFE_ITCM_SHARE = 0.75
BYTES_A_STATEMENT = 28
BYTES_A_STAGING = 250

_FAST = "OSSICLE_FAST_CODE "


@dataclass
class _Item:
    """Some layers' code, or equal constants, which would share one copy."""

    size: int
    fetches: int = 0
    kernels: list[Kernel] = field(default_factory=list)
    constants: list[Constant] = field(default_factory=list)

    @property
    def stall(self) -> float:
        return STALL_CYCLES_A_BYTE * self.size * self.fetches


def place(graph: Graph, kernels: list[Kernel], memories: Memories) -> None:
    plan = plan_memory(graph, kernels)
    running = [kernel for node, kernel in zip(graph.nodes, kernels, strict=True) if node not in plan.views]
    state = {buffer for kernel in running for buffer in kernel.state}
    data_room = memories.dtcm_bytes - plan.arena_bytes - sum(aligned(buffer.nbytes) for buffer in state)
    code_room = int(memories.itcm_bytes * SAFE_ITCM_SHARE)

    items = [*_code_items(running), *_constant_items(running)]
    excess = sum(item.stall for item in items) - TOLERATED_STALL_SHARE * CYCLES_A_MAC * graph.macs
    for item in sorted(items, key=lambda item: -item.fetches):
        if excess <= 0 or not item.fetches:
            break
        if item.kernels and item.size <= code_room:
            code_room -= item.size
        elif item.constants and item.size <= data_room:
            data_room -= item.size
        else:
            continue
        excess -= item.stall
        for kernel in item.kernels:
            kernel.fast_code = True
        for constant in item.constants:
            constant.in_ram = True

    fast = {function.name for kernel in kernels if kernel.fast_code for function in kernel.functions}
    for kernel in kernels:
        kernel.functions = [
            each if each.name in fast else Function(each.name, each.source.replace(_FAST, ""))
            for each in kernel.functions
        ]


def _code_items(kernels: list[Kernel]) -> list[_Item]:
    """A layer moves with its routines, because a call between ITCM and flash needs a veneer."""
    items = []
    counted: set[str] = set()
    for kernel in kernels:
        own = [function for function in kernel.functions if function.name not in counted]
        counted.update(function.name for function in own)
        size = sum(_code_bytes(source) for source in (kernel.body, *(function.source for function in own)))
        items.append(_Item(size, fetches=1, kernels=[kernel]))
    return items


def _code_bytes(source: str) -> int:
    instructions = source.count('\\n"')
    inlined = BYTES_A_STAGING * len(re.findall(r"ossicle_(?:stage|widen)_", source))
    return int(BYTES_PER_INSTRUCTION * instructions) or BYTES_A_STATEMENT * source.count(";") + inlined


def _constant_items(kernels: list[Kernel]) -> list[_Item]:
    items: dict[bytes, _Item] = {}
    for constant in (constant for kernel in kernels for constant in kernel.constants):
        item = items.setdefault(constant.values.tobytes(), _Item(aligned(constant.ram_buffer.nbytes)))
        item.fetches += constant.reads if item.size > CACHED_BYTES else min(constant.reads, 1)
        item.constants.append(constant)
    return list(items.values())
