"""Where firmware runs: a target, in the emulator or at the end of a cable."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from ossicle.compiler.target import Target, load_core
from ossicle.device.boards import DEFAULT_BOARD, Board, load_board
from ossicle.support.errors import InputError

if TYPE_CHECKING:
    from ossicle.device.build import Firmware
    from ossicle.device.emulator import Bench
    from ossicle.device.link import Link


@dataclass(frozen=True)
class Site:
    target: Target
    emulate: bool
    port: str | None = None
    probe: str | None = None

    @classmethod
    def choose(
        cls,
        board: str | None = None,
        emulate: bool = False,
        port: str | None = None,
        probe: str | None = None,
        core: str | None = None,
        clock_hz: int | None = None,
    ) -> Self:
        """Naming a board, a port or a probe asks for hardware, unless `emulate` is set."""
        if emulate and (port or probe):
            raise InputError("the emulated board has no --port or --probe")
        if core and (board or port or probe):
            raise InputError("--core measures a core with no board: leave out --board, --port and --probe")
        if clock_hz and not core:
            raise InputError("--clock goes with --core: a board runs at the clock that its firmware sets")
        target = Target.bare(load_core(core), clock_hz) if core else load_board(board or DEFAULT_BOARD)
        if core or (board and emulate):
            from ossicle.device.emulator.choice import check_emulated

            check_emulated(target)
        return cls(target, emulate or not (board or port or probe), port, probe)

    def attached(self, baud: int | None = None) -> Self:
        """For firmware that is already running, which may be a user's own with its own baud rate."""
        if baud and isinstance(self.target, Board):
            return replace(self, target=replace(self.target, baud=baud), emulate=False)
        return replace(self, emulate=False)

    def connect(self, firmware: Firmware | None, bench: Bench | None = None) -> AbstractContextManager[Link]:
        from ossicle.device.connect import connect

        return connect(self.target, firmware, self.emulate, self.port, self.probe, bench)


EMULATED = Site.choose()
