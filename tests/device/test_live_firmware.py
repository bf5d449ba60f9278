"""The live firmware on the emulated board, round a stand-in model that plays the microphone."""

import functools
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage

from ossicle.audio.files import from_pcm, to_pcm
from ossicle.audio.hearing import Hears
from ossicle.device.emulator import EmulatedBoard
from ossicle.device.link import Link
from ossicle.device.live_bench import WiredBench, converted
from ossicle.device.live_layout import LiveLayout
from ossicle.device.live_link import LiveLink
from ossicle.device.ports import open_port
from ossicle.device.protocol import Patience, Session
from ossicle.device.wiring import SlotInput, load_wiring
from ossicle.support.errors import InputError, ToolError

RATE, HOP = 16000, 120
LAG = 2 * HOP + 6
CRASH, HANG, HANG_MASKED, DAWDLE = range(30001, 30005)
I2S, TDM, TAPS = map(load_wiring, ("i2s", "tdm", "taps"))
MODEL = {"model.h": (Path(__file__).parent / "wire_model" / "model.h").read_text()}


def noise(seconds, seed=0):
    """No stretch of it is like another, and it lies well inside the band."""
    slow = np.random.default_rng(seed).uniform(-0.1, 0.1, int(seconds * 4000)).astype(np.float32)
    return from_pcm(to_pcm(converted(slow, 4000, RATE)))


def error_db(found, expected):
    return 20 * np.log10(np.std(found - expected[: len(found)]) / np.std(expected) + 1e-9)


class Running(WiredBench):
    def attach(self):
        patience = Patience(instructions_run=lambda: self.chip.instructions)
        return LiveLink(Link(self.board, Session(self.port, patience)))

    def status(self):
        return self.attach().status()

    def is_lit(self, colour, at):
        levels = self.bench.levels(self.board.pins[f"{colour}_led"])
        return [False, *(high for time, high in levels if time <= self.since_power_on(at))][-1]


@pytest.fixture(scope="module")
def powered(board, tmp_path_factory):
    @functools.cache
    def elf(layout, recorder):
        return layout.build(board, tmp_path_factory.mktemp("live"), None if recorder else MODEL).elf

    @contextmanager
    def power(body, mic, wiring=I2S, clock_error=0, recorder=False, **specimen):
        layout = LiveLayout(wiring, RATE, HOP * (1 + recorder), Hears.BOTH)
        run = Running(board, layout, [body, mic], clock_error)
        with (
            EmulatedBoard(elf(layout, recorder), bench=run.bench, **specimen) as chip,
            open_port(chip.port, board.baud) as port,
        ):
            run.board, run.chip, run.port = board, chip, port
            yield run

    return power


@pytest.mark.parametrize("specimen", [{}, {"revision": "Y", "external_clock": False}], ids=str)
def test_it_runs_from_power_on_with_no_host_and_sleeps(powered, specimen):
    mic = noise(0.7)
    with powered(noise(0.7, 1), mic, **specimen) as run:
        run.run_to(0.8)
        status = run.status()
    assert np.array_equal(run.played()[LAG:][: len(mic)], mic)
    assert not run.played()[:LAG].any()
    assert (status.late_hops, status.overruns, status.clock_stops, status.watchdog_resets) == (0, 0, 0, 0)
    assert 0 < status.load <= status.worst_load < 0.02
    assert run.bench.asleep_seconds > 0.95 * (run.bench.seconds - run.source.started)
    assert {run.is_lit("green", at) for at in (0, 0.5)} == {False, True}
    assert not run.is_lit("red", 0.6) and not run.is_lit("yellow", 0.6)


def test_a_microphones_waking_thump_is_not_heard(powered):
    with powered(noise(0.1), noise(0.1)) as run:
        run.run_to(0)
    assert run.since_power_on(0) - run.source.started >= 0.25


def test_a_busy_port_changes_no_sample(powered):
    mic = noise(0.4)
    with powered(noise(0.4, 1), mic) as run:
        live = run.attach()
        while run.bench.seconds < run.since_power_on(0.45):
            live.link.manifest()
            status = live.status()
        with pytest.raises(InputError, match="runs live"):
            live.link.process(to_pcm(mic[:HOP]))
    assert np.array_equal(run.played()[LAG:][: len(mic)], mic)
    assert status.late_hops == live.link.resends == run.chip.overruns == 0


@pytest.mark.parametrize(
    "wiring",
    [
        TDM,
        replace(TDM, rate=16000, slots=16, slot_bits=16, mic=SlotInput(15), body=SlotInput(3)),
        replace(I2S, rate=48000, slot_bits=16, mic=SlotInput(1), body=SlotInput(0)),
        replace(I2S, mic=SlotInput(0, 18, gain_db=12), body=SlotInput(1, 32, -6), output_gain_db=-3),
    ],
)
def test_slots_depths_rates_and_gains(powered, wiring):
    body, mic = noise(0.3, 1), noise(0.3)
    with powered(body, mic, wiring) as run:
        blocks = run.attach().blocks()
        heard = np.concatenate([next(blocks).body for _ in range(20)])
        run.run_to(0.3)
    factor = (wiring.rate or RATE) // RATE
    down, up = (9, 10) if factor > 1 else (0, 0)
    assert error_db(from_pcm(heard[down:]), body * 10 ** (wiring.body.gain_db / 20)) < -40
    expected = converted(mic, RATE, factor * RATE) * 10 ** ((wiring.mic.gain_db + wiring.output_gain_db) / 20)
    # With gain, the offset is removed first, which turns the lowest frequencies.
    assert error_db(run.played()[(2 * HOP + down + up) * factor + 6 :], expected) < (
        -18 if wiring.mic.gain_db else -40
    )


def test_clipping_is_counted_and_saturates(powered):
    mic = 0.2 * np.sin(np.arange(3200, dtype=np.float32) / 4)
    with powered(noise(0.2), mic, replace(I2S, mic=SlotInput(0, 24, gain_db=20))) as run:
        run.run_to(0.25)
        status = run.status()
    assert (status.body.clipped, status.mic.clipped) == (0, pytest.approx(len(mic) * 2 / 3, rel=0.05))
    assert np.abs(np.diff(run.played()[:3000])).max() < 0.6


def test_the_button_counts_presses_and_not_bounces(powered):
    with powered(noise(1), noise(1)) as run:
        button = run.board.pins["button"]
        for at, seconds in [(0.1, 0.002), (0.2, 0.003), (0.205, 0.1), (0.31, 0.02)]:
            run.bench.drive(button, run.since_power_on(at), seconds)
        run.run_to(0.5)
        assert (run.status().raw, run.status().button_presses) == (True, 1)
        run.bench.drive(button, run.since_power_on(0.6), 0.05)
        run.run_to(0.7)
        assert not run.status().raw


def assert_recovers_with_no_burst_or_echo(run, mic, end):
    """Each sample is the right one, or on its way to silence from a right one. The last are all right."""
    played = run.played()[: int(end * RATE)]
    lags = range(LAG - 2, LAG + 3)
    lag = min(lags, key=lambda lag: error_db(played[-800:], mic[len(played) - 800 - lag :][:800]))
    assert np.array_equal(played[-800:], mic[len(played) - 800 - lag :][:800])
    due = np.pad(mic, (LAG, 0))[: len(played)]
    late = np.pad(mic, (lag, 0))[: len(played)]
    wrong = np.abs(played) > np.maximum(np.abs(due), np.abs(late))
    gaps = scipy.ndimage.minimum_filter1d(played == 0, HOP // 2)
    assert gaps.any()
    assert wrong.sum() <= RATE // 500 * scipy.ndimage.label(gaps)[1]
    assert np.abs(played).max() <= np.abs(mic).max()


@pytest.mark.parametrize("wiring", [I2S, replace(TDM, rate=RATE)], ids=["i2s", "tdm"])
@pytest.mark.parametrize(
    ("fault", "seconds", "count"),
    [
        ("stall_dma", 0.002, "overruns"),
        ("stall_dma", 0.2, "overruns"),
        ("stop_clock", 0.005, "clock_stops"),
        ("stop_clock", 0.3, "clock_stops"),
        ("stall_core", 0.02, "overruns"),
        ("stall_core", 0.055, "overruns"),
    ],
)
def test_a_fault_of_the_bus_gives_silence_a_count_and_recovery(powered, wiring, fault, seconds, count):
    mic = noise(1)
    with powered(noise(1, 1), mic, wiring) as run:
        getattr(run.bench, fault)(run.since_power_on(0.1031), seconds)
        run.run_to(0.9)
        status = run.status()
    assert (getattr(status, count), status.running, status.watchdog_resets) == (1, True, 0)
    assert run.is_lit("yellow", 0.5)
    assert_recovers_with_no_burst_or_echo(run, mic, 0.9)


def test_a_lost_external_clock_gives_silence_and_a_restart_on_the_internal_one(powered):
    mic = noise(1.3)
    with powered(noise(1.3, 1), mic) as run:
        run.bench.stop_external_clock(run.since_power_on(0.1031), 10)
        run.run_to(1.3)
        live = run.attach()
        status, info = live.status(), live.link.info()
    assert (status.watchdog_resets, status.running, info.external_clock) == (1, True, False)
    assert_recovers_with_no_burst_or_echo(run, mic, 1.3)


def with_order(order, hops, seconds):
    body = to_pcm(noise(seconds, 1))
    body[HOP * np.array(hops)] = order
    return from_pcm(body)


def test_a_late_hop_is_silent_and_counted(powered):
    mic = noise(0.4)
    with powered(with_order(DAWDLE, [10, 30], 0.4), mic) as run:
        run.run_to(0.4)
        status = run.status()
    assert (status.late_hops, status.overruns) == (2, 0)
    assert run.is_lit("yellow", 0.2)
    assert_recovers_with_no_burst_or_echo(run, mic, 0.4)


def test_a_model_that_is_always_late_is_silent_and_leaves_the_port_alive(powered):
    with powered(with_order(DAWDLE, range(40), 0.4), noise(0.4)) as run:
        run.run_to(0.29)
        assert run.status().late_hops > 30
    assert not run.played()[: 38 * HOP].any()


@pytest.mark.parametrize(("order", "end"), [(CRASH, 0.7), (HANG_MASKED, 0.7), (HANG, 1.7)])
def test_the_watchdog_ends_a_crash_or_a_hang_before_the_ring_repeats(powered, order, end):
    mic = noise(end)
    with powered(with_order(order, [20], end), mic) as run:
        run.run_to(end)
        status = run.status()
    assert status.watchdog_resets == 1
    assert "undefined instruction" in status.fault if order == CRASH else status.fault is None
    assert_recovers_with_no_burst_or_echo(run, mic, end)


@pytest.mark.parametrize("clock_error", [0.02, -0.02, -0.075])
def test_the_accelerometer_is_recorded_in_step_with_the_microphone(powered, clock_error):
    sound = noise(1.5)
    gravity = 1 / TAPS.body.range_g
    with powered(sound + gravity, sound, TAPS, clock_error, recorder=True) as run:
        live = run.attach()
        blocks = live.blocks()
        body, mic, gaps = zip(*(next(blocks) for _ in range(90)), strict=True)
        assert live.status().sensor_hz == pytest.approx(8000 * (1 + clock_error), abs=2)
    assert not any(gaps)
    body, mic = (
        converted(from_pcm(np.concatenate(each))[RATE // 2 :], RATE, 200_000) for each in (body, mic)
    )
    # To within half a frame of the bus and half a sample of the sensor, and constant. What is left is
    # the filter that removes gravity.
    assert min(error_db(body[steps:-100], mic) for steps in range(20)) < -22


def test_an_unplugged_accelerometer_is_counted_shown_and_found_again(powered):
    with powered(noise(1.2, 1), noise(1.2), TAPS) as run:
        run.bench.unplug(run.sensor, run.since_power_on(0.2), 0.3)
        run.run_to(0.4)
        assert not run.status().body.connected
        run.run_to(0.8)
        live = run.attach()
        status, block = live.status(), next(live.blocks())
    assert (status.body.connected, status.body.losses, status.late_hops) == (True, 1, 0)
    assert [run.is_lit("red", at) for at in (0.1, 0.4, 0.8)] == [False, True, False]
    assert 0.8 < np.std(from_pcm(block.body)) / np.std(noise(1)) < 1.2


def test_an_unplugged_slot_is_counted_shown_and_found_again(powered):
    with powered(noise(1.2, 1), noise(1.2)) as run:
        run.bench.unplug_slot(I2S.mic.slot, run.since_power_on(0.1), 0.7)
        run.run_to(1)
        status = run.status()
    assert (status.mic.connected, status.mic.losses, status.body.losses) == (True, 1, 0)
    assert [run.is_lit("red", at) for at in (0.1, 0.7, 0.9)] == [False, True, False]
    assert not run.played()[int(0.12 * RATE) : int(0.8 * RATE)].any()


def test_the_recorder_loses_nothing_and_shows_each_gap(powered):
    body, mic = noise(0.6, 1), noise(0.6)
    with powered(body, mic, recorder=True) as run:
        blocks = run.attach().blocks()
        bodies, mics, gaps = zip(*(next(blocks) for _ in range(40)), strict=True)
        assert np.array_equal(np.concatenate(bodies), to_pcm(body))
        assert np.array_equal(np.concatenate(mics), to_pcm(mic))
        assert not any(gaps)
        run.bench.stall_dma(run.bench.seconds, 0.002)
        assert sum(next(blocks).after_gap for _ in range(5)) == 1
        run.bench.run(2.2)  # A host that looks away for longer than the chip can buffer.
        assert sum(next(blocks).after_gap for _ in range(140)) >= 1


def test_a_recorder_with_no_accelerometer_says_so(powered):
    with powered(noise(0.1), noise(0.1), TAPS, recorder=True) as run:
        run.bench.unplug(run.sensor, 0, 100)
        with pytest.raises(ToolError, match="accelerometer does not answer"):
            next(run.attach().blocks())
