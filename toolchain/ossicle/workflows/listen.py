"""A model's generated C, live from a sound card to headphones."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ossicle.audio import cards
from ossicle.audio.files import Samples, from_pcm, to_pcm
from ossicle.audio.levels import PeakMeter
from ossicle.audio.rates import RateConverter
from ossicle.formats.library.host import HostLibrary
from ossicle.support.errors import CheckError
from ossicle.workflows.build import Build
from ossicle.workflows.engines import find_audio_model
from ossicle.workflows.loading import stored_model

_FADE_SECONDS = 0.02
# A mean that only a sound at full scale reaches, and no speech that leaves any headroom.
_HOWL_POWER = 0.3
_HOWL_SECONDS = 0.2


class _Fader:
    def __init__(self, rate: int, gain: float) -> None:
        self._step = 1 / (_FADE_SECONDS * rate)
        self.gain = gain

    def towards(self, on: bool, samples: int) -> Samples:
        steps = np.arange(1, samples + 1, dtype=np.float32) * (self._step if on else -self._step)
        gains = np.clip(self.gain + steps, 0, 1)
        self.gain = float(gains[-1]) if samples else self.gain
        return gains


class Monitor:
    """Turns each block from the card into as many samples to play, with one delay for before and after."""

    def __init__(self, library: HostLibrary, roles: list[str], rate: int) -> None:
        self.library, self.roles, self.rate = library, roles, rate
        self.enhanced, self.muted = True, False
        self.samples = self.dropouts = 0
        self.meter = PeakMeter(rate, len(roles))
        self._down = RateConverter(rate, library.rate, len(roles))
        self._up = RateConverter(library.rate, rate, 1)
        self._pending = np.zeros((len(roles), 0), np.int16)
        self._before = np.zeros(library.delay_samples, np.float32)
        # The card is served from this while a hop fills.
        self._ready = np.zeros(-(-(library.hop - 1) * rate // library.rate), np.float32)
        self.delay_seconds = len(self._ready) / rate + library.delay_samples / library.rate
        self.delay_seconds += self._down.delay_seconds + self._up.delay_seconds
        self._after, self._volume = _Fader(library.rate, 1), _Fader(rate, 0)
        self._power, self._howled = 0.0, False
        self._silent_until = self._past_the_edge()

    @property
    def seconds(self) -> float:
        return self.samples / self.rate

    def exchange(self, block: Samples, lost: bool) -> Samples:
        if self._howled and not self._volume.gain:
            raise CheckError(
                "stopped, as the output stayed near full scale; "
                "use headphones rather than loudspeakers, or turn the inputs down"
            )
        if lost:
            self.dropouts += 1
            self._volume.gain, self._silent_until = 0, self._past_the_edge()
        block = np.nan_to_num(block).clip(-1, 1)
        self.meter.hear(block)
        sound = self._delayed(block)
        self._watch_for_howl(sound)
        sound *= self._volume.towards(not self.muted and self.samples >= self._silent_until, len(sound))
        self.samples += len(sound)
        return sound.clip(-1, 1)

    def _past_the_edge(self) -> int:
        """When the click of a start or a gap in the input will have gone by."""
        return self.samples + round((self.delay_seconds + _FADE_SECONDS) * self.rate)

    def _delayed(self, block: Samples) -> Samples:
        pending = np.hstack([self._pending, to_pcm(self._down(block))])
        hops, self._pending = np.hsplit(pending, [pending.shape[1] // self.library.hop * self.library.hop])
        if hops.size:
            after = from_pcm(self.library.process(*hops))
            before, self._before = np.split(np.append(self._before, from_pcm(hops[-1])), [len(after)])
            mixed = before + (after - before) * self._after.towards(self.enhanced, len(after))
            self._ready = np.append(self._ready, self._up(mixed[None]))
        sound, self._ready = np.split(self._ready, [block.shape[1]])
        return sound

    def _watch_for_howl(self, sound: Samples) -> None:
        if len(sound):
            weight = 1 - math.exp(-len(sound) / (_HOWL_SECONDS * self.rate))
            self._power += weight * (float(np.mean(sound**2)) - self._power)
        if self._power > _HOWL_POWER:
            self._howled = self.muted = True


@dataclass(frozen=True)
class Listening:
    monitor: Monitor
    stream: cards.CardStream
    source: cards.SoundCard
    headphones: cards.SoundCard

    @property
    def latency_ms(self) -> float:
        return 1000 * (self.monitor.delay_seconds + self.stream.latency_seconds)


@contextmanager
def listening(
    model: str,
    prune: float | None,
    card: str | None,
    headphones: str | None,
    body_channel: int | None,
    rate: int | None,
    buffer_seconds: float,
) -> Iterator[Listening]:
    """Without `headphones`, it plays on the card that it hears, if that has an output."""
    stored, source = find_audio_model(model), cards.find_card(card, "input")
    if headphones is None and card is not None and cards.matching_cards(str(source.index), "output"):
        headphones = str(source.index)
    sink = cards.find_card(headphones, "output")
    roles = stored.recipe.hears.pick("body", "mic")
    channels = cards.input_channels(source, body_channel, roles)
    library = HostLibrary(Build(stored_model(stored, prune)).library(portable=True).files)
    monitor = Monitor(library, roles, rate or source.rate)
    stream = cards.CardStream(source, channels, monitor.rate, buffer_seconds, monitor.exchange, sink)
    with stream.running():
        latency = stream.latency_seconds
        try:
            yield Listening(monitor, stream, source, sink)
        finally:
            monitor.muted = True
            time.sleep(2 * (_FADE_SECONDS + latency))  # The fade plays out before the card closes.
