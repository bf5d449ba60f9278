import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from sound_server import SoundServer

from ossicle.cli.main import main
from ossicle.reporting.report import Layer, Region, Report, Symbol, Timing


@pytest.fixture
def ossicle(capsys):
    """Run the program; gives its exit code, standard output and standard error."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return (code, *capsys.readouterr())

    return run


@pytest.fixture
def server():
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, closing(SoundServer(Path(folder))) as started:
        yield started


@pytest.fixture
def report():
    timing = Timing(cycles_mean=480_000, cycles_p99=900_000, cycles_max=960_000, instructions_mean=600_000)
    return Report(
        model="sample",
        board="nucleo-h753zi",
        backend="tuned",
        clock_hz=480_000_000,
        measured_on="emulator",
        params=1000,
        macs=5000,
        flash_bytes=1_000_000,
        ram_bytes=70_000,
        stack_bytes=1200,
        stack_reserved_bytes=4096,
        hop_ms=16,
        latency_ms=80,
        stages={"inference": timing},
        total=timing,
        bit_exact=True,
        regions=[Region(name="dtcm", kind="ram", used_bytes=70_000, size_bytes=131_072)],
        layers=[
            Layer(
                name="first",
                operator="Conv",
                macs=5000,
                weight_bytes=1000,
                activation_bytes=64,
                region="flash",
                timing=timing,
            )
        ],
        largest_symbols=[
            Symbol(name="weights", size_bytes=900_000, memories=["flash"]),
            Symbol(name="arena", size_bytes=60_000, memories=["ram", "dtcm"]),
        ],
    )


@pytest.fixture
def saved(tmp_path):
    def save(report, name="report.json", **changes):
        report.model_copy(update=changes).save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def foreign_elf(tmp_path):
    """Firmware that owes nothing to Ossicle, linked at the given addresses."""

    def link(flash=0x08000000, ram=0x20000000, table=30_000, buffer=5000):
        (tmp_path / "main.c").write_text(
            f"const char table[{table}] = {{1}}; char settings[400] = {{2}}; char buffer[{buffer}];\n"
            "int start(int index) { return table[index] + settings[index] + buffer[index]; }\n"
        )
        (tmp_path / "link.ld").write_text(
            f"MEMORY {{ ROM : ORIGIN = {flash}, LENGTH = 16M  RAM : ORIGIN = {ram}, LENGTH = 16M }}\n"
            "ENTRY(start) SECTIONS { .text : { *(.text* .rodata*) } > ROM\n"
            ".data : { *(.data*) } > RAM AT > ROM  .bss : { *(.bss*) } > RAM\n"
            ".stack (NOLOAD) : { . += 2048; } > RAM }\n"
        )
        command = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -nostdlib -T link.ld main.c -o foreign.elf"
        subprocess.run(command.split(), cwd=tmp_path, check=True)
        return tmp_path / "foreign.elf"

    return link
