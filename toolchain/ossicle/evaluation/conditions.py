"""Ways in which a device's inputs differ from the lab's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ossicle.audio.files import Samples, from_pcm, to_pcm
from ossicle.evaluation.clips import ScoredClip, at_level

NORMAL = "normal"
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


def _after_silence(signal: Samples, rate: int) -> Samples:
    return np.pad(signal, (20 * rate, 0))


@dataclass(frozen=True)
class Condition:
    """An input that a condition makes longer ends with the part that is scored."""

    body: Change = _unchanged
    mic: Change = _unchanged
    talker: bool = False
    needs_mic: bool = False  # It means nothing to a model that hears the sensor alone.


CONDITIONS = {
    NORMAL: Condition(),
    "quiet": Condition(_gain(-20), _gain(-20)),
    "loud": Condition(_gain(10), _gain(10)),
    "sensor-quiet": Condition(_gain(-12)),
    "sensor-loud": Condition(_gain(12)),
    "sensor-inverted": Condition(_times(-1)),
    "sensor-early": Condition(_delayed(-2), needs_mic=True),
    "sensor-late": Condition(_delayed(2), needs_mic=True),
    "talker": Condition(talker=True, needs_mic=True),
    "clipping": Condition(_clipped, _clipped),
    "long-silence": Condition(_after_silence, _after_silence),
    "dead-sensor": Condition(_times(0), needs_mic=True),
    "dead-microphone": Condition(mic=_times(0), needs_mic=True),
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

    return replace(clip, body=converted(clip.body, condition.body), mic=converted(mic, condition.mic))
