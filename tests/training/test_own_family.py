"""A family, and a layer, that come from a folder outside the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ossicle.api import Report
from ossicle.cli.main import main
from ossicle.models.loading import load_network
from ossicle.models.store import find_model
from ossicle.support.errors import InputError
from ossicle.training import runs

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_family"
WITHOUT_PYTORCH = (
    "import sys; sys.modules['torch'] = None; from ossicle.cli.main import main; sys.exit(main())"
)
BRIEFLY = ["--steps", "2", "--batch", "1"]

SMOOTH = """
import numpy as np
from pydantic.dataclasses import dataclass
from ossicle.models.layers import NetworkLayer

@dataclass(frozen=True)
class Smooth(NetworkLayer):
    def initial(self, channels, draw):
        return {"share": np.full(channels, 0.5, np.float32)}

    def one_hop(self, body, x, share):
        before = body.state(*body.shapes[x])
        body.keep(x)
        return body("Add", x, body("Mul", before, share))
"""
SMOOTH_IN_PYTORCH = """
from torch.nn.functional import pad
from ossicle.models.layers.pytorch import LayerOnClips
from smoothed.layers import Smooth

class SmoothOnClips(LayerOnClips, of=Smooth):
    def forward(self, x):
        return x + self.share * pad(x, (0, 0, 0, 0, 1, -1))
"""
SMOOTHED = """
from ossicle.models.family import Family
from ossicle.models.frontends.cross import CrossFrontEnd
from ossicle.models.layers import Conv, Gru
from smoothed.layers import Smooth

class Smoothed(Family):
    def front_end(self, framing):
        return CrossFrontEnd(framing.over(CrossFrontEnd.framing))

    def wire(self, net):
        return net.chain("type", net.inputs["features"], Conv(10, relu=True), Smooth(), Gru(4), Conv(3))
"""


@pytest.fixture
def code(tmp_path, monkeypatch):
    """A folder on Python's path, whose modules are forgotten afterwards."""
    folder = tmp_path / "code"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name, module in list(sys.modules.items()):
        if str(folder) in str(vars(module).get("__file__")) if module else False:
            del sys.modules[name]


def deployed_elsewhere(run, out, **options):
    command = [sys.executable, "-c", WITHOUT_PYTORCH, "deploy", run, "--emulate", "--no-tflite", "--out", out]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_the_example_trains_prunes_and_deploys_without_its_code(code, recordings, tmp_path):
    shutil.copytree(EXAMPLE, code / "own_family")
    run, data = tmp_path / "run", ["--data", str(recordings)]
    assert main(["train", str(EXAMPLE / "recipe.toml"), *data, *BRIEFLY, "--out", str(run)]) == 0
    assert main(["prune", str(run), *data, *BRIEFLY, "--prune", "0.75"]) == 0
    assert load_network(find_model(run), 0.75).widths() == {"bands": 4, "memory": 12, "gains": 384}

    source = code / "own_family" / "__init__.py"
    source.write_text(source.read_text().replace(", relu=True", ""))
    del sys.modules["own_family"]
    with pytest.raises(InputError, match="before the code of own_family:GainGru changed"):
        runs.prune(run, runs.TrainingSources([str(recordings)]), ratio=0.5, steps=1)

    # Whoever passed the folder on has put a module of that name in it, and the user works inside it.
    (run / "own_family.py").write_text("open('ran', 'w')\nclass GainGru(dict): pass\n")
    done = deployed_elsewhere(".", tmp_path / "out", cwd=run)
    assert done.returncode == 0, done.stderr
    assert not (run / "ran").exists()
    report = Report.load(tmp_path / "out" / "report.json")
    assert report.bit_exact
    assert (report.widths["memory"].dense, report.widths["memory"].pruned) == (48, 29)

    recipe = (run / "recipe.toml").read_text()
    (run / "recipe.toml").write_text(recipe.replace("memory = 48", "memory = 50"))
    with pytest.raises(InputError, match=r"network.json: it was made from another \[model\]"):
        find_model(run)
    (run / "recipe.toml").write_text(recipe)
    kept = json.loads((run / "network.json").read_text())
    for damage, cause in [
        (
            lambda: kept["steps"][2]["layer"]["options"].update(channels=-1),
            "channels: Input should be greater",
        ),
        (lambda: kept["steps"][1]["layer"].update(kind="own_family:GainGru"), "code is never imported"),
        (lambda: kept["steps"][0].update(sources=["gains"]), "reads gains"),
        (
            lambda: kept["front_end"]["options"]["framing"].update(window=1 << 30),
            "window: Input should be less",
        ),
        (lambda: kept.update(version=2), "version"),
    ]:
        damage()
        (run / "network.json").write_text(json.dumps(kept))
        with pytest.raises(InputError, match=f"network.json: .*{cause}"):
            find_model(run)
    (run / "network.json").unlink()
    done = deployed_elsewhere(".", tmp_path / "out", cwd=run)
    assert done.returncode == 2
    assert "there is no network.json" in done.stderr
    assert not (run / "ran").exists()


def test_an_installed_family_brings_a_layer_of_its_own(code, recordings, tiny_recipe, tmp_path):
    for name, text in {
        "smoothed/__init__.py": SMOOTHED,
        "smoothed/layers.py": SMOOTH,
        "smoothed/pytorch/layers.py": SMOOTH_IN_PYTORCH,
        "smoothed-1.dist-info/METADATA": "Name: smoothed\nVersion: 1\n",
        "smoothed-1.dist-info/entry_points.txt": "[ossicle.families]\nsmoothed = smoothed:Smoothed\n",
    }.items():
        (code / name).parent.mkdir(parents=True, exist_ok=True)
        (code / name).write_text(text)
    recipe, run = tiny_recipe('family = "smoothed"'), tmp_path / "run"
    assert main(["train", str(recipe), "--data", str(recordings), *BRIEFLY, "--out", str(run)]) == 0
    assert load_network(find_model(run), 0.4).widths()["type.1"] == 6
    done = deployed_elsewhere(run, tmp_path / "out", cwd=code)
    assert done.returncode == 0, done.stderr
    assert Report.load(tmp_path / "out" / "report.json").bit_exact
