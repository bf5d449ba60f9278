"""The STM32H753's clock tree, and the limits that its core voltage sets."""

from typing import NamedTuple

from ossicle.device.emulator.chips.registers import RegisterFile
from ossicle.device.emulator.rules import RuleBroken

HSI, HSE, PLL = 0, 2, 3
HSI_HZ, _HSE_HZ = 64e6, 8e6
PLL_ON_BITS = {1: 24, 2: 26, 3: 28}  # in RCC_CR, each below its ready flag
# By voltage scale: the core's limit (AHB gets half, APB a quarter), and the AXI clock that
# each number of flash wait states allows. All in MHz.
_CORE_LIMITS = (480, 400, 300, 200)
_FLASH_LIMITS = ((70, 140, 210, 225, 240), (70, 140, 210, 225), (55, 110, 165, 225), (45, 90, 135, 180, 225))


class Clocks(NamedTuple):
    core: float
    bus: float
    peripheral: tuple[float, ...]  # APB1 to APB4


def pll_hz(registers: RegisterFile, revision: str, pll: int = 1, output: str = "P") -> float:
    """One of a PLL's outputs, if its settings would lock."""
    source = registers.field("RCC_PLLCKSELR", 0, 2)
    if source not in (HSI, HSE) or (source == HSE and not registers.field("RCC_CR", 17)):
        raise RuleBroken(f"PLL{pll} is on before its source is ready")
    divisor = registers.field("RCC_PLLCKSELR", 8 * pll - 4, 6)
    reference = (_HSE_HZ if source == HSE else HSI_HZ) / divisor if divisor else 0.0
    options, dividers = registers.field("RCC_PLLCFGR", 4 * pll - 4, 4), f"RCC_PLL{pll}DIVR"
    lowest = 1e6 * (1 << (options >> 2))
    if not lowest <= reference <= 2 * lowest:
        raise RuleBroken(
            f"PLL{pll}'s input of {reference / 1e6:g} MHz is outside the range set in RCC_PLLCFGR"
        )
    fraction = registers.field(f"RCC_PLL{pll}FRACR", 3, 13) / 8192 if options & 1 else 0
    oscillator = reference * (registers.field(dividers, 0, 9) + 1 + fraction)
    wide = not options & 2
    if wide and reference < 2e6:
        raise RuleBroken(f"PLL{pll}'s input is below 2 MHz, which only its medium oscillator takes")
    low, high = (192e6, 960e6 if revision == "V" else 836e6) if wide else (150e6, 420e6)
    if not low <= oscillator <= high:
        raise RuleBroken(
            f"PLL{pll}'s oscillator cannot run at {oscillator / 1e6:g} MHz on revision {revision}"
        )
    return oscillator / (registers.field(dividers, {"P": 9, "Q": 16}[output], 7) + 1)


def check_plls_are_off(registers: RegisterFile, name: str, changed: int) -> None:
    for pll, bit in PLL_ON_BITS.items():
        settings = {
            "RCC_PLLCKSELR": 3 | 0x3F << 8 * pll - 4,
            "RCC_PLLCFGR": 0xE << 4 * pll - 4 | 7 << 13 + 3 * pll,
            f"RCC_PLL{pll}DIVR": -1,
        }
        if changed & settings.get(name, 0) and registers.field("RCC_CR", bit):
            raise RuleBroken(f"{name} is changed while PLL{pll} is on")


def kernel_hz(registers: RegisterFile, revision: str, lowest_bit: int) -> float:
    """The clock that a field of RCC_D2CCIP1R chooses for SAI1 or SPI1, or 0 if it is not running."""
    choice = registers.field("RCC_D2CCIP1R", lowest_bit, 3)
    if choice == 4:
        shared_choice = registers.field("RCC_D1CCIPR", 28, 2)
        return {HSI: HSI_HZ, HSE: _HSE_HZ * registers.field("RCC_CR", 17)}.get(shared_choice, 0.0)
    if choice > 2:
        return 0.0
    pll, output = choice + 1, "P" if choice else "Q"
    output_on = registers.field("RCC_PLLCFGR", 13 + 3 * pll + (output == "Q"))
    locked = registers.field("RCC_CR", PLL_ON_BITS[pll], 2) == 3
    return pll_hz(registers, revision, pll, output) if locked and output_on else 0.0


def _ahb_divisor(code: int) -> int:
    return (2, 4, 8, 16, 64, 128, 256, 512)[code - 8] if code >= 8 else 1


def clock_tree(registers: RegisterFile, revision: str) -> Clocks:
    source = registers.field("RCC_CFGR", 0, 3)
    ready_bit = {HSI: 2, HSE: 17, PLL: 25}.get(source)
    stopping = source == PLL and not registers.field("RCC_CR", PLL_ON_BITS[1])
    if ready_bit is None or stopping or not registers.field("RCC_CR", ready_bit):
        raise RuleBroken("the core is switched to a clock that is not ready")
    if source == PLL and not registers.field("RCC_PLLCFGR", 16):
        raise RuleBroken("the core is switched to PLL1 with its P output off")
    system = pll_hz(registers, revision) if source == PLL else _HSE_HZ if source == HSE else HSI_HZ
    core = system / _ahb_divisor(registers.field("RCC_D1CFGR", 8, 4))
    bus = core / _ahb_divisor(registers.field("RCC_D1CFGR", 0, 4))
    fields = (("RCC_D2CFGR", 4), ("RCC_D2CFGR", 8), ("RCC_D1CFGR", 4), ("RCC_D3CFGR", 4))
    return Clocks(core, bus, tuple(bus / 2 ** max(0, registers.field(*field, 3) - 3) for field in fields))


def check_limits(clocks: Clocks, scale: int, wait_states: int) -> None:
    for name, speed, share in (
        ("core", clocks.core, 1),
        ("AXI and AHB", clocks.bus, 2),
        ("APB", max(clocks.peripheral), 4),
    ):
        limit = max(_CORE_LIMITS[scale] / share, HSI_HZ / 1e6)  # Every bus wakes at the HSI's speed.
        if speed > limit * 1e6:
            raise RuleBroken(
                f"the {name} clock is {speed / 1e6:g} MHz, but voltage scale {scale} allows {limit:g} MHz"
            )
    needed = sum(clocks.bus > limit * 1e6 for limit in _FLASH_LIMITS[scale])
    if wait_states < needed:
        raise RuleBroken(
            f"flash needs {needed} wait states at {clocks.bus / 1e6:g} MHz, but has {wait_states}"
        )
