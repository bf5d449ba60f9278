"""Which emulator runs a target. None stands in for a core or a chip that it does not model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ossicle.compiler.target import Target
from ossicle.device.boards import Board
from ossicle.device.build import start_up_folders
from ossicle.device.emulator.bench import Bench
from ossicle.device.emulator.board import EmulatedBoard
from ossicle.device.emulator.chips import find_chip
from ossicle.device.emulator.cores import load_timing
from ossicle.device.emulator.qemu_board import qemu_port
from ossicle.device.protocol import Patience

# Nothing is lost on the way to QEMU, and nothing shows that it is still working.
_QEMU_PATIENCE = Patience(resend_seconds=30, give_up_seconds=120)


def _needs_qemu(target: Target) -> bool:
    core = target.core
    if isinstance(target, Board) or core.timing or not core.qemu_machine:
        return False
    return start_up_folders(target)[0].is_dir()


def check_emulated(target: Target) -> None:
    """Refuses a target that has no model of its own, before anything is built for it."""
    if not _needs_qemu(target):
        find_chip(target).memory_map(target)
        load_timing(target.core)


@contextmanager
def emulated_port(target: Target, elf: Path, bench: Bench | None = None) -> Iterator[tuple[str, Patience]]:
    if _needs_qemu(target):
        with qemu_port(target.core, elf) as port:
            yield port, _QEMU_PATIENCE
    else:
        with EmulatedBoard(elf, target=target, bench=bench) as board:
            yield board.port, Patience(instructions_run=lambda: board.instructions)
