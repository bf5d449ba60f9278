"""The arithmetic of frontends/guard.py."""

import torch
from torch import Tensor
from torch.nn import functional

from ossicle.models.frontends import guard
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.pytorch.base import delayed

# Far under one step of 16 bits. It leaves silence at a gain of one.
_TINY = 1e-6


def _heard(front_end: FrontEnd, audio: Tensor) -> Tensor:
    """The peak and the root of the power of the span up to each hop, as (batch, hops, 2)."""
    hop, span = front_end.hop, guard.span_hops(front_end)
    hops = torch.cat([audio[:, :hop]] * (span - 1) + [audio], 1).unfold(1, span * hop, hop)
    return torch.stack([(hops.amax(-1) - hops.amin(-1)) / 2, hops.std(-1, correction=0)], -1)


def guard_gains(front_end: FrontEnd, stream: Tensor, body: Tensor, mic: Tensor | None) -> Tensor:
    """The gain for each sample of `stream`, which is what the front end made of these inputs."""
    sensor = body if (front_end.uses_sensor and front_end.hears.body) or mic is None else mic
    heard = guard.sensor_gain(front_end) * _heard(front_end, sensor)
    if mic is not None and front_end.needs_mic:
        heard = torch.maximum(heard, _heard(front_end, mic))
    count = guard.recent_hops(front_end)
    recent = functional.pad(delayed(heard, front_end.lookahead_hops), (0, 0, count - 1, 0)).unfold(
        1, count, 1
    )
    peaks, powers = recent[:, :, 0], recent[:, :, 1].square()
    standing_out = powers.amax(-1) - guard.FLOOR_SPREAD * powers.amin(-1)
    most_power = guard.POWER_RATIO * torch.maximum(powers.mean(-1), standing_out)

    made = stream.unflatten(1, (-1, front_end.hop))
    span = guard.span_hops(front_end)
    made_power = functional.pad(made.square().mean(-1), (span - 1, 0)).unfold(1, span, 1).mean(-1)
    gain = torch.minimum(
        (guard.PEAK_RATIO * peaks.amax(-1) + _TINY) / (made.abs().amax(-1) + _TINY),
        (most_power + _TINY**2).sqrt() * (made_power + _TINY**2).rsqrt(),
    ).clamp(max=1)
    first = torch.minimum(functional.pad(gain[:, :-1], (1, 0), value=1), gain)
    ramp = torch.arange(1, front_end.hop + 1, device=stream.device) / front_end.hop
    return torch.lerp(first[..., None], gain[..., None], ramp).flatten(1)
