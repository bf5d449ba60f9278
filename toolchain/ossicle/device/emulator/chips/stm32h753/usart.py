"""USART3's settings. Its data path is hook/usart.c."""

from ossicle.device.emulator.chips.peripheral import FIRST_INTERRUPT, Peripheral, Socket
from ossicle.device.emulator.chips.stm32h753.clocks import HSI_HZ, clock_tree
from ossicle.device.emulator.chips.stm32h753.gpio import Gpio
from ossicle.device.emulator.rules import RuleBroken

_INTERRUPT = 39
_BAUD_TOLERANCE = 0.03


class Usart(Peripheral):
    prefixes = ("USART3",)

    def __init__(self, chip: Socket, pins: Gpio) -> None:
        super().__init__(chip)
        self._pins, self._baud = pins, 0.0
        self.shared.serial_exception, self.shared.serial_control = FIRST_INTERRUPT + _INTERRUPT, 0

    def check_line(self, receiving: bool, host_baud: int) -> None:
        self._pins.require(*(("PD9", "USART3_RX") if receiving else ("PD8", "USART3_TX")))
        if receiving and abs(self._baud / host_baud - 1) > _BAUD_TOLERANCE:
            raise RuleBroken(
                f"USART3's divisor gives {self._baud:.0f} baud, but the host sends at {host_baud}"
            )

    def write(self, name: str, before: int, size: int) -> None:
        registers = self.registers
        changed = registers[name] ^ before
        if name == "USART3_TDR":
            raise RuleBroken("a byte is sent before USART3's transmitter is on")
        if name == "USART3_ISR":
            registers[name] = before
        if name == "USART3_CR1":
            self.shared.serial_control = registers[name]
            locked = before & registers[name] & 1 and changed & (1 << 29 | 1 << 15)
        else:
            locked = registers.field("USART3_CR1", 0) and changed and name in ("USART3_BRR", "USART3_PRESC")
        if locked:
            raise RuleBroken(f"{name}'s line settings are changed while USART3 is on")
        if registers.field("USART3_CR1", 0) and registers["USART3_BRR"] < 16:
            raise RuleBroken("USART3 is on with a baud divisor below 16")
        self.update()

    def update(self) -> None:
        registers, shared = self.registers, self.shared
        enabled = registers.field("USART3_CR1", 0) & registers.field("RCC_APB1LENR", 18)
        shared.receiver_enabled = enabled & registers.field("USART3_CR1", 2)
        shared.transmitter_enabled = enabled & registers.field("USART3_CR1", 3)
        shared.fifo_depth = 16 if registers.field("USART3_CR1", 29) else 1
        shared.line_checked[:] = 0, 0
        if not enabled:
            return
        clocks = clock_tree(registers, self.chip.revision)
        kernel_hz = {0: clocks.peripheral[0], 3: HSI_HZ}.get(registers.field("RCC_D2CCIP2R", 0, 3))
        if kernel_hz is None:
            raise RuleBroken("USART3 is on, but its kernel clock is not running")
        prescaler = (1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256)[min(11, registers["USART3_PRESC"])]
        divisor: float = registers["USART3_BRR"]
        if registers.field("USART3_CR1", 15):
            divisor = registers.field("USART3_BRR", 4, 12) * 8 + registers.field("USART3_BRR", 0, 3)
        self._baud = kernel_hz / prescaler / divisor
        shared.cycles_per_byte = round(10 * clocks.core / self._baud)
