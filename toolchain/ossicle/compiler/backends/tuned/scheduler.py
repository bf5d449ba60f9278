"""Orders instructions for a core's issue slots, and gives their values registers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, takewhile

from ossicle.compiler.backends.tuned.issue_rules import IssueRules
from ossicle.compiler.backends.tuned.listing import Instruction, Unit

FIXED_REGISTERS = {"x": "r0", "w": "r1", "sp": "sp"}
FREE_REGISTERS = ("r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "lr")
LOOK_AHEAD = 20


def _values(instruction: Instruction) -> set[str]:
    return {*instruction.writes, *(name for name, _ in instruction.reads)} - FIXED_REGISTERS.keys()


def _dependencies(block: Sequence[Instruction], rules: IssueRules) -> list[list[tuple[int, int]]]:
    """For each instruction, those that it must follow and by how many cycles."""
    writer: dict[str, int] = {}
    readers: dict[str, list[int]] = {}
    result = []
    for index, instruction in enumerate(block):
        follows = [
            (writer[name], rules.latency(block[writer[name]].unit, stage))
            for name, stage in instruction.reads
            if name in writer
        ]
        for name in instruction.writes:
            follows += [(reader, 0) for reader in readers.pop(name, [])]
            writer[name] = index
        for name, _ in instruction.reads:
            if name not in instruction.writes:
                readers.setdefault(name, []).append(index)
        result.append(follows)
    return result


class _Pressure:
    """Counts the values that hold a register, as instructions are issued and taken back."""

    def __init__(self, routine: Iterable[Instruction]) -> None:
        self.mentions = Counter(name for instruction in routine for name in _values(instruction))
        self.seen = dict.fromkeys(self.mentions, 0)
        self.live = 0

    def issue(self, values: set[str]) -> None:
        for name in values:
            self.live += self.seen[name] == 0
            self.seen[name] += 1
            self.live -= self.seen[name] == self.mentions[name]

    def take_back(self, values: set[str]) -> None:
        for name in values:
            self.live += self.seen[name] == self.mentions[name]
            self.seen[name] -= 1
            self.live -= self.seen[name] == 0


class _BlockScheduler:
    """Fills one cycle at a time, with what the rules favour and otherwise in the written order."""

    def __init__(self, block: Sequence[Instruction], pressure: _Pressure, rules: IssueRules) -> None:
        self.block = block
        self.rules = rules
        self.previous = Unit.CONTROL
        self.values = [_values(instruction) for instruction in block]
        self.follows = _dependencies(block, rules)
        self.pressure = pressure
        self.waiting = list(range(len(block)))
        self.issued_at: dict[int, int] = {}
        self.cycle = 0

    def run(self) -> Iterator[Instruction]:
        while self.waiting:
            assert self._leaves_room(self.waiting[0]), "the written order needs too many registers"
            for index in max(self._bundles(), key=self._merit, default=()):
                self._issue(index)
                self.waiting.remove(index)
                self.cycle += self.rules.extra_cycles(self.block[index].unit, self.previous)
                self.previous = self.block[index].unit
                yield self.block[index]
            self.cycle += 1

    def _merit(self, bundle: tuple[int, ...]) -> tuple[bool, int, int]:
        return any(map(self._is_favoured, bundle)), len(bundle), -sum(bundle)

    def _is_favoured(self, index: int) -> bool:
        return self.rules.favours(self.block[index].unit, self.previous)

    def _bundles(self) -> Iterator[tuple[int, ...]]:
        """Each of the first few ready instructions alone, with its first partner, and with any favoured."""
        window = self.waiting[:LOOK_AHEAD]
        blockers = {index: self._blockers(index) for index in window}
        ready = (index for index in window if not blockers[index] and self._leaves_room(index))
        for older in islice(ready, self.rules.choices):
            bundles: list[tuple[int, ...]] = [(older,)]
            self._issue(older)
            for younger in window:
                if (
                    (len(bundles) == 1 or self._is_favoured(younger))
                    and younger != older
                    and blockers[younger] in ([], [(older, 0)])
                    and self.rules.can_pair(self.block[older], self.block[younger])
                    and self._leaves_room(younger)
                ):
                    bundles.append((older, younger))
            self.pressure.take_back(self.values[older])
            del self.issued_at[older]
            yield from bundles

    def _issue(self, index: int) -> None:
        self.issued_at[index] = self.cycle
        self.pressure.issue(self.values[index])

    def _blockers(self, index: int) -> list[tuple[int, int]]:
        """The dependencies that keep an instruction out of this cycle."""
        never = self.cycle + 1
        return list(
            {
                each
                for each in self.follows[index]
                if self.issued_at.get(each[0], never) + each[1] > self.cycle
            }
        )

    def _leaves_room(self, index: int) -> bool:
        """Whether the instructions that this one would overtake still find registers."""
        if all(self.pressure.seen.get(name, 1) for name in self.block[index].writes):
            return True
        overtaken = (other for other in self.waiting if other not in self.issued_at)
        tried = []
        for each in chain([index], takewhile(lambda other: other < index, overtaken)):
            tried.append(self.values[each])
            self.pressure.issue(tried[-1])
            if self.pressure.live > len(FREE_REGISTERS):
                break
        fits = self.pressure.live <= len(FREE_REGISTERS)
        for values in tried:
            self.pressure.take_back(values)
        return fits


def schedule(routine: Sequence[Instruction], rules: IssueRules) -> tuple[list[Instruction], int]:
    """The routine reordered between its labels and branches, and the cycles of one pass through it.

    Its written order must fit the registers.
    """
    pressure = _Pressure(routine)
    ordered: list[Instruction] = []
    cycles = 0
    for is_control, block in groupby(routine, lambda instruction: instruction.unit is Unit.CONTROL):
        if is_control:
            for instruction in block:
                pressure.issue(_values(instruction))
                ordered.append(instruction)
        else:
            scheduler = _BlockScheduler(list(block), pressure, rules)
            ordered += scheduler.run()
            cycles += scheduler.cycle
    return ordered, cycles


def assign_registers(routine: Sequence[Instruction]) -> list[str]:
    """The routine as text. Loaded values take low registers, where loads have a 16-bit encoding."""
    last_use = {name: index for index, instruction in enumerate(routine) for name in _values(instruction)}
    registers = dict(FIXED_REGISTERS)
    free = set(FREE_REGISTERS)
    lines = []
    for index, instruction in enumerate(routine):
        free |= {registers[name] for name, _ in instruction.reads if last_use.get(name) == index}
        choose = max if instruction.unit is Unit.MULTIPLY else min
        for name in instruction.writes:
            if name not in registers:
                registers[name] = choose(free, key=FREE_REGISTERS.index)
                free.remove(registers[name])
        lines.append(instruction.text.format_map(registers))
    return [line for line in lines if line]
