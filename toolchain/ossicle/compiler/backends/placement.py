"""Chooses the code and the constants that get a copy in the target's fast memories.

Whatever stays in flash is fetched again each hop, since other work evicts it from the caches. A copy saves
those stalls and costs RAM, so the best savings a byte go first, until little is left to save.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Constant, Kernel, aligned
from ossicle.compiler.memory_plan import plan_memory
from ossicle.compiler.optimise import Optimise
from ossicle.compiler.target import Role, Target

CYCLES_A_MAC = 0.7
TOLERATED_STALL_SHARES = {Optimise.SPEED: 0.005, Optimise.BALANCED: 0.02, Optimise.SIZE: 0.1}

# Routines in assembly and the tuned convolutions state their size. Other C gets an allowance, and since
# compilers and their flags differ, only a share of the fast code memory is counted on.
BYTES_AN_OPERAND = 32
BYTES_A_HELPER = 160
SAFE_CODE_SHARE = 0.75

_FAST = "OSSICLE_FAST_CODE "


@dataclass
class _Item:
    """Some layers' code, or equal constants, which would share one copy."""

    size: int
    fetches: int = 0
    kernels: list[Kernel] = field(default_factory=list)
    constants: list[Constant] = field(default_factory=list)


def place(
    graph: Graph,
    kernels: list[Kernel],
    target: Target,
    optimise: Optimise,
    spare_cycles: float = 0,
    allowance: float = math.inf,
) -> None:
    """`spare_cycles` a hop may go on stalls, beyond the usual share.

    Copies that save only one fetch a hop take at most `allowance` bytes together.
    """
    plan = plan_memory(graph, kernels)
    running = {
        node: kernel for node, kernel in zip(graph.nodes, kernels, strict=True) if node not in plan.views
    }
    state = {buffer for kernel in running.values() for buffer in kernel.state}
    data_room = target.room(Role.FAST_DATA) - plan.arena_bytes - sum(aligned(each.nbytes) for each in state)
    code_room = int(target.room(Role.FAST_CODE) * SAFE_CODE_SHARE)

    items = [*_code_items(running), *_constant_items(running.values(), kept_in_cache(target))]
    stall = target.flash.stall_cycles_a_byte
    excess = stall * sum(item.size * item.fetches for item in items)
    excess -= spare_cycles + TOLERATED_STALL_SHARES[optimise] * CYCLES_A_MAC * graph.macs
    for item in sorted(items, key=lambda item: -item.fetches):
        if excess <= 0 or not item.fetches:
            break
        if item.fetches == 1 and item.size > allowance:
            continue
        if item.kernels and item.size <= code_room:
            code_room -= item.size
        elif item.constants and item.size <= data_room:
            data_room -= item.size
        else:
            continue
        allowance -= item.size * (item.fetches == 1)
        excess -= stall * item.size * item.fetches
        for kernel in item.kernels:
            kernel.fast_code = True
        for constant in item.constants:
            constant.in_ram = True

    fast = {function.name for kernel in kernels if kernel.fast_code for function in kernel.functions}
    for kernel in kernels:
        kernel.functions = [
            each if each.name in fast else replace(each, source=each.source.replace(_FAST, ""))
            for each in kernel.functions
        ]


def kept_in_cache(target: Target) -> int:
    """The most bytes of one layer's weights that the data cache can hope to keep."""
    return target.core.data_cache_bytes * 3 // 4


def _code_items(kernels: dict[Operator, Kernel]) -> list[_Item]:
    """A layer moves with its routines, because a call between fast memory and flash needs a veneer."""
    items: dict[object, _Item] = {}
    counted: set[str] = set()
    for node, kernel in kernels.items():
        own = {
            each.name: each.code_bytes or BYTES_A_HELPER
            for each in kernel.functions
            if each.name not in counted
        }
        counted.update(own)
        operands = len([*node.inputs, node.output, *kernel.constants, *kernel.scratch, *kernel.state])
        body = _Item(kernel.code_bytes or BYTES_AN_OPERAND * operands, fetches=1)
        item = items.setdefault(kernel.body if kernel.is_worth_sharing else kernel, body)
        item.size += sum(own.values())
        item.kernels.append(kernel)
    return list(items.values())


def _constant_items(kernels: Iterable[Kernel], cached_bytes: int) -> list[_Item]:
    items: dict[bytes, _Item] = {}
    for constant in (constant for kernel in kernels for constant in kernel.constants):
        item = items.setdefault(constant.values.tobytes(), _Item(aligned(constant.values.nbytes)))
        item.fetches += constant.reads if item.size > cached_bytes else min(constant.reads, 1)
        item.constants.append(constant)
    return list(items.values())
