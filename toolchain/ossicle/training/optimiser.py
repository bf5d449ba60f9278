"""Muon for weight matrices and Adam for the rest, on one warm-up and decay schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ossicle.models.layers.pytorch import LayerOnClips
from ossicle.models.pytorch.module import ModuleOnClips

WARM_UP_SHARE = 0.03
GRADIENT_LIMIT = 1.0
MOMENTUM = 0.95
# Orthogonalising a thinner matrix than this only adds noise.
THINNEST_FOR_MUON = 8


def trained_matrices(network: nn.Module) -> list[Tensor]:
    layers = [module for module in network.modules() if isinstance(module, LayerOnClips | ModuleOnClips)]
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


def _orthogonalised(update: Tensor) -> Tensor:
    """Muon's five Newton-Schulz steps. torch.optim.Muon takes them in bfloat16, which most CPUs emulate."""
    tall = update.shape[0] > update.shape[1]
    x: Tensor = (update.T if tall else update) / (update.square().sum().sqrt() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Optimiser:
    def __init__(self, network: nn.Module, learning_rate: float, weight_decay: float, steps: int) -> None:
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.steps = steps
        self.parameters = [each for each in network.parameters() if each.requires_grad]
        self.wide = [matrix for matrix in trained_matrices(network) if min(matrix.shape) >= THINNEST_FOR_MUON]
        self.momenta = [torch.zeros_like(matrix) for matrix in self.wide]
        rest = [each for each in self.parameters if not any(each is matrix for matrix in self.wide)]
        self.adam = torch.optim.Adam(rest, betas=(0.9, 0.98))

    @torch.no_grad()
    def step(self, index: int) -> None:
        progress = (index + 0.5) / self.steps
        rate = self.learning_rate * min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
        nn.utils.clip_grad_norm_(self.parameters, GRADIENT_LIMIT)
        for parameter in self.parameters:
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)
        for matrix, momentum in zip(self.wide, self.momenta, strict=True):
            assert matrix.grad is not None
            update = _orthogonalised(matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM))
            # This size makes a step about as large as one of Adam's.
            matrix.mul_(1 - rate * self.weight_decay).sub_(
                update, alpha=rate * 0.2 * max(matrix.shape) ** 0.5
            )
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()

    def state(self) -> dict[str, Tensor]:
        return {f"{index}/momentum": momentum for index, momentum in enumerate(self.momenta)} | {
            f"{index}/{name}": value
            for index, values in self.adam.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """State goes by place. If layers have changed places it is dropped, and soon mounts up again."""
        adam, rest = self.adam.state_dict(), self.adam.param_groups[0]["params"]
        entries = [(int(key.split("/")[0]), key.split("/")[1], value) for key, value in tensors.items()]
        for index, name, value in entries:
            if name != "step" and value.shape != (self.wide if name == "momentum" else rest)[index].shape:
                return
        for index, name, value in entries:
            if name == "momentum":
                self.momenta[index].copy_(value)
            else:
                adam["state"].setdefault(index, {})[name] = value
        self.adam.load_state_dict(adam)
