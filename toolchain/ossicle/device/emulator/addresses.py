"""Works out a block's memory addresses as expressions of the registers at its entry.

Unicorn's memory hooks corrupt IT blocks, so the C hook evaluates these expressions instead.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unicorn import arm_const

from ossicle.device.emulator.native import AccessKind, Operation
from ossicle.device.emulator.thumb import ThumbInstruction

_MASK = 0xFFFFFFFF
_TABLE_ENTRIES = 512  # assumed for a look-up whose index comes out of the block's own arithmetic
_LOADS = {"ldrh": Operation.LOAD_HALF, "ldrb": Operation.LOAD_BYTE}
_OPERATIONS = {operation.name.lower(): operation for operation in Operation} | {
    "addw": Operation.ADD,
    "subw": Operation.SUB,
}


class AddressTerm(NamedTuple):
    """A step's result plus a constant. TraceStep 0 is zero."""

    step: int
    offset: int = 0
    scattered: bool = False  # plus something that is not known
    certain: bool = True

    def plus(self, constant: int) -> AddressTerm:
        return AddressTerm(self.step, (self.offset + constant) & _MASK, self.scattered, self.certain)


_ZERO = AddressTerm(0)
_UNKNOWN = AddressTerm(0, scattered=True, certain=False)
TraceStep = tuple[Operation, AddressTerm, AddressTerm]


class Access(NamedTuple):
    instruction: int
    address: AddressTerm
    size: int
    kind: AccessKind
    must_align: bool

    @property
    def scatter(self) -> int:
        return _TABLE_ENTRIES * self.size if self.address.scattered else 0


class _Tracer:
    def __init__(self, read_literal: Callable[[int], int]) -> None:
        self.read_literal = read_literal
        self.steps: dict[TraceStep, int] = {}
        self.registers: dict[str, AddressTerm] = {}
        self.stored: dict[tuple[int, int], AddressTerm] = {}
        self.stored_through: set[int] = set()
        self.accesses: list[Access] = []

    def step(self, operation: Operation, left: AddressTerm, right: AddressTerm = _ZERO) -> AddressTerm:
        if left.scattered or right.scattered:
            return _UNKNOWN
        number = self.steps.setdefault((operation, left, right), len(self.steps) + 1)
        return AddressTerm(number, certain=left.certain and right.certain)

    def read(self, register: str) -> AddressTerm:
        if register not in self.registers:
            number = getattr(arm_const, f"UC_ARM_REG_{register.upper()}")
            self.registers[register] = self.step(Operation.REGISTER, AddressTerm(0, number))
        return self.registers[register]

    def combine(self, operation: Operation, left: AddressTerm, right: AddressTerm) -> AddressTerm:
        if operation == Operation.SUB and right == AddressTerm(0, right.offset):
            return left.plus(-right.offset)
        if operation != Operation.ADD:
            return self.step(operation, left, right)
        number = left.step or right.step
        if left.step and right.step:
            number = self.step(operation, AddressTerm(left.step), AddressTerm(right.step)).step
        offset = (left.offset + right.offset) & _MASK
        return AddressTerm(number, offset, left.scattered or right.scattered, left.certain and right.certain)

    def shifted(self, register: str, shift: tuple[str, int] | None) -> AddressTerm:
        if shift is None:
            return self.read(register)
        if shift[0] == "ror":
            return _UNKNOWN
        return self.step(_OPERATIONS[shift[0]], self.read(register), AddressTerm(0, shift[1]))

    def compute(self, instruction: ThumbInstruction) -> AddressTerm:
        name, registers = instruction.name, instruction.registers
        if name not in _OPERATIONS and name not in ("mov", "movw", "movt", "mla", "adr", "uxth", "uxtb"):
            return _UNKNOWN
        if instruction.immediate is None:
            operands = [*map(self.read, registers[:-1]), self.shifted(registers[-1], instruction.shift)]
        else:
            operands = [*map(self.read, registers), AddressTerm(0, instruction.immediate & _MASK)]
        if name in ("mov", "movw"):
            return operands[-1]
        if name == "movt":
            return self.combine(Operation.ADD, operands[0], AddressTerm(0, operands[1].offset << 16))
        if name == "adr":
            return self.registers["pc"].plus(operands[-1].offset)
        if name == "mla":
            return self.combine(Operation.ADD, self.step(Operation.MUL, *operands[1:3]), operands[3])
        if name in ("uxth", "uxtb"):
            return self.step(Operation.AND, operands[-1], AddressTerm(0, 0xFFFF if name == "uxth" else 0xFF))
        return self.combine(_OPERATIONS[name], *operands[-2:])

    def load(self, instruction: ThumbInstruction, address: AddressTerm) -> AddressTerm:
        if instruction.name in ("ldrsb", "ldrsh") or address.scattered:
            return _UNKNOWN
        if instruction.address == ("pc",) and instruction.transfer_bytes >= 4:
            return AddressTerm(0, self.read_literal(address.offset))
        if address[:2] in self.stored:
            return self.stored[address[:2]] if instruction.transfer_bytes >= 4 else _UNKNOWN
        value = self.step(_LOADS.get(instruction.name, Operation.LOAD_WORD), address)
        # The hook reads memory as it was at entry; a store through another pointer may have changed it.
        return value._replace(certain=False) if self.stored_through - {address.step} else value

    def transfer(self, index: int, instruction: ThumbInstruction) -> dict[str, AddressTerm]:
        name, size = instruction.name, instruction.transfer_bytes
        base = self.read(instruction.address[0])
        if instruction.transfers_many:
            descending = name.endswith(("db", "push"))
            moved = base.plus(-size if descending else size)
            address = moved if descending else base
        elif len(instruction.address) > 1:
            moved = address = self.combine(
                Operation.ADD, base, self.shifted(instruction.address[1], instruction.shift)
            )
        else:
            moved = base.plus(instruction.immediate or 0)
            address = base if instruction.post_indexed else moved
        kind = AccessKind.WRITE if instruction.stores else AccessKind.READ
        must_align = (size > 4 or name[0] == "v") and address.certain and not instruction.conditional
        if address != _UNKNOWN:
            self.accesses.append(
                Access(index, address, size, AccessKind.PRELOAD if name == "pld" else kind, must_align)
            )
        results = {instruction.address[0]: moved} if instruction.writeback else {}
        for place, register in enumerate(instruction.words):
            word = address.plus(4 * place)
            if instruction.stores:
                followed = name[0] != "v" and size >= 4 and not instruction.conditional
                self.stored[word[:2]] = self.read(register) if followed else _UNKNOWN
                self.stored_through.add(word.step)
            elif name[0] != "v":
                results[register] = self.load(instruction, word)
        return results

    def execute(self, index: int, place: int, instruction: ThumbInstruction) -> None:
        self.registers["pc"] = AddressTerm(0, (place + 4) & ~3)
        results = dict.fromkeys(instruction.results, _UNKNOWN)
        if instruction.loads or instruction.stores or instruction.name == "pld":
            results |= self.transfer(index, instruction)
        elif instruction.registers and instruction.registers[0] in results:
            results[instruction.registers[0]] = self.compute(instruction)
        for register, value in results.items():
            self.registers[register] = value._replace(certain=False) if instruction.conditional else value


def trace_addresses(
    code: Sequence[tuple[int, ThumbInstruction]], read_literal: Callable[[int], int]
) -> tuple[list[TraceStep], list[Access]]:
    """The block's accesses, and the steps that they need, numbered from 1."""
    tracer = _Tracer(read_literal)
    for index, (place, instruction) in enumerate(code):
        tracer.execute(index, place, instruction)
    needed = {0} | {access.address.step for access in tracer.accesses}
    for (_, left, right), number in reversed(tracer.steps.items()):
        if number in needed:
            needed |= {left.step, right.step}
    numbers = {old: new for new, old in enumerate(sorted(needed))}

    def renumbered(value: AddressTerm) -> AddressTerm:
        return AddressTerm(numbers[value.step], *value[1:])

    steps = [
        (operation, renumbered(left), renumbered(right))
        for (operation, left, right), number in tracer.steps.items()
        if number in needed
    ]
    return steps, [access._replace(address=renumbered(access.address)) for access in tracer.accesses]
