"""Emulated seconds, from the count of a core clock that changes speed."""

import math

from ossicle.device.emulator.native import NEVER, Shared

_TURNAROUND_SECONDS = 1e-3  # a USB frame


class Timeline:
    def __init__(self, shared: Shared, paced: bool) -> None:
        self._shared, self._paced = shared, paced
        self._base_cycle, self._base_seconds, self.hz = 0, 0.0, 1.0

    @property
    def now(self) -> float:
        return self.seconds_at(self._shared.cycles)

    @property
    def hosts_turn(self) -> float:
        """When the host could first follow the firmware's latest answer with a request."""
        sent = self._shared.last_sent
        return self.seconds_at(sent) + _TURNAROUND_SECONDS if sent else 0.0

    def seconds_at(self, cycle: int) -> float:
        return self._base_seconds + (cycle - self._base_cycle) / self.hz

    def cycle_at(self, seconds: float) -> int:
        """The first cycle that is surely past `seconds`."""
        if seconds == math.inf:
            return NEVER
        return max(0, self._base_cycle + int((seconds - self._base_seconds) * self.hz + 1.5))

    def set_clock(self, hz: float) -> None:
        if hz != self.hz:
            self._base_cycle, self._base_seconds, self.hz = self._shared.cycles, self.now, hz
            self._shared.turnaround = round(hz * _TURNAROUND_SECONDS) if self._paced else 0

    def leap_to(self, seconds: float) -> None:
        """For a firmware that polls until then. No event is passed over."""
        shared = self._shared
        shared.cycles = max(shared.cycles, min(self.cycle_at(seconds), shared.next_event))
