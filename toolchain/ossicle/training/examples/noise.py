"""What the microphone hears besides the wearer: recordings, other talkers, and made-up sounds.

A few hours of recordings cover few kinds of noise, so the made-up ones matter as much.
"""

import math

import torch
from torch import Tensor

from ossicle.training.examples.chance import Dice, amplitude, rms
from ossicle.training.examples.pool import ClipPool
from ossicle.training.examples.rooms import room_response
from ossicle.training.examples.shaping import filtered, tone_curve

BABBLE_TALKERS = (3, 13)


def _steps(dice: Dice, changes: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Hold one of each clip's `values` between events; also the samples since the last event."""
    time = torch.arange(changes.shape[1], device=dice.device)
    age = time - (changes * time).cummax(1).values
    return values.gather(1, changes.cumsum(1) % values.shape[1]), age


def _events(dice: Dice, samples: int, rate: int, fewest: float, most: float) -> Tensor:
    a_second = dice.uniform(math.log(fewest), math.log(most)).exp()
    return dice.uniform(columns=samples) < a_second / rate


def _notes(dice: Dice, samples: int, rate: int) -> Tensor:
    """Harmonic sounds: hums, engines, alarms and plucked notes."""
    octaves, age = _steps(dice, _events(dice, samples, rate, 0.1, 6), 0.5 * dice.normal(16))
    octaves = octaves + dice.uniform(0, 0.6).square() * dice.curve(12, samples)
    hertz = 2 ** (dice.uniform(5.5, 10.5) + octaves)
    wave = (2 * math.pi * (hertz.double().cumsum(1) / rate).frac().float()).sin()
    rich = (dice.uniform(0.3, 2.5).square() * wave + dice.uniform(0, math.pi)).sin()
    fading = (-age / rate * dice.uniform(0, 3).square()).exp()
    return (rich - rich.mean(1, keepdim=True)) * fading


def _knocks(dice: Dice, samples: int, rate: int) -> Tensor:
    """Bursts that ring and die away: steps, keys, dishes."""
    decibels, age = _steps(dice, _events(dice, samples, rate, 1, 25), 6 * dice.normal(32))
    ringing = filtered(dice.normal(samples), tone_curve(dice, samples, dice.uniform(0, 12), knots=96))
    return ringing * amplitude(decibels) * (-age / rate * dice.uniform(2, 6).exp()).exp()


def _wash(dice: Dice, samples: int) -> Tensor:
    """Noise from steady to gusty, with low and high parts that swell apart."""
    parts = [
        filtered(dice.normal(samples), tone_curve(dice, samples, 10))
        * amplitude(dice.uniform(0, 3).square() * dice.curve(knots, samples))
        for knots in (5, 30)
    ]
    return parts[0] + parts[1]


def _babble(talker: Tensor, dice: Dice) -> Tensor:
    """From a few voices to a crowd, some nearer than others, made of the batch's own talkers."""
    fewest, most = BABBLE_TALKERS
    voices = torch.stack(
        [talker.roll((voice, voice * talker.shape[1] // most), (0, 1)) for voice in range(most)], 1
    )
    present = torch.arange(most, device=dice.device) < dice.uniform(fewest - 1, most)
    return (voices * (present * amplitude(3 * dice.normal(most)))[..., None]).sum(1)


def draw_noise(
    recordings: ClipPool | None, talkers: ClipPool, rooms: Tensor | None, dice: Dice, samples: int, rate: int
) -> Tensor:
    """(clips, samples) of unit power: one main source, often with quieter ones."""
    talker = talkers.excerpts(dice, samples, looped=True)[0]
    notes = _notes(dice, samples, rate)
    chord = (
        notes + dice.uniform(-1, 1).relu() * notes.roll(1, 0) + dice.uniform(-1, 1).relu() * notes.roll(2, 0)
    )
    first, second = (
        _wash(dice, samples) if recordings is None else recordings.excerpts(dice, samples, looped=True)[0]
        for _ in range(2)
    )
    shares = [
        (first, 0.32),
        (second.flip(1), 0.08),
        (talker, 0.1),
        (_babble(talker, dice), 0.16),
        (chord, 0.11),
        (_knocks(dice, samples, rate), 0.09),
        (_wash(dice, samples), 0.14),
    ]
    pick, below = dice.uniform(), 0.0
    noise = torch.zeros_like(first)
    for source, share in shares:
        main = (pick >= below) & (pick < below + share)
        gain = torch.where(main, 1, dice.chance(1.3 * share) * amplitude(dice.uniform(-25, 0)))
        noise, below = noise + gain * source / rms(source), below + share
    tilt = torch.linspace(0.03, 1, samples // 2 + 1, device=dice.device) ** dice.uniform(-0.7, 0.4)
    tone = tilt * tone_curve(dice, samples, dice.uniform(0, 7))
    noise = filtered(noise, tone * room_response(rooms, dice, samples, rate))
    return noise / rms(noise)
