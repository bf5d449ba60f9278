"""The gates of GRU and LSTM units in assembly. portable/gru.c.j2 and portable/lstm.c.j2 say the same in C."""

from collections.abc import Generator
from functools import cache

from ossicle.compiler.backends.tuned.issue_rules import IssueRules
from ossicle.compiler.backends.tuned.listing import Cursor
from ossicle.compiler.backends.tuned.streams import Steps, Stream
from ossicle.compiler.operators.curves import ARGUMENT_BITS, CURVE_BITS, GATE_BITS
from ossicle.compiler.operators.recurrent import CELL_BITS, INFLOW_SPARE_BITS

GRU_LAG = 3
LSTM_LAG = 12


class _Cell:
    """What both kinds of unit read and write."""

    def __init__(self, units: int) -> None:
        self.units = units
        self.code = code = Stream()
        self.fresh, self.recalled, self.hidden, self.result = (
            Cursor(code, code.argument(index)) for index in range(4)
        )
        self.strides = [(self.fresh, 4), (self.recalled, 4), (self.hidden, 2), (self.result, 2)]

    def sums(self, gate: int, unit: int) -> tuple[str, str]:
        offset = 4 * (gate * self.units + unit)
        return self.fresh.load(offset), self.recalled.load(offset)

    def total(self, gate: int, unit: int) -> str:
        return self.code.arithmetic("add", *self.sums(gate, unit))

    def store(self, unit: int, value: str) -> None:
        self.hidden.store(value, 2, 2 * unit)
        self.result.store(value, 2, 2 * unit)


@cache
def gru_assembly(units: int, bits: int, most: int, rules: IssueRules, rows: tuple[int, ...]) -> list[str]:
    cell = _Cell(units)
    code = cell.code
    gates, candidates = code.argument(4), code.argument(5)

    def step(unit: int) -> Steps:
        total = cell.total(0, unit)
        yield
        index = code.limit("ssat", 10, total, bits - GATE_BITS)
        yield
        reset = code.look_up("ldrh", gates, index)
        yield
        fresh, recalled = cell.sums(2, unit)
        total = code.multiply("smlawb", recalled, reset, fresh)
        yield
        argument = code.limit("ssat", bits + 3, total)
        yield
        index = code.shift("asr", argument, bits - 5)
        within = code.shift("lsl", code.low_bits(argument, bits - 5), ARGUMENT_BITS - bits)
        segment = code.look_up("ldr", candidates, index)
        yield
        candidate = code.multiply("smlabb", within, segment, segment)
        total = cell.total(1, unit)
        yield
        index = code.limit("ssat", 10, total, bits - GATE_BITS)
        yield
        update = code.look_up("ldrh", gates, index)
        gap = code.arithmetic("sub", code.load_half("ldrsh", cell.hidden, 2 * unit), candidate, "asr #16")
        yield
        kept = code.multiply("mul", update, gap, None)
        yield
        blend = code.arithmetic("add", candidate, kept, "lsl #1")
        yield
        cell.store(unit, code.shift("lsr", blend, 16))

    return code.repeat(
        lambda some: code.overlap([step(unit) for unit in some], GRU_LAG),
        units,
        most=most,
        rules=rules,
        strides=cell.strides,
        rows=rows,
        kept=[gates, candidates],
    )


@cache
def lstm_assembly(units: int, bits: int, most: int, rules: IssueRules, rows: tuple[int, ...]) -> list[str]:
    cell = _Cell(units)
    code = cell.code
    cells, sigmoids = Cursor(code, code.argument(4)), code.argument(5)

    def sigmoid(value: str, fraction_bits: int) -> Generator[None, None, str]:
        used_bits = min(fraction_bits, ARGUMENT_BITS)
        argument = code.limit("ssat", used_bits + 5, value, fraction_bits - used_bits)
        yield
        address = code.arithmetic("add", sigmoids, code.shift("asr", argument, used_bits - 4), "lsl #2")
        # The slope takes as much of the shift as fits its word.
        slope_shift = min(20 - used_bits, 7)
        within = code.shift("lsl", code.low_bits(argument, used_bits - 4), 20 - used_bits - slope_shift)
        yield
        start = code.load(address, 0)
        slope = code.shift("lsl", code.arithmetic("sub", code.load(address, 4), start), slope_shift)
        yield
        return code.multiply("smlawb", slope, within, start)

    def tanh(value: str, fraction_bits: int) -> Generator[None, None, str]:
        half = yield from sigmoid(value, fraction_bits - 1)
        yield
        return code.add_constant(code.shift("lsl", half, 1), -(2**CURVE_BITS))

    def step(unit: int) -> Steps:
        admit = yield from sigmoid(cell.total(0, unit), bits)
        candidate = yield from tanh(cell.total(2, unit), bits)
        inflow = code.multiply("smmlar", admit, candidate, code.low_bits(candidate, INFLOW_SPARE_BITS))
        keep = yield from sigmoid(cell.total(1, unit), bits)
        low, high = code.shift("lsl", inflow, CELL_BITS + 2), code.shift("asr", inflow, 30 - CELL_BITS)
        yield
        code.multiply_long("smlal", keep, cells.load(4 * unit), low, high)
        yield
        joined = code.arithmetic("orr", code.shift("lsr", low, CURVE_BITS), high, f"lsl #{32 - CURVE_BITS}")
        state = code.limit("ssat", 31, joined)
        cells.store(state, 4, 4 * unit)
        yield
        squashed = yield from tanh(state, CELL_BITS)
        show = yield from sigmoid(cell.total(3, unit), bits)
        yield
        shown = code.add_constant(code.multiply("smmulr", show, squashed, None), 2**12)
        yield
        cell.store(unit, code.limit("ssat", 16, shown, 13))

    return code.repeat(
        lambda some: code.overlap([step(unit) for unit in some], LSTM_LAG),
        units,
        most=most,
        rules=rules,
        strides=[*cell.strides, (cells, 4)],
        rows=rows,
        kept=[sigmoids],
    )
