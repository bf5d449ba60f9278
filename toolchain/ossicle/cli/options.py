"""Arguments and options that several commands share, declared once."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ossicle.support.errors import InputError

if TYPE_CHECKING:
    from ossicle.device.site import Site
    from ossicle.workflows.spec import ModelSpec


def _checked_ratio(ratio: float | None) -> float | None:
    if ratio is not None and not 0 <= ratio < 1:
        raise typer.BadParameter("give a fraction from 0 up to 1, such as 0.4 for 40%")
    return ratio


Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A shipped model (see `ossicle models`), a recipe file or a run folder."
    ),
]
AnyModel = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A shipped model (see `ossicle models`), a recipe, a run folder, or your own .tflite or .onnx.",
    ),
]
Prune = Annotated[
    float | None,
    typer.Option(
        "--prune",
        metavar="RATIO",
        callback=_checked_ratio,
        help="Fraction of channels removed; 0 is the dense model. Default: the recipe's.",
    ),
]
TimingOnly = Annotated[
    bool,
    typer.Option(
        "--timing-only",
        help="Stand in for missing weights or calibration. It shows time and size; the output is wrong.",
    ),
]
Backend = Annotated[
    Literal["tuned", "cmsis-nn"], typer.Option("--backend", help="Which kernels the compiler emits.")
]
Optimise = Annotated[
    Literal["speed", "balanced", "size"],
    typer.Option("--optimise", help="What the tuned kernels favour. The output is the same."),
]
Calibration = Annotated[
    Path | None,
    typer.Option(
        "--calibration",
        metavar="FILE",
        help="Sample inputs for a float file (.npy, or .npz by input name); audio for a recipe.",
    ),
]
Activations = Annotated[
    Literal["int16", "int8"] | None,
    typer.Option("--activations", help="int8 saves RAM, and is less exact. Default: the recipe's, or int16."),
]
State = Annotated[
    list[str] | None,
    typer.Option(
        "--state",
        metavar="IN=OUT|none",
        help="In a file, an input that is fed from an output. May be repeated. Default: found from the file.",
    ),
]
Shape = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=1,576",
        help="The shape of an input that an .onnx leaves open. May be repeated.",
    ),
]
Constant = Annotated[
    list[str] | None,
    typer.Option("--constant", metavar="NAME=VALUE", help="Fix an input of an .onnx. May be repeated."),
]
MinAccuracy = Annotated[
    float | None,
    typer.Option(
        "--min-accuracy",
        metavar="DB",
        help="Raise precision to stay this near the float model. Default: 30 for a calibrated .onnx.",
    ),
]
Core = Annotated[
    str | None,
    typer.Option(
        "--core", metavar="NAME", help="A core with no board and zero-wait memory, such as cortex-m4f."
    ),
]
Clock = Annotated[
    str | None, typer.Option("--clock", metavar="RATE", help="The clock of --core, such as 128MHz.")
]
Board = Annotated[
    str | None,
    typer.Option("--board", metavar="NAME", help="Flash and run this board. Default: the emulated board."),
]
Emulate = Annotated[bool, typer.Option("--emulate", help="Use the emulated board; cycles are estimates.")]
Port = Annotated[
    str | None,
    typer.Option("--port", metavar="PORT", help="The board's serial port. Default: found from its probe."),
]
Probe = Annotated[
    str | None,
    typer.Option("--probe", metavar="ID", help="Which debug probe, when several are plugged in."),
]
Wiring = Annotated[
    str | None,
    typer.Option(
        "--wiring",
        metavar="NAME|FILE",
        help="What is on the audio pins: i2s (default), tdm, taps or a .toml.",
    ),
]
Out = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Folder for the results. Default: under build/.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Markdown = Annotated[Path | None, typer.Option("--markdown", metavar="FILE", help="Also write Markdown.")]
Flash = Annotated[
    str, typer.Option("--flash", metavar="SIZE", help="Flash budget. MB is 1000 kB; MiB is 1024 KiB.")
]
Ram = Annotated[str, typer.Option("--ram", metavar="SIZE", help="RAM budget, over all regions.")]
Load = Annotated[
    str | None,
    typer.Option("--load", metavar="PERCENT", help="Budget for the worst hop, as a share of the hop: 25%."),
]
Body = Annotated[
    Path | None,
    typer.Option(
        "--body", metavar="FILE", help="The body sensor's recording. Default: a synthetic demo clip."
    ),
]
Mic = Annotated[Path | None, typer.Option("--mic", metavar="FILE", help="The noisy microphone's recording.")]
SoundCard = Annotated[
    str | None,
    typer.Option(
        "--sound-card", metavar="NAME", help="Its number, or a part of its name. Default: the system's."
    ),
]
CardBodyChannel = Annotated[
    str | None,
    typer.Option(
        "--body-channel",
        metavar="CHANNEL",
        help="The sensor's input on a card: left, right or a number from 1. Default: right.",
    ),
]
CardRate = Annotated[
    int | None,
    typer.Option("--rate", metavar="HZ", min=8000, max=384_000, help="The card's rate. Default: its own."),
]
Tflite = Annotated[
    bool, typer.Option("--tflite/--no-tflite", help="Also convert to TFLite, where TensorFlow is installed.")
]


def model_spec(
    model: str,
    prune: float | None,
    timing_only: bool = False,
    calibration: Path | None = None,
    activations: str | None = None,
    state: list[str] | None = None,
    shape: list[str] | None = None,
    constant: list[str] | None = None,
    min_accuracy: float | None = None,
) -> ModelSpec:
    from ossicle.workflows.spec import ModelSpec

    bits = int(activations.removeprefix("int")) if activations else None
    loops = {} if state == ["none"] else pairs("--state", state, "h_in=h_out") or None
    shapes = _parsed("--shape", shape, "input=1,576", lambda text: tuple(map(int, text.split(","))))
    constants = _parsed("--constant", constant, "sr=16000", float)
    return ModelSpec(model, calibration, timing_only, bits, prune, loops, shapes, constants, min_accuracy)


def _parsed[T](
    option: str, settings: list[str] | None, example: str, parse: Callable[[str], T]
) -> dict[str, T]:
    try:
        return {name: parse(text) for name, text in pairs(option, settings, example).items()}
    except ValueError as error:
        raise InputError(f"{option} takes a name and numbers, as in {example}") from error


def site(
    board: str | None = None,
    emulate: bool = False,
    port: str | None = None,
    probe: str | None = None,
    core: str | None = None,
    clock: str | None = None,
) -> Site:
    from ossicle.device.site import Site
    from ossicle.reporting.units import parse_hertz

    return Site.choose(board, emulate, port, probe, core, None if clock is None else parse_hertz(clock))


def variants(backend: str | None, optimise: str | None, core: str | None) -> list[str]:
    """For a folder's name, whichever of these is not the default."""
    chosen = (backend, optimise, core and Path(core).stem)
    return [choice for choice in chosen if choice and choice not in ("tuned", "balanced")]


def pairs(option: str, settings: list[str] | None, example: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option."""
    if malformed := [setting for setting in settings or [] if "=" not in setting]:
        raise InputError(f"{option} {malformed[0]!r}: give a name and a value, as in {example}")
    return {name: value for name, _, value in (setting.partition("=") for setting in settings or [])}
