"""GRU and LSTM layers."""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from ossicle.models.layers.base import Weights
from ossicle.models.layers.pytorch.base import LayerOnClips
from ossicle.models.layers.pytorch.gru_steps import gru_states
from ossicle.models.layers.recurrent import GatedCell, Gru, Lstm


class _CellOnClips[AnyCell: GatedCell](LayerOnClips[AnyCell]):
    stock: ClassVar[type[nn.GRU | nn.LSTM]]

    def __init__(self, layer: AnyCell, weights: Weights) -> None:
        super().__init__(layer, weights)
        self.cell = self.stock(weights[layer.matrices[0]].shape[1], layer.channels)

    def _along(self, axis: int, x: Tensor) -> Tensor:
        steps = x.movedim(axis, 0)
        return self._states(steps.flatten(1, 2)).view(*steps.shape[:3], -1).movedim(0, axis)

    def _states(self, steps: Tensor) -> Tensor:
        states: Tensor = self.cell(steps)[0]
        return states


class GruOnClips(_CellOnClips[Gru], of=Gru):
    stock = nn.GRU
    cell: nn.GRU

    def _states(self, steps: Tensor) -> Tensor:
        return gru_states(self.cell, steps) if self.training and steps.is_cpu else super()._states(steps)

    def forward(self, x: Tensor) -> Tensor:
        if (context := self.layer.context) is None:
            return self._along(1 if self.layer.axis == "time" else 2, x)
        batch, hops = x.shape[:2]
        blocks = functional.pad(x, (0, 0, 0, 0, 0, -hops % context)).reshape(-1, context, *x.shape[2:])
        y = self._along(1, blocks)
        return y.reshape(batch, -1, *y.shape[2:])[:, :hops]


class LstmOnClips(_CellOnClips[Lstm], of=Lstm):
    stock = nn.LSTM

    def forward(self, x: Tensor) -> Tensor:
        if (every := self.layer.every) == 1:
            return self._along(1, x)
        hops = x.shape[1]
        whole_chunks = functional.pad(x, (0, 0, 0, 0, 0, -hops % every))
        stepped = self._along(1, whole_chunks[:, every - 1 :: every])
        held = stepped.unsqueeze(2).expand(-1, -1, every, -1, -1).flatten(1, 2)
        return functional.pad(held, (0, 0, 0, 0, every - 1, 0))[:, :hops]
