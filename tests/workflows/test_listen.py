import json
import signal
import subprocess
from functools import cache

import numpy as np
import onnx
import pytest
import soxr
from scipy.signal import correlate
from sound_server import PATIENCE_SECONDS, RATE, Terminal, eventually

from ossicle.audio.files import read_audio
from ossicle.audio.recording import DEMO_BODY, DEMO_CLEAN
from ossicle.formats.library.host import HostLibrary
from ossicle.support.errors import CheckError
from ossicle.workflows.build import Build
from ossicle.workflows.engines import find_audio_model, open_engine
from ossicle.workflows.listen import Monitor
from ossicle.workflows.loading import stored_model

MODEL = "duet"
LISTEN = ["listen", MODEL, "--sound-card", "head", "--rate", RATE, "--buffer", 300]


@cache
def library_files(model):
    return Build(stored_model(find_audio_model(model), None)).library(portable=True).files


def monitor_of(model, rate):
    roles = find_audio_model(model).recipe.hears.pick("body", "mic")
    return Monitor(HostLibrary(library_files(model)), roles, rate)


def noisy(rate):
    """The body sensor, and the microphone in hiss as loud as the voice. Neither goes past 3 kHz."""
    body, clean = (read_audio(path, 6000) for path in (DEMO_BODY, DEMO_CLEAN))
    hiss = np.random.default_rng(0).normal(0, clean.std(), len(clean))
    return soxr.resample(np.stack([body / 4, clean + hiss], 1).astype(np.float32), 6000, rate).T


def played(monitor, signals, each_block=lambda number: False):
    cuts = np.sort(np.random.default_rng(1).integers(0, signals.shape[1], 400))
    blocks = np.split(signals, cuts, axis=1)
    sounds = [monitor.exchange(block, bool(each_block(number))) for number, block in enumerate(blocks)]
    assert list(map(len, sounds)) == [block.shape[1] for block in blocks]
    return np.hstack(sounds)


def delayed(samples, seconds, rate):
    turn = np.exp(-2j * np.pi * np.fft.rfftfreq(len(samples), 1 / rate) * seconds)
    return np.fft.irfft(np.fft.rfft(samples) * turn, len(samples))


@pytest.mark.parametrize("model", [MODEL, "launet-v2", "phoncon-lstm"])
def test_at_the_models_rate_after_is_what_enhance_gives(model):
    with open_engine(model) as engine:
        signals = np.stack(engine.hears.pick(*noisy(engine.rate)))
        expected = engine.enhance(*signals)
    monitor = monitor_of(model, engine.rate)
    sound = played(monitor, signals)[round(monitor.delay_seconds * engine.rate) :]
    faded_in = engine.rate // 10
    np.testing.assert_allclose(sound[faded_in:], expected[faded_in : len(sound)], atol=1e-6)


@pytest.mark.parametrize("rate", [11025, 44100, 48000])
def test_before_and_after_are_equally_late_at_any_rate(rate):
    signals, sounds = noisy(rate), {}
    for enhanced in (False, True):
        monitor = monitor_of(MODEL, rate)
        monitor.enhanced = enhanced
        sounds[enhanced] = played(monitor, signals)[rate // 4 :]
    microphone = delayed(signals[1], monitor.delay_seconds, rate)[rate // 4 :]
    assert (sounds[False] - microphone).std() < 0.003 * microphone.std()
    lag = correlate(sounds[True], sounds[False]).argmax() - len(microphone) + 1
    assert abs(lag) / rate < 0.0002


def tone(level, seconds=2):
    return np.tile(
        level * np.sin(2 * np.pi * 200 * np.arange(seconds * RATE) / RATE, dtype=np.float32), (2, 1)
    )


def test_neither_the_start_nor_the_key_nor_the_end_clicks():
    monitor = monitor_of(MODEL, RATE)

    def press(number):
        monitor.enhanced ^= number % 23 == 0
        monitor.muted = number > 380

    signals = tone(0.3) * np.float32([[0], [1]])
    sound = played(monitor, signals[:, 60:], press)
    assert np.abs(np.diff(sound, prepend=0)).max() < 1.5 * np.abs(np.diff(signals[1])).max()
    assert np.abs(sound).max() > 0.29 and not sound[-100:].any()


def test_a_gap_is_counted_and_its_edge_is_not_played():
    monitor = monitor_of(MODEL, RATE)
    monitor.enhanced, signals = False, tone(0.3)
    monitor.exchange(signals[:, : RATE + 60], False)
    sound = played(monitor, signals[:, 180:], lambda number: number == 0)
    assert monitor.dropouts == 1
    assert np.abs(np.diff(sound, prepend=0)).max() < 1.2 * np.abs(np.diff(signals[1])).max()
    assert np.abs(sound[RATE // 4 :]).max() > 0.29


def test_what_is_no_sample_is_not_played():
    signals = tone(0.1)
    signals[:, 30000:30003] = [np.nan, np.inf, -1e30]
    sound = played(monitor_of(MODEL, RATE), signals)
    assert np.abs(sound).max() < 1


def test_loud_speech_is_no_howl_but_a_tone_at_full_scale_is():
    monitor = monitor_of(MODEL, RATE)
    monitor.enhanced = False
    played(monitor, np.tile(read_audio(DEMO_BODY, RATE), (2, 1)))
    with pytest.raises(CheckError, match="headphones"):
        played(monitor, tone(1, seconds=1))


def likeness(sound, reference):
    """The best correlation of the last half second with any stretch of the reference."""
    last = sound[-RATE // 2 :].astype(float)
    if len(last) < RATE // 2 or not last.any():
        return 0
    energy = correlate(reference.astype(float) ** 2, np.ones(len(last)), "valid")
    return (correlate(reference, last, "valid") / np.sqrt(energy * (last**2).sum() + 1e-12)).max()


def test_from_a_card_to_headphones_in_a_narrow_terminal(server):
    body, mic = noisy(RATE)
    with open_engine(MODEL) as engine:
        after = soxr.resample(engine.enhance(*noisy(engine.rate)), engine.rate, RATE)
    terminal = Terminal(server, *LISTEN, columns=24)
    terminal.expect("AFTER")
    server.play(np.tile([mic, body], 30))
    ears = server.overhear()
    eventually(lambda: likeness(sound := ears(), after) > 0.95 and likeness(sound, mic) < 0.9)
    terminal.press(" ")
    terminal.expect("BEFORE")
    eventually(lambda: likeness(ears(), mic) > 0.999)
    assert np.abs(ears()).max() < 2 * np.abs(body).max()
    terminal.press("\x03")
    assert terminal.finish() == 130
    assert "dropouts: " in terminal.text.rpartition("Played")[2]


@pytest.mark.parametrize(("hears", "channel"), [("mic", 0), ("body", 1)])
def test_a_model_with_one_input_hears_its_own_channel(server, tmp_path, hears, channel):
    halving = "net (float[1,32] x) => (float[1,32] y) <float half = {0.5}> { y = Mul(x, half) }"
    header = '<ir_version: 9, opset_import: ["" : 17]>'
    onnx.save(onnx.parser.parse_model(header + halving), tmp_path / "net.onnx")
    (tmp_path / "half.toml").write_text(
        'version = 1\nname = "half"\nmodel = {family = "imported", file = "net.onnx"}\n[frontend]\n'
        f'hears = ["{hears}"]\nwindow = 32\nhop = 32\ntaper = "none"\ninput = "waveform"\noutput = "waveform"'
    )
    process = server.ossicle("listen", tmp_path / "half.toml", *LISTEN[2:])
    eventually(lambda: process.poll() is not None or process.stderr.readline().startswith("Listening"))
    assert process.poll() is None
    signals = noisy(RATE)[::-1]
    server.play(np.tile(signals, 30))
    ears = server.overhear()
    eventually(lambda: likeness(ears(), signals[channel]) > 0.98)


def test_a_stall_is_counted_with_no_terminal(server):
    process = server.ossicle(*LISTEN, "--json", stdin=subprocess.PIPE)
    eventually(lambda: process.stderr.readline().startswith("Listening"))
    server.play(tone(0.1, 60))
    ears = server.overhear()
    eventually(lambda: ears().any())
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: not ears()[-3 * RATE // 2 :].any())
    process.send_signal(signal.SIGCONT)
    eventually(lambda: ears()[-RATE // 10 :].any())
    output, errors = process.communicate("q", PATIENCE_SECONDS)
    assert process.returncode == 0 and "ALSA" not in errors
    assert json.loads(output)["dropouts"] > 0
    assert np.abs(ears()).max() <= 0.21


def test_a_card_that_goes_away_is_a_failed_tool(server):
    terminal = Terminal(server, *LISTEN)
    terminal.expect("AFTER")
    server.process.kill()
    assert terminal.finish() == 3
    assert "was it unplugged?" in terminal.text


def test_feedback_from_loudspeakers_stops_it(server):
    terminal = Terminal(server, "listen", MODEL, "--sound-card", "speakers", "--buffer", 100)
    terminal.expect("AFTER")
    terminal.press(" ")
    server.start("pactl", "set-source-volume", "sensors.monitor", "200%").wait()
    server.play(tone(0.01, 60))
    assert terminal.finish() == 1
    assert "use headphones" in terminal.text


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--sound-card", "usb"], "no free sound card input named 'usb'; there are: "),
        (["--headphones", "a"], "several sound cards match 'a'"),
    ],
)
def test_a_wrong_name_lists_the_cards(server, option, message):
    process = server.ossicle("listen", MODEL, *option)
    error = process.communicate()[1]
    assert process.returncode == 2
    assert message in error and "headset" in error
