"""An export's measuring application on a machine that Ossicle has no code for, behind `profile --attach`."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from on_a_core import link, make
from signals import recording

from ossicle import api
from ossicle.cli.main import main
from ossicle.workflows.loading import open_model

CORE = "cortex-m4f"
TICKS_AN_INSTRUCTION = 32 / 40


@contextmanager
def running(library, compiler):
    made = make(library, CORE, compiler, "-DOSSICLE_MEASURE -Wall -Wextra -Werror")
    assert made.returncode == 0, made.stderr[-3000:]
    elf = link(library, CORE, Path(__file__).with_name("own_board.c"))
    command = (
        "qemu-system-arm -M mps2-an386 -icount shift=5 -display none -monitor none -nic none -serial pty"
    )
    with subprocess.Popen([*command.split(), "-kernel", elf], stdout=subprocess.PIPE, text=True) as qemu:
        try:
            yield re.search(r"/dev/\S+", qemu.stdout.readline())[0]
        finally:
            qemu.kill()


def export(model, out, *options):
    settings = ["--core", CORE, "--prefix", "voice", "--no-tflite", "--out", str(out)]
    assert main(["export", str(model), *settings, *options]) == 0
    return out / "library"


def test_each_stage_and_layer_is_timed(tmp_path, capsys):
    clip = {name: tmp_path / f"{name}.wav" for name in ("body", "mic")}
    for path, signal in zip(clip.values(), recording(8000, 256, 3), strict=True):
        soundfile.write(path, signal, 8000)
    with running(export("duet-tiny", tmp_path / "export"), "gcc") as port:
        capsys.readouterr()
        files = [f"--{name}={path}" for name, path in clip.items()]
        assert main(["profile", "--attach", "--port", port, "--baud", "115200", *files, "--json"]) == 0
    (tmp_path / "report.json").write_text(capsys.readouterr().out)
    found, ours = api.Report.load(tmp_path / "report.json"), api.profile("duet-tiny", core=CORE, **clip)

    assert (found.board, found.core, found.clock_hz) == ("own", CORE, 25_000_000)
    assert found.measured_on == "simulator"
    assert found.flash_bytes == pytest.approx(ours.flash_bytes, rel=0.05)
    assert [layer.name for layer in found.layers] == [layer.name for layer in ours.layers]
    ticks, instructions = (
        [*report.stages.values(), *(layer.timing for layer in report.layers)] for report in (found, ours)
    )
    np.testing.assert_allclose(
        [timing.cycles_mean / TICKS_AN_INSTRUCTION for timing in ticks],
        [timing.instructions_mean for timing in instructions],
        rtol=0.01,
        atol=10,
    )
    assert main(["budget", str(tmp_path / "report.json"), "--flash", "1MB"]) == 0
    assert main(["budget", str(tmp_path / "report.json"), "--flash", "1kB"]) == 1


def test_a_bare_network_is_timed_too(tmp_path):
    network = open_model(api.UserModel("duet-tiny")).file
    with running(export(network, tmp_path, "--timing-only"), "clang") as port:
        found = api.profile_attached(port=port, baud=115200)
    assert list(found.stages) == ["inference"] and found.macs and found.fine_tuned is False
    layers = sum(layer.timing.cycles_mean for layer in found.layers)
    assert 50_000 < layers == pytest.approx(found.total.cycles_mean, rel=0.01)
    assert json.loads(found.to_json())["stack_bytes"] is None
