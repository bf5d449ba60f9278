"""A core and its memories in Unicorn, with a firmware in flash."""

import bisect
import ctypes
import mmap
import struct
from collections.abc import Callable
from pathlib import Path

import unicorn
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from unicorn import arm_const as arm
from unicorn.unicorn_py3.unicorn import Uc

from ossicle.device.emulator.chips.chip import MemoryMap
from ossicle.device.emulator.chips.nvic import HARD_FAULT
from ossicle.device.emulator.chips.registers import RegisterFile
from ossicle.device.emulator.native import MappedMemory, Shared
from ossicle.device.emulator.rules import RuleBroken
from ossicle.support.errors import InputError

_PAGE_BYTES = 1024
_GARBAGE = b"\x6b\xc3\x1d\x7e"

_FETCH_ERROR, _PRECISE_BUS_ERROR, _STACKING_ERROR = 1 << 8, 1 << 9 | 1 << 15, 1 << 12
_UNDEFINED, _INVALID_STATE = 1 << 16, 1 << 17


class Machine:
    def __init__(self, elf: Path, shared: Shared, processor: int, memory_map: MemoryMap) -> None:
        self.engine = Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, processor)
        self._shared = shared
        self._memories: list[mmap.mmap] = []
        self._flash, self._ram = memory_map.flash, memory_map.ram
        self._map(shared, self._flash.start, len(self._flash), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        for start, contents in memory_map.constants.items():
            self.engine.mem_map(start, _PAGE_BYTES, unicorn.UC_PROT_READ)
            self.engine.mem_write(start, contents)
        for start, size in self._ram.items():
            # Stores to executable memory are slow, as Unicorn watches them for changed code.
            executable = unicorn.UC_PROT_EXEC if start in memory_map.executable else 0
            self._map(shared, start, size, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE | executable)
            self.engine.mem_write(start, _GARBAGE * (size // 4))
        try:
            with elf.open("rb") as stream:
                image = ELFFile(stream)
                self._program(image, elf)
                self._functions = _functions(image)
        except ELFError as error:
            raise InputError(f"{elf} is not an ELF file: {error}") from None
        self._at_reset = self.engine.context_save()
        self._bad_address = 0
        self.engine.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._note_bad_address)

    def _map(self, shared: Shared, start: int, size: int, permissions: int) -> None:
        """The memory is ours, so that the hook can read it without going through Unicorn."""
        self._memories.append(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        contents = ctypes.addressof(ctypes.c_char.from_buffer(self._memories[-1]))
        self.engine.mem_map_ptr(start, size, permissions, contents)
        shared.memories[start >> 24] = MappedMemory(contents, size)

    def _program(self, image: ELFFile, elf: Path) -> None:
        for segment in image.iter_segments("PT_LOAD"):
            start, data = segment["p_paddr"], segment.data()
            if data and not self._flash.start <= start <= self._flash.stop - len(data):
                raise InputError(f"{elf} has contents at {start:#010x}, outside the emulated chip's flash")
            if data:
                self.engine.mem_write(start, data)

    def _note_bad_address(self, _engine: object, _kind: int, address: int, *_: object) -> bool:
        self._bad_address = address
        return False

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.engine.mem_read(address, size))

    def ram_written(self) -> bool:
        return any(self.read(start, size) != _GARBAGE * (size // 4) for start, size in self._ram.items())

    def function_at(self, address: int) -> str:
        index = bisect.bisect_right(self._functions, address, key=lambda function: function[0]) - 1
        return self._functions[index][1] if index >= 0 else f"{address:#010x}"

    @property
    def place(self) -> int:
        return int(self.engine.reg_read(arm.UC_ARM_REG_PC))

    def reset(self) -> int:
        """Returns where to start."""
        self.engine.context_restore(self._at_reset)
        stack, start = struct.unpack("<2I", self.read(self._flash.start, 8))
        if not start & 1:
            raise RuleBroken("flash does not begin with a vector table")
        self.engine.reg_write(arm.UC_ARM_REG_SP, stack)
        return int(start)

    def enter_hard_fault(self, error: int, registers: RegisterFile, enter: Callable[[], bool]) -> None:
        """Records the cause of Unicorn's `error` as the core would. `enter` tells whether it could stack."""
        if error in (unicorn.UC_ERR_FETCH_UNMAPPED, unicorn.UC_ERR_FETCH_PROT, unicorn.UC_ERR_EXCEPTION):
            status = _FETCH_ERROR
        elif error == unicorn.UC_ERR_INSN_INVALID:
            status = _UNDEFINED if self.engine.reg_read(arm.UC_ARM_REG_XPSR) >> 24 & 1 else _INVALID_STATE
        else:
            status, registers["SCB_BFAR"] = _PRECISE_BUS_ERROR, self._bad_address
        if self._shared.exceptions[HARD_FAULT].active:
            raise RuleBroken("the core locks up: a fault inside the hard fault handler")
        registers["SCB_CFSR"] |= status if enter() else status | _STACKING_ERROR
        registers["SCB_HFSR"] |= 1 << 30


def _functions(image: ELFFile) -> list[tuple[int, str]]:
    table = image.get_section_by_name(".symtab")
    symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
    return sorted(
        (symbol["st_value"] & ~1, symbol.name)
        for symbol in symbols
        if symbol["st_info"]["type"] == "STT_FUNC"
    )
