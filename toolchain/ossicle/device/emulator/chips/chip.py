"""What surrounds a core: its memories, its system registers, and a serial port."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ossicle.compiler.target import Role, Target
from ossicle.device.emulator.bench import Bench
from ossicle.device.emulator.chips.nvic import Nvic, SysTick
from ossicle.device.emulator.chips.peripheral import Peripheral
from ossicle.device.emulator.chips.registers import SYSTEM_REGISTERS, Register, RegisterFile
from ossicle.device.emulator.native import Shared
from ossicle.device.emulator.rules import RuleBroken
from ossicle.support.errors import InputError

_WINDOW = 1 << 24
_PERIPHERALS = 0x40000000


class MemoryMap(NamedTuple):
    """Sizes by address. Each memory starts a 16 MiB window of its own, by which the hook finds it."""

    flash: range
    ram: dict[int, int]
    executable: tuple[int, ...] = ()
    constants: Mapping[int, bytes] = {}


@dataclass(frozen=True)
class Specimen:
    """How one board differs from another of its kind."""

    revision: str
    external_clock: bool
    bench: Bench


class Chip:
    """A core with zero-wait memory and a serial port that needs no setting up, from one reset to the next.

    A real chip's model adds its own registers and rules. Each keeps the hook's settings in step with them.
    """

    table: ClassVar[Mapping[int, Register]] = SYSTEM_REGISTERS
    read_only_bits: ClassVar[Mapping[str, int]] = dict.fromkeys(("SCB_CPUID", "SCB_CCSIDR", "DWT_LSR"), -1)
    serial_port = _PERIPHERALS
    """Where hook/usart.c's registers lie."""
    unready_memory = "uses a memory that is not ready"

    def __init__(
        self,
        target: Target,
        shared: Shared,
        specimen: Specimen,
        ram_written: Callable[[], bool],
        previous: Chip | None,
    ) -> None:
        """`previous` is the chip as it was before this reset, and None at power-on."""
        self.registers = RegisterFile(self.table)
        self.registers["SCB_VTOR"] = self.memory_map(target).flash.start
        self.shared, self.specimen, self.ram_written = shared, specimen, ram_written
        shared.serial_port = self.serial_port
        shared.counter_running = shared.counter_offset = 0
        self.bench, self.timeline = specimen.bench, specimen.bench.timeline
        self.timeline.set_clock(target.clock_hz)
        self.reset_cause = "pin"
        self.peripherals: list[Peripheral] = [Nvic(self), SysTick(self)]
        self.after_reset(previous)
        self._owners = {
            register.name: owner
            for owner in self.peripherals
            for register in self.table.values()
            if register.name.startswith(owner.prefixes)
        }
        self.update()

    @classmethod
    def memory_map(cls, target: Target) -> MemoryMap:
        memories = target.memories.values()
        if len({memory.start for memory in memories}) < len(memories) or any(
            memory.start % _WINDOW
            or memory.size > _WINDOW
            or memory.size % 4096
            or memory.start >= _PERIPHERALS
            for memory in memories
        ):
            raise InputError(
                f"to be emulated, each memory of {target.name} must be a multiple of 4 KiB up to 16 MiB, "
                f"and start at its own multiple of {_WINDOW:#x} below {_PERIPHERALS:#x}"
            )
        return MemoryMap(
            range(target.flash.start, target.flash.start + target.flash.size),
            {memory.start: memory.size for memory in memories if memory.role != Role.FLASH},
            tuple(memory.start for memory in memories if memory.role == Role.FAST_CODE),
        )

    def after_reset(self, previous: Chip | None) -> None:
        shared = self.shared
        shared.receiver_enabled = shared.transmitter_enabled = 1
        # Slow enough for the firmware to keep up, however slow its core.
        shared.fifo_depth, shared.cycles_per_byte = 16, 2000

    def check_line(self, receiving: bool, host_baud: int) -> None:
        """Called when the first byte crosses a wire after any change of settings."""

    @property
    def revision(self) -> str:
        return self.specimen.revision

    def catch_up(self) -> None:
        """Brings every peripheral, and the bench, to the present."""
        now = self._advance()
        if self.bench.advance(now):
            self.update()
        self._schedule()

    def _advance(self) -> float:
        now = self.timeline.now
        for peripheral in self.peripherals:
            peripheral.advance(now)
        return now

    def _schedule(self) -> None:
        soonest = min(self.bench.next_event, *[peripheral.next_event for peripheral in self.peripherals])
        self.shared.next_event, self.shared.next_look = self.timeline.cycle_at(soonest), 0

    def reset(self, cause: str) -> None:
        self.reset_cause, self.shared.stop = cause, 1

    def read_register(self, address: int, size: int) -> int:
        name = self.name_at(address, "read")
        if owner := self._owners.get(name):
            owner.advance(self.timeline.now)
            content = owner.read(name, size)
        else:
            self.before_read(name)
            content = self.registers[name]
        return content >> address % 4 * 8 & (1 << size * 8) - 1

    def write_register(self, address: int, size: int, data: int) -> None:
        name = self.name_at(address, "write")
        registers, before = self.registers, self.registers[name]
        if owner := self._owners.get(name):
            owner.advance(self.timeline.now)
            owner.store(name, address % 4, size, data)
            self._schedule()
            return
        if name.startswith(("SCB_DC", "SCB_ICI")):
            return  # Cache maintenance.
        self._advance()
        registers.set_field(name, address % 4 * 8, data, size * 8)
        fixed = self.read_only_bits.get(name, 0)
        registers[name] = registers[name] & ~fixed | before & fixed
        if name.startswith("DWT"):
            self._configure_counter(name, before)
        elif name in ("SCB_CFSR", "SCB_HFSR"):
            registers[name] = before & ~data
        else:
            self.after_write(name, before)
        self.update()

    def before_read(self, name: str) -> None:
        """Called for the chip's own registers."""

    def after_write(self, name: str, before: int) -> None:
        """Called for the chip's own registers."""

    def update(self) -> None:
        """Applies a change of the chip's own registers, or on the bench."""
        self.update_core()
        for peripheral in self.peripherals:
            peripheral.update()
        self._schedule()

    def update_core(self) -> None:
        registers, shared = self.registers, self.shared
        shared.fpu_enabled = registers.field("SCB_CPACR", 20, 4) == 15
        shared.data_cache.enabled = registers.field("SCB_CCR", 16)
        shared.code_cache.enabled = registers.field("SCB_CCR", 17)
        running = registers.field("DWT_CTRL", 0) & registers.field("SCB_DEMCR", 24)
        shared.counter_offset += (shared.counter_running - running) * shared.cycles
        shared.counter_running = running

    def name_at(self, address: int, verb: str) -> str:
        register = self.table.get(address & ~3)
        if register is None:
            raise RuleBroken(f"a {verb} of {address:#010x}, which is no register that it knows")
        if register.clock and not self.registers.field(*register.clock):
            clock, bit = register.clock
            raise RuleBroken(f"a {verb} of {register.name} before its clock is on ({clock} bit {bit})")
        return register.name

    def _configure_counter(self, name: str, before: int) -> None:
        registers = self.registers
        if name == "DWT_LAR":
            if registers.field("DWT_LSR", 0):  # It has a lock.
                registers["DWT_LSR"] = 1 if registers[name] == 0xC5ACCE55 else 3
        elif registers.field("DWT_LSR", 1) or not registers.field("SCB_DEMCR", 24):
            registers[name] = before
        elif name == "DWT_CYCCNT":
            self.shared.counter_offset = registers[name] - self.shared.cycles * self.shared.counter_running
