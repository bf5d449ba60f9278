"""Options of the commands that train."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    list[str],
    typer.Option(
        "--data", metavar="SOURCE", help="Pairs and clean speech: a folder, manifest or Hub name. Repeatable."
    ),
]
Noise = Annotated[
    list[str] | None,
    typer.Option(
        "--noise", metavar="SOURCE", help="Noise recordings. Default: noise/ in the data, or made-up noise."
    ),
]
Rooms = Annotated[
    list[str] | None,
    typer.Option(
        "--rooms", metavar="SOURCE", help="Impulse responses for the noise. Default: made-up rooms only."
    ),
]
Sensor = Annotated[
    str | None,
    typer.Option(
        "--sensor", metavar="NAME", help="Vibravox's column, or the word that marks the sensor's files."
    ),
]
TrustPairs = Annotated[
    bool,
    typer.Option(
        "--trust-pairs", help="Take each pair as it is: no check for a swap, and no change of timing."
    ),
]
BodyChannel = Annotated[
    str | None,
    typer.Option(
        "--body-channel",
        metavar="CHANNEL",
        help="The sensor's channel in a file of several: left, right, x, y, z or a number from 1. "
        "Default: the clearest axis, or the right of a microphone and a sensor.",
    ),
]
RunFolder = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="The run folder. The same command again resumes it."),
]
Steps = Annotated[
    int | None, typer.Option("--steps", min=1, help="Steps of each stage. Default: the recipe's.")
]
Batch = Annotated[int | None, typer.Option("--batch", min=1, help="Clips a step. Default: the recipe's.")]
Devices = Annotated[
    int, typer.Option("--devices", min=1, help="Processes on each machine: one a GPU, or on CPUs.")
]
Nodes = Annotated[int, typer.Option("--nodes", min=1, help="Machines, all of which see the run folder.")]
