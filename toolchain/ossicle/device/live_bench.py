"""Plays signals into an emulated board's sensors as its wiring has them, and hears its output pins."""

from collections.abc import Sequence

import numpy as np
import soxr

from ossicle.audio.files import Samples, from_pcm, to_pcm
from ossicle.device.boards import Board
from ossicle.device.emulator import Accelerometer, AudioSink, AudioSource, Bench
from ossicle.device.live_layout import LiveLayout
from ossicle.device.wiring import SlotInput
from ossicle.support.errors import ToolError

_STARTING_STEP_SECONDS, _MOST_STARTING_STEPS = 0.01, 100


class WiredBench:
    """`signals` are those that the layout hears, at its rate. They begin as the firmware starts to listen.

    `clock_error` is the share by which an accelerometer's clock is fast.
    """

    def __init__(
        self, board: Board, layout: LiveLayout, signals: Sequence[Samples], clock_error: float = 0
    ) -> None:
        self._layout = layout
        self._lead = layout.settle_hops * layout.hop
        wiring, pins, rate = layout.wiring, board.pins, layout.bus_rate
        slots, bits, self.sensor = {}, {}, None
        for given, signal in zip(layout.hears.pick(wiring.body, wiring.mic), signals, strict=True):
            # Rounded as every engine rounds its input.
            padded = np.pad(from_pcm(to_pcm(signal)), (self._lead, 0))
            if isinstance(given, SlotInput):
                slots[given.slot], bits[given.slot] = converted(padded, layout.rate, rate), given.bits
            elif given:
                self.sensor = Accelerometer(
                    {given.axis: padded * given.range_g},
                    rate=layout.rate,
                    clock_error=clock_error,
                    clock=pins["sensor_clock"],
                    data_out=pins["sensor_in"],
                    data_in=pins["sensor_out"],
                    select=pins["sensor_select"],
                )
        self.source = AudioSource(
            slots,
            rate=rate,
            format=wiring.format,
            slots=wiring.slots,
            slot_bits=wiring.slot_bits,
            bits=bits,
            clock=pins["bit_clock"],
            frame=pins["frame_clock"],
            data=pins["audio_in"],
            master_clock=pins["master_clock"],
        )
        own = "output_" * (wiring.format == "tdm")
        self._sink = AudioSink(
            rate=rate, clock=pins[f"{own}bit_clock"], frame=pins[f"{own}frame_clock"], data=pins["audio_out"]
        )
        self.bench = Bench(self.source, self._sink, self.sensor)

    def since_power_on(self, seconds: float) -> float:
        """The bench's time for a moment of the signals."""
        for _ in range(_MOST_STARTING_STEPS):
            if self.source.started is not None:
                return self.source.started + self._lead / self._layout.rate + seconds
            self.bench.run(_STARTING_STEP_SECONDS)
        raise ToolError("the live firmware never started its audio bus")

    def run_to(self, seconds: float) -> None:
        """Until this far into the signals."""
        self.bench.run(max(0, self.since_power_on(seconds) - self.bench.seconds))

    def played(self) -> Samples:
        """What has left the output pin, at the bus's rate, since the signals' first sample came in."""
        began = self.since_power_on(0)
        first = round((began - (self._sink.started or began)) * self._layout.bus_rate)
        return self._sink.samples[first:, 0]


def converted(signal: Samples, rate: int, target: int) -> Samples:
    return signal if rate == target else soxr.resample(signal, rate, target)
