"""Boards as data: each is a folder with a board.toml, start-up code and a linker script."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import StringConstraints

from ossicle.compiler.target import (
    BOARDS,
    DEFAULT_BOARD,
    Target,
    default_target,
    load_core,
    read_description,
    validated,
)
from ossicle.support.errors import InputError
from ossicle.support.spelling import did_you_mean

__all__ = ["DEFAULT_BOARD", "Board", "board_names", "load_board"]


@dataclass(frozen=True, kw_only=True)
class Board(Target):
    """A target that has start-up code, a probe and a port."""

    chip: str
    flash_bytes: int
    ram_bytes: int
    baud: int
    pyocd_target: str
    probe_vendor_id: int
    probe_product_ids: list[int]
    revisions: dict[str, int] = field(default_factory=dict)
    pins: dict[str, Annotated[str, StringConstraints(pattern=r"^P[A-K](\d|1[0-5])$")]] = field(
        default_factory=dict
    )
    """Those of the live firmware, by their use."""

    @property
    def folder(self) -> Path:
        return BOARDS / self.name

    @property
    def live_folder(self) -> Path:
        """Where the code is that provides live_board.h, if the board has any."""
        return self.folder / "live"


def board_names() -> list[str]:
    return sorted(path.parent.name for path in BOARDS.glob("*/board.toml"))


def load_board(name: str = DEFAULT_BOARD) -> Board:
    known = board_names()
    if name.lower() not in known:
        raise InputError(f"unknown board {name!r}; {did_you_mean(name, known, 'the boards are:')}")
    path = BOARDS / name.lower() / "board.toml"
    settings = read_description(path, versions=(1, 2))
    if settings.pop("version") == 1:
        settings = _from_version_1(settings)
    core = load_core(settings.get("core", ""))
    core = replace(core, compiler_flags=tuple(settings.pop("compiler_flags", core.compiler_flags)))
    return validated(Board, settings | {"name": name.lower(), "core": core}, path)


def _from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """That format had the default board's core, and its memories' names in place of roles."""
    original = default_target()
    memories = {
        name: (vars(original.memories[name]) if name in original.memories else {}) | span
        for name, span in settings.get("memories", {}).items()
    }
    return settings | {"core": original.core.name, "memories": memories}
