"""From a built image to a Link: start the emulator or flash the board, then check what answers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ossicle.compiler.target import Target
from ossicle.device.boards import Board
from ossicle.device.build import Firmware
from ossicle.device.link import Link
from ossicle.device.ports import EMULATE_HINT, find_port, open_port
from ossicle.device.protocol import Patience, Session
from ossicle.support.errors import InputError, ToolError
from ossicle.support.progress import say

if TYPE_CHECKING:
    from ossicle.device.emulator import Bench

_ANY_BAUD = 115_200  # A core with no board has no wire.


@contextmanager
def connect(
    board: Target,
    firmware: Firmware | None,
    emulate: bool = False,
    port: str | None = None,
    probe: str | None = None,
    bench: Bench | None = None,
) -> Iterator[Link]:
    """Run `firmware`, or with None attach to what the board already runs. The model starts out reset.

    `probe` is any part of a probe's serial number. Emulation never stands in unless it is asked for.
    `bench` is what an emulated board's pins lead to.
    """
    with ExitStack() as stack:
        patience = Patience()
        loaded = emulate
        if emulate:
            if port or probe or not firmware:
                raise InputError("the emulated board has no --port or --probe, and cannot be attached to")
            from ossicle.device.emulator.choice import emulated_port

            port, patience = stack.enter_context(emulated_port(board, firmware.kept_elf, bench))
        elif not isinstance(board, Board):
            raise InputError(f"{board.name} is a core with no board, so it can only be emulated")
        elif firmware:
            loaded, port = _flash(board, firmware, port, probe)
        else:
            port = port or find_port(board, probe)

        baud = board.baud if isinstance(board, Board) else _ANY_BAUD
        link = Link(board, Session(stack.enter_context(open_port(port, baud)), patience))
        info = link.info()
        if firmware and info.build_hash != firmware.build_hash:
            cause = "is that another board's port?" if loaded else "no debug probe was found to flash it"
            raise ToolError(f"{port} answers as build {info.build_hash}, not {firmware.build_hash}; {cause}")
        ours = firmware is not None or not link.is_exported
        if ours and info.clock_hz != board.clock_hz:
            say(f"Revision {info.revision} silicon: running at {info.clock_hz / 1e6:g} MHz")
        if ours and isinstance(board, Board) and not info.external_clock:
            say("The board has no external clock: running on its internal oscillator")
        if info.measured_on == "simulator":
            say(f"{port} leads to a simulator, not to a chip: its cycle counts are not the chip's")
        link.reset()
        yield link


def _flash(board: Board, firmware: Firmware, port: str | None, wanted: str | None) -> tuple[bool, str]:
    """Returns whether it flashed, and the port. A named port with no probe may already run this build."""
    from ossicle.device import probe  # pyOCD takes half a second to import.

    chosen = probe.choose_probe(board, wanted, port)
    if chosen is None:
        if port:
            return False, port
        raise ToolError(
            f"no debug probe answers for {board.name}; plug in its ST-LINK and see `ossicle doctor`, "
            f"or {EMULATE_HINT}"
        )
    # Found first, so that a missing port is reported before the chip is erased.
    port = port or find_port(board, chosen.unique_id)
    open_port(port, board.baud).close()
    say(f"Flashing through probe {chosen.unique_id}")
    probe.flash(board, chosen, firmware.kept_elf)
    return True, port
