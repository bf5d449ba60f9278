"""Builds and runs firmwares of a few lines on the emulated board."""

import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import serial

from ossicle.device import cmsis
from ossicle.device.emulator import EmulatedBoard

HERE = Path(__file__).parent
SCRIPT = """ENTRY(reset) SECTIONS {
    .text 0x08000000 : { KEEP(*(.vectors)) *(.text* .rodata*) }
    .bss 0x20008000 (NOLOAD) : { bss_start = .; *(.bss*) bss_end = .; } }"""


def build(folder, body, prelude=""):
    return compile_source(folder, f'{prelude}\n#include "tiny.h"\nvoid test(void) {{ {body}; AWAIT(0); }}\n')


def build_program(folder, name, variants):
    """One of programs/, which use ST's header. Each variant is C to run at some of its VARY points."""
    text = (HERE / "programs" / f"{name}.c").read_text()
    for number, variant in enumerate(variants):
        for point, code in variant.items():
            assert f"VARY({point});" in text
            text = text.replace(f"VARY({point});", f"if (variant == {number}) {{ {code}; }} VARY({point});")
    return compile_source(folder, text, [HERE / "programs", *cmsis.include_paths()])


def compile_source(folder, text, includes=()):
    (folder / "link.ld").write_text(SCRIPT)
    (folder / "main.c").write_text(text)
    command = "arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb -mfpu=fpv5-d16 -mfloat-abi=hard -O2 -w -nostdlib"
    command += " -mpure-code"  # A literal pool would be out of reach across a long .rept.
    subprocess.run(
        [
            *command.split(),
            *(f"-I{path}" for path in (HERE, *includes)),
            "-Tlink.ld",
            "main.c",
            "-o",
            "tiny.elf",
        ],
        cwd=folder,
        check=True,
    )
    return folder / "tiny.elf"


@contextmanager
def running(elf, variant=0x21, **options):
    """The firmware should begin with get(), since opening a port drops what was sent before."""
    with EmulatedBoard(elf, **options) as board, serial.Serial(board.port, 1_000_000, timeout=20) as port:
        port.write(bytes([variant]))
        yield board, port


def read_words(port, count):
    return list(struct.unpack(f"<{count}I", port.read(4 * count)))


def reported(folder, body, count, prelude="", **options):
    with running(build(folder, f"boot(); get(); {body}", prelude), **options) as (_, port):
        return read_words(port, count)
