"""Muon for weight matrices and AdamW for the rest, on one warm-up and decay schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ossicle.networks.layers import Layer

WARM_UP_SHARE = 0.03
GRADIENT_LIMIT = 1.0
# Orthogonalising a thinner matrix than this only adds noise.
THINNEST_FOR_MUON = 8


def trained_matrices(network: nn.Module) -> list[Tensor]:
    layers = [module for module in network.modules() if isinstance(module, Layer)]
    return [matrix for layer in layers for matrix in layer.matrices() if matrix.requires_grad]


@contextmanager
def rounded_to_int8(matrices: list[Tensor]) -> Iterator[None]:
    """Run with weights as the chip has them. Gradients taken meanwhile apply to the exact weights."""
    exact = [matrix.detach().clone() for matrix in matrices]
    for matrix in matrices:
        step = matrix.detach().abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
        matrix.data.div_(step).round_().mul_(step)
    try:
        yield
    finally:
        for matrix, value in zip(matrices, exact, strict=True):
            matrix.data.copy_(value)


class Optimiser:
    def __init__(self, network: nn.Module, learning_rate: float, weight_decay: float, steps: int) -> None:
        self.learning_rate = learning_rate
        self.steps = steps
        self.parameters = {name: each for name, each in network.named_parameters() if each.requires_grad}
        wide = [matrix for matrix in trained_matrices(network) if min(matrix.shape) >= THINNEST_FOR_MUON]
        rest = [each for each in self.parameters.values() if not any(each is matrix for matrix in wide)]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Muon(wide, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0),
        ]

    def step(self, index: int) -> None:
        progress = (index + 0.5) / self.steps
        share = min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
        gradients = [each.grad for each in self.parameters.values() if each.grad is not None]
        nn.utils.clip_grad_norm_(self.parameters.values(), GRADIENT_LIMIT)
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        for part in self.parts:
            part.param_groups[0]["lr"] = share * self.learning_rate
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}/{index}/{name}": value
            for number, part in enumerate(self.parts)
            for index, values in part.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states = [part.state_dict() for part in self.parts]
        for key, value in tensors.items():
            number, index, name = key.split("/")
            states[int(number)]["state"].setdefault(int(index), {})[name] = value
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
