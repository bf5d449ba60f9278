"""The steps of the first-power-on checklist that firmware can check."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ossicle.audio.corpora.recorded import SpeakerFolder
from ossicle.audio.files import read_audio
from ossicle.audio.levels import PeakMeter
from ossicle.audio.recording import Recording
from ossicle.audio.take_checks import NAMES
from ossicle.device.checklist import PowerOnStep, StepResult
from ossicle.device.live_link import LiveLink, LiveStatus
from ossicle.device.site import Site
from ossicle.device.wiring import SensorWiring
from ossicle.support.errors import ToolError
from ossicle.workflows.capture import CLEAN_DEMO, Capture, heard_by
from ossicle.workflows.live_recorder import open_recorder
from ossicle.workflows.record import Sitting, Take

_SPEAKING_SECONDS = 8
_RATE_TOLERANCE = 0.01
_COUNTING_SECONDS = 0.03  # By how much a count of hops and one of ticks may differ.
_STILL_PEAK = 1e-4


def check_board(
    site: Site,
    wiring: SensorWiring,
    while_speaking: Callable[[PeakMeter, float], None],
    recording: Recording = CLEAN_DEMO,
) -> dict[PowerOnStep, StepResult]:
    """Flashes the recorder and hears a take, telling of the seconds left. Steps not reached are left out."""
    results = {}
    try:
        with open_recorder(site, wiring, recording) as live:
            results[PowerOnStep.FIRMWARE] = StepResult("ok", f"build {live.link.info().build_hash}")
            for step, result in _check_audio(live, while_speaking):
                results[step] = result
    except ToolError as error:
        results[PowerOnStep.FIRMWARE] = StepResult("failed", str(error))
    return results


def _check_audio(
    live: LiveLink, while_speaking: Callable[[PeakMeter, float], None]
) -> Iterator[tuple[PowerOnStep, StepResult]]:
    statuses: list[LiveStatus] = []

    def show(seconds: float) -> bool:
        if not statuses:
            statuses.append(live.status())
        while_speaking(sitting.meter, _SPEAKING_SECONDS - seconds)
        return False

    with tempfile.TemporaryDirectory() as folder:
        capture = Capture(live.wiring_name, live.rate, heard_by(live))
        sitting = Sitting(capture, SpeakerFolder(Path(folder), "doctor"), trusted=False, keep_flagged=False)
        try:
            take = sitting.record(None, show, _SPEAKING_SECONDS)
        except ToolError as error:
            step = PowerOnStep.SENSORS if live.status().running else PowerOnStep.CLOCK
            yield step, StepResult("failed", str(error))
            return
        assert take is not None
        status = live.status()
        files = take.folder.mic, take.folder.body
        peaks = [float(np.ptp(read_audio(file, live.rate))) / 2 for file in files]
        if not status.overruns:  # Each restarts the bus.
            yield PowerOnStep.CLOCK, _clock(live, statuses[0], status)
        yield PowerOnStep.SENSORS, (sensors := _sensors(status, peaks))
        if sensors.verdict == "ok" and not take.ended_at_gap:
            yield PowerOnStep.SPEECH, _speech(take, peaks)
        yield PowerOnStep.STREAM, _stream(status, take)


def _clock(live: LiveLink, first: LiveStatus, last: LiveStatus) -> StepResult:
    """The core's own clock is the measure, so this finds a wrong divider and not a wrong crystal."""
    if not last.running or last.clock_stops:
        fix = "look for a short on the clock pins, or for a part that drives them itself"
        return StepResult("failed", f"clock stops: {last.clock_stops}", fix)
    seconds, samples = last.seconds - first.seconds, (last.hops - first.hops) * live.hop
    if abs(samples / live.rate - seconds) > _COUNTING_SECONDS + _RATE_TOLERANCE * seconds:
        return StepResult("failed", f"{samples} samples came in {seconds:.2f} s, not {live.rate} a second")
    return StepResult("ok", f"{live.rate} samples a second")


def _sensors(status: LiveStatus, peaks: list[float]) -> StepResult:
    """Digital silence in a pause is no fault. An input that cuts out in speech fails the next step."""
    problems = [
        f"{name} sends nothing"
        for name, state, peak in zip(NAMES, (status.mic, status.body), peaks, strict=True)
        if state and not state.connected and peak < _STILL_PEAK
    ]
    if status.sensor_hz and status.body and status.body.losses:
        problems.append("the accelerometer comes and goes")
    if problems:
        return StepResult("failed", "; ".join(problems), "check its power, its data wire and its slot")
    return StepResult(
        "ok", f"the accelerometer runs at {status.sensor_hz:.0f} Hz" if status.sensor_hz else ""
    )


def _speech(take: Take, peaks: list[float]) -> StepResult:
    if problems := take.verdict.unusable + take.verdict.flags:
        return StepResult("failed", "; ".join(problems), "a wiring file sets each input's slot and gain_db")
    levels = [
        f"{name} peaks at {20 * np.log10(peak):.0f} dBFS" for name, peak in zip(NAMES, peaks, strict=True)
    ]
    return StepResult("ok", "; ".join(levels + take.verdict.remarks))


def _stream(status: LiveStatus, take: Take) -> StepResult:
    counts = {"late hops": status.late_hops, "overruns": status.overruns, "resets": status.watchdog_resets}
    problems = [f"{name}: {count}" for name, count in counts.items() if count]
    problems += filter(None, [status.fault, *take.verdict.unusable * take.ended_at_gap])
    return StepResult("failed", "; ".join(problems)) if problems else StepResult("ok", f"{status.hops} hops")
