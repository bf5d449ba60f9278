from dataclasses import replace

import pytest
import safetensors.torch
import torch

from ossicle.models.enhancer import load_enhancer
from ossicle.models.loading import load_front_end, load_network
from ossicle.models.pytorch.weights import load_tensors, save_weights
from ossicle.models.recipe import read_recipe
from ossicle.models.store import find_model, shipped_names
from ossicle.models.weights import save_arrays
from ossicle.support.errors import InputError

PLAIN = 'version = 1\nname = "pâté"\n\n[model]\nfamily = "launet"\n'


def written(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "my recipe.toml"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_notepad_recipes_load_alike(tmp_path, encoding):
    expected = read_recipe(written(tmp_path, PLAIN))
    assert expected.name == "pâté"
    assert read_recipe(written(tmp_path, PLAIN.replace("\n", "\r\n"), encoding)) == expected


@pytest.mark.parametrize("name", shipped_names())
def test_a_saved_recipe_reads_back(tmp_path, name):
    recipe = find_model(name).recipe
    assert read_recipe(written(tmp_path, recipe.to_toml())) == recipe


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "[training]\nstep = 5\n", "training.step: unknown key; did you mean steps"),
        (PLAIN + "[training]\nlearning_rate = nan\n", "training.learning_rate"),
        (PLAIN + "[training]\nsnr_db = [20, -20]\n", "training.snr_db"),
        (PLAIN.replace("version = 1", "version = 2"), "version"),
        (PLAIN.replace("launet", "lanet"), "lanet"),
        (PLAIN + "cues = [\n", "not valid TOML"),
        ("", "model: Field required"),
        (
            "version = 1\nname = 'x'\n[model]\n",
            "model: needs a family; there are duet, imported, launet, phoncon",
        ),
        (PLAIN + "cue = []\n", "model.cue: unknown key; did you mean cues"),
        (PLAIN + "band_memory = 9\n", "model.band_memory: unknown key; the keys are family, sensor"),
        (PLAIN + "cues = 'activity'\n", "model.cues: must be a list"),
        (PLAIN + "context_hops = true\n", "model.context_hops: cannot be true or false"),
        (PLAIN + "hop = 64\n", r"model.hop: this key belongs in \[frontend\]"),
        (PLAIN + "weights = 'duet'\n", "model.weights: this key belongs before the first table"),
        (PLAIN + "[loss]\ntone = 1\n", r"loss: this table is written \[training.loss\]"),
        (PLAIN + "[front_end]\nhop = 64\n", "did you mean frontend"),
        (PLAIN + "[[frontend]]\nhop = 64\n", "frontend: must be a table"),
        (PLAIN + "[frontend]\nn_fft = 64\n", "frontend.n_fft: unknown key; the keys are rate, window"),
        (PLAIN + "[frontend]\nhop = 100\n", "frontend: window is 512, but must be .* hops of 100"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="nested"),
    ],
)
def test_a_faulty_recipe_names_its_file_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"my recipe.toml: .*{cause}"):
        read_recipe(written(tmp_path, text))


def test_mamba_joins_clips_unless_the_recipe_says_otherwise(tmp_path):
    mamba = PLAIN.replace('"launet"', '"phoncon"\nbackbone = "mamba"')
    recipes = mamba, mamba + "[training]\nsteps = 9", mamba + "[training]\njoined_clips = 1", PLAIN
    assert [read_recipe(written(tmp_path, text)).training.joined_clips for text in recipes] == [4, 4, 1, 1]


def test_weights_are_not_borrowed_for_another_rate(tmp_path):
    borrowing = 'weights = "launet-v2"\n' + PLAIN + "[frontend]\n"
    assert find_model(written(tmp_path, borrowing + "rate = 8000")).has_weights(0)
    with pytest.raises(InputError, match="weights: those of launet-v2 were trained with rate = 8000"):
        find_model(written(tmp_path, borrowing + "rate = 16000"))


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean launet-v2"):
        find_model("launet2")


def test_a_recipe_borrows_weights_only_when_it_says_so_and_they_fit(tmp_path):
    with pytest.raises(InputError, match="no trained weights"):
        load_network(find_model(written(tmp_path, PLAIN)), 0)
    borrowed = load_network(find_model(written(tmp_path, 'weights = "launet-v2"\n' + PLAIN)), 0.4)
    shipped = load_network(find_model("launet-v2"), 0.4)
    torch.testing.assert_close(borrowed.weights(), shipped.weights())
    with pytest.raises(InputError, match="does not fit"):
        load_network(find_model(written(tmp_path, 'weights = "duet"\n' + PLAIN)), 0)


def test_a_ratio_without_weights_is_refused_unless_for_timing():
    stored = find_model("launet-v2")
    with pytest.raises(InputError, match="--timing-only"):
        load_network(stored, 0.5)
    assert load_network(stored, 0.5, timing_only=True).widths()["down1"] == 8


@pytest.mark.parametrize("name", shipped_names())
def test_untrained_stand_ins_have_the_shipped_shapes_and_no_idle_weights(name):
    shipped = find_model(name)
    trained = load_network(shipped, 0.4).weights()
    stand_ins = load_network(replace(shipped, folder=None), 0.4, timing_only=True).weights()
    assert {key: each.shape for key, each in stand_ins.items()} == {
        key: each.shape for key, each in trained.items()
    }
    assert all(each.all() for each in stand_ins.values() if each.ndim)


def test_the_front_end_takes_the_sensor_gain_that_training_noted(tmp_path):
    (tmp_path / "recipe.toml").write_text(PLAIN, encoding="utf-8")
    stored = find_model(tmp_path)
    assert load_front_end(stored, 0) == stored.recipe.front_end
    for notes, gain in [({}, 0), ({"sensor_gain_db": 12.5}, 12.5)]:
        save_arrays(stored.weights_path(0), stored.recipe.network().weights(), notes)
        assert (
            load_front_end(stored, 0).sensor_gain_db
            == load_enhancer(stored, 0).front_end.sensor_gain_db
            == gain
        )
    save_arrays(stored.weights_path(0), {}, {"sensor_gain_db": float("inf")})
    with pytest.raises(InputError, match="note of sensor_gain_db is damaged"):
        load_front_end(stored, 0)


def test_damaged_or_foreign_weights_are_refused(tmp_path):
    path = tmp_path / "dense.safetensors"
    save_weights(path, {"weight": torch.full((2, 2), torch.nan)}, {})
    with pytest.raises(InputError, match="NaN"):
        load_tensors(path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="cannot read"):
        load_tensors(path)
    safetensors.torch.save_file({"weight": torch.ones(2)}, path)
    with pytest.raises(InputError, match="not Ossicle weights"):
        load_tensors(path)
