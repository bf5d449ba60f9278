"""Mamba's selective scan in float32."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ossicle.compiler.graph import Observer, State
from ossicle.compiler.kernel import Buffer, Constant, Kernel
from ossicle.compiler.operators.floats import exponentials
from ossicle.compiler.operators.floats.layer import FloatLayer
from ossicle.compiler.operators.floats.pointwise import FloatFunction
from ossicle.compiler.operators.selective_scan import SelectiveScan
from ossicle.compiler.tensor import Array

_SOFTPLUS, _SILU = FloatFunction("softplus", {}), FloatFunction("silu", {})


@dataclass(eq=False, kw_only=True)
class FloatSelectiveScan(FloatLayer[SelectiveScan]):
    code_bytes: ClassVar[int] = 800

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        signal, step, write, read, gate = (values.reshape(len(values), -1) for values in inputs)
        rates, intervals, sums = self.meaning.a, _SOFTPLUS(step), self.meaning.d * signal
        memory = state.get("memory", np.zeros_like(rates))
        for hop, drive in enumerate(intervals * signal):
            memory = exponentials.exp(intervals[hop, :, None] * rates) * memory + drive[:, None] * write[hop]
            for terms in (memory * read[hop]).T:
                sums[hop] += terms
        state["memory"] = memory
        return np.asarray(sums * _SILU(gate))

    def portable_kernel(self) -> Kernel:
        kernel = self._kernel("selective_scan", softplus=_SOFTPLUS.in_c, silu=_SILU.in_c)
        kernel.constants = [Constant("rates", self.meaning.a), Constant("skips", self.meaning.d)]
        kernel.state = [Buffer("memories", np.float32, self.meaning.a.size)]
        kernel.functions = [exponentials.in_c()]
        return kernel
