"""A GRU's recurrence with its gradient written out.

On a CPU PyTorch's own records a dozen small operations a step. Here all that does not depend on the
step before is done for every step at once, which trains several times faster.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _GruSteps(torch.autograd.Function):
    """From the input's part of the gates, (steps, rows, 3 * units) in PyTorch's order, to the states."""

    @staticmethod
    def forward(context: Any, driven: Tensor, weight: Tensor, candidate_bias: Tensor) -> Tensor:
        steps, rows, units = len(driven), driven.shape[1], weight.shape[1]
        # One contiguous block a gate. The last is the state's part of the candidate.
        gates = driven.unflatten(2, (3, units)).transpose(1, 2).clone(memory_format=torch.contiguous_format)
        candidates = gates[:, 2].clone()
        gates[:, 2] = candidate_bias
        states = driven.new_zeros(steps + 1, rows, units)
        by_gate = weight.view(3, units, units).mT.contiguous()
        parts = gates, gates[:, :2], *gates.unbind(1), candidates, states, states[1:]
        for whole, sigmoids, reset, update, recalled, candidate, before, after in zip(*parts, strict=False):
            whole.baddbmm_(before.expand(3, -1, -1), by_gate)
            sigmoids.sigmoid_()
            # A sigmoid is several times faster than tanh.
            candidate.addcmul_(reset, recalled).mul_(2).sigmoid_().mul_(2).sub_(1)
            torch.lerp(candidate, before, update, out=after)
        context.save_for_backward(gates, candidates, states, weight)
        return states[1:]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, candidates, states, weight = context.saved_tensors
        reset, update, recalled = gates.unbind(1)
        before = states[:-1]
        # How each sum moves the new state.
        through_candidate = torch.ops.aten.tanh_backward(1 - update, candidates)
        slopes = gates.new_empty(*candidates.shape[:2], 3, candidates.shape[2])
        slopes[:, :, 0] = torch.ops.aten.sigmoid_backward(through_candidate * recalled, reset)
        slopes[:, :, 1] = torch.ops.aten.sigmoid_backward(before - candidates, update)
        torch.mul(through_candidate, reset, out=slopes[:, :, 2])
        totals = torch.cat([torch.zeros_like(states[:1]), gradients[0]])
        parts = slopes, slopes.flatten(2), update, totals, totals[1:], totals[1:, :, None]
        for slope, flat, kept, earlier, total, spread in reversed(list(zip(*parts, strict=False))):
            slope.mul_(spread)
            earlier.addcmul_(total, kept).addmm_(flat, weight)
        weight_gradient = slopes.flatten(2).flatten(0, 1).T @ before.flatten(0, 1)
        bias_gradient = slopes[:, :, 2].sum((0, 1))
        torch.mul(through_candidate, totals[1:], out=slopes[:, :, 2])
        return slopes.flatten(2), weight_gradient, bias_gradient


def gru_states(cell: nn.GRU, x: Tensor) -> Tensor:
    """What `cell` gives for (steps, rows, channels), from a state of zeros."""
    into, back, into_bias, back_bias = cell.parameters()
    gate_bias, candidate_bias = back_bias.split(2 * cell.hidden_size)
    driven = functional.linear(x, into, into_bias + functional.pad(gate_bias, (0, cell.hidden_size)))
    states: Tensor = _GruSteps.apply(driven, back, candidate_bias)
    return states
