"""The synthetic clip that ships with Ossicle, and users' recordings in its place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ossicle.audio import pairs
from ossicle.audio.channels import channel_index
from ossicle.audio.files import Samples, inspect_audio
from ossicle.audio.hearing import Hears
from ossicle.audio.notes import summary
from ossicle.audio.tracks import Track, read_together
from ossicle.support.errors import InputError
from ossicle.support.paths import CALIBRATION
from ossicle.support.progress import say

DEMO_BODY = CALIBRATION / "demo" / "synthetic-body.flac"
DEMO_MIC = CALIBRATION / "demo" / "synthetic-mic.flac"
DEMO_CLEAN = CALIBRATION / "demo" / "synthetic-clean.flac"
_NEEDS_MIC = "this model needs the microphone as well as the body sensor: give --mic"
_NEEDS_ONLY_MIC = "this model hears the microphone alone: give --mic"


@dataclass(frozen=True)
class Recording:
    """The files that a model hears, checked and repaired, on the microphone's clock.

    Without `mic`, `body` may hold both signals. `body_channel` counts from 0.
    """

    body: Path | None
    mic: Path | None = None
    body_channel: int | None = None
    trust_pairs: bool = False
    _tracks: dict[Hears, list[Track]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def files(self, hears: Hears) -> list[Path]:
        if self.mic and not hears.body:
            return [self.mic]
        if self.body is None:
            raise InputError(f"this model hears {hears.words}, so --mic needs --body too")
        if hears.mic and self.mic is None and inspect_audio(self.body).channels == 1:
            raise InputError(_NEEDS_MIC if hears.body else _NEEDS_ONLY_MIC)
        return [self.body, self.mic] if hears.mic and self.mic else [self.body]

    def length(self, rate: int, hears: Hears) -> int:
        """Samples in each signal, from the headers alone: the microphone's, unless the two all but agree."""
        lengths = [inspect_audio(path).samples_at(rate) for path in self.files(hears)]
        return min(lengths) if np.ptp(lengths) <= pairs.LENGTHS_APART_SECONDS * rate else lengths[-1]

    def tracks(self, hears: Hears) -> list[Track]:
        """One for each input that is heard. The first call checks them and tells of any repair."""
        if hears not in self._tracks:
            self._tracks[hears] = self._repaired(hears)
        return self._tracks[hears]

    def blocks(self, rate: int, hears: Hears) -> Iterator[list[Samples]]:
        """The same stretch of each signal, from start to end."""
        wanted = range(self.length(rate, hears))
        return map(list, read_together(self.tracks(hears), rate, wanted))

    def read(self, rate: int, hears: Hears) -> list[Samples]:
        return list(np.hstack([np.empty((hears.channels, 0), np.float32), *self.blocks(rate, hears)]))

    def _repaired(self, hears: Hears) -> list[Track]:
        options = pairs.PairOptions(self.body_channel, self.trust_pairs)
        first = self.files(hears)[0]
        if self.body is None or (self.mic and not hears.body):
            return _told(pairs.microphone_alone(first), hears)
        channels = inspect_audio(self.body).channels
        if channels == 1 and self.body_channel:
            raise InputError(f"{self.body}: --body-channel is {self.body_channel + 1}, but it has 1")
        twice = self.mic is not None and self.mic.exists() and self.mic.samefile(self.body)
        if twice and channels == 1 and not self.trust_pairs:
            raise InputError(f"{self.body} is given as both --body and --mic; one must be the body sensor")
        if self.mic and (channels == 1 or not twice):
            pair = pairs.from_two_files(self.mic, self.body, options)
        elif hears.mic or twice:
            pair = pairs.from_one_file(self.body, options)
            if pair.body is None and hears.body:
                raise InputError(f"{self.body} is given twice, and holds one signal" if twice else _NEEDS_MIC)
        else:
            pair = pairs.sensor_alone(self.body, options)
        if not hears.mic and pair.mic:  # The microphone has served to show that the two are not swapped.
            assert pair.body is not None and isinstance(pair.body.channel, int)
            pair = pairs.sensor_alone(self.body, pairs.PairOptions(pair.body.channel))
        return _told(pair, hears)


def _told(pair: pairs.Pair, hears: Hears) -> list[Track]:
    for line in summary(pair.notes):
        say(line)
    if any(note.kind == pairs.LENGTHS_DIFFER for note in pair.notes):
        say("The sensor is cut, or filled with silence, to the microphone's length")
    if pair.flaw:
        say(f"Going on, although {pair.flaw.text}")
    return [track for track in hears.pick(pair.body, pair.mic) if track]


DEMO = Recording(DEMO_BODY, DEMO_MIC, trust_pairs=True)


def recording_or_demo(
    body: Path | str | None,
    mic: Path | str | None,
    body_channel: str | int | None = None,
    trust_pairs: bool = False,
) -> Recording:
    """`body_channel` is as the user gives it: a name, or a number from 1."""
    if body is None and mic is None:
        return DEMO
    body, mic = (None if name is None else Path(name) for name in (body, mic))
    return Recording(body, mic, channel_index(body_channel), trust_pairs)
