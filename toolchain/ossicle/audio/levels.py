"""How loud the inputs are just now, for a meter."""

import numpy as np

from ossicle.audio.files import Samples

FULL_SCALE = 0.999
QUIETEST_DB = -90.0
_FALL_DB_A_SECOND = 40
_CLIP_HOLD_SECONDS = 1


class PeakMeter:
    """Follows blocks of [channels, samples]. An offset, such as gravity, is no level but can clip."""

    def __init__(self, rate: int, channels: int) -> None:
        self._rate = rate
        self.decibels = np.full(channels, QUIETEST_DB)
        self._since_clipping = np.full(channels, np.inf)

    @property
    def clipping(self) -> list[bool]:
        return [bool(seconds < _CLIP_HOLD_SECONDS) for seconds in self._since_clipping]

    def hear(self, block: Samples) -> None:
        if not block.size:
            return
        seconds, highest, lowest = block.shape[1] / self._rate, block.max(axis=1), block.min(axis=1)
        peaks = 20 * np.log10(np.maximum((highest - lowest) / 2, 10 ** (QUIETEST_DB / 20)))
        self.decibels = np.maximum(peaks, self.decibels - _FALL_DB_A_SECOND * seconds)
        clipped = np.maximum(highest, -lowest) >= FULL_SCALE
        self._since_clipping = np.where(clipped, 0, self._since_clipping + seconds)
