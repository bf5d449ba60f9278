"""How a stream of hops lies in the DMA buffers of a wiring, and the headers that tell the C."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from ossicle.audio.hearing import Hears
from ossicle.compiler.target import Target
from ossicle.device.boards import Board
from ossicle.device.build import Firmware, build_firmware
from ossicle.device.wiring import BusRate, SensorWiring, SlotInput, SpiInput
from ossicle.support.errors import InputError
from ossicle.support.includes import included_headers
from ossicle.support.paths import FIRMWARE, LIVE
from ossicle.support.templates import render_file

_LARGEST_FACTOR = 6
_SHORTEST_HOP_MS, _LONGEST_HOP_MS = 2, 50
# Its FIFO holds 32 ms, and its clock may run an eighth fast.
_LONGEST_SPI_HOP_MS = 25
# Microphones and ADCs give a thump, or nothing, for up to this long after their clock starts.
_SETTLE_SECONDS = 0.25
_SPI_SETTLE_HOPS = 12
# The watchdog's 64 ms, on a slow oscillator.
_WATCHDOG_SECONDS = 0.08
# The transmitter's FIFO of eight words, its shift register and the DMA's own word, in stereo frames.
_LEAD_FRAMES = 6


def live_board(target: Target) -> Board:
    if not isinstance(target, Board):
        raise InputError(f"live audio needs a board's pins, and {target.name} is a core with no board")
    if not target.live_folder.is_dir():
        raise InputError(f"{target.name} has no live audio: {target.live_folder} is missing")
    return target


def from_decibels(decibels: float) -> float:
    return float(10 ** (decibels / 20))


@dataclass(frozen=True)
class LiveLayout:
    wiring: SensorWiring
    rate: int
    hop: int
    hears: Hears

    def __post_init__(self) -> None:
        wiring = self.wiring
        for table in self.hears.pick("body", "mic"):
            if getattr(wiring, table) is None:
                raise InputError(f"wiring {wiring.name} has no [{table}], and that input is needed")
        if not self._bus_rates:
            raise InputError(f"the audio bus cannot be clocked for a model at {self.rate} Hz")
        if self.bus_rate not in self._bus_rates:
            raise InputError(
                f"wiring {wiring.name} runs at {wiring.rate} Hz, and audio at {self.rate} Hz needs "
                f"rate = {' or '.join(map(str, self._bus_rates))}"
            )
        longest = _LONGEST_SPI_HOP_MS if self.spi_input else _LONGEST_HOP_MS
        if not _SHORTEST_HOP_MS <= (hop_ms := 1000 * self.hop / self.rate) <= longest:
            raise InputError(
                f"wiring {wiring.name} takes hops of {_SHORTEST_HOP_MS} to {longest} ms, not {hop_ms:g} ms"
            )

    @property
    def _bus_rates(self) -> list[int]:
        return [rate for rate in get_args(BusRate) if rate / self.rate in range(1, _LARGEST_FACTOR + 1)]

    @property
    def bus_rate(self) -> int:
        return self.wiring.rate or self._bus_rates[0]

    @property
    def spi_input(self) -> SpiInput | None:
        body = self.wiring.body
        return body if self.hears.body and isinstance(body, SpiInput) else None

    @property
    def settle_hops(self) -> int:
        """How many are not heard, after each start."""
        return max(math.ceil(_SETTLE_SECONDS * self.rate / self.hop), _SPI_SETTLE_HOPS * bool(self.spi_input))

    def build(
        self,
        target: Target,
        out_dir: Path,
        files: Mapping[str, str] | None = None,
        manifest: Mapping[str, Any] | None = None,
    ) -> Firmware:
        """`files` are a model's C. Without them, the firmware only records."""
        facts = {"wiring": self.wiring.name, "rate": self.rate, "hop": self.hop, "hears": self.hears}
        sources = {**(files or {}), **self.headers("model" if files else None)}
        return build_firmware(
            live_board(target), sources, out_dir, "live", {**(manifest or {}), "live": facts}
        )

    def headers(self, prefix: str | None) -> dict[str, str]:
        wiring, spi = self.wiring, self.spi_input
        heard = dict(self.hears.pick(("body", wiring.body), ("mic", wiring.mic)))
        in_slots = {name: each for name, each in heard.items() if isinstance(each, SlotInput)}
        # The receiver paces the hops, so it takes a slot even when none is heard.
        slots = sorted(each.slot for each in in_slots.values()) or [0]
        watchdog_hops = _WATCHDOG_SECONDS * self.rate / self.hop
        settings: dict[str, Any] = _plain_settings(prefix) | {
            "rate": self.rate,
            "hop": self.hop,
            "bus_rate": self.bus_rate,
            "captured_words": len(slots),
            "word_bits": wiring.slot_bits,
            "sensor_rate": spi.rate if spi else 0,
            "sensor_delay_us": spi.delay_us if spi else 0,
            "played_words": 2,
            "played_hops": 2 ** math.ceil(math.log2(watchdog_hops + 3)),
            "output_gain": from_decibels(wiring.output_gain_db),
            "lead_frames": _LEAD_FRAMES,
            "settle_hops": self.settle_hops,
        }
        for name, each in in_slots.items():
            settings["inputs"][name] |= {"word": slots.index(each.slot), "bits": each.bits}
        for name, given in heard.items():
            settings["inputs"][name]["gain"] = from_decibels(given.gain_db if given else 0)
        sensor = spi or SpiInput("iim-42652")
        return {
            "stream_config.h": render_file(LIVE / "stream_config.h.j2", **settings),
            "live_config.h": render_file(
                LIVE / "live_config.h.j2", wiring=wiring, slots=slots, sensor=sensor
            ),
        }


def _plain_settings(prefix: str | None) -> dict[str, Any]:
    """Two hops each way, of 16-bit words at the model's rate."""
    return {
        "prefix": prefix,
        "bus_rate": "STREAM_RATE",
        "captured_words": "(STREAM_HEARS_BODY + STREAM_HEARS_MIC)",
        "word_bits": 16,
        "inputs": {
            "body": {"word": 0, "bits": 16, "gain": 1},
            "mic": {"word": "STREAM_HEARS_BODY", "bits": 16, "gain": 1},
        },
        "sensor_rate": 0,
        "sensor_delay_us": 0,
        "played_words": 1,
        "played_hops": 2,
        "output_gain": 1,
        "lead_frames": 0,
        "settle_hops": 0,
    }


def example_files(prefix: str) -> dict[str, str]:
    """For an exported library: the live firmware's stream, and the headers that convert rates."""
    sources = (LIVE / "stream.c", LIVE / "stream.h", LIVE / "example" / "desktop.c")
    stream = {path.name: path.read_text(encoding="utf-8") for path in sources}
    stream["stream_config.h"] = render_file(LIVE / "stream_config.h.j2", **_plain_settings(prefix))
    headers = included_headers(stream.values(), [FIRMWARE / "signal"])
    files = {f"example/{name}": text for name, text in stream.items()}
    return files | {path.name: text for path, text in headers.items()}
