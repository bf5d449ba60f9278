"""Find the delay and the clock drift between a microphone and another track of the same take.

Both are whitened, so that only their phases count. A few stretches are each correlated over every delay
and drift, and a line is fitted through the lags that stand out. Weak evidence never moves a track.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ossicle.audio.files import Samples
from ossicle.audio.sketch import FRAME, RATE, VOICE_BAND, Sketch, spectra
from ossicle.audio.tracks import IN_STEP, Skew

# A little beyond the promised 1 s and 1,000 ppm.
_LONGEST_DELAY = 1.05
_LARGEST_DRIFT = 1.1e-3
# Sound reaches a sensor by another path. Real pairs in step are up to 1.1 ms apart.
_NATURAL_LAG = 1.5e-3
# Over the correlation's RMS. Unrelated takes reach 4.
_CLEAR = 5.0
# How much better than no correction, or than no drift, a finding must be.
_BETTER = 1.25
# Loud harmonics are the likeliest to be heard through the microphone's noise.
_EMPHASIS = 0.3
_THINNING = 8
_LOW_RATE = RATE // _THINNING
_WINDOW = _LOW_RATE // 2
_FINER = 4

Phases = NDArray[np.complex64]


@dataclass(frozen=True)
class Alignment:
    timing: Skew = IN_STEP
    strength: float = 0.0  # 0 if the tracks share no sound.
    jumps: bool = False  # Part of the take has another lag, as when a recorder drops samples.


@dataclass(frozen=True)
class _Finding:
    seconds: float
    lag: float
    drift: float
    strength: float
    unmoved: float  # The strength with no correction.


def align(microphone: Sketch, other: Sketch) -> Alignment:
    stretches = other.busiest(samples=microphone.samples + round(_LONGEST_DELAY * RATE))
    findings = [_search(microphone, other, stretch) for stretch in stretches]
    clear = [finding for finding in findings if finding and finding.strength >= _CLEAR]
    if not clear:
        return Alignment()
    alone = [Skew(each.lag - each.drift * each.seconds, each.drift) for each in clear]
    lines = [_line(list(two)) for two in itertools.combinations(clear, 2)]
    groups = (
        [each for each in clear if abs(line.lag(each.seconds) - each.lag) <= _NATURAL_LAG]
        for line in alone + lines
        if abs(line.drift) <= _LARGEST_DRIFT * 1.1
    )
    agreed = max(groups, key=_strength)
    jumps = _strength(agreed) < 0.9 * _strength(clear)
    timing = _line(agreed) if len(agreed) > 1 else alone[clear.index(agreed[0])]
    duration = microphone.samples / RATE
    if abs(timing.drift) * duration < _NATURAL_LAG / 2:
        timing = Skew(timing.lag(float(np.mean([each.seconds for each in agreed]))))
    # A slow sensor's lag cannot be told more finely than a few of its samples.
    leeway = max(_NATURAL_LAG, 5 / other.info.rate)
    natural = max(abs(timing.delay), abs(timing.lag(duration))) <= leeway
    if natural or _strength(agreed) < _BETTER * np.linalg.norm([each.unmoved for each in clear]):
        timing = IN_STEP
    return Alignment(timing, _strength(agreed), jumps)


def _strength(findings: list[_Finding]) -> float:
    return float(np.linalg.norm([each.strength for each in findings]))


def _line(findings: list[_Finding]) -> Skew:
    seconds, lags, weights = np.array([(each.seconds, each.lag, each.strength) for each in findings]).T
    drift, delay = np.polyfit(seconds, lags, 1, w=weights)
    return Skew(float(delay), float(drift))


def _search(microphone: Sketch, other: Sketch, stretch: range) -> _Finding | None:
    """The lag and drift at which this stretch of `other` agrees best with the microphone."""
    reach = round((_LONGEST_DELAY + _LARGEST_DRIFT * stretch.stop / RATE) * _LOW_RATE)
    windows = -(-len(stretch) // (_WINDOW * _THINNING))
    start, stop, margin = stretch.start, stretch.start + windows * _WINDOW * _THINNING, reach * _THINNING
    sought = _phases(other.read(start, stretch.stop), stop - start, only_events=True)
    heard = _phases(microphone.read(start - margin, stop + margin), stop - start + 2 * margin)
    if not sought.any() or not heard.any():
        return None
    size = fft.next_fast_len(_WINDOW + 2 * reach)
    around = np.lib.stride_tricks.sliding_window_view(heard, _WINDOW + 2 * reach)[::_WINDOW]
    cross = fft.fft(around, size) * fft.fft(sought.reshape(windows, _WINDOW), size).conj()

    # Lags are told at the middle of the sound, where an error in the drift moves them least.
    middle = float(np.average(np.arange(len(sought)), weights=np.abs(sought) ** 2))
    seconds = start / RATE + middle / _LOW_RATE
    lags = (reach - np.arange(2 * reach * _FINER + 1) / _FINER) / _LOW_RATE
    drifts = np.linspace(-_LARGEST_DRIFT, _LARGEST_DRIFT, 2 * windows + 1)
    cycles = np.arange(size, dtype=np.float32) / size
    peaks = []
    for drift in drifts.tolist():
        # Horner's rule sums the windows, each moved back by what the drift has added to its lag.
        step = _turn(-cycles * drift * _WINDOW)
        total = np.zeros(size, np.complex64)
        for window in cross[::-1]:
            total *= step
            total += window
        total *= _turn(cycles * drift * (middle - _WINDOW / 2))
        agreement = np.abs(fft.ifft(total, size * _FINER)[: len(lags)])
        # With this drift, only some lags mean a delay within the limit at the start.
        possible = np.abs(lags - drift * seconds) <= _LONGEST_DELAY + (drifts[1] - drifts[0]) * seconds
        best = int((agreement * possible).argmax())
        peaks.append((float(agreement[best]), float(lags[best]), float(drift)))
        if len(peaks) == windows + 1:
            unmoved = float(agreement[np.abs(lags) <= _NATURAL_LAG].max())
            noise = float(np.sqrt(np.mean(agreement**2) / _overlap(heard, sought))) + 1e-30
    (height, lag, drift), steady = max(peaks), peaks[windows]
    if height < _BETTER * steady[0] and abs(lag - steady[1]) <= _NATURAL_LAG:
        height, lag, drift = steady[0], steady[1], 0.0
    return _Finding(seconds - lag, lag, drift, height / noise, unmoved / noise)


def _overlap(heard: Phases, sought: Phases) -> float:
    """How much of the two meets at the average lag, against the best. A short clip misses most lags."""
    size = fft.next_fast_len(len(heard), real=True)
    first, second = (fft.rfft(np.abs(phases) ** 2, size) for phases in (heard, sought))
    meeting = fft.irfft(first * second.conj(), size)[: len(heard) - len(sought) + 1]
    return float(max(meeting.mean(), 1e-9) / max(meeting.max(), 1e-9))


def _turn(cycles: Samples) -> Phases:
    angle = np.float32(2 * np.pi) * cycles
    return np.asarray(np.cos(angle) + np.complex64(1j) * np.sin(angle))


def _phases(signal: Samples, samples: int, only_events: bool = False) -> Phases:
    """The voice band with its level taken out, as a complex signal at the low rate."""
    hop, bins = FRAME // 2, FRAME // _THINNING
    spectrum = spectra(np.pad(signal, (hop, samples - len(signal) + FRAME)))[:, :bins] * VOICE_BAND[:bins]
    size = np.abs(spectrum) + np.float32(1e-12)
    weight = 1 / size
    if only_events:  # Hiss and hum say nothing about the lag.
        floor = np.quantile(size[: len(signal) // hop + 1], 0.2, axis=0)
        weight *= np.maximum(1 - (3 * floor / size) ** 2, 0) * (size / size.max()) ** _EMPHASIS
    halves = fft.ifft(spectrum * weight).reshape(-1, 2, bins // 2)
    return np.asarray((halves[1:, 0] + halves[:-1, 1]).ravel()[: samples // _THINNING], np.complex64)
