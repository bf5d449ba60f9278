"""ossicle train"""

from typing import Annotated

import typer

from ossicle.cli import options, training_options
from ossicle.support import extras


def train(
    model: options.Model,
    data: training_options.Data,
    noise: training_options.Noise = None,
    rooms: training_options.Rooms = None,
    out: training_options.RunFolder = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Adapt this trained model instead of starting afresh."),
    ] = None,
    phonemes: Annotated[
        str | None,
        typer.Option("--phonemes", metavar="MODEL", help="Take this model's phoneme model as it is."),
    ] = None,
    prune: options.Prune = None,
    steps: training_options.Steps = None,
    batch: training_options.Batch = None,
    seed: Annotated[int | None, typer.Option("--seed", min=0, help="Default: the recipe's.")] = None,
    sensor: training_options.Sensor = None,
    trust_pairs: training_options.TrustPairs = False,
    body_channel: training_options.BodyChannel = None,
    devices: training_options.Devices = 1,
    nodes: training_options.Nodes = 1,
) -> None:
    """Train a model, prune it and fine-tune it. Prints the run folder, which serves as a MODEL."""
    extras.require("train", "ossicle train")
    from ossicle.training import runs

    trained = runs.train(
        model,
        runs.TrainingSources(data, noise or (), sensor, trust_pairs, body_channel, rooms or ()),
        out,
        ratio=prune,
        steps=steps,
        batch=batch,
        seed=seed,
        start=start,
        phonemes=phonemes,
        machines=runs.Machines(devices, nodes),
    )
    if runs.is_first_process():
        print(trained.folder)
