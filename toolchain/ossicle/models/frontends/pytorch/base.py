"""The transform, level reference and log scale that all front ends share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ossicle.models.frontends.base import (
    LEVEL_FLOOR,
    LEVEL_MIC_SHARE,
    LEVEL_SECONDS,
    LOG_CEILING,
    LOG_FLOOR,
    LOG_OFFSET,
    LOG_SCALE,
    SILENT_POWER,
    UNIT_EPSILON,
    FrontEnd,
)

_AVERAGE_BLOCK_HOPS = 512


@dataclass(frozen=True)
class Analysis:
    """The network's inputs, each (batch, hops, positions, channels), and what synthesis needs."""

    inputs: list[Tensor]
    carried: list[Tensor]


def power(spectrum: Tensor) -> Tensor:
    return spectrum.real.square() + spectrum.imag.square()


def unit(spectrum: Tensor) -> Tensor:
    """Each bin's phase as a unit vector; zero stays zero."""
    return spectrum * (power(spectrum) + UNIT_EPSILON).rsqrt()


def to_log(relative_power: Tensor) -> Tensor:
    return LOG_SCALE * (relative_power + LOG_FLOOR).log() + LOG_OFFSET


def magnitude_from_log(value: Tensor) -> Tensor:
    return ((value.clamp(max=LOG_CEILING) - LOG_OFFSET) / (2 * LOG_SCALE)).exp()


def delayed(values: Tensor, hops: int) -> Tensor:
    """(batch, hops, n) values as they were `hops` earlier; zero before the start."""
    return functional.pad(values, (0, 0, hops, 0))[:, : values.shape[1]]


def running_average(values: Tensor, decay: float) -> Tensor:
    """y[t] = decay * y[t-1] + (1 - decay) * x[t] from zero, over the hops of (batch, hops, n) values."""
    if values.is_complex():
        parts = running_average(torch.view_as_real(values).flatten(2), decay)
        return torch.view_as_complex(parts.unflatten(2, (-1, 2)))
    ages = torch.arange(min(values.shape[1], _AVERAGE_BLOCK_HOPS), device=values.device)
    # The threshold keeps slow denormal numbers out of the product.
    weights = functional.threshold((1 - decay) * decay ** (ages[:, None] - ages).abs(), 1e-18, 0).tril()
    blocks: list[Tensor] = []
    for block in values.split(_AVERAGE_BLOCK_HOPS, 1):
        hops = block.shape[1]
        average = weights[:hops, :hops] @ block
        blocks.append(average + blocks[-1][:, -1:] * decay ** (ages[:hops, None] + 1) if blocks else average)
    return torch.cat(blocks, 1)


class ClipFrontEnd(nn.Module, ABC):
    """Works on whole clips, with the result that the C gives one hop at a time.

    Hop t's frame ends with that hop's last sample, with silence before the clip.
    """

    analysis_window: Tensor
    synthesis_window: Tensor

    def __init__(self, spec: FrontEnd) -> None:
        super().__init__()
        self.spec = spec
        self.framing = spec.framing
        self.keep("analysis_window", torch.tensor(spec.framing.analysis_window()).float())
        self.keep("synthesis_window", torch.tensor(spec.framing.synthesis_window()).float())

    def keep(self, name: str, table: Tensor) -> None:
        """A table that follows the module to its device, and stays out of its weights."""
        self.register_buffer(name, table, persistent=False)

    @abstractmethod
    def analyse(self, body: Tensor, mic: Tensor | None) -> Analysis:
        """From (batch, samples) audio of a whole number of hops, full scale being 1."""

    @abstractmethod
    def synthesise(self, output: Tensor, analysis: Analysis) -> Tensor:
        """Audio as long as the input, `delay_samples` late. It has yet to pass the guard."""

    def stft(self, audio: Tensor) -> Tensor:
        window, hop = self.framing.window, self.framing.hop
        frames = functional.pad(audio, (window - hop, 0)).unfold(1, window, hop)
        # An accelerometer carries gravity as an offset, which the window would leak into low bins.
        centred = frames - frames.mean(-1, keepdim=True)
        spectrum: Tensor = torch.fft.rfft(centred * self.analysis_window, self.framing.fft_size)[..., 1:]
        return spectrum

    def istft(self, spectrum: Tensor) -> Tensor:
        return self.overlap_add(torch.fft.irfft(functional.pad(spectrum, (1, 0))))

    def overlap_add(self, frames: Tensor) -> Tensor:
        window, played = self.framing.window, self.framing.played
        parts = (frames[..., window - played : window] * self.synthesis_window).split(self.framing.hop, -1)
        return torch.stack([delayed(part, age) for age, part in enumerate(parts)]).sum(0).flatten(1)

    def level(self, body_power: Tensor, mic_power: Tensor | None = None) -> Tensor:
        """The sensor's recent speech power, (batch, hops, 1).

        Frames count by their own power, so the level rises at once and holds through pauses.
        """
        frame = body_power.mean(-1, keepdim=True) + SILENT_POWER
        if mic_power is not None:
            frame = frame + LEVEL_MIC_SHARE * mic_power.mean(-1, keepdim=True)
        averages = running_average(torch.cat([frame.square(), frame], -1), self.framing.decay(LEVEL_SECONDS))
        return averages[..., :1] / averages[..., 1:] + LEVEL_FLOOR
