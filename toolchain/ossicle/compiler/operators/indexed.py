"""Operators that choose values by what the network computes. Their tensors are float32, indices too."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ossicle.compiler.graph import Observer, Operator, State
from ossicle.compiler.kernel import Kernel, render
from ossicle.compiler.operators.floats.layer import FLOAT_HEADER
from ossicle.compiler.tensor import Array, NumberType

REDUCTIONS = {
    "add": (np.add, "ossicle_fadd"),
    "max": (np.maximum, "ossicle_fmax"),
    "min": (np.minimum, "ossicle_fmin"),
    "mul": (np.multiply, "ossicle_fmul"),
}
"""Each in NumPy and in C."""


def _rows(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _within(places: Array, size: int) -> Array:
    return np.asarray(np.clip(np.nan_to_num(_rows(places)), 0, size - 1), np.intp)


@dataclass(eq=False, kw_only=True)
class Indexed(Operator):
    """A place is a flat index. One that lies outside its tensor counts as the nearer end."""

    number_types: ClassVar[tuple[NumberType, ...]] = (NumberType.FLOAT32,)

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        raise NotImplementedError(f"{self.kind} has no integer form")

    def portable_kernel(self) -> Kernel:
        return Kernel(render(f"float/{self.kind.lower()}.c.j2", node=self), includes=[FLOAT_HEADER])


@dataclass(eq=False, kw_only=True)
class Lookup(Indexed):
    """The first input's values at the places that the second holds."""

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        return np.take_along_axis(_rows(inputs[0]), _within(inputs[1], self.inputs[0].size), axis=1)


@dataclass(eq=False, kw_only=True)
class Scatter(Indexed):
    """The first input, with the third's values written in turn to the places that the second holds."""

    reduction: str | None = None
    """One of REDUCTIONS, by which a value joins the one in its place."""

    @property
    def combine(self) -> str | None:
        return REDUCTIONS[self.reduction][1] if self.reduction else None

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        results = np.array(_rows(inputs[0]))
        where = np.arange(len(results))[:, None], _within(inputs[1], self.output.size)
        if self.reduction:
            REDUCTIONS[self.reduction][0].at(results, where, _rows(inputs[2]))
        else:
            results[where] = _rows(inputs[2])
        return results

    def portable_kernel(self) -> Kernel:
        kernel = super().portable_kernel()
        kernel.includes.append("ossicle_tflite.h")
        return kernel


@dataclass(eq=False, kw_only=True)
class Ranking(Indexed):
    """At each position, the channels that hold the best values, best first. Of equals, the earlier wins."""

    greatest: bool

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        rows = inputs[0].reshape(-1, self.inputs[0].channels)
        order = np.argsort(-rows if self.greatest else rows, axis=-1, kind="stable")
        return np.asarray(order[:, : self.output.channels], np.float32)
