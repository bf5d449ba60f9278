"""What is wired to the emulated board's pins, what goes wrong there, and when."""

import heapq
import itertools
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from ossicle.device.emulator.native import Shared
from ossicle.device.emulator.parts.accelerometer import Accelerometer
from ossicle.device.emulator.parts.audio import AudioSink, AudioSource
from ossicle.device.emulator.timeline import Timeline
from ossicle.support.errors import ToolError

CLOCK_STOPPED, EXTERNAL_CLOCK_STOPPED = "clock stopped", "external clock stopped"
DMA_STALLED, _CORE_STALLED = "DMA stalled", "core stalled"
_OFF = "the emulated board is off"


class Bench:
    """Serves one `EmulatedBoard`. Times are emulated seconds from its power-on.

    Each fault begins `at` a time and lasts `seconds`. It may be given before or during the run.
    """

    def __init__(
        self,
        source: AudioSource | None = None,
        sink: AudioSink | None = None,
        sensor: Accelerometer | None = None,
    ) -> None:
        self.source, self.sink, self.sensor = source, sink, sensor
        self.conditions: Counter[Hashable] = Counter()
        """What holds now: a constant of this module, an unplugged part or slot, or a pin driven high."""
        self.next_event = math.inf
        self._edges: list[tuple[float, int, Hashable, int]] = []
        self._order = itertools.count()
        self._levels: defaultdict[str, list[tuple[float, bool]]] = defaultdict(list)
        self._until, self._running = 0.0, False
        self._ended: Exception | None = ToolError(_OFF)
        self._progress = threading.Condition()
        self._shared = Shared()
        self._wake: Callable[[], None] = lambda: None
        self.timeline = Timeline(self._shared, paced=False)

    @property
    def seconds(self) -> float:
        return max(self.timeline.now, self.timeline.hosts_turn)

    @property
    def asleep_seconds(self) -> float:
        """Spent in WFI, counted at the core's present clock."""
        return float(self._shared.cycles_asleep / self.timeline.hz)

    def run(self, seconds: float) -> None:
        """Lets that much time pass.

        Otherwise it passes only until the firmware first waits, and from each request on the serial port
        until 1 ms after its answer, or 0.5 s with none. So a run is the same however slow the computer is.
        """
        with self._progress:
            self._until = max(self._until, self.timeline.hosts_turn) + seconds
            self._running = True
            self._summon()
            self._progress.wait_for(lambda: self._ended or not self._running)
        if self._ended:
            raise self._ended

    def stop_clock(self, at: float, seconds: float) -> None:
        """The audio interface's kernel clock."""
        self._hold(CLOCK_STOPPED, at, seconds)

    def stop_external_clock(self, at: float, seconds: float) -> None:
        """The probe's 8 MHz, which the core's clock and the audio's both come from."""
        self._hold(EXTERNAL_CLOCK_STOPPED, at, seconds)

    def stall_dma(self, at: float, seconds: float) -> None:
        """Keeps DMA off the bus, so that the peripherals' FIFOs overrun and underrun."""
        self._hold(DMA_STALLED, at, seconds)

    def stall_core(self, at: float, seconds: float) -> None:
        """No instruction runs and no interrupt is taken."""
        self._hold(_CORE_STALLED, at, seconds)

    def unplug(self, part: AudioSource | Accelerometer, at: float, seconds: float) -> None:
        """Its data line follows the pin's pull. An accelerometer loses its power too."""
        self._hold(part, at, seconds)

    def unplug_slot(self, slot: int, at: float, seconds: float) -> None:
        self._hold(slot, at, seconds)

    def drive(self, pin: str, at: float, seconds: float) -> None:
        """Holds an input high, as the user button does PC13."""
        self._hold(pin, at, seconds)

    def levels(self, pin: str) -> list[tuple[float, bool]]:
        """Each change of an output, such as an LED's. It starts low."""
        return list(self._levels.get(pin, ()))

    def _hold(self, condition: Hashable, at: float, seconds: float) -> None:
        with self._progress:
            for time, step in ((at, 1), (at + seconds, -1)):
                heapq.heappush(self._edges, (time, next(self._order), condition, step))
            self._summon()

    def _summon(self) -> None:
        self._shared.summoned = 1
        if not self._ended:
            self._wake()

    # The rest is the board's side.

    def connect(self, shared: Shared, paced: bool) -> None:
        self._shared, self.timeline = shared, Timeline(shared, paced)
        shared.summoned = 1

    def power_on(self, wake: Callable[[], None]) -> None:
        self._wake, self._ended = wake, None

    def power_off(self, failure: Exception | None) -> None:
        with self._progress:
            self._ended = failure or ToolError(_OFF)
            self._progress.notify_all()

    def note_level(self, pin: str, high: bool) -> None:
        changes = self._levels[pin]
        if high != bool(changes and changes[-1][1]):
            changes.append((self.timeline.now, high))

    def release_pins(self) -> None:
        for pin in self._levels:
            self.note_level(pin, False)

    def advance(self, now: float) -> bool:
        """Returns whether any condition changed."""
        changed = False
        with self._progress:
            while self._edges and self._edges[0][0] <= now:
                _, _, condition, step = heapq.heappop(self._edges)
                self.conditions[condition] += step
                changed = True
            if self._running and now >= self._until:
                self._running = False
                self._progress.notify_all()
            self._shared.runs_free = self._running
            self.next_event = min(
                self._edges[0][0] if self._edges else math.inf,
                self._until if self._running else math.inf,
            )
        if changed:
            self._shared.core_stalled = self.conditions[_CORE_STALLED]
        return changed
