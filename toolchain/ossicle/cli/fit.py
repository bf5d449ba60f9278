"""ossicle fit"""

from pathlib import Path
from typing import Annotated

import typer

from ossicle.cli import options, training_options
from ossicle.support.errors import CheckError


def fit(
    model: options.Model,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The run folder. The same command again resumes it.")
    ],
    core: options.Core = None,
    clock: options.Clock = None,
    flash: options.Flash = "4MB",
    ram: options.Ram = "2MB",
    load: options.Load = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Fine-tune on these, and score on their validation speakers."),
    ] = None,
    noise: training_options.Noise = None,
    sensor: training_options.Sensor = None,
    trust_pairs: training_options.TrustPairs = False,
    body_channel: training_options.BodyChannel = None,
    steps: training_options.Steps = None,
    batch: training_options.Batch = None,
    backend: options.Backend = "tuned",
    optimise: options.Optimise = "balanced",
    as_json: options.Json = False,
) -> None:
    """Find the least pruning that fits a core and its budgets, and fine-tune the model there."""
    from ossicle import api
    from ossicle.reporting.tables import print_tables
    from ossicle.reporting.units import parse_hertz, parse_percent, parse_size

    found = api.fit(
        model,
        out,
        api.Budget(parse_size(flash), parse_size(ram), load=None if load is None else parse_percent(load)),
        core=core,
        clock_hz=None if clock is None else parse_hertz(clock),
        data=data or (),
        noise=noise or (),
        sensor=sensor,
        trust_pairs=trust_pairs,
        body_channel=body_channel,
        steps=steps,
        batch=batch,
        backend=backend,
        optimise=optimise,
    )
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        print_tables(found.tables())
    if not found.passed:
        raise CheckError(found.verdict)
