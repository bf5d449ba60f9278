"""`record` and `doctor` on the emulated board, and the page that leads through them to live firmware."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sound_server import eventually

from ossicle.audio.corpora.sources import open_source
from ossicle.audio.files import from_pcm, read_audio, to_pcm, write_audio
from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO_BODY, DEMO_CLEAN, Recording
from ossicle.device import doctor
from ossicle.device.boards import load_board
from ossicle.device.checklist import UNTRIED, PowerOnStep
from ossicle.device.emulator import EmulatedBoard
from ossicle.device.live_bench import WiredBench
from ossicle.device.live_layout import LiveLayout
from ossicle.device.site import EMULATED
from ossicle.device.wiring import load_wiring
from ossicle.workflows.power_on import check_board

PAGE = (Path(__file__).parents[2] / "docs" / "wearable.md").read_text(encoding="utf-8")
RATE = 16000
RECORD = ["record", "--out", "data", "--speaker", "Ana", "--emulate", "--json"]
FILES = ["--mic", "mic.wav", "--body", "body.wav"]


@pytest.fixture(autouse=True)
def speech(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(doctor, "_hardware", lambda *_: [])
    signals = to_pcm(np.stack([read_audio(DEMO_CLEAN, RATE), read_audio(DEMO_BODY, RATE) / 2]))
    for name, signal in zip(("mic.wav", "body.wav"), signals, strict=True):
        write_audio(Path(name), signal, RATE)
    return signals


@pytest.fixture
def mishap(monkeypatch):
    """Takes what to do to each bench before its board starts."""

    def arrange(spoil):
        wire = WiredBench.__init__

        def wire_and_spoil(self, *arguments):
            wire(self, *arguments)
            spoil(self.bench)

        monkeypatch.setattr(WiredBench, "__init__", wire_and_spoil)

    return arrange


def stored(take):
    return np.stack([soundfile.read(take[role], dtype="int16")[0] for role in ("mic", "body")])


def test_the_page_from_wires_to_live_firmware(ossicle):
    Path("noise").mkdir()
    write_audio(Path("noise/street.wav"), np.random.default_rng(0).normal(0, 0.05, 5 * RATE), RATE)
    quicker = {"train": " --steps 2 --batch 2", "evaluate": " --metric stoi", "deploy": " --no-tflite"}
    printed = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        command = line.split()[1]
        line = line.replace("--board nucleo-h753zi", "--emulate") + quicker.get(command, "")
        code, printed[command], errors = ossicle(*shlex.split(line)[1:])
        assert code == 0, f"{line}\n{printed[command]}{errors}"
    assert list(printed) == ["doctor", "record", "train", "evaluate", "deploy"]
    assert re.findall(r"^ok +(\d)\.", printed["doctor"], re.MULTILINE) == list("34567")
    assert [entry.speaker for entry in open_source("recordings", "train").listed] == ["first", "second"]
    report = Path(re.findall(r"`(build/.*?)`", PAGE)[0], "report.json")
    assert json.loads(report.read_text())["live"]["late_hops"] == 0


def test_the_page_and_a_bare_board_option_give_one_checklist(ossicle):
    code, printed, _ = ossicle("doctor", "--board")
    assert code == 0 and UNTRIED in printed and "PE6" in printed
    steps = re.findall(r"^todo  (.*)", printed, re.MULTILINE)
    assert [f"{step}." for step in steps] == re.findall(r"^\d\. .*", PAGE, re.MULTILINE)
    assert len(json.loads(ossicle("doctor", "--board", "--json")[1])["checklist"]) == len(steps)


def test_takes_are_the_sensors_very_samples(ossicle, speech):
    code, printed, _ = ossicle(*RECORD, *FILES, "--seconds", 1.6, "--takes", 2, "--sentences", "built-in")
    takes = json.loads(printed)["takes"]
    assert code == 0
    np.testing.assert_array_equal(np.hstack([*map(stored, takes)]), speech[:, : round(3.2 * RATE)])
    assert [entry.text for entry in open_source("data", "train").listed] == [take["text"] for take in takes]
    assert len({take["text"] for take in takes}) == 2


@pytest.mark.parametrize("fault", ["stall_dma", "stop_clock", "stall_core"])
def test_a_loss_on_the_board_ends_the_take_and_keeps_it_out(ossicle, speech, mishap, fault):
    mishap(lambda bench: getattr(bench, fault)(1.5, 0.04))
    code, printed, _ = ossicle(*RECORD, *FILES)
    (take,) = json.loads(printed)["takes"]
    assert (code, take["kept"], list(Path("data/Ana").iterdir())) == (1, False, [])
    assert "samples were lost" in take["problems"][0]
    np.testing.assert_array_equal(heard := stored(take), speech[:, : heard.shape[1]])


def test_a_pulled_cable_keeps_the_finished_takes(speech, tmp_path):
    board, layout = load_board(), LiveLayout(load_wiring(), RATE, 240, Hears.BOTH)
    bench = WiredBench(board, layout, list(from_pcm(np.tile(speech[::-1], 20)))).bench
    with EmulatedBoard(layout.build(board, tmp_path).kept_elf, target=board, bench=bench) as emulated:
        arguments = [*RECORD[:5], "--port", emulated.port, "--seconds", "2", "--takes", "99", "--json"]
        process = subprocess.Popen([sys.executable, "-m", "ossicle", *arguments], stdout=subprocess.PIPE)
        eventually(lambda: Path("data/Ana/0001").exists() or process.poll())
    kept = [take for take in json.loads(process.communicate()[0])["takes"] if take["kept"]]
    assert process.returncode == 3
    assert [entry.name for entry in open_source("data", "train").listed] == [take["id"] for take in kept]
    assert {stored(take).shape for take in kept} == {(2, 2 * RATE)}


@pytest.mark.parametrize(
    ("wiring", "spoil", "step", "words"),
    [
        ("i2s", lambda bench: bench.stop_clock(0, 60), PowerOnStep.CLOCK, "does not run"),
        ("i2s", lambda bench: bench.unplug_slot(0, 0, 60), PowerOnStep.SENSORS, "microphone sends nothing"),
        ("taps", lambda bench: bench.unplug(bench.sensor, 0, 60), PowerOnStep.SENSORS, "does not answer"),
        ("i2s", lambda bench: bench.unplug_slot(0, 1, 1), PowerOnStep.SPEECH, "microphone cuts out"),
        ("i2s", None, PowerOnStep.SPEECH, "swapped"),
        ("i2s", lambda bench: bench.stall_dma(1, 0.005), PowerOnStep.STREAM, "overruns: 1"),
    ],
)
def test_the_checklist_fails_at_the_step_that_is_wrong(mishap, wiring, spoil, step, words):
    mishap(spoil or (lambda bench: None))
    files = [Path("body.wav"), Path("mic.wav")][:: 1 if spoil else -1]
    results = check_board(EMULATED, load_wiring(wiring), lambda *_: None, Recording(*files, trust_pairs=True))
    assert [each for each, result in results.items() if result.verdict == "failed"] == [step]
    assert words in results[step].detail


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (FILES, "add --emulate"),
        (["--emulate", "--sound-card", "usb"], "are for a sound card"),
        (["--wiring", "taps"], "goes with --board"),
        (["--emulate", "--body", "body.wav"], "--mic"),
        (["--emulate", "--sentences", "missing.txt"], "missing.txt"),
    ],
)
def test_a_muddled_source_is_refused_and_leaves_nothing(ossicle, arguments, words):
    code, _, errors = ossicle(*RECORD[:5], *arguments)
    assert (code, Path("data").exists()) == (2, False)
    assert words in errors
