"""Sums, products, FiLM and extrema. The output's number type chooses the arithmetic."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import Requantisation, saturate
from ossicle.compiler.kernel import Kernel, render
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.curves import scale_half
from ossicle.compiler.operators.exact_line import INT8_VALUES, exact_line
from ossicle.compiler.operators.inner_loop import InnerLoop
from ossicle.compiler.operators.saturation import Saturation
from ossicle.compiler.tensor import UNCLAMPED, Array, NumberType, Quantisation
from ossicle.compiler.tflite_arithmetic import scaling

# Short of a word by enough for the rounding terms.
FACTOR_LIMIT = 0.99 * 2**31
FEWEST_GUARD_BITS = 3
MOST_GUARD_BITS = 16
SUM_HEADROOM = 20
"""Bits by which TFLite raises both int8 inputs of a sum before it brings them to one scale."""
_UNROLLED = 4
_SHORTEST_LINE = 16


@dataclass(eq=False, kw_only=True)
class Elementwise(Broadcast):
    """int8 is as in TFLite. int16 works in 32 bits, `guard_bits` finer than the output, and rounds once."""

    formula: ClassVar[str]
    """Its macro in portable/formulas.c.j2."""
    operand_names: ClassVar[tuple[str, ...]] = ("first", "second")

    @property
    def is_int16(self) -> bool:
        return self.output.format.bits == 16

    @property
    def guard_bits(self) -> int:
        room = FACTOR_LIMIT * self.output.format.scale / self._largest_factor
        return min(math.floor(math.log2(room)), MOST_GUARD_BITS)

    @property
    def factors(self) -> list[int]:
        step = self.output.format.scale / 2**self.guard_bits
        return [round(factor / step) for factor in self._real_factors()]

    @property
    def saturation(self) -> Saturation:
        return Saturation.between(*self.limits)

    @property
    def is_plain_sum(self) -> bool:
        """All scales are one, so the general arithmetic comes to a saturating sum of the integers."""
        return False

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        finest = self._largest_factor * 2**FEWEST_GUARD_BITS / FACTOR_LIMIT
        return replace(proposed, scale=max(proposed.scale, finest))

    def combine(self, *operands: Array) -> Array:
        if not self.is_int16:
            return super().combine(*operands)
        values = (self._words(*operands) + (1 << self.guard_bits - 1)) >> self.guard_bits
        return np.asarray(np.clip(values, *self.limits))

    @property
    def inner_loop(self) -> InnerLoop | None:
        """It takes int16 elements in pairs, where no operand is broadcast."""
        pairs, (limit, sizes) = self.output.size // 2, self.saturation
        if not self.is_int16 or not pairs or limit == "clamp" or len(self.in_place) < len(self.inputs):
            return None
        parameters = (
            *(f"const int16_t *input{index}" for index in range(len(self.inputs))),
            "int16_t *output",
            *(f"int32_t factor{index}" for index in range(len(self.factors))),
        )
        way = "plain" if self.is_plain_sum else f"q{self.guard_bits}_{limit}{sizes[0]}"
        name = f"{self.kind.lower()}_{pairs}_pairs_{way}"
        return InnerLoop(name, parameters, render("portable/elementwise_pairs.c.j2", node=self))

    def portable_kernel(self) -> Kernel:
        if not self.is_int16:
            return self._int8_kernel()
        if paired := self.inner_loop:
            body = render("portable/elementwise_paired.c.j2", node=self)
            return Kernel(body, functions=[paired.function()], in_place=self.in_place)
        # Innermost goes the loop that leaves most operands unchanged, so that their share is worked out once.
        *outer, inner = sorted(self.loops, key=lambda loop: (loop.length >= _UNROLLED, loop.steps.count(0)))
        body = render("portable/elementwise.c.j2", node=self, outer=outer, inner=inner)
        return Kernel(body, in_place=self.in_place)

    def _int8_kernel(self) -> Kernel:
        return self._kernel(f"portable/{self.formula}_int8.c.j2")

    @property
    def _scales(self) -> list[float]:
        return [tensor.format.scale for tensor in self.inputs]

    @property
    def _largest_factor(self) -> float:
        return max(map(abs, self._real_factors()))

    @abstractmethod
    def _real_factors(self) -> list[float]:
        """The words that `_words` multiplies by, for a result that counts in ones."""

    @abstractmethod
    def _words(self, *operands: Array) -> Array:
        """The result for int16 operands, before it is rounded."""


@dataclass(eq=False, kw_only=True)
class Add(Elementwise):
    subtract: bool = False

    formula: ClassVar[str] = "add"
    headroom: ClassVar[int] = SUM_HEADROOM

    @property
    def kind(self) -> str:
        return "Sub" if self.subtract else "Add"

    @property
    def is_plain_sum(self) -> bool:
        same = all(scale == self.output.format.scale for scale in self._scales)
        return same and not self.subtract and self.clamp == UNCLAMPED and not self.output.format.spare_bits

    @property
    def scalings(self) -> list[Requantisation]:
        """For int8: of each input to the common scale, then of their sum to the output's."""
        common = 2 * max(self._scales)
        ratios = [scale / common for scale in self._scales]
        return [scaling(ratio) for ratio in (*ratios, common / 2**self.headroom / self.output.format.scale)]

    def real(self, *operands: Array) -> Array:
        first, second = operands
        return np.asarray(first - second if self.subtract else first + second)

    def _real_factors(self) -> list[float]:
        first, second = self._scales
        return [first * 2**16, (-second if self.subtract else second) * 2**16]

    def _words(self, *operands: Array) -> Array:
        first, second = map(scale_half, self.factors, operands, strict=True)
        return np.asarray(first + second)

    def _steps(self, first: Array, second: Array) -> Array:
        left, right, total = self.scalings
        return total.apply(
            self.real(left.apply(first << self.headroom), right.apply(second << self.headroom))
        )

    def _int8_kernel(self) -> Kernel:
        if self.loops[-1].steps == (1, 1, 1) and self.output.size >= _SHORTEST_LINE:
            ratios = np.array(self._real_factors()) / 2**16 / self.output.format.scale
            if line := exact_line(self.combine(INT8_VALUES[:, None], INT8_VALUES), ratios, self.limits):
                return self._kernel("portable/add_line.c.j2", line=line)
        return super()._int8_kernel()


@dataclass(eq=False, kw_only=True)
class Mul(Elementwise):
    formula: ClassVar[str] = "mul"

    @property
    def scaling(self) -> Requantisation:
        """For int8: of the product to the output's scale."""
        return scaling(math.prod(self._scales) / self.output.format.scale)

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        if proposed.bits == 16:
            return super().choose_output(proposed)
        return replace(proposed, scale=max(proposed.scale, 2 * math.prod(self._scales)))

    def real(self, *operands: Array) -> Array:
        return np.asarray(operands[0] * operands[1])

    def _real_factors(self) -> list[float]:
        return [math.prod(self._scales) * 2**32]

    def _words(self, *operands: Array) -> Array:
        return scale_half(scale_half(self.factors[0], operands[1]), operands[0])

    def _steps(self, first: Array, second: Array) -> Array:
        return self.scaling.apply(saturate(first * second, 31))


@dataclass(eq=False, kw_only=True)
class Film(Elementwise):
    """x * (base + scale) + shift."""

    base: float = 1.0

    formula: ClassVar[str] = "film"
    operand_names: ClassVar[tuple[str, ...]] = ("signal", "scale", "shift")
    number_types: ClassVar[tuple[NumberType, ...]] = (NumberType.INT16,)

    def real(self, *operands: Array) -> Array:
        signal, scale, shift = operands
        return np.asarray(signal * (self.base + scale) + shift)

    @property
    def _largest_factor(self) -> float:
        base, for_scale, for_shift = self._real_factors()
        return max(abs(base) + for_scale / 2, for_scale, for_shift)

    def _real_factors(self) -> list[float]:
        signal, scale, shift = self._scales
        return [self.base * signal * 2**16, signal * scale * 2**32, shift * 2**16]

    def _words(self, *operands: Array) -> Array:
        (signal, scale, shift), (base, for_scale, for_shift) = operands, self.factors
        return np.asarray(
            scale_half(base + scale_half(for_scale, scale), signal) + scale_half(for_shift, shift)
        )


@dataclass(eq=False, kw_only=True)
class Extremum(Elementwise):
    """The greater or lesser of two tensors. int8 ones must come in the output's format."""

    greater: bool

    formula: ClassVar[str] = "extremum"
    number_types: ClassVar[tuple[NumberType, ...]] = (NumberType.INT16,)

    @property
    def kind(self) -> str:
        return "Maximum" if self.greater else "Minimum"

    @property
    def comparison(self) -> str:
        return ">" if self.greater else "<"

    @property
    def inner_loop(self) -> None:
        return None

    def real(self, *operands: Array) -> Array:
        return np.asarray((np.maximum if self.greater else np.minimum)(*operands))

    def _real_factors(self) -> list[float]:
        return [scale * 2**16 for scale in self._scales]

    def _words(self, *operands: Array) -> Array:
        return self.real(*map(scale_half, self.factors, operands, strict=True))

    def _steps(self, first: Array, second: Array) -> Array:
        return self.real(first, second)
