"""Differentiable losses on power spectra of 32 ms frames, after the ideas in PESQ and STOI.

Each takes (clips, frames, bins) spectra and gives one value a clip.
"""

import torch
from torch import Tensor, nn

BAND_BARKS = 0.42
# Higher up the inputs often hold no speech, and insisting on its level would add hiss.
COLOURED_HZ = (170, 3600)
# ITU-T P.862 listens at 79 dB SPL; this is that level's band density for unit-power speech.
LISTENING_DENSITY = 2.7e8
LOUDNESS_SCALE = 0.187
LOUDNESS_POWER = 0.23
SYLLABLE_FRAMES = 20
ENVELOPE_FRAMES = 24


def _norm(values: Tensor, order: int) -> Tensor:
    return ((values**order).mean(-1) + 1e-9) ** (1 / order)


def _bark_bands(hertz: Tensor) -> Tensor:
    """(bins, bands), with a one where the bin lies in the band."""
    barks = 13 * (0.00076 * hertz).atan() + 3.5 * (hertz / 7500).square().atan()
    place = (barks / BAND_BARKS).round().long()
    member: Tensor = place[:, None] == place[1:].unique()
    return member.float()


class ToneLoss(nn.Module):
    """Error of the long-term spectrum in bels, with every Bark band counting alike.

    PESQ and STOI forgive any steady colouring, so without this a network muffles its output to hide errors.
    """

    shares: Tensor
    octave_shares: Tensor

    def __init__(self, hertz: Tensor) -> None:
        super().__init__()
        member = _bark_bands(hertz)
        self.register_buffer("shares", (member / member.sum(0)).mean(1))
        octaves = ((hertz > COLOURED_HZ[0]) & (hertz < COLOURED_HZ[1])) / hertz.clamp(min=1)
        self.register_buffer("octave_shares", octaves / octaves.sum())

    def forward(self, made: Tensor, wanted: Tensor) -> Tensor:
        squared = self._bels(made, wanted).square()
        # One loud, narrow whistle would mask all other errors, and its square alone is a small price.
        return (squared + squared.square() / 4) @ self.shares

    def colouring(self, made: Tensor, wanted: Tensor) -> Tensor:
        """The shape that all the clips share. Unlike one wearer's own tone, a network can always avoid it."""
        shared = self._bels(made, wanted).mean(0)
        return (shared - shared @ self.octave_shares).square() @ self.octave_shares

    @staticmethod
    def _bels(made: Tensor, wanted: Tensor) -> Tensor:
        return ((made.mean(1) + 1e-3) / (wanted.mean(1) + 1e-3)).log10()


class LoudnessLoss(nn.Module):
    """Audible loudness error by Bark band. Added sound costs more than lost sound, and bursts the most."""

    bands: Tensor
    speech_band: Tensor
    threshold: Tensor

    def __init__(self, hertz: Tensor) -> None:
        super().__init__()
        member = _bark_bands(hertz)
        centres = (hertz @ member / member.sum(0)) / 1000
        if hertz[-1] > 4000:
            receiver = 8 / (1 + (100 / (hertz + 1)) ** 4)
        else:
            receiver = 1 / (1 + (380 / (hertz + 1)) ** 3.5) / (1 + (hertz / 3450) ** 40)
        self.total_barks = BAND_BARKS * len(centres)
        self.register_buffer("bands", member * receiver[:, None] * LISTENING_DENSITY)
        self.register_buffer("speech_band", ((hertz >= 350) & (hertz <= 3250)).float())
        self.register_buffer("threshold", 10 ** ((5 * centres**-0.8 - 10).clamp(min=-6) / 10))

    def forward(self, made: Tensor, wanted: Tensor) -> Tensor:
        made, wanted = self._density(made), self._density(wanted)
        # Listeners get used to a steady colouring and to slow changes of level.
        spoken = wanted.sum(-1, keepdim=True) > 1e7
        made_tone, wanted_tone = ((each * spoken).mean(1, keepdim=True) + 1e3 for each in (made, wanted))
        wanted = wanted * (made_tone / wanted_tone).clamp(0.01, 100)
        heard = wanted.sum(-1, keepdim=True)
        gain = (heard + 5e3) / (made.sum(-1, keepdim=True) + 5e3)
        made = made * (0.8 * gain + 0.16 * gain.roll(1, 1) + 0.04 * gain.roll(2, 1)).clamp(3e-4, 5)

        made_sones, wanted_sones = self._loudness(made), self._loudness(wanted)
        error = ((made_sones - wanted_sones).abs() - 0.25 * torch.minimum(made_sones, wanted_sones)).relu()
        added = ((made + 50) / (wanted + 50)).clamp(max=8) ** 1.2
        added = added * (2 * (added - 3)).sigmoid()
        emphasis = self.total_barks * ((heard.squeeze(-1) + 1e5) / 1e7) ** -0.04
        plain = self._over_time(emphasis * _norm(error, 2) * BAND_BARKS**0.5)
        return 0.1 * plain + 0.0309 * self._over_time(emphasis * (error * added).mean(-1))

    def _density(self, power: Tensor) -> Tensor:
        level = (power * self.speech_band).sum(-1, keepdim=True).mean(1, keepdim=True)
        return power @ self.bands / (level + 0.02 * power.shape[-1])

    def _loudness(self, density: Tensor) -> Tensor:
        above: Tensor = (0.5 + 0.5 * density / self.threshold) ** LOUDNESS_POWER - 1
        loudness: Tensor = LOUDNESS_SCALE * (2 * self.threshold) ** LOUDNESS_POWER * above.relu()
        return loudness

    @staticmethod
    def _over_time(disturbance: Tensor) -> Tensor:
        # A soft ceiling, so that the worst frames still have a gradient.
        limited = disturbance / (1 + (disturbance / 60).square()).sqrt()
        return _norm(_norm(limited.unfold(1, SYLLABLE_FRAMES, SYLLABLE_FRAMES // 2), 6), 2)


class EnvelopeLoss(nn.Module):
    """One less the correlation of third-octave envelopes over 384 ms of speech."""

    bands: Tensor

    def __init__(self, hertz: Tensor) -> None:
        super().__init__()
        place = (3 * (hertz / 150).log2()).round()
        self.register_buffer("bands", (place[:, None] == torch.arange(15)).float())

    def forward(self, made: Tensor, wanted: Tensor) -> Tensor:
        def segments(values: Tensor) -> Tensor:
            return values.unfold(1, ENVELOPE_FRAMES, 4)

        spoken = segments((wanted.mean(-1, keepdim=True) > 1e-3).float())
        count = spoken.sum(-1, keepdim=True)
        made, wanted = (segments((power @ self.bands + 1e-9).sqrt()) * spoken for power in (made, wanted))
        made = torch.minimum(made * (_norm(wanted, 2) / _norm(made, 2)).unsqueeze(-1), 6.6 * wanted)
        made, wanted = (
            (envelope - envelope.sum(-1, keepdim=True) / count.clamp(min=1)) * spoken
            for envelope in (made, wanted)
        )
        correlation = (made * wanted).mean(-1) / (_norm(made, 2) * _norm(wanted, 2))
        weight = count.squeeze(-1).square()
        loss: Tensor = ((1 - correlation).mean(-1, keepdim=True) * weight).sum((1, 2)) / (
            weight.sum((1, 2)) + 1
        )
        return loss
