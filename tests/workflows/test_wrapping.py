"""A recipe that puts the front end round an imported network."""

import numpy as np
import onnx
import pytest
import scipy.signal
import soundfile
from on_a_core import self_test, write_folder

from ossicle.api import Report, evaluate, open_engine
from ossicle.audio.files import to_pcm
from ossicle.audio.recording import DEMO_CLEAN, DEMO_MIC
from ossicle.compiler.driver import compile_network
from ossicle.formats.library.generate import generate_library
from ossicle.formats.library.host import HostLibrary
from ossicle.formats.library.package import library_package
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.workflows.build import Build
from ossicle.workflows.loading import open_model
from ossicle.workflows.spec import ModelSpec

BINS, WINDOW, HOP = 33, 64, 32
FRONT_END = f'window = {WINDOW}\nhop = {HOP}\ninput = "magnitude"\noutput = "mask"\n'
NOISY = soundfile.read(DEMO_MIC, dtype="float32")[0][8000:16000] * 3


def save_network(path, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]>\n{text}'), path)


def recipe_in(folder, keys="", front_end=FRONT_END, file="net.onnx"):
    path = folder / "mine.toml"
    model = f'family = "imported"\nfile = "{file}"\n{keys}'
    path.write_text(f'version = 1\nname = "mine"\n[model]\n{model}\n[frontend]\n{front_end}')
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A mask from how far each bin stands over its own running mean, which is the state."""
    folder = tmp_path_factory.mktemp("wrapped")
    save_network(
        folder / "net.onnx",
        f"""net (float[1,{BINS}] level, float[1,{BINS}] state_in)
        => (float[1,{BINS}] mask, float[1,{BINS}] state_out)
        <float decay = {{0.9}}, float share = {{0.1}}, float slope = {{4}}> {{
            old = Mul(state_in, decay)  new = Mul(level, share)  state_out = Add(old, new)
            above = Sub(level, state_out)  steep = Mul(above, slope)  mask = Sigmoid(steep)
        }}""",
    )
    return folder


def by_the_textbook(sound):
    taper, mean = np.sqrt(scipy.signal.get_window("hann", WINDOW)), 0
    padded, played = np.pad(sound, WINDOW - HOP), np.zeros(len(sound) + 2 * HOP)
    for start in range(0, len(sound) + HOP, HOP):
        spectrum = np.fft.rfft(padded[start : start + WINDOW] * taper)
        mean = 0.9 * mean + 0.1 * abs(spectrum)
        played[start : start + WINDOW] += taper * np.fft.irfft(
            spectrum / (1 + np.exp(4 * (mean - abs(spectrum))))
        )
    return played[HOP:-HOP]


@pytest.mark.parametrize(("engine", "least_db"), [("float", 50), ("int", 45), ("firmware", 45)])
def test_each_engine_gives_what_the_textbook_does(folder, engine, least_db):
    with open_engine(recipe_in(folder), engine) as runner:
        assert agreement_db(by_the_textbook(NOISY), runner.enhance(mic=NOISY)) > least_db


def test_every_command_takes_it_with_the_microphone_alone(ossicle, folder, tmp_path):
    recipe, clips = recipe_in(folder), tmp_path / "clips"
    clips.mkdir()
    soundfile.write(clips / "p0_u0_noisy_mic.wav", NOISY, 16000)
    assert (
        ossicle("deploy", recipe, "--mic", clips / "p0_u0_noisy_mic.wav", "--out", tmp_path / "out")[0] == 0
    )
    report = Report.load(tmp_path / "out" / "report.json")
    assert report.bit_exact
    assert report.accuracy_db >= report.min_accuracy_db == 30
    assert report.latency_ms == 6
    assert agreement_db(by_the_textbook(NOISY), soundfile.read(tmp_path / "out" / "enhanced.wav")[0]) > 45
    assert ossicle("enhance", recipe, "--mic", DEMO_MIC, "-o", tmp_path / "e.wav")[0] == 0
    assert ossicle("export", recipe, "--prefix", "mine", "--out", tmp_path / "lib")[0] == 0
    assert "#define MINE_HEARS_BODY 0" in (tmp_path / "lib" / "library" / "mine.h").read_text()
    soundfile.write(clips / "p0_u0_noisy_mic.wav", *soundfile.read(DEMO_MIC))
    soundfile.write(clips / "p0_u0_mic.wav", *soundfile.read(DEMO_CLEAN))
    results = evaluate(recipe, clips, engines=["float", "int"], metrics=["si-sdr"]).results
    assert [each.engine for each in results] == [None, "float", "int"]
    assert results[1].mean["si_sdr"] == pytest.approx(results[2].mean["si_sdr"], abs=0.05)


def test_it_is_calibrated_on_the_recordings_that_are_named(ossicle, folder, tmp_path):
    def input_scale(name, gain):
        (folder / name).mkdir()
        soundfile.write(folder / name / "take.wav", np.tile(NOISY, 3) * gain, 16000)
        assert (
            ossicle("export", recipe_in(folder, f'calibration = "{name}"'), "--out", tmp_path / name)[0] == 0
        )
        header = (tmp_path / name / "library" / "model_network.h").read_text()
        return float(header.split("INPUT0_SCALE ")[1].split("f")[0])

    assert input_scale("loud", 2) / input_scale("soft", 0.5) == pytest.approx(4, rel=0.02)
    soundfile.write(tmp_path / "silence.wav", np.zeros(32000), 16000)
    code, _, error = ossicle("profile", recipe_in(folder), "--calibration", tmp_path / "silence.wav")
    assert (code, "silence.wav" in error) == (2, True)


@pytest.mark.parametrize("engine", ["float", "int"])
def test_the_guard_holds_a_network_that_shouts(tmp_path, engine):
    save_network(
        tmp_path / "net.onnx",
        f"""net (float[1,{BINS},2] x) => (float[1,{BINS},2] y) <float gain = {{300}}, float hum = {{5}}>
        {{ loud = Mul(x, gain)  y = Add(loud, hum) }}""",
    )
    spectra = FRONT_END.replace("magnitude", "spectrum").replace("mask", "spectrum")
    with open_engine(recipe_in(tmp_path, front_end=spectra), engine) as runner:
        assert 0.01 < np.abs(runner.enhance(mic=NOISY / 10)).max() <= 2 * np.abs(NOISY / 10).max()
        assert not runner.enhance(mic=np.zeros(4000)).any()


@pytest.mark.parametrize(
    ("keys", "front_end", "arguments", "cause"),
    [
        ("", "", [], "needs `input` and `output`"),
        ("", FRONT_END.replace("64", "128"), [], "is 65 values a hop, but the network takes 'level' of"),
        ("state = {}", FRONT_END, [], "name any that are state or constants"),
        ('outputs = ["gain"]', FRONT_END, [], "no output 'gain'"),
        ('calibration = "nowhere"', FRONT_END, [], "nowhere: no such file"),
        ("fil = 1", FRONT_END, [], "model.fil: unknown key; did you mean"),
        ("", FRONT_END, ["--prune", "0.5"], "cannot be pruned"),
        ("", FRONT_END, ["--data", "."], "cannot be trained"),
        ("", FRONT_END, ["--body", DEMO_MIC], "hears the microphone alone"),
    ],
)
def test_mistakes_are_named(ossicle, folder, tmp_path, keys, front_end, arguments, cause):
    code, _, error = ossicle(
        "deploy", recipe_in(folder, keys, front_end), "--out", tmp_path / "out", *arguments
    )
    assert code == 2
    assert cause in error


def test_nan_in_a_network_s_float_state_silences_one_hop_and_does_not_stay(folder):
    build = Build(open_model(ModelSpec(recipe_in(folder))))
    in_float = [node.name for node in build.model.graph.nodes]
    compiled = compile_network(build.model.graph, build.model.ranges, precise=in_float)
    library = HostLibrary(generate_library(build.model.front_end, compiled.portable()))
    library.process(pcm := to_pcm(NOISY[: 8 * HOP]))
    network = np.frombuffer(library.state, np.float32)[compiled.plan.arena_bytes // 4 :]
    network[4] = np.nan
    hops = library.process(pcm).reshape(8, HOP)
    assert list(hops.any(1)) == [False] + [True] * 7
    assert np.isfinite(network[:BINS]).all()


@pytest.mark.parametrize(("core", "compiler"), [("cortex-m4f", "gcc"), ("cortex-m55", "clang")])
def test_the_library_is_right_on_other_cores_with_a_window_of_any_size(tmp_path, core, compiler):
    save_network(
        tmp_path / "net.onnx",
        "net (float[2,161] x) => (float[2,161] y) <float gain = {0.5}> { y = Mul(x, gain) }",
    )
    recipe = recipe_in(tmp_path, front_end='window = 320\nhop = 120\ninput = "spectrum"\noutput = "spectrum"')
    files = Build(open_model(ModelSpec(recipe)), prefix="voice").library().files
    folder = write_folder(library_package(files, "voice"), tmp_path / "library")
    assert self_test(folder, core, compiler, "-Wall -Wextra -Werror").result == 0


def test_gtcrn_in_float_scores_as_its_authors_code_does(shared, tmp_path):
    file = shared / "imports" / "public" / "gtcrn_simple.onnx"
    recipe = recipe_in(tmp_path, front_end='input = "spectrum"\noutput = "spectrum"', file=file)
    (result,) = evaluate(
        recipe, shared / "audio/test/wide", engines=["float"], metrics=["stoi"], inputs=False
    ).results
    assert result.mean["stoi"] == pytest.approx(0.753, abs=0.001)


def test_the_front_end_feeds_a_network_that_needs_32_bit_inputs(tmp_path):
    save_network(
        tmp_path / "net.onnx",
        f"""net (float[1,{BINS}] level) => (float[1,{BINS}] mask) <float tiny = {{1e-9}}> {{
            lifted = Add(level, tiny)  octaves = Log(lifted)  mask = Sin(octaves)
        }}""",
    )
    sounds = []
    for engine in ("float", "int"):
        with open_engine(recipe_in(tmp_path), engine) as runner:
            sounds.append(runner.enhance(mic=NOISY))
    assert Build(open_model(ModelSpec(recipe_in(tmp_path)))).compiled.inputs[0].dtype == np.int32
    assert agreement_db(*sounds) > 45
