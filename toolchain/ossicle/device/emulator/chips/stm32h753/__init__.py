"""How the STM32H753's registers behave, and what the chip would not forgive."""

import struct

from ossicle.compiler.target import Target
from ossicle.device.emulator.bench import EXTERNAL_CLOCK_STOPPED
from ossicle.device.emulator.chips.chip import Chip, MemoryMap
from ossicle.device.emulator.chips.coherence import Coherence
from ossicle.device.emulator.chips.nvic import NMI
from ossicle.device.emulator.chips.stm32h753.clocks import (
    HSE,
    PLL_ON_BITS,
    check_limits,
    check_plls_are_off,
    clock_tree,
    pll_hz,
)
from ossicle.device.emulator.chips.stm32h753.dma import Dma
from ossicle.device.emulator.chips.stm32h753.gpio import Gpio
from ossicle.device.emulator.chips.stm32h753.registers import REGISTERS, USART3
from ossicle.device.emulator.chips.stm32h753.sai import Sai
from ossicle.device.emulator.chips.stm32h753.spi import Spi
from ossicle.device.emulator.chips.stm32h753.usart import Usart
from ossicle.device.emulator.chips.stm32h753.watchdog import Watchdog
from ossicle.device.emulator.native import RegionKind
from ossicle.device.emulator.rules import RuleBroken
from ossicle.support.errors import InputError

_KIB = 1024
_MEMORY_MAP = MemoryMap(
    flash=range(0x08000000, 0x08200000),
    ram={
        0: 64 * _KIB,
        0x20000000: 128 * _KIB,
        0x24000000: 512 * _KIB,
        0x30000000: 288 * _KIB,
        0x38000000: 64 * _KIB,
    },
    executable=(0,),
    # The unique ID, and the flash size in KiB.
    constants={0x1FF1E800: b"EMULATED H7.".ljust(0x80, b"\0") + struct.pack("<I", 2048)},
)
_CORE_AT_RESET = {"SCB_CPUID": 0x411FC271, "SCB_CCR": 0x00040200, "SCB_CCSIDR": 0xF00FE019, "DWT_LSR": 3}
_SETTLING_READS = 2  # A ready flag keeps its old value for this many reads, so firmware has to poll it.
_HSE_READY = ("RCC_CR", 17)
_SUPPLY_READY, _VOLTAGE_READY = ("PWR_CSR1", 13), ("PWR_D3CR", 13)
_READ_ONLY_BITS = {
    "RCC_CR": 1 << 2 | 1 << 5 | 1 << 17 | 1 << 25 | 1 << 27 | 1 << 29,
    "PWR_D3CR": 1 << 13,
    **dict.fromkeys(("PWR_CSR1", "DBGMCU_IDCODE"), -1),
    **Chip.read_only_bits,
}
# RCC_RSR's flags for each cause of a reset. Every one resets the core and pulls the pin.
_RESET_FLAGS = {"power": 0x00FA0000, "pin": 0x00420000, "software": 0x01420000, "watchdog": 0x04420000}
_REMOVE_FLAGS = 1 << 16
_RESET_REGISTERS = {"RCC_AHB1ENR": "RCC_AHB1RSTR", "RCC_APB2ENR": "RCC_APB2RSTR"}

# In bus cycles: the way to a memory and back, and a cache line on a 64-bit and a 32-bit bus.
_ROUND_TRIP, _BRIDGE, _WIDE_LINE, _NARROW_LINE = 5, 4, 4, 8


class Stm32h753(Chip):
    table = REGISTERS
    read_only_bits = _READ_ONLY_BITS
    serial_port = USART3
    unready_memory = "uses D2 SRAM without its clock, or revision Y's AXI SRAM without its fix"

    @classmethod
    def memory_map(cls, target: Target) -> MemoryMap:
        if target.core.name != "cortex-m7":
            raise InputError(
                f"the STM32H753's core is a cortex-m7, not the {target.core.name} of {target.name}"
            )
        return _MEMORY_MAP

    def after_reset(self, previous: Chip | None) -> None:
        self.registers.update(_CORE_AT_RESET)
        self.registers["DBGMCU_IDCODE"] = (0x2003 if self.revision == "V" else 0x1003) << 16 | 0x6450
        self._settling: dict[tuple[str, int], int] = {}
        self._voltage_scale = 3
        self.registers["RCC_RSR"] = (
            previous.registers["RCC_RSR"] & ~_REMOVE_FLAGS | _RESET_FLAGS[previous.reset_cause]
            if previous
            else _RESET_FLAGS["power"]
        )
        coherence, pins = Coherence(self, (0x24, 0x30, 0x38)), Gpio(self)
        dma = Dma(self, coherence)
        self._usart = Usart(self, pins)
        sai, spi = Sai(self, pins, dma), Spi(self, pins, dma)
        self.peripherals += [coherence, pins, self._usart, sai, spi, dma, Watchdog(self)]

    def before_read(self, name: str) -> None:
        for flag in [flag for flag in self._settling if flag[0] == name]:
            self._settling[flag] -= 1
            if self._settling[flag] < 0:
                self._settle(flag)

    def after_write(self, name: str, before: int) -> None:
        registers = self.registers
        changed = registers[name] ^ before
        if name == "RCC_CR":
            self._switch_oscillators(changed)
        elif name.startswith("RCC_PLL"):
            check_plls_are_off(registers, name, changed)
        elif name == "RCC_RSR":
            registers[name] = registers[name] & _REMOVE_FLAGS or before & ~_REMOVE_FLAGS
        elif name.endswith("RSTR"):
            self._reset_peripherals(name)
        elif name == "PWR_CR3":
            self._choose_supply()
        elif name in ("PWR_D3CR", "SYSCFG_PWRCR"):
            self._change_voltage(name, changed)

    def check_line(self, receiving: bool, host_baud: int) -> None:
        self._usart.check_line(receiving, host_baud)

    def _reset_peripherals(self, name: str) -> None:
        """A reset bit lies where the same peripheral's clock enable does."""
        held = {
            register.name: register.reset
            for register in self.table.values()
            if register.clock
            and _RESET_REGISTERS.get(register.clock[0]) == name
            and self.registers.field(name, register.clock[1])
        }
        self.registers.update(held)

    def name_at(self, address: int, verb: str) -> str:
        name = super().name_at(address, verb)
        enables, bit = self.table[address & ~3].clock or ("", 0)
        if (resets := _RESET_REGISTERS.get(enables)) and self.registers[resets] >> bit & 1:
            raise RuleBroken(f"a {verb} of {name} while {resets} holds it in reset")
        return name

    def _start(self, flag: tuple[str, int], will_settle: bool) -> None:
        self.registers.set_field(*flag, 0)
        self._settling.pop(flag, None)
        if will_settle:
            self._settling[flag] = _SETTLING_READS

    def _settle(self, flag: tuple[str, int]) -> None:
        del self._settling[flag]
        self.registers.set_field(*flag, not self.registers.field(*flag))
        if flag == _VOLTAGE_READY:
            self._voltage_scale = self._requested_scale()

    def _switch_oscillators(self, changed: int) -> None:
        registers = self.registers
        if changed >> 16 & 1:
            # The board feeds a clock and has no crystal, so only bypass mode starts.
            bypassed = registers.field("RCC_CR", 16) and registers.field("RCC_CR", 18)
            fed = self.specimen.external_clock and not self.bench.conditions[EXTERNAL_CLOCK_STOPPED]
            self._start(_HSE_READY, fed and bool(bypassed))
        for pll, bit in PLL_ON_BITS.items():
            if not changed >> bit & 1:
                continue
            ready, switched_on = ("RCC_CR", bit + 1), bool(registers.field("RCC_CR", bit))
            if switched_on:
                pll_hz(registers, self.revision, pll)
            if not registers.field(*ready):
                self._start(ready, switched_on)
            elif switched_on:
                raise RuleBroken(f"PLL{pll} is switched on again before its ready flag has fallen")
            else:
                self._settling[ready] = _SETTLING_READS

    def _lose_external_clock(self) -> None:
        """The clock security system falls back on the internal oscillator, and raises the NMI."""
        registers = self.registers
        feeds_plls = registers.field("RCC_PLLCKSELR", 0, 2) == HSE
        if not registers.field("RCC_CR", 19):
            raise RuleBroken("the external clock stops with CSSHSEON clear, so the PLLs drift down unnoticed")
        registers["RCC_CR"] &= ~(3 << 16 | 0x3F << 24 if feeds_plls else 3 << 16)
        if feeds_plls or registers.field("RCC_CFGR", 0, 3) == HSE:
            registers.set_field("RCC_CFGR", 0, 0, 3)
        self.shared.exceptions[NMI].pending = True

    def _choose_supply(self) -> None:
        if self.registers.field("PWR_CR3", 0, 3) != 0b010:
            raise RuleBroken("PWR_CR3 must choose the LDO, this board's only supply")
        if self.ram_written():
            raise RuleBroken("RAM is written before the supply is chosen in PWR_CR3")
        self._start(_SUPPLY_READY, True)
        self._start(_VOLTAGE_READY, True)

    def _requested_scale(self) -> int:
        return (
            0
            if self.registers.field("SYSCFG_PWRCR", 0)
            else min(3, 4 - self.registers.field("PWR_D3CR", 14, 2))
        )

    def _change_voltage(self, name: str, changed: int) -> None:
        if not changed:
            return
        if not self.registers.field(*_SUPPLY_READY):
            raise RuleBroken("the voltage scale is changed before the supply is chosen and ready")
        if self.registers.field("SYSCFG_PWRCR", 0):
            if self.revision == "Y":
                raise RuleBroken("revision Y has no voltage scale 0")
            if name == "PWR_D3CR" or self._voltage_scale != 1:
                raise RuleBroken("voltage scale 0 is entered and left only through a settled scale 1")
        self._voltage_scale = max(self._voltage_scale, self._requested_scale())
        self._start(_VOLTAGE_READY, True)

    def update_core(self) -> None:
        super().update_core()
        registers = self.registers
        if self.bench.conditions[EXTERNAL_CLOCK_STOPPED] and registers.field(*_HSE_READY):
            self._lose_external_clock()
        clocks = clock_tree(registers, self.revision)
        wait_states = registers.field("FLASH_ACR", 0, 4)
        check_limits(clocks, self._voltage_scale, wait_states)
        registers.set_field("RCC_CFGR", 3, registers.field("RCC_CFGR", 0, 3), 3)
        self._update_memories(round(clocks.core / clocks.bus), wait_states)
        self.timeline.set_clock(clocks.core)

    def _update_memories(self, bus_cycle: int, wait_states: int) -> None:
        axi_ready = self.revision == "V" or self.registers.field("AXI_TARG7_FN_MOD", 0)
        for top_byte, ready, latency, occupancy in (
            (0x08, True, wait_states + 1, max(wait_states + 1, _WIDE_LINE)),
            (0x24, axi_ready, 1, _WIDE_LINE),
            (0x30, self.registers.field("RCC_AHB2ENR", 29, 3), 1 + _BRIDGE, _NARROW_LINE),
            (0x38, True, 1 + _BRIDGE, _NARROW_LINE),
        ):
            region = self.shared.regions[top_byte]
            region.kind = RegionKind.CACHED if ready else RegionKind.NOT_READY
            region.latency, region.occupancy = bus_cycle * (_ROUND_TRIP + latency), bus_cycle * occupancy


CHIP = Stm32h753
