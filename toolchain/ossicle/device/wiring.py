"""What is wired to a board's audio pins, as data. The shipped wirings are in firmware/live/wirings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Discriminator, Field, Tag

from ossicle.compiler.target import read_description, validated
from ossicle.device.boards import Board
from ossicle.support.errors import InputError
from ossicle.support.paths import LIVE
from ossicle.support.spelling import did_you_mean

DEFAULT_WIRING = "i2s"
BusRate = Literal[8000, 16000, 24000, 48000]

_WIRINGS = LIVE / "wirings"
# The master clock is 256 times the rate, and the bit clock must divide it.
_FRAME_BITS = (32, 64, 128, 256)
_Gain = Annotated[float, Field(ge=-40, le=48)]


@dataclass(frozen=True)
class SlotInput:
    slot: Annotated[int, Field(ge=0)]
    bits: Annotated[int, Field(ge=16, le=32)] = 16
    """How many of the slot's bits the part drives."""
    gain_db: _Gain = 0


@dataclass(frozen=True)
class SpiInput:
    sensor: Literal["iim-42652"]
    axis: Literal["x", "y", "z"] = "z"
    range_g: Literal[2, 4, 8, 16] = 4
    gain_db: _Gain = 0
    delay_us: Annotated[int, Field(ge=0, le=2000)] = 0
    """By how much its own filters trail the microphone's."""

    rate: ClassVar[int] = 8000


def _kind(table: object) -> str:
    return "spi" if isinstance(table, dict) and "sensor" in table else "slot"


_BodyInput = Annotated[
    Annotated[SlotInput, Tag("slot")] | Annotated[SpiInput, Tag("spi")], Discriminator(_kind)
]


@dataclass(frozen=True)
class SensorWiring:
    name: str
    format: Literal["i2s", "tdm"]
    slots: Annotated[int, Field(ge=2, le=16)] = 2
    slot_bits: Literal[16, 32] = 32
    rate: BusRate | None = None
    """Without one, the lowest that suits the model."""
    output_gain_db: Annotated[float, Field(ge=-60, le=0)] = 0
    """Never above zero, which would undo the output guard."""
    body: _BodyInput | None = None
    mic: SlotInput | None = None

    def __post_init__(self) -> None:
        used = [each for each in (self.body, self.mic) if isinstance(each, SlotInput)]
        for broken, rule in [
            (self.format == "i2s" and self.slots != 2, 'I2S has 2 slots; for more, set format = "tdm"'),
            (self.slots * self.slot_bits not in _FRAME_BITS, "a frame must have 32, 64, 128 or 256 bits"),
            (any(each.slot >= self.slots for each in used), f"the slots are 0 to {self.slots - 1}"),
            (any(each.bits > self.slot_bits for each in used), f"a slot has {self.slot_bits} bits"),
            (len({each.slot for each in used}) < len(used), "body and mic are in the same slot"),
        ]:
            if broken:
                raise InputError(f"wiring {self.name}: {rule}")

    def pins(self, board: Board) -> list[tuple[str, str]]:
        """Each wire, in words, and its pin."""
        clocked = "the inputs" if self.format == "tdm" else "the inputs and the amplifier"
        wires = {
            "master_clock": "Master clock, for a part that needs one",
            "bit_clock": f"Bit clock to {clocked}",
            "frame_clock": f"Frame clock to {clocked}",
            "audio_in": "Data from the inputs",
            "audio_out": "Data to the amplifier",
        }
        if self.format == "tdm":
            wires["output_bit_clock"] = "Bit clock to the amplifier"
            wires["output_frame_clock"] = "Frame clock to the amplifier"
        if isinstance(self.body, SpiInput):
            wires["sensor_clock"] = "Accelerometer's SCLK"
            wires["sensor_in"] = "Accelerometer's SDO"
            wires["sensor_out"] = "Accelerometer's SDI"
            wires["sensor_select"] = "Accelerometer's CS"
        return [(words, board.pins[use]) for use, words in wires.items()]


def wiring_names() -> list[str]:
    return sorted(path.stem for path in _WIRINGS.glob("*.toml"))


def load_wiring(name: str | Path | None = None) -> SensorWiring:
    """One of `wiring_names()`, or the path of a file like theirs."""
    name, known = str(name or DEFAULT_WIRING), wiring_names()
    if name.lower() in known:
        path = _WIRINGS / f"{name.lower()}.toml"
    elif not (path := Path(name).expanduser()).is_file():
        raise InputError(f"unknown wiring {name!r}; {did_you_mean(name, known, 'the wirings are:')}")
    settings = read_description(path, versions=(1,))
    del settings["version"]
    return validated(SensorWiring, settings | {"name": path.stem}, path)
