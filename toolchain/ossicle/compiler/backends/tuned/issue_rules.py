"""How a core issues instructions, as far as the scheduler and the choice of tiles need to know."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ossicle.compiler.backends.tuned.listing import Instruction, ReadStage, Unit


@dataclass(frozen=True)
class IssueRules(ABC):
    round_cost: float
    """Of counting a round of a loop and branching back."""
    call_cost: float
    """Of calling a routine, which saves and restores every register."""
    choices: int
    """How many of the ready instructions the scheduler weighs for each cycle."""

    @abstractmethod
    def latency(self, writer: Unit, stage: ReadStage) -> int:
        """Cycles from a result's issue until it can be read at this stage."""

    @abstractmethod
    def can_pair(self, older: Instruction, younger: Instruction) -> bool: ...

    @abstractmethod
    def favours(self, unit: Unit, previous: Unit) -> bool:
        """Whether such an instruction should overtake others that are ready too."""

    def extra_cycles(self, unit: Unit, previous: Unit) -> int:
        """What an instruction holds the pipeline for, beyond its own cycle."""
        return 0

    @abstractmethod
    def step_cycles(self, positions: int, channels: int, instructions: int, crowding: float) -> float:
        """A forecast for one step of a tile, to choose among tiles without scheduling each.

        `crowding` is the cycles by which a lack of spare registers delays loading ahead.
        """


_ONE_CYCLE = {
    ReadStage.EARLY: 2,
    ReadStage.FACTOR: 1,
    ReadStage.LATE: 1,
    ReadStage.ADDEND: 1,
    ReadStage.STORED: 0,
}
_TWO_CYCLES = {
    ReadStage.EARLY: 3,
    ReadStage.FACTOR: 2,
    ReadStage.LATE: 2,
    ReadStage.ADDEND: 1,
    ReadStage.STORED: 0,
}
_LATENCY = {
    Unit.LOAD: _ONE_CYCLE | {ReadStage.FACTOR: 2},
    Unit.MULTIPLY: _TWO_CYCLES,
    Unit.SATURATE: _TWO_CYCLES,
}
_OLDER_SLOT_ONLY = {Unit.WIDEN, Unit.PACK, Unit.SATURATE}
_EXCLUSIVE = ({Unit.MULTIPLY, Unit.STORE}, {Unit.SHIFTED, Unit.PACK, Unit.SATURATE})


@dataclass(frozen=True)
class DualIssue(IssueRules):
    """Two slots and one multiplier, as in a Cortex-M7. The aim is to keep the multiplier busy."""

    round_cost: float = 7.0
    call_cost: float = 28.0
    choices: int = 4

    def latency(self, writer: Unit, stage: ReadStage) -> int:
        return _LATENCY.get(writer, _ONE_CYCLE)[stage]

    def can_pair(self, older: Instruction, younger: Instruction) -> bool:
        units = {older.unit, younger.unit}
        if units == {Unit.LOAD} and older.address and younger.address:
            # Two loads pair only across the two banks, which is known only when they share a base.
            (base, offset), (other_base, other_offset) = older.address, younger.address
            return base == other_base and (offset - other_offset) % 8 == 4
        return younger.unit not in _OLDER_SLOT_ONLY and not any(units <= group for group in _EXCLUSIVE)

    def favours(self, unit: Unit, previous: Unit) -> bool:
        return unit is Unit.MULTIPLY

    def step_cycles(self, positions: int, channels: int, instructions: int, crowding: float) -> float:
        return max(positions * channels, instructions / 2) + crowding


@dataclass(frozen=True)
class SingleIssue(IssueRules):
    """One instruction a cycle, as in a Cortex-M4, and one more for each run of loads. The aim is few runs."""

    round_cost: float = 11.0
    call_cost: float = 40.0
    choices: int = 20

    def latency(self, writer: Unit, stage: ReadStage) -> int:
        """The Cortex-M33's. Keeping to them costs a Cortex-M4 nothing."""
        is_slow = writer in (Unit.LOAD, Unit.SHIFTED, Unit.MULTIPLY)
        return 2 if is_slow and stage < ReadStage.ADDEND else 1

    def can_pair(self, older: Instruction, younger: Instruction) -> bool:
        return False

    def favours(self, unit: Unit, previous: Unit) -> bool:
        return (unit is Unit.LOAD) == (previous is Unit.LOAD)

    def extra_cycles(self, unit: Unit, previous: Unit) -> int:
        return unit is Unit.LOAD and previous is not Unit.LOAD

    def step_cycles(self, positions: int, channels: int, instructions: int, crowding: float) -> float:
        # Eight sums and several inputs leave too few registers for all the loads to make one run.
        return instructions + 1 + (positions > 1) * (positions * channels // 8)


def issue_rules(issue_width: int) -> IssueRules:
    return DualIssue() if issue_width == 2 else SingleIssue()
