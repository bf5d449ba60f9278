"""The pins: their levels, and which peripheral each is given to."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from ossicle.device.emulator.chips.peripheral import Peripheral, Socket
from ossicle.device.emulator.chips.stm32h753.registers import PORTS
from ossicle.device.emulator.rules import RuleBroken

INPUT, OUTPUT, ALTERNATE = range(3)
_FUNCTIONS = {"SAI1": 6, "SPI1": 5, "USART3": 7}
_PINS = {
    "SAI1_MCLK_A": "PE2 PG7",
    "SAI1_SCK_A": "PE5",
    "SAI1_FS_A": "PE4",
    "SAI1_SD_A": "PB2 PC1 PD6 PE6",
    "SAI1_MCLK_B": "PF7",
    "SAI1_SCK_B": "PF8",
    "SAI1_FS_B": "PF9",
    "SAI1_SD_B": "PE3 PF6",
    "SPI1_SCK": "PA5 PB3 PG11",
    "SPI1_MISO": "PA6 PB4 PG9",
    "SPI1_MOSI": "PA7 PB5 PD7",
    "USART3_TX": "PD8",
    "USART3_RX": "PD9",
}
_NAMES = {port: [f"P{port}{number}" for number in range(16)] for port in PORTS}
_SLOWEST_DRIVE_HZ = 12e6
_PULLED_DOWN_ON_THE_BOARD = ("PC13",)


class Gpio(Peripheral):
    prefixes = ("GPIO",)
    modelled_bits: ClassVar[Mapping[str, int]] = {"LCKR": 0}

    def __init__(self, chip: Socket) -> None:
        super().__init__(chip)
        self.listeners: dict[str, Callable[[bool], None]] = {}
        self._high: dict[str, int] = {}
        self.bench.release_pins()

    def setting(self, pin: str, register: str, width: int = 2) -> int:
        return self.registers.field(f"GPIO{pin[1]}_{register}", width * int(pin[2:]) % 32, width)

    def pull(self, pin: str) -> bool | None:
        """Its level when nothing drives it, or None if it floats."""
        return {1: True, 2: False}.get(self.setting(pin, "PUPDR"))

    def require(self, pin: str, signal: str, driven_at_hz: float | None = None) -> None:
        """`pin`, to which a part is wired, must carry `signal`."""
        if pin not in _PINS[signal].split():
            raise RuleBroken(f"a part expects {signal} on {pin}, but it can only be on {_PINS[signal]}")
        function = _FUNCTIONS[signal.partition("_")[0]]
        chosen = self.setting(pin, "AFRL" if int(pin[2:]) < 8 else "AFRH", 4)
        if self.setting(pin, "MODER") != ALTERNATE or chosen != function:
            raise RuleBroken(f"{signal} is in use, but pin {pin} is not set to alternate function {function}")
        if driven_at_hz is None:
            return
        if self.setting(pin, "OTYPER", 1):
            raise RuleBroken(f"{signal} is in use, but pin {pin} is open-drain")
        if driven_at_hz > _SLOWEST_DRIVE_HZ and not self.setting(pin, "OSPEEDR"):
            raise RuleBroken(f"pin {pin} is at its lowest speed, too slow for {driven_at_hz / 1e6:g} MHz")

    def read(self, name: str, size: int) -> int:
        if not name.endswith("IDR"):
            return self.registers[name]
        port, levels = name[4], self._high.get(name[4], 0)
        modes = self.registers[f"GPIO{port}_MODER"]
        for number, pin in enumerate(_NAMES[port]):
            if modes >> 2 * number & 3 == INPUT:
                pulled_up = self.pull(pin) and pin not in _PULLED_DOWN_ON_THE_BOARD
                levels |= bool(self.bench.conditions[pin] or pulled_up) << number
        return levels

    def write(self, name: str, before: int, size: int) -> None:
        port, registers = name[4], self.registers
        output = f"GPIO{port}_ODR"
        if name.endswith("BSRR"):
            written = self.take(name)
            registers[output] = (registers[output] & ~(written >> 16) | written) & 0xFFFF
        elif name != output:
            self.shared.catch_up()
            self.chip.update()
        self._drive(port)

    def _drive(self, port: str) -> None:
        modes, wanted = self.registers[f"GPIO{port}_MODER"], self.registers[f"GPIO{port}_ODR"]
        before = self._high.get(port, 0)
        high = 0
        for number, pin in enumerate(_NAMES[port]):
            if (wanted | before) >> number & 1:
                level = bool(wanted >> number & 1) and modes >> 2 * number & 3 == OUTPUT
                high |= level << number
                if level != before >> number & 1:
                    self.bench.note_level(pin, level)
                    if pin in self.listeners:
                        self.listeners[pin](level)
        self._high[port] = high
