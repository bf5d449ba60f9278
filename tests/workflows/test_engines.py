import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from ossicle.audio.files import from_pcm
from ossicle.audio.recording import DEMO, DEMO_BODY, DEMO_MIC, Recording
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.workflows.engines import StreamingEngine, open_engine
from ossicle.workflows.manifest import Description


class DelayLine:
    def __init__(self, delay):
        self.delay = delay

    def reset(self):
        self.held = np.zeros(self.delay, np.int16)

    def process(self, body, mic=None):
        assert len(body) % 8 == 0
        stream = np.concatenate([self.held, body])
        self.held = stream[len(body) :]
        return stream[: len(body)]


def delay_engine(delay):
    description = Description(
        rate=8000, hop=8, delay_samples=delay, latency_ms=1, needs_mic=False, params=0, macs=0
    )
    return StreamingEngine(description, DelayLine(delay))


@given(st.lists(st.integers(0, 50), min_size=1, max_size=6), st.sampled_from([8, 24, 160]))
def test_output_is_aligned_and_equally_long_however_it_is_cut(lengths, delay):
    signal = from_pcm(np.arange(1, sum(lengths) + 1, dtype=np.int16))
    blocks = [[block] for block in np.split(signal, np.cumsum(lengths)[:-1])]
    assert np.array_equal(np.concatenate(list(delay_engine(delay).stream(blocks))), signal)


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for minutes in (1, 10):
        soundfile.write(tmp_path / "in.wav", np.zeros(minutes * 60 * 8000, np.int16), 8000)
        tracemalloc.start()
        delay_engine(24).enhance_file(Recording(tmp_path / "in.wav"), tmp_path / "out.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("model", ["launet-v2", "duet", "phoncon-mamba"])
def test_engines_agree(model):
    outputs = {}
    for name in ("float", "int", "firmware"):
        with open_engine(model, name) as engine:
            signals = [signal[:9001] for signal in DEMO.read(engine.rate, engine.hears)]
            outputs[name] = engine.enhance(*signals)
            if name == "int":
                assert np.array_equal(engine.enhance(*signals), outputs[name]), "state must be reset"
    assert outputs["firmware"].shape == (9001,)
    assert agreement_db(outputs["float"], outputs["int"]) > 20
    assert agreement_db(outputs["int"], outputs["firmware"]) > 35


def test_files_as_people_have_them_give_the_same_result(ossicle, tmp_path):
    body, mic = (soxr.resample(soundfile.read(path)[0], 16000, 44100) for path in (DEMO_BODY, DEMO_MIC))
    soundfile.write(tmp_path / "gorge é.WAV", body, 44100, "PCM_24")
    soundfile.write(tmp_path / "mic 1.wav", np.pad(mic, (0, 30)), 44100, "FLOAT")
    for name, files in (
        ("plain", (DEMO_BODY, DEMO_MIC)),
        ("odd", (tmp_path / "gorge é.WAV", tmp_path / "mic 1.wav")),
    ):
        assert (
            ossicle(
                "enhance", "launet-v2", "--body", files[0], "--mic", files[1], "-o", tmp_path / f"{name}.wav"
            )[0]
            == 0
        )
    (plain, rate), (odd, _) = (soundfile.read(tmp_path / f"{name}.wav") for name in ("plain", "odd"))
    assert rate == 8000
    assert len(plain) / rate == pytest.approx(soundfile.info(DEMO_BODY).duration, abs=1 / rate)
    assert abs(len(plain) - len(odd)) <= 1
    assert agreement_db(plain[: len(odd)], odd[: len(plain)]) > 20


def test_bad_input_gets_one_line_and_loses_nothing(ossicle, tmp_path):
    body, output = tmp_path / "body.flac", tmp_path / "out.wav"
    body.write_bytes(DEMO_BODY.read_bytes())
    output.write_bytes(b"earlier")
    (tmp_path / "link.flac").symlink_to(body)
    late_nan = np.zeros(400_000, np.float32)
    late_nan[-5] = np.nan
    soundfile.write(tmp_path / "nan.wav", late_nan, 8000, "FLOAT")
    for arguments, cause in [
        (["--body", body, "-o", output], "--mic"),
        (["--body", tmp_path / "absent.wav", "--mic", body, "-o", output], "absent.wav"),
        (["--body", body, "--mic", DEMO_MIC, "-o", tmp_path / "link.flac"], "also an input"),
        (["--body", body, "--mic", tmp_path / "nan.wav", "-o", output], "NaN"),
        (["--body", body, "--mic", tmp_path / "link.flac", "-o", output], "both --body and --mic"),
        (["--body", body, "--mic", DEMO_MIC, "-o", output, "--prune", "0.3"], "--data"),
    ]:
        code, _, error = ossicle("enhance", "launet-v2", *arguments)
        assert code == 2
        assert cause in error.splitlines()[-1]
    assert (body.read_bytes(), output.read_bytes()) == (DEMO_BODY.read_bytes(), b"earlier")
