"""Sigmoid, tanh and SiLU, in float and by table. firmware/include/ossicle_curves.h is the twin in C."""

import numpy as np

from ossicle.compiler.arithmetic import rounding_shift, saturate
from ossicle.compiler.tensor import Array

CURVES_HEADER = "ossicle_curves.h"
ARGUMENT_BITS = 16
"""Fraction bits of an interpolated curve's argument."""
CURVE_BITS = 30
"""Fraction bits of `sigmoid` and `tanh`."""
GATE_BITS = 6
"""The gate table has 2**GATE_BITS entries for each unit of its argument."""


def real_sigmoid(values: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))


def real_silu(values: Array) -> Array:
    return np.asarray(values * real_sigmoid(values))


def _candidate_table() -> Array:
    """Each word is a segment of tanh: its Q15 start in the top half, its Q15 slope in the bottom."""
    points = np.tanh(np.arange(-128, 129) / 32) * 2**15
    starts, slopes = np.rint(points[:-1]).astype(np.int32), np.rint(np.diff(points) * 32).astype(np.int32)
    return np.asarray(starts << 16 | slopes)


SIGMOID_TABLE = np.rint(real_sigmoid(np.arange(-256, 257) / 16) * 2**CURVE_BITS).astype(np.int32)
GATE_TABLE = np.rint(real_sigmoid(np.arange(-512, 512) / 2**GATE_BITS) * 2**15).astype(np.int16)
CANDIDATE_TABLE = _candidate_table()


def high_word(first: Array | int, second: Array | int) -> Array:
    """SMMULR."""
    return rounding_shift(np.asarray(first, np.int64) * second, 32)


def scale_half(multiplier: Array | int, values: Array) -> Array:
    """SMULWB: a word times an int16, less the product's low 16 bits."""
    return np.asarray(np.asarray(multiplier, np.int64) * values >> 16)


def sigmoid(values: Array, fraction_bits: int) -> Array:
    """Q30, interpolated. The argument saturates at 16."""
    used_bits = min(fraction_bits, ARGUMENT_BITS)
    argument = saturate(values >> (fraction_bits - used_bits), used_bits + 5) << (ARGUMENT_BITS - used_bits)
    index = (argument >> 12) + 256
    start = SIGMOID_TABLE[index].astype(np.int64)
    return np.asarray(start + scale_half((SIGMOID_TABLE[index + 1] - start) * 16, argument & 0xFFF))


def tanh(values: Array, fraction_bits: int) -> Array:
    return np.asarray(2 * sigmoid(values, fraction_bits - 1) - 2**CURVE_BITS)


def gate(values: Array, fraction_bits: int) -> Array:
    """A Q15 sigmoid for one load: the table entry at or below the argument."""
    return np.asarray(GATE_TABLE[saturate(values >> (fraction_bits - GATE_BITS), 10) + 512], np.int64)


def candidate(values: Array, fraction_bits: int) -> Array:
    """A Q31 tanh for one load and one multiplication, right to about 15 bits. It saturates at 4."""
    argument = saturate(values, fraction_bits + 3) << (ARGUMENT_BITS - fraction_bits)
    segment = CANDIDATE_TABLE[(argument >> 11) + 128].astype(np.int64)
    return np.asarray(segment + (segment & 0xFFFF) * (argument & 0x7FF))
