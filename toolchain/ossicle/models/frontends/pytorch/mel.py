"""The arithmetic of frontends/mel.py."""

import torch
from torch import Tensor

from ossicle.models.frontends.mel import MelFrontEnd
from ossicle.models.frontends.pytorch.base import (
    Analysis,
    ClipFrontEnd,
    delayed,
    magnitude_from_log,
    power,
    to_log,
    unit,
)


class MelOnClips(ClipFrontEnd):
    spec: MelFrontEnd
    filters: Tensor
    inverse: Tensor
    cosines: Tensor
    phase_bins: Tensor
    heard: Tensor

    def __init__(self, spec: MelFrontEnd) -> None:
        super().__init__(spec)
        filters = torch.tensor(spec.filters())
        self.keep("filters", filters.float())
        inverse = filters.T * torch.tensor(spec.areas()) if spec.correction_db else torch.linalg.pinv(filters)
        self.keep("inverse", inverse.float())
        self.keep("cosines", torch.tensor(spec.cosines()).float())
        self.keep("phase_bins", torch.tensor(spec.phase_bins()))
        self.keep("heard", torch.arange(spec.framing.bins) < spec.heard_bins)

    def analyse(self, body: Tensor, mic: Tensor | None) -> Analysis:
        spectrum, lookahead_hops = self.stft(body) * self.heard, self.spec.lookahead_hops
        level = self.level(power(spectrum))
        relative = (spectrum.abs() @ self.filters.T).square() / level
        inputs = [to_log(delayed(relative, lookahead_hops))]
        if self.spec.with_mfccs:
            inputs.append(to_log(relative) @ self.cosines.T)
        source = spectrum if self.spec.correction_db else unit(spectrum) * level.sqrt()
        carrier = delayed(source[..., self.phase_bins], lookahead_hops)
        return Analysis([part.unsqueeze(2) for part in inputs], [carrier])

    def synthesise(self, output: Tensor, analysis: Analysis) -> Tensor:
        logs, most = output.squeeze(2), self.spec.most_nepers
        mels = logs.clamp(-most, most).exp() if most else magnitude_from_log(logs)
        return self.istft((mels @ self.inverse.T).relu() * analysis.carried[0])
