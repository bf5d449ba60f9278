"""The checks and repairs of a pair, as `enhance` meets them."""

import logging
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from pystoi import stoi

from ossicle.audio.corpora import load_corpus
from ossicle.audio.files import read_audio
from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO_BODY, DEMO_CLEAN, DEMO_MIC, Recording, recording_or_demo
from ossicle.audio.tracks import IN_STEP
from ossicle.cli.main import main
from ossicle.support.errors import InputError

RATE = 8000
BODY, MIC, CLEAN = (read_audio(path, RATE) for path in (DEMO_BODY, DEMO_MIC, DEMO_CLEAN))


def hiss(samples, dbfs, seed=0):
    return np.random.default_rng(seed).normal(0, 10 ** (dbfs / 20), samples)


def hum(samples):
    return 0.01 * np.sign(np.sin(2 * np.pi * 50 * (np.arange(samples) + 0.5) / RATE))


def skewed(signal, delay, ppm=0, rate=RATE):
    """By another method than the repair's: interpolation in a finer copy."""
    seconds = (np.arange(round((len(signal) / rate * (1 + ppm / 1e6) + delay) * rate)) / rate - delay) / (
        1 + ppm / 1e6
    )
    fine = soxr.resample(signal, rate, 8 * rate)
    return np.interp(seconds * 8 * rate, np.arange(len(fine)), fine, 0, 0)


@pytest.fixture
def recording(save):
    def make(body, mic=None, rate=RATE, **options):
        paths = [
            None if signal is None else save(name, signal, rate, subtype="FLOAT")
            for name, signal in (("b.wav", body), ("m.wav", mic))
        ]
        return recording_or_demo(*paths, **options)

    return make


@pytest.mark.parametrize("seed", range(12))
def test_any_delay_and_drift_within_the_limits_is_found(recording, pair, seed):
    random = np.random.default_rng(seed)
    delay = [1, -1, 0.003, 0, *random.uniform(-1, 1, 8)][seed]
    ppm = [1000, -1000, 0, 100, *random.uniform(-1000, 1000, 8)][seed]
    mic, body = pair(seed, seconds=[30, 8][seed > 3])
    noisy = mic + random.normal(0, mic.std(), len(mic))
    found = recording(skewed(body, delay, ppm, 16000) * random.choice([-1, 1]), noisy, 16000)
    for seconds in (0, len(mic) / 16000):
        assert found.tracks(Hears.BOTH)[0].timing.lag(seconds) == pytest.approx(
            delay + seconds * ppm / 1e6, abs=6e-4
        )
    assert [len(signal) for signal in found.read(RATE, Hears.BOTH)] == [found.length(RATE, Hears.BOTH)] * 2


def test_a_long_recording_comes_back_into_step_in_flat_memory(recording, pair):
    def repaired(seconds):
        mic, body = pair(seconds=seconds)[:, ::2]
        found = recording(np.pad(soxr.resample(body, RATE, RATE * 1.0009), (4000, 0)), mic)
        tracemalloc.start()
        for block in found.blocks(RATE, Hears.BOTH):
            last = block[0][-RATE:-100]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert np.corrcoef(last, body[-RATE:-100])[0, 1] > 0.9
        return peak

    assert repaired(480) < 1.2 * repaired(60)


HARMLESS = {
    "as it is": (BODY, MIC),
    "inverted": (-BODY, MIC),
    "a natural lag": (np.roll(BODY, 6), MIC),
    "at -20 dB": (BODY, (CLEAN + 10 * CLEAN.std() * hiss(len(MIC), 0)) / 4),
    "only another talker": (BODY, CLEAN[::-1]),
    "half a second": (BODY[8000:12000], MIC[8000:12000]),
    "ten samples": (BODY[8000:8010], MIC[8000:8010]),
    "a silent sensor": (BODY * 0, MIC),
    "a silent microphone": (BODY, MIC * 0),
    "silence": (BODY * 0, MIC * 0),
    "a hissing sensor": (hiss(len(MIC), -40), CLEAN),
    "hiss over the sensor's speech": (BODY + hiss(len(MIC), -35), CLEAN),
    "a humming sensor": (hum(len(MIC)), CLEAN + hum(len(MIC))),
    "a sensor that fails": (np.r_[BODY, hiss(len(MIC), -40)], np.tile(CLEAN, 2)),
    "one hiss on both": (hiss(len(MIC), -60),) * 2,
}


@pytest.mark.parametrize("case", HARMLESS)
def test_a_pair_that_needs_no_repair_comes_through_untouched(recording, case):
    np.testing.assert_array_equal(
        recording(*HARMLESS[case]).read(RATE, Hears.BOTH), np.float32(HARMLESS[case])
    )


def test_trust_keeps_the_timing_and_skips_the_checks(recording):
    late = np.roll(MIC, 800)
    np.testing.assert_array_equal(
        recording(late, BODY, trust_pairs=True).read(RATE, Hears.BOTH), [late, BODY]
    )
    np.testing.assert_array_equal(*Recording(DEMO_MIC, DEMO_MIC, trust_pairs=True).read(RATE, Hears.BOTH))


KNOCKS = np.convolve(np.arange(len(BODY)) % 4000 == 0, hiss(1200, -12), "same")
LAYOUTS = {
    "three axes and gravity": ([BODY / 30 + 0.3, hiss(len(BODY), -50), BODY + 9.81], MIC, None),
    "an axis of knocks": ([KNOCKS, BODY, BODY * 0], MIC, None),
    "an axis by name": ([BODY, BODY * 2, BODY * 3], MIC, "x"),
    "an axis by number": ([BODY * 2, BODY, BODY * 3], MIC, "2"),
    "a large offset": (BODY - 30, MIC, None),
    "dual mono": ([BODY, BODY], [MIC, MIC], None),
    "mono on one side": ([BODY * 0, BODY], [MIC * 0, MIC], None),
    "both in one file": ([MIC, BODY], None, None),
    "both, the sensor left": ([BODY, MIC], None, "left"),
    "both, and the microphone again": ([MIC, BODY], MIC, None),
    "a microphone and three axes": ([MIC, BODY / 9, BODY, BODY / 3], None, "3"),
    "a longer sensor": (np.r_[BODY, BODY[:20000] * 0], MIC, None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_two_signals(recording, layout):
    body, mic, channel = LAYOUTS[layout]
    found = recording(body, mic, body_channel=channel)
    np.testing.assert_allclose(found.read(RATE, Hears.BOTH), [BODY, MIC], atol=1e-3)
    np.testing.assert_allclose(found.read(RATE, Hears.BODY)[0][: len(BODY)], BODY, atol=1e-3)


def test_a_short_sensor_is_filled_with_silence(recording):
    found = recording(BODY[:20000], MIC).read(RATE, Hears.BOTH)
    np.testing.assert_array_equal(found, [np.pad(BODY[:20000], (0, len(MIC) - 20000)), MIC])


def test_a_sensor_in_physical_units_is_not_clipped_as_gravity_swings(recording):
    gravity = 9.81 * np.cos(np.arange(len(BODY)) / RATE / 2)
    (found,) = recording(40 * BODY + gravity).read(RATE, Hears.BODY)
    assert np.abs(found).max() == pytest.approx(1, abs=0.01)
    assert np.corrcoef(found, BODY)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("body", "mic", "channel", "cause"),
    [
        (MIC, BODY, None, "look swapped"),
        (CLEAN, np.roll(BODY, 2000) + 9.81, None, "look swapped"),
        ([BODY, MIC], None, None, "look swapped.*give --body-channel 1"),
        (MIC, MIC, None, "the same signal"),
        (-np.roll(BODY, 300) / 2, BODY, None, "the same signal"),
        ([BODY, BODY], None, None, "give --mic"),
        ([BODY, np.roll(BODY, 2) + BODY], None, None, "no microphone goes with it"),
        ([BODY, KNOCKS, BODY / 2], None, None, "has 3 channels"),
        ([BODY, BODY], MIC, "z", "--body-channel is 3, but it has 2"),
        (BODY, MIC, "2", "--body-channel is 2, but it has 1"),
        (BODY, MIC, "0", "a number from 1"),
    ],
)
def test_what_cannot_be_repaired_is_refused(recording, body, mic, channel, cause):
    with pytest.raises(InputError, match=cause):
        recording(body, mic, body_channel=channel).read(RATE, Hears.BOTH)


def test_dropped_samples_are_told_and_not_trained_on(recording, save, pair, caplog):
    mic, body = pair(seconds=48)
    jumped = np.r_[body[:580000], body[584000:], np.zeros(4000)]
    with caplog.at_level(logging.INFO, "ossicle"):
        assert recording(jumped, mic, 16000).tracks(Hears.BOTH)[0].timing == IN_STEP
    assert "jumps" in caplog.text
    with pytest.raises(InputError, match="jumps"):
        load_corpus([str(save("both.wav", [mic, jumped]))], RATE)


def test_enhance_repairs_and_says_so(save, tmp_path, capsys):
    def enhance(name, body, mic):
        code = main(["enhance", "duet", "--body", str(body), "--mic", str(mic), "-o", str(tmp_path / name)])
        return code, capsys.readouterr().err

    axes = np.outer([0.05, 1, 0.2], skewed(BODY, 0.3, 800)) + np.c_[[0, 9.81, 1]]
    code, said = enhance(
        "repaired.wav", save("b.wav", axes, RATE, subtype="FLOAT"), save("m.mp3", [MIC] * 2, RATE)
    )
    assert code == 0 and all(
        part in said for part in ("channel 2 of 3", "offset of 9.81", "ms behind", "ppm")
    )
    assert enhance("plain.wav", DEMO_BODY, DEMO_MIC)[0] == 0
    repaired, plain = (
        stoi(CLEAN, read_audio(tmp_path / name, RATE), RATE) for name in ("repaired.wav", "plain.wav")
    )
    assert repaired > plain - 0.02
    for body, mic, cause in ((DEMO_MIC, DEMO_BODY, "swapped"), (DEMO_MIC, DEMO_MIC, "both --body and --mic")):
        code, said = enhance("refused.wav", body, mic)
        assert code == 2 and cause in said and not (tmp_path / "refused.wav").exists()


def real_pairs(shared):
    audio = shared / "audio"
    for body in sorted([*audio.glob("t*/*/*/*_acc.*"), *audio.glob("t*/*/*/*_body.*")]):
        stem = body.stem.rpartition("_")[0]
        yield body, body.with_stem(f"{stem}_mic"), body.with_stem(f"{stem}_noisy_mic")


def test_real_pairs_are_left_alone_and_real_swaps_are_found(shared):
    pairs = list(real_pairs(shared))
    assert len(pairs) == 74
    for body, clean, noisy in pairs:
        for mic in filter(lambda path: path.exists(), (clean, noisy)):
            track = Recording(body, mic).tracks(Hears.BOTH)[0]
            assert (track.timing, track.offset, track.gain) == (IN_STEP, None, 1), mic
        if noisy.exists():
            with pytest.raises(InputError, match="swapped"):
                Recording(noisy, body).tracks(Hears.BOTH)
    for folder in ("train/pairs", "train/pairs-vibravox", "test/wide-other", "test/in-ear"):
        assert load_corpus([str(shared / "audio" / folder)], RATE).notes == []


def test_real_pairs_come_back_into_step_through_real_noise(shared, recording):
    random = np.random.default_rng(0)
    for body, _, noisy in real_pairs(shared):
        if noisy.exists():
            delay, ppm = random.uniform(-1, 1), random.uniform(-1000, 1000)
            found = recording(skewed(read_audio(body, RATE), delay, ppm), read_audio(noisy, RATE))
            middle = soundfile.info(noisy).duration / 2
            assert found.tracks(Hears.BOTH)[0].timing.lag(middle) == pytest.approx(
                delay + middle * ppm / 1e6, abs=1e-3
            )
