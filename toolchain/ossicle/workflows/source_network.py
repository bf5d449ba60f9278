"""A model as its file has it, before Ossicle quantises anything."""

from collections.abc import Sequence

import numpy as np
import onnx

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.standard_onnx.runtime import NotRunnableError, OnnxReference
from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.tensor import Array
from ossicle.formats.library.host_front_end import StreamedNetwork


class _OnOnnxRuntime:
    def __init__(self, graph: Graph, source: bytes) -> None:
        self._graph, self._reference = graph, OnnxReference(onnx.load_from_string(source))
        self._reference.call({})
        self.reset()

    def reset(self) -> None:
        self._state: dict[str, Array] = {}

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        graph, shapes = self._graph, self._reference.shapes
        names, hops = [tensor.name for tensor in graph.inputs], []
        for hop in zip(*inputs, strict=True):
            feeds = dict(zip(names, hop, strict=True)) | self._state
            results = self._reference.call({name: each.reshape(shapes[name]) for name, each in feeds.items()})
            self._state = {name: results[output] for name, output in graph.feedback.items()}
            hops.append([results[tensor.name] for tensor in graph.outputs])
        return [np.stack(values) for values in zip(*hops, strict=True)]


class InRealUnits:
    """A network that takes and gives the number types of `graph`."""

    def __init__(self, graph: Graph, network: StreamedNetwork) -> None:
        self._graph, self._network = graph, network

    def reset(self) -> None:
        self._network.reset()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        graph, given = self._graph, []
        for tensor, values in zip(graph.inputs, inputs, strict=True):
            frames = values.reshape(-1, *tensor.shape)
            given.append(tensor.format.quantise(frames) if tensor.quantisation else frames)
        return [
            tensor.real(each) for tensor, each in zip(graph.outputs, self._network.run(given), strict=True)
        ]


def source_network(graph: Graph) -> StreamedNetwork:
    """On ONNX Runtime. The interpreter runs an int8 .tflite, and whatever ONNX Runtime cannot."""
    if graph.source:
        try:
            return _OnOnnxRuntime(graph, graph.source)
        except NotRunnableError:
            pass
    return InRealUnits(graph, Interpreter(graph))
