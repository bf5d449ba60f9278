"""How the STM32H753's registers behave, and what the chip would not forgive."""

from collections.abc import Callable
from typing import Literal

from ossicle.device.emulator.clocks import HSI_HZ, check_limits, clock_tree, pll_hz
from ossicle.device.emulator.native import Region, RegionKind, Shared
from ossicle.device.emulator.registers import REGISTERS, RegisterFile, RuleBroken

Revision = Literal["V", "Y"]

_SETTLING_READS = 2  # A ready flag stays clear for this many reads, so firmware has to poll it.
_BAUD_TOLERANCE = 0.03
_HSE_READY, _PLL_READY = ("RCC_CR", 17), ("RCC_CR", 25)
_SUPPLY_READY, _VOLTAGE_READY = ("PWR_CSR1", 13), ("PWR_D3CR", 13)
_READ_ONLY_BITS = {
    "RCC_CR": 1 << 2 | 1 << 5 | 1 << 17 | 1 << 25,
    "PWR_D3CR": 1 << 13,
    **dict.fromkeys(("PWR_CSR1", "DBGMCU_IDCODE", "SCB_CPUID", "SCB_CCSIDR", "USART3_ISR", "DWT_LSR"), -1),
}
_PLL_SETTINGS = ("RCC_PLLCKSELR", "RCC_PLLCFGR", "RCC_PLL1DIVR")

# In bus cycles: the way to a memory and back, and a cache line on a 64-bit and a 32-bit bus.
_ROUND_TRIP, _BRIDGE, _WIDE_LINE, _NARROW_LINE = 5, 4, 4, 8


class Chip:
    """The peripherals from one reset to the next. It keeps the hook's settings in step with them."""

    def __init__(
        self, shared: Shared, revision: Revision, external_clock: bool, ram_written: Callable[[], bool]
    ) -> None:
        self.registers = RegisterFile()
        self.registers["DBGMCU_IDCODE"] = (0x2003 if revision == "V" else 0x1003) << 16 | 0x6450
        self.reset_requested = False
        self._shared = shared
        self._revision = revision
        self._external_clock = external_clock
        self._ram_written = ram_written
        self._settling: dict[tuple[str, int], int] = {}
        self._voltage_scale = 3
        self._baud = 0.0
        shared.counter_running = shared.counter_offset = 0
        self._update()

    def read_register(self, address: int, size: int) -> int:
        name = self._name(address, "read")
        for flag in [flag for flag in self._settling if flag[0] == name]:
            self._settling[flag] -= 1
            if self._settling[flag] < 0:
                self._settle(flag)
        return self.registers.field(name, address % 4 * 8, size * 8)

    def write_register(self, address: int, size: int, data: int) -> None:
        name = self._name(address, "write")
        if name.startswith(("SCB_DC", "SCB_ICI")):
            return  # Cache maintenance.
        registers, before = self.registers, self.registers[name]
        registers.set_field(name, address % 4 * 8, data, size * 8)
        fixed = _READ_ONLY_BITS.get(name, 0)
        registers[name] = registers[name] & ~fixed | before & fixed
        changed = registers[name] ^ before
        if name == "RCC_CR":
            self._switch_oscillators(changed)
        elif name in _PLL_SETTINGS and changed and registers.field("RCC_CR", 24):
            raise RuleBroken(f"{name} is changed while PLL1 is on")
        elif name == "PWR_CR3":
            self._choose_supply()
        elif name in ("PWR_D3CR", "SYSCFG_PWRCR"):
            self._change_voltage(name, changed)
        elif name.startswith("USART3"):
            self._configure_usart(name, before, changed)
        elif name.startswith("DWT"):
            self._configure_counter(name, before)
        elif name in ("SCB_CFSR", "SCB_HFSR"):
            registers[name] = before & ~data
        elif name == "SCB_AIRCR":
            self.reset_requested = data >> 16 == 0x05FA and bool(data & 4)
            self._shared.stop |= self.reset_requested
        self._update()

    def check_line(self, receiving: bool, host_baud: int) -> None:
        """Called when the first byte crosses a wire after any change of settings."""
        pin = 9 if receiving else 8
        mode, function = self.registers.field("GPIOD_MODER", 2 * pin, 2), self.registers["GPIOD_AFRH"]
        if mode != 2 or function >> 4 * (pin - 8) & 15 != 7:
            raise RuleBroken(f"USART3 is in use, but pin PD{pin} is not set to alternate function 7")
        if receiving and abs(self._baud / host_baud - 1) > _BAUD_TOLERANCE:
            raise RuleBroken(
                f"USART3's divisor gives {self._baud:.0f} baud, but the host sends at {host_baud}"
            )

    def _name(self, address: int, verb: str) -> str:
        register = REGISTERS.get(address & ~3)
        if register is None:
            raise RuleBroken(f"a {verb} of {address:#010x}, which is no register that it knows")
        if register.clock and not self.registers.field(*register.clock):
            clock, bit = register.clock
            raise RuleBroken(f"a {verb} of {register.name} before its clock is on ({clock} bit {bit})")
        return register.name

    def _start(self, flag: tuple[str, int], will_settle: bool) -> None:
        self.registers.set_field(*flag, 0)
        self._settling.pop(flag, None)
        if will_settle:
            self._settling[flag] = _SETTLING_READS

    def _settle(self, flag: tuple[str, int]) -> None:
        del self._settling[flag]
        self.registers.set_field(*flag, 1)
        if flag == _VOLTAGE_READY:
            self._voltage_scale = self._requested_scale()

    def _switch_oscillators(self, changed: int) -> None:
        registers = self.registers
        if changed >> 16 & 1:
            # The board feeds a clock and has no crystal, so only bypass mode starts.
            bypassed = registers.field("RCC_CR", 16) and registers.field("RCC_CR", 18)
            self._start(_HSE_READY, self._external_clock and bool(bypassed))
        if changed >> 24 & 1:
            switched_on = bool(registers.field("RCC_CR", 24))
            if switched_on:
                pll_hz(registers, self._revision)
            self._start(_PLL_READY, switched_on)

    def _choose_supply(self) -> None:
        if self.registers.field("PWR_CR3", 0, 3) != 0b010:
            raise RuleBroken("PWR_CR3 must choose the LDO, this board's only supply")
        if self._ram_written():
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
            if self._revision == "Y":
                raise RuleBroken("revision Y has no voltage scale 0")
            if name == "PWR_D3CR" or self._voltage_scale != 1:
                raise RuleBroken("voltage scale 0 is entered and left only through a settled scale 1")
        self._voltage_scale = max(self._voltage_scale, self._requested_scale())
        self._start(_VOLTAGE_READY, True)

    def _configure_usart(self, name: str, before: int, changed: int) -> None:
        if name == "USART3_TDR":
            raise RuleBroken("a byte is sent before USART3's transmitter is on")
        if name == "USART3_CR1":
            locked = before & self.registers[name] & 1 and changed & (1 << 29 | 1 << 15)
        else:
            locked = (
                self.registers.field("USART3_CR1", 0) and changed and name in ("USART3_BRR", "USART3_PRESC")
            )
        if locked:
            raise RuleBroken(f"{name}'s line settings are changed while USART3 is on")
        if self.registers.field("USART3_CR1", 0) and self.registers["USART3_BRR"] < 16:
            raise RuleBroken("USART3 is on with a baud divisor below 16")

    def _configure_counter(self, name: str, before: int) -> None:
        registers = self.registers
        if name == "DWT_LAR":
            registers["DWT_LSR"] = 1 if registers[name] == 0xC5ACCE55 else 3
        elif registers.field("DWT_LSR", 1) or not registers.field("SCB_DEMCR", 24):
            registers[name] = before
        elif name == "DWT_CYCCNT":
            self._shared.counter_offset = registers[name] - self._shared.cycles * self._shared.counter_running

    def _update(self) -> None:
        registers, shared = self.registers, self._shared
        clocks = clock_tree(registers, self._revision)
        wait_states = registers.field("FLASH_ACR", 0, 4)
        check_limits(clocks, self._voltage_scale, wait_states)
        registers.set_field("RCC_CFGR", 3, registers.field("RCC_CFGR", 0, 3), 3)
        shared.fpu_enabled = registers.field("SCB_CPACR", 20, 4) == 15
        shared.data_cache_enabled = registers.field("SCB_CCR", 16)
        shared.code_cache_enabled = registers.field("SCB_CCR", 17)
        running = registers.field("DWT_CTRL", 0) & registers.field("SCB_DEMCR", 24)
        shared.counter_offset += (shared.counter_running - running) * shared.cycles
        shared.counter_running = running
        self._update_memories(round(clocks.core / clocks.bus), wait_states)
        self._update_usart(clocks.core, clocks.peripheral[0])

    def _update_memories(self, bus_cycle: int, wait_states: int) -> None:
        axi_ready = self._revision == "V" or self.registers.field("AXI_TARG7_FN_MOD", 0)
        for top_byte, ready, latency, occupancy in (
            (0x08, True, wait_states + 1, max(wait_states + 1, _WIDE_LINE)),
            (0x24, axi_ready, 1, _WIDE_LINE),
            (0x30, self.registers.field("RCC_AHB2ENR", 29, 3), 1 + _BRIDGE, _NARROW_LINE),
            (0x38, True, 1 + _BRIDGE, _NARROW_LINE),
        ):
            kind = RegionKind.CACHED if ready else RegionKind.NOT_READY
            self._shared.regions[top_byte] = Region(
                kind, bus_cycle * (_ROUND_TRIP + latency), bus_cycle * occupancy
            )

    def _update_usart(self, core_hz: float, apb1_hz: float) -> None:
        registers, shared = self.registers, self._shared
        enabled = registers.field("USART3_CR1", 0) & registers.field("RCC_APB1LENR", 18)
        shared.receiver_enabled = enabled & registers.field("USART3_CR1", 2)
        shared.transmitter_enabled = enabled & registers.field("USART3_CR1", 3)
        shared.fifo_depth = 16 if registers.field("USART3_CR1", 29) else 1
        shared.line_checked[:] = 0, 0
        if not enabled:
            return
        kernel_hz = {0: apb1_hz, 3: HSI_HZ}.get(registers.field("RCC_D2CCIP2R", 0, 3))
        if kernel_hz is None:
            raise RuleBroken("USART3 is on, but its kernel clock is not running")
        prescaler = (1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256)[min(11, registers["USART3_PRESC"])]
        divisor: float = registers["USART3_BRR"]
        if registers.field("USART3_CR1", 15):
            divisor = registers.field("USART3_BRR", 4, 12) * 8 + registers.field("USART3_BRR", 0, 3)
        self._baud = kernel_hz / prescaler / divisor
        shared.cycles_per_byte = round(10 * core_hz / self._baud)
