"""Thumb-2 instructions over named values, written in a simple order for the scheduler to improve."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

LOAD_REACH = 4095
ADD_REACH = 4095
PREFETCHED_LINES = 2


def addends(amount: int) -> Iterator[tuple[str, int]]:
    """The adds or subtracts, each with an immediate, that come to this amount."""
    left = abs(amount)
    while left:
        # Past twelve bits, an immediate is any eight neighbouring bits.
        part = left if left <= ADD_REACH else left & (0xFF << (left.bit_length() - 8))
        yield "add" if amount > 0 else "sub", part
        left -= part


class Unit(Enum):
    """What an instruction occupies, which decides what it can share a cycle with."""

    ARITHMETIC = auto()
    SHIFTED = auto()
    WIDEN = auto()
    PACK = auto()
    SATURATE = auto()
    MULTIPLY = auto()
    LOAD = auto()
    STORE = auto()
    CONTROL = auto()


class ReadStage(IntEnum):
    """When in the pipeline an operand is read."""

    EARLY = auto()
    FACTOR = auto()
    LATE = auto()
    ADDEND = auto()
    STORED = auto()


@dataclass(frozen=True)
class Instruction:
    """One line of assembly, with `{value}` where a register will stand."""

    text: str
    unit: Unit
    writes: tuple[str, ...] = ()
    reads: tuple[tuple[str, ReadStage], ...] = ()
    address: tuple[str, int] | None = None


@dataclass
class Listing:
    """A routine being written. `x` and `w` hold its first two arguments throughout."""

    instructions: list[Instruction] = field(default_factory=list)
    _values: int = 0

    def value(self) -> str:
        self._values += 1
        return f"v{self._values}"

    def control(self, text: str) -> None:
        """A label or a branch: nothing is scheduled across it."""
        self.instructions.append(Instruction(text, Unit.CONTROL))

    def hold(self, values: Iterable[str]) -> None:
        """After a loop, this keeps their registers theirs to its end."""
        self.instructions.append(
            Instruction("", Unit.CONTROL, (), tuple((name, ReadStage.LATE) for name in values))
        )

    def compute(
        self, opcode: str, unit: Unit, *operands: tuple[str, ReadStage] | str, into: str | None = None
    ) -> str:
        """An instruction with one result. An operand is a value with its stage, or literal text."""
        result = into or self.value()
        texts = [each if isinstance(each, str) else f"{{{each[0]}}}" for each in operands]
        reads = tuple(each for each in operands if not isinstance(each, str))
        self.instructions.append(
            Instruction(f"{opcode} {{{result}}}, {', '.join(texts)}", unit, (result,), reads)
        )
        return result

    def constant(self, value: int) -> str:
        return self.compute("mov", Unit.ARITHMETIC, f"#{value}")

    def copy(self, source: str) -> str:
        return self.compute("mov", Unit.ARITHMETIC, (source, ReadStage.LATE))

    def arithmetic(self, opcode: str, left: str, right: str, shift: str = "") -> str:
        if shift:
            return self.compute(
                opcode, Unit.SHIFTED, (left, ReadStage.FACTOR), (right, ReadStage.EARLY), shift
            )
        return self.compute(opcode, Unit.ARITHMETIC, (left, ReadStage.LATE), (right, ReadStage.LATE))

    def add_constant(self, source: str, amount: int, into: str | None = None) -> str:
        for opcode, part in addends(amount):
            source = self.compute(opcode, Unit.ARITHMETIC, (source, ReadStage.LATE), f"#{part}", into=into)
        return source

    def multiply(
        self, opcode: str, left: str, right: str, addend: str | None, into: str | None = None
    ) -> str:
        operands = [(left, ReadStage.FACTOR), (right, ReadStage.FACTOR)] + (
            [(addend, ReadStage.ADDEND)] if addend else []
        )
        return self.compute(opcode, Unit.MULTIPLY, *operands, into=into)

    def multiply_long(self, opcode: str, left: str, right: str, low: str, high: str) -> None:
        """Adds to the 64 bits in `low` and `high`."""
        reads = (
            (left, ReadStage.FACTOR),
            (right, ReadStage.FACTOR),
            (low, ReadStage.ADDEND),
            (high, ReadStage.ADDEND),
        )
        text = f"{opcode} {{{low}}}, {{{high}}}, {{{left}}}, {{{right}}}"
        self.instructions.append(Instruction(text, Unit.MULTIPLY, (low, high), reads))

    def saturate(self, opcode: str, bits: int, source: str) -> str:
        return self.compute(opcode, Unit.SATURATE, f"#{bits}", (source, ReadStage.EARLY))

    def widen(self, word: str, odd_bytes: bool) -> str:
        """Sign-extend two of a word's four bytes into halves."""
        return self.compute("sxtb16", Unit.WIDEN, (word, ReadStage.LATE), *(["ror #8"] if odd_bytes else []))

    def load(self, base: str, offset: int, into: str | None = None) -> str:
        result = into or self.value()
        self._access("ldr", Unit.LOAD, result, base, offset)
        return result

    def prefetch(self, base: str, offset: int) -> None:
        self.instructions.append(
            Instruction(f"pld [{{{base}}}, #{offset}]", Unit.LOAD, (), ((base, ReadStage.EARLY),))
        )

    def store(self, source: str, size: int, base: str, offset: int) -> None:
        self._access({1: "strb", 2: "strh", 4: "str"}[size], Unit.STORE, source, base, offset)

    def loop_until(self, pointer: str, frame_offset: int, label: int) -> None:
        """Branch back to the label unless the pointer has reached the one saved in the stack frame."""
        limit = self.load("sp", frame_offset)
        reads = ((pointer, ReadStage.LATE), (limit, ReadStage.LATE))
        self.instructions.append(Instruction(f"cmp {{{pointer}}}, {{{limit}}}", Unit.ARITHMETIC, (), reads))
        self.control(f"bne {label}b")

    def _access(self, opcode: str, unit: Unit, value: str, base: str, offset: int) -> None:
        text = f"{opcode} {{{value}}}, [{{{base}}}, #{offset}]"
        writes, stored = ((), ((value, ReadStage.STORED),)) if unit is Unit.STORE else ((value,), ())
        self.instructions.append(
            Instruction(text, unit, writes, ((base, ReadStage.EARLY), *stored), (base, offset))
        )


@dataclass
class Cursor:
    """A pointer addressed by distance from where it started, and moved only when that is out of reach."""

    code: Listing
    name: str
    position: int = 0
    cache_line: int = 0
    """If given, ask for the line some way ahead, once in each line's worth of loads."""
    _loads: int = 0

    def move_to(self, offset: int) -> None:
        self.code.add_constant(self.name, offset - self.position, into=self.name)
        self.position = offset

    def reach(self, offset: int) -> int:
        if not 0 <= offset - self.position <= LOAD_REACH:
            self.move_to(offset)
        return offset - self.position

    def load(self, offset: int, into: str | None = None) -> str:
        result = self.code.load(self.name, self.reach(offset), into)
        if self.cache_line and self._loads % (self.cache_line // 4) == 0:
            self.prefetch(offset)
        self._loads += 1
        return result

    def prefetch(self, offset: int) -> None:
        ahead = self.reach(offset) + PREFETCHED_LINES * self.cache_line
        self.code.prefetch(self.name, min(ahead, LOAD_REACH))

    def start_line(self) -> None:
        """Prefetch with the next load, as each round of a loop must."""
        self._loads = 0

    def store(self, source: str, size: int, offset: int) -> None:
        self.code.store(source, size, self.name, self.reach(offset))
