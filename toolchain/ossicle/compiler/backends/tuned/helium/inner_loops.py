"""Fused operators' inner loops with Helium. Tail predication takes care of a last, partial vector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ossicle.compiler.backends.tuned.helium.vectors import LANES, VectorListing
from ossicle.compiler.kernel import aligned
from ossicle.compiler.operators.curves import ARGUMENT_BITS, CURVE_BITS, GATE_BITS
from ossicle.compiler.operators.elementwise import Add, Elementwise
from ossicle.compiler.operators.recurrent import CELL_BITS, INFLOW_SPARE_BITS

_FRAME_BYTES = 40


def _with_arguments(count: int) -> VectorListing:
    """Argument n is then in register n."""
    return VectorListing(
        f"ldr r{index}, [sp, #{_FRAME_BYTES + 4 * (index - 4)}]" for index in range(4, count)
    )


@contextmanager
def _for_lanes(code: VectorListing, count: int, bits: int) -> Iterator[None]:
    code += [f"movw lr, #{count & 0xFFFF}", f"movt lr, #{count >> 16}", f"dlstp.{bits} lr, lr", "1:"]
    yield
    code.append("letp lr, 1b")


@contextmanager
def _for_units(
    code: VectorListing,
    units: int,
    arrays: list[tuple[Sequence[str], int]],
    rows: Sequence[int],
    pushed: int = 0,
) -> Iterator[None]:
    """With `rows`, for each position until r0 is at argument 6. An array has pointers, and bytes a unit."""
    code += ["2:"] if rows else []
    with _for_lanes(code, units, 32):
        yield
    if rows:
        for (pointers, size), row in zip(arrays, rows, strict=True):
            for pointer in pointers:
                code.add(pointer, pointer, row - size * aligned(units, LANES))
        code += [f"ldr lr, [sp, #{_FRAME_BYTES + pushed + 8}]", "cmp r0, lr", "bne 2b"]


def _saturated(vector: str, right: int, bits: int, signed: bool = True) -> list[str]:
    """Shift right, then saturate to so many bits."""
    return [
        f"{'vqshl' if signed else 'vqshlu'}.s32 {vector}, {vector}, #{32 - right - bits}",
        f"vshr.{'s' if signed else 'u'}32 {vector}, {vector}, #{32 - bits}",
    ]


def _total(fresh: str, recalled: str) -> list[str]:
    """Leaves a gate's argument in q0."""
    return [f"vldrw.s32 q0, [{fresh}], #16", f"vldrw.s32 q1, [{recalled}], #16", "vadd.i32 q0, q0, q1"]


def gru_lanes(units: int, bits: int, rows: Sequence[int]) -> list[str]:
    """portable/gru.c.j2."""
    code = _with_arguments(6)
    hidden, result, gates, candidates = "r2", "r3", "r4", "r5"
    reset, update, candidate = ("r0", "r1"), ("r6", "r7"), ("r8", "r9")
    for gate, pointers in ((1, update), (2, candidate)):
        for pointer, first in zip(pointers, reset, strict=True):
            code.add(pointer, first, 4 * gate * units)

    def gate_into_q1(fresh: str, recalled: str) -> list[str]:
        return [
            *_total(fresh, recalled),
            *_saturated("q0", bits - GATE_BITS, 10),
            f"vldrh.u32 q1, [{gates}, q0, uxtw #1]",
        ]

    sums = [(pointers, 4) for pointers in zip(reset, update, candidate, strict=True)]
    with _for_units(code, units, [*sums, ([hidden], 2), ([result], 2)], rows):
        code += gate_into_q1(*reset)
        code += ["vshl.i32 q1, q1, #16", f"vldrw.s32 q0, [{candidate[1]}], #16", "vmulh.s32 q0, q0, q1"]
        code += [f"vldrw.s32 q1, [{candidate[0]}], #16", "vadd.i32 q0, q0, q1"]
        # The saturated argument's top byte picks a segment, and the bits below it a place within.
        code += [f"vqshl.s32 q0, q0, #{29 - bits}", "vshr.s32 q1, q0, #24"]
        code += [f"vldrw.u32 q2, [{candidates}, q1, uxtw #2]", "vshl.i32 q0, q0, #8"]
        code += [f"vshr.u32 q0, q0, #{37 - bits}"]
        code += [f"vshl.i32 q0, q0, #{ARGUMENT_BITS - bits}"] if bits < ARGUMENT_BITS else []
        code += ["vmullb.s16 q0, q0, q2", "vadd.i32 q2, q2, q0"]
        code += gate_into_q1(*update)
        code += [f"vldrh.s32 q0, [{hidden}]", "vshr.s32 q3, q2, #16", "vsub.i32 q0, q0, q3"]
        code += ["vmul.i32 q0, q0, q1", "vadd.i32 q2, q2, q0", "vadd.i32 q2, q2, q0", "vshr.u32 q2, q2, #16"]
        code += [f"vstrh.32 q2, [{pointer}], #8" for pointer in (hidden, result)]
    return code


def lstm_lanes(units: int, bits: int, rows: Sequence[int]) -> list[str]:
    """portable/lstm.c.j2."""
    code = _with_arguments(6)
    hidden, result, cells, starts, ends = "r2", "r3", "r4", "r5", "r12"
    admit, keep, candidate, show = gates = ("r0", "r1"), ("r6", "r7"), ("r8", "r9"), ("r10", "r11")
    for gate, pointers in enumerate(gates):
        for pointer, first in zip(pointers, admit, strict=True):
            code.add(pointer, first, 4 * gate * units)
    code.add(ends, starts, 4)

    def sigmoid(fraction_bits: int) -> list[str]:
        """Of q0, in place. It spoils q1, q2 and q4."""
        unused = 36 - min(fraction_bits, ARGUMENT_BITS)
        return [
            *(f"vqshl.s32 q0, q0, #{27 - fraction_bits}", "vshr.s32 q1, q0, #23", "vshl.i32 q0, q0, #9"),
            *(f"vshr.u32 q0, q0, #{unused}", f"vshl.i32 q0, q0, #{unused}"),
            *(f"vldrw.u32 q2, [{starts}, q1, uxtw #2]", f"vldrw.u32 q4, [{ends}, q1, uxtw #2]"),
            *("vsub.i32 q4, q4, q2", "vmulh.u32 q0, q0, q4", "vadd.i32 q0, q0, q2"),
        ]

    def tanh(fraction_bits: int) -> list[str]:
        one = f"vmov.i32 q1, #{2**CURVE_BITS}"
        return [*sigmoid(fraction_bits - 1), "vadd.i32 q0, q0, q0", one, "vsub.i32 q0, q0, q1"]

    code.append("vpush {d8-d9}")
    sums = [(pointers, 4) for pointers in zip(*gates, strict=True)]
    with _for_units(code, units, [*sums, ([hidden], 2), ([result], 2), ([cells], 4)], rows, pushed=16):
        code += [*_total(*candidate), *tanh(bits), "vmov q3, q0", *_total(*admit), *sigmoid(bits)]
        code += ["vrmulh.s32 q0, q0, q3", f"vshl.i32 q3, q3, #{32 - INFLOW_SPARE_BITS}"]
        code += [f"vshr.u32 q3, q3, #{32 - INFLOW_SPARE_BITS}", "vadd.i32 q3, q3, q0"]
        # The product with the cell has 64 bits. The inflow joins those just under the ones that are kept.
        code += [*_total(*keep), *sigmoid(bits), f"vldrw.s32 q1, [{cells}]", "vmul.i32 q2, q0, q1"]
        code += [
            "vmulh.s32 q0, q0, q1",
            f"vshl.i32 q0, q0, #{32 - CURVE_BITS}",
            f"vsri.32 q0, q2, #{CURVE_BITS}",
        ]
        code += [f"vshl.i32 q2, q2, #{32 - CURVE_BITS}", f"vshr.u32 q2, q2, #{32 - INFLOW_SPARE_BITS}"]
        code += ["vadd.i32 q2, q2, q3", f"vshr.s32 q2, q2, #{INFLOW_SPARE_BITS}", "vadd.i32 q0, q0, q2"]
        code += [*_saturated("q0", 0, 31), f"vstrw.32 q0, [{cells}], #16", *tanh(CELL_BITS), "vmov q3, q0"]
        code += [*_total(*show), *sigmoid(bits), "vrmulh.s32 q0, q0, q3", "vrshr.s32 q0, q0, #13"]
        code += [*_saturated("q0", 0, 16), *(f"vstrh.32 q0, [{pointer}], #8" for pointer in (hidden, result))]
    return [*code, "vpop {d8-d9}"]


def scan_lanes(channels: int, states: int) -> list[str]:
    """portable/scan_states.c.j2, for whole vectors of states."""
    code = _with_arguments(5)
    memories, rates, lanes, couplings, decays = "r0", "r1", "r2", "r3", "r4"
    decay, coupling, recalled = "r5", "r7", "r6"
    code += ["vpush {d8-d9}", f"mov {recalled}, #0", f"vidup.u32 q4, {recalled}, #8"]
    code += [f"movw lr, #{channels & 0xFFFF}", f"movt lr, #{channels >> 16}", "1:"]
    code += [f"ldrd {recalled}, {decay}, [{lanes}]", f"add {decay}, {decays}, {decay}, lsl #2"]
    code.append(f"vdup.32 q3, {recalled}")
    for first in range(0, states, LANES):
        code += [f"vldrh.u32 q0, [{rates}], #8", f"vldrw.u32 q1, [{decay}, q0, uxtw #2]"]
        code += [f"vldrw.s32 q0, [{memories}]", "vrmulh.s32 q0, q0, q1"]
        code.add(coupling, couplings, 8 * first)
        code += [f"vldrw.u32 q1, [{coupling}, q4]", "vrmulh.s32 q1, q1, q3", "vadd.i32 q0, q0, q1"]
        code += ["vqadd.s32 q0, q0, q0", f"vstrw.32 q0, [{memories}], #16", f"add {coupling}, {coupling}, #4"]
        code += [f"vldrw.u32 q1, [{coupling}, q4]", "vrmulh.s32 q0, q0, q1"]
        code.append(f"{'vaddva' if first else 'vaddv'}.s32 {recalled}, q0")
    return [*code, f"str {recalled}, [{lanes}], #8", "le lr, 1b", "vpop {d8-d9}"]


def elementwise_lanes(node: Elementwise) -> list[str]:
    """portable/elementwise_pairs.c.j2."""
    operands, count = len(node.inputs), node.output.size // 2 * 2
    if node.is_plain_sum:
        code = VectorListing()
        with _for_lanes(code, count, 16):
            code += ["vldrh.s16 q0, [r0], #16", "vldrh.s16 q1, [r1], #16", "vqadd.s16 q0, q0, q1"]
            code.append("vstrh.16 q0, [r2], #16")
        return code

    code = _with_arguments(operands + 1 + len(node.factors))
    factors, half = [f"r{operands + 1 + index}" for index in range(len(node.factors))], "r12"
    code.set(half, 1 << node.guard_bits - 1)

    def scaled(index: int, factor: str) -> list[str]:
        """An operand times a word, less 16 bits, as SMULWB gives it."""
        vector = f"q{index}"
        load = [f"vldrh.s32 {vector}, [r{index}], #8", f"vshl.i32 {vector}, {vector}, #15"]
        return [*load, f"vqdmulh.s32 {vector}, {vector}, {factor}"]

    with _for_lanes(code, count, 32):
        last = operands - 1
        code += scaled(last, factors[-1])
        if node.kind == "Film":
            code += [*scaled(1, factors[1]), f"vadd.i32 q1, q1, {factors[0]}"]
        code += scaled(0, factors[0] if isinstance(node, Add) else "q1")
        code += [] if node.kind == "Mul" else [f"vadd.i32 q0, q0, q{last}"]
        code.append(f"vadd.i32 q0, q0, {half}")
        signed = node.saturation.instruction == "ssat"
        code += _saturated("q0", node.guard_bits, node.saturation.arguments[0], signed)
        code.append(f"vstrh.32 q0, [r{operands}], #8")
    return code
