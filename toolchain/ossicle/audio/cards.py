"""This computer's sound cards, through PortAudio."""

import ctypes
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from ossicle.audio.files import Samples
from ossicle.support import extras
from ossicle.support.errors import InputError, ToolError

_SILENT_SECONDS = 5
# A sound server drops what a stalled program leaves unread, and tells nobody.
_STALL_SECONDS = 1
_SAY_NOTHING = ctypes.CFUNCTYPE(None)(lambda: None)

Direction = Literal["input", "output"]
Exchange = Callable[[Samples, bool], Samples | None]
"""Takes [channels, samples], and whether any were lost just before them. Gives the samples to play."""


@dataclass(frozen=True)
class SoundCard:
    index: int
    name: str
    rate: int
    channels: int


@cache
def _portaudio() -> Any:
    extras.require("sound", "a sound card")
    try:
        import sounddevice
    except OSError as error:
        raise ToolError(f"a sound card needs the PortAudio library: {extras.PORTAUDIO_FIX}") from error
    # ALSA prints a line at each dropout, across the meters. They are counted anyway.
    with suppress(OSError):
        ctypes.CDLL("libasound.so.2").snd_lib_error_set_handler(_SAY_NOTHING)
    return sounddevice


def sound_cards(direction: Direction) -> list[SoundCard]:
    return [
        SoundCard(card["index"], card["name"], round(card["default_samplerate"]), channels)
        for card in _portaudio().query_devices()
        if (channels := card[f"max_{direction}_channels"])
    ]


def listing(cards: list[SoundCard]) -> str:
    return "; ".join(f"{card.index}: {card.name}" for card in cards)


def matching_cards(name: str | None, direction: Direction) -> list[SoundCard]:
    """Those with this number, this name, or else a name that holds it. None is the system's default."""
    cards = sound_cards(direction)
    wanted = str(_portaudio().default.device[direction]) if name is None else name.casefold()
    exact = [card for card in cards if wanted in (str(card.index), card.name.casefold())]
    if exact or name is None or wanted.isdecimal():
        return exact
    return [card for card in cards if wanted in card.name.casefold()]


def find_card(name: str | None, direction: Direction) -> SoundCard:
    cards, found = sound_cards(direction), matching_cards(name, direction)
    if not cards:
        raise ToolError(f"no sound card has an {direction}; plug one in, or close the program that holds it")
    if len(found) > 1:
        raise InputError(f"several sound cards match {name!r}; give one's number: {listing(found)}")
    if not found:
        wanted = "by default" if name is None else f"named {name!r}"
        raise InputError(f"there is no free sound card {direction} {wanted}; there are: {listing(cards)}")
    return found[0]


def input_channels(card: SoundCard, body_channel: int | None, roles: list[str]) -> list[int]:
    """Where each of `body` and `mic` is, as in a file: the microphone is the sensor's first other channel."""
    if card.channels == 1 and len(roles) > 1:
        raise InputError(f"{card.name} has one input, and the microphone and the sensor need one each")
    body = min(1, card.channels - 1) if body_channel is None else body_channel
    if body >= card.channels:
        raise InputError(f"{card.name}: --body-channel is {body + 1}, but it has {card.channels}")
    mic = 1 if body == 0 and card.channels > 1 else 0
    return [body if role == "body" else mic for role in roles]


class CardStream:
    """Calls `exchange` from PortAudio's thread with each block, once it is `running`."""

    def __init__(
        self,
        card: SoundCard,
        channels: list[int],
        rate: int,
        buffer_seconds: float,
        exchange: Exchange,
        output: SoundCard | None = None,
    ) -> None:
        self._card, self._channels, self._exchange, self._output = card, channels, exchange, output
        self._settings = {"samplerate": rate, "latency": buffer_seconds, "dtype": "float32"}
        self._longest_wait = _STALL_SECONDS + buffer_seconds
        self._last_block: float | None = None
        self._failure: Exception | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        portaudio, card, output = _portaudio(), self._card, self._output
        gc.freeze()  # A full collection of all that is loaded by now would outlast a buffer.
        # One channel of a stereo card would be a mix of both.
        count = max(*self._channels, min(card.channels, 2) - 1) + 1
        try:
            if output:
                self._stream = portaudio.Stream(
                    device=(card.index, output.index),
                    channels=(count, min(output.channels, 2)),
                    callback=self._on_block,
                    **self._settings,
                )
            else:
                self._stream = portaudio.InputStream(
                    device=card.index,
                    channels=count,
                    callback=lambda heard, *rest: self._on_block(heard, None, *rest),
                    **self._settings,
                )
            self._stream.start()
        except portaudio.PortAudioError as error:
            names = (
                card.name
                if output is None or output.index == card.index
                else f"{card.name} and {output.name}"
            )
            cause = f"cannot open {names} at {self._settings['samplerate']} Hz: {error.args[0]}"
            raise ToolError(f"{cause}; try another --rate, or close the program that holds it") from error
        self._checked, self._waited = time.monotonic(), 0.0
        try:
            yield
        finally:
            self._stream.close()

    @property
    def latency_seconds(self) -> float:
        """As the driver reports it."""
        return float(np.sum(self._stream.latency))

    def check(self) -> None:
        """Call this often. It raises once the sound has stopped."""
        if self._failure:
            raise self._failure
        now = time.monotonic()
        # Time in which this program itself stood still, as after Ctrl-Z, does not count against the card.
        self._waited += min(now - self._checked, _STALL_SECONDS)
        self._checked = now
        if not self._stream.active or self._waited > _SILENT_SECONDS:
            raise ToolError(f"the sound card {self._card.name} has stopped; was it unplugged?")

    def _on_block(self, heard: Samples, played: Samples | None, _count: int, _times: Any, flags: Any) -> None:
        now, self._waited = time.monotonic(), 0.0
        stalled = now - (self._last_block or now) > self._longest_wait
        lost = self._last_block is not None and (stalled or bool(flags))
        self._last_block, sound = now, None
        if not self._failure:
            try:
                sound = self._exchange(heard.T[self._channels], lost)
            except Exception as error:
                self._failure = error
        if played is not None:
            played[:] = 0 if sound is None else sound[:, None]
