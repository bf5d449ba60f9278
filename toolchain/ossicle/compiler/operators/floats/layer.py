"""What float32 layers share, and the conversions between them and integer ones."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ossicle.compiler.graph import Observer, Operator, State
from ossicle.compiler.kernel import Kernel, c_float, render
from ossicle.compiler.tensor import Array

FLOAT_HEADER = "ossicle_float.h"


@dataclass(eq=False, kw_only=True)
class FloatLayer[Meaning: Operator](Operator):
    """`run_float` rounds after each operation in the order that the C has, and so gives the same bits."""

    meaning: Meaning

    code_bytes: ClassVar[int] = 320
    """An allowance for its unrolled loops and inlined functions."""

    @property
    def kind(self) -> str:
        return f"Float{self.meaning.kind}"

    @property
    def macs(self) -> int:
        return self.meaning.macs

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        raise NotImplementedError(f"{self.kind} has no integer form")

    def _kernel(self, template: str, **values: object) -> Kernel:
        body = render(f"float/{template}.c.j2", node=self.meaning, **values)
        return Kernel(body, includes=[FLOAT_HEADER], code_bytes=self.code_bytes)


def clamped(value: str, clamp: tuple[float, float]) -> str:
    """C that holds a value within whichever limits are finite."""
    for function, limit in zip(("ossicle_fmax", "ossicle_fmin"), clamp, strict=True):
        value = f"{function}({value}, {c_float(limit)})" if math.isfinite(limit) else value
    return value


@dataclass(eq=False, kw_only=True)
class Convert(Operator):
    """From integers to float32, or back."""

    @property
    def kind(self) -> str:
        return "Quantise" if self.output.quantisation else "Dequantise"

    @property
    def gain(self) -> np.float32:
        to = self.output.quantisation
        return np.float32(1 / to.scale if to else self.inputs[0].format.scale)

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        return np.asarray((inputs[0].astype(np.float32) - self.inputs[0].format.zero_point) * self.gain)

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        to = self.output.format
        with np.errstate(over="ignore"):
            steps = np.nan_to_num(np.rint(inputs[0] * self.gain))
        return np.asarray(np.clip(steps + to.zero_point, to.low, to.high))

    def portable_kernel(self) -> Kernel:
        return Kernel(
            render("float/convert.c.j2", node=self), includes=[FLOAT_HEADER], code_bytes=FloatLayer.code_bytes
        )
