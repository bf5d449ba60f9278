"""What the shipped weights do to speech, through the generated C."""

import numpy as np
import pytest
import scipy.signal
from pystoi import stoi

from ossicle.audio.files import read_audio
from ossicle.audio.recording import DEMO, DEMO_CLEAN
from ossicle.evaluation import evaluate
from ossicle.models.store import shipped_names
from ossicle.workflows.engines import open_engine

REPEATS = 30


@pytest.fixture(scope="module", params=shipped_names())
def streamed(request):
    """The rate, the clean demo clip, the inputs, and the output for each of two minutes' repeats of them."""
    with open_engine(request.param) as engine:
        inputs = DEMO.read(engine.rate, engine.hears)
        outputs = engine.enhance(*(np.tile(signal, REPEATS) for signal in inputs)).reshape(REPEATS, -1)
        return engine.rate, read_audio(DEMO_CLEAN, engine.rate), inputs, outputs


def test_speech_is_more_intelligible_than_in_either_input(streamed):
    rate, clean, inputs, outputs = streamed
    assert stoi(clean, outputs[0], rate) > max(stoi(clean, signal, rate) for signal in inputs)


def test_quality_holds_in_a_long_stream(streamed):
    rate, clean, _, outputs = streamed
    assert stoi(clean, outputs[-1], rate) > stoi(clean, outputs[0], rate) - 0.03
    assert outputs[-1].std() == pytest.approx(outputs[0].std(), rel=0.4)


def test_no_band_whistles_or_is_muffled(streamed):
    rate, clean, _, outputs = streamed
    (hertz, made), (_, wanted) = (
        scipy.signal.welch(signal, rate, nperseg=rate // 250) for signal in (outputs[0], clean)
    )
    colouring = 10 * np.log10(made / wanted)[(hertz >= 250) & (hertz <= 3250)]
    assert np.abs(colouring - np.median(colouring)).max() < 15


@pytest.mark.parametrize("model", ["launet-v2", "duet"])
def test_speech_comes_through_with_a_dead_microphone(model):
    with open_engine(model) as engine:
        body, mic = DEMO.read(engine.rate, engine.hears)
        output = engine.enhance(body, np.zeros_like(mic))
    clean = read_audio(DEMO_CLEAN, 8000)
    assert stoi(clean, output, 8000) > stoi(clean, body, 8000)


@pytest.mark.parametrize(
    ("model", "clips", "pesq", "intelligibility"),
    [
        ("launet-v2", "denoise", 2.50, 0.84),
        ("duet", "denoise", 3.10, 0.91),
        ("phoncon-tfilm-mamba", "extend", 1.30, 0.77),
    ],
)
def test_real_recordings_reach_the_documented_floor(model, clips, pesq, intelligibility, shared):
    found = evaluate(model, str(shared / "audio/test" / clips), metrics=["pesq", "stoi"]).results[-1].mean
    assert found["pesq"] >= pesq
    assert found["stoi"] >= intelligibility
