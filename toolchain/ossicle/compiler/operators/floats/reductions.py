"""Pooling, norms, matrix products and softmax in float32."""

from dataclasses import dataclass

import numpy as np

from ossicle.compiler.graph import Observer, State
from ossicle.compiler.kernel import Constant, Kernel
from ossicle.compiler.operators.floats import exponentials
from ossicle.compiler.operators.floats.layer import FloatLayer, clamped
from ossicle.compiler.operators.matmul import MatMul
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.rms_norm import RmsNorm
from ossicle.compiler.operators.softmax import Softmax
from ossicle.compiler.tensor import Array

_LEAST_ENERGY = 1e-30


def _sum_in_turn(terms: Array, axis: int = -1) -> Array:
    """NumPy's own sum adds in pairs."""
    return np.asarray(np.add.accumulate(terms, axis).take([-1], axis))


@dataclass(eq=False, kw_only=True)
class FloatPool(FloatLayer[Pool]):
    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        pool = self.meaning
        if pool.mode == "max":
            return pool.run_float(inputs, state, observe)
        images, results = inputs[0].reshape(-1, *pool.image), []
        for rows in pool.spans(0):
            for columns in pool.spans(1):
                window = images[:, rows, columns].reshape(len(images), -1, pool.image[2])
                results.append(
                    _sum_in_turn(window, 1) / np.float32(1 if pool.mode == "sum" else window.shape[1])
                )
        return np.asarray(np.clip(np.hstack(results), *pool.clamp))

    def portable_kernel(self) -> Kernel:
        start = np.finfo(np.float32).min if self.meaning.mode == "max" else 0.0
        return self._kernel("pool", start=start, result=clamped("value", self.meaning.clamp))


@dataclass(eq=False, kw_only=True)
class FloatRmsNorm(FloatLayer[RmsNorm]):
    @property
    def _floor(self) -> np.float32:
        return np.float32(max(self.meaning.epsilon * self.output.channels, _LEAST_ENERGY))

    @property
    def _weight(self) -> Array:
        return np.asarray(self.meaning.weight * np.sqrt(self.output.channels), np.float32)

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        values = inputs[0].reshape(-1, self.output.channels)
        squares = np.square(values)
        squares[:, 0] += self._floor
        return np.asarray(values * (1 / np.sqrt(_sum_in_turn(squares))) * self._weight)

    def portable_kernel(self) -> Kernel:
        kernel = self._kernel("rms_norm", floor=self._floor)
        kernel.constants, kernel.in_place = [Constant("weight", self._weight, self.output.positions)], (0,)
        return kernel


@dataclass(eq=False, kw_only=True)
class FloatSoftmax(FloatLayer[Softmax]):
    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        distances = inputs[0] - inputs[0].max(axis=-1, keepdims=True)
        terms = exponentials.exp(distances * np.float32(self.meaning.beta))
        return np.asarray(terms / _sum_in_turn(terms))

    def portable_kernel(self) -> Kernel:
        kernel = self._kernel("softmax")
        kernel.functions, kernel.in_place = [exponentials.in_c()], (0,)
        return kernel


@dataclass(eq=False, kw_only=True)
class FloatMatMul(FloatLayer[MatMul]):
    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        first, second = (np.moveaxis(each, -1, 0) for each in self.meaning.matrices(inputs))
        return np.asarray(
            sum(rows[:, :, None] * columns[:, None] for rows, columns in zip(first, second, strict=True))
        )

    def portable_kernel(self) -> Kernel:
        return self._kernel("matmul")
