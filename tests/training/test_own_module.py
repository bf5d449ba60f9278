"""The documented PyTorch module, from recordings to measured firmware."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from test_own_family import BRIEFLY, code, deployed_elsewhere  # noqa: F401

from ossicle.api import InputError, Report, open_engine, profile
from ossicle.audio.recording import DEMO, DEMO_MIC
from ossicle.cli.main import main
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.models.enhancer import load_enhancer
from ossicle.models.store import StoredModel, find_model

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "mask_gru"


def test_the_docs_show_the_example_as_it_is():
    shown = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "own-networks.md").read_text(), re.DOTALL)
    assert (EXAMPLE / "recipe.toml").read_text() in shown
    assert (EXAMPLE / "__init__.py").read_text().partition("\n\n")[2] in shown


def test_the_example_trains_on_speech_alone_and_deploys_without_its_code(code, recordings, tmp_path, capsys):  # noqa: F811
    shutil.copytree(EXAMPLE, code / "mask_gru")
    run = tmp_path / "run"
    train = ["train", str(EXAMPLE / "recipe.toml"), "--data", str(recordings / "speech"), *BRIEFLY]
    assert main([*train, "--out", str(run)]) == 0

    mic = soundfile.read(DEMO_MIC, dtype="float32")[0][:16000]
    with torch.no_grad(), open_engine(run, "float") as engine:
        trained = load_enhancer(StoredModel(find_model(run).recipe.imported(), run), 0.4)
        expected = trained(torch.from_numpy(mic)[None])[0].numpy()
        assert np.std(expected) > 0.1 * np.std(mic)
        assert agreement_db(expected, engine.enhance(mic=mic)) > 50

    source = code / "mask_gru" / "__init__.py"
    source.write_text(source.read_text().replace("relu", "tanh"))
    del sys.modules["mask_gru"]
    assert main([*train, "--out", str(run)]) == 2
    assert "holds another run" in capsys.readouterr().err

    # Whoever passed the folder on has put a module of that name in it, and the user works inside it.
    (run / "mask_gru.py").write_text("open('ran', 'w')\nclass MaskGru(dict): pass\n")
    done = deployed_elsewhere(".", tmp_path / "out", cwd=run)
    assert done.returncode == 0, done.stderr
    assert not (run / "ran").exists()
    report = Report.load(tmp_path / "out" / "report.json")
    assert report.bit_exact
    assert report.accuracy_db >= 30
    assert report.total.instructions_mean > report.macs / 4
    assert (report.widths["gru"].dense, report.widths["gru"].pruned) == (96, 58)
    with pytest.raises(InputError, match="code is not run"):
        profile(run, prune=0.7, timing_only=True)
    (run / "recipe.toml").write_text((run / "recipe.toml").read_text().replace("log-power", "magnitude"))
    with pytest.raises(InputError, match=r"trained with another \[frontend\]"):
        profile(run)


def test_a_module_that_looks_ahead_is_refused_before_any_data_is_read(code, tmp_path, capsys):  # noqa: F811
    source = (EXAMPLE / "__init__.py").read_text()
    (code / "mask_gru.py").write_text(
        source.replace("batch_first=True", "batch_first=False").replace("gru(bands)", "gru(bands.flip(1))")
    )
    assert (
        main(["train", str(EXAMPLE / "recipe.toml"), "--data", "nowhere", "--out", str(tmp_path / "run")])
        == 2
    )
    assert "is not causal" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "front_end",
    [
        'hears = ["mic", "body"]\ninput = "spectrum"\noutput = "complex-mask"\nwindow = 200\nhop = 80',
        'hears = ["body"]\ninput = "waveform"\noutput = "waveform"\nwindow = 128\nhop = 64',
    ],
    ids=["both", "body"],
)
def test_a_module_that_hears_the_sensor_runs_as_it_was_trained(code, recordings, tmp_path, front_end):  # noqa: F811
    shutil.copytree(EXAMPLE, code / "mask_gru")
    recipe, run = tmp_path / "mine.toml", tmp_path / "run"
    model = 'family = "mask_gru:MaskGru"\nmemory = 8'
    recipe.write_text(
        f'version = 1\nname = "x"\n[model]\n{model}\n[frontend]\n{front_end}\n[training]\nclip_seconds = 0.75'
    )
    train = ["train", str(recipe), "--data", str(recordings), "--prune", "0", "--out", str(run)]
    assert main([*train, *BRIEFLY]) == 0
    trained = load_enhancer(StoredModel(find_model(run).recipe.imported(), run), 0)
    signals = [each[:8000] for each in DEMO.read(16000, trained.front_end.hears)]
    with torch.no_grad(), open_engine(run, "int") as engine:
        expected = trained(*(torch.from_numpy(each)[None] for each in signals))[0].numpy()
        assert agreement_db(expected, engine.enhance(*signals)) > 30
