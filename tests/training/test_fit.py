"""`ossicle fit` with real builds and real training, on a very small model."""

import json
from functools import partial

import pytest
import soundfile

from ossicle import api
from ossicle.audio.recording import DEMO, Recording
from ossicle.cli.main import main
from ossicle.models.store import find_model
from ossicle.training import runs
from ossicle.training.optimiser import Optimiser
from ossicle.workflows import measure

CORE = ["--core", "cortex-m4f", "--clock", "64MHz"]


@pytest.fixture(autouse=True)
def clip(monkeypatch, tmp_path):
    """Builds are timed on this in place of the demo clip, which is twenty times as long."""
    files = {"body": tmp_path / "body.wav", "mic": tmp_path / "mic.wav"}
    for path, demo in zip(files.values(), (DEMO.body, DEMO.mic), strict=True):
        soundfile.write(path, soundfile.read(demo)[0][6000:9000], 16000)
    short = partial(measure.profile, recording=Recording(**files))
    monkeypatch.setattr("ossicle.workflows.fit_search.profile", short)
    return files


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr("ossicle.training.fine_tuner.SCORED_CLIPS", 2)
    monkeypatch.setattr("ossicle.workflows.fit_search._MOST_NEAR_MISSES", 1)
    monkeypatch.setattr("ossicle.workflows.fit_search.shipped_names", lambda: ["duet-tiny"])


@pytest.fixture
def dense(recordings, tiny_recipe, tmp_path):
    sources = runs.TrainingSources([str(recordings)])
    return runs.train(tiny_recipe(), sources, tmp_path / "dense", ratio=0, steps=1).folder


def test_it_prunes_resumes_and_deploys(dense, recordings, clip, tmp_path, monkeypatch, capsys):
    out = tmp_path / "my fit"
    whole = api.profile(dense, core="cortex-m4f", clock_hz=64_000_000, **clip)
    flash, load = whole.flash_bytes - 1500, f"{95 * whole.worst_hop_load:.2f}%"
    limits = ["--flash", str(flash), "--load", load]
    command = ["fit", str(dense), *CORE, *limits, "--out", str(out), "--json"]

    assert main(command) == 0
    sized = json.loads(capsys.readouterr().out)["chosen"]
    assert sized["prune"] > 0 and not sized["trained"]
    assert main(["deploy", str(out), *CORE, "--out", str(tmp_path / "early")]) == 2

    monkeypatch.setattr("ossicle.training.loop.REPORT_SECONDS", 0)
    step, taken = Optimiser.step, []

    def interrupted_once(self, index):
        taken.append(index)
        if len(taken) == 2:
            raise KeyboardInterrupt
        step(self, index)

    monkeypatch.setattr(Optimiser, "step", interrupted_once)
    command += ["--data", str(recordings), "--steps", "2"]
    assert main(command) == 130
    assert not (out / "fit.json").exists()
    capsys.readouterr()
    assert main(command) == 0
    assert taken == [0, 1, 1]

    found = api.Fit.model_validate_json(capsys.readouterr().out)
    assert found == api.Fit.model_validate_json((out / "fit.json").read_bytes())
    assert (out / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert found.chosen.trained and found.chosen.prune == sized["prune"] == find_model(out).ratio(None)
    assert not any(each.fits for each in found.candidates if each.prune < found.chosen.prune)
    scored = [each for each in found.candidates if each.quality]
    assert [each.prune for each in scored] == [0, found.chosen.prune]
    assert all(each.quality["pesq"] > 1 and 0 < each.quality["stoi"] < 1 for each in scored)
    stages = json.loads((out / "run.json").read_text())["stages"]
    assert [stage["validation_speakers"] for stage in stages.values() if stage["steps"]] == [
        found.validation_speakers
    ]

    files = [f"--{name}={path}" for name, path in clip.items()]
    assert main(["deploy", str(out), *CORE, *files, "--no-tflite", "--out", str(tmp_path / "built")]) == 0
    assert main(["budget", str(tmp_path / "built" / "report.json"), *limits]) == 0
    assert api.Report.load(tmp_path / "built" / "report.json").flash_bytes == found.chosen.flash_bytes

    before = {path.name: path.read_bytes() for path in dense.iterdir()}
    assert main(["fit", "duet-tiny", "--out", str(dense)]) == 2
    assert main(["fit", str(dense), "--out", str(dense)]) == 2
    assert before == {path.name: path.read_bytes() for path in dense.iterdir()}


def test_when_nothing_fits_it_names_the_limit_and_the_nearest_model(tmp_path, capsys):
    assert main(["fit", "duet-tiny", *CORE, "--ram", "8KiB", "--out", str(tmp_path / "out")]) == 1
    verdict = capsys.readouterr().err.splitlines()[-1]
    assert "RAM is" in verdict and "flash" not in verdict
    assert "nearest shipped model is duet-tiny, pruned by 40%" in verdict
    assert not (tmp_path / "out").exists()
