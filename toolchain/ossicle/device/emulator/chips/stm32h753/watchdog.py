"""IWDG1, the independent watchdog."""

import math
from collections.abc import Mapping
from typing import ClassVar

from ossicle.device.emulator.chips.peripheral import Peripheral
from ossicle.device.emulator.rules import RuleBroken

_START, _UNLOCK, _FEED = 0xCCCC, 0x5555, 0xAAAA
_LSI_HZ = 32_000
_UPDATE_SECONDS = 5 / _LSI_HZ  # for a setting to reach the watchdog's own clock


class Watchdog(Peripheral):
    prefixes = ("IWDG1",)
    modelled_bits: ClassVar[Mapping[str, int]] = {"PR": 7, "RLR": 0xFFF, "SR": 0}
    _unlocked, _updating, _updated_at = False, 0, 0.0

    def advance(self, now: float) -> None:
        if now >= self._updated_at:
            self._updating = 0
        if now >= self.next_event:
            self.next_event = math.inf
            self.chip.reset("watchdog")

    def read(self, name: str, size: int) -> int:
        if name != "IWDG1_SR":
            return self.registers[name]
        if self._updating:
            self.timeline.leap_to(self._updated_at)
        return self._updating

    def write(self, name: str, before: int, size: int) -> None:
        if name == "IWDG1_KR":
            self._take_key(self.take(name))
            return
        flag = 1 if name == "IWDG1_PR" else 2
        if not self._unlocked or self.next_event == math.inf:
            raise RuleBroken(f"{name} is written before the watchdog is started and unlocked")
        if self._updating & flag:
            raise RuleBroken(f"{name} is written while its last value is still on its way")
        self._updating |= flag
        self._updated_at = self.timeline.now + _UPDATE_SECONDS

    def _take_key(self, key: int) -> None:
        if key not in (_START, _UNLOCK, _FEED, 0):
            raise RuleBroken(f"{key:#x} is none of the watchdog's keys")
        self._unlocked = key == _UNLOCK
        if key == _FEED and self._updating:
            raise RuleBroken("the watchdog is fed before its new settings have reached it")
        if key == _START or (key == _FEED and self.next_event < math.inf):
            counts = (4 << min(self.registers["IWDG1_PR"], 6)) * (self.registers["IWDG1_RLR"] + 1)
            self.next_event = self.timeline.now + counts / _LSI_HZ
