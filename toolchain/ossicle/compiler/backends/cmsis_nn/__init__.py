"""Calls into Arm's CMSIS-NN wherever it has the operator, and our portable kernels where it does not."""

import numpy as np

from ossicle.compiler.arithmetic import Rounding
from ossicle.compiler.backends import Backend
from ossicle.compiler.backends.cmsis_nn.convolutions import INCLUDES, ROUNDINGS, convolution_kernel
from ossicle.compiler.backends.cmsis_nn.projections import cmsis_product
from ossicle.compiler.backends.placement import place
from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Buffer, Kernel, render
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.projection import Projecting
from ossicle.compiler.operators.recurrent import Lstm
from ossicle.compiler.operators.softmax import Softmax
from ossicle.compiler.optimise import Optimise
from ossicle.compiler.target import Target


class CmsisBackend(Backend):
    takes_fine_weights = False

    def rounding(self, activation_bits: int) -> Rounding:
        return ROUNDINGS[activation_bits]

    def accepts(self, node: Operator) -> bool:
        types = {tensor.number_type for tensor in (*node.inputs, node.output)}
        return not (isinstance(node, Conv) and (len(node.inputs) > 1 or len(types) > 1))

    def lower(self, graph: Graph, target: Target, optimise: Optimise) -> list[Kernel]:
        kernels = [_kernel(node) for node in graph.nodes]
        place(graph, kernels, target, optimise)
        return kernels


def _kernel(node: Operator) -> Kernel:
    match node:
        case Conv():
            return convolution_kernel(node) or node.portable_kernel()
        case Lstm() if node.int8:
            return node.int8.kernel_around(_kernel(node.int8.product), node.output.positions)
        case Projecting():
            return node.kernel(cmsis_product)
        case Broadcast() if _is_library_elementwise(node):
            body = render(f"cmsis_nn/{node.kind.lower()}.c.j2", node=node)
            return Kernel(body, includes=INCLUDES, in_place=node.in_place)
        case Pool(mode="max" | "average"):
            function = f"arm_{'max_' if node.mode == 'max' else 'avg'}pool_s{node.output.format.bits}"
            body = render("cmsis_nn/pool.c.j2", node=node, function=function)
            return Kernel(body, scratch=[Buffer("sums", np.int32, node.image[2])], includes=INCLUDES)
        case Softmax() if node.inputs[0].format.bits == 8:
            function = "arm_softmax_s8" if node.output.format.bits == 8 else "arm_softmax_s8_s16"
            return Kernel(render("cmsis_nn/softmax.c.j2", node=node, function=function), includes=INCLUDES)
    return node.portable_kernel()


def _is_library_elementwise(node: Broadcast) -> bool:
    """It does not broadcast, so each stretch over which both inputs advance is a call."""
    has_operator = node.kind in ("Add", "Mul") and node.output.format.bits == 8
    return has_operator and node.loops[-1].steps == (1, 1, 1)


BACKEND = CmsisBackend()
