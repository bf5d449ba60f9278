"""Any function of one value, by table."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ossicle.compiler.arithmetic import Rounding, rounding_shift
from ossicle.compiler.graph import Observer, Operator, State
from ossicle.compiler.kernel import Constant, Kernel, render
from ossicle.compiler.operators import curves
from ossicle.compiler.operators.finish import FINEST_BITS, SIGMOID_FAMILY, Finish
from ossicle.compiler.operators.real_functions import REAL_FUNCTIONS, TOO_STEEP, tamed
from ossicle.compiler.tensor import Array, Quantisation

SEGMENT_BITS = 7


@dataclass(eq=False, kw_only=True)
class Curve(Operator):
    """An 8-bit input indexes a table. An int16 one is interpolated: in the shared sigmoid table where that
    serves, and otherwise between 513 knots of its own, one of them at zero."""

    function: str
    """One of REAL_FUNCTIONS."""
    options: dict[str, Any] = field(default_factory=dict)
    table: Array | None = None
    """The output for each of 256 inputs or each knot, lowest first. A quantised file brings its own."""

    mixes_types: ClassVar[bool] = True
    honours_spare_bits: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        return "Rescale" if self.function == "none" else self.function.title().replace("_", "")

    @property
    def parameters(self) -> int:
        return 0

    @property
    def fits_table(self) -> bool:
        """Whether it is smooth enough to be interpolated between 513 knots."""
        return self.function not in TOO_STEEP or "floor" in self.options

    def real(self, values: Array) -> Array:
        return REAL_FUNCTIONS[self.function](values, **self.options)

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        with np.errstate(all="ignore"):
            return tamed(self.real(inputs[0]))

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        return Finish(self.function, self._bits, proposed).feasible_output if self._shares_table else proposed

    def quantise(self, rounding: Rounding) -> None:
        if self._shares_table:
            return
        source = self.inputs[0].format
        points = np.arange(-128, 128) if source.bits == 8 else np.arange(-256, 257) << SEGMENT_BITS
        with np.errstate(over="ignore"):
            self.table = self.output.format.quantise(self.real((points - source.zero_point) * source.scale))

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        if self.table is None:
            return self._finish.apply(curves.scale_half(self._widening, inputs[0]))
        table, source = self.table.astype(np.int64), self.inputs[0].format
        if source.bits == 8:
            return np.asarray(table[inputs[0] - source.low])
        index, offset = np.divmod(inputs[0] + 2**15, 2**SEGMENT_BITS)
        return np.asarray(
            table[index] + rounding_shift((table[index + 1] - table[index]) * offset, SEGMENT_BITS)
        )

    def portable_kernel(self) -> Kernel:
        in_place = (0,) if self.output.nbytes == self.inputs[0].nbytes else ()
        if self.table is None:
            body = render(
                "portable/curve_shared.c.j2", node=self, widening=self._widening, finish=self._finish
            )
            return Kernel(body, self._finish.constants, includes=[curves.CURVES_HEADER], in_place=in_place)
        table = Constant("table", self.table.astype(self.output.dtype), reads=self.output.size // 256)
        template = "curve_int8" if self.inputs[0].format.bits == 8 else "curve_knots"
        body = render(f"portable/{template}.c.j2", node=self, bits=SEGMENT_BITS)
        return Kernel(body, [table], in_place=in_place)

    @property
    def _shares_table(self) -> bool:
        return self.function in SIGMOID_FAMILY and self.inputs[0].format.bits == 16

    @property
    def _bits(self) -> int:
        return min(math.floor(math.log2(2**14 / self.inputs[0].format.scale)), FINEST_BITS)

    @property
    def _widening(self) -> int:
        return round(self.inputs[0].format.scale * 2.0 ** (self._bits + 16))

    @property
    def _finish(self) -> Finish:
        return Finish(self.function, self._bits, self.output.format)
