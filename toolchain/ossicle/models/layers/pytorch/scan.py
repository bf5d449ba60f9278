"""Mamba's selective scan, in plain PyTorch on any device."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ossicle.models.layers.pytorch.base import LayerOnClips
from ossicle.models.layers.scan import SelectiveScan


class _Recurrence(torch.autograd.Function):
    """h[t] = decay[t] * h[t-1] + drive[t] along axis 0, at one in-place operation a step each way."""

    @staticmethod
    def forward(context: Any, decay: Tensor, drive: Tensor) -> Tensor:
        states = drive.clone()
        rows = states.unbind()
        for previous, row, factor in zip(rows, rows[1:], decay[1:], strict=False):
            row.addcmul_(previous, factor)
        context.save_for_backward(decay, states)
        return states

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        decay, states = context.saved_tensors
        drive_gradient = gradients[0].clone(memory_format=torch.contiguous_format)
        rows = drive_gradient.unbind()[::-1]
        for later, row, factor in zip(rows, rows[1:], decay.unbind()[::-1], strict=False):
            row.addcmul_(later, factor)
        decay_gradient = torch.empty_like(decay)
        decay_gradient[0] = 0
        torch.mul(drive_gradient[1:], states[:-1], out=decay_gradient[1:])
        return decay_gradient, drive_gradient


class SelectiveScanOnClips(LayerOnClips[SelectiveScan], of=SelectiveScan):
    log_rate: Tensor
    skip: Tensor

    def forward(self, x: Tensor, step: Tensor, b: Tensor, c: Tensor, gate: Tensor) -> Tensor:
        # Hops first, so that each step of the recurrence is contiguous.
        signal, step, b, c = (part.squeeze(2).transpose(0, 1).contiguous() for part in (x, step, b, c))
        interval = functional.softplus(step).unsqueeze(-1)
        decay = (interval * -self.log_rate.exp()).exp()
        states = _Recurrence.apply(decay, (interval * signal.unsqueeze(-1)) @ b.unsqueeze(2))
        read: Tensor = (c.unsqueeze(2) @ states.mT).transpose(0, 1)
        return (read + self.skip * x) * functional.silu(gate)
