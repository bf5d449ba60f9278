"""Raw pairs as they are heard, from a sound card or a board."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ossicle.audio import cards
from ossicle.audio.files import Samples, from_pcm
from ossicle.audio.recording import DEMO_BODY, DEMO_CLEAN, Recording
from ossicle.device.live_link import LiveLink
from ossicle.device.site import Site
from ossicle.device.wiring import SensorWiring
from ossicle.workflows.live_recorder import open_recorder

ROLES = ["mic", "body"]
CLEAN_DEMO = Recording(DEMO_BODY, DEMO_CLEAN, trust_pairs=True)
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


@contextmanager
def board_capture(site: Site, wiring: SensorWiring, recording: Recording) -> Iterator[Capture]:
    """`recording` is played into the sensors of an emulated board."""
    with open_recorder(site, wiring, recording) as live, closing(_fetched_ahead(heard_by(live))) as blocks:
        yield Capture(f"the {'emulated ' * site.emulate}{site.target.name}", live.rate, blocks)


def heard_by(live: LiveLink) -> Iterator[Heard]:
    return (Heard(from_pcm(np.stack([mic, body])), after_gap) for body, mic, after_gap in live.blocks())


def _fetched_ahead(blocks: Iterator[Heard]) -> Generator[Heard]:
    """By a thread, since checking a long take outlasts the chip's buffer."""
    waiting: queue.Queue[Heard | Exception | None] = queue.Queue(_MOST_WAITING_BLOCKS)
    closed = threading.Event()

    def fetch() -> None:
        try:
            for block in blocks:
                waiting.put(block)
                if closed.is_set():
                    return
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    (fetcher := threading.Thread(target=fetch, daemon=True)).start()
    try:
        while item := waiting.get():
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        closed.set()
        while fetcher.is_alive():
            with suppress(queue.Empty):
                waiting.get(timeout=_POLL_SECONDS)
