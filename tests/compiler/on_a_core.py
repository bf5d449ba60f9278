"""Builds an exported folder with its own Makefile, and runs its self-test under QEMU."""

import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.target import load_core
from ossicle.device import qemu
from ossicle.formats.library.package import library_package

HERE = Path(__file__).parent
GCC = "arm-none-eabi-gcc"


class Outcome(NamedTuple):
    result: int
    instructions: int


def write_folder(package, folder):
    for name, text in package.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@cache
def clang():
    """With newlib's headers, which GCC knows the way to."""
    listing = subprocess.run(
        [GCC, "-M", "-xc", "-"], input="#include <newlib.h>", capture_output=True, text=True
    )
    header = next(word for word in listing.stdout.split() if word.endswith("newlib.h"))
    return f"clang --target=arm-none-eabi -fshort-enums -isystem {Path(header).parent}"


def make(folder, core, compiler="gcc", flags="", processor=None):
    """`processor` holds flags that replace the core's own."""
    settings = [f"CORE={core}", f"CFLAGS={flags}"]
    settings += [f"TARGET_FLAGS={processor}"] if processor else []
    settings += [f"CC={clang()}"] if compiler == "clang" else []
    return subprocess.run(
        ["make", "CROSS=arm-none-eabi-", *settings], cwd=folder, capture_output=True, text=True
    )


def self_test(folder, core, compiler="gcc", flags="", processor=None):
    """The library has the prefix `voice`."""
    made = make(folder, core, compiler, flags, processor)
    assert made.returncode == 0, made.stderr[-3000:]
    return run_self_test(core, link(folder, core, HERE / "on_a_core.c", processor))


def link_flags(core):
    places = [f"-Wl,--defsym={name}_start={each.start}" for name, each in load_core(core).memories.items()]
    return ["-nostartfiles", *places, f"-T{HERE / 'on_a_core.ld'}", "-Wl,--gc-sections"]


def link(folder, core, program, processor=None):
    """A program with the library that `make` built."""
    state = "voice_state" if (folder / "voice.h").exists() else "voice_network"
    command = [GCC, *(processor.split() if processor else load_core(core).compiler_flags), "-O1", "-I."]
    command += [f"-DSTATE_TYPE={state}", *link_flags(core), program, "build/chip/libvoice.a", "-lm"]
    linked = subprocess.run([*command, "-o", "test.elf"], cwd=folder, capture_output=True, text=True)
    assert linked.returncode == 0, linked.stderr[-3000:]
    return folder / "test.elf"


def run_self_test(core, elf):
    return Outcome(*map(int, qemu.run(load_core(core), elf).split()[-2:]))


def network_folder(compiled, folder):
    """A bare network's export, whose known answer is first checked against the interpreter."""
    package = library_package(compiled.files, "voice", audio=False)
    has_state = any(kernel.state for kernel in compiled.kernels)
    assert f"0x{_checksum(compiled, 24 if has_state else 4):08X}u" in package["voice_self_test.c"]
    return write_folder(package, folder)


def _checksum(compiled, hops):
    seed, checksum = 1, 0
    inputs = [np.zeros((hops, tensor.size), tensor.dtype) for tensor in compiled.inputs]
    for hop in range(hops):
        for values in inputs:
            noise = [(seed := (seed * 1664525 + 1013904223) % 2**32) for _ in values[hop]]
            divisor = (256 if values.itemsize == 1 else 4) << hop % 4
            values[hop] = np.trunc(((np.array(noise) >> 16) - 32768) / divisor).astype(np.int64)
    shaped = [
        values.reshape(hops, *tensor.shape) for values, tensor in zip(inputs, compiled.inputs, strict=True)
    ]
    for outputs in zip(*Interpreter(compiled.graph).run(shaped), strict=True):
        for byte in b"".join(values.tobytes() for values in outputs):
            checksum = (checksum ^ byte) * 16777619 % 2**32
    return checksum
