"""Makes training examples on the training device: real and simulated pairs, noise, levels and faults."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ossicle.models.recipe import Recipe
from ossicle.training.examples.chance import Dice, amplitude, rms
from ossicle.training.examples.noise import draw_noise
from ossicle.training.examples.other_sensors import through_other_sensors
from ossicle.training.examples.pool import ClipPool
from ossicle.training.examples.shaping import filtered, phase_curve, tone_curve
from ossicle.training.examples.simulator import SensorSimulator

SENSOR_LEVEL_DBFS = (-50.0, -13.0)
MIC_LEVEL_DBFS = (-52.0, -16.0)
SENSOR_GAIN_DB = 14.0
LONGEST_SKEW_SECONDS = 0.0025
PCM_STEPS = 32768


@dataclass(frozen=True)
class Examples:
    """(clips, samples) audio. Dividing by `scale` brings the clean speech to about unit power."""

    body: Tensor
    mic: Tensor | None
    clean: Tensor
    scale: Tensor


def _recorded(audio: Tensor) -> Tensor:
    return (audio.clamp(-1, 1) * PCM_STEPS).round() / PCM_STEPS


def _sensor_response(recipe: Recipe, dice: Dice, samples: int) -> Tensor:
    tone = tone_curve(dice, samples, dice.uniform(0, 4), knots=10)
    if not recipe.uses_mic:
        hertz: Tensor = torch.fft.rfftfreq(samples, 1 / recipe.rate, device=dice.device)
        return tone * (hertz <= recipe.front_end.sensor_band_hz)
    skew = dice.chance(0.2) * dice.uniform(-1, 1) * LONGEST_SKEW_SECONDS * recipe.rate + 0.5 * dice.normal()
    polarity = 1 - 2 * dice.chance(0.12).float()
    return tone * polarity * phase_curve(dice, samples, dice.uniform(0, 1.2).square(), skew)


def _clipped(signal: Tensor, dice: Dice, probability: float) -> Tensor:
    limit = torch.where(dice.chance(probability), dice.uniform(1, 4), 1e4) * rms(signal)
    return signal.clamp(-limit, limit)


def _silenced(clean: Tensor, body: Tensor, hiss: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """In `share` of the clips the wearer starts late or never, so that a noise floor is all that is heard."""
    clips, samples = clean.shape
    dice = Dice(clips, clean.device)
    silent_until = dice.chance(share) * dice.uniform(0.3, 1.1) * samples
    speaking = torch.arange(samples, device=dice.device) >= silent_until
    return clean * speaking, torch.where(speaking, body, hiss)


def _add_faults(clean: Tensor, body: Tensor, noise: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """The sensor and the microphone, with each kind of fault in `share` of the clips."""
    clips, samples = clean.shape
    dice = Dice(clips, clean.device)
    which = dice.uniform()
    dead_mic, dead_sensor = which < share, which > 1 - share
    # With no sensor, speech far below the noise is past saving, and would teach only silence.
    noise = torch.where(dead_sensor & (rms(noise) > 3), 0.2 * noise, noise)
    leak = dice.chance(0.15) * amplitude(dice.uniform(-55, -35)) * rms(body) * noise
    gain = torch.where(dice.chance(0.25), dice.uniform(-SENSOR_GAIN_DB, SENSOR_GAIN_DB), 3 * dice.normal())
    body = _clipped(body + leak, dice, share) * amplitude(gain * ~dead_mic)
    mic = _clipped(clean + noise, dice, share)
    # A failed sensor reaches a network as silence, whatever it picks up.
    return body * ~dead_sensor, torch.where(dead_mic, 0.003 * dice.normal(samples) * dice.chance(0.5), mic)


def wear(
    recipe: Recipe,
    simulator: SensorSimulator,
    clean: Tensor,
    body: Tensor,
    floor: Tensor | float,
    noise: Tensor | None = None,
    silent_share: float = 0,
) -> Examples:
    """Record pairs through one more device each. `floor` scales the sensor noise that is added."""
    clips, samples = clean.shape
    dice = Dice(clips, clean.device)
    hiss = simulator.noise(dice, samples) * floor * amplitude(4 * dice.normal())
    voice = tone_curve(dice, samples, dice.uniform(0, 3))
    body = filtered(body + hiss, voice * _sensor_response(recipe, dice, samples))
    scale = amplitude(dice.uniform(*SENSOR_LEVEL_DBFS)) / simulator.body_level
    clean, body = _silenced(clean, body, hiss, silent_share)
    if noise is None:
        return Examples(_recorded(body * scale), None, filtered(clean, voice) * scale, scale)
    clean = filtered(clean, voice * tone_curve(dice, samples, dice.uniform(0, 3)))
    if others := round(recipe.training.other_sensor_share * clips):
        rows = torch.randperm(clips, device=dice.device)[:others]
        body[rows] = through_other_sensors(
            clean[rows], body[rows], noise[rows], simulator.body_level, recipe.rate
        )
    body, mic = _add_faults(clean, body, noise, recipe.training.fault_share)
    return Examples(_recorded(body * scale), _recorded(mic * scale), clean * scale, scale)


def _by_microphone(clean: Tensor, noise: Tensor, fault_share: float) -> Examples:
    """For a model that hears nothing else. The microphone takes the sensor's place too."""
    clips, samples = clean.shape
    dice = Dice(clips, clean.device)
    clean = _silenced(clean, clean, clean, fault_share)[0]
    clean = filtered(clean, tone_curve(dice, samples, dice.uniform(0, 4)))
    scale = amplitude(dice.uniform(*MIC_LEVEL_DBFS))
    mic = _recorded(_clipped(clean + noise, dice, fault_share) * scale)
    return Examples(mic, mic, clean * scale, scale)


@dataclass(frozen=True)
class Mixer:
    """Without `speech` every example is a real pair. Without `noise` or `rooms`, they are made up.

    Without `simulator` there is no sensor, and `pairs` is speech alone.
    """

    recipe: Recipe
    simulator: SensorSimulator | None
    pairs: ClipPool
    speech: ClipPool | None
    noise: ClipPool | None
    rooms: Tensor | None = None

    def draw(self, clips: int) -> Examples:
        training = self.recipe.training
        samples = 256 * round(training.clip_seconds * self.recipe.rate / 256)
        device = self.pairs.audio.device
        if self.simulator is None:
            dice = Dice(clips, device)
            speech = self.pairs.excerpts(dice, samples)[0]
            return _by_microphone(speech, self._noise(dice, samples), training.fault_share)
        real = clips if self.speech is None else max(1, round(training.real_share * clips))
        clean, body = self.pairs.excerpts(Dice(real, device), samples)
        floor = torch.full((clips, 1), 1.0, device=device)
        floor[:real] = 0.5  # Real pairs have theirs already.
        if self.speech is not None and real < clips:
            conformed, simulated = self.simulator(
                self.speech.excerpts(Dice(clips - real, device), samples)[0]
            )
            clean, body = torch.cat([clean, conformed]), torch.cat([body, simulated])
        noise = self._noise(Dice(clips, device), samples) if self.recipe.uses_mic else None
        return wear(self.recipe, self.simulator, clean, body, floor, noise, training.fault_share)

    def _noise(self, dice: Dice, samples: int) -> Tensor:
        lowest, highest = self.recipe.training.snr_db
        # Some examples are nearly clean, so that a quiet room is left alone.
        snr = torch.where(
            dice.chance(0.08), dice.uniform(highest, highest + 25), dice.uniform(lowest, highest)
        )
        talkers = self.speech or self.pairs
        return amplitude(-snr) * draw_noise(self.noise, talkers, self.rooms, dice, samples, self.recipe.rate)
