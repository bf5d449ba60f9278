"""What is wrong with a pair that was just recorded, told while it can still be repeated."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ossicle.audio import pairs
from ossicle.audio.files import read_frames
from ossicle.audio.levels import FULL_SCALE
from ossicle.audio.likeness import speech_and_floor_db
from ossicle.audio.sketch import FRAME, RATE, Sketch, sketched
from ossicle.support.errors import InputError

SHORTEST_SECONDS = 1
NAMES = ("the microphone", "the body sensor")
# A recording that was normalised touches full scale once or twice.
_CLIPPED_SAMPLES = 3
_FLAT_SAMPLES = 10
_BRIEF_CLIPPING = 2e-4  # Of the time.
_CLEAN_DB = 20
_VOICED_DB = 12
_STILL_DB = -80  # Of a frame's power: under a tenth of a 16-bit step.
_CONTACT_FRAMES = 9
# In 44 sound pairs, the sensor fades by 11 dB at most, and a swallow stands 4 dB over speech.
_FADED_DB = 16
_KNOCK_DB = 8


@dataclass
class Verdict:
    unusable: list[str] = field(default_factory=list)
    """Training would refuse it, or would learn from a false signal."""
    flags: list[str] = field(default_factory=list)
    """Better repeated, but whoever recorded it may know better."""
    remarks: list[str] = field(default_factory=list)


def judge(mic: Path, body: Path, trusted: bool = False) -> Verdict:
    verdict = Verdict()
    with sketched(mic) as (air,), sketched(body) as (sensor,):
        verdict.unusable += _silence(air, sensor)
    for name, file in zip(NAMES, (mic, body), strict=True):
        if clipped := _clipped_samples(file) / air.info.rate:
            brief = clipped < _BRIEF_CLIPPING * max(air.info.seconds, 10)
            line = f"{name} is clipping, for {1000 * clipped:.1f} ms in all; turn its gain down"
            (verdict.remarks if brief else verdict.flags).append(line)
    if verdict.unusable:
        return verdict
    try:
        pair = pairs.from_two_files(mic, body, pairs.PairOptions(trusted=trusted, clean=True))
    except InputError as error:
        verdict.unusable.append(str(error).replace(str(mic), NAMES[0]).replace(str(body), NAMES[1]))
        return verdict
    assert pair.body is not None
    if pair.flaw:
        verdict.unusable.append(pair.flaw.text.replace(str(mic), NAMES[0]).replace(str(body), NAMES[1]))
        return verdict
    timing = pair.body.timing
    if timing.delay or timing.drift:
        verdict.remarks.append(f"the body sensor {timing}; training corrects that, and firmware does not")
    speech_db, floor_db = speech_and_floor_db(air)
    levels = _in_step_db(air, sensor, timing.lag(air.info.seconds / 2))
    voiced = levels > np.array([[speech_db], [speech_and_floor_db(sensor)[0]]]) - _VOICED_DB
    if cuts := _cuts(levels, voiced):
        verdict.flags += cuts
    elif speech_db - floor_db < _CLEAN_DB:
        verdict.remarks.append(
            f"speech is only {speech_db - floor_db:.0f} dB over the microphone's background, "
            "which training takes as clean"
        )
    else:
        verdict.flags += _looseness(levels[0], levels[1], np.flatnonzero(voiced[0]))
    return verdict


def _clipped_samples(file: Path) -> int:
    """At full scale, or on a flat top below it, where an amplifier or a volume control came between."""
    lowest, highest = np.array([(block.min(), block.max()) for block in read_frames(file)]).T
    low, high = lowest.min(), highest.max()
    near = (high - low) * (1 - FULL_SCALE) / 2
    full = flat = 0
    for block in read_frames(file):
        full += int((np.abs(block) >= FULL_SCALE).sum())
        flat += int(((block >= high - near) | (block <= low + near)).sum())
    if full >= _CLIPPED_SAMPLES:
        return full
    # Faint sound has few values to choose from, and meets its extremes often.
    return flat if flat >= _FLAT_SAMPLES and high - low > 0.25 else 0


def _silence(air: Sketch, sensor: Sketch) -> list[str]:
    if air.is_steady and sensor.is_steady:
        return ["silence: neither input holds speech"]
    if air.is_steady:
        return ["the microphone holds only silence or steady noise; check its cable, power and gain"]
    if sensor.is_steady:
        return ["the body sensor holds only silence, hiss or hum; it is loose or unplugged"]
    return []


def _in_step_db(air: Sketch, sensor: Sketch, lag: float) -> NDArray[np.float64]:
    """[2, frames] of the voice band's level."""
    frames = round(lag * RATE / FRAME)
    powers = air.power[max(-frames, 0) :], sensor.power[max(frames, 0) :]
    shared = min(map(len, powers))
    return np.asarray(10 * np.log10(np.stack([power[:shared] for power in powers]) + 1e-12), np.float64)


def _cuts(levels: NDArray[np.float64], voiced: NDArray[np.bool_]) -> list[str]:
    """No live input is perfectly still while the other hears speech. One frame may be the edge of a word."""
    cut = (levels < _STILL_DB) & voiced[::-1]
    return [
        f"{name} cuts out at {frames.argmax() * FRAME / RATE:.1f} s; check its cable, and any noise gate"
        for name, frames in zip(NAMES, cut[:, :-1] & cut[:, 1:], strict=True)
        if frames.any()
    ]


def _looseness(air: NDArray[np.float64], sensor: NDArray[np.float64], voiced: NDArray[np.intp]) -> list[str]:
    """A sensor in firm contact follows the voice's level, and is still when the microphone is."""
    if len(voiced) < _CONTACT_FRAMES:
        return []
    found = []
    windows = np.lib.stride_tricks.sliding_window_view((sensor - air)[voiced], _CONTACT_FRAMES)
    contact = np.median(windows, axis=1)
    if (fall := np.quantile(contact, 0.9) - contact.min()) > _FADED_DB:
        when = voiced[contact.argmin() + _CONTACT_FRAMES // 2] * FRAME / RATE
        found.append(
            f"the body sensor seems loose: at {when:.1f} s it is {fall:.0f} dB down on the microphone"
        )
    knocks = np.flatnonzero(sensor > np.quantile(sensor[voiced], 0.9) + _KNOCK_DB)
    if len(knocks := np.setdiff1d(knocks, voiced)):
        when = knocks[0] * FRAME / RATE
        found.append(
            f"the body sensor seems loose: at {when:.1f} s it is knocked or rubbed, louder than speech"
        )
    return found
