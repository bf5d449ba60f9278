import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def make_deploy(tmp_path):
    """The Makefile over a stand-in program; gives the arguments that reached it."""
    shutil.copy(Path(__file__).parents[2] / "Makefile", tmp_path)
    recorder = f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))\n"
    for name, text in (
        (".venv/bin/ossicle", recorder),
        ("scripts/setup.sh", '#!/bin/sh\necho "$EXTRAS" >extras\n'),
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(*settings):
        command = [shutil.which("make"), "deploy", *settings]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}))

    return run


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ([], []),
        (["BOARD=b"], ["--board=b"]),
        (["BOARD=b", "EMULATE=1"], ["--emulate", "--board=b"]),
        (["BOARD=b", "EMULATE=0"], ["--board=b"]),
        (["BODY_CHANNEL=z"], ["--body-channel=z"]),
    ],
)
def test_emulation_is_asked_for_only_by_the_user(make_deploy, settings, options):
    assert make_deploy(*settings) == ["deploy", *options, "--", "launet-v2"]


@pytest.mark.parametrize("path", ["my data/é", 'it\'s "x"', "$HOME $(error no) `false`", "a;b#c*,d)", "-x"])
def test_paths_stay_text(make_deploy, path):
    assert make_deploy(f"DATA={path}", f"MODEL={path}") == ["deploy", f"--data={path}", "--", path]


@pytest.mark.parametrize(("settings", "trains"), [([], False), (["DATA=clips"], True)])
def test_pytorch_is_installed_only_for_training(make_deploy, tmp_path, settings, trains):
    make_deploy(*settings)
    extras = (tmp_path / "extras").read_text().strip().split(",")
    assert ("tflite" in extras, "train" in extras) == (True, trains)
