"""What code is compiled for: a core, and memories that each have a role. Both are data under firmware/."""

import enum
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from ossicle.support.errors import InputError
from ossicle.support.paths import FIRMWARE
from ossicle.support.spelling import did_you_mean

CORES = FIRMWARE / "cores"
BOARDS = FIRMWARE / "boards"
DEFAULT_BOARD = "nucleo-h753zi"


class Role(enum.StrEnum):
    FLASH = "flash"
    FAST_CODE = "fast code"
    FAST_DATA = "fast data"
    BULK = "bulk"


@dataclass(frozen=True)
class Memory:
    start: NonNegativeInt
    size: PositiveInt
    role: Role
    reserved: NonNegativeInt = 0
    """Bytes that the network leaves to the front end, the stack and the application."""
    stall_cycles_a_byte: NonNegativeFloat = 0
    """What code or weights cost when they are read from here and the cache does not hold them."""

    def holds(self, address: int) -> bool:
        return self.start <= address < self.start + self.size


@dataclass(frozen=True)
class Core:
    name: str
    compiler_flags: tuple[str, ...]
    features: tuple[Literal["dsp", "fpu", "helium"], ...]
    issue_width: Literal[1, 2]
    clock_hz: PositiveInt
    """Used where no board and no --clock gives one."""
    memories: dict[str, Memory]
    """Where the core finds zero-wait memory when it runs with no board."""
    stack_bytes: PositiveInt = 2048
    """Reserved when it runs with no board."""
    data_cache_bytes: NonNegativeInt = 0
    cache_line_bytes: NonNegativeInt = 0
    timing: str | None = None
    """Its cycle model: a module of device/emulator/cores, or the path of a .py file."""
    qemu_machine: str | None = None

    @property
    def has_dsp(self) -> bool:
        return "dsp" in self.features

    @property
    def has_helium(self) -> bool:
        return "helium" in self.features


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    core: Core
    clock_hz: PositiveInt
    memories: dict[str, Memory]
    stack_bytes: PositiveInt = 2048

    def __post_init__(self) -> None:
        roles = [memory.role for memory in self.memories.values()]
        if (
            len(set(roles)) < len(roles)
            or Role.FLASH not in roles
            or not {Role.FAST_DATA, Role.BULK} & {*roles}
        ):
            raise InputError(f"{self.name} needs flash, fast data or bulk memory, and no two with one role")

    @staticmethod
    def bare(core: Core, clock_hz: int | None = None) -> Target:
        """The core with zero-wait memory, which leaves a cache nothing to do."""
        uncached = replace(core, data_cache_bytes=0, cache_line_bytes=0)
        return Target(
            name=core.name,
            core=uncached,
            clock_hz=clock_hz or core.clock_hz,
            memories=core.memories,
            stack_bytes=core.stack_bytes,
        )

    def name_of(self, role: Role) -> str | None:
        return next((name for name, memory in self.memories.items() if memory.role == role), None)

    def memory(self, role: Role) -> Memory | None:
        return self.memories.get(self.name_of(role) or "")

    @property
    def flash(self) -> Memory:
        return next(memory for memory in self.memories.values() if memory.role == Role.FLASH)

    def room(self, role: Role) -> int:
        """The bytes that a network may take in the memory with this role; 0 where there is none."""
        memory = self.memory(role)
        return max(0, memory.size - memory.reserved) if memory else 0

    def reserving(self, reserved: Mapping[Role, int]) -> Self:
        """The same target for an application that needs more or less of these memories."""
        memories = {
            name: replace(memory, reserved=reserved.get(memory.role, memory.reserved))
            for name, memory in self.memories.items()
        }
        return replace(self, memories=memories)

    @property
    def identity(self) -> dict[str, Any]:
        """All of it as JSON, for a cache key."""
        return asdict(self)


def core_names() -> list[str]:
    return sorted(path.stem for path in CORES.glob("*.toml"))


def load_core(name: str | Path) -> Core:
    """One of `core_names()`, or the path of a file like theirs."""
    known = core_names()
    if str(name).lower() in known:
        path = CORES / f"{str(name).lower()}.toml"
    elif not (path := Path(name).expanduser()).is_file():
        raise InputError(f"unknown core {str(name)!r}; {did_you_mean(str(name), known, 'the cores are:')}")
    settings = read_description(path, versions=(1,))
    del settings["version"]
    if str(settings.get("timing")).endswith(".py"):
        settings["timing"] = str((path.parent / settings["timing"]).resolve())
    return validated(Core, settings | {"name": path.stem}, path)


def default_target() -> Target:
    path = BOARDS / DEFAULT_BOARD / "board.toml"
    settings = read_description(path, versions=(2,))
    settings |= {"name": DEFAULT_BOARD, "core": load_core(settings["core"])}
    return validated(Target, {field.name: settings[field.name] for field in fields(Target)}, path)


def read_description(path: Path, versions: tuple[int, ...]) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}") from error
    if settings.get("version") not in versions:
        raise InputError(f"{path}: `version` must be {' or '.join(map(str, versions))}")
    return settings


def validated[Described](kind: type[Described], settings: dict[str, Any], path: Path) -> Described:
    try:
        return TypeAdapter(kind).validate_python(settings, extra="forbid")
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
