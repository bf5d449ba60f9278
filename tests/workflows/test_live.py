"""`deploy --live` with real models, from the emulated board's input pins to its output pins."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import scipy.signal
import soundfile

from ossicle.api import Report
from ossicle.audio.recording import DEMO, DEMO_BODY, DEMO_MIC
from ossicle.device.emulator import EmulatedBoard
from ossicle.device.live_bench import WiredBench
from ossicle.device.site import EMULATED
from ossicle.device.wiring import load_wiring
from ossicle.reporting.report import LiveRun
from ossicle.support.paths import FIRMWARE
from ossicle.workflows.build import Build
from ossicle.workflows.live import LiveBuild
from ossicle.workflows.loading import open_model
from ossicle.workflows.spec import ModelSpec


@pytest.fixture
def clip(tmp_path):
    for name, path in (("body", DEMO_BODY), ("mic", DEMO_MIC)):
        soundfile.write(tmp_path / f"{name}.wav", soundfile.read(path)[0][5000:11001], 16000)
    return ["--body", tmp_path / "body.wav", "--mic", tmp_path / "mic.wav"]


@pytest.fixture
def deploy(ossicle, clip, tmp_path):
    def run(model, *options):
        out = tmp_path / "out"
        code, _, errors = ossicle("deploy", model, "--live", "--no-tflite", "--out", out, *clip, *options)
        assert code == 0, errors
        return Report.load(out / "report.json"), soundfile.read(out / "enhanced.wav")[0]

    return run


@pytest.fixture
def offline(ossicle, clip, tmp_path):
    def run(model):
        assert (
            ossicle("enhance", model, "--engine", "firmware", *clip, "-o", tmp_path / "offline.wav")[0] == 0
        )
        return soundfile.read(tmp_path / "offline.wav")[0]

    return run


@pytest.fixture
def microphone_model(tmp_path):
    """An imported network that hears no sensor, on the shortest hop that runs live."""
    network = "net (float[1,33] level) => (float[1,33] mask) { mask = Sigmoid(level) }"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {network}')
    onnx.save(model, tmp_path / "net.onnx")
    (tmp_path / "mine.toml").write_text(
        'version = 1\nname = "mine"\nmodel = { family = "imported", file = "net.onnx" }\n'
        'frontend = { window = 64, hop = 32, input = "magnitude", output = "mask" }'
    )
    return tmp_path / "mine.toml"


@pytest.mark.parametrize("model", ["duet-tiny", "launet-v2", "phoncon-lstm", None])
def test_live_output_is_the_firmware_engines(deploy, offline, microphone_model, model):
    model = model or microphone_model
    report, played = deploy(model)
    assert played.any()
    assert np.array_equal(played, offline(model))
    assert 0 <= report.live.latency_ms - report.latency_ms < 1
    assert report.live.late_hops == 0
    assert report.worst_hop_load < report.live.load < report.worst_hop_load + 0.02
    assert report.stack_bytes < report.stack_reserved_bytes - 512


@pytest.mark.parametrize(
    ("model", "wiring"), [("duet-tiny", "tdm"), ("duet-tiny", "taps"), ("phoncon-lstm", "taps")]
)
def test_other_wirings_add_under_4_ms_and_sound_the_same(deploy, offline, model, wiring):
    report, played = deploy(model, "--wiring", wiring)
    expected = offline(model)
    assert 0 < report.live.latency_ms - report.latency_ms < 4
    # So the latency, which is measured on the raw path, is that of the enhanced sound too.
    assert abs(scipy.signal.correlate(played, expected).argmax() + 1 - len(expected)) <= 1
    assert np.corrcoef(played, expected)[0, 1] > 0.9


def test_the_wearer_is_heard_at_once_when_the_accelerometer_is_unplugged(tmp_path):
    live = LiveBuild.of(Build(open_model(ModelSpec("duet-tiny"))), load_wiring("taps"))
    body, mic = DEMO.read(8000, live.layout.hears)
    wired = WiredBench(EMULATED.target, live.layout, [body + 0.25, mic])
    with EMULATED.connect(live.firmware(tmp_path), wired.bench):
        wired.bench.unplug(wired.sensor, wired.since_power_on(0.5), 0.7)
        wired.run_to(1.6)
    played = wired.played()
    assert np.std(played[9600:19200]) > 0.25 * np.std(mic[4800:9600])
    assert np.abs(played).max() < 2 * max(np.abs(mic).max(), np.abs(body).max())


def test_a_board_that_another_tool_flashed(deploy, ossicle, tmp_path, monkeypatch):
    built, _ = deploy("duet-tiny")
    live = LiveBuild.of(Build(open_model(ModelSpec("duet-tiny"))), load_wiring())
    wired = WiredBench(EMULATED.target, live.layout, DEMO.read(8000, live.layout.hears))
    monkeypatch.setattr("ossicle.device.probe.attached_probes", list)
    monkeypatch.setattr("ossicle.workflows.live.sleep", lambda _: wired.run_to(1))
    with EmulatedBoard(tmp_path / "out" / "firmware.elf", bench=wired.bench) as board:
        report, _ = deploy("duet-tiny", "--port", board.port)
        code, _, errors = ossicle("profile", "--attach", "--port", board.port)
    assert report.build_hash == built.build_hash
    assert report.live.hops > built.live.hops
    assert (code, "runs live" in errors) == (2, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--wiring", "taps"], "goes with --live"),
        (["--live", "--core", "cortex-m33"], "no board"),
        (["--live", "--wiring", "nothing.toml"], "unknown wiring"),
    ],
)
def test_what_cannot_run_live_is_refused(ossicle, tmp_path, options, cause):
    code, _, errors = ossicle("deploy", "duet-tiny", "--out", tmp_path, *options)
    assert (code, cause in errors) == (2, True)


@pytest.mark.parametrize(
    ("changes", "options", "broken"),
    [
        ({}, ["--latency", "83ms", "--load", "30%", "--late-hops", 0], []),
        ({}, ["--latency", "81ms"], ["live latency"]),
        ({}, ["--load", "20%"], ["live load"]),
        ({"late_hops": 1}, [], ["late hops"]),
        ({"late_hops": 1}, ["--late-hops", 1], []),
        ({"overruns": 1}, [], ["live audio"]),
        ({"hops": 0}, [], ["live audio"]),
    ],
)
def test_budgets_gate_the_live_figures(ossicle, report, saved, changes, options, broken):
    counts = {"hops": 100, "late_hops": 0, "overruns": 0, "clock_stops": 0} | changes
    live = LiveRun(
        measured_on="board", wiring="i2s", bus_rate=8000, latency_ms=82, load=0.25, mean_load=0.1, **counts
    )
    code, printed, _ = ossicle("budget", saved(report, live=live), "--json", *options)
    assert [limit["name"] for limit in json.loads(printed)["limits"] if not limit["passed"]] == broken
    assert code == bool(broken)


def test_late_hops_of_a_report_that_never_ran_live_are_refused(ossicle, report, saved):
    assert ossicle("budget", saved(report), "--late-hops", 0)[0] == 2


def test_the_soak_script():
    script = FIRMWARE.parent / "scripts" / "soak_live.py"
    command = [
        sys.executable,
        script,
        "duet-tiny",
        "--minutes",
        "0.01",
        "--wiring",
        "taps",
        "--clock-error",
        "0.02",
    ]
    assert " 0 late" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
