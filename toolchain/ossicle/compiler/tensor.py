"""Tensors, and how their integers stand for real numbers."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
UNCLAMPED = (-math.inf, math.inf)
RELU = (0.0, math.inf)


def bare_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without leading axes of size one, which mean nothing to any operator."""
    return shape[next((axis for axis, size in enumerate(shape) if size > 1), len(shape) - 1) :]


class NumberType(StrEnum):
    """What the quantiser can make of a float tensor."""

    INT8 = "int8"
    INT16 = "int16"
    FLOAT32 = "float32"

    @classmethod
    def of(cls, bits: int) -> NumberType:
        return cls(f"int{bits}")

    @property
    def bits(self) -> int:
        return 8 * np.dtype(self.value).itemsize


class Range(NamedTuple):
    low: float
    high: float

    @property
    def peak(self) -> float:
        return max(abs(self.low), abs(self.high))

    def union(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Quantisation:
    """real = scale * (integer - zero_point). 16-bit tensors have no zero point."""

    bits: int
    scale: float
    zero_point: int = 0
    spare_bits: int = 0
    """Top bits that the producer leaves unused, so that a reader's accumulator cannot overflow."""
    signed: bool = True
    """Only the inputs and outputs of some imported models are unsigned."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'int' if self.signed else 'uint'}{self.bits}")

    @property
    def low(self) -> int:
        return -(1 << (self.bits - self.spare_bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        return self.low + (1 << (self.bits - self.spare_bits)) - 1

    @property
    def peak(self) -> int:
        """The largest magnitude of integer - zero_point."""
        return max(self.zero_point - self.low, self.high - self.zero_point)

    def limits(self, clamp: tuple[float, float]) -> tuple[int, int]:
        """The least and greatest integer after real values are clamped, rounded as TFLite does."""
        steps = (np.array(clamp, np.float32) / np.float32(self.scale)).astype(np.float64)
        rounded = np.trunc(steps + np.copysign(0.5, steps)) + self.zero_point
        low, high = np.clip(rounded, self.low, self.high)
        return int(low), int(high)

    def quantise(self, values: Array) -> Array:
        steps = np.rint(np.asarray(values, np.float64) / self.scale) + self.zero_point
        return np.asarray(np.clip(steps, self.low, self.high), self.dtype)

    def dequantise(self, integers: Array) -> Array:
        return np.asarray((integers.astype(np.float64) - self.zero_point) * self.scale, np.float32)


@dataclass(eq=False)
class Tensor:
    """The values of one hop: dense, row-major, channels last. Float until it has a `quantisation`."""

    name: str
    shape: tuple[int, ...]
    quantisation: Quantisation | None = None
    constant: Array | None = None
    """Fixed values, for an operand that no node computes."""
    narrow: bool = False
    """To be quantised to 8-bit values, though each is stored as an int16."""
    range: Range | None = None
    """What calibration saw. A pass that makes a tensor gives it one."""
    means: Array | None = None
    """The calibrated mean of each channel, where that is known."""
    number_type: NumberType = NumberType.INT16
    """What the quantiser is to make of it. Passes choose this for each tensor on its own."""
    is_whole: bool = False
    """An input or output that the file has as integers or truth values. Its int16 steps are ones."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def positions(self) -> int:
        return self.size // self.channels

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Height, width and channels. A [positions, channels] tensor is one row."""
        width = self.shape[-2] if len(self.shape) > 1 else 1
        return self.positions // width, width, self.channels

    @property
    def format(self) -> Quantisation:
        """The quantisation of a tensor that is known to have one."""
        assert self.quantisation is not None, f"{self.name} is not quantised"
        return self.quantisation

    @property
    def extent(self) -> Range:
        """The range of a tensor that is known to have one."""
        assert self.range is not None, f"{self.name} is not calibrated"
        return self.range

    @property
    def mean_steps(self) -> Array:
        """The mean of integer - zero_point for each channel, or zero where it is not known."""
        return np.zeros(self.channels) if self.means is None else self.means / np.float64(self.format.scale)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self.quantisation is None else self.quantisation.dtype

    def real(self, values: Array) -> Array:
        """The real numbers that its values stand for."""
        return self.quantisation.dequantise(values) if self.quantisation else values

    @property
    def c_type(self) -> str:
        return f"{self.dtype.name}_t" if self.quantisation else "float"

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize
