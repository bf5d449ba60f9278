"""Parts on an I2S or TDM bus that the board clocks."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ossicle.device.emulator.rules import RuleBroken

_RATE_TOLERANCE = 0.001


class AudioFrame(NamedTuple):
    """What one end of a bus takes a frame to be."""

    bits: int
    slots: int
    slot_bits: int
    sync_bits: int
    sync_high: bool
    sync_early: bool  # by one bit
    read_on_rise: bool


class AudioPart:
    """`clock`, `frame`, `data` and `master_clock` are the pins that it is wired to."""

    def __init__(
        self, rate: int, format: str, clock: str, frame: str, data: str, master_clock: str | None
    ) -> None:
        self.rate, self.format = rate, format
        self.clock, self.frame, self.data, self.master_clock = clock, frame, data, master_clock
        self.started: float | None = None
        """When its first frame began. Its samples keep time from then, whatever the bus does."""
        self._period = 1 / rate

    def start(self, moment: float, period: float) -> None:
        if self.started is None:
            self.started, self._period = moment, period

    def _sample_at(self, moment: float) -> int:
        return round((moment - (self.started or 0.0)) / self._period)

    def check_sync(self, user: str, frame: AudioFrame) -> None:
        i2s = self.format == "i2s"
        if frame.sync_high == i2s or not frame.sync_early or (i2s and 2 * frame.sync_bits != frame.bits):
            wanted = "be low for half the frame" if i2s else "be a high pulse"
            raise RuleBroken(f"for {self.format.upper()}, {user}'s FS must {wanted}, from one bit before it")
        if not frame.read_on_rise:
            raise RuleBroken(f"{user} has the wrong clock edge: data changes on the falling one")

    def check(self, user: str, frame: AudioFrame, period: float) -> None:
        self.check_sync(user, frame)
        if abs(self.rate * period - 1) > _RATE_TOLERANCE:
            raise RuleBroken(f"{user} runs at {1 / period:.6g} Hz, but its part expects {self.rate}")

    def _check_slots(self, user: str, frame: AudioFrame, slots: int, slot_bits: int) -> None:
        if (frame.bits, frame.slot_bits) != (slots * slot_bits, slot_bits):
            raise RuleBroken(
                f"{user} has {frame.slot_bits}-bit slots in a frame of {frame.bits} bits, "
                f"but its part has {slots} slots of {slot_bits}"
            )


class AudioSource(AudioPart):
    """Microphones or converters that share a data line.

    `signals` gives each slot's samples at `rate`, as int16 or as floats of full scale 1. Silence follows.
    A slot's part drives `bits` of it, and lets go of the line for the rest.
    """

    def __init__(
        self,
        signals: Mapping[int, NDArray[Any]],
        *,
        rate: int,
        format: str = "i2s",
        slots: int = 2,
        slot_bits: int = 32,
        bits: Mapping[int, int] | None = None,
        clock: str = "PE5",
        frame: str = "PE4",
        data: str = "PE6",
        master_clock: str | None = None,
    ) -> None:
        super().__init__(rate, format, clock, frame, data, master_clock)
        self._signals, self._slots, self._slot_bits = signals, slots, slot_bits
        self._bits = dict.fromkeys(signals, min(24, slot_bits)) | dict(bits or {})

    def check(self, user: str, frame: AudioFrame, period: float) -> None:
        super().check(user, frame, period)
        self._check_slots(user, frame, self._slots, self._slot_bits)

    def drive(self, slot: int, moment: float, words: NDArray[np.uint32]) -> None:
        """Puts its bits into `words`, which holds the idle line in that slot of each frame from `moment`."""
        if slot not in self._signals:
            return
        first, bits = self._sample_at(moment), self._bits[slot]
        samples = self._signals[slot][first : first + len(words)]
        limit = 1 << bits - 1
        scaled = np.rint(samples * np.float64(limit / 32768 if samples.dtype == np.int16 else limit))
        values = np.minimum(np.maximum(scaled, -limit), limit - 1).astype(np.int32)
        words &= (1 << 32 - bits) - 1
        words[: len(values)] |= values.view(np.uint32) << 32 - bits


class AudioSink(AudioPart):
    """An I2S amplifier or converter, with slots of 16 or 32 bits, that keeps what it hears."""

    def __init__(
        self,
        *,
        rate: int,
        clock: str = "PE5",
        frame: str = "PE4",
        data: str = "PE3",
        master_clock: str | None = None,
    ) -> None:
        super().__init__(rate, "i2s", clock, frame, data, master_clock)
        self._heard: list[tuple[int, Sequence[int], int, NDArray[np.uint32]]] = []

    def check(self, user: str, frame: AudioFrame, period: float) -> None:
        super().check(user, frame, period)
        self._check_slots(user, frame, 2, 16 if frame.bits == 32 else 32)

    def hear(self, moment: float, slots: Sequence[int], place: int, words: NDArray[np.uint32]) -> None:
        """The words fill `slots` in turn, from that `place` in the frame that begins at `moment`."""
        self._heard.append((self._sample_at(moment), slots, place, words))

    @property
    def samples(self) -> NDArray[np.float32]:
        """Left and right, of full scale 1. Row n began at `started` + n / `rate`. A dead bus gives zeros."""
        heard = self._heard[:]
        ends = (first - -(place + len(words)) // len(slots) for first, slots, place, words in heard)
        samples = np.zeros((max(ends, default=0), 2), np.float32)
        for first, slots, place, words in heard:
            rows, columns = np.divmod(np.arange(place, place + len(words)), len(slots))
            samples[first + rows, np.take(slots, columns)] = words.view(np.int32) / 2**31
        return samples
