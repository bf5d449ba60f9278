"""Rate conversion for sound that is heard live. soxr holds back 20 ms or more each way, in bursts."""

import math

import numpy as np
from scipy import signal

from ossicle.audio.files import Samples

_HALF_TAPS = 16  # At the lower rate.
_CUTOFF = 0.92  # Of the lower rate's Nyquist frequency.
_KAISER_BETA = 7.0


class RateConverter:
    """A polyphase filter for blocks of [channels, samples]. It gives each sample as soon as it is due."""

    def __init__(self, rate: int, target: int, channels: int) -> None:
        common = math.gcd(rate, target)
        self._up, self._down = target // common, rate // common
        coarser = max(self._up, self._down)
        taps = np.ones(1)
        if rate != target:
            taps = signal.firwin(
                2 * _HALF_TAPS * coarser + 1, _CUTOFF / coarser, window=("kaiser", _KAISER_BETA)
            )
        self.delay_seconds = len(taps) // 2 / (rate * self._up)
        phases = np.pad(taps * self._up, (0, -len(taps) % self._up)).reshape(-1, self._up).T
        self._phases = phases[:, ::-1].astype(np.float32)
        self._history = np.zeros((channels, phases.shape[1] - 1), np.float32)
        self._position = 0  # Of the next output, in steps of 1 / up input samples.

    def __call__(self, block: Samples) -> Samples:
        if not block.size:
            return block
        heard = np.hstack([self._history, block])
        positions = np.arange(self._position, block.shape[1] * self._up, self._down)
        self._position += len(positions) * self._down - block.shape[1] * self._up
        self._history = heard[:, block.shape[1] :]
        windows = np.lib.stride_tricks.sliding_window_view(heard, self._phases.shape[1], axis=1)
        starts, phases = np.divmod(positions, self._up)
        return np.asarray(np.einsum("cnt,nt->cn", windows[:, starts], self._phases[phases]))
