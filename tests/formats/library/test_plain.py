"""The front end of a user's own network, against NumPy's transform and against its PyTorch twin."""

import numpy as np
import pytest
import scipy.signal
import torch
from signals import TABLES, at_level, hum, pcm, recording, rms
from transformers.audio_utils import mel_filter_bank

from ossicle.audio.files import read_audio
from ossicle.audio.recording import DEMO_CLEAN
from ossicle.formats.library.host_front_end import HostFrontEnd
from ossicle.models.frontends.fitting import fitted, plain_front_end
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.frontends.pytorch import on_clips
from ossicle.models.frontends.pytorch.guard import guard_gains

HOPS = 24
DEMO_SPEECH = read_audio(DEMO_CLEAN, 16000)


def sounds(front_end):
    body, mic = recording(front_end.rate, front_end.hop, HOPS)
    return body - 3000, mic


@pytest.mark.parametrize("name", TABLES)
def test_c_matches_pytorch(name):
    front_end = plain_front_end(TABLES[name])
    signals = front_end.hears.pick(*recording(front_end.rate, front_end.hop, HOPS))
    outputs = np.random.default_rng(1).normal(0.2, 0.2, (HOPS, 1, front_end.output.size)).astype(np.float32)
    clips = [torch.tensor(each / 32768, dtype=torch.float32)[None] for each in (signals[0], signals[-1])]
    twin, in_c = on_clips(front_end), HostFrontEnd(front_end)
    analysis = twin.analyse(*clips)
    expected = analysis.inputs[0][0].numpy()
    assert rms(in_c.analyse(*signals)[0] - expected) < 2e-3 * rms(expected)
    stream = twin.synthesise(torch.tensor(outputs)[None], analysis).clamp(-1, 1)
    audio = 32768 * (stream * guard_gains(front_end, stream, *clips))[0].numpy()
    assert rms(in_c.synthesise(outputs, *signals) - audio) < 0.6 + 5e-3 * rms(audio)


@pytest.mark.parametrize(
    ("shapes", "arrange"),
    [
        ({"x": (1, 257, 1, 2)}, lambda z: [np.stack([z.real, z.imag], -1)]),
        ({"x": (1, 2, 1, 257)}, lambda z: [np.stack([z.real, z.imag], 1)]),
        ({"in_imag": (1, 257), "in_real": (1, 257)}, lambda z: [z.imag, z.real]),
    ],
)
def test_a_spectrum_is_numpy_s_in_the_network_s_layout_and_comes_back_whole(shapes, arrange):
    front_end = fitted(plain_front_end(TABLES["spectrum"]), shapes, shapes, None)
    mic = sounds(front_end)[1]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(mic / 32768, (256, 0)), 512)[::256]
    expected = arrange(np.fft.rfft(frames * np.sqrt(scipy.signal.get_window("hann", 512))))
    in_c = HostFrontEnd(front_end)
    found = [each.reshape(HOPS, -1) for each in in_c.analyse(mic)]
    for ours, theirs in zip(found, expected, strict=True):
        assert rms(ours - theirs.reshape(HOPS, -1)) < 1e-4 * rms(theirs)
    assert np.abs(in_c.synthesise(np.hstack(found), mic)[256:] - mic[:-256].astype(int)).max() <= 1


@pytest.mark.parametrize("name", ["no taper", "mels", "late", "25 ms", "uneven"])
def test_a_mask_of_ones_gives_the_microphone_back_at_the_stated_delay(name):
    front_end = plain_front_end(TABLES[name])
    signals, delay = front_end.hears.pick(*sounds(front_end)), front_end.delay_samples
    played = HostFrontEnd(front_end).synthesise(np.ones((HOPS, front_end.output.size), np.float32), *signals)
    assert rms(played[delay:] - signals[-1][:-delay].astype(float)) < 2e-3 * rms(signals[-1])


def test_a_window_need_not_be_whole_hops_and_may_be_padded():
    shapes = {"x": (1, 257)}
    options = FramingOptions(input="magnitude", output="mask", window=400, hop=160, taper="hamming")
    front_end = fitted(plain_front_end(options), shapes, shapes, None)
    mic = sounds(front_end)[1]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(mic / 32768, (240, 0)), 400)[::160]
    expected = np.abs(np.fft.rfft(frames * scipy.signal.get_window("hamming", 400), 512))
    assert rms(HostFrontEnd(front_end).analyse(mic)[0][:, 0] - expected) < 1e-4 * rms(expected)


@pytest.mark.parametrize(
    ("style", "scale", "norm"), [("librosa", "slaney", "slaney"), ("torchaudio", "htk", None)]
)
def test_mels_are_those_of_the_usual_libraries(style, scale, norm):
    options = FramingOptions(input="mel", output="mask", window=400, hop=200, mels=80, mel_style=style)
    expected = mel_filter_bank(201, 80, 0, 8000, 16000, norm, scale).T
    assert np.allclose(plain_front_end(options).filters(), expected[:, 1:], atol=1e-7)


@pytest.mark.parametrize("hop", [16, 64, 256])
def test_the_guard_leaves_a_low_voice_and_a_hum_as_they_are(hop):
    front_end = plain_front_end(FramingOptions(input="magnitude", output="mask", window=2 * hop, hop=hop))
    voice = scipy.signal.resample_poly(DEMO_SPEECH, 3, 2)[:64000]
    mic = pcm(at_level(voice, -26) + at_level(hum(len(voice), 16000), -40))
    played = HostFrontEnd(front_end).synthesise(np.ones((len(mic) // hop, hop + 1), np.float32), mic)
    # Until then, a part of a cycle may pass for an offset.
    settled = 4000
    assert rms(played[settled + hop :] - mic[settled:-hop].astype(float)) < 0.01 * rms(mic)


def test_gravity_on_a_sensor_does_not_reach_the_network():
    front_end = plain_front_end(FramingOptions(input="magnitude", output="mask", hears=["body"]))
    body = sounds(front_end)[0] // 4
    level, tilted = (HostFrontEnd(front_end).analyse(body + offset)[0][4:] for offset in (0, 8000))
    assert rms(tilted - level) < 0.1 * rms(level)


@pytest.mark.parametrize(
    ("table", "inputs", "outputs", "cause"),
    [
        (
            "no taper",
            {"x": (1, 161)},
            {"y": (1, 161)},
            r"is 257 values a hop, but the network takes 'x' of \[1, 161\]",
        ),
        ("no taper", {"x": (1, 256)}, {"y": (1, 256)}, 'drop = "dc" or "nyquist"'),
        ("no taper", {"x": (257,), "h": (64,)}, {"y": (257,)}, "state or constants"),
        ("no taper", {"x": (257,)}, {"speech": (257,), "noise": (257,)}, "choose from 'speech', 'noise'"),
        ("spectrum", {"x": (1, 514)}, {"y": (1, 514)}, '"planes" .* or "interleaved"'),
    ],
)
def test_shapes_that_do_not_settle_it_are_refused_with_the_fix(table, inputs, outputs, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(plain_front_end(TABLES[table]), inputs, outputs, None)
