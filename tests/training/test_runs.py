import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch

from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO
from ossicle.cli.main import main
from ossicle.models.enhancer import load_enhancer
from ossicle.models.frontends.base import LOG_SCALE
from ossicle.models.pytorch.network import NetworkOnClips
from ossicle.models.store import find_model
from ossicle.models.weights import load_arrays, save_arrays
from ossicle.support.errors import InputError
from ossicle.training import runs
from ossicle.training.optimiser import Optimiser
from ossicle.workflows.engines import open_engine


@pytest.fixture
def sources(recordings):
    return runs.TrainingSources([str(recordings)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def scores(folder):
    return {
        name: stage["score"]
        for name, stage in json.loads((folder / "run.json").read_text())["stages"].items()
    }


def test_training_learns_prunes_and_calibrates(recordings, sources, tiny_recipe, tmp_path, capsys):
    out, recipe = tmp_path / "my run", tiny_recipe(training="learning_rate = 0.02\nsnr_db = [-15, -10]")
    assert main(["train", str(recipe), "--data", str(recordings), "--steps", "30", "--out", str(out)]) == 0
    assert capsys.readouterr().out.strip() == str(out)
    stored = find_model(out)
    assert load_enhancer(stored, 0.4).network.snapshot().widths()["encode"] == 6
    assert stored.ranges_path(0).exists()
    assert stored.ranges_path(0.4).exists()
    runs.train(recipe, sources, tmp_path / "barely", ratio=0, steps=1)
    assert scores(out)["dense"] < 0.9 * scores(tmp_path / "barely")["dense"]

    before = contents(out)
    assert (
        load_enhancer(runs.prune(out, sources, ratio=0.2, steps=1), 0.2).network.snapshot().widths()["encode"]
        == 8
    )
    assert all(contents(out)[name] == content for name, content in before.items() if name != "run.json")


def test_an_interrupted_run_resumes_to_the_same_weights(sources, tiny_recipe, tmp_path, monkeypatch):
    runs.train(tiny_recipe(), sources, tmp_path / "whole", ratio=0, steps=6)
    monkeypatch.setattr("ossicle.training.loop.REPORT_SECONDS", 0)
    step, taken = Optimiser.step, []

    def interrupted_once(self, index):
        taken.append(index)
        if len(taken) == 4:
            raise KeyboardInterrupt
        step(self, index)

    monkeypatch.setattr(Optimiser, "step", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        runs.train(tiny_recipe(), sources, tmp_path / "broken", ratio=0, steps=6)
    for _ in range(2):
        runs.train(tiny_recipe(), sources, tmp_path / "broken", ratio=0, steps=6)
    assert taken == [0, 1, 2, 3, 3, 4, 5]
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_no_run_is_written_over(recordings, sources, tiny_recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = runs.train(tiny_recipe(), sources, ratio=0, steps=1).folder
    before = contents(out)
    with pytest.raises(InputError, match="another recipe"):
        runs.train(tiny_recipe(), sources, out, ratio=0, steps=1, seed=7)
    with pytest.raises(InputError, match="another run"):
        runs.train(tiny_recipe(), runs.TrainingSources([str(recordings / "pairs")]), out, ratio=0, steps=1)
    with pytest.raises(InputError, match="not a run folder"):
        runs.train(tiny_recipe(), sources, recordings, ratio=0, steps=1)
    other = runs.train(tiny_recipe(), sources, ratio=0, steps=1, seed=7).folder
    assert contents(out) == before
    assert contents(other)["dense.safetensors"] != before["dense.safetensors"]
    (out / "pruned-25.safetensors").write_bytes(b"mine")
    with pytest.raises(InputError, match="not written by this run"):
        runs.prune(out, sources, ratio=0.25, steps=1)
    assert (out / "pruned-25.safetensors").read_bytes() == b"mine"


def test_speech_without_pairs_is_refused_before_anything_is_written(recordings, tmp_path):
    with pytest.raises(InputError, match="found 0 pairs"):
        runs.train("duet", runs.TrainingSources([str(recordings / "speech")]), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_adapting_starts_from_the_shipped_weights_and_their_pruning(recordings, tmp_path):
    one_wearer = runs.TrainingSources([str(recordings / "pairs" / "p0")])
    adapted = load_enhancer(
        runs.train("phoncon-lstm", one_wearer, tmp_path, start="phoncon-lstm", steps=1, batch=1), 0.4
    )
    shipped = load_enhancer(find_model("phoncon-lstm"), 0.4)
    assert adapted.kept == shipped.kept
    torch.testing.assert_close(adapted.state_dict(), shipped.state_dict(), atol=0.01, rtol=0)


def test_the_phoneme_model_is_trained_on_the_corpus_then_frozen(sources, tiny_recipe, tmp_path):
    recipe = tiny_recipe('family = "phoncon"\nbackbone = "lstm"\nconditioning = "film"')
    stored = runs.train(recipe, sources, tmp_path / "run", steps=2)
    assert stored.recipe.model.phoneme_classes == len({"DH", "AH", "K", "AE", "T", "S"}) + 1
    dense, pruned = (load_enhancer(stored, ratio).network for ratio in (0, 0.4))
    torch.testing.assert_close(dense.phonemes.state_dict(), pruned.phonemes.state_dict(), atol=0, rtol=0)
    assert dense.get_parameter("guides.0.scale.weight").any()
    assert scores(stored.folder)["phonemes"] > 0


@pytest.mark.parametrize(("trained", "named"), [(0, 45), (30, 0)])
def test_weights_keep_their_meaning_under_another_recipe(trained, named, sources, tiny_recipe, tmp_path):
    model = 'family = "phoncon"\nbackbone = "mamba"\ncorrection_db = {}'.format
    runs.train(tiny_recipe(model(trained)), sources, tmp_path / "run", steps=1, ratio=0)
    recipe = tiny_recipe(model(named))
    adapted = runs.train(recipe, sources, tmp_path / "adapted", steps=1, ratio=0, start=tmp_path / "run")
    recipe.write_text('weights = "run"\n' + recipe.read_text())
    for each in (adapted.folder, recipe):
        assert load_enhancer(find_model(each), 0).front_end.correction_db == trained


def test_two_processes_train_one_model(recordings, tiny_recipe, tmp_path):
    arguments = [
        tiny_recipe(),
        "--data",
        recordings,
        "--steps",
        "2",
        "--devices",
        "2",
        "--out",
        tmp_path / "run",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "ossicle", "train", *arguments], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [str(tmp_path / "run")]
    assert set(scores(tmp_path / "run")) == {"dense", "pruned-40"}


def test_ddp_can_call_the_task_as_it_does_with_a_gpu(sources, tiny_recipe, tmp_path, monkeypatch):
    def wrapped(self, module):
        ddp = torch.nn.parallel.DistributedDataParallel(module)
        ddp.device_ids = [0]  # It then scatters the arguments.
        return ddp

    monkeypatch.setattr("lightning_fabric.Fabric.setup_module", wrapped)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        runs.train(tiny_recipe(), sources, tmp_path / "run", ratio=0, steps=2)
    finally:
        torch.distributed.destroy_process_group()
    assert scores(tmp_path / "run")["dense"] > 0


@pytest.mark.parametrize(("batch", "rows"), [(1, 1), (3, 1), (5, 2)])
def test_clips_are_joined_whatever_the_batch(batch, rows, sources, tiny_recipe, tmp_path):
    shapes = []

    def note(module, inputs):
        if isinstance(module, NetworkOnClips) and inputs[0].shape[1] > 1:
            shapes.append(inputs[0].shape[:2])

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        runs.train(
            tiny_recipe(training="joined_clips = 3"), sources, tmp_path / "run", ratio=0, steps=1, batch=batch
        )
    trained, validated = shapes[:2]
    assert trained[0] == rows
    assert trained[1] == validated[1] >= 3 * 8000 // 128


def test_the_guard_allows_the_gain_that_a_weak_sensor_needs(recordings, tmp_path):
    for path in (recordings / "pairs" / "p0").iterdir():
        audio, rate = soundfile.read(path)
        soundfile.write(tmp_path / path.name, audio / 100 if "acc" in path.name else audio, rate, "FLOAT")
    body, clean = (soundfile.read(tmp_path / f"p0_u0_{role}.wav")[0] for role in ("acc", "mic"))
    weak = runs.TrainingSources([str(tmp_path)])
    stored = runs.train(
        "phoncon-lstm", weak, tmp_path / "run", start="phoncon-lstm", ratio=0, steps=1, batch=1
    )
    needed = 20 * np.log10(clean.std() / body.std())
    assert stored.notes(0)["sensor_gain_db"] == pytest.approx(needed + 3, abs=2)
    assert louder_by(stored, "phoncon-lstm") == pytest.approx(10 ** ((needed + 3) / 20), rel=0.3)


def louder_by(model, usual):
    demo = DEMO.read(16000, Hears.BODY)[0] / 100
    with open_engine(model, "float", prune=0) as ours, open_engine(usual, "float", prune=0) as theirs:
        return ours.enhance(demo).std() / theirs.enhance(demo).std()


def test_the_gain_of_weights_with_no_note_is_measured(sources, tiny_recipe, tmp_path):
    recipe = tiny_recipe('family = "phoncon"\nbackbone = "lstm"')
    usual = runs.train(recipe, sources, tmp_path / "usual", ratio=0, steps=1)
    arrays, notes = load_arrays(usual.weights_path(0))
    loud = find_model(shutil.copytree(usual.folder, tmp_path / "loud"))
    for stored, decibels in ((usual, -30), (loud, 10)):
        bias = arrays["head.bias"] + decibels * LOG_SCALE * np.log(10, dtype=np.float32) / 10
        save_arrays(stored.weights_path(0), arrays | {"head.bias": bias}, {"kept": notes["kept"]})
    gain = louder_by(loud, usual)
    assert gain == pytest.approx(100, rel=0.15)
