"""What the models of all peripherals share."""

import math
from collections.abc import Mapping
from typing import ClassVar, Protocol

from ossicle.device.emulator.bench import Bench
from ossicle.device.emulator.chips.registers import RegisterFile
from ossicle.device.emulator.native import Shared
from ossicle.device.emulator.rules import RuleBroken

FIRST_INTERRUPT = 16  # as an exception's number


class Socket(Protocol):
    """The chip, as a peripheral sees it."""

    registers: RegisterFile
    shared: Shared
    bench: Bench

    @property
    def revision(self) -> str: ...

    def reset(self, cause: str) -> None: ...

    def update(self) -> None: ...


class Peripheral:
    """It works late and in bulk: at its `next_event`, and before the firmware uses one of its registers."""

    prefixes: ClassVar[tuple[str, ...]] = ()
    """How the names of its registers begin."""
    modelled_bits: ClassVar[Mapping[str, int]] = {}
    """By the end of a register's name. Setting any other bit is refused, rather than ignored."""
    next_event = math.inf

    def __init__(self, chip: Socket) -> None:
        self.chip, self.registers, self.shared, self.bench = chip, chip.registers, chip.shared, chip.bench
        self.timeline = chip.bench.timeline
        self._modelled = {
            name: bits
            for name in self.registers
            if name.startswith(self.prefixes)
            for ending, bits in self.modelled_bits.items()
            if name.endswith(ending)
        }

    def advance(self, now: float) -> None:
        """Does all that was due by `now`."""

    def update(self) -> None:
        """Called, when it has advanced to the present, after a change of clocks, pins or the bench."""

    def read(self, name: str, size: int) -> int:
        return self.registers[name]

    def write(self, name: str, before: int, size: int) -> None:
        """The register already holds what was written."""

    def store(self, name: str, offset: int, size: int, data: int) -> None:
        before = self.registers[name]
        self.registers.set_field(name, 8 * offset, data, 8 * size)
        if unknown := self.registers[name] & ~self._modelled.get(name, -1):
            raise RuleBroken(
                f"{name} is given the bits {unknown:#x}, which the emulated board does not model"
            )
        self.write(name, before, size)

    def take(self, name: str) -> int:
        """What was written to a register that holds nothing."""
        written, self.registers[name] = self.registers[name], 0
        return written
