"""A report's tables as plain cells, for the terminal, Markdown and HTML alike."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as TerminalTable
from rich.text import Text

from ossicle.reporting.budget import culprits
from ossicle.reporting.report import Limit, Report, Symbol, Timing
from ossicle.reporting.units import format_quantity, format_size

FAIL = "FAIL"
UNWRAPPED_WIDTH = 240


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """Columns after these hold figures and are set to the right."""


def timing_basis(report: Report) -> str:
    clock = f"at {report.clock_hz / 1e6:g} MHz"
    if report.measured_on == "simulator":
        return "a simulator that does not model cycles: these times mean nothing"
    if report.cycles_are_estimates and not report.worst_hop_cycles:
        return f"emulator: instructions only, as there is no cycle model of the {report.core}"
    if report.cycles_are_estimates:
        return f"emulator {clock}: cycles and times are estimates"
    return f"measured on the board {clock}"


_TIMING_HEADER = ["mean cycles", "p99", "worst", "mean ms", "instructions"]


def _timing_cells(report: Report, timing: Timing) -> list[str]:
    mean, percentile, worst, instructions = (
        "-" if count is None else f"{count:,.0f}"
        for count in (timing.cycles_mean, timing.cycles_p99, timing.cycles_max, timing.instructions_mean)
    )
    time = "-" if timing.cycles_mean is None else f"{report.milliseconds(timing.cycles_mean):.3f}"
    return [mean, percentile, worst, time, instructions]


def stage_table(report: Report) -> Table:
    timings = dict(report.stages)
    if len(timings) > 1 and report.total:
        timings["whole hop"] = report.total
    rows = [[name, *_timing_cells(report, timing)] for name, timing in timings.items()]
    return Table(f"Time by stage ({timing_basis(report)})", ["stage", *_TIMING_HEADER], rows)


def layer_time_table(report: Report) -> Table:
    rows = [[layer.name, *_timing_cells(report, layer.timing)] for layer in report.layers if layer.timing]
    return Table(f"Time by layer ({timing_basis(report)})", ["layer", *_TIMING_HEADER], rows)


def layer_memory_table(report: Report) -> Table:
    rows = [
        [
            layer.name,
            layer.operator,
            layer.region,
            *(f"{count:,}" for count in (layer.weight_bytes, layer.activation_bytes, layer.macs)),
        ]
        for layer in report.layers
    ]
    header = ["layer", "operator", "read from", "weights", "output", "MACs"]
    return Table("Memory by layer, in bytes", header, rows, text_columns=3)


def limit_table(limits: Iterable[Limit], title: str = "Budgets") -> Table:
    rows = [
        [
            limit.name,
            limit.source,
            format_quantity(limit.value, limit.unit),
            ("at least " if limit.unit == "score" else "") + format_quantity(limit.limit, limit.unit),
            f"{limit.value / limit.limit:.1%}"
            if limit.limit and limit.unit not in ("score", "check")
            else "-",
            "ok" if limit.passed else FAIL,
        ]
        for limit in limits
    ]
    return Table(title, ["what", "set by", "value", "limit", "used", "result"], rows, text_columns=2)


def symbol_table(memory: str, symbols: Iterable[Symbol]) -> Table:
    rows = [[symbol.name, f"{symbol.size_bytes:,}"] for symbol in symbols]
    return Table(f"Largest symbols in {memory}", ["symbol", "bytes"], rows)


def width_table(report: Report) -> Table:
    """Layers that pruning treated alike share a row."""
    groups: dict[tuple[int, int], list[str]] = {}
    for name, width in report.widths.items():
        if width.pruned != width.dense:
            groups.setdefault((width.dense, width.pruned), []).append(name)
    rows = [
        [", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else ""), str(dense), str(pruned)]
        for (dense, pruned), names in sorted(groups.items())
    ]
    return Table("Widths before and after pruning", ["layers", "dense", "pruned"], rows)


def artifact_rows(artifacts: Mapping[str, str | None]) -> list[list[str]]:
    here = f"{Path.cwd()}{os.sep}"
    return [[kind, path.removeprefix(here)] for kind, path in artifacts.items() if path]


def summary_table(report: Report) -> Table:
    pruning = "" if report.prune is None else f", pruned by {report.prune:.0%}" if report.prune else ", dense"
    rows = [
        ["size", f"{report.params:,} parameters, {report.macs:,} MACs"],
        ["memory", f"{format_size(report.flash_bytes)} of flash, {format_size(report.ram_bytes)} of RAM"],
    ]
    if report.hop_ms and report.latency_ms:
        rows.append(["latency", f"{report.latency_ms:g} ms, sound in to sound out; hop {report.hop_ms:g} ms"])
    if share := report.worst_hop_load:
        rows.append(["load", f"{share:.1%} in the worst hop" + " (estimate)" * report.cycles_are_estimates])
    if live := report.live:
        latency = "" if live.latency_ms is None else f"{live.latency_ms:g} ms from pins to pins; "
        load = f"load {live.mean_load:.1%}, at worst {live.load:.1%}"
        load += " (estimates)" * (live.measured_on != "board")
        rows.append(["wiring", f"{live.wiring}, at {live.bus_rate / 1000:g} kHz"])
        rows.append(["live", f"{latency}{load}; {live.late_hops} of {live.hops} hops late"])
    if report.bit_exact is not None:
        verdict = "yes, equal to" if report.bit_exact else "NO, differs from"
        rows.append(["bit-exact", f"{verdict} the integer interpreter ({report.hops} runs of the network)"])
    rows += [["note", note] for note in report.notes]
    rows += artifact_rows(report.artifacts)
    goal = "" if report.optimise == "balanced" else f" for {report.optimise}"
    return Table(f"{report.model}{pruning}, {report.backend} back end{goal}, {report.board}", [], rows, 2)


def print_tables(tables: Iterable[Table]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = UNWRAPPED_WIDTH
    for table in tables:
        if not table.rows:
            continue
        shown = TerminalTable(
            box=box.SIMPLE_HEAD, show_header=bool(table.header), show_edge=False, padding=(0, 0, 0, 1)
        )
        for column, heading in enumerate(table.header or [""] * len(table.rows[0])):
            figures = column >= table.text_columns
            shown.add_column(
                Text(heading), justify="right" if figures else "left", no_wrap=figures, overflow="fold"
            )
        for row in table.rows:
            shown.add_row(*map(Text, row), style="bold red" if row[-1] == FAIL else None)
        console.print(Text(table.title, style="bold"))
        console.print(shown)
        console.print()


def budget_tables(limits: list[Limit], symbols: list[Symbol]) -> list[Table]:
    return [limit_table(limits), *(symbol_table(*found) for found in culprits(limits, symbols).items())]


def print_report(report: Report, *, layers: bool = False) -> None:
    detail = [layer_memory_table(report), layer_time_table(report)] if layers else [width_table(report)]
    budgets = budget_tables(report.limits, report.largest_symbols)
    print_tables([*detail, stage_table(report), *budgets, summary_table(report)])
