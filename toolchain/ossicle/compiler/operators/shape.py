"""Operators that move values about without computing new ones."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import Requantisation, Rounding
from ossicle.compiler.graph import INTEGER_TYPES, Observer, Operator, State
from ossicle.compiler.kernel import Kernel, render
from ossicle.compiler.tensor import Array, NumberType, Quantisation, Tensor


@dataclass(eq=False, kw_only=True)
class Rearrangement(Operator):
    """Its output is some of its input's values, in the input's format."""

    @abstractmethod
    def rearrange(self, values: Array) -> Array: ...

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        return self.rearrange(inputs[0])

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        return self.rearrange(inputs[0])

    @property
    def keeps_format(self) -> bool:
        return True


@dataclass(eq=False, kw_only=True)
class Reshape(Rearrangement):
    """The same row-major values in the output's shape. It costs nothing."""

    def rearrange(self, values: Array) -> Array:
        return values.reshape(-1, *self.output.shape)

    def portable_kernel(self) -> Kernel:
        return Kernel(render("portable/reshape.c.j2", node=self), view_offset=0)


@dataclass(eq=False, kw_only=True)
class Concat(Operator):
    """Inputs joined along channels. Any not in the output's format is converted, as TFLite would."""

    number_types: ClassVar[tuple[NumberType, ...]] = INTEGER_TYPES

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        """Inputs that agree on a format are only copied."""
        formats = {replace(tensor.format, spare_bits=0) for tensor in self.inputs}
        return formats.pop() if len(formats) == 1 < len(self.inputs) else proposed

    def conversion(self, tensor: Tensor) -> Requantisation | None:
        """How an input reaches the output's format, or None if it is only copied."""
        source, target = tensor.quantisation, self.output.quantisation
        if source is None or target is None or replace(source, spare_bits=0) == target:
            return None
        return Requantisation.from_ratios(source.scale / target.scale, Rounding.DOUBLE)

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        return self._joined(inputs)

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        target = self.output.format
        parts = []
        for values, tensor in zip(inputs, self.inputs, strict=True):
            if conversion := self.conversion(tensor):
                scaled = conversion.apply(values - tensor.format.zero_point) + target.zero_point
                values = np.clip(scaled, target.low, target.high)
            parts.append(values)
        return self._joined(parts)

    def portable_kernel(self) -> Kernel:
        return Kernel(render("portable/concat.c.j2", node=self), includes=["ossicle_tflite.h"])

    def _joined(self, parts: list[Array]) -> Array:
        rows = [values.reshape(len(values), self.output.positions, -1) for values in parts]
        return np.asarray(np.concatenate(rows, axis=-1)).reshape(-1, *self.output.shape)


@dataclass(eq=False, kw_only=True)
class Rescale(Concat):
    """One input, converted to the output's format."""
