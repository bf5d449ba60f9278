"""Back ends turn a quantised graph into kernels. Each is a module here with a `BACKEND`."""

import importlib

from ossicle.compiler.arithmetic import Rounding
from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Kernel
from ossicle.compiler.optimise import Optimise
from ossicle.compiler.target import Target
from ossicle.support.errors import InputError

BACKEND_NAMES = ("tuned", "cmsis-nn", "portable")


class Backend:
    """The portable back end, and the base of the others."""

    multiplies_bytes = True
    """Its kernels read int8 as it lies, so with 8-bit activations every tensor that can be int8 is."""
    takes_fine_weights = True
    """Its products can have int16 weights."""

    def rounding(self, activation_bits: int) -> Rounding:
        """How the layers that we quantise requantise. Imported int8 layers keep their own way."""
        return Rounding.HIGH_WORD

    def accepts(self, node: Operator) -> bool:
        """Whether it has a good kernel for this float node, which a pass proposes to make by fusing."""
        return True

    def lower(self, graph: Graph, target: Target, optimise: Optimise) -> list[Kernel]:
        """One kernel for each node, in order, with its constants and code placed."""
        return [node.portable_kernel() for node in graph.nodes]


def find_backend(name: str) -> Backend:
    if name not in BACKEND_NAMES:
        raise InputError(f"unknown back end {name!r}; choose from {', '.join(BACKEND_NAMES)}")
    backend: Backend = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").BACKEND
    return backend
