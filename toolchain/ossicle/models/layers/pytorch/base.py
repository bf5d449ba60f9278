"""What the PyTorch forms of all layers share."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ossicle.models.layers.base import NetworkLayer, Weights


class LayerOnClips[Described: NetworkLayer](nn.Module):
    """Maps (batch, hops, positions, channels) tensors to another. A subclass says which layer it is `of`.

    Weights with a dot in their names belong to PyTorch's own modules, which the subclass makes.
    """

    forms: ClassVar[dict[type[NetworkLayer], type[LayerOnClips[Any]]]] = {}

    def __init_subclass__(cls, of: type[NetworkLayer] | None = None) -> None:
        super().__init_subclass__()
        if of is not None:
            cls.forms[of] = cls

    def __init__(self, layer: Described, weights: Weights) -> None:
        super().__init__()
        self.layer = layer
        for name, values in weights.items():
            if "." not in name:
                self.register_parameter(name, nn.Parameter(torch.empty(values.shape)))

    def matrices(self) -> list[Tensor]:
        return [self.get_parameter(name) for name in self.layer.matrices]
