"""Where the data cache and DMA would disagree about memory.

Every line is taken to stay in the cache until the firmware maintains it, since a run that relies on
eviction, or on the core never reading ahead, works only by luck. The hook marks the core's stores.

    DIRTY    the core has written it, and may write it back at any time
    UNSAVED  memory lacks what the core wrote, even if the line has since been invalidated
    STALE    DMA has written it, and the cache may hold what was there before
"""

import numpy as np
from numpy.typing import NDArray

from ossicle.device.emulator.chips.peripheral import Peripheral, Socket
from ossicle.device.emulator.native import DIRTY, STALE, UNCACHED, UNSAVED
from ossicle.device.emulator.rules import RuleBroken

_WINDOW = 1 << 24
_CLEANS, _INVALIDATES = DIRTY | UNSAVED, DIRTY | STALE
_CLEARED = {
    "SCB_DCIMVAC": _INVALIDATES,
    "SCB_DCISW": _INVALIDATES,
    "SCB_DCCMVAC": _CLEANS,
    "SCB_DCCSW": _CLEANS,
    "SCB_DCCIMVAC": _CLEANS | _INVALIDATES,
    "SCB_DCCISW": _CLEANS | _INVALIDATES,
}


def _is_cached(attributes: int) -> bool:
    """By an MPU region's TEX, S, C and B. The Cortex-M7 caches nothing that is shareable."""
    kind, shareable, policy = attributes >> 19 & 7, attributes >> 18 & 1, attributes >> 16 & 3
    return not shareable and bool(policy if kind >= 4 else policy & 2)


class Coherence(Peripheral):
    prefixes = ("MPU", *_CLEARED)

    def __init__(self, chip: Socket, top_bytes: tuple[int, ...]) -> None:
        super().__init__(chip)
        self._shift = self.shared.line_shift
        self._lines = {top: np.zeros(_WINDOW >> self._shift, np.uint8) for top in top_bytes}
        for top, lines in self._lines.items():
            self.shared.regions[top].lines = lines.ctypes.data
        self._regions = [[0, 0] for _ in range(16)]
        self._ways_done: dict[tuple[str, int], set[int]] = {}

    def dma_reads(self, user: str, address: int, size: int) -> None:
        if (self._span(address, size) & UNSAVED).any():
            raise RuleBroken(
                f"{user} reads a cached buffer at {address:#010x} that was written and not cleaned"
            )

    def dma_writes(self, user: str, address: int, size: int) -> None:
        lines = self._span(address, size)
        if (lines == UNCACHED).all():
            return
        if (lines & DIRTY).any():
            raise RuleBroken(f"{user} writes at {address:#010x}, where a dirty cache line would overwrite it")
        if self.shared.data_cache.enabled:
            lines[lines & UNCACHED == 0] = STALE

    def _span(self, address: int, size: int) -> NDArray[np.uint8]:
        top, offset = divmod(address, _WINDOW)
        lines = self._lines.get(top, np.zeros(0, np.uint8))
        return lines[offset >> self._shift : (offset + size - 1 >> self._shift) + 1]

    def _fitted(self, top: int) -> NDArray[np.uint8]:
        return self._span(top * _WINDOW, self.shared.memories[top].size)

    def read(self, name: str, size: int) -> int:
        if name in ("MPU_RBAR", "MPU_RASR"):
            return self._regions[self.registers["MPU_RNR"] & 15][name == "MPU_RASR"]
        return self.registers[name]

    def write(self, name: str, before: int, size: int) -> None:
        written = self.registers[name]
        if name.endswith("SW"):
            self._maintain_set(name, written)
        elif name in _CLEARED:
            self.shared.catch_up()
            self._span(written, 1)[:] &= 0xFF ^ _CLEARED[name]
        elif name == "MPU_TYPE":
            self.registers[name] = before
        elif name != "MPU_RNR":
            if name == "MPU_RBAR" and written & 16:
                self.registers["MPU_RNR"] = written & 15
            if name != "MPU_CTRL":
                self._regions[self.registers["MPU_RNR"] & 15][name == "MPU_RASR"] = written
            if name != "MPU_RBAR":
                self._apply_regions()

    def _maintain_set(self, name: str, written: int) -> None:
        """A line may be in any way of its set."""
        shape = self.shared.data_cache
        sets = shape.lines // shape.ways
        index = written >> self._shift & sets - 1
        done = self._ways_done.setdefault((name, index), set())
        done.add(written * shape.ways >> 32)
        if len(done) == shape.ways:
            done.clear()
            for top in self._lines:
                self._fitted(top)[index::sets] &= 0xFF ^ _CLEARED[name]

    def _apply_regions(self) -> None:
        for top in self._lines:
            lines = self._fitted(top)
            lines &= 0xFF ^ UNCACHED
            addresses = top * _WINDOW + (np.arange(len(lines)) << self._shift)
            for base, attributes in self._regions:
                if attributes & self.registers["MPU_CTRL"] & 1:
                    start, size = base & ~31, 2 << (attributes >> 1 & 31)
                    if start % size:
                        raise RuleBroken(f"an MPU region at {start:#010x} is not aligned to its size")
                    eighth = (addresses - start) * 8 // size
                    inside = np.isin(eighth, [part for part in range(8) if not attributes >> 8 + part & 1])
                    lines[inside] = lines[inside] & (0xFF ^ UNCACHED) | (not _is_cached(attributes))
