import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ossicle.cli import options
from ossicle.support.errors import CheckError, InputError
from ossicle.support.progress import say


def record(
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder to add takes to, for train --data.")
    ],
    speaker: Annotated[str, typer.Option("--speaker", metavar="NAME", help="Who is speaking.")],
    seconds: Annotated[
        float | None,
        typer.Option(metavar="N", min=1, max=3600, help="The length of a take. No key is then needed."),
    ] = None,
    takes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many. Default: 1 with --seconds, else until q."),
    ] = None,
    sentences: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|built-in|none",
            help="What to read, one a line. Default: built-in, where somebody can see it.",
        ),
    ] = None,
    keep_flagged: Annotated[
        bool, typer.Option("--keep-flagged", help="Keep a take that clips or whose sensor seems loose.")
    ] = False,
    trust_pairs: Annotated[
        bool,
        typer.Option("--trust-pairs", help="Do not check for swapped inputs, or for one signal on both."),
    ] = False,
    sound_card: options.SoundCard = None,
    body_channel: options.CardBodyChannel = None,
    rate: options.CardRate = None,
    board: options.Board = None,
    wiring: options.Wiring = None,
    port: options.Port = None,
    probe: options.Probe = None,
    emulate: options.Emulate = False,
    body: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --emulate, what the body sensor hears.")
    ] = None,
    mic: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --emulate, what the microphone hears.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Record pairs of a microphone and a body sensor, with transcripts, from a sound card or a board."""
    from ossicle.audio.channels import channel_index
    from ossicle.audio.corpora.recorded import SpeakerFolder
    from ossicle.audio.recording import Recording
    from ossicle.audio.sentences import OWN_SENTENCES, Script
    from ossicle.cli.booth import Booth
    from ossicle.cli.meters import display
    from ossicle.device.wiring import load_wiring
    from ossicle.support.keys import keyboard
    from ossicle.workflows.capture import CLEAN_DEMO, board_capture, card_capture
    from ossicle.workflows.record import Sitting

    on_board, channel = board or emulate or port or probe, channel_index(body_channel)
    if (body or mic) and not emulate:
        raise InputError("--body and --mic are played into the emulated board; add --emulate")
    if on_board and (sound_card or rate or (body_channel and not body)):
        raise InputError("--sound-card, --rate and --body-channel are for a sound card; a board has --wiring")
    if wiring and not on_board:
        raise InputError("--wiring goes with --board or --emulate")
    by_keys = seconds is None and not emulate
    if by_keys and not (os.isatty(0) or Path("/dev/stdin").is_fifo()):
        raise InputError("there is no terminal to take keys from; give --seconds")
    # A sentence that nobody saw, or that a file was played over, must not become a transcript.
    seen = not emulate and (by_keys or sys.stderr.isatty())
    sentences = sentences or ("built-in" if seen else "none")
    folder, script = SpeakerFolder(out, speaker), None
    if sentences != "none":
        path = OWN_SENTENCES if sentences == "built-in" else Path(sentences)
        script = Script(path, folder.speaker, folder.texts())
    if on_board:
        played = Recording(body, mic, channel, trust_pairs=True) if body or mic else CLEAN_DEMO
        source = board_capture(options.site(board, emulate, port, probe), load_wiring(wiring), played)
    else:
        source = card_capture(sound_card, channel, rate)
    with source as capture:
        sitting = Sitting(capture, folder, trust_pairs, keep_flagged)
        untranscribed = "" if script else ", with no transcripts"
        say(f"Recording {folder.speaker} from {capture.name}, at {capture.rate} Hz{untranscribed}")
        try:
            with display() as screen:
                booth = Booth(sitting, screen, script)
                if by_keys:
                    with keyboard() as keys:
                        booth.by_keys(keys, takes)
                else:
                    booth.hands_free(takes or 1, seconds, live=not emulate)
        finally:
            kept, aside = len(sitting.kept), len(sitting.takes) - len(sitting.kept)
            length = sum(take.seconds for take in sitting.kept)
            say(f"Takes kept in {out}: {kept} ({length:.1f} s); set aside: {aside}")
            if as_json:
                listed = [take.as_json() for take in sitting.takes]
                print(json.dumps({"schema": 1, "rate": capture.rate, "takes": listed}, indent=2))
    if not by_keys and kept < (takes or 1):
        raise CheckError(f"{kept} of {takes or 1} takes were kept")
    if by_keys and not sitting.takes and not os.isatty(0):
        raise InputError("no key began a take; without a terminal, give --seconds")
