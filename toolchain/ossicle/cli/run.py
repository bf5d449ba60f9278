from pathlib import Path
from typing import Annotated, Literal

import typer

from ossicle.cli import options
from ossicle.support.errors import InputError
from ossicle.support.progress import say


def run(
    model: options.AnyModel,
    inputs: Annotated[
        Path, typer.Option(metavar="FILE", help="Consecutive frames: an .npz by input name, or an .npy.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The .npz to write.")],
    engine: Annotated[
        Literal["int", "float", "firmware"] | None,
        typer.Option(
            help="The generated C on this computer, the file as it is, or the firmware. "
            "Default: int, or firmware where a board or a core is named."
        ),
    ] = None,
    calibration: options.Calibration = None,
    activations: options.Activations = None,
    state: options.State = None,
    shape: options.Shape = None,
    constant: options.Constant = None,
    min_accuracy: options.MinAccuracy = None,
    prune: options.Prune = None,
    backend: options.Backend = "tuned",
    board: options.Board = None,
    emulate: options.Emulate = False,
    port: options.Port = None,
    probe: options.Probe = None,
    core: options.Core = None,
) -> None:
    """Give a network's outputs for your own inputs. Without --calibration, it is calibrated on those."""
    from ossicle.support.outputs import check_replaceable, keep_inputs
    from ossicle.workflows.run import run_model, save_arrays_by_name

    if output.suffix.lower() != ".npz":
        raise InputError(f"{output}: the outputs are written as an .npz; give that ending")
    engine = engine or ("firmware" if board or emulate or port or probe or core else "int")
    if engine != "firmware" and (board or port or probe):
        raise InputError("--board, --port and --probe go with --engine firmware")
    keep_inputs([Path(model), inputs, calibration], [output])
    check_replaceable(output)
    spec = options.model_spec(
        model, prune, False, calibration, activations, state, shape, constant, min_accuracy
    )
    site = options.site(board, emulate, port, probe, core)
    results = run_model(spec, inputs, engine=engine, backend=backend, target=site)
    save_arrays_by_name(output, results)
    say(f"Wrote {output}: " + ", ".join(f"{name!r} of {list(each.shape)}" for name, each in results.items()))
