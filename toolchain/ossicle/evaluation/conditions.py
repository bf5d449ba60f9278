"""Ways in which a device's inputs differ from the lab's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ossicle.audio.files import Samples, from_pcm, to_pcm
from ossicle.audio.hearing import Hears
from ossicle.evaluation.clips import ScoredClip, at_level

NORMAL = "normal"
_MAINS_HZ = 50
_SENSOR_SEED, _MIC_SEED = 1, 2
Change = Callable[[Samples, int], Samples]
"""From a signal and its rate, the signal as the device gets it."""


def _unchanged(signal: Samples, _rate: int) -> Samples:
    return signal


def _times(factor: float) -> Change:
    return lambda signal, _rate: signal * np.float32(factor)


def _gain(decibels: float) -> Change:
    return _times(10 ** (decibels / 20))


def _delayed(milliseconds: float) -> Change:
    def delay(signal: Samples, rate: int) -> Samples:
        shift = round(milliseconds * rate / 1000)
        return np.pad(signal, abs(shift))[abs(shift) - shift :][: len(signal)]

    return delay


def _clipped(signal: Samples, _rate: int) -> Samples:
    limit = np.abs(signal).max(initial=0) / 4
    return np.asarray(np.clip(signal, -limit, limit))


def _floor(samples: int, rate: int, seed: int, hiss_dbfs: float, hum_dbfs: float = -np.inf) -> Samples:
    """What an input with no sound really gives: white hiss, and mains hum with its harmonics."""
    hiss = np.random.default_rng(seed).standard_normal(samples, np.float32)
    period = 2 * np.pi * _MAINS_HZ * np.arange(rate) / rate
    hum = sum(np.sin(harmonic * period + harmonic) / harmonic for harmonic in range(1, 8))
    hum = np.resize(hum / np.std(hum) * 10 ** (hum_dbfs / 20), samples)
    return np.asarray(hiss * 10 ** (hiss_dbfs / 20) + hum, np.float32)


def _only_floor(seed: int, hiss_dbfs: float, hum_dbfs: float = -np.inf) -> Change:
    return lambda signal, rate: _floor(len(signal), rate, seed, hiss_dbfs, hum_dbfs)


def _after_silence(seed: int) -> Change:
    return lambda signal, rate: np.concatenate([_floor(20 * rate, rate, seed, -60, -66), signal])


@dataclass(frozen=True)
class Condition:
    """An input that a condition makes longer ends with the part that is scored."""

    body: Change = _unchanged
    mic: Change = _unchanged
    talker: bool = False
    dead: str | None = None  # This input holds no speech, so it gets no score of its own.
    needs_both: bool = False

    def applies_to(self, hears: Hears) -> bool:
        """Whether it changes anything that such a model hears, and leaves it some speech."""
        changed = hears.pick(self.body is not _unchanged, self.talker or self.mic is not _unchanged)
        return any(changed) and (hears.channels == 2 or not self.needs_both)


CONDITIONS = {
    NORMAL: Condition(),
    "quiet": Condition(_gain(-20), _gain(-20)),
    "loud": Condition(_gain(10), _gain(10)),
    "sensor-quiet": Condition(_gain(-12)),
    "sensor-loud": Condition(_gain(12)),
    "sensor-inverted": Condition(_times(-1)),
    "sensor-early": Condition(_delayed(-2), needs_both=True),
    "sensor-late": Condition(_delayed(2), needs_both=True),
    "talker": Condition(talker=True),
    "clipping": Condition(_clipped, _clipped),
    "long-silence": Condition(_after_silence(_SENSOR_SEED), _after_silence(_MIC_SEED)),
    "dead-sensor": Condition(_only_floor(_SENSOR_SEED, -70), dead="body", needs_both=True),
    "hissing-sensor": Condition(_only_floor(_SENSOR_SEED, -40), dead="body", needs_both=True),
    "humming-sensor": Condition(_only_floor(_SENSOR_SEED, -70, -40), dead="body", needs_both=True),
    "dead-microphone": Condition(mic=_only_floor(_MIC_SEED, -70, -70), dead="mic", needs_both=True),
}


def under_conditions(
    clips: Iterable[ScoredClip], names: Sequence[str], rate: int
) -> Iterator[tuple[str, ScoredClip]]:
    previous: ScoredClip | None = None
    stranger: ScoredClip | None = None
    for clip in clips:
        if previous and previous.speaker != clip.speaker:
            stranger = previous
        talker = (stranger or previous or clip).clean
        for name in names:
            yield name, clip if name == NORMAL else _changed(clip, CONDITIONS[name], talker, rate)
        previous = clip


def _changed(clip: ScoredClip, condition: Condition, talker: Samples, rate: int) -> ScoredClip:
    mic = clip.mic
    if condition.talker and mic is not None:
        # Starting halfway keeps the voices apart when the only speech to hand is the wearer's own.
        mic = mic + at_level(np.resize(np.roll(talker, len(talker) // 2), len(mic)), clip.clean, 0)

    def converted(signal: Samples | None, change: Change) -> Samples | None:
        """Through a 16-bit converter, which rounds what is quiet and saturates what is loud."""
        return None if signal is None else from_pcm(to_pcm(change(signal, rate)))

    body = converted(clip.body, condition.body)
    return replace(clip, body=body, mic=converted(mic, condition.mic), dead=condition.dead)
