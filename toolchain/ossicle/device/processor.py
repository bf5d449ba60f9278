"""Audio through running firmware."""

import time
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ossicle.support.progress import say

if TYPE_CHECKING:
    from ossicle.device.link import Hop, Link

_PROGRESS_SECONDS = 10


class BoardProcessor:
    """Sends audio through a board hop by hop. Asked for layers or tensors, it keeps every hop's record."""

    def __init__(self, link: Link, hop: int, *, layers: bool = False, capture: bool = False) -> None:
        self._link, self._hop = link, hop
        self._layers, self._capture = layers, capture
        self._hops_done, self._last_message = 0, time.monotonic()
        self.records: list[Hop] = []

    def reset(self) -> None:
        self._link.reset()

    def process(self, body: NDArray[np.int16], mic: NDArray[np.int16] | None = None) -> NDArray[np.int16]:
        output = np.empty_like(body)
        for start in range(0, len(body), self._hop):
            span = slice(start, start + self._hop)
            record = self._link.process(
                body[span], None if mic is None else mic[span], capture=self._capture, layers=self._layers
            )
            output[span] = record.audio
            if self._layers or self._capture:
                self.records.append(record)
            self._hops_done += 1
            if time.monotonic() - self._last_message > _PROGRESS_SECONDS:
                self._last_message = time.monotonic()
                say(f"{self._hops_done:,} hops done")
        return output
