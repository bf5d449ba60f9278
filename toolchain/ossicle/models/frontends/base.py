"""What every front end is: a framing, a level reference and a log scale, and the tensors of its network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy.typing as npt

from ossicle.audio.hearing import Hears
from ossicle.models.frontends.framing import Framing

Lookup = npt.NDArray[Any]
Scalars = dict[str, int | float | str]

LEVEL_SECONDS = 3.0
LEVEL_FLOOR = 1e-5
# Keeps the level meaningful when the sensor is dead, and is too small to matter otherwise.
LEVEL_MIC_SHARE = 1e-4
SILENT_POWER = 1e-10
LOG_FLOOR = 1e-7
LOG_SCALE = 0.2
LOG_OFFSET = 1.2
LOG_CEILING = 3.0
UNIT_EPSILON = 1e-24


class Feature(NamedTuple):
    """One hop of a network's input or output. No value that matters is larger than `peak`, if it has one."""

    positions: int
    channels: int
    peak: float | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.positions, self.channels

    @property
    def size(self) -> int:
        return self.positions * self.channels

    @property
    def step(self) -> float:
        """The finest in which 16 bits span it. With no peak it takes floats, which need none."""
        return 1.0 if self.peak is None else self.peak / 32767


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Without `uses_sensor`, the microphone is heard on both inputs.

    `sensor_gain_db` is what the guard allows for a sensor that is quieter than the speech made from it.
    """

    framing: Framing
    lookahead_hops: int = field(default=0, kw_only=True)
    uses_sensor: bool = field(default=True, kw_only=True)
    sensor_gain_db: float = field(default=0.0, kw_only=True)

    # Names its files in firmware/signal.
    kind: ClassVar[str]
    # Frames keep their own mean, and the C holds their DC as the imaginary part of the top bin.
    keeps_dc: ClassVar[bool] = False

    @property
    @abstractmethod
    def needs_mic(self) -> bool: ...

    @property
    def hears(self) -> Hears:
        return Hears.of(True, self.needs_mic)

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Feature]:
        """The network's inputs, in order."""

    @property
    @abstractmethod
    def output(self) -> Feature:
        """All of `outputs`, one after another."""

    @property
    def outputs(self) -> list[Feature]:
        return [self.output]

    def uncompiled(self) -> Self:
        """As it is round a network that Python runs."""
        return self

    @property
    def rate(self) -> int:
        return self.framing.rate

    @property
    def hop(self) -> int:
        return self.framing.hop

    @property
    def delay_samples(self) -> int:
        """How far the output stream trails the input."""
        return self.framing.played - self.hop + self.lookahead_hops * self.hop

    @property
    def latency_ms(self) -> float:
        """Sound in to sound out when double-buffered: a hop to collect and a hop to compute."""
        return 1000 * (self.delay_samples + 2 * self.hop) / self.rate

    @property
    def sensor_band_hz(self) -> float:
        """The network hears nothing of the sensor above this."""
        return self.rate / 2

    def flush_samples(self, length: int) -> int:
        """The silence that makes a recording whole hops, and pushes all of it out."""
        return self.delay_samples + -length % self.hop

    def scalars(self) -> Scalars:
        """The C's constants."""
        return {
            "lookahead_hops": self.lookahead_hops,
            "uses_sensor": int(self.uses_sensor),
            "keeps_dc": int(self.keeps_dc),
            "level_decay": self.framing.decay(LEVEL_SECONDS),
            "level_floor": LEVEL_FLOOR,
            "level_mic_share": LEVEL_MIC_SHARE,
            "silent_power": SILENT_POWER,
            "log_floor": LOG_FLOOR,
            "log_scale": LOG_SCALE,
            "log_offset": LOG_OFFSET,
            "log_ceiling": LOG_CEILING,
            "unit_epsilon": UNIT_EPSILON,
        }

    def tables(self) -> dict[str, Lookup]:
        """The C's tables, besides those of the transform and of fast arithmetic."""
        return {}
