from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ossicle.cli import options
from ossicle.support.errors import InputError

if TYPE_CHECKING:
    from ossicle.reporting.report import Limit, Report


def on_bad_usage(given: dict[str, Any]) -> None:
    from ossicle.workflows.gating import VerdictFiles

    files = (Path(given[name]) if given.get(name) else None for name in ("junit", "markdown"))
    VerdictFiles(str(given.get("target")), *files).write_unfinished("the command line is not valid")


def budget(
    target: Annotated[
        Path, typer.Argument(metavar="REPORT.json|FIRMWARE.elf", help="A report, or any Cortex-M ELF.")
    ],
    flash: options.Flash = "4MB",
    ram: options.Ram = "2MB",
    region: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SIZE", help="Budget for one memory, as in dtcm=96KiB. May be repeated."),
    ] = None,
    stack: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Budget for the stack: measured, or reserved in an ELF."),
    ] = None,
    hop_time: Annotated[
        str | None, typer.Option(metavar="TIME", help="Budget for the worst hop, as in 4ms.")
    ] = None,
    cycles: Annotated[
        str | None, typer.Option(metavar="COUNT", help="Budget for the worst hop's cycles, as in 1.9M.")
    ] = None,
    load: options.Load = None,
    latency: Annotated[
        str | None, typer.Option(metavar="TIME", help="Budget from sound in to sound out, as in 40ms.")
    ] = None,
    late_hops: Annotated[
        int | None, typer.Option(metavar="N", help="Late hops allowed in a live run. Default: none.")
    ] = None,
    min_accuracy: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Lowest accuracy_db allowed. Default: what the model was built to."),
    ] = None,
    timing_only: Annotated[
        bool, typer.Option("--timing-only", help="Accept the report of a --timing-only build.")
    ] = False,
    clips: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Test clips to score the report's model on.")
    ] = None,
    min_pesq: Annotated[float | None, typer.Option(help="Lowest mean PESQ allowed on --clips.")] = None,
    min_stoi: Annotated[float | None, typer.Option(help="Lowest mean STOI allowed on --clips.")] = None,
    board: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Whose memories an ELF must fit. Default: nucleo-h753zi; `none` for another chip.",
        ),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Check flash, RAM, stack, time and quality against budgets."""
    from ossicle.reporting import gates
    from ossicle.reporting.budget import Budget, require
    from ossicle.reporting.tables import budget_tables, print_tables
    from ossicle.reporting.units import parse_count, parse_milliseconds, parse_percent, parse_size
    from ossicle.workflows.gating import VerdictFiles, check_file

    floors = {name: floor for name, floor in (("pesq", min_pesq), ("stoi", min_stoi)) if floor is not None}

    def quality(report: Report) -> list[Limit]:
        from ossicle.evaluation.quality import check_quality

        return check_quality(report, clips, floors) if clips else []

    files = VerdictFiles(str(target), junit, markdown)
    with files.pending(target):
        regions = options.pairs("--region", region, "dtcm=96KiB")
        allowed = Budget(
            flash=parse_size(flash),
            ram=parse_size(ram),
            regions={name: parse_size(size) for name, size in regions.items()},
            stack=None if stack is None else parse_size(stack),
            hop_ms=None if hop_time is None else parse_milliseconds(hop_time),
            cycles=None if cycles is None else parse_count(cycles),
            load=None if load is None else parse_percent(load),
            latency_ms=None if latency is None else parse_milliseconds(latency),
            late_hops=late_hops,
            accuracy_db=min_accuracy,
            timing_only=timing_only,
        )
        if bool(floors) != bool(clips):
            raise InputError("a quality gate needs both --clips and one of --min-pesq and --min-stoi")
        verdict = check_file(target, allowed, board, quality if clips else None)
        files.write(verdict)
    if as_json:
        print(gates.to_json(*verdict.parts))
    else:
        print_tables(budget_tables(verdict.limits, verdict.symbols))
    require(verdict.limits)
