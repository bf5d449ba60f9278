"""Generated C, the serial application and a board's start-up code, linked into one ELF."""

import hashlib
import json
import os
import re
import shlex
import shutil
import tempfile
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ossicle.compiler.target import BOARDS, Role, Target
from ossicle.device import cmsis, gcc, image
from ossicle.device.boards import Board
from ossicle.support import atomic
from ossicle.support.errors import CheckError
from ossicle.support.paths import FIRMWARE, LIVE
from ossicle.support.templates import render_file

Kind = Literal["audio", "network", "live"]

_APPLICATION = FIRMWARE / "app"
_IDENTITY = _APPLICATION / "identity.S"
_SERIAL_ONLY = [_APPLICATION / "main.c", _APPLICATION / "engine.c"]
_BARE = BOARDS / "bare"
COMMON_FLAGS = ["-std=gnu11", "-g1", "-ffunction-sections", "-fdata-sections", "-fno-math-errno"]
# These warnings stay warnings: they come from the optimiser's guesses, which change with its version.
_GUESSES = ["maybe-uninitialized", "array-bounds", "stringop-overflow"]
_OWN_FLAGS = ["-Wall", "-Wextra", "-Werror", *(f"-Wno-error={name}" for name in _GUESSES)]
CMSIS_FLAGS = ["-Ofast", "-DARM_MATH_LOOPUNROLL", "-DOPTIONAL_RESTRICT_KEYWORD=__restrict"]
_INTERRUPTS_STACK_BYTES = 1024
_OVERFLOW = re.compile(r"region `(\w+)' overflowed by (\d+) bytes")


@dataclass(frozen=True)
class Firmware:
    elf: Path
    build_hash: str
    memory: dict[str, int]
    """Bytes used in each of the target's memories."""
    state_region: str
    """The memory that holds the model's state."""
    kept_elf: Path
    """The cache's copy, which a later build into the same folder does not change."""


class DoesNotFitError(CheckError):
    def __init__(self, target: Target, excess: dict[str, int]) -> None:
        self.excess = excess
        sizes = {name: f" ({memory.size:,} bytes)" for name, memory in target.memories.items()}
        causes = [
            f"{region}{sizes.get(region, '')} is {size:,} bytes too small" for region, size in excess.items()
        ]
        chip = target.chip if isinstance(target, Board) else f"emulated {target.name}"
        super().__init__(f"the firmware does not fit the {chip}: {' and '.join(causes)}")


def build_firmware(
    target: Target,
    files: Mapping[str, str],
    out_dir: Path,
    kind: Kind = "audio",
    manifest: Mapping[str, Any] | None = None,
) -> Firmware:
    """Build `files` (name to C text, prefix `model`) into out_dir/firmware.elf, with a link map beside it.

    The manifest is stored in flash for hosts that attach later. A failure leaves `out_dir` as it was.
    """
    if kind == "live":
        target = replace(target, stack_bytes=target.stack_bytes + _INTERRUPTS_STACK_BYTES)
    with tempfile.TemporaryDirectory(prefix="ossicle-") as temporary:
        folder = Path(temporary).resolve()
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        objects = _compile(target, files, folder, kind)
        homes = [name for name in map(target.name_of, (Role.FAST_DATA, Role.BULK)) if name]
        for state_region in homes:
            try:
                build_hash = _link(
                    target, objects, packed_manifest(manifest or {}), folder, state_region, kind
                )
                break
            except DoesNotFitError as error:
                if state_region not in error.excess or state_region == homes[-1]:
                    raise
        kept = image.keep_elf(build_hash, folder / "firmware.elf")
        for name in ("firmware.map", "firmware.elf"):
            with atomic.replacing(out_dir / name) as scratch:
                shutil.copyfile(folder / name, scratch)
    return Firmware(out_dir / "firmware.elf", build_hash, image.memory_used(target, kept), state_region, kept)


def packed_manifest(manifest: Mapping[str, Any]) -> bytes:
    return zlib.compress(json.dumps(manifest, separators=(",", ":")).encode(), 9)


def start_up_folders(target: Target) -> list[Path]:
    """Where the code is that provides board.h, the most particular first."""
    if isinstance(target, Board):
        return [target.folder, BOARDS]
    machine = None if target.core.timing else target.core.qemu_machine
    return [_BARE / (machine or "emulator"), _BARE, BOARDS]


def _compile(target: Target, files: Mapping[str, str], folder: Path, kind: Kind) -> list[Path]:
    common = [*target.core.compiler_flags, *COMMON_FLAGS]
    own = [*common, *_OWN_FLAGS, "-DOSSICLE_PROFILE"]
    application = [*own, "-Os", f"-DBOARD_CLOCK_HZ={target.clock_hz}u"]
    application += [f"-DBOARD_BAUD={target.baud}u"] if isinstance(target, Board) else []
    engine = [*application, "-DOSSICLE_AUDIO"] if kind == "audio" else application
    generated = [*own, "-O2", *shlex.split(os.environ.get("OSSICLE_CFLAGS", ""))]
    model_folders, own_folders = [folder, FIRMWARE / "include"], [_APPLICATION, *start_up_folders(target)]
    borrowed = cmsis.sources_for(files.values())
    libraries = cmsis.include_paths() if borrowed or isinstance(target, Board) else []

    groups = [
        ([folder / name for name in sorted(files) if name.endswith((".c", ".S"))], generated, model_folders),
        (borrowed, [*common, *CMSIS_FLAGS], []),
        (_sources_in(*own_folders), application, own_folders),
        ([_APPLICATION / "engine.c"], engine, model_folders + own_folders),
    ]
    left_out = [_IDENTITY]  # It holds the hash of the rest.
    if kind == "live":
        assert isinstance(target, Board)
        live_folders = [LIVE, FIRMWARE / "signal", *model_folders, *own_folders]
        pins = [f"-DPIN_{use.upper()}={_pin_number(pin)}" for use, pin in target.pins.items()]
        groups += [
            (_sources_in(LIVE), [*application, "-O2"], live_folders),
            (_sources_in(target.live_folder), [*application, *pins], own_folders),
        ]
        left_out += _SERIAL_ONLY
    jobs: dict[Path, gcc.ObjectCompiler] = {}
    for sources, flags, folders in groups:
        jobs |= dict.fromkeys(sources, gcc.ObjectCompiler(flags, folders, libraries))
    for source in left_out:
        del jobs[source]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return list(pool.map(lambda source: jobs[source].compile(source), jobs))


def _sources_in(*folders: Path) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob("*.[cS]"))]


def _pin_number(pin: str) -> int:
    return 16 * (ord(pin[1]) - ord("A")) + int(pin[2:])


def _link(
    target: Target, objects: list[Path], manifest: bytes, folder: Path, state_region: str, kind: Kind
) -> str:
    template = next(filter(Path.is_file, (each / "link.ld.j2" for each in start_up_folders(target))))
    script = render_file(template, target=target, board=target, state_region=state_region)
    if kind == "live" and isinstance(target, Board):
        script += (target.live_folder / "link.ld").read_text(encoding="utf-8")
    inputs = ([path.parent.name for path in objects], script, manifest, _IDENTITY.read_bytes())
    build_hash = hashlib.sha256(repr(inputs).encode()).digest()[: image.BUILD_HASH_BYTES]
    (folder / "link.ld").write_text(script, encoding="utf-8")
    (folder / "manifest.bin").write_bytes(manifest)
    (folder / "build_hash.bin").write_bytes(build_hash)
    flags = [*target.core.compiler_flags, "-nostartfiles", "-Tlink.ld", "-Wl,--gc-sections,-Map=firmware.map"]
    try:
        gcc.run([*flags, _IDENTITY, *objects, "-lm", "-o", "firmware.elf"], folder, "linking the firmware")
    except gcc.CompileError as error:
        if excess := {region: int(size) for region, size in _OVERFLOW.findall(error.output)}:
            raise DoesNotFitError(target, excess) from None
        raise
    return build_hash.hex()
