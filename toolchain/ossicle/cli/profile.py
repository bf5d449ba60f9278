from typing import Annotated

import typer

from ossicle.cli import options, training_options
from ossicle.support.errors import CheckError, InputError


def profile(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="As for deploy. Left out with --attach.")
    ] = None,
    attach: Annotated[
        bool, typer.Option("--attach", help="Profile the firmware that a board already holds.")
    ] = False,
    board: options.Board = None,
    emulate: options.Emulate = False,
    port: options.Port = None,
    probe: options.Probe = None,
    baud: Annotated[
        int | None, typer.Option("--baud", min=1, help="For --attach to your own board. Default: 1000000.")
    ] = None,
    core: options.Core = None,
    clock: options.Clock = None,
    prune: options.Prune = None,
    backend: options.Backend = "tuned",
    optimise: options.Optimise = "balanced",
    timing_only: options.TimingOnly = False,
    calibration: options.Calibration = None,
    activations: options.Activations = None,
    state: options.State = None,
    shape: options.Shape = None,
    constant: options.Constant = None,
    min_accuracy: options.MinAccuracy = None,
    body: options.Body = None,
    mic: options.Mic = None,
    body_channel: training_options.BodyChannel = None,
    trust_pairs: training_options.TrustPairs = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV alone on standard output.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show cycles and memory by stage and by layer."""
    if as_csv and as_json:
        raise InputError("choose one of --csv and --json")
    build_options = (
        timing_only,
        core,
        clock,
        calibration,
        activations,
        state,
        shape,
        constant,
        min_accuracy,
        prune is not None,
    )
    if attach and (model or emulate or any(build_options)):
        raise InputError(
            "--attach takes the board as it is: leave out MODEL, --emulate and the build's options"
        )
    if baud and not attach:
        raise InputError("--baud goes with --attach")
    if not attach and not model:
        raise InputError("name a MODEL, or use --attach for a board that is already flashed")

    from ossicle.audio.recording import recording_or_demo
    from ossicle.reporting.spreadsheet import to_csv
    from ossicle.reporting.tables import print_report
    from ossicle.workflows import measure
    from ossicle.workflows.build import Build
    from ossicle.workflows.loading import open_model

    site = options.site(board, emulate, port, probe, core, clock)
    recording = recording_or_demo(body, mic, body_channel, trust_pairs)
    if model:
        spec = options.model_spec(
            model, prune, timing_only, calibration, activations, state, shape, constant, min_accuracy
        )
        report = measure.profile(Build(open_model(spec), site.target, backend, optimise), site, recording)
    else:
        report = measure.profile_attached(site.attached(baud), recording)
    if as_json:
        print(report.to_json())
    elif as_csv:
        print(to_csv(report), end="")
    else:
        print_report(report, layers=True)
    if report.bit_exact is False:
        raise CheckError("the firmware's network output differs from the integer interpreter's")
