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
        typer.Option(metavar="FILE|none", help="What to read, one a line. With none there is no transcript."),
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
    as_json: options.Json = False,
) -> None:
    """Record pairs of a microphone and a body sensor, with transcripts, from a sound card or a board."""
    from ossicle.audio.channels import channel_index
    from ossicle.audio.corpora.recorded import SpeakerFolder
    from ossicle.audio.sentences import Script
    from ossicle.cli.booth import Booth
    from ossicle.cli.meters import display
    from ossicle.support.keys import keyboard
    from ossicle.workflows.capture import card_capture
    from ossicle.workflows.record import Sitting

    emulate = False
    by_keys = seconds is None and not emulate
    if by_keys and not (os.isatty(0) or Path("/dev/stdin").is_fifo()):
        raise InputError("there is no terminal to take keys from; give --seconds")
    folder = SpeakerFolder(out, speaker)
    script = None
    # A sentence that nobody saw must not become a transcript.
    if sentences != "none" and (sentences or by_keys or sys.stderr.isatty()):
        script = Script(Path(sentences) if sentences else None, folder.speaker, folder.texts())
    source = card_capture(sound_card, channel_index(body_channel), rate)
    with source as capture:
        sitting = Sitting(capture, folder, trust_pairs, keep_flagged)
        say(f"Recording {folder.speaker} from {capture.name}, at {capture.rate} Hz")
        try:
            with display() as screen:
                booth = Booth(sitting, screen, script, transcribed=bool(sentences) or not emulate)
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
