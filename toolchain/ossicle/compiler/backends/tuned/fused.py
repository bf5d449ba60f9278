"""Tuned kernels for the fused operators: their portable C, with assembly for its products and inner loops."""

from dataclasses import replace
from functools import cache, partial

from ossicle.compiler.backends.tuned.encoding import routine_bytes
from ossicle.compiler.backends.tuned.gates import gru_assembly, lstm_assembly
from ossicle.compiler.backends.tuned.helium.inner_loops import (
    elementwise_lanes,
    gru_lanes,
    lstm_lanes,
    scan_lanes,
)
from ossicle.compiler.backends.tuned.helium.vectors import LANES
from ossicle.compiler.backends.tuned.issue_rules import IssueRules
from ossicle.compiler.backends.tuned.listing import PREFETCHED_LINES, Cursor, ReadStage, Unit
from ossicle.compiler.backends.tuned.projections import tuned_product
from ossicle.compiler.backends.tuned.streams import Steps, Stream
from ossicle.compiler.backends.tuned.tuning import Tuning
from ossicle.compiler.graph import Operator
from ossicle.compiler.kernel import Kernel, aligned, render
from ossicle.compiler.operators.elementwise import Elementwise
from ossicle.compiler.operators.inner_loop import InnerLoop
from ossicle.compiler.operators.projection import Projecting
from ossicle.compiler.operators.recurrent import Recurrent
from ossicle.compiler.operators.selective_scan import SelectiveScan
from ossicle.compiler.optimise import Optimise

# The most items that a round of each loop writes out.
GRU_UNITS_A_ROUND = {Optimise.SPEED: 12, Optimise.BALANCED: 8, Optimise.SIZE: 2}
LSTM_UNITS_A_ROUND = {Optimise.SPEED: 6, Optimise.BALANCED: 6, Optimise.SIZE: 2}
PAIRS_A_ROUND = {Optimise.SPEED: 16, Optimise.BALANCED: 8, Optimise.SIZE: 2}
PAIR_LAG = 2
MOST_UNROLLED_STATES = 64
STATE_LAG = 2


def fused_kernel(node: Operator, tuning: Tuning) -> Kernel:
    projects = partial(tuned_product, tuning)
    kernel = node.kernel(projects) if isinstance(node, Projecting) else node.portable_kernel()
    if found := _assembly(node, tuning):
        inner, lines = found
        routine = replace(inner.function(lines), code_bytes=routine_bytes(lines))
        if tuning.has_helium and (lanes := _helium(node)):
            source = render(
                "tuned/helium_inner_loop.c.j2", inner=inner, lines=lanes, otherwise=routine.source
            )
            routine = replace(routine, source=source, code_bytes=routine_bytes(lanes))
        kernel.functions = [routine if each.name == inner.name else each for each in kernel.functions]
        kernel.includes += tuning.headers
    return kernel


def _assembly(node: Operator, tuning: Tuning) -> tuple[InnerLoop, list[str]] | None:
    optimise, rules = tuning.optimise, tuning.rules
    if isinstance(node, Recurrent):
        write, most = (
            (lstm_assembly, LSTM_UNITS_A_ROUND) if node.has_cell else (gru_assembly, GRU_UNITS_A_ROUND)
        )
        return node.inner_loop, write(node.units, node.sums.bits, most[optimise], rules, _row_bytes(node))
    if isinstance(node, SelectiveScan) and node.a.shape[1] <= MOST_UNROLLED_STATES:
        return node.inner_loop, _scan_assembly(*node.a.shape, tuning.cache_line, rules)
    if isinstance(node, Elementwise) and node.inner_loop:
        return node.inner_loop, _pairs_assembly(node, PAIRS_A_ROUND[optimise], rules)
    return None


def _row_bytes(node: Recurrent) -> tuple[int, ...]:
    """From one position to the next in each array of portable/each_position.c.j2, if it has that loop."""
    sums, units = 4 * len(node.weight_ih), node.units
    rows = sums, sums, 2 * aligned(units, 2), 2 * units, *[4 * units] * node.has_cell
    return rows if node.steps_together else ()


def _helium(node: Operator) -> list[str] | None:
    if isinstance(node, Recurrent):
        return (lstm_lanes if node.has_cell else gru_lanes)(node.units, node.sums.bits, _row_bytes(node))
    if isinstance(node, SelectiveScan):
        return None if node.a.shape[1] % LANES else scan_lanes(*node.a.shape)
    return elementwise_lanes(node) if isinstance(node, Elementwise) else None


def _pairs_assembly(node: Elementwise, most: int, rules: IssueRules) -> list[str]:
    """fused/elementwise_pairs.c.j2."""
    code = Stream()
    *inputs, output = cursors = [Cursor(code, code.argument(index)) for index in range(len(node.inputs) + 1)]
    factors = [code.argument(len(cursors) + index) for index in range(len(node.factors))]
    half = code.constant(1 << node.guard_bits - 1)
    limit = node.saturation.instruction, node.saturation.arguments[0]

    def scaled(opcode: str, words: list[str], pair: str, addends: list[str] | list[None]) -> list[str]:
        return [code.multiply(opcode + "bt"[side], words[side], pair, addends[side]) for side in (0, 1)]

    def plain_sum(index: int) -> Steps:
        first, second = (cursor.load(4 * index) for cursor in inputs)
        yield
        pair = code.compute("qadd16", Unit.SATURATE, (first, ReadStage.LATE), (second, ReadStage.LATE))
        yield
        output.store(pair, 4, 4 * index)

    def scaled_pair(index: int) -> Steps:
        last = inputs[-1].load(4 * index)
        yield
        if node.kind == "Mul":
            gains, offsets = scaled("smulw", factors * 2, last, [None, None]), [half] * 2
        else:
            gains, offsets = [factors[0]] * 2, scaled("smlaw", [factors[-1]] * 2, last, [half] * 2)
        if node.kind == "Film":
            gains = scaled("smlaw", [factors[1]] * 2, inputs[1].load(4 * index), gains)
        values = scaled("smlaw", gains, inputs[0].load(4 * index), offsets)
        yield
        yield
        bottom, top = (code.limit(*limit, value, node.guard_bits) for value in values)
        pair = code.compute("pkhbt", Unit.PACK, (bottom, ReadStage.LATE), (top, ReadStage.EARLY), "lsl #16")
        yield
        output.store(pair, 4, 4 * index)

    step = plain_sum if node.is_plain_sum else scaled_pair
    return code.repeat(
        lambda some: code.overlap([step(index) for index in some], PAIR_LAG),
        node.output.size // 2,
        most=most,
        rules=rules,
        strides=[(cursor, 4) for cursor in cursors],
        kept=[*factors, half],
    )


@cache
def _scan_assembly(channels: int, states: int, cache_line: int, rules: IssueRules) -> list[str]:
    """portable/scan_states.c.j2."""
    code = Stream()
    memories, rates, lanes, couplings = (Cursor(code, code.argument(index)) for index in range(4))

    def channel_steps(channel: int) -> None:
        if cache_line:
            code.prefetch(rates.name, rates.reach(2 * states * channel) + PREFETCHED_LINES * cache_line)
        decay = code.arithmetic("add", code.argument(4), lanes.load(8 * channel + 4), "lsl #2")
        drive, recalled = lanes.load(8 * channel), code.value()

        def step(index: int) -> Steps:
            place = states * channel + index
            rate = code.load_half("ldrh", rates, 2 * place)
            yield
            yield
            factor = code.look_up("ldr", decay, rate)
            kept = code.multiply("smmulr", memories.load(4 * place), factor, None)
            yield
            half = code.multiply("smmlar", drive, couplings.load(8 * index), kept)
            yield
            state = code.compute("qadd", Unit.SATURATE, (half, ReadStage.LATE), (half, ReadStage.LATE))
            yield
            memories.store(state, 4, 4 * place)
            yield
            read = couplings.load(8 * index + 4)
            code.multiply(
                "smmlar" if index else "smmulr", state, read, recalled if index else None, into=recalled
            )

        code.overlap([step(index) for index in range(states)], STATE_LAG)
        lanes.store(recalled, 4, 8 * channel)

    def write(some: range) -> None:
        for channel in some:
            channel_steps(channel)

    strides = [(memories, 4 * states), (rates, 2 * states), (lanes, 8)]
    return code.repeat(write, channels, most=1, rules=rules, strides=strides, kept=[couplings.name])
