"""What `pip install .` can do, with every extra's packages out of reach."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from tflite_builder import Builder

from ossicle.support import extras, paths

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
WITHOUT_EXTRAS = """
import contextlib, io, json, sys
from ossicle.support.extras import MODULES
from importlib.machinery import PathFinder

find, absent = PathFinder.find_spec, {module for modules in MODULES.values() for module in modules}
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
import ossicle.api
from ossicle.cli.main import main

outcomes = []
for command in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as error:
        outcomes.append([main(command.split()), error.getvalue()])
print(json.dumps(outcomes))
"""
ENHANCE = "enhance run --body demo/synthetic-body.flac --mic demo/synthetic-mic.flac -o out.wav"
WORKING = [
    "demo",
    "models",
    "deploy run",
    "profile run",
    "bench run",
    "export phoncon-mamba --prune 0.8 --timing-only",
    ENHANCE,
    f"{ENHANCE} --engine float",
    "bench own.tflite",
    "export build/launet-v2-run/model.onnx --timing-only",
    "budget build/launet-v2-run/report.json",
    "compare build/launet-v2-run/report.json build/launet-v2-run/report.json",
]
NEEDING = {
    "train duet --data clips": "train",
    "prune duet --data clips": "train",
    "deploy duet --data clips": "train",
    "evaluate run --data clips": "scores",
    "listen run": "sound",
    "record --out takes --speaker ana --seconds 2": "sound",
    "budget build/launet-v2-run/report.json --clips clips --min-pesq 1": "scores",
    f"{ENHANCE} --engine tflite": "tflite",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    shutil.copytree(paths.MODELS / "launet-v2", folder / "run")
    (folder / "clips").mkdir()
    for name, role in (("body", "body"), ("mic", "noisy"), ("clean", "clean")):
        shutil.copyfile(paths.CALIBRATION / f"demo/synthetic-{name}.flac", folder / f"clips/a_{role}.flac")
    model = Builder()
    model.save(folder / "own.tflite", model.dense(model.input([1, 8]), 4))
    # An empty cache, since a stage that was kept imports nothing.
    (folder / "cache").mkdir()
    (folder / "cache/cmsis").symlink_to(paths.cache_folder("cmsis"))
    commands = [*WORKING, *NEEDING]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OSSICLE_CACHE", str(folder / "cache"))
        output = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS, *commands], cwd=folder)
    return dict(zip(commands, json.loads(output), strict=True))


@pytest.mark.parametrize("command", WORKING)
def test_the_base_commands_need_no_extra(outcomes, command):
    code, error = outcomes[command]
    assert code == 0, error


@pytest.mark.parametrize("command", NEEDING)
def test_the_others_name_theirs(outcomes, command):
    code, error = outcomes[command]
    assert code == 3
    assert f"pip install 'ossicle[{NEEDING[command]}]'" in error.splitlines()[-1]


def modules_of(requirements):
    return {Requirement(line).name.replace("-", "_") for line in requirements} - {"ossicle"}


@pytest.mark.parametrize("extra", extras.MODULES)
def test_each_extra_is_known_by_its_packages_and_none_is_in_the_base(extra):
    own = modules_of(PROJECT["optional-dependencies"][extra]) - {"psutil"}  # pyOCD brings that one too.
    assert own <= set(extras.MODULES[extra])
    assert not modules_of(PROJECT["dependencies"]) & set(extras.MODULES[extra])
