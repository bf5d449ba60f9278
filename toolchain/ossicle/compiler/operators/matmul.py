"""Products of two matrices that are both computed, as in attention."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import rounding_shift, saturate
from ossicle.compiler.graph import Observer, Operator, State
from ossicle.compiler.kernel import Kernel, render
from ossicle.compiler.tensor import Array, Quantisation

_GUARD_BITS, _MULTIPLIER_BITS = 8, 30


@dataclass(eq=False, kw_only=True)
class MatMul(Operator):
    """[batch, rows, depth] and [batch, columns, depth] give [batch, rows, columns]. Sums have 64 bits."""

    batch: int

    honours_spare_bits: ClassVar[bool] = True

    @property
    def depth(self) -> int:
        return self.inputs[0].channels

    @property
    def macs(self) -> int:
        return self.output.size * self.depth

    def matrices(self, inputs: list[Array]) -> list[Array]:
        return [values.reshape(len(values) * self.batch, -1, self.depth) for values in inputs]

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        first, second = self.matrices(inputs)
        return np.asarray(first @ second.swapaxes(1, 2))

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        return replace(proposed, scale=max(proposed.scale, self._step))

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        # Doubles hold these sums exactly, and NumPy multiplies them far faster than integers.
        first, second = (each.astype(np.float64) for each in self.matrices(inputs))
        shift, multiplier = self._scaling
        sums = saturate((first @ second.swapaxes(1, 2)).astype(np.int64) >> shift, 32)
        to = self.output.format
        return np.asarray(np.clip(rounding_shift(sums * multiplier, _MULTIPLIER_BITS), to.low, to.high))

    def portable_kernel(self) -> Kernel:
        shift, multiplier = self._scaling
        values = {"shift": shift, "multiplier": multiplier, "bits": _MULTIPLIER_BITS}
        return Kernel(render("portable/matmul.c.j2", node=self, **values))

    @property
    def _step(self) -> float:
        return math.prod(tensor.format.scale for tensor in self.inputs)

    @property
    def _scaling(self) -> tuple[int, int]:
        """A shift that brings a sum within 32 bits, and the multiplier that is left."""
        ratio = self._step / self.output.format.scale
        shift = min(max(math.floor(-math.log2(ratio)) - _GUARD_BITS, 0), 62)
        return shift, round(math.ldexp(ratio, shift + _MULTIPLIER_BITS))
