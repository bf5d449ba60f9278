"""What all assembly routines share: a stack frame, a loop over tiles, a cost, and a name."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

from ossicle.compiler.backends.tuned.assembly import Assembly, Cursor
from ossicle.compiler.backends.tuned.scheduler import assign_registers, schedule
from ossicle.compiler.kernel import Function, render

HEADERS = ("ossicle_tiles.h", "ossicle_staging.h")

# Offsets in the frame that `push {r1-r11, lr}` makes. The first slot is spare.
LIMIT_SLOT, OUTPUT_SLOT, END_SLOT = 0, 4, 8

# Costs are in cycles a hop. An instruction is charged a little for itself, and a byte of code or weights
# for being stored and fetched.
INSTRUCTION_COST = 0.6
BYTE_COST = 3.0
BYTES_PER_INSTRUCTION = 3.5
CALL_COST = 28.0

# How much of the 16 KiB data cache one layer's weights can hope to keep.
CACHED_BYTES = 12 * 1024


@dataclass(frozen=True)
class Routine(ABC):
    """`void name(const int16_t *x, const int32_t *words, void *output, const void *end)`, which fills one
    tile of outputs after another until `output` reaches `end`."""

    family: ClassVar[str]

    @abstractmethod
    def write(self, code: Assembly) -> None:
        """Everything between the push and the pop."""

    @property
    def name(self) -> str:
        return f"{self.family}_{hashlib.sha256(repr(self).encode()).hexdigest()[:8]}"

    def function(self) -> Function:
        return Function(self.name, render(f"tuned/{self.family}.c.j2", tile=self, lines=_listing(self)[0]))

    @property
    def instruction_count(self) -> int:
        return len(_listing(self)[0])

    @property
    def pass_cost(self) -> float:
        """Of running each of its instructions once."""
        return _listing(self)[1] + INSTRUCTION_COST * self.instruction_count


@lru_cache(maxsize=4096)
def _listing(routine: Routine) -> tuple[list[str], int]:
    code = Assembly()
    routine.write(code)
    ordered, cycles = schedule(code.instructions)
    return assign_registers(ordered), cycles


def output_cursor(code: Assembly) -> Cursor:
    return Cursor(code, code.load("sp", OUTPUT_SLOT))


def next_tile(code: Assembly, output: Cursor, step: int) -> None:
    """Move the output on by `step` bytes, and go back to label 1 unless that is the end."""
    output.move_to(step)
    code.store(output.name, 4, "sp", OUTPUT_SLOT)
    code.loop_until(output.name, END_SLOT, label=1)
