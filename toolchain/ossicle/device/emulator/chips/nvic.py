"""The registers of the interrupt controller and the system timer. hook/exceptions.c acts on them."""

import ctypes
import math
from collections.abc import Mapping
from typing import ClassVar

from ossicle.device.emulator.chips.peripheral import FIRST_INTERRUPT, Peripheral, Socket
from ossicle.device.emulator.rules import RuleBroken

NMI, HARD_FAULT, _PENDSV, _SYSTICK = 2, 3, 14, 15
_EXCEPTIONS = FIRST_INTERRUPT + 150
_TABLE_ALIGNMENT = 1024  # the power of two that holds so many vectors
_PRIORITY_BITS = 0xF0
_STATES = {"ER": "enabled", "PR": "pending", "BR": "active"}
_PEND_BITS = {_PENDSV: 28, _SYSTICK: 26}  # in ICSR, each above the bit that clears it


class Nvic(Peripheral):
    prefixes = ("NVIC", "SCB_ICSR", "SCB_SHPR", "SCB_AIRCR", "SCB_SCR")
    modelled_bits: ClassVar[Mapping[str, int]] = {"ICSR": 0x1E000000, "SCB_SCR": 0}

    def __init__(self, chip: Socket) -> None:
        super().__init__(chip)
        shared, self._exceptions = self.shared, self.shared.exceptions
        ctypes.memset(shared.exceptions, 0, ctypes.sizeof(shared.exceptions))
        shared.exception_count, shared.active_exception, shared.subpriority_bits = _EXCEPTIONS, 0, 1
        self._exceptions[NMI].priority, self._exceptions[HARD_FAULT].priority = -4, -2
        for number in (NMI, _PENDSV, _SYSTICK):
            self._exceptions[number].enabled = True
        self._interrupts_used = False

    def update(self) -> None:
        registers, shared = self.registers, self.shared
        shared.vector_table = registers["SCB_VTOR"]
        shared.stacks_floats, shared.default_fpscr = registers.field("SCB_FPCCR", 31), registers["SCB_FPDSCR"]
        if self._interrupts_used and shared.vector_table % _TABLE_ALIGNMENT:
            raise RuleBroken(f"an interrupt is enabled, but VTOR is no multiple of {_TABLE_ALIGNMENT}")

    def read(self, name: str, size: int) -> int:
        exceptions = self._exceptions
        if name == "SCB_ICSR":
            pending = sum(exceptions[number].pending << bit for number, bit in _PEND_BITS.items())
            return int(pending | self.shared.active_exception)
        if name[:-1].endswith(("SER", "CER", "SPR", "CPR", "ABR")):
            first, state = FIRST_INTERRUPT + 32 * int(name[-1]), _STATES[name[-3:-1]]
            return sum(getattr(exceptions[first + bit], state) << bit for bit in range(32))
        return self.registers[name]

    def write(self, name: str, before: int, size: int) -> None:
        if name == "SCB_ICSR":
            written = self.take(name)
            for number, bit in _PEND_BITS.items():
                if written >> bit - 1 & 3:
                    self._exceptions[number].pending = written >> bit & 1
        elif name == "SCB_AIRCR":
            self._control(before)
        elif name.startswith("SCB_SHPR"):
            self._set_priorities(name, 4 * int(name[-1]))
        elif name.startswith("NVIC_IPR"):
            self._set_priorities(name, FIRST_INTERRUPT + 4 * int(name.removeprefix("NVIC_IPR")))
        elif name.startswith(("NVIC_IS", "NVIC_IC")):
            self._switch(name)

    def _switch(self, name: str) -> None:
        written, first = self.take(name), FIRST_INTERRUPT + 32 * int(name[-1])
        while written:
            bit = written.bit_length() - 1
            written ^= 1 << bit
            setattr(self._exceptions[first + bit], _STATES[name[-3:-1]], name.startswith("NVIC_IS"))
        if name.startswith("NVIC_ISER"):
            self._interrupts_used = True
            self.update()

    def _set_priorities(self, name: str, first: int) -> None:
        self.registers[name] &= _PRIORITY_BITS * 0x01010101
        for place in range(4):
            self._exceptions[first + place].priority = self.registers.field(name, 8 * place, 8)

    def _control(self, before: int) -> None:
        written = self.registers["SCB_AIRCR"]
        if written >> 16 != 0x05FA:
            self.registers["SCB_AIRCR"] = before
            return
        self.registers["SCB_AIRCR"] = 0xFA050000 | written & 0x700
        self.shared.subpriority_bits = (2 << (written >> 8 & 7)) - 1
        if written & 4:
            self.chip.reset("software")


class SysTick(Peripheral):
    """Counts the core's clock, or an eighth of it, whether or not the core sleeps."""

    prefixes = ("SYST",)
    modelled_bits: ClassVar[Mapping[str, int]] = {"CSR": 0x10007, "RVR": 0xFFFFFF}
    _counted_to, _control, _wrapped = 0, 0, False

    @property
    def _cycles_a_count(self) -> int:
        return 1 if self._control & 4 else 8

    def advance(self, now: float) -> None:
        if not self._control & 1:
            return
        counts = (self.shared.cycles - self._counted_to) // self._cycles_a_count
        self._counted_to += counts * self._cycles_a_count
        value, period = self.registers["SYST_CVR"], self.registers["SYST_RVR"] + 1
        if counts >= (value or period) and (value or period > 1):
            self._wrapped = True
            self.shared.exceptions[_SYSTICK].pending |= bool(self._control & 2)
        self.registers["SYST_CVR"] = value - counts if counts <= value else (value - counts) % period
        self.update()

    def update(self) -> None:
        counts = self.registers["SYST_CVR"] or self.registers["SYST_RVR"] + 1
        interrupts = self._control & 3 == 3 and self.registers["SYST_RVR"]
        wrap = self._counted_to + counts * self._cycles_a_count
        self.next_event = self.timeline.seconds_at(wrap - 1) if interrupts else math.inf

    def read(self, name: str, size: int) -> int:
        if name != "SYST_CSR":
            return self.registers[name]
        wrapped, self._wrapped = self._wrapped, False
        return self._control | wrapped << 16

    def write(self, name: str, before: int, size: int) -> None:
        if name == "SYST_CVR":
            self.registers[name], self._wrapped = 0, False
        elif name == "SYST_CSR":
            self._control, self._counted_to = self.registers[name] & 7, self.shared.cycles
        self.update()
