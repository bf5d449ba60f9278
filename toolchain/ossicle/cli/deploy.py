from pathlib import Path
from typing import Annotated

import typer

from ossicle.cli import options
from ossicle.errors import CheckError, InputError


def deploy(
    model: options.Model,
    board: options.Board = None,
    emulate: options.Emulate = False,
    port: options.Port = None,
    probe: options.Probe = None,
    prune: options.Prune = None,
    backend: options.Backend = "tuned",
    timing_only: options.TimingOnly = False,
    data: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Train, prune and fine-tune on these first.")
    ] = None,
    noise: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Noise to mix into --data.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps of training, and of fine-tuning. Default: the recipe's.")
    ] = None,
    body: options.Body = None,
    mic: options.Mic = None,
    flash: options.Flash = "4MB",
    ram: options.Ram = "2MB",
    tflite: options.Tflite = True,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Build a model's firmware, run it, and check its budgets."""
    from ossicle import deployment
    from ossicle.pipeline import Pipeline
    from ossicle.recording import recording_or_demo
    from ossicle.reporting.budget import Budget, require
    from ossicle.reporting.report import Report
    from ossicle.reporting.tables import print_report
    from ossicle.reporting.units import parse_size
    from ossicle.target import Target

    def show(report: Report) -> None:
        if as_json:
            print(report.to_json())
        else:
            print_report(report)

    target, recording = Target.choose(board, emulate, port, probe), recording_or_demo(body, mic)
    budget = Budget(flash=parse_size(flash), ram=parse_size(ram))
    if not data and (noise or steps):
        raise InputError("--noise and --steps are for training, which needs --data")
    if data:
        from ossicle.training.runs import Sources, train

        model = str(train(model, Sources(data, noise or []), ratio=prune, steps=steps).folder)
    pipeline = Pipeline(model, prune, backend=backend, timing_only=timing_only, board=target.board)
    try:
        report = deployment.deploy(
            pipeline,
            target,
            (out or Path("build", pipeline.label)).expanduser(),
            recording=recording,
            budget=budget,
            tflite=tflite,
        )
    except deployment.NotRunError as error:
        show(error.report)
        raise
    show(report)
    if not report.bit_exact:
        raise CheckError("the firmware's network output differs from the integer interpreter's")
    require(report.limits)
