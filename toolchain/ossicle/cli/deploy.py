from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ossicle.cli import options, training_options
from ossicle.cli.printing import show_verdict
from ossicle.support import extras
from ossicle.support.errors import InputError


def _live_variant(live: bool | None, wiring: str | None) -> list[str]:
    return ["live", *([Path(wiring).stem] if wiring else [])] if live else []


def on_bad_usage(given: dict[str, Any]) -> None:
    from ossicle.workflows.folders import results_folder

    spec = options.model_spec(given.get("model") or "", given.get("prune"))
    variants = options.variants(given.get("backend"), given.get("optimise"), given.get("core"))
    variants += _live_variant(given.get("live"), given.get("wiring"))
    results_folder(spec, given.get("out") and Path(given["out"]), *variants, measured=True)


def deploy(
    model: options.AnyModel,
    board: options.Board = None,
    emulate: options.Emulate = False,
    port: options.Port = None,
    probe: options.Probe = None,
    live: Annotated[
        bool, typer.Option("--live", help="Firmware that runs by itself, from sensors to an amplifier.")
    ] = False,
    wiring: options.Wiring = None,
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
    data: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Train, prune and fine-tune on these first.")
    ] = None,
    noise: training_options.Noise = None,
    sensor: training_options.Sensor = None,
    trust_pairs: training_options.TrustPairs = False,
    body_channel: training_options.BodyChannel = None,
    steps: training_options.Steps = None,
    batch: training_options.Batch = None,
    body: options.Body = None,
    mic: options.Mic = None,
    flash: options.Flash = "4MB",
    ram: options.Ram = "2MB",
    tflite: options.Tflite = True,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Build a model's firmware, run it, and check its budgets."""
    from ossicle.audio.recording import recording_or_demo
    from ossicle.device.live_layout import live_board
    from ossicle.device.wiring import load_wiring
    from ossicle.reporting.budget import Budget
    from ossicle.reporting.units import parse_size
    from ossicle.workflows import deploy as workflow
    from ossicle.workflows.build import Build
    from ossicle.workflows.folders import results_folder
    from ossicle.workflows.loading import open_model

    spec = options.model_spec(
        model, prune, timing_only, calibration, activations, state, shape, constant, min_accuracy
    )
    variants = options.variants(backend, optimise, core) + _live_variant(live, wiring)
    if out or not data:
        out = results_folder(spec, out, *variants, measured=True)
    site = options.site(board, emulate, port, probe, core, clock)
    if wiring and not live:
        raise InputError("--wiring goes with --live")
    wired = load_wiring(wiring) if live else None
    if live:
        live_board(site.target)  # Before any training.
    recording = recording_or_demo(body, mic, body_channel, trust_pairs)
    budget = Budget(flash=parse_size(flash), ram=parse_size(ram))
    if data:
        extras.require("train", "--data")
        from ossicle.training.runs import TrainingSources, train

        sources = TrainingSources(data, noise or [], sensor, trust_pairs, body_channel)
        spec = replace(spec, path=str(train(model, sources, ratio=prune, steps=steps, batch=batch).folder))
    elif noise or sensor or trust_pairs or steps or batch:
        raise InputError("--noise, --sensor, --trust-pairs, --steps and --batch go with --data")
    folder = results_folder(spec, out, *variants, measured=True)
    build = Build(open_model(spec), site.target, backend, optimise)
    show_verdict(
        lambda: workflow.deploy(
            build, site, folder, recording=recording, budget=budget, tflite=tflite, wiring=wired
        ),
        as_json,
    )
