"""Chooses the code and the constants that get a copy in tightly coupled memory."""

from ossicle.compiler.backends import Memories
from ossicle.compiler.graph import Graph
from ossicle.compiler.kernel import Kernel


def place(graph: Graph, kernels: list[Kernel], memories: Memories) -> None:
    for kernel in kernels:
        kernel.fast_code = True
