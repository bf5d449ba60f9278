"""The matrix products inside fused operators, which each back end computes in its own way."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ossicle.compiler.arithmetic import (
    Requantisation,
    Rounding,
    accumulator_bounds,
    exact_product,
    quantise_weights,
    rounding_shift,
    saturate,
)
from ossicle.compiler.graph import Operator
from ossicle.compiler.kernel import READ_SLACK, Constant, Function, Kernel, aligned, render
from ossicle.compiler.operators.curves import high_word
from ossicle.compiler.tensor import Array, Tensor

INPUT_PEAK = 2**15
# Rounding a narrowed sum can add half a step to it, and that must fit too.
_GUARDED_PEAK = INPUT_PEAK + 2
VECTOR_SLACK = READ_SLACK // 2
"""Elements past its last vector that a product may load and ignore."""


@dataclass(frozen=True, eq=False)
class Projection:
    """Integer weights times int16 vectors, plus a bias, as int32 values below 2**30."""

    weight: Array
    bias: Array
    steps: Array
    """What one count of each row's sum adds to its result. Below one half, once `scaled`."""
    narrowing: int | None = None
    """CMSIS-NN has no 32-bit result: there the products pass through int16, shifted right this far."""
    input_peak: int = INPUT_PEAK

    @classmethod
    def of(cls, weight: Array, bias: Array, source: Tensor, means: Array, bits: int = 8) -> Projection:
        """With steps in real units. `means` are those of the vectors, in the steps of their `source`."""
        integers = quantise_weights(
            weight * np.float64(source.format.scale), bias, _GUARDED_PEAK, means, bits
        )
        return cls(*integers, input_peak=-source.format.low)

    @property
    def fraction_bits(self) -> int:
        """The most fraction bits that its results can have."""
        return math.floor(math.log2(Rounding.HIGH_WORD.largest_ratio / self.steps.max()))

    @property
    def multiplier(self) -> Array:
        return Requantisation.from_ratios(self.steps, Rounding.HIGH_WORD).multiplier

    @property
    def largest_sum(self) -> int:
        return int(accumulator_bounds(self.weight, self.bias, INPUT_PEAK).max())

    def scaled(self, factors: Array | float) -> Projection:
        return replace(self, steps=self.steps * factors)

    def narrowed(self, reach: float = math.inf) -> Projection:
        """Products saturate only where, in the steps' units, they are beyond `reach`."""
        bounds = accumulator_bounds(self.weight, np.zeros_like(self.bias), INPUT_PEAK)
        largest = max(float(np.minimum(bounds, reach / self.steps).max()), 1.0)
        return replace(self, narrowing=max(math.ceil(math.log2(largest / INPUT_PEAK)), 1))

    def apply(self, vectors: Array) -> Array:
        sums = exact_product(vectors, self.weight)
        if self.narrowing is None:
            return high_word(sums + self.bias, self.multiplier)
        narrow = saturate(rounding_shift(sums, self.narrowing), 16)
        return high_word(saturate((narrow << self.narrowing) + self.bias, 32), self.multiplier)


@dataclass(frozen=True)
class Batch:
    """One use of a projection: `count` vectors, an even `stride` apart, and `calls` such batches a hop."""

    label: str
    projection: Projection
    count: int
    stride: int
    calls: float


@dataclass(eq=False)
class Product:
    """C that fills `results[vector][row]` for a batch whose vectors start on a word boundary."""

    function: str
    arguments: list[str]
    needs: Kernel = field(default_factory=Kernel)
    """The constants, scratch, functions and headers that the call uses."""

    def call(self, vectors: str, results: str) -> str:
        return f"{self.function}({', '.join([vectors, *self.arguments, results])});"


type ProductPlanner = Callable[[Batch], Product]


def portable_product(batch: Batch) -> Product:
    projection = batch.projection
    rows, depth = projection.weight.shape
    # Whole SIMD registers, so that a host compiler needs no loop for the remainder.
    weight = np.pad(projection.weight, ((0, 0), (0, aligned(depth, VECTOR_SLACK) - depth)))
    name = f"project_{rows}x{weight.shape[1]}_{batch.count}_by_{batch.stride}_{projection.narrowing or 0}"
    name += "_fine" * (weight.dtype == np.int16)
    source = render("portable/product.c.j2", name=name, batch=batch, rows=rows, depth=weight.shape[1])
    constants = product_constants(batch, weight)
    needs = Kernel(constants=constants, functions=[Function(name, source)])
    return Product(name, [constant.name for constant in constants], needs)


def product_constants(batch: Batch, weight: Array) -> list[Constant]:
    reads = math.floor(batch.count * batch.calls)
    arrays = {"weight": weight, "bias": batch.projection.bias, "multiplier": batch.projection.multiplier}
    return [Constant(f"{batch.label}_{name}", values, reads) for name, values in arrays.items()]


def with_products(kernel: Kernel, *products: Product) -> Kernel:
    for product in products:
        kernel.constants += product.needs.constants
        kernel.scratch += product.needs.scratch
        kernel.functions += product.needs.functions
        kernel.includes += product.needs.includes
    return kernel


@dataclass(eq=False, kw_only=True)
class Projecting(Operator):
    """An operator whose kernel leaves its matrix products to the back end."""

    narrow: bool = False
    """Its products pass through int16, as CMSIS-NN's must."""

    def quantise(self, rounding: Rounding) -> None:
        self.narrow = rounding is not Rounding.HIGH_WORD

    def portable_kernel(self) -> Kernel:
        return self.kernel(portable_product)

    @abstractmethod
    def kernel(self, plan: ProductPlanner) -> Kernel: ...
