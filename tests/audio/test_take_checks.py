import numpy as np
import pytest

from ossicle.audio.corpora.sources import open_source
from ossicle.audio.files import read_audio
from ossicle.audio.take_checks import Verdict, judge


@pytest.fixture
def judged(save):
    return lambda mic, body: judge(
        save("m.wav", mic, subtype="PCM_24"), save("b.wav", body, subtype="PCM_24")
    )


def faded(body):
    """It loses contact half way through."""
    return body * np.where(np.arange(len(body)) < len(body) // 2, 1, 0.04)


def cut(signal):
    return signal * (np.arange(len(signal)) // 16000 != 2)


def hiss(like):
    return np.random.default_rng(0).normal(0, 1e-3, len(like))


def test_a_good_take_passes_with_gravity_or_one_peak_at_full_scale(judged, pair):
    mic, body = pair()
    assert judged(mic, body + 0.4) == Verdict()
    assert judged(mic / np.abs(mic).max(), body) == Verdict()


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (lambda mic, body: ((9 * mic).clip(-1, 1), body), "flags", "the microphone is clipping"),
        (lambda mic, body: (mic, (9 * body).clip(-0.4, 0.4)), "flags", "the body sensor is clipping"),
        (lambda mic, body: (mic, (body + 0.95).clip(-1, 1)), "flags", "the body sensor is clipping"),
        (lambda mic, body: (mic, faded(body)), "flags", "seems loose"),
        (lambda mic, body: (cut(mic), body), "flags", "the microphone cuts out at 2."),
        (lambda mic, body: (mic, cut(body) + 0.25), "flags", "the body sensor cuts out at 2."),
        (lambda mic, body: (0 * mic, 0 * body), "unusable", "silence"),
        (lambda mic, body: (hiss(mic), body), "unusable", "the microphone holds only"),
        (lambda mic, body: (mic, hiss(body)), "unusable", "loose or unplugged"),
        (lambda mic, body: (mic, mic / 2), "unusable", "the microphone and the body sensor hold the same"),
        (lambda mic, body: (body, mic), "unusable", "look swapped"),
        (lambda mic, body: (mic, np.roll(body, 3200)), "remarks", "200.0 ms behind"),
        (lambda mic, body: (mic + 25 * hiss(mic), body), "remarks", "over the microphone's background"),
    ],
)
def test_each_fault_is_named_alone(judged, pair, spoil, kind, words):
    found = {name: lines for name, lines in vars(judged(*spoil(*pair(seconds=5)))).items() if lines}
    assert list(found) == [kind]
    assert words in found[kind][0]


def test_a_knock_in_a_pause_is_a_loose_sensor(judged, pair):
    mic, body = np.pad(pair(), ((0, 0), (0, 16000)), "constant") + hiss(range(64000)) / 10
    body[56000:57000] += 0.6 * np.sin(np.arange(1000) / 8) * np.hanning(1000)
    assert "at 3.5 s it is knocked" in judged(mic, body).flags[0]


def test_real_pairs_pass_until_their_sensor_fades(shared, judged):
    folders = [shared / "audio/train" / name for name in ("pairs", "pairs-vibravox")]
    entries = [entry for folder in folders for entry in open_source(str(folder), "train").listed]
    caught = 0
    for entry in entries:
        verdict = judge(entry.clean, entry.body)
        assert not verdict.flags + verdict.unusable
        mic, body = (read_audio(file, 16000) for file in (entry.clean, entry.body))
        caught += any("loose" in flag for flag in judged(mic, faded(body)).flags)
    assert caught >= 0.9 * len(entries)
