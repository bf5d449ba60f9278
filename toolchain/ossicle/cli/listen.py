import json
from typing import Annotated

import typer

from ossicle.cli import options
from ossicle.support.progress import say

_KEYS = "Space: before or after   q: quit"
_POLL_SECONDS = 0.05


def listen(
    model: options.Model,
    sound_card: options.SoundCard = None,
    headphones: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The card to play on. Default: the same, or else the system's."),
    ] = None,
    body_channel: options.CardBodyChannel = None,
    rate: options.CardRate = None,
    buffer: Annotated[
        float,
        typer.Option(metavar="MS", min=1, max=1000, help="The card's buffer. Raise it if you hear gaps."),
    ] = 30,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", min=0, help="Stop after this long. Default: at the key q.")
    ] = None,
    prune: options.Prune = None,
    as_json: options.Json = False,
) -> None:
    """Hear a model live, from a sound card to headphones. Space switches between before and after."""
    from rich.text import Text

    from ossicle.audio.channels import channel_index
    from ossicle.cli.meters import display
    from ossicle.formats.library.host import Health
    from ossicle.support.keys import keyboard
    from ossicle.workflows.listen import listening

    channel = channel_index(body_channel)
    with listening(model, prune, sound_card, headphones, channel, rate, buffer / 1000) as session:
        monitor, latency_ms = session.monitor, round(session.latency_ms)
        cards = f"{session.source.name} to {session.headphones.name}"
        try:
            with keyboard() as keys, display() as screen:
                screen.tell(f"Listening from {cards}, at {monitor.rate} Hz and about {latency_ms} ms late")
                while seconds is None or monitor.seconds < seconds:
                    if (key := keys.read(_POLL_SECONDS)) == "q":
                        break
                    session.stream.check()
                    monitor.enhanced ^= key == " "
                    heard = "AFTER " if monitor.enhanced else "BEFORE"
                    status = Text.assemble((heard, "bold"), f"  dropouts: {monitor.dropouts}")
                    for role, health in zip(monitor.roles, monitor.library.health(), strict=True):
                        status.append(f"  no speech on {role}" if health == Health.ABSENT else "", "red")
                    screen.show(monitor.roles, monitor.meter, status, Text(_KEYS, "dim"))
        finally:
            advice = "; a larger --buffer may help" if monitor.dropouts else ""
            say(f"Played {monitor.seconds:.1f} s; dropouts: {monitor.dropouts}{advice}")
            if as_json:
                facts = {"seconds": monitor.seconds, "dropouts": monitor.dropouts, "latency_ms": latency_ms}
                print(json.dumps({"schema": 1, "rate": monitor.rate, **facts}, indent=2))
