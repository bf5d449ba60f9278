"""Firmware with no model, which hands what its sensors hear to the host."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO, Recording
from ossicle.device.link import Link
from ossicle.device.live_layout import LiveLayout, live_board
from ossicle.device.live_link import HeardBlock, LiveLink
from ossicle.device.site import Site
from ossicle.device.wiring import SensorWiring
from ossicle.support.progress import say

# A block fills one reply, and takes two thirds of its own length on the wire.
_RATE, _HOP = 16_000, 240


class _EndingLink(LiveLink):
    """Its blocks end with the files that stand in for the sensors."""

    def __init__(self, link: Link, samples: int) -> None:
        super().__init__(link)
        self._left = samples

    def blocks(self) -> Iterator[HeardBlock]:
        heard = super().blocks()
        while self._left > 0:
            body, mic, after_gap = next(heard)
            block = HeardBlock(body[: self._left], mic[: self._left], after_gap)
            self._left -= self.hop
            yield block


@contextmanager
def open_recorder(site: Site, wiring: SensorWiring, recording: Recording = DEMO) -> Iterator[LiveLink]:
    """Flashes the board. On the emulated one, `recording` is played into the sensors."""
    board = live_board(site.target)
    layout = LiveLayout(wiring, math.gcd(_RATE, wiring.rate or _RATE), _HOP, Hears.BOTH)
    signals = recording.read(layout.rate, layout.hears) if site.emulate else None
    say(f"Building the recorder for the {board.chip}")
    with tempfile.TemporaryDirectory() as folder:
        firmware = layout.build(board, Path(folder))
    if signals is None:
        with site.connect(firmware) as link:
            yield LiveLink(link)
    else:
        from ossicle.device.live_bench import WiredBench

        with site.connect(firmware, WiredBench(board, layout, signals).bench) as link:
            yield _EndingLink(link, len(signals[0]))
