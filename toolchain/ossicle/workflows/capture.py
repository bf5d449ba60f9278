"""Raw pairs as they are heard, from a sound card or a board."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from ossicle.audio import cards
from ossicle.audio.files import Samples

ROLES = ["mic", "body"]
_CARD_BUFFER_SECONDS = 0.2
_MOST_WAITING_BLOCKS = 4096
_POLL_SECONDS = 0.1


class Heard(NamedTuple):
    samples: Samples  # [ROLES, samples]
    after_gap: bool = False


@dataclass(frozen=True)
class Capture:
    name: str
    rate: int
    blocks: Iterator[Heard]
    """They end only where files stand in for the sensors. A source that fails raises."""


@contextmanager
def card_capture(name: str | None, body_channel: int | None, rate: int | None) -> Iterator[Capture]:
    card = cards.find_card(name, "input")
    waiting: queue.Queue[Heard] = queue.Queue(_MOST_WAITING_BLOCKS)
    gap = False

    def hear(samples: Samples, lost: bool) -> None:
        nonlocal gap
        try:
            waiting.put_nowait(Heard(samples, gap or lost))
            gap = False
        except queue.Full:
            gap = True

    def blocks() -> Iterator[Heard]:
        while True:
            try:
                yield waiting.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                stream.check()

    channels, rate = cards.input_channels(card, body_channel, ROLES), rate or card.rate
    stream = cards.CardStream(card, channels, rate, _CARD_BUFFER_SECONDS, hear)
    with stream.running():
        yield Capture(card.name, rate, blocks())
