"""Any function of one 8-bit value, as a table."""

from dataclasses import dataclass

from ossicle.compiler.graph import Operator, State
from ossicle.compiler.kernel import Constant, Kernel, render
from ossicle.compiler.tensor import Array


@dataclass(eq=False, kw_only=True)
class Lookup(Operator):
    label: str
    table: Array
    """The output for each of the 256 inputs, lowest first."""

    @property
    def kind(self) -> str:
        return self.label

    @property
    def parameters(self) -> int:
        return 0

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        return self.table[inputs[0] - self.inputs[0].format.low]

    def portable_kernel(self) -> Kernel:
        table = Constant("table", self.table.astype(self.output.dtype), reads=self.output.size // 256)
        in_place = (0,) if self.output.nbytes == self.inputs[0].nbytes else ()
        return Kernel(render("imported/lookup.c.j2", node=self), [table], in_place=in_place)
