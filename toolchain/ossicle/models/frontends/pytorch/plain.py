"""The arithmetic of frontends/plain.py, for a network that takes one tensor and gives one."""

import torch
from torch import Tensor
from torch.nn import functional

from ossicle.models.frontends.plain import OFFSET_SECONDS, OFFSET_SHARE, PlainFrontEnd
from ossicle.models.frontends.pytorch.base import Analysis, ClipFrontEnd, delayed, power, running_average

_STEPS = 32768


class PlainOnClips(ClipFrontEnd):
    spec: PlainFrontEnd
    filters: Tensor
    band_places: Tensor

    def __init__(self, spec: PlainFrontEnd) -> None:
        super().__init__(spec)
        if spec.options.input == "mel":
            self.keep("filters", torch.tensor(spec.filters()).float())
            self.keep("band_places", torch.tensor(spec.band_places()).float())

    def analyse(self, body: Tensor, mic: Tensor | None) -> Analysis:
        frames = [self._frames(audio) for audio in self.spec.hears.pick(body, body if mic is None else mic)]
        spectra = [torch.fft.rfft(each, self.framing.fft_size) for each in frames]
        planes = [plane for pair in zip(frames, spectra, strict=True) for plane in self._planes(*pair)]
        in_order = sorted(zip(self.spec.taken.planes, planes, strict=True), key=lambda pair: pair[0])
        features = torch.cat([plane for _, plane in in_order], -1)
        return Analysis([features.unsqueeze(2)], [delayed(spectra[-1], self.spec.lookahead_hops)])

    def synthesise(self, output: Tensor, analysis: Analysis) -> Tensor:
        spec, framing, flat = self.spec, self.framing, output.flatten(2)
        planes = [
            flat[..., start::stride][..., : spec.given.length] for _, start, stride in spec.given.planes
        ]
        if spec.options.output == "waveform":
            frames = functional.pad(planes[0], (framing.window - framing.played_of_frame, 0))
            return self.overlap_add(frames * spec.waveform_gain)
        made = torch.complex(*planes) if len(planes) > 1 else planes[0]
        if spec.masks_bands:
            lower = self.band_places.long().clamp(max=spec.given.length - 2)
            made = torch.lerp(made[..., lower], made[..., lower + 1], self.band_places - lower)
        made = functional.pad(made, (spec.bins.start, framing.bins + 1 - spec.bins.stop))
        spectrum = made if spec.options.output == "spectrum" else made * analysis.carried[0]
        return self.overlap_add(
            functional.pad(torch.fft.irfft(spectrum), (framing.lead, 0)) / spec.spectrum_gain
        )

    def _frames(self, audio: Tensor) -> Tensor:
        window, hop = self.framing.window, self.framing.hop
        frames = functional.pad(audio, (window - hop, 0)).unfold(1, window, hop)
        tapered = (frames - self._offsets(audio)) * (self.analysis_window * self.spec.spectrum_gain)
        return tapered[..., self.framing.lead :]

    def _offsets(self, audio: Tensor) -> Tensor:
        hops = audio.unflatten(1, (-1, self.framing.hop)) * _STEPS
        moments = torch.stack([hops.mean(-1), hops.var(-1, correction=0), torch.ones_like(hops[..., 0])], -1)
        averages = running_average(moments, self.framing.decay(OFFSET_SECONDS))
        mean, variance = (averages[..., :2] / averages[..., 2:]).split(1, -1)
        evidence = mean.square().square()
        steps: Tensor = mean * evidence / (evidence + (OFFSET_SHARE * variance).square() + 1)
        return steps.round() / _STEPS

    def _planes(self, frames: Tensor, spectrum: Tensor) -> list[Tensor]:
        spec = self.spec
        kept = spectrum[..., spec.bins.start : spec.bins.stop]
        match spec.options.input:
            case "waveform":
                return [frames]
            case "spectrum":
                return [kept.real, kept.imag]
            case "magnitude":
                return [kept.abs()]
        powers = power(spectrum[..., 1:]) @ self.filters.T if spec.options.input == "mel" else power(kept)
        return [spec.log_unit * (powers + spec.log_floor).log()]
