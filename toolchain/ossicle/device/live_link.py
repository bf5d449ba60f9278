"""The client for firmware that runs from its own sensors. docs/protocol.md has the records."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ossicle.audio.hearing import Hears
from ossicle.device.faults import describe_fault
from ossicle.device.link import Link
from ossicle.device.protocol import Action
from ossicle.support.errors import InputError, ToolError

_STATUS_BUFFER, _BLOCK_BUFFER = 0x100, 0x101
_STATUS = struct.Struct("<Q11I16sf")
_INPUT = struct.Struct("<3IfI")
_NUMBER_BYTES = 4
_TICK_HZ = 100
_HEALTH = ("unproven", "working", "clipping", "absent")
# The firmware waits 0.1 s for a block before it says that there is none.
_MOST_EMPTY_ANSWERS = 20
_FLOOR_DBFS = -120


@dataclass(frozen=True)
class InputStatus:
    connected: bool
    losses: int
    clipped: int
    peak_dbfs: float
    health: str
    """As the model judges it. Always "unproven" in firmware that has none."""


@dataclass(frozen=True)
class LiveStatus:
    """Counts are since the chip last started. An input that is not heard is None."""

    seconds: float
    running: bool
    hops: int
    late_hops: int
    overruns: int
    clock_stops: int
    watchdog_resets: int
    fault: str | None
    """The crash that caused the last of those resets, if one did."""
    load: float
    """The mean share of a hop from the end of its input to the end of its work."""
    worst_load: float
    raw: bool
    button_presses: int
    sensor_hz: float | None
    """The measured rate of a sensor that has its own clock."""
    body: InputStatus | None
    mic: InputStatus | None


class HeardBlock(NamedTuple):
    body: NDArray[np.int16]
    mic: NDArray[np.int16]
    after_gap: bool


class LiveLink:
    def __init__(self, link: Link) -> None:
        if not link.is_live:
            raise InputError("the board holds no live firmware; `ossicle deploy --live` builds one")
        self.link = link
        facts = link.manifest()["live"]
        self.wiring_name: str = facts["wiring"]
        self.rate: int = facts["rate"]
        self.hop: int = facts["hop"]
        self.hears = Hears(facts["hears"])

    def status(self) -> LiveStatus:
        length = _STATUS.size + 2 * _INPUT.size
        record = self.link.session.transact(Action.READ_STATUS, read=(_STATUS_BUFFER, length))
        busy, worst, hop_cycles, ticks, hops, *counts, fault, sensor_hz = _STATUS.unpack_from(record)
        late_hops, overruns, clock_stops, running, raw, button_presses, watchdog_resets = counts
        body, mic = (_input_status(*fields) for fields in _INPUT.iter_unpack(record[_STATUS.size :]))
        return LiveStatus(
            seconds=ticks / _TICK_HZ,
            running=bool(running),
            hops=hops,
            late_hops=late_hops,
            overruns=overruns,
            clock_stops=clock_stops,
            watchdog_resets=watchdog_resets,
            fault=describe_fault(bytes.fromhex(self.link.info().build_hash) + fault) if any(fault) else None,
            load=busy / (max(hops, 1) * hop_cycles),
            worst_load=worst / hop_cycles,
            raw=bool(raw),
            button_presses=button_presses,
            sensor_hz=sensor_hz or None,
            body=body if self.hears.body else None,
            mic=mic if self.hears.mic else None,
        )

    def blocks(self) -> Iterator[HeardBlock]:
        """What the firmware hears from now on, a hop at a time and without end."""
        self.link.reset()
        expected = None
        while True:
            number, samples = self._next_block()
            yield HeardBlock(
                samples[: self.hop], samples[self.hop :], after_gap=expected not in (None, number)
            )
            expected = number + 1

    def _next_block(self) -> tuple[int, NDArray[np.int16]]:
        for _ in range(_MOST_EMPTY_ANSWERS):
            length = _NUMBER_BYTES + 2 * 2 * self.hop
            record = self.link.session.transact(Action.TAKE_BLOCK, read=(_BLOCK_BUFFER, length))
            if number := int.from_bytes(record[:_NUMBER_BYTES], "little"):
                return number, np.frombuffer(record, np.int16, offset=_NUMBER_BYTES)
        status = self.status()
        if status.running and status.body and not status.body.connected:
            raise ToolError(
                "no audio comes from the board: the accelerometer does not answer; check its wires"
            )
        raise ToolError(
            f"no audio comes from the board: its audio bus does not run ({status.clock_stops} clock stops, "
            f"{status.overruns} overruns)"
        )


def _input_status(connected: int, losses: int, clipped: int, peak: float, health: int) -> InputStatus:
    peak_dbfs = max(20 * math.log10(peak / 32768), _FLOOR_DBFS) if peak else _FLOOR_DBFS
    return InputStatus(bool(connected), losses, clipped, peak_dbfs, _HEALTH[health])
