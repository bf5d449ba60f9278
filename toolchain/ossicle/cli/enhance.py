from pathlib import Path
from typing import Annotated, Literal

import typer

from ossicle.cli import options, training_options
from ossicle.support.errors import InputError
from ossicle.support.progress import say


def enhance(
    model: options.Model,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .wav or .flac to write.")],
    body: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The body sensor's recording, or a file of both signals."),
    ] = None,
    mic: options.Mic = None,
    body_channel: training_options.BodyChannel = None,
    trust_pairs: training_options.TrustPairs = False,
    prune: options.Prune = None,
    engine: Annotated[
        Literal["float", "int", "tflite", "firmware"],
        typer.Option(
            help="The float network, the generated C on this computer, the .tflite, or the firmware."
        ),
    ] = "int",
    backend: options.Backend = "tuned",
    board: options.Board = None,
    emulate: options.Emulate = False,
    port: options.Port = None,
    probe: options.Probe = None,
) -> None:
    """Enhance a recording, with any delay or drift corrected. The output matches the microphone in time."""
    from ossicle.audio.recording import recording_or_demo
    from ossicle.support.outputs import check_replaceable, keep_inputs
    from ossicle.workflows.engines import find_audio_model, open_engine

    if not (body or mic):
        raise InputError("give the recording with --body, --mic or both")
    keep_inputs([body, mic], [output])
    if engine == "firmware":
        check_replaceable(output)  # The quicker engines first see whether they would write the same bytes.
    if engine != "firmware" and (board or port or probe):
        raise InputError("--board, --port and --probe go with --engine firmware")
    stored, recording = find_audio_model(model), recording_or_demo(body, mic, body_channel, trust_pairs)
    # Bad audio is reported before any time goes into a build.
    recording.tracks(hears := stored.recipe.hears)
    if body and mic and hears.channels == 1:
        say(f"{stored.name} hears {hears.words}; --{'mic' if hears.body else 'body'} is not used")
    with open_engine(
        stored, engine, prune, backend, target=options.site(board, emulate, port, probe)
    ) as runner:
        seconds = runner.enhance_file(recording, output)
    say(f"Wrote {output}: {seconds:.2f} s at {runner.rate} Hz")
