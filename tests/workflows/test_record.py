import json
import signal
import subprocess

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate
from sound_server import PATIENCE_SECONDS, RATE, Terminal, eventually

from ossicle.audio.corpora.recorded import SpeakerFolder
from ossicle.audio.corpora.sources import open_source
from ossicle.audio.files import read_audio
from ossicle.audio.recording import DEMO_BODY, DEMO_CLEAN
from ossicle.workflows.capture import Capture, Heard
from ossicle.workflows.record import Sitting


@pytest.fixture(scope="module")
def speech():
    return np.stack([read_audio(DEMO_CLEAN, RATE), read_audio(DEMO_BODY, RATE) / 2])


@pytest.fixture
def record(tmp_path):
    return ["record", "--out", tmp_path / "data", "--speaker", "Ana", "--rate", RATE]


@pytest.fixture
def corpus(tmp_path):
    return lambda: open_source(str(tmp_path / "data"), "train").listed


def stored(mic, body):
    return np.stack([soundfile.read(file)[0] for file in (mic, body)])


def assert_is_a_stretch_of(take, looped):
    looped = np.tile(looped, 3)
    start = correlate(looped[1], take[1, : looped.shape[1] // 3], "valid").argmax()
    np.testing.assert_allclose(take, looped[:, start : start + take.shape[1]], atol=2**-22)


def test_takes_follow_on_exactly_and_a_gap_ends_one(tmp_path, speech, corpus):
    heard = np.tile(speech, 3)
    blocks = [Heard(heard[:, at : at + 7001], at == 42 * 7001) for at in range(0, heard.shape[1], 7001)]
    sitting = Sitting(Capture("", RATE, iter(blocks)), SpeakerFolder(tmp_path / "data", "a"), False, True)
    takes = [sitting.record(None, lambda _: False, 2.5) for _ in range(4)]
    assert [take.kept for take in takes] == [True, True, False, True]
    assert "samples were lost after 1.13 s" in takes[2].verdict.unusable[0]
    before = np.hstack([stored(take.folder.mic, take.folder.body) for take in takes[:3]])
    np.testing.assert_allclose(before, heard[:, : 42 * 7001], atol=2**-22)
    assert [entry.name for entry in corpus()] == ["a_0001", "a_0002", "a_0004"]


def test_two_scripts_at_once_get_the_cards_very_samples(server, speech, record, corpus, tmp_path):
    (tmp_path / "lines.txt").write_text("First.\nSecond.\n")
    server.play(np.tile(speech[::-1], 30))
    arguments = [*record, "--seconds", 3, "--body-channel", "left", "--json"]
    processes = [server.ossicle(*arguments, *more) for more in ([], ["--sentences", tmp_path / "lines.txt"])]
    takes = [json.loads(process.communicate()[0])["takes"][0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert {(entry.name, entry.speaker, entry.text) for entry in corpus()} == {
        (takes[0]["id"], "Ana", None),
        (takes[1]["id"], "Ana", "First."),
    }
    for entry in corpus():
        assert stored(entry.clean, entry.body).shape == (2, 3 * RATE)
        assert_is_a_stretch_of(stored(entry.clean, entry.body), speech)


def test_a_sitting_in_a_terminal(server, speech, record, corpus, tmp_path):
    (tmp_path / "lines.txt").write_text("One [red]thing[/].\nTwo.\nThree.\n")
    terminal = Terminal(server, *record, "--sentences", tmp_path / "lines.txt", columns=40)

    def take(sentence, outcome):
        terminal.expect(sentence)
        terminal.expect("Space: record")
        terminal.press(" ")
        terminal.expect("RECORDING 2.")
        terminal.press("\r")
        terminal.expect(outcome)

    take("One [red]thing[/].", "silence")
    playing = server.play(np.tile(speech * [[30], [1]], 30).clip(-1, 1))
    terminal.expect("CLIPPING")
    take("One [red]", "the microphone is clipping")
    assert corpus() == []
    terminal.press("k")
    terminal.expect("Two.")
    assert len(corpus()) == 1
    playing.kill()
    server.play(np.tile(speech, 30))
    terminal.press("r")
    terminal.expect("One [red]")
    terminal.press("s")
    terminal.expect("Two.")
    take("Two.", "Kept")
    terminal.expect("Three.")
    terminal.press(" ")
    terminal.expect("RECORDING")
    terminal.press("\x03")
    assert terminal.finish() == 130
    assert [(entry.name, entry.text) for entry in corpus()] == [("Ana_0003", "Two.")]


@pytest.mark.parametrize("mishap", ["kill", "unplug", "stall"])
def test_a_mishap_keeps_every_finished_take_and_no_other(server, speech, record, corpus, tmp_path, mishap):
    server.play(np.tile(speech, 30))
    process = server.ossicle(*record, stdin=subprocess.PIPE)

    def take_reaches(number, seconds):
        process.stdin.write("\n")
        process.stdin.flush()
        file = tmp_path / f"data/.set-aside/Ana/{number}/Ana_{number}_body.wav"
        eventually(lambda: file.exists() and file.stat().st_size > 3 * RATE * seconds)

    take_reaches("0001", 2)
    process.stdin.write("\n")
    take_reaches("0002", 0.5)
    if mishap == "stall":
        process.send_signal(signal.SIGSTOP)
        ears = server.overhear()
        eventually(lambda: len(ears()) > 2 * RATE)
        process.send_signal(signal.SIGCONT)
        eventually(lambda: "samples were lost" in process.stderr.readline())
    else:
        (process if mishap == "kill" else server.process).kill()
        process.wait(PATIENCE_SECONDS)
    process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == {"kill": -signal.SIGKILL, "unplug": 3, "stall": 0}[mishap]
    (entry,) = corpus()
    assert_is_a_stretch_of(stored(entry.clean, entry.body), speech)


def test_a_script_is_told_of_a_bad_take(server, record, corpus):
    process = server.ossicle(*record, "--seconds", 1)
    assert "silence" in process.communicate()[1]
    assert (process.returncode, corpus()) == (1, [])
    process = server.ossicle(*record)
    assert "give --seconds" in process.communicate()[1]
    assert process.returncode == 2
