"""Registers by name, and those that every Cortex-M has. A chip refuses any address that it does not list."""

from collections.abc import Mapping
from typing import NamedTuple


class Register(NamedTuple):
    name: str
    reset: int
    clock: tuple[str, int] | None  # the register and bit that clock it


def peripheral(
    name: str, base: int, offsets: dict[str, int], clock: tuple[str, int] | None = None, **resets: int
) -> dict[int, Register]:
    return {
        base + offset: Register(f"{name}_{key}", resets.get(key, 0), clock) for key, offset in offsets.items()
    }


def in_order(names: str, first: int = 0) -> dict[str, int]:
    return {name: first + 4 * index for index, name in enumerate(names.split()) if name != "-"}


SYSTEM_REGISTERS = {
    **peripheral(
        "SCB",
        0xE000ED00,
        in_order("CPUID ICSR VTOR AIRCR SCR CCR SHPR1 SHPR2 SHPR3 SHCSR CFSR HFSR DFSR MMFAR BFAR")
        | in_order("CCSIDR CSSELR CPACR", 0x80)
        | {"DEMCR": 0xFC}
        | in_order("FPCCR FPCAR FPDSCR", 0x234)
        | in_order("ICIALLU - ICIMVAU DCIMVAC DCISW DCCMVAU DCCMVAC DCCSW DCCIMVAC DCCISW", 0x250),
        AIRCR=0xFA050000,
        FPCCR=0xC0000000,
    ),
    **peripheral("SYST", 0xE000E010, in_order("CSR RVR CVR")),
    **peripheral(
        "NVIC",
        0xE000E100,
        {
            f"{kind}{index}": 0x80 * row + 4 * index
            for row, kind in enumerate(("ISER", "ICER", "ISPR", "ICPR", "IABR"))
            for index in range(5)
        }
        | {f"IPR{index}": 0x300 + 4 * index for index in range(38)},
    ),
    **peripheral("DWT", 0xE0001000, {"CTRL": 0, "CYCCNT": 4, "LAR": 0xFB0, "LSR": 0xFB4}, CTRL=1 << 30),
}


class RegisterFile(dict[str, int]):
    """Register contents by name, as after a reset."""

    def __init__(self, table: Mapping[int, Register]) -> None:
        super().__init__((register.name, register.reset) for register in table.values())

    def field(self, name: str, lowest_bit: int, width: int = 1) -> int:
        return self[name] >> lowest_bit & ((1 << width) - 1)

    def set_field(self, name: str, lowest_bit: int, content: int, width: int = 1) -> None:
        self[name] = self[name] & ~(((1 << width) - 1) << lowest_bit) | content << lowest_bit
