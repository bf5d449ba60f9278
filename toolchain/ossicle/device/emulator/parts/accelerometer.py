"""TDK's IIM-42652 on SPI: its accelerometer in low-noise mode, its own clock, and its FIFO."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from ossicle.device.emulator.rules import RuleBroken

_FASTEST_BUS_HZ = 24e6
_FIFO_BYTES, _PACKET_BYTES = 2048, 8
_POWER_UP_SECONDS, _RESET_SECONDS, _MODE_SECONDS, _WAKE_SECONDS = 3e-3, 1e-3, 200e-6, 20e-3
_RATES = {
    1: 32000,
    2: 16000,
    3: 8000,
    4: 4000,
    5: 2000,
    6: 1000,
    7: 200,
    8: 100,
    9: 50,
    10: 25,
    11: 12.5,
    15: 500,
}
_RESET_DONE, _FIFO_FULL = 0x10, 0x02
_HEADER, _INVALID = 0x40, -32768

# By bank and address: a name, the value after a reset, and the bits that may differ from it.
_REGISTERS = {
    (0, 0x11): ("DEVICE_CONFIG", 0x00, 0x01),
    (0, 0x13): ("DRIVE_CONFIG", 0x05, 0x3F),
    (0, 0x14): ("INT_CONFIG", 0x00, 0x3F),
    (0, 0x16): ("FIFO_CONFIG", 0x00, 0xC0),
    (0, 0x2D): ("INT_STATUS", _RESET_DONE, 0),
    (0, 0x2E): ("FIFO_COUNTH", 0, 0),
    (0, 0x2F): ("FIFO_COUNTL", 0, 0),
    (0, 0x30): ("FIFO_DATA", 0xFF, 0),
    (0, 0x4B): ("SIGNAL_PATH_RESET", 0x00, 0x02),
    (0, 0x4C): ("INTF_CONFIG0", 0x30, 0x73),
    (0, 0x4D): ("INTF_CONFIG1", 0x91, 0xC8),
    (0, 0x4E): ("PWR_MGMT0", 0x00, 0x23),
    (0, 0x50): ("ACCEL_CONFIG0", 0x06, 0x6F),
    (0, 0x52): ("GYRO_ACCEL_CONFIG0", 0x11, 0x77),
    (0, 0x53): ("ACCEL_CONFIG1", 0x0D, 0x18),
    (0, 0x5F): ("FIFO_CONFIG1", 0x00, 0x25),
    (0, 0x60): ("FIFO_CONFIG2", 0x00, 0xFF),
    (0, 0x61): ("FIFO_CONFIG3", 0x00, 0x0F),
    (0, 0x64): ("INT_CONFIG1", 0x10, 0x70),
    (0, 0x65): ("INT_SOURCE0", 0x10, 0x7F),
    (0, 0x75): ("WHO_AM_I", 0x6F, 0),
    (1, 0x7A): ("INTF_CONFIG4", 0x83, 0x81),
    (2, 0x03): ("ACCEL_CONFIG_STATIC2", 0x30, 0x7F),
    (2, 0x04): ("ACCEL_CONFIG_STATIC3", 0x40, 0xFF),
    (2, 0x05): ("ACCEL_CONFIG_STATIC4", 0x62, 0xFF),
    **{(bank, 0x76): ("REG_BANK_SEL", 0, 0x07) for bank in range(8)},
}
_CHANGE_WHILE_ON = ("DEVICE_CONFIG", "SIGNAL_PATH_RESET", "PWR_MGMT0", "REG_BANK_SEL", "FIFO_CONFIG")


class Accelerometer:
    """`signals` gives the acceleration in g along "x", "y" or "z", at `rate`. Stillness follows.

    They start with the audio source's first frame. The sensor's clock is fast by the fraction `clock_error`.
    Its filters are taken as ideal: they pass all below half its rate, with no delay.
    """

    def __init__(
        self,
        signals: Mapping[str, NDArray[Any]],
        *,
        rate: float,
        clock_error: float = 0.0,
        clock: str = "PA5",
        data_out: str = "PA6",
        data_in: str = "PB5",
        select: str = "PD14",
    ) -> None:
        self.clock, self.data_out, self.data_in, self.select = clock, data_out, data_in, select
        self._signals, self._signal_rate, self._speed = signals, rate, 1 + clock_error
        self._sampled: dict[float, dict[int, NDArray[np.float32]]] = {}
        self._noise = np.random.default_rng(0)
        self._origin: float | None = None
        self._plugged, self._answers_from = True, _POWER_UP_SECONDS
        self._reset()

    def _reset(self) -> None:
        self._registers = {name: content for name, content, _ in _REGISTERS.values()}
        self._fifo = bytearray()
        self._command: int | None = None
        self._hz = self._sampled_to = self._switched_on = self._busy_until = 0.0
        self._deaf = True  # until its select line next falls

    def set_plugged(self, plugged: bool, now: float) -> None:
        if plugged != self._plugged:
            self._plugged, self._answers_from = plugged, now + _POWER_UP_SECONDS
            self._reset()

    def check_bus(self, hz: float, mode: int) -> None:
        if hz > _FASTEST_BUS_HZ:
            raise RuleBroken(
                f"the IIM-42652 is clocked at {hz / 1e6:g} MHz, above its {_FASTEST_BUS_HZ / 1e6:g}"
            )
        if mode not in (0, 3):
            raise RuleBroken(f"the IIM-42652 takes SPI mode 0 or 3, not {mode}")

    def begin_frame(self, origin: float | None) -> None:
        """Its select line has moved. `origin` is when the signals start, once that is known."""
        self._command, self._deaf, self._origin = None, False, origin

    def exchange(self, sent: bytes, now: float) -> bytes | None:
        """Its answer, or None if it leaves the line alone."""
        self._deaf |= not self._plugged or now < self._answers_from
        if self._deaf:
            return None
        answer = bytearray()
        if self._command is None and sent:
            self._begin_command(sent[0], now)
            answer.append(0)
        while self._command is not None and len(answer) < len(sent):
            bank, address = self._registers["REG_BANK_SEL"], self._command & 0x7F
            if (bank, address) not in _REGISTERS:
                raise RuleBroken(f"the emulated IIM-42652 has no register {address:#04x} in bank {bank}")
            name, default, free = _REGISTERS[bank, address]
            if not self._command & 0x80:
                content = sent[len(answer)]
                if not free or (content ^ default) & ~free:
                    raise RuleBroken(f"{content:#04x} in the IIM-42652's {name} is reserved, or not modelled")
                self._write(name, content, now)
                answer.append(0)
            elif name == "FIFO_DATA":
                count = len(sent) - len(answer)
                answer += self._fifo[:count].ljust(count, b"\xff")
                del self._fifo[:count]
                break
            else:
                answer.append(self._read(name))
            if self._command is not None:
                self._command += 1
        return bytes(answer.ljust(len(sent), b"\0"))

    def _begin_command(self, command: int, now: float) -> None:
        if now < self._busy_until and not (self._hz and command & 0x80):
            cause = "200 us after it is switched on" if self._hz else "1 ms after a reset"
            raise RuleBroken(f"the IIM-42652 must be left alone for {cause}")
        self._command = command
        self._sample(now)

    def _read(self, name: str) -> int:
        registers, content = self._registers, self._registers[name]
        if name == "INT_STATUS":
            registers[name] = 0
        elif name == "FIFO_COUNTH":  # This latches both bytes.
            count = len(self._fifo) // (_PACKET_BYTES if registers["INTF_CONFIG0"] & 0x40 else 1)
            high_first = registers["INTF_CONFIG0"] & 0x20
            content, registers["FIFO_COUNTL"] = count.to_bytes(2, "big" if high_first else "little")
        return content

    def _write(self, name: str, content: int, now: float) -> None:
        registers = self._registers
        if self._hz and name not in _CHANGE_WHILE_ON and content != registers[name]:
            raise RuleBroken(f"the IIM-42652's {name} is changed while its accelerometer is on")
        if name == "DEVICE_CONFIG" and content:
            self._reset()
            self._busy_until = now + _RESET_SECONDS
        elif (name == "SIGNAL_PATH_RESET" and content) or (name == "FIFO_CONFIG" and not content):
            self._fifo.clear()
        if name not in ("DEVICE_CONFIG", "SIGNAL_PATH_RESET"):
            registers[name] = content
        if name == "INTF_CONFIG0" and content & 3 in (1, 2):
            raise RuleBroken("the IIM-42652's INTF_CONFIG0 switches its SPI off, or is reserved")
        if name == "PWR_MGMT0":
            self._set_mode(content & 3, now)

    def _set_mode(self, mode: int, now: float) -> None:
        rate = _RATES.get(self._registers["ACCEL_CONFIG0"] & 15)
        if mode == 0:
            self._hz = 0.0
        elif mode != 3 or rate is None:
            raise RuleBroken("the emulated IIM-42652 has only the low-noise mode, and that mode's rates")
        elif not self._hz:
            self._hz = rate * self._speed
            self._switched_on = self._sampled_to = now
            self._busy_until = now + _MODE_SECONDS

    def _axes(self) -> dict[int, NDArray[np.float32]]:
        if self._hz not in self._sampled:
            self._sampled[self._hz] = {
                "xyz".index(axis): soxr.resample(np.asarray(signal, np.float32), self._signal_rate, self._hz)
                for axis, signal in self._signals.items()
            }
        return self._sampled[self._hz]

    def _sample(self, now: float) -> None:
        registers, origin = self._registers, self._origin or 0.0
        first, awake, end = (
            math.ceil((moment - origin) * self._hz)
            for moment in (self._sampled_to, self._switched_on + _WAKE_SECONDS, now)
        )
        self._sampled_to = now
        if end <= first or not registers["FIFO_CONFIG"] or not registers["FIFO_CONFIG1"] & 1:
            return
        streaming, room = registers["FIFO_CONFIG"] == 0x40, (_FIFO_BYTES - len(self._fifo)) // _PACKET_BYTES
        if end - first > room:
            registers["INT_STATUS"] |= _FIFO_FULL
            first, end = (
                (max(first, end - _FIFO_BYTES // _PACKET_BYTES), end) if streaming else (first, first + room)
            )
        values = np.zeros((end - first, 3))
        for axis, signal in self._axes().items() if self._origin is not None else ():
            part = signal[max(0, first) : max(0, end)]
            values[max(0, -first) :][: len(part), axis] = part
        counts_a_g = 2048 << (registers["ACCEL_CONFIG0"] >> 5)
        values = np.clip(np.rint(values * counts_a_g), _INVALID + 2, 32767)
        if (waking := min(end, awake) - first) > 0:
            values[:waking] = self._noise.integers(_INVALID, 32768, (waking, 3))
        packets = np.zeros((end - first, _PACKET_BYTES), np.uint8)
        packets[:, 0] = _HEADER
        packets[:, 1:7] = values.astype(">i2" if registers["INTF_CONFIG0"] & 0x10 else "<i2").view(np.uint8)
        self._fifo += packets.tobytes()
        del self._fifo[:-_FIFO_BYTES]
