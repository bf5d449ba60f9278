"""Convolution over height and width. Pointwise and dense layers are its 1x1 case."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import (
    Requantisation,
    Rounding,
    accumulator_bounds,
    quantise_weights,
    spare_bits_for,
)
from ossicle.compiler.graph import INTEGER_TYPES, Observer, Operator, State
from ossicle.compiler.kernel import Buffer, Constant, Kernel, aligned, render
from ossicle.compiler.tensor import UNCLAMPED, Array, NumberType, Quantisation, Tensor

_HOST_LANES = 16
"""Portable rows of weights are padded with zeros to whole SIMD registers."""
_SHORT_ROW = 10
"""Rows up to this long would fill too little of a register, so the lanes take output channels instead."""


@dataclass(eq=False, kw_only=True)
class Conv(Operator):
    """Several inputs are read as if joined along channels. Padding holds real zeros.

    Quantised: clip(requantisation(bias + sum(weight * (input - zero_point))) + zero_point, *limits).
    """

    weight: Array
    """[outputs, height, width, inputs]. Depthwise: [outputs, height, width, 1], and output o reads
    input o // depth_multiplier. Float, then integers."""
    bias: Array
    """Float, then int32."""
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, bottom, left, right."""
    depthwise: bool = False
    clamp: tuple[float, float] = UNCLAMPED
    """The activation, in real values: (0, inf) is ReLU."""
    slopes: Array | None = None
    """For each output channel, what negative results are multiplied by. Only the last pass gives them."""
    requantisation: Requantisation | None = None
    """With one multiplier and shift for each output channel."""
    weight_bits: int = 8
    """Or 16, of which a row keeps as many as its 32-bit sum has room for."""

    number_types: ClassVar[tuple[NumberType, ...]] = INTEGER_TYPES
    mixes_types: ClassVar[bool] = True
    honours_spare_bits: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        if self.depthwise:
            return "DepthwiseConv"
        return "Dense" if self.is_pointwise and self.output.positions == 1 else "Conv"

    @property
    def macs(self) -> int:
        return self.output.positions * self.weight.size

    @property
    def input_channels(self) -> int:
        return sum(tensor.channels for tensor in self.inputs)

    @property
    def depth_multiplier(self) -> int:
        return len(self.weight) // self.input_channels

    @property
    def kernel_size(self) -> tuple[int, int]:
        return self.weight.shape[1], self.weight.shape[2]

    @property
    def is_pointwise(self) -> bool:
        return self.kernel_size == self.stride == (1, 1) and not any(self.padding) and not self.depthwise

    @property
    def is_affine(self) -> bool:
        """Whether it only scales, offsets and clamps each channel."""
        is_scalar = self.depthwise and self.weight.size == self.inputs[0].channels == self.output.channels
        return is_scalar and self.stride == (1, 1) and not any(self.padding)

    @property
    def output_size(self) -> tuple[int, int]:
        """Height and width, whatever shape the output tensor gives them."""
        height, width = (
            (extent + sum(self.padding[2 * axis : 2 * axis + 2]) - self._reach(axis)) // self.stride[axis] + 1
            for axis, extent in enumerate(self.inputs[0].image_shape[:2])
        )
        return height, width

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest integer output: saturation and the activation in one."""
        return self.output.format.limits(self.clamp)

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        sums = self._sums(inputs, np.float32)
        if self.slopes is not None:
            rows = sums.reshape(-1, len(self.weight))
            sums = np.where(rows < 0, rows * self.slopes, rows).reshape(sums.shape)
        return np.asarray(np.clip(sums, *self.clamp))

    def spare_input_bits(self) -> int:
        return spare_bits_for(self.weight)

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        """An output step finer than the accumulator's would add nothing, and would not fit SMMULR."""
        steepest = 1 if self.slopes is None else np.maximum(np.abs(self.slopes), 1)
        finest = float((self._integer_weights()[2] * steepest).max()) / Rounding.HIGH_WORD.largest_ratio
        return replace(proposed, scale=max(proposed.scale, finest))

    def quantise(self, rounding: Rounding) -> None:
        self.weight, self.bias, steps = self._integer_weights()
        ratios = steps / self.output.format.scale
        self.requantisation = Requantisation.from_ratios(ratios, rounding)
        if self.slopes is not None:
            negative = Requantisation.from_ratios(ratios * self.slopes, rounding).multiplier
            self.requantisation = replace(self.requantisation, negative_multiplier=negative)

    def largest_accumulator(self) -> int:
        return int(accumulator_bounds(self.weight, self.bias, self._input_peak).max())

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        assert self.requantisation is not None
        centred = [
            values - tensor.format.zero_point for values, tensor in zip(inputs, self.inputs, strict=True)
        ]
        # Doubles hold these sums exactly, and NumPy multiplies them far faster than integers.
        sums = self._sums(centred, np.float64).reshape(-1, len(self.weight))
        scaled = self.requantisation.apply(sums) + self.output.format.zero_point
        return np.asarray(np.clip(scaled, *self.limits)).reshape(-1, *self.output.shape)

    def portable_kernel(self) -> Kernel:
        assert self.requantisation is not None
        if self.depthwise:
            # Channels last, so that the inner loop runs along memory.
            weight = np.moveaxis(self.weight, 0, -1)
            depth = self.weight[0].size * self.input_channels
        else:
            weight = self.weight.reshape(len(self.weight), -1)
            depth = (
                weight.shape[1] if weight.shape[1] <= _SHORT_ROW else aligned(weight.shape[1], _HOST_LANES)
            )
            weight = np.pad(weight, ((0, 0), (0, depth - weight.shape[1])))
            if depth <= _SHORT_ROW:
                weight = weight.T
        constants = [
            Constant("weight", weight, reads=self.output.positions),
            Constant("bias", self.bias),
            Constant("multiplier", self.requantisation.multiplier),
            Constant("shift", self.requantisation.shift.astype(np.int8)),
        ]
        if self.requantisation.negative_multiplier is not None:
            constants.append(Constant("negative_multiplier", self.requantisation.negative_multiplier))
        scratch = [Buffer("window", np.int16, depth), Buffer("sums", np.int32, len(self.weight))]
        weight_steps = (1, len(self.weight)) if depth <= _SHORT_ROW else (depth, 1)
        body = render("portable/conv.c.j2", node=self, depth=depth, weight_steps=weight_steps)
        return Kernel(body, constants, scratch)

    def input_slices(self) -> Iterator[tuple[Tensor, slice]]:
        """Each input, with the joined channels that it supplies."""
        start = 0
        for tensor in self.inputs:
            yield tensor, slice(start, start + tensor.channels)
            start += tensor.channels

    @property
    def _input_peak(self) -> int:
        # An int8 kernel may fold the zero point into the bias, and so add both parts separately.
        return max(-tensor.format.low + abs(tensor.format.zero_point) for tensor in self.inputs)

    def _reach(self, axis: int) -> int:
        return (self.kernel_size[axis] - 1) * self.dilation[axis] + 1

    def _integer_weights(self) -> tuple[Array, Array, Array]:
        scales = np.concatenate([np.full(tensor.channels, tensor.format.scale) for tensor in self.inputs])
        means = np.concatenate([tensor.mean_steps for tensor in self.inputs])
        if self.depthwise:
            scales, means = np.repeat([scales, means], self.depth_multiplier, axis=1).reshape(2, -1, 1, 1, 1)
        return quantise_weights(self.weight * scales, self.bias, self._input_peak, means, self.weight_bits)

    def taps(self, inputs: list[Array], dtype: type[np.float32 | np.float64]) -> Iterator[Array]:
        """What each tap of the kernel reads, as [hops * positions, channels]."""
        top, bottom, left, right = self.padding
        parts = [values.reshape(len(values), *self.inputs[0].image_shape[:2], -1) for values in inputs]
        image = np.concatenate(parts, axis=-1, dtype=dtype)
        if self.depthwise:
            image = np.repeat(image, self.depth_multiplier, axis=-1)
        if any(self.padding):
            image = np.pad(image, ((0, 0), (top, bottom), (left, right), (0, 0)))
        height, width = self.output_size
        for row, column in np.ndindex(self.kernel_size):
            shifted = image[
                :, row * self.dilation[0] :: self.stride[0], column * self.dilation[1] :: self.stride[1]
            ]
            yield shifted[:, :height, :width].reshape(-1, image.shape[-1])

    def _sums(self, inputs: list[Array], dtype: type[np.float32 | np.float64]) -> Array:
        weight: Array = self.weight.astype(dtype)
        sums: Array = np.tile(self.bias.astype(dtype), (len(inputs[0]) * self.output.size // len(weight), 1))
        for (row, column), taps in zip(np.ndindex(self.kernel_size), self.taps(inputs, dtype), strict=True):
            sums += taps * weight[:, row, column, 0] if self.depthwise else taps @ weight[:, row, column].T
        return sums.reshape(-1, *self.output.shape)
