"""Checks firmware against the user's budgets and against what the chip allows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from ossicle.compiler.target import Target
from ossicle.device.boards import Board, board_names, load_board
from ossicle.reporting.own_board import OWN_BOARD
from ossicle.reporting.report import Footprint, Limit, Report, Symbol, Unit
from ossicle.reporting.units import format_quantity
from ossicle.support.errors import CheckError, InputError

SYMBOLS_SHOWN = 10
_FAILED_CHECKS = {
    "bit-exact": "the firmware is not bit-exact: its network's output differs from the integer interpreter's",
    "live audio": "the live audio did not run throughout: see live.{hops,overruns,clock_stops}",
    "trained": "this is a --timing-only build, not fit to ship; add --timing-only to check its time and size",
}


@dataclass(frozen=True)
class Budget:
    """Upper bounds in bytes, milliseconds and cycles.

    The chip's memories, the hop's deadline and bit-exactness always apply too.
    """

    flash: int = 4_000_000
    ram: int = 2_000_000
    regions: Mapping[str, int] = field(default_factory=dict)
    stack: int | None = None
    hop_ms: float | None = None
    cycles: int | None = None
    """For the worst hop."""
    load: float | None = None
    """The worst hop's time, in percent of the hop."""
    latency_ms: float | None = None
    late_hops: int | None = None
    """In a live run, which is otherwise allowed none."""
    accuracy_db: float | None = None
    """A lower bound. Without it, the one that the report was built to applies."""
    timing_only: bool = False
    """Accept a build whose weights or ranges are stand-ins."""

    def __post_init__(self) -> None:
        for name, bound in {**vars(self), **self.regions}.items():
            if isinstance(bound, int | float):
                check_bound(f"the {name} budget", bound)


def check_bound(what: str, bound: float) -> None:
    if not 0 <= bound < math.inf:
        raise InputError(f"{what} must be a finite number, zero or more, not {bound}")


def _at_most(name: str, source: str, value: float, limit: float, unit: Unit) -> Limit:
    return Limit(name=name, source=source, value=value, limit=limit, unit=unit, passed=value <= limit)


def _holds(name: str, passed: bool) -> Limit:
    return Limit(name=name, source="required", value=passed, limit=1, unit="check", passed=passed)


def at_least(name: str, score: float, limit: float) -> Limit:
    return Limit(name=name, source="budget", value=score, limit=limit, unit="score", passed=score >= limit)


def _memory_limits(firmware: Report | Footprint, budget: Budget, target: Target | None) -> Iterator[Limit]:
    board = target if isinstance(target, Board) else None
    for name, used, allowed, capacity in (
        ("flash", firmware.flash_bytes, budget.flash, board.flash_bytes if board else None),
        ("RAM", firmware.ram_bytes, budget.ram, board.ram_bytes if board else None),
    ):
        if used or isinstance(firmware, Footprint):
            yield _at_most(name, "budget", used, allowed, "bytes")
        elif allowed != getattr(Budget, name.lower()):
            raise InputError(f"{name} cannot be checked: the firmware did not give it; check its ELF instead")
        if capacity:
            yield _at_most(name, "chip", used, capacity, "bytes")

    banks = {region.name.lower(): region for region in firmware.regions}
    for region in banks.values():
        if region.used_bytes and (region.kind == "ram" or board is None):
            yield _at_most(region.name, "chip", region.used_bytes, region.size_bytes, "bytes")
    for name, allowed in budget.regions.items():
        if not banks:
            raise InputError(f"region {name} cannot be checked: the firmware is not linked for a known board")
        if name.lower() not in banks:
            raise InputError(f"no region named {name!r}; there are {', '.join(banks)}")
        region = banks[name.lower()]
        yield _at_most(region.name, "budget", region.used_bytes, allowed, "bytes")


def check_footprint(footprint: Footprint, budget: Budget, board: Target | None) -> list[Limit]:
    """Check what an ELF alone can show. A limit that it cannot show is refused, never passed."""
    if {budget.hop_ms, budget.cycles, budget.load, budget.latency_ms, budget.late_hops} != {None}:
        raise InputError("time is measured by running the firmware: check report.json, not the ELF")
    limits = list(_memory_limits(footprint, budget, board))
    if budget.stack is not None:
        if footprint.stack_reserved_bytes is None:
            raise InputError("the stack cannot be checked: the ELF has no stack section")
        limits.append(
            _at_most("reserved stack", "budget", footprint.stack_reserved_bytes, budget.stack, "bytes")
        )
    return limits


def _stack_limits(report: Report, budget: Budget) -> Iterator[Limit]:
    for source, limit in (("budget", budget.stack), ("reserved", report.stack_reserved_bytes)):
        if report.stack_bytes is not None and limit is not None:
            yield _at_most("stack", source, report.stack_bytes, limit, "bytes")
    if report.stack_bytes is None and budget.stack is not None:
        raise InputError(
            "the stack cannot be checked: this report's firmware was never run, or gave no depth"
        )


def _time_limits(report: Report, budget: Budget) -> Iterator[Limit]:
    if budget.latency_ms is not None:
        if report.latency_ms is None:
            raise InputError("latency cannot be checked: this model has no audio front end")
        yield _at_most("latency", "budget", report.latency_ms, budget.latency_ms, "ms")
    if reason := report.why_untimed:
        # A run that left no figure at all is a damaged report, which must not pass the deadline by default.
        damaged = report.measured_on and not any(each.mean for each in report.timings.values())
        if damaged or {budget.hop_ms, budget.cycles, budget.load} != {None}:
            raise InputError(f"the worst hop cannot be checked: {reason}")
        return
    cycles, basis = report.worst_hop_cycles or 0, " (estimate)" * report.cycles_are_estimates
    for source, limit in (("budget", budget.hop_ms), ("deadline", report.hop_ms)):
        if limit is not None:
            yield _at_most(f"worst hop{basis}", source, report.milliseconds(cycles), limit, "ms")
    if budget.cycles is not None:
        yield _at_most(f"worst hop's cycles{basis}", "budget", cycles, budget.cycles, "cycles")
    if budget.load is not None:
        if report.worst_hop_load is None:
            raise InputError("load cannot be checked: this model has no audio front end, and so no hop")
        yield _at_most(f"load{basis}", "budget", 100 * report.worst_hop_load, budget.load, "percent")


def _live_limits(report: Report, budget: Budget) -> Iterator[Limit]:
    if (live := report.live) is None:
        if budget.late_hops is not None:
            raise InputError("late hops cannot be checked: this report is not of a run with --live")
        return
    yield _holds("live audio", live.hops > 0 and not live.overruns and not live.clock_stops)
    source = "deadline" if budget.late_hops is None else "budget"
    basis = " (estimate)" * (live.measured_on != "board")
    yield _at_most(f"late hops{basis}", source, live.late_hops, budget.late_hops or 0, "hops")
    if budget.load is not None:
        yield _at_most(f"live load{basis}", "budget", 100 * live.load, budget.load, "percent")
    if budget.latency_ms is not None:
        if live.latency_ms is None:
            raise InputError("latency cannot be checked: it was not measured in this live run")
        yield _at_most("live latency", "budget", live.latency_ms, budget.latency_ms, "ms")


def check_fitness(report: Report, budget: Budget) -> Iterator[Limit]:
    """Whether the firmware is fit to ship, whatever its time and size."""
    if report.bit_exact is not None:
        yield _holds("bit-exact", report.bit_exact)
    floor_db = report.min_accuracy_db if budget.accuracy_db is None else budget.accuracy_db
    if floor_db is not None:
        if report.accuracy_db is None:
            raise InputError(
                "the report has no accuracy_db: it is of an int8 file, of --timing-only, or older"
            )
        yield at_least("accuracy_db", report.accuracy_db, floor_db)
    if report.fine_tuned is False and not budget.timing_only:
        yield _holds("trained", False)


def check_report(report: Report, budget: Budget | None = None) -> list[Limit]:
    """A limit that was asked for and that the report cannot show is refused, never passed."""
    budget = budget or Budget()
    # A bare core, or a board that only another machine knows, is held to the report's own memories.
    unknown = report.board == OWN_BOARD or (report.regions and report.board not in board_names())
    board = None if unknown else load_board(report.board)
    return [
        *_memory_limits(report, budget, board),
        *_stack_limits(report, budget),
        *_time_limits(report, budget),
        *_live_limits(report, budget),
        *check_fitness(report, budget),
    ]


def culprits(limits: Iterable[Limit], symbols: list[Symbol]) -> dict[str, list[Symbol]]:
    """The largest symbols in each memory that is over a limit."""
    found = {
        limit.name: [symbol for symbol in symbols if limit.name.lower() in map(str.lower, symbol.memories)]
        for limit in limits
        if not limit.passed
    }
    return {memory: largest[:SYMBOLS_SHOWN] for memory, largest in found.items() if largest}


def describe(limit: Limit) -> str:
    if limit.unit == "check":
        return f"{limit.name}: yes" if limit.passed else _FAILED_CHECKS[limit.name]
    value, bound = (format_quantity(figure, limit.unit) for figure in (limit.value, limit.limit))
    if limit.unit == "bytes":
        value = f"{limit.value:,.0f} bytes"
        bound = f"{limit.limit:,.0f}"
    relation = "within" if limit.passed else "under" if limit.unit == "score" else "over"
    return f"{limit.name} is {value}, {relation} the {limit.source} limit of {bound}"


def require(limits: Iterable[Limit]) -> None:
    if failures := [describe(limit) for limit in limits if not limit.passed]:
        raise CheckError("; ".join(failures))
