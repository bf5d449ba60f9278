"""Fixed-point arithmetic that operators share. firmware/include/ossicle_arithmetic.h is its twin in C."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ossicle.compiler.tensor import Array

ACCUMULATOR_LIMIT = 2**31 - 1
WEIGHT_LIMIT = 127


class Rounding(StrEnum):
    """How a 32-bit sum is scaled to an output step."""

    DOUBLE = "double"
    """TFLite and CMSIS-NN int8: a rounded Q31 product, then a shift that rounds halves away from zero."""
    REDUCED = "reduced"
    """CMSIS-NN int16: one 64-bit product with the multiplier rounded to 16 bits, halves rounded up."""
    HIGH_WORD = "high_word"
    """One SMMULR: (sum * multiplier + 2**31) >> 32, with no shift."""

    @property
    def largest_ratio(self) -> float:
        """The quantiser keeps ratios below this, where the arithmetic has room."""
        return 0.499 if self is Rounding.HIGH_WORD else 0.999


@dataclass(frozen=True, eq=False)
class Requantisation:
    """Multiplication by a real ratio for each channel: multiplier * 2**(shift - 31).

    A positive shift is to the left, as in TFLite. With HIGH_WORD every shift is -1.
    """

    multiplier: Array
    shift: Array
    rounding: Rounding
    negative_multiplier: Array | None = None
    """With HIGH_WORD, it takes the multiplier's place where the sum is negative."""

    @classmethod
    def from_ratios(cls, ratios: Array | float, rounding: Rounding) -> Requantisation:
        """Rounds as TFLite's QuantizeMultiplier does."""
        exact = np.atleast_1d(np.asarray(ratios, np.float64))
        if rounding is Rounding.HIGH_WORD:
            multiplier, shift = np.rint(exact * 2.0**32), np.full(exact.shape, -1)
            assert np.abs(multiplier).max() <= ACCUMULATOR_LIMIT, "SMMULR needs ratios below one half"
        else:
            fraction, shift = np.frexp(exact)
            multiplier = np.floor(fraction * 2.0**31 + 0.5)
            carried = multiplier == 2.0**31
            multiplier, shift = np.where(carried, 2.0**30, multiplier), shift + carried
            multiplier, shift = np.where(shift < -31, 0, multiplier), np.where(shift < -31, 0, shift)
        return cls(multiplier.astype(np.int32), shift.astype(np.int32), rounding)

    def apply(self, sums: Array) -> Array:
        """Scale along the last axis. The result is int64, and not yet saturated."""
        sums = sums.astype(np.int64)
        multiplier, shift = self.multiplier.astype(np.int64), self.shift.astype(np.int64)
        if self.rounding is Rounding.DOUBLE:
            left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
            high = rounding_shift((sums << left).astype(np.int32) * multiplier, 31)
            return np.asarray(np.sign(high) * rounding_shift(np.abs(high), right))
        if self.rounding is Rounding.REDUCED:
            return rounding_shift(sums * np.minimum(rounding_shift(multiplier, 16), 0x7FFF), 15 - shift)
        if self.negative_multiplier is not None:
            multiplier = np.where(sums < 0, self.negative_multiplier, multiplier)
        return rounding_shift(sums * multiplier, 32)


def rounding_shift(values: Array, shift: Array | int) -> Array:
    """Divide int64 values by 2**shift, halves rounded up."""
    return np.asarray((values + ((np.int64(1) << shift) >> 1)) >> shift)


def saturate(values: Array, bits: int) -> Array:
    return np.asarray(np.clip(values, -(1 << (bits - 1)), (1 << (bits - 1)) - 1))


def exact_product(values: Array, weight: Array) -> Array:
    """values @ weight.T as int64. Doubles hold such sums exactly, and NumPy multiplies them far faster."""
    rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
    return np.asarray(rows @ weight.T.astype(np.float64), np.int64).reshape(*values.shape[:-1], len(weight))


def accumulator_bounds(weight: Array, bias: Array, input_peak: int) -> Array:
    """For each row of integer weights, the most that any partial sum can reach."""
    magnitudes = np.abs(weight.reshape(len(weight), -1).astype(np.int64)).sum(axis=1)
    return np.asarray(magnitudes * input_peak + np.abs(bias.astype(np.int64)))


def quantise_weights(
    weight: Array, bias: Array, input_peak: int, input_means: Array | float = 0.0, bits: int = 8
) -> tuple[Array, Array, Array]:
    """Integer weights, int32 biases and the real value of one accumulator step, for each output channel.

    `weight` is [outputs, ...] and already multiplied by the input's scale. A channel whose sum could
    overflow 32 bits on inputs up to `input_peak` gets a coarser step, so none can. The bias makes up for
    what rounding the weights does to `input_means`, which count input steps and broadcast against `weight`.
    """
    rows, bias = weight.reshape(len(weight), -1).astype(np.float64), bias.astype(np.float64)
    means = np.broadcast_to(input_means, weight.shape).reshape(rows.shape)
    reach = np.abs(rows).sum(axis=1) * input_peak + np.abs(bias)
    steps = np.maximum(np.abs(rows).max(axis=1) / (2 ** (bits - 1) - 1), reach / ACCUMULATOR_LIMIT)
    steps = np.maximum(steps, np.finfo(np.float32).tiny)
    while True:
        exact = rows / steps[:, None]
        integers = np.rint(exact)
        offsets = np.rint(bias / steps + ((exact - integers) * means).sum(axis=1))
        overflows = accumulator_bounds(integers, offsets, input_peak) > ACCUMULATOR_LIMIT
        if not overflows.any():
            return integers.astype(f"int{bits}").reshape(weight.shape), offsets.astype(np.int32), steps
        steps = np.where(overflows, steps * 1.01, steps)


def spare_bits_for(weight: Array) -> int:
    """How many top bits int16 inputs must leave unused for float `weight` to keep all eight of its own."""
    rows = np.abs(weight.reshape(len(weight), -1).astype(np.float64))
    magnitudes = WEIGHT_LIMIT * rows.sum(axis=1) / np.maximum(rows.max(axis=1), np.finfo(np.float32).tiny)
    return int(np.ceil(np.log2(max(magnitudes.max() * 2**15 / ACCUMULATOR_LIMIT, 1.0))))
