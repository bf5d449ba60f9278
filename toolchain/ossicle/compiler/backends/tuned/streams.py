"""Writes a fused operator's inner loop as assembly: like steps on item after item, overlapped in time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ossicle.compiler.backends.tuned.issue_rules import IssueRules
from ossicle.compiler.backends.tuned.listing import Cursor, Instruction, Listing, ReadStage, Unit
from ossicle.compiler.backends.tuned.routines import LIMIT_SLOT
from ossicle.compiler.backends.tuned.scheduler import assign_registers, schedule

FRAME_BYTES = 48

type Steps = Iterator[None]
"""Writes one item's instructions, and pauses wherever the next of them would wait for a result."""


def _slot(argument: int) -> int:
    """The frame holds the third and fourth. The caller's, just above it, holds the rest."""
    return 4 * (argument - 1) if argument < 4 else FRAME_BYTES + 4 * (argument - 4)


@dataclass
class Stream(Listing):
    """An assembly routine with any number of arguments, and the instructions that table look-ups need."""

    def argument(self, index: int) -> str:
        return ("x", "w")[index] if index < 2 else self.load("sp", _slot(index))

    def shift(self, opcode: str, source: str, amount: int) -> str:
        return (
            self.compute(opcode, Unit.ARITHMETIC, (source, ReadStage.LATE), f"#{amount}")
            if amount
            else source
        )

    def limit(self, opcode: str, bits: int, source: str, right: int = 0) -> str:
        """Shift right, then saturate."""
        shift = [f"asr #{right}"] if right else []
        return self.compute(opcode, Unit.SATURATE, f"#{bits}", (source, ReadStage.EARLY), *shift)

    def low_bits(self, source: str, count: int) -> str:
        return self.compute("ubfx", Unit.PACK, (source, ReadStage.EARLY), "#0", f"#{count}")

    def look_up(self, opcode: str, table: str, index: str) -> str:
        address = f"[{{{table}}}, {{{index}}}, lsl #{2 if opcode == 'ldr' else 1}]"
        return self._load(opcode, address, table, index)

    def load_half(self, opcode: str, cursor: Cursor, offset: int) -> str:
        return self._load(opcode, f"[{{{cursor.name}}}, #{cursor.reach(offset)}]", cursor.name)

    def _load(self, opcode: str, address: str, *registers: str) -> str:
        result, reads = self.value(), tuple((register, ReadStage.EARLY) for register in registers)
        self.instructions.append(
            Instruction(f"{opcode} {{{result}}}, {address}", Unit.LOAD, (result,), reads)
        )
        return result

    def overlap(self, items: list[Steps], lag: int) -> None:
        """Start an item every `lag` pauses, so that each fills the others' waits."""
        running: list[Steps] = []
        tick = 0
        while items or running:
            if items and tick % lag == 0:
                running.append(items.pop(0))
            running = [steps for steps in running if next(steps, True) is None]
            tick += 1

    def repeat(
        self,
        write: Callable[[range], None],
        count: int,
        *,
        most: int,
        rules: IssueRules,
        strides: list[tuple[Cursor, int]],
        kept: list[str],
        rows: Sequence[int] = (),
    ) -> list[str]:
        """The finished routine for `count` items. `write` is given one round's items, `most` at most.

        Each cursor moves on by its stride, in bytes an item. `kept` values last from round to round.
        With `rows`, it starts again with each cursor so many bytes on, until the first is at argument 6.
        """
        # What the rounds leave over is written out too, so a shorter round can make for much less code.
        a_round = min(range(-(-most // 2), most + 1), key=lambda size: (count % size, -size))
        rounds = count // a_round if count >= 2 * a_round else 0
        leader, stride = strides[0]
        lasting = [*kept, *(cursor.name for cursor, _ in strides)]
        if rows:
            self.control("2:")
        if rounds:
            self.store(self.add_constant(leader.name, rounds * a_round * stride), 4, "sp", LIMIT_SLOT)
            self.control("1:")
            write(range(a_round))
            for cursor, stride in strides:
                cursor.move_to(a_round * stride)
                cursor.position = rounds * a_round * stride
            self.loop_until(leader.name, LIMIT_SLOT, label=1)
            self.hold(lasting)
        write(range(rounds * a_round, count))
        if rows:
            for (cursor, _), row in zip(strides, rows, strict=True):
                cursor.move_to(row)
            self.loop_until(leader.name, _slot(6), label=2)
            self.hold(lasting)
        return assign_registers(schedule(self.instructions, rules)[0])
