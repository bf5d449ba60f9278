"""The sound on which a user's own network is calibrated: theirs, or else some made from the demo clip."""

from pathlib import Path

import numpy as np

from ossicle.audio.corpora.folders import audio_among, walk_files
from ossicle.audio.corpora.takes import gather
from ossicle.audio.files import Samples, read_audio
from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO, DEMO_CLEAN, Recording
from ossicle.support.errors import InputError
from ossicle.support.paths import is_present
from ossicle.support.sampling import evenly

# The usual level of speech in a telephone. With the quantiser's headroom, peaks can reach full scale.
_SPEECH_RMS = 10 ** (-26 / 20)
_MOST_RECORDINGS, _MOST_SECONDS = 8, 24
_QUIETEST_PEAK = 10 ** (-70 / 20)


def made_up_sound(rate: int, hears: Hears) -> Samples:
    """(channels, samples): silence, hiss over the whole band, then speech alone and in noise."""
    body, noisy = DEMO.read(rate, Hears.BOTH)
    hiss = np.random.default_rng(0).standard_normal((2, rate // 2), np.float32)
    parts = [hiss, np.stack([body, read_audio(DEMO_CLEAN, rate)]), np.stack([body, noisy])]
    levelled = [part * (_SPEECH_RMS / part.std(1, keepdims=True)) for part in parts]
    return np.stack(hears.pick(*np.hstack([np.zeros((2, rate // 4), np.float32), *levelled])))


def find_recordings(source: Path, hears: Hears) -> list[Recording]:
    """A file, or a few of those in a folder."""
    if not is_present(source):
        raise InputError(f"{source}: no such file or folder to calibrate on")
    if not source.is_dir():
        if source.suffix.lower() in (".npy", ".npz"):
            raise InputError(f"{source}: a recipe is calibrated on audio; give a recording, or a folder")
        return [Recording(source) if hears.body else Recording(None, source)]
    files = audio_among(list(walk_files(source)))
    takes, left = gather(files, source, None)
    recordings = []
    for take in takes:
        clean, body, noisy = take.chosen(None)
        if body or not hears.body:
            recordings.append(Recording(body, noisy or clean))
    recordings = recordings or [find_recordings(file, hears)[0] for file in left]
    if not recordings:
        raise InputError(f"{source}: holds no audio files to calibrate on")
    return evenly(recordings, _MOST_RECORDINGS)


def recorded_sound(recordings: list[Recording], rate: int, hears: Hears) -> Samples:
    """(channels, samples): from each recording, the stretch round its highest peak."""
    length, parts = _MOST_SECONDS * rate // len(recordings), []
    for recording in recordings:
        signals = np.stack(recording.read(rate, hears))
        peak = int(np.abs(signals[-1] - signals[-1].mean()).argmax()) if signals.size else 0
        start = max(min(peak - length // 2, signals.shape[1] - length), 0)
        parts.append(signals[:, start : start + length])
    sound = np.hstack(parts)
    if sound.shape[1] < rate or np.ptp(sound, axis=1).min() < 2 * _QUIETEST_PEAK:
        raise InputError(f"{recordings[0].files(hears)[0]}: calibration needs a second of sound or more")
    return sound
