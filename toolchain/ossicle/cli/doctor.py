import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

import typer

from ossicle.cli import options
from ossicle.device.checklist import UNTRIED, PowerOnStep, StepResult
from ossicle.support.errors import CheckError, InputError

if TYPE_CHECKING:
    from ossicle.device.site import Site
    from ossicle.device.wiring import SensorWiring


def complete_arguments(arguments: Sequence[str]) -> list[str]:
    """Typer has no option whose value may be left out."""
    return [
        "--board=" if argument == "--board" and following.startswith("-") else argument
        for argument, following in pairwise([*arguments, "-"])
    ]


def doctor(
    board: Annotated[
        str | None,
        typer.Option(
            "--board",
            metavar="[NAME]",
            help="Fail unless this board's probe and port are usable, and go through its first power-on.",
        ),
    ] = None,
    wiring: options.Wiring = None,
    flash: Annotated[
        bool, typer.Option("--flash", help="Replace the board's firmware, to check its sensors as you speak.")
    ] = False,
    port: options.Port = None,
    probe: options.Probe = None,
    emulate: options.Emulate = False,
    as_json: options.Json = False,
) -> None:
    """Check the compilers, packages, probe and port, and say how to mend each."""
    from ossicle.device.boards import DEFAULT_BOARD, load_board
    from ossicle.device.doctor import examine
    from ossicle.device.wiring import load_wiring

    if (port or probe) and not flash:
        raise InputError("--port and --probe go with --flash")
    named, wired = load_board(name := board or DEFAULT_BOARD), load_wiring(wiring)
    walking = bool(board is not None or wiring or flash or emulate)
    findings = examine(named, needs_hardware=walking and not (emulate or port))
    failed = [finding.subject for finding in findings if finding.required and not finding.passed]
    if not as_json:
        for finding in findings:
            verdict = "ok" if finding.passed else "FAIL" if finding.required else "note"
            _print(verdict, f"{finding.subject}: {finding.detail}", fix=finding.fix)

    results = dict.fromkeys(PowerOnStep, StepResult()) if walking else {}
    if (flash or emulate) and not failed:
        results |= _checked(options.site(name, emulate, port, probe), wired)
    failed += [step.name.lower() for step, result in results.items() if result.verdict == "failed"]
    if as_json:
        steps = [
            {"step": step.name.lower(), "check": step.value, **asdict(results[step])} for step in results
        ]
        print(
            json.dumps({"schema": 1, "findings": list(map(asdict, findings)), "checklist": steps}, indent=2)
        )
    elif walking:
        print(
            f"\nFirst power-on of the {'emulated ' * emulate}{named.name}, wired as {wired.name}\n{UNTRIED}"
        )
        _print_checklist(results, wired.pins(named))
        if not (flash or emulate):
            print("After steps 1 and 2, --flash checks 3 to 7 for you. It replaces the board's firmware.")
    if failed:
        raise CheckError(f"needs mending: {', '.join(failed)}")


def _checked(site: Site, wiring: SensorWiring) -> dict[PowerOnStep, StepResult]:
    from rich.text import Text

    from ossicle.audio.levels import PeakMeter
    from ossicle.cli.meters import display
    from ossicle.workflows.capture import ROLES
    from ossicle.workflows.power_on import check_board

    request = "The demo clip is playing" if site.emulate else "Wear the sensor, and count aloud to ten"
    with display() as screen:
        asked = False

        def show(meter: PeakMeter, seconds_left: float) -> None:
            nonlocal asked
            if not asked:
                screen.tell(request, "bold")
            asked = True
            screen.show(ROLES, meter, Text(f"{seconds_left:.0f} s left", "dim"))

        return check_board(site, wiring, show)


def _print_checklist(results: dict[PowerOnStep, StepResult], pins: list[tuple[str, str]]) -> None:
    for number, (step, result) in enumerate(results.items(), 1):
        details = [f"{pin:<5} {wire}" for wire, pin in pins] if step is PowerOnStep.WIRES else [result.detail]
        verdict = "FAIL" if result.verdict == "failed" else result.verdict
        _print(verdict, f"{number}. {step.value}", *details, fix=result.fix)


def _print(verdict: str, line: str, *details: str, fix: str) -> None:
    print(f"{verdict:<5} {line}")
    for detail in filter(None, details):
        print(f"         {detail}")
    if fix:
        print(f"      fix: {fix}")
