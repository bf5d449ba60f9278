"""What Ossicle needs from the machine, each with the way to mend it."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from ctypes.util import find_library
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

from ossicle.device import gcc
from ossicle.device.boards import Board
from ossicle.support.errors import OssicleError
from ossicle.support.extras import PORTAUDIO_FIX
from ossicle.support.paths import cache_folder

_USER_EXTRAS = ("scores", "train", "sound", "tflite")
_TRIAL_PROGRAM = "#include <math.h>\nvolatile float value;\nint main(void) { return (int)logf(value); }\n"


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    detail: str
    fix: str = ""
    required: bool = True


def examine(board: Board, needs_hardware: bool) -> list[Finding]:
    cache = _cache()
    findings = [*_packages(), _host_compiler(), _qemu(), cache]
    # The other checks would themselves fail without these.
    if cache.passed:
        findings.append(_cross_compiler(board))
    if cache.passed and all(map(find_spec, ("filelock", "requests"))):
        findings.append(_cmsis())
    if find_spec("sounddevice"):
        findings.append(_portaudio())
    if all(map(find_spec, ("pyocd", "serial", "elftools"))):
        findings += _hardware(board, needs_hardware)
    return findings


def _packages() -> Iterator[Finding]:
    requirements = [Requirement(line) for line in metadata.requires("ossicle") or []]

    def needed_by(extra: str) -> list[Requirement]:
        return [item for item in requirements if not item.marker or item.marker.evaluate({"extra": extra})]

    base = needed_by("")
    yield _package_finding("Python packages", base, required=True)
    for extra in _USER_EXTRAS:
        own = [item for item in needed_by(extra) if item not in base and item.name != "ossicle"]
        yield _package_finding(f"the {extra} extra", own, required=False)


def _package_finding(subject: str, requirements: list[Requirement], required: bool) -> Finding:
    problems = {}
    for item in requirements:
        try:
            version = metadata.version(item.name)
            if not item.specifier.contains(version, prereleases=True):
                problems[f"'{item.name}{item.specifier}'"] = f"{item.name} is at {version}"
        except metadata.PackageNotFoundError:
            problems[f"'{item.name}{item.specifier}'"] = f"{item.name} is missing"
    if not problems:
        return Finding(subject, True, f"all {len(requirements)} installed", required=required)
    return Finding(
        subject, False, ", ".join(problems.values()), f"pip install {' '.join(problems)}", required
    )


def _cross_compiler(board: Board) -> Finding:
    """Links a program, since Debian's compiler installs without its C library."""
    subject = "cross compiler"
    if not shutil.which(gcc.COMPILER):
        return Finding(subject, False, f"{gcc.COMPILER} is not on the PATH", gcc.INSTALL_COMMAND)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "trial.c").write_text(_TRIAL_PROGRAM, encoding="utf-8")
        try:
            arguments = [*board.core.compiler_flags, "--specs=nosys.specs", "trial.c", "-lm"]
            gcc.run(arguments, Path(folder), "a trial build")
        except gcc.CompileError as error:
            return Finding(subject, False, str(error), gcc.INSTALL_COMMAND)
    return Finding(subject, True, gcc.version())


def _host_compiler() -> Finding:
    command = shlex.split(os.environ.get("CC") or "cc")[0]
    if path := shutil.which(command):
        return Finding("host compiler", True, path)
    detail = f"{command} is not on the PATH; the emulated board and the int engine need it"
    return Finding("host compiler", False, detail, "sudo apt-get install gcc libc6-dev")


def _qemu() -> Finding:
    program = "qemu-system-arm"
    if path := shutil.which(program):
        return Finding("QEMU", True, path, required=False)
    detail = f"{program} is not on the PATH; only --core cortex-m55 needs it"
    return Finding("QEMU", False, detail, f"sudo apt-get install {program}", required=False)


def _portaudio() -> Finding:
    if library := find_library("portaudio"):
        return Finding("PortAudio", True, library, required=False)
    return Finding("PortAudio", False, "it is missing; only a sound card needs it", PORTAUDIO_FIX, False)


def _cache() -> Finding:
    try:
        folder = cache_folder("")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Finding("cache", False, str(error), "set OSSICLE_CACHE to a folder that you can write to")
    return Finding("cache", True, str(folder))


def _cmsis() -> Finding:
    from ossicle.device import cmsis

    if not all(component.is_present() for component in cmsis.COMPONENTS):
        return Finding("CMSIS", True, "the first build will download it")
    try:
        cmsis.include_paths()
    except OssicleError as error:
        return Finding("CMSIS", False, str(error), "correct that variable, or unset it")
    own = [component.variable for component in cmsis.COMPONENTS if os.environ.get(component.variable)]
    return Finding("CMSIS", True, f"your own, from {', '.join(own)}" if own else "in the cache")


def _hardware(board: Board, required: bool) -> Iterator[Finding]:
    from ossicle.device import ports, probe

    numbers = [found.unique_id.upper() for found in probe.attached_probes()]
    owners = ports.probe_ports(board)
    if not numbers and not owners:
        fix = f"plug in the {board.name}'s ST-LINK with a cable that carries data, or {ports.EMULATE_HINT}"
        yield Finding("debug probe", False, "none is attached", fix, required)
    for number in sorted({*numbers, *owners.values()}):
        if number in numbers:
            yield Finding(f"probe {number}", True, "pyOCD can open it")
        else:
            # The serial port shows that it is plugged in, so pyOCD was refused the USB device.
            rule = f'SUBSYSTEM=="usb", ATTR{{idVendor}}=="{board.probe_vendor_id:04x}", TAG+="uaccess"'
            fix = f"echo '{rule}' | sudo tee /etc/udev/rules.d/70-st-link.rules, then plug it in again"
            yield Finding(f"probe {number}", False, "pyOCD may not open it", fix, required)
        if number not in owners.values():
            fix = "update the ST-LINK's firmware, and check that the cdc_acm kernel module is loaded"
            yield Finding(f"port of probe {number}", False, "it has no serial port", fix, required)
    for port in owners:
        if os.access(port, os.R_OK | os.W_OK):
            yield Finding(f"port {port}", True, "you may read and write it")
        else:
            yield Finding(f"port {port}", False, "permission denied", ports.PORT_PERMISSION_FIX, required)
