"""SAI1's two blocks in the free protocol, each a master or a slave of the other, fed by DMA."""

import bisect
import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from ossicle.device.emulator.bench import CLOCK_STOPPED
from ossicle.device.emulator.chips.peripheral import Peripheral, Socket
from ossicle.device.emulator.chips.stm32h753.clocks import kernel_hz
from ossicle.device.emulator.chips.stm32h753.dma import Dma, DmaClient, DmaStream, Words
from ossicle.device.emulator.chips.stm32h753.gpio import Gpio
from ossicle.device.emulator.parts.audio import AudioFrame
from ossicle.device.emulator.rules import RuleBroken

_REQUESTS = {"A": 87, "B": 88}
_RECEIVES, _SLAVE, _SYNCHRONOUS, _ENABLE, _DMA, _MASTER_CLOCK = 1, 2, 1 << 10, 1 << 16, 1 << 17, 1 << 27
_FLUSH, _FIFO_WORDS = 1 << 3, 8
_THRESHOLD_WORDS = (1, 2, 4, 6, 8)
_DATA_BITS = {2: 8, 3: 10, 4: 16, 5: 20, 6: 24, 7: 32}
_NO_WORDS = np.zeros(0, np.uint32)


class FrameClock:
    """A master's frames. Its phase survives a pause."""

    def __init__(self, now: float, period: float) -> None:
        self.origin, self.period = now, period
        self.paused_at: float | None = None

    def frames_at(self, now: float) -> float:
        return ((now if self.paused_at is None else self.paused_at) - self.origin) / self.period

    def time_of(self, frames: float) -> float:
        return self.origin + frames * self.period if self.paused_at is None else math.inf

    def set_paused(self, paused: bool, now: float) -> None:
        if self.paused_at is not None:
            self.origin += now - self.paused_at
        self.paused_at = now if paused else None


class SaiBlock:
    def __init__(self, sai: Sai, letter: str) -> None:
        self.letter, self.name, self._sai = letter, f"SAI1 block {letter}", sai
        self.clock: FrameClock | None = None
        self.reset()

    def reset(self) -> None:
        self.control, self.clock, self.fifo = 0, None, _NO_WORDS
        self.last_frame = self.next_event = self._next_word = math.inf
        self.lost = False
        self._words = self._out_of_step = 0

    def field(self, register: str, lowest_bit: int, width: int = 1) -> int:
        return self._sai.registers.field(f"SAI1{self.letter}_{register}", lowest_bit, width)

    @property
    def sends(self) -> bool:
        return not self.control & _RECEIVES

    def enable(self) -> None:
        if self.field("CR1", 5, 3) not in _DATA_BITS or self.field("SLOTR", 6, 2) == 3:
            raise RuleBroken(f"{self.name} has a reserved data size or slot size")
        self._data_bits = _DATA_BITS[self.field("CR1", 5, 3)]
        self.frame = frame = AudioFrame(
            bits=self.field("FRCR", 0, 8) + 1,
            slots=self.field("SLOTR", 8, 4) + 1,
            slot_bits=(self._data_bits, 16, 32)[self.field("SLOTR", 6, 2)],
            sync_bits=self.field("FRCR", 8, 7) + 1,
            sync_high=bool(self.field("FRCR", 17)),
            sync_early=bool(self.field("FRCR", 18)),
            read_on_rise=bool(self.field("CR1", 9)),
        )
        self._slots = [slot for slot in range(frame.slots) if self.field("SLOTR", 16 + slot)]
        if self._data_bits > frame.slot_bits or frame.slots * frame.slot_bits > frame.bits or not self._slots:
            raise RuleBroken(
                f"{self.name}'s data must fit its slots, one at least enabled, and they its frame"
            )
        if self.field("FRCR", 16) and (frame.slots % 2 or 2 * frame.sync_bits != frame.bits):
            raise RuleBroken(f"{self.name} has FSDEF set, which needs even slots and FS for half the frame")
        if self.sends and not len(self.fifo):
            raise RuleBroken(f"{self.name} is enabled to send with nothing in its FIFO")
        # A word leaves the FIFO as its slot begins, or enters as its slot ends.
        self._moments = [(slot + (not self.sends)) * frame.slot_bits / frame.bits for slot in self._slots]
        self._words = self._out_of_step = 0

    def _time_of(self, word: int) -> float:
        frame, place = divmod(word, len(self._slots))
        return self.clock.time_of(frame + self._moments[place]) if self.clock else math.inf

    def _stream(self) -> DmaStream | None:
        if not self.control & _DMA:
            return None
        item_bytes = (_DATA_BITS.get(self.field("CR1", 5, 3), 8) + 7) // 8
        return self._sai.dma.stream_for(_REQUESTS[self.letter], self.sends, item_bytes)

    def advance(self, now: float) -> None:
        if now < self._next_word or not self.clock:
            return
        frames = min(self.clock.frames_at(now), self.last_frame - 1e-6 * self.sends)
        due = int(frames) * len(self._slots) + bisect.bisect(self._moments, frames % 1)
        self.serve(max(0, due - self._words))
        if frames >= self.last_frame - 1e-6:
            self._sai.finish(self)

    def serve(self, count: int = 0) -> None:
        """Passes `count` words between the pins and the FIFO, and answers DMA."""
        stream, threshold = self._stream(), _THRESHOLD_WORDS[min(4, self.field("CR2", 0, 3))]
        # After a lost word, the block waits for the same slot to come round.
        skipped = min(count, self._out_of_step)
        self._words += skipped
        self._out_of_step -= skipped
        count -= skipped
        lost = (self._send if self.sends else self._receive)(count, stream, threshold)
        if lost:
            self.lost, self._out_of_step = True, -lost % len(self._slots)
        self._words += count
        self._plan(self._stream(), threshold)

    def _send(self, count: int, stream: DmaStream | None, threshold: int) -> int:
        # DMA holds one more word in readiness.
        if stream and (wanted := count + threshold + 1 - len(self.fifo)) > 0:
            self.fifo = np.concatenate([self.fifo, stream.move(wanted)])
        words, self.fifo = self.fifo[:count], self.fifo[count:]
        if len(words) and self.clock and (sink := self._sai.bench.sink):
            frame, place = divmod(self._words, len(self._slots))
            moment = self.clock.origin + frame * self.clock.period
            sink.hear(moment, self._slots, place, words << np.uint32(32 - self._data_bits))
        return count - len(words)

    def _receive(self, count: int, stream: DmaStream | None, threshold: int) -> int:
        fifo = self.fifo
        if count and self.clock:
            frame, place = divmod(self._words, len(self._slots))
            frames = -(-(place + count) // len(self._slots))
            words = self._sai.listen(self.clock.origin + frame * self.clock.period, frames, self._slots)
            fifo = np.concatenate([fifo, words[place : place + count] >> 32 - self._data_bits])
        if stream and len(fifo) >= threshold:
            fifo = fifo[len(stream.move(len(fifo) - threshold + 1, fifo)) :]
        self.fifo = fifo[:_FIFO_WORDS]
        return len(fifo) - len(self.fifo)

    def _plan(self, stream: DmaStream | None, threshold: int) -> None:
        if not self.clock:
            self.next_event = self._next_word = math.inf
            return
        self.next_event = self.clock.time_of(self.last_frame)
        self._next_word = min(self._time_of(self._words), self.next_event)
        if stream:
            # Early by a frame, since the slots need not be evenly spaced.
            word_seconds = self.clock.period / len(self._slots)
            stream.expect(self._next_word - self.clock.period + word_seconds, word_seconds)
            if (items := stream.until_interrupt) is not None:
                waiting = 0 if self.sends else threshold - 1 - len(self.fifo)
                word = self._words + self._out_of_step + waiting + items - 1
                self.next_event = min(self.next_event, self._time_of(word))


class Sai(Peripheral):
    prefixes = ("SAI1",)
    modelled_bits: ClassVar[Mapping[str, int]] = {
        "GCR": 0,
        "CR1": 0x0FFB26E3,
        "CR2": 0x1F,
        "SLOTR": ~0x1F,
        "IMR": 0,
    }

    def __init__(self, chip: Socket, pins: Gpio, dma: Dma) -> None:
        super().__init__(chip)
        self.dma, self._pins = dma, pins
        self._blocks = {letter: SaiBlock(self, letter) for letter in _REQUESTS}
        self._noise = np.random.default_rng(0)
        for letter, request in _REQUESTS.items():
            dma.clients[request] = DmaClient(f"SAI1{letter}_DR", self.advance, self._serve)

    def _other(self, block: SaiBlock) -> SaiBlock:
        return self._blocks["B" if block.letter == "A" else "A"]

    def advance(self, now: float) -> None:
        first, second = self._blocks.values()
        for block in (first, second) if first.control & _SLAVE else (second, first):
            block.advance(now)
        self.next_event = min(first.next_event, second.next_event)

    def _serve(self) -> None:
        for block in self._blocks.values():
            block.serve()
        self.next_event = min(block.next_event for block in self._blocks.values())

    def update(self) -> None:
        for block in self._blocks.values():
            if block.control & _ENABLE and not self.registers.field("RCC_APB2ENR", 22):
                raise RuleBroken(f"{block.name} is on, but SAI1's bus clock is off")
            if self.registers.field("RCC_APB2RSTR", 22):
                block.reset()
        for block in self._blocks.values():
            if block.clock and not block.control & _SLAVE:
                period = self._period(block)
                if period and period != block.clock.period:
                    raise RuleBroken(f"SAI1's kernel clock is changed while block {block.letter} is on")
                stopped = not period or bool(self.bench.conditions[CLOCK_STOPPED])
                block.clock.set_paused(stopped, self.timeline.now)
            if block.clock:
                self._check_part(block, block.clock)
        self._serve()

    def listen(self, moment: float, frames: int, slots: list[int]) -> Words:
        """The data line's words in those slots, from the frame that begins at `moment`."""
        source, conditions = self.bench.source, self.bench.conditions
        pull = self._pins.pull(source.data) if source else False
        if pull is None:
            words = self._noise.integers(1 << 32, size=(frames, len(slots)), dtype=np.uint32)
        else:
            words = np.full((frames, len(slots)), 0xFFFFFFFF * pull, np.uint32)
        if source and not conditions.get(source):
            for column, slot in enumerate(slots):
                if not conditions.get(slot):
                    source.drive(slot, moment, words[:, column])
        return words.ravel()

    def read(self, name: str, size: int) -> int:
        if name.endswith("_DR"):
            raise RuleBroken(f"the core reads {name}, which the emulated board serves only to DMA")
        if not name.endswith("_SR"):
            return self.registers[name]
        block = self._blocks[name[4]]
        level = min(len(block.fifo), _FIFO_WORDS)
        return block.lost | (level and level // 2 + 1) << 16

    def write(self, name: str, before: int, size: int) -> None:
        if name == "SAI1_GCR":
            return
        block, register, written = self._blocks[name[4]], name[6:], self.registers[name]
        free = {"CR1": _ENABLE | _DMA, "CR2": _FLUSH, "FRCR": 0, "SLOTR": 0}.get(register, -1)
        if block.control & _ENABLE and (written ^ before) & ~free:
            raise RuleBroken(f"{name} is changed before {block.name}'s SAIEN bit has read as 0")
        if register == "DR":
            raise RuleBroken(f"the core writes {name}, which the emulated board serves only to DMA")
        if register == "CLRFR" and self.take(name) & 1:
            block.lost = False
        elif register == "CR2" and written & _FLUSH:
            self.registers[name], block.fifo = written & ~_FLUSH, _NO_WORDS
        elif register == "CR1":
            self._control(block, name)
        self.update()

    def _control(self, block: SaiBlock, name: str) -> None:
        written, before = self.registers[name], block.control
        if written & _MASTER_CLOCK and self.chip.revision == "Y":
            raise RuleBroken(f"revision Y's {name} has no MCKEN bit")
        if (written ^ before) & _RECEIVES and before & _DMA:
            raise RuleBroken(f"{block.name}'s direction is set after its DMA requests are on")
        block.control = self.registers[name] = written | before & _ENABLE
        if written & ~before & _ENABLE:
            self._enable(block)
        elif before & ~written & _ENABLE:
            if block.clock:
                block.last_frame = math.floor(block.clock.frames_at(self.timeline.now)) + 1
            elif block.control & _SLAVE:
                raise RuleBroken(f"{block.name} cannot finish its frame and stop: its master is already off")

    def finish(self, block: SaiBlock) -> None:
        """A block stops at the end of the frame in which SAIEN was cleared."""
        other = self._other(block)
        if other.clock is block.clock and not block.control & _SLAVE:
            other.clock = None
            other.serve()
        block.control = self.registers[f"SAI1{block.letter}_CR1"] = block.control & ~_ENABLE
        block.clock, block.last_frame = None, math.inf
        block.serve()

    def _period(self, block: SaiBlock) -> float:
        """A master's frame in seconds, or 0 with no kernel clock."""
        hz = kernel_hz(self.registers, self.chip.revision, 0)
        undivided = block.field("CR1", 19)
        cycles = block.frame.bits if undivided else 256 << block.field("CR1", 26)
        return hz and cycles * (block.field("CR1", 20, 6) or 1) / hz

    def _enable(self, block: SaiBlock) -> None:
        block.enable()
        other = self._other(block)
        if bool(block.control & _SLAVE) != bool(block.control & _SYNCHRONOUS):
            raise RuleBroken(f"{block.name} must be a master, or a synchronous slave: no part drives a clock")
        if block.control & _SLAVE:
            if other.control & _ENABLE:
                raise RuleBroken(f"{block.name} is a slave, and must be enabled before its master")
            return
        if not block.field("CR1", 19) and (block.frame.bits.bit_count() > 1 or block.frame.bits < 8):
            raise RuleBroken(
                f"{block.name} divides its master clock, so its frame must be 8, 16 ... 256 bits"
            )
        if not (period := self._period(block)):
            raise RuleBroken(
                f"{block.name} is enabled, but the kernel clock that SAI1SEL chooses is not running"
            )
        block.clock = FrameClock(self.timeline.now, period)
        if other.control & _ENABLE and other.control & _SLAVE:
            if other.frame.bits != block.frame.bits:
                raise RuleBroken(f"{other.name}'s frame is not as long as its master's")
            other.clock = block.clock

    def _check_part(self, block: SaiBlock, clock: FrameClock) -> None:
        part = self.bench.sink if block.sends else self.bench.source
        if part is None:
            return
        master = self._other(block) if block.control & _SLAVE else block
        bit_hz = block.frame.bits / clock.period
        self._pins.require(part.clock, f"SAI1_SCK_{master.letter}", bit_hz)
        self._pins.require(part.frame, f"SAI1_FS_{master.letter}", 1 / clock.period)
        self._pins.require(part.data, f"SAI1_SD_{block.letter}", bit_hz / 2 if block.sends else None)
        if part.master_clock:
            self._pins.require(part.master_clock, f"SAI1_MCLK_{master.letter}", 256 / clock.period)
            if master.field("CR1", 19) or not (master.control & _MASTER_CLOCK or self.chip.revision == "Y"):
                raise RuleBroken(f"a part needs the master clock, which {master.name} does not put out")
        divider = master.field("CR1", 20, 6)
        undivided_bits = master.field("CR1", 19) or (block.frame.bits == 256 and not master.field("CR1", 26))
        if divider in (3, 5, 7, 9) and (part.master_clock or undivided_bits):
            raise RuleBroken(
                f"{master.name}'s MCKDIV is {divider}, so a part's clock is far from a square wave"
            )
        part.check(block.name, block.frame, clock.period)
        if master is not block:
            part.check_sync(master.name, master.frame)
        if clock.paused_at is None:
            part.start(clock.origin, clock.period)
