"""The default back end: kernels made for each layer's shape and for the target's pipeline and memories."""

import math

from ossicle.compiler.backends import Backend
from ossicle.compiler.backends.placement import place
from ossicle.compiler.backends.tuned.convolution import convolution_kernel
from ossicle.compiler.backends.tuned.fused import fused_kernel
from ossicle.compiler.backends.tuned.tuning import Tuning
from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Kernel
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.recurrent import Lstm
from ossicle.compiler.optimise import Optimise
from ossicle.compiler.passes.eight_bits import quickened_macs
from ossicle.compiler.target import Target

# Whoever asks for eight bits wants RAM, so placement may leave this much more waiting for flash.
STALL_CYCLES_A_NARROW_MAC = 0.06
# Such a copy saves under a cycle a byte, which is not worth most of a large network's RAM.
MOST_BYTES_FETCHED_ONCE = {Optimise.SPEED: math.inf, Optimise.BALANCED: 30 * 1024, Optimise.SIZE: 8 * 1024}


class TunedBackend(Backend):
    multiplies_bytes = False

    def accepts(self, node: Operator) -> bool:
        return not (isinstance(node, Conv) and node.depthwise and len(node.inputs) > 1)

    def lower(self, graph: Graph, target: Target, optimise: Optimise) -> list[Kernel]:
        tuning = Tuning(target, optimise)
        kernels = [_kernel(node, tuning) for node in graph.nodes]
        spare_cycles = STALL_CYCLES_A_NARROW_MAC * quickened_macs(graph)
        place(graph, kernels, target, optimise, spare_cycles, MOST_BYTES_FETCHED_ONCE[optimise])
        return kernels


def _kernel(node: Operator, tuning: Tuning) -> Kernel:
    if isinstance(node, Conv):
        return convolution_kernel(node, tuning) or node.portable_kernel()
    if isinstance(node, Lstm) and node.int8:
        return node.int8.kernel_around(_kernel(node.int8.product, tuning), node.output.positions)
    return fused_kernel(node, tuning)


BACKEND = TunedBackend()
