"""Convolutions along positions and along hops."""

from torch import Tensor, nn
from torch.nn import functional

from ossicle.models.layers.base import Weights
from ossicle.models.layers.convolution import NORM_EPSILON, Conv, Filters, TimeConv
from ossicle.models.layers.pytorch.base import LayerOnClips


class _FiltersOnClips[AnyFilters: Filters](LayerOnClips[AnyFilters]):
    weight: Tensor
    bias: Tensor | None

    def __init__(self, layer: AnyFilters, weights: Weights) -> None:
        super().__init__(layer, weights)
        self.groups = layer.channels if layer.depthwise else 1
        if not layer.bias:
            self.bias = None

    @property
    def taps(self) -> Tensor:
        """The weights as (outputs, kernel, inputs)."""
        return self.weight.view(self.layer.channels, self.layer.kernel, -1)


class ConvOnClips(_FiltersOnClips[Conv], of=Conv):
    def __init__(self, layer: Conv, weights: Weights) -> None:
        super().__init__(layer, weights)
        self.norm = nn.BatchNorm2d(layer.channels, NORM_EPSILON) if layer.norm else None

    def forward(self, x: Tensor) -> Tensor:
        layer = self.layer
        if layer.kernel == layer.stride == 1 and not layer.margin and not layer.depthwise:
            planes = functional.linear(x, self.weight, self.bias).permute(0, 3, 1, 2)
        else:
            filters = self.taps.unsqueeze(1).permute(0, 3, 1, 2)
            planes = functional.conv2d(
                x.permute(0, 3, 1, 2),
                filters,
                self.bias,
                (1, layer.stride),
                (0, layer.margin),
                1,
                self.groups,
            )
        if self.norm is not None:
            planes = self.norm(planes)
        y = planes.permute(0, 2, 3, 1)
        return y.relu() if layer.relu else y


class TimeConvOnClips(_FiltersOnClips[TimeConv], of=TimeConv):
    def forward(self, x: Tensor) -> Tensor:
        planes = functional.pad(x, (0, 0, 0, 0, self.layer.kernel - 1, 0)).permute(0, 3, 1, 2)
        filters = self.taps.unsqueeze(2).permute(0, 3, 1, 2)
        y = functional.conv2d(planes, filters, self.bias, groups=self.groups).permute(0, 2, 3, 1)
        return y if self.layer.activation == "none" else getattr(functional, self.layer.activation)(y)
