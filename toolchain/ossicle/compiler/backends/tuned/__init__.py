"""The default back end: kernels made for each layer's shape and for the Cortex-M7's pipeline and memories."""

from ossicle.compiler.backends import Backend, Memories
from ossicle.compiler.backends.tuned.convolution import convolution_kernel
from ossicle.compiler.backends.tuned.fused import fused_kernel
from ossicle.compiler.backends.tuned.placement import place
from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Kernel
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.tflite_lstm import TfliteLstm


class TunedBackend(Backend):
    def accepts(self, node: Operator) -> bool:
        return not (isinstance(node, Conv) and node.depthwise and len(node.inputs) > 1)

    def lower(self, graph: Graph, memories: Memories) -> list[Kernel]:
        kernels = [_kernel(node) for node in graph.nodes]
        place(graph, kernels, memories)
        return kernels


def _kernel(node: Operator) -> Kernel:
    if isinstance(node, Conv):
        return convolution_kernel(node) or node.portable_kernel()
    if isinstance(node, TfliteLstm):
        return node.kernel_around(_kernel(node.product))
    return fused_kernel(node)


BACKEND = TunedBackend()
