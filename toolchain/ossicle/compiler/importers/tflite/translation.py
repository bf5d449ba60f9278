"""The state of one import: the graph so far, and what each of the file's tensors has become."""

from dataclasses import dataclass

import numpy as np

from ossicle.compiler.importers.builder import GraphBuilder
from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.rules import Rules
from ossicle.compiler.importers.tflite import limits
from ossicle.compiler.importers.tflite.flatfile import FileGraph, FileNode, FileTensor
from ossicle.compiler.operators.state import ReadState
from ossicle.compiler.operators.strided_copy import StridedCopy, Walk
from ossicle.compiler.tensor import Quantisation, Tensor

RULES = Rules(limits.dense_storage, limits.usable_scales, limits.fixed_time)


def format_of(tensor: FileTensor) -> Quantisation | None:
    if tensor.type not in ("int8", "uint8", "int16", "int32") or not tensor.scales.size:
        return None
    return Quantisation(
        np.iinfo(tensor.type).bits, tensor.scale, tensor.zero_point, signed=tensor.type != "uint8"
    )


def clamp_of(node: FileNode) -> tuple[float, float]:
    return limits.CLAMPS[node.option("FusedActivationFunction")]


def _filled_in(declared: FileTensor, result: Tensor) -> tuple[int, ...]:
    """The shape with its open sizes as they turn out."""
    if len(declared.open_axes) > 1:
        return result.shape if len(result.shape) == len(declared.shape) else declared.shape
    sizes = [-1 if axis in declared.open_axes else size for axis, size in enumerate(declared.shape)]
    return np.empty(result.size, np.uint8).reshape(sizes).shape


@dataclass
class Variable:
    fill: int | None = None
    value: Tensor | None = None
    """What a read would give at this point of the call."""
    reader: ReadState | None = None


class TfliteBuilder(GraphBuilder):
    def __init__(self, subgraphs: list[FileGraph]) -> None:
        super().__init__()
        self.subgraphs = subgraphs
        self.tensors: dict[FileTensor, Tensor] = {}
        self.variables: dict[object, Variable] = {}
        """By container and name, and by each handle."""

    def declare(self, tensor: FileTensor) -> Tensor:
        """A tensor that no converted node computes."""
        self.tensors[tensor] = Tensor(tensor.label, checked_shape(tensor.shape), format_of(tensor))
        return self.tensors[tensor]

    def operand(self, node: FileNode, position: int = 0) -> Tensor:
        tensor = node.input(position)
        if tensor.data is not None:
            return self.constant(tensor.values, format_of(tensor))
        if tensor not in self.tensors:
            raise ValueError(f"no earlier node computes tensor {tensor.index}")
        return self.tensors[tensor]

    def operands(self, node: FileNode) -> list[Tensor]:
        return [self.operand(node, position) for position in range(len(node.operands))]

    def bind(self, declared: FileTensor, result: Tensor) -> None:
        """The file's own shape and quantisation hold, as they do in TFLite Micro."""
        if result.size != declared.size and declared.open_axes:
            declared.shape = _filled_in(declared, result)
        if result.size != declared.size:
            raise ValueError(
                f"it gives {list(result.shape)} where the file says {list(declared.shape)}; "
                "convert the model with every size fixed, the batch too"
            )
        result = self.reshape(result, declared.shape)
        if result.constant is not None:
            declared.data = result.constant
            return
        if result.quantisation != format_of(declared):
            result = self.relabel(result, format_of(declared))
        self.tensors[declared] = result

    def relabel(self, source: Tensor, quantisation: Quantisation | None) -> Tensor:
        """The same integers, standing for other real values."""
        return self.add(
            StridedCopy, [source], source.shape, quantisation, walk=Walk.of(source.shape, np.ravel)
        )
