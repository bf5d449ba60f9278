"""Causal convolution along hops."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ossicle.compiler.arithmetic import spare_bits_for
from ossicle.compiler.graph import Observer, State
from ossicle.compiler.kernel import Buffer, Kernel, aligned, render
from ossicle.compiler.operators import curves
from ossicle.compiler.operators.finish import FINEST_BITS, Finish
from ossicle.compiler.operators.projection import (
    VECTOR_SLACK,
    Batch,
    ProductPlanner,
    Projecting,
    Projection,
    product_constants,
    with_products,
)
from ossicle.compiler.operators.real_functions import REAL_FUNCTIONS
from ossicle.compiler.tensor import Array, Quantisation


@dataclass(eq=False, kw_only=True)
class TimeConv(Projecting):
    """Each position is filtered on its own, with zeros before the first hop."""

    weight: Array
    """[outputs, taps, inputs], or depthwise [channels, taps, 1]. The last tap is the present hop."""
    bias: Array
    depthwise: bool = False
    activation: Literal["none", "relu", "silu"] = "none"

    honours_spare_bits: ClassVar[bool] = True

    @property
    def taps(self) -> int:
        return int(self.weight.shape[1])

    @property
    def macs(self) -> int:
        return self.output.positions * self.weight.size

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        windows = self.windows(inputs[0], state)
        weight = self.weight.reshape(len(self.weight), -1)
        sums = (windows * weight).sum(axis=-1) if self.depthwise else windows @ weight.T
        return REAL_FUNCTIONS[self.activation](sums + self.bias).reshape(-1, *self.output.shape)

    def spare_input_bits(self) -> int:
        return spare_bits_for(self.weight)

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        return Finish(self.activation, self._bits, proposed).feasible_output

    def largest_accumulator(self) -> int:
        return self._projection.largest_sum

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        windows, projection = self.windows(inputs[0], state), self._projection
        if self.depthwise:
            sums = (windows * projection.weight).sum(axis=-1) + projection.bias
            values = curves.high_word(sums, projection.multiplier)
        else:
            values = projection.apply(windows)
        return self._finish.apply(values).reshape(-1, *self.output.shape)

    def kernel(self, plan: ProductPlanner) -> Kernel:
        positions, channels = self.output.positions, self.inputs[0].channels
        stride = aligned(self.taps * channels, 2)
        batch = Batch("filter", self._projection, positions, stride, calls=1)
        kernel = Kernel(constants=self._finish.constants, includes=[curves.CURVES_HEADER], in_place=(0,))
        if self.depthwise:
            kernel.body = render("portable/time_depthwise.c.j2", node=self, finish=self._finish)
            kernel.constants += product_constants(batch, self._projection.weight)
            if self.taps > 1:
                kernel.state = [Buffer("history", np.int16, self.output.size * (self.taps - 1))]
            return kernel
        product = plan(batch)
        kernel.body = render(
            "portable/time_conv.c.j2", node=self, stride=stride, product=product, finish=self._finish
        )
        kernel.state = [Buffer("windows", np.int16, positions * stride + VECTOR_SLACK)]
        kernel.scratch = [Buffer("sums", np.int32, self.output.size)]
        return with_products(kernel, product)

    def windows(self, values: Array, state: State) -> Array:
        """[hops, positions, channels, taps] if depthwise, else [hops, positions, taps * channels]."""
        values = values.reshape(len(values), self.output.positions, -1)
        past = state.get("past", np.zeros((self.taps - 1, *values.shape[1:]), values.dtype))
        joined = np.concatenate([past, values])
        state["past"] = joined[len(values) :].copy()
        windows = sliding_window_view(joined, self.taps, axis=0)
        return windows if self.depthwise else windows.swapaxes(2, 3).reshape(*values.shape[:2], -1)

    @property
    def _unscaled(self) -> Projection:
        source = self.inputs[0]
        means = source.mean_steps[:, None] if self.depthwise else np.tile(source.mean_steps, self.taps)
        return Projection.of(self.weight.reshape(len(self.weight), -1), self.bias, source, means)

    @cached_property
    def _bits(self) -> int:
        return min(self._unscaled.fraction_bits, FINEST_BITS)

    @cached_property
    def _projection(self) -> Projection:
        projection = self._unscaled.scaled(2.0**self._bits)
        return projection.narrowed() if self.narrow and not self.depthwise else projection

    @property
    def _finish(self) -> Finish:
        return Finish(self.activation, self._bits, self.output.format)
