import librosa
import numpy as np
import pytest
import scipy.fft
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st

from ossicle.models.frontends.cross import CrossFrontEnd
from ossicle.models.frontends.cues import CueFrontEnd
from ossicle.models.frontends.framing import Framing
from ossicle.models.frontends.mel import MelFrontEnd, mel_filters
from ossicle.models.frontends.pytorch import on_clips
from ossicle.models.frontends.pytorch.base import running_average, to_log


def mel(lookahead_hops=0):
    return on_clips(MelFrontEnd(with_mfccs=True, lookahead_hops=lookahead_hops))


def cues():
    return on_clips(CueFrontEnd())


def cross(*framing):
    return on_clips(CrossFrontEnd(*framing))


LOW_DELAY = Framing(16000, 480, 120, "sqrt-hann", synthesis=240)


def voice(rate, pitch=250, seconds=2.048, harmonics=8):
    time = torch.arange(round(rate * seconds)) / rate
    return (
        0.05
        * sum(torch.sin(2 * torch.pi * pitch * k * time + k * k) / k for k in range(1, harmonics + 1))[None]
    )


def snr(estimate, wanted):
    return 10 * torch.log10(wanted.square().sum() / (estimate - wanted).square().sum())


@given(st.floats(0.3, 0.999), st.integers(1, 1200))
def test_running_average_is_a_one_pole_filter(decay, hops):
    values = np.random.default_rng(0).normal(size=(2, hops, 3)).astype(np.float32)
    expected = scipy.signal.lfilter([1 - decay], [1, -decay], values, axis=1)
    np.testing.assert_allclose(running_average(torch.from_numpy(values), decay), expected, atol=1e-5)


@pytest.mark.parametrize(
    "front_end", [cues(), cross(), mel(), cross(LOW_DELAY), cross(Framing(16000, 480, 160, "hann"))]
)
def test_stft_inverts_with_the_declared_delay(front_end):
    audio, delay = voice(front_end.spec.rate)[:, : 100 * front_end.spec.hop], front_end.spec.delay_samples
    stream = front_end.istft(front_end.stft(audio))
    # What is lost is the mean of each frame.
    assert snr(stream[:, delay + 512 :], audio[:, 512:-delay]) > 35


@pytest.mark.parametrize(
    "front_end", [cues(), cross(), mel(), cross(LOW_DELAY), cross(Framing(16000, 480, 160, "hann"))]
)
def test_silence_stays_silent_and_an_offset_changes_nothing(front_end):
    silence = torch.zeros(1, 8 * front_end.spec.hop)
    analysis = front_end.analyse(silence, silence)
    assert all(part.isfinite().all() for part in analysis.inputs)
    channels = front_end.spec.output.channels
    assert not front_end.synthesise(analysis.inputs[0][..., :channels], analysis).any()
    audio = voice(front_end.spec.rate)
    torch.testing.assert_close(
        front_end.stft(audio + 0.3)[:, 4:], front_end.stft(audio)[:, 4:], atol=1e-4, rtol=0
    )


def test_latencies():
    assert [each.spec.latency_ms for each in (cues(), cross(), mel(), mel(39), cross(LOW_DELAY))] == [
        80,
        48,
        48,
        672,
        22.5,
    ]


@pytest.mark.parametrize("gain", [0.1, 1, 3])
def test_cues_find_speech_and_its_pitch_at_any_sensor_gain(gain):
    torch.manual_seed(0)
    body = 1e-3 * torch.randn(1, 3 * 8192)
    body[:, 8192:16384] += voice(8000, seconds=1.024, harmonics=12)
    _, harmonics, activity = (part[0, :, :, 0] for part in cues().analyse(gain * body, body).inputs)
    assert activity[68:128].all()
    assert not activity[:64].any()
    assert not activity[132:].any()
    assert (harmonics[:64] == 0.5).all()
    # The fundamental's main lobe holds three of the five strongest bins, so the lowest is 15, not 16.
    assert harmonics[100, 10:19].tolist() == pytest.approx(
        [0.5, 0.5, 4 / 6, 5 / 6, 1, 5 / 6, 4 / 6, 0.5, 0.5]
    )
    assert harmonics[100, 14::15].eq(1).all()


@pytest.mark.parametrize(("polarity", "skew"), [(1, 0), (-1, 0), (1, 16), (-1, -16)])
def test_the_sensor_is_turned_into_the_microphones_phase_through_noise(polarity, skew):
    torch.manual_seed(0)
    clean, front_end = voice(8000, pitch=187), cross()
    analysis = front_end.analyse(polarity * clean.roll(skew, 1), clean + 0.05 * torch.randn_like(clean))
    sensor_alone = torch.tensor([-30.0, 0, -30]).expand(*analysis.inputs[0].shape[:3], 3)
    assert snr(front_end.synthesise(sensor_alone, analysis)[:, -4000:], clean[:, -4128:-128]) > 15


def test_mel_filters_and_mfccs_match_librosa_and_scipy():
    expected = librosa.filters.mel(sr=16000, n_fft=512, n_mels=80, norm=1)[:, 1:]
    np.testing.assert_allclose(mel_filters(16000, 512, 80), expected, atol=1e-5)
    mels, mfccs = mel().analyse(voice(16000), None).inputs
    np.testing.assert_allclose(mfccs, scipy.fft.dct(mels.numpy(), norm="ortho")[..., :40], atol=1e-4)


@pytest.mark.parametrize("lookahead_hops", [0, 39])
def test_unchanged_mels_give_back_the_sensor(lookahead_hops):
    front_end, audio = mel(lookahead_hops), voice(16000, pitch=200, harmonics=4)
    analysis, delay = front_end.analyse(audio, None), front_end.spec.delay_samples
    assert snr(front_end.synthesise(analysis.inputs[0], analysis)[:, delay:], audio[:, :-delay]) > 12


@pytest.mark.parametrize(("nepers", "decibels"), [(0, 0), (-1, -8.686), (9, 20), (-9, -20)])
def test_a_correction_is_a_gain_on_the_sensor_within_its_bound(nepers, decibels):
    front_end, audio = on_clips(MelFrontEnd(correction_db=20)), voice(16000, pitch=200, harmonics=8)
    analysis, delay = front_end.analyse(audio, None), front_end.spec.delay_samples
    output = front_end.synthesise(torch.full_like(analysis.inputs[0], nepers), analysis)
    assert snr(output[:, delay:] / 10 ** (decibels / 20), audio[:, :-delay]) > 25


def test_empty_bins_are_filled_as_loudly_as_asked():
    torch.manual_seed(0)
    front_end = mel()
    narrowband = torch.fft.irfft(torch.fft.rfft(0.1 * torch.randn(1, 16384))[:, :4096], 16384)
    analysis = front_end.analyse(narrowband, None)
    flat = to_log(torch.ones_like(analysis.inputs[0]))
    spectrum = front_end.stft(front_end.synthesise(flat, analysis)).abs().square().mean((0, 1))
    assert float(spectrum[140:230].mean() / spectrum[20:110].mean()) == pytest.approx(1, abs=0.1)
