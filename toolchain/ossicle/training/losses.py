"""The enhancement loss, on audio, so that it is the same for every front end."""

import torch
from torch import Tensor, nn

from ossicle.models.frontends.pytorch.base import power
from ossicle.models.schedule import Loss
from ossicle.training.perceptual import EnvelopeLoss, LoudnessLoss, ToneLoss

COMPRESSION = 0.3
COMPLEX_SHARE = 0.25
NARROWBAND_HZ = 3400


class EnhancementLoss(nn.Module):
    """Takes (clips, samples) audio whose clean speech has about unit power."""

    window: Tensor
    hertz: Tensor

    def __init__(self, weights: Loss, rate: int) -> None:
        super().__init__()
        self.weights = weights
        self.rate = rate
        window = torch.hann_window(rate * 32 // 1000)
        self.register_buffer("window", window / window.square().sum().sqrt())
        self.register_buffer("hertz", torch.fft.rfftfreq(len(window), 1 / rate))
        self.loudness = LoudnessLoss(self.hertz)
        self.envelope = EnvelopeLoss(self.hertz)
        self.tone = ToneLoss(self.hertz)

    def forward(self, estimate: Tensor, clean: Tensor) -> Tensor:
        # The inputs seldom say how loud the speech was, so most terms forgive half a level error.
        correction = ((_energy(clean) + 0.05) / (_energy(estimate) + 0.05)) ** 0.25
        estimate = estimate * correction
        made, wanted = self._spectrum(estimate), self._spectrum(clean)
        recorded = self._recorded_bins(power(wanted))
        made, wanted = made * recorded, wanted * recorded
        made_power, wanted_power = power(made) + 1e-6, power(wanted) + 1e-6
        made_size, wanted_size = made_power ** (COMPRESSION / 2), wanted_power ** (COMPRESSION / 2)
        weights = self.weights
        loss: Tensor = weights.magnitude * (made_size - wanted_size).square().mean()
        if weights.waveform:
            error = made * (made_size * made_power.rsqrt()) - wanted * (wanted_size * wanted_power.rsqrt())
            distortion = (_energy(estimate - clean) + 1e-3).log10().mean() + 3
            loss = loss + weights.waveform * (COMPLEX_SHARE * power(error).mean() + 0.02 * distortion)
        if weights.loudness:
            loss = loss + weights.loudness * self.loudness(made_power, wanted_power).mean()
        if weights.envelope:
            loss = loss + weights.envelope * self.envelope(made_power, wanted_power).mean()
        as_played = made_power.mean(1, keepdim=True) / correction.square().unsqueeze(-1)
        tone: Tensor = self.tone(as_played, wanted_power)
        loss = loss + weights.tone * tone.mean()
        # What a few validation speakers share is their own tone, and would choose weights by luck.
        if self.training:
            loss = loss + weights.colouring * self.tone.colouring(as_played, wanted_power)
        return loss

    def _spectrum(self, audio: Tensor) -> Tensor:
        size = len(self.window)
        # Frames fall between the front ends' own, where overlap-add errors show.
        spectrum: Tensor = torch.fft.rfft(audio[:, size // 4 :].unfold(1, size, size // 2) * self.window)
        return spectrum

    def _recorded_bins(self, clean_power: Tensor) -> Tensor:
        """A narrowband reference says nothing of the top octave, so that octave does not count."""
        top = (clean_power * (self.hertz > 5000)).sum((1, 2), keepdim=True)
        wideband = top > 1e-5 * clean_power.sum((1, 2), keepdim=True)
        return wideband | (self.hertz < NARROWBAND_HZ) | (self.rate <= 8000)


def _energy(audio: Tensor) -> Tensor:
    return audio.square().mean(1, keepdim=True)
