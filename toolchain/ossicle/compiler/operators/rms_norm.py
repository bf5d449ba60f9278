"""Root-mean-square normalisation over channels."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import ACCUMULATOR_LIMIT
from ossicle.compiler.graph import Observer, Operator, State
from ossicle.compiler.kernel import Constant, Function, Kernel, render
from ossicle.compiler.operators.curves import high_word
from ossicle.compiler.operators.saturation import Saturation
from ossicle.compiler.tensor import Array, Quantisation

ENERGY_BITS = 8
"""Fraction bits of the sum of squares, so that a quiet input's root is not a small whole number."""
UNIT_BITS = 30
"""Fraction bits of the input scaled to unit length."""
LARGEST_FLOOR = 2**60


@dataclass(eq=False, kw_only=True)
class RmsNorm(Operator):
    weight: Array
    epsilon: float

    honours_spare_bits: ClassVar[bool] = True

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        power = np.square(inputs[0]).mean(axis=-1, keepdims=True)
        return np.asarray(inputs[0] * self.weight / np.sqrt(power + self.epsilon))

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        finest = float(np.abs(self._gains).max()) / ACCUMULATOR_LIMIT
        return replace(proposed, scale=max(proposed.scale, finest))

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        energy = (np.square(inputs[0]).sum(axis=-1, keepdims=True) << ENERGY_BITS) + self._floor
        length = np.vectorize(math.isqrt, otypes=[np.int64])(energy)
        unit = inputs[0] * (2 ** (UNIT_BITS + ENERGY_BITS // 2) // length)
        return np.asarray(
            np.clip(high_word(unit, self._multiplier), self.output.format.low, self.output.format.high)
        )

    def portable_kernel(self) -> Kernel:
        # A normalisation whose gains come later needs no table.
        multipliers = self._multiplier if np.ptp(self._multiplier) else self._multiplier[:1]
        body = render(
            "portable/rms_norm.c.j2",
            node=self,
            saturation=Saturation.between(self.output.format.low, self.output.format.high),
            has_gains=len(multipliers) > 1,
            floor=self._floor,
            energy_bits=ENERGY_BITS,
            unit_bits=UNIT_BITS,
        )
        constants = [Constant("multiplier", multipliers, reads=self.output.positions)]
        return Kernel(
            body,
            constants,
            functions=[Function("square_root", render("portable/square_root.c"))],
            in_place=(0,),
        )

    @property
    def _floor(self) -> int:
        """Epsilon, as a part of the energy."""
        exact = self.epsilon * self.output.channels / self.inputs[0].format.scale ** 2 * 2**ENERGY_BITS
        return min(max(round(exact), 2**ENERGY_BITS), LARGEST_FLOOR)

    @property
    def _gains(self) -> Array:
        return np.asarray(
            self.weight.astype(np.float64) * math.sqrt(self.output.channels) * 2 ** (32 - UNIT_BITS)
        )

    @property
    def _multiplier(self) -> Array:
        return np.asarray(np.rint(self._gains / self.output.format.scale), np.int32)
