"""DMA1 and DMA2 in direct mode, and DMAMUX1, which gives each stream its requests."""

import ctypes
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ossicle.device.emulator.bench import DMA_STALLED
from ossicle.device.emulator.chips.coherence import Coherence
from ossicle.device.emulator.chips.peripheral import FIRST_INTERRUPT, Peripheral, Socket
from ossicle.device.emulator.chips.stm32h753.registers import REGISTERS
from ossicle.device.emulator.native import DmaTransfer
from ossicle.device.emulator.rules import RuleBroken

Words = NDArray[np.uint32]

_INTERRUPTS = (*range(11, 18), 47, *range(56, 61), 68, 69, 70)
_ENABLE, _INTERRUPT_ENABLES, _TO_PERIPHERAL, _CIRCULAR, _STEPS_THROUGH_MEMORY = (
    1,
    0x1E,
    1 << 6,
    1 << 8,
    1 << 10,
)
_HALF, _COMPLETE, _ALL_FLAGS = 1 << 4, 1 << 5, 0x3D  # Each enable lies one bit below its flag.
_TIGHTLY_COUPLED = {0x00: "ITCM", 0x20: "DTCM"}
_FLASH, _D2_SRAM, _D2_BANK_BYTES = 0x08, 0x30, 0x20000


class DmaClient(NamedTuple):
    """A peripheral's request line."""

    register: str
    advance: Callable[[float], None]
    serve: Callable[[], None]  # Its stream has started or stopped.


class DmaStream:
    def __init__(self, dma: Dma, index: int) -> None:
        controller, number = f"DMA{index // 8 + 1}", index % 8
        self.name, self.prefix = f"{controller} stream {number}", f"{controller}_S{number}"
        self.status, self.shift = (
            f"{controller}_{'LH'[number // 4]}ISR",
            number % 2 * 6 + number // 2 % 2 * 16,
        )
        self.multiplexer = f"DMAMUX1_C{index}CR"
        self._dma, self._registers = dma, dma.registers
        self._exception = dma.shared.exceptions[FIRST_INTERRUPT + _INTERRUPTS[index]]
        self.request = self.control = self.address = self.length = self.done = self.item_bytes = 0
        self.draining = False
        self.pace: DmaTransfer | None = None

    @property
    def to_peripheral(self) -> bool:
        return bool(self.control & _TO_PERIPHERAL)

    @property
    def until_interrupt(self) -> int | None:
        """How many more items raise one."""
        if self.control & _HALF >> 1 and self.done < self.length // 2:
            return self.length // 2 - self.done
        return self.length - self.done if self.control & (_HALF | _COMPLETE) >> 1 else None

    def start(self) -> None:
        registers, prefix = self._registers, self.prefix
        self.request, self.address = registers[self.multiplexer], registers[prefix + "M0AR"]
        self.length, self.done = registers[prefix + "NDTR"], 0
        size_code = self.control >> 11 & 3
        self.item_bytes = 1 << size_code
        if size_code == 3 or size_code != self.control >> 13 & 3:
            raise RuleBroken(f"{self.name} has no FIFO on, so MSIZE must equal PSIZE, and be at most a word")
        if not self.length:
            raise RuleBroken(f"{self.name} is enabled with nothing to move in NDTR")
        if registers[self.status] >> self.shift & _ALL_FLAGS:
            raise RuleBroken(f"{self.name} is enabled before the flags of its last transfer are cleared")
        if self.address % self.item_bytes:
            raise RuleBroken(f"{self.name}'s buffer at {self.address:#010x} is not aligned to its items")
        items = self.length if self.control & _STEPS_THROUGH_MEMORY else 1
        self._memory = self._dma.reach(self, items * self.item_bytes).view(f"<u{self.item_bytes}")

    def move(self, count: int, arriving: Words | None = None) -> Words:
        """Stores what is arriving, or else fetches. Returns the items that it moved before it stopped."""
        moved: list[Words] = []
        while count and self.control & _ENABLE:
            step = min(count, self.length - self.done)
            stepping = self.control & _STEPS_THROUGH_MEMORY
            first, items = (self.done, step) if stepping else (0, 1)
            place = self.name, self.address + first * self.item_bytes, items * self.item_bytes
            memory = self._memory[first : first + items]
            if arriving is None:
                self._dma.coherence.dma_reads(*place)
                moved.append((memory if stepping else memory.repeat(step)).astype(np.uint32))
            else:
                self._dma.coherence.dma_writes(*place)
                memory[:] = arriving[step - items : step]
                moved.append(arriving[:step])
                arriving = arriving[step:]
            count -= step
            self._count(step)
        return moved[0] if len(moved) == 1 else np.concatenate(moved or [np.zeros(0, np.uint32)])

    def _count(self, step: int) -> None:
        if self.done < self.length // 2 <= self.done + step:
            self.flag(_HALF)
        self.done += step
        if self.done == self.length:
            self.flag(_COMPLETE)
            if self.control & _CIRCULAR:
                self.done = 0
            else:
                self.control = self._registers[self.prefix + "CR"] = self.control & ~_ENABLE
                self._dma.retire(self)
        self._registers[self.prefix + "NDTR"] = self.length - self.done

    def flag(self, flags: int) -> None:
        self._registers[self.status] |= flags << self.shift
        raised = self._registers[self.status] >> self.shift + 1
        self._exception.asserted = bool(raised & self.control & _INTERRUPT_ENABLES)

    def expect(self, next_item: float, item_seconds: float) -> None:
        """Tells the hook how soon it will move through its buffer."""
        if pace := self.pace:
            timeline = self._dma.timeline
            pace.next, pace.due = self.done * self.item_bytes % pace.size, timeline.cycle_at(next_item)
            pace.cycles_a_byte = item_seconds * timeline.hz / self.item_bytes

    @property
    def span(self) -> tuple[int, int]:
        return self.address, self._memory.nbytes


class Dma(Peripheral):
    prefixes = ("DMA",)
    modelled_bits: ClassVar[Mapping[str, int]] = {
        **{f"S{stream}CR": 0x37D5F for stream in range(8)},
        **{f"S{stream}FCR": 0xBB for stream in range(8)},
        **{f"C{channel}CR": 0xFF for channel in range(16)},
        "NDTR": 0xFFFF,
    }

    def __init__(self, chip: Socket, coherence: Coherence) -> None:
        super().__init__(chip)
        self.coherence = coherence
        self.clients: dict[int, DmaClient] = {}
        self._streams = [DmaStream(self, index) for index in range(16)]
        self._by_prefix = {stream.prefix: stream for stream in self._streams}
        self._serving: dict[int, DmaStream] = {}
        self.shared.transfer_count = 0

    def stream_for(self, request: int, sends: bool, item_bytes: int) -> DmaStream | None:
        """The stream that answers `request` now. Its items must hold `item_bytes`."""
        stream = self._serving.get(request)
        if stream is None or self.bench.conditions.get(DMA_STALLED):
            return None
        if stream.to_peripheral != sends:
            raise RuleBroken(f"{stream.name} goes the wrong way for {self.clients[request].register}")
        if stream.item_bytes < item_bytes:
            raise RuleBroken(f"{stream.name}'s items are too narrow for {self.clients[request].register}")
        return stream

    def reach(self, stream: DmaStream, size: int) -> NDArray[np.uint8]:
        top, offset = divmod(stream.address, 1 << 24)
        memory, buffer = self.shared.memories[top], f"{stream.name}'s buffer at {stream.address:#010x}"
        if top in _TIGHTLY_COUPLED:
            raise RuleBroken(f"{buffer} is in {_TIGHTLY_COUPLED[top]}, which DMA cannot reach")
        if offset + size > memory.size or (top == _FLASH and not stream.to_peripheral):
            raise RuleBroken(f"{buffer} is not wholly in RAM")
        if top == _D2_SRAM:
            for bank in range(offset // _D2_BANK_BYTES, (offset + size - 1) // _D2_BANK_BYTES + 1):
                if not self.registers.field("RCC_AHB2ENR", 29 + bank):
                    raise RuleBroken(f"{buffer} is in SRAM{bank + 1}, whose clock is off")
        return np.frombuffer((ctypes.c_uint8 * size).from_address(memory.contents + offset), np.uint8)

    def retire(self, stream: DmaStream) -> None:
        del self._serving[stream.request]
        self._list_transfers()

    def _list_transfers(self) -> None:
        self.shared.transfer_count = len(self._serving)
        for place, stream in enumerate(self._serving.values()):
            stream.pace = pace = self.shared.transfers[place]
            if (pace.start, pace.size) != stream.span:
                self.shared.transfers[place] = DmaTransfer(*stream.span)

    def advance(self, now: float) -> None:
        for request in tuple(self._serving):
            self.clients[request].advance(now)

    def update(self) -> None:
        for stream in self._streams:
            if stream.control & _ENABLE:
                if not self.registers.field("RCC_AHB1ENR", self._streams.index(stream) // 8):
                    raise RuleBroken(f"{stream.name} is running, but its controller's clock is off")
                if not self.registers[stream.prefix + "CR"] & _ENABLE:  # RCC has reset it.
                    stream.control = 0
                    stream.flag(0)
                    self.retire(stream)

    def read(self, name: str, size: int) -> int:
        stream = self._by_prefix.get(name[:-2])
        if stream and stream.draining:
            stream.draining = False
            return self.registers[name] | _ENABLE
        return self.registers[name]

    def write(self, name: str, before: int, size: int) -> None:
        registers = self.registers
        if name.endswith("IFCR"):
            status = name.replace("IFCR", "ISR")
            registers[status] &= ~self.take(name)
            for stream in self._streams:
                if stream.status == status:
                    stream.flag(0)
        elif name.endswith("ISR"):
            registers[name] = before
        elif name.startswith("DMAMUX"):
            if not registers.field("RCC_AHB1ENR", 0, 2):
                raise RuleBroken(f"a write of {name} before the clock of DMA1 or DMA2 is on")
            self._check_stopped(self._streams[int(name[9:-2])], name, before)
        elif name[7:] == "CR":
            self._control(self._by_prefix[name[:7]], name)
        else:
            self._check_stopped(self._by_prefix[name[:7]], name, before)

    def _check_stopped(self, stream: DmaStream, name: str, before: int) -> None:
        if (stream.control & _ENABLE or stream.draining) and self.registers[name] != before:
            raise RuleBroken(f"{name} is changed before {stream.name}'s EN bit has read as 0")

    def _control(self, stream: DmaStream, name: str) -> None:
        written, before = self.registers[name], stream.control
        if (written ^ before) & ~(_INTERRUPT_ENABLES | _ENABLE) or written & ~before & _ENABLE:
            self._check_stopped(stream, name, before)
        stream.control = written
        if written & ~before & _ENABLE:
            self._start(stream)
        elif before & ~written & _ENABLE:
            stream.draining = True
            stream.flag(_COMPLETE)  # as the chip does for a transfer that is cut short
            self.retire(stream)
        stream.flag(0)
        if (written | before) & _ENABLE:
            self.clients[stream.request].serve()

    def _start(self, stream: DmaStream) -> None:
        stream.start()
        client = self.clients.get(stream.request)
        if client is None:
            raise RuleBroken(
                f"DMAMUX1 gives {stream.name} request {stream.request}, which nothing here makes"
            )
        if stream.request in self._serving:
            raise RuleBroken(f"{stream.name} and {self._serving[stream.request].name} take the same request")
        target = REGISTERS.get(self.registers[stream.prefix + "PAR"])
        if target is None or target.name != client.register:
            raise RuleBroken(
                f"{stream.name} takes request {stream.request}, but PAR is not {client.register}"
            )
        client.advance(self.timeline.now)
        self._serving[stream.request] = stream
        self._list_transfers()
