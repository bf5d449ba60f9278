"""SPI1 as a full-duplex master of bytes, polled or fed by DMA, with a select line that is a plain output."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from ossicle.device.emulator.chips.peripheral import Peripheral, Socket
from ossicle.device.emulator.chips.stm32h753.clocks import kernel_hz
from ossicle.device.emulator.chips.stm32h753.dma import Dma, DmaClient, DmaStream
from ossicle.device.emulator.chips.stm32h753.gpio import OUTPUT, Gpio
from ossicle.device.emulator.rules import RuleBroken

_RECEIVE_REQUEST, _SEND_REQUEST = 37, 38
_FIFO_BYTES = 16
_ENABLE, _START, _SUSPEND, _SELECT_HIGH = 1, 1 << 9, 1 << 10, 1 << 12  # in CR1
_RECEIVE_DMA, _SEND_DMA = 1 << 14, 1 << 15  # in CFG1
_MASTER, _SOFT_SELECT, _KEEPS_PINS = 1 << 22, 1 << 26, 1 << 31  # in CFG2
_RECEIVED, _ROOM, _END, _ALL_QUEUED, _OVERRUN, _SUSPENDED, _SENT = (
    1 << bit for bit in (0, 1, 3, 4, 6, 11, 12)
)


class Spi(Peripheral):
    prefixes = ("SPI1",)
    modelled_bits: ClassVar[Mapping[str, int]] = {
        "CR1": _ENABLE | _START | _SUSPEND | _SELECT_HIGH,
        "CR2": 0xFFFF,
        "CFG1": 0x701FC01F,
        "CFG2": _MASTER | _SOFT_SELECT | _KEEPS_PINS | 3 << 24,
        "IER": 0,
        "I2SCFGR": 0,
    }

    def __init__(self, chip: Socket, pins: Gpio, dma: Dma) -> None:
        super().__init__(chip)
        self._pins, self._dma, self._sensor = pins, dma, self.bench.sensor
        self._outgoing, self._incoming = bytearray(), bytearray()
        self._left = self._unqueued = self._flags = 0
        self._next_byte, self._byte_seconds, self._last_edge = math.inf, 0.0, 0.0
        self._selected = self._polled = False
        self._wiring_checked: tuple[int, int] | None = None
        self._noise = np.random.default_rng(0)
        dma.clients[_RECEIVE_REQUEST] = DmaClient("SPI1_RXDR", self.advance, self._serve)
        dma.clients[_SEND_REQUEST] = DmaClient("SPI1_TXDR", self.advance, self._serve)
        if self._sensor:
            pins.listeners[self._sensor.select] = self._select

    def _stream(self, sends: bool) -> DmaStream | None:
        if not self.registers["SPI1_CFG1"] & (_SEND_DMA if sends else _RECEIVE_DMA):
            return None
        stream = self._dma.stream_for(_SEND_REQUEST if sends else _RECEIVE_REQUEST, sends, 1)
        if stream and stream.item_bytes > 1:
            raise RuleBroken(f"{stream.name}'s items are wider than SPI1's FIFO threshold of one byte")
        return stream

    def advance(self, now: float) -> None:
        if now < self._next_byte:
            return
        due = min(self._left, 1 + int((now - self._next_byte) / self._byte_seconds))
        self._fetch(due + _FIFO_BYTES)
        sent, self._outgoing = bytes(self._outgoing[:due]), self._outgoing[due:]
        self._incoming += self._exchange(sent)
        self._left -= len(sent)
        self._next_byte += len(sent) * self._byte_seconds
        if not self._left:
            self._halt(_SUSPENDED if self.registers["SPI1_CR1"] & _SUSPEND else _END)
            # An erratum: the flag is raised on the last clock's first edge.
            self._last_edge = self._next_byte - self._byte_seconds * 15 / 16
        self._serve()

    def _halt(self, flag: int) -> None:
        self._left = 0
        self._flags |= flag
        self.registers["SPI1_CR1"] &= ~(_START | _SUSPEND)

    def _fetch(self, level: int) -> None:
        wanted = min(self._unqueued, level - len(self._outgoing))
        if wanted > 0 and (stream := self._stream(True)):
            self._queue(stream.move(wanted).astype(np.uint8).tobytes())

    def _queue(self, data: bytes) -> None:
        self._outgoing += data
        self._unqueued -= len(data)
        if self._unqueued <= 0:
            self._flags |= _ALL_QUEUED

    def _serve(self) -> None:
        """Answers DMA, and plans what comes next. The clock waits while there is nothing to send."""
        self._fetch(_FIFO_BYTES)
        if self._incoming and (stream := self._stream(False)):
            words = np.frombuffer(bytes(self._incoming), np.uint8).astype(np.uint32)
            del self._incoming[: len(stream.move(len(words), words))]
        if len(self._incoming) > _FIFO_BYTES:
            self._flags |= _OVERRUN
            del self._incoming[_FIFO_BYTES:]
        if not (self._left and self._outgoing):
            self._next_byte = self.next_event = math.inf
            return
        if self._next_byte == math.inf:
            self._next_byte = self.timeline.now + self._byte_seconds
        count = self._left
        for stream in (self._stream(False), self._stream(True)):
            if stream:
                stream.expect(self._next_byte, self._byte_seconds)
                count = min(count, stream.until_interrupt or count)
        self.next_event = self._next_byte + (count - 1) * self._byte_seconds

    def _exchange(self, sent: bytes) -> bytes:
        sensor = self._sensor
        if sensor and self._selected and (answer := sensor.exchange(sent, self._next_byte)) is not None:
            return answer
        pull = self._pins.pull(sensor.data_out) if sensor else None
        return self._noise.bytes(len(sent)) if pull is None else bytes([0xFF * pull]) * len(sent)

    def _select(self, high: bool) -> None:
        self.advance(self.timeline.now)
        if self._selected and self._left:
            raise RuleBroken("the sensor's select line is raised in the middle of a transfer")
        self._selected = not high
        if self._selected and not self.registers["SPI1_CR1"] & _ENABLE:
            self._check_idle_clock()
        if self._sensor:
            self._sensor.begin_frame(self.bench.source.started if self.bench.source else 0.0)

    def _check_idle_clock(self) -> None:
        """An SPI that is off lets go of its clock, and taking it back can make an edge."""
        settings = self.registers["SPI1_CFG2"]
        pull = self._pins.pull(self._sensor.clock) if self._sensor else None
        if not settings & _KEEPS_PINS and pull != bool(settings >> 25 & 1):
            raise RuleBroken("the sensor is selected while neither AFCNTR nor a pull holds SPI1's clock idle")

    def update(self) -> None:
        self._wiring_checked = None
        if not self.registers["SPI1_CR1"] & _ENABLE:
            self._disable()
        if self.registers.field("RCC_APB2RSTR", 12):
            self._flags = 0
        if self._sensor:
            self._sensor.set_plugged(not self.bench.conditions[self._sensor], self.timeline.now)
        self._serve()

    def read(self, name: str, size: int) -> int:
        polled, self._polled = self._polled, name == "SPI1_SR"
        if name == "SPI1_RXDR":
            if len(self._incoming) < size:
                raise RuleBroken(f"{size} bytes are read from SPI1_RXDR, which holds {len(self._incoming)}")
            data, self._incoming = self._incoming[:size], self._incoming[size:]
            return int.from_bytes(data, "little")
        if name != "SPI1_SR":
            return self.registers[name]
        if polled and self._next_byte < math.inf:
            self.timeline.leap_to(self._next_byte)
            self.advance(self.timeline.now)
        level = len(self._incoming)
        return (
            self._flags
            | (_RECEIVED if level else 0)
            | (_ROOM if len(self._outgoing) < _FIFO_BYTES else 0)
            | (_SENT if self._flags & _END or not self.registers["SPI1_CR1"] & _ENABLE else 0)
            | (1 << 15 if level >= 4 else level << 13)
            | self._left << 16
        )

    def write(self, name: str, before: int, size: int) -> None:
        registers, self._polled = self.registers, False
        enabled, changed = registers["SPI1_CR1"] & _ENABLE, registers[name] ^ before
        if name == "SPI1_TXDR":
            if not enabled or size > min(self._unqueued, _FIFO_BYTES - len(self._outgoing)):
                raise RuleBroken(f"{size} bytes are written to SPI1_TXDR while it is off, full or past TSIZE")
            self._queue(self.take(name).to_bytes(size, "little"))
        elif name == "SPI1_IFCR":
            self._flags &= ~self.take(name)
        elif name == "SPI1_CR1":
            self._control(before)
        elif enabled and changed & ~(_RECEIVE_DMA | _SEND_DMA if name == "SPI1_CFG1" else 0):
            raise RuleBroken(f"{name} is changed while SPI1 is on")
        if registers.field("SPI1_CFG1", 16, 5) < 3:
            raise RuleBroken("SPI1_CFG1's CRCSIZE is reserved below 3, even with no CRC")
        if registers["SPI1_CFG2"] & _MASTER and not (
            registers["SPI1_CFG2"] & _SOFT_SELECT and registers["SPI1_CR1"] & _SELECT_HIGH
        ):
            raise RuleBroken("SPI1 is a master without SSM and SSI set, which is a mode fault")
        self._serve()

    def _disable(self) -> None:
        self._left = self._unqueued = 0
        self._outgoing, self._incoming = bytearray(), bytearray()

    def _control(self, before: int) -> None:
        registers, written = self.registers, self.registers["SPI1_CR1"]
        registers["SPI1_CR1"] |= before & _START  # Only the hardware clears it.
        if written & _START and not before & _ENABLE:
            raise RuleBroken("SPI1's CSTART is set before SPE")
        if not written & _ENABLE:
            if self._left:
                raise RuleBroken("SPI1 is switched off in the middle of a transfer, without CSUSP")
            if self.timeline.now < self._last_edge:
                raise RuleBroken(
                    "SPI1 is switched off within half a clock of EOT, which cuts that clock short"
                )
            self._disable()
        elif not before & _ENABLE:
            self._unqueued = registers["SPI1_CR2"]
            if registers["SPI1_CFG1"] & 31 != 7 or not self._unqueued or not registers["SPI1_CFG2"] & _MASTER:
                raise RuleBroken("the emulated SPI1 must be a master of 8-bit frames, with TSIZE set")
        elif written & ~before & _START:
            self._start()
        if written & _SUSPEND and self._next_byte < math.inf:
            self._left = 1
        elif written & _SUSPEND:
            self._halt(_SUSPENDED if self._left else 0)

    def _start(self) -> None:
        registers = self.registers
        if self._flags & (_END | _SUSPENDED):
            raise RuleBroken("SPI1 is started before the last transfer's EOT or SUSP is cleared")
        if not self._unqueued and not self._outgoing:
            raise RuleBroken("SPI1 is started again without being switched off and on")
        settings = registers["SPI1_CFG1"] >> 28, registers["SPI1_CFG2"]
        if settings != self._wiring_checked:
            self._check_wiring()
            self._wiring_checked = settings
        if self._sensor and not self._selected:
            raise RuleBroken(
                f"SPI1 is started, but the sensor's select line {self._sensor.select} has not fallen"
            )
        self._left = registers["SPI1_CR2"]

    def _check_wiring(self) -> None:
        hz = kernel_hz(self.registers, self.chip.revision, 12) / (
            2 << self.registers.field("SPI1_CFG1", 28, 3)
        )
        if not hz:
            raise RuleBroken("SPI1 is started, but the kernel clock that SPI123SEL chooses is not running")
        self._byte_seconds = 8 / hz
        if sensor := self._sensor:
            self._pins.require(sensor.clock, "SPI1_SCK", hz)
            self._pins.require(sensor.data_in, "SPI1_MOSI", hz / 2)
            self._pins.require(sensor.data_out, "SPI1_MISO")
            if self._pins.setting(sensor.select, "MODER") != OUTPUT:
                raise RuleBroken(f"the sensor's select line {sensor.select} is not an output")
            sensor.check_bus(hz, mode=self.registers.field("SPI1_CFG2", 24, 2))
