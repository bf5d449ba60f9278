"""Flashing a real board through its ST-LINK, with pyOCD."""

import os
from pathlib import Path

from pyocd.core import exceptions
from pyocd.core.session import Session
from pyocd.flash.loader import MemoryLoader
from pyocd.probe.debug_probe import DebugProbe
from pyocd.probe.stlink_probe import StlinkProbe

from ossicle.device import image
from ossicle.device.boards import Board
from ossicle.device.ports import probe_ports
from ossicle.errors import InputError, ToolError


def attached_probes() -> list[DebugProbe]:
    return list(StlinkProbe.get_all_connected_probes())


def choose_probe(board: Board, wanted: str | None, port: str | None) -> DebugProbe | None:
    """The probe with `wanted` in its serial number, that `port` belongs to. Never a guess among several."""
    attached = attached_probes()
    numbers = ", ".join(probe.unique_id for probe in attached)
    # realpath, because users name ports through /dev/serial/by-id.
    owner = probe_ports(board).get(os.path.realpath(port)) if port else None
    if wanted and owner and wanted.upper() not in owner:
        raise InputError(f"{port} belongs to probe {owner}, not to {wanted}")
    matches = [probe for probe in attached if (owner or wanted or "").upper() in probe.unique_id.upper()]
    if len(matches) > 1:
        raise InputError(f"several probes are attached; choose one with --probe or --port: {numbers}")
    if wanted and attached and not matches:
        raise ToolError(f"no attached probe has {wanted} in its serial number; there are: {numbers}")
    return matches[0] if matches else None


def flash(board: Board, probe: DebugProbe, elf: Path) -> None:
    """Write the image, read it back, and start it. Only the sectors that it covers are erased."""
    options = {
        "target_override": board.pyocd_target,
        "auto_unlock": False,  # Unlocking erases the whole chip.
        "no_config": True,
        "hide_programming_progress": True,
    }
    name = f"probe {probe.unique_id}"
    try:
        with Session(probe, options=options) as session:
            _program(session, image.flash_contents(elf))
    except (exceptions.ProbeError, OSError) as error:
        raise ToolError(
            f"{name} failed: {_line(error)}; close any debugger that is using it, or plug it in again"
        ) from error
    except exceptions.FlashFailure as error:
        raise ToolError(
            f"the {board.chip}'s flash could not be written: {_line(error)}; is it write-protected?"
        ) from error
    except exceptions.Error as error:
        raise ToolError(
            f"{name} works, but the {board.chip} behind it does not answer: {_line(error)}; "
            "check the board's power jumpers and its read protection"
        ) from error
    except AssertionError as error:  # How pyOCD's target reports another chip's identity code.
        raise ToolError(f"the chip behind {name} is not an {board.chip}: {_line(error)}") from error


def _program(session: Session, contents: dict[int, bytes]) -> None:
    target = session.target
    assert target is not None
    if target.is_locked():
        raise ToolError(
            "the chip is read-protected, and unlocking would erase it all; do that yourself if you mean to"
        )
    target.reset_and_halt()
    loader = MemoryLoader(session, chip_erase="sector")
    for address, data in contents.items():
        loader.add_data(address, data)  # type: ignore[no-untyped-call]
    loader.commit()  # type: ignore[no-untyped-call]
    # A reset turns the caches off, so that the reads below see the flash itself.
    target.reset_and_halt()
    for address, data in contents.items():
        stored = bytes(target.read_memory_block8(address, len(data)))
        if stored != data:
            offset = next(index for index, byte in enumerate(stored) if byte != data[index])
            raise ToolError(
                f"the flash reads back wrong at 0x{address + offset:08X}; the chip may be worn out"
            )
    target.reset()


def _line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
