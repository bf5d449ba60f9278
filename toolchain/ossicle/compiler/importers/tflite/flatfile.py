"""Read a .tflite flatbuffer into plain records, so that damage shows here and nowhere later."""

import inspect
import math
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from ossicle.compiler.importers.files import read_model_bytes
from ossicle.compiler.importers.rules import printable
from ossicle.support.errors import InputError

MAX_RECORDS = 20_000
MAX_RANK = 8
_MOST_SIGNATURES = 64

_NUMPY_TYPES = {"float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"}


def _names_by_value(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if isinstance(value, int)}


_TYPE_NAMES = _names_by_value(tflite.TensorType)
_OPERATOR_NAMES = _names_by_value(tflite.BuiltinOperator)
_OPTION_NAMES = _names_by_value(tflite.BuiltinOptions)


@dataclass(eq=False)
class FileTensor:
    index: int
    name: str
    shape: tuple[int, ...]
    type: str
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    scale_axis: int
    is_variable: bool
    is_sparse: bool
    data: NDArray[Any] | None
    """Stored in the file, or worked out from other constants as the nodes are converted."""
    open_axes: tuple[int, ...] = ()
    """Where `shape` has a placeholder for a size that follows from the inputs."""
    was_float: bool = False
    """The file has it dequantised, and the other fields describe the integers that it came from."""
    alias: str = ""
    """An input's or output's name in the model's signature."""

    @property
    def label(self) -> str:
        return self.name or f"tensor{self.index}"

    @property
    def scale(self) -> float:
        return float(self.scales[0]) if self.scales.size else 0.0

    @property
    def zero_point(self) -> int:
        return int(self.zero_points[0]) if self.zero_points.size else 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def values(self) -> NDArray[Any]:
        if self.data is None:
            raise ValueError(f"tensor {self.index} should be constant")
        if self.type not in _NUMPY_TYPES:
            raise ValueError(f"tensor {self.index} has the type {self.type}")
        return self.data


@dataclass(frozen=True, eq=False)
class FileNode:
    index: int
    operator: str
    operands: tuple[FileTensor | None, ...]
    outputs: tuple[FileTensor, ...]
    options: dict[str, Any] = field(default_factory=dict)
    has_open_input: bool = False
    """Its model leaves some size of an input open, besides the batch."""

    @property
    def inputs(self) -> list[FileTensor]:
        return [tensor for tensor in self.operands if tensor is not None]

    @property
    def output(self) -> FileTensor:
        return self.outputs[0]

    @property
    def title(self) -> str:
        name = printable(self.output.name) if self.outputs else ""
        return f"node {self.index} ({printable(self.operator)} {name!r})"

    def input(self, position: int = 0) -> FileTensor:
        tensor = self.optional(position)
        if tensor is None:
            raise ValueError(f"input {position} is missing")
        return tensor

    def optional(self, position: int) -> FileTensor | None:
        return self.operands[position] if position < len(self.operands) else None

    def option(self, name: str) -> Any:
        """Options that the file leaves out are zero, as in TFLite Micro."""
        return self.options.get(name, 0)


@dataclass(frozen=True)
class FileGraph:
    inputs: list[FileTensor]
    outputs: list[FileTensor]
    nodes: list[FileNode]


def variable_of(handle: FileNode) -> object:
    """What tells the variable of one VAR_HANDLE node from others."""
    return handle.option("Container") or b"", handle.option("SharedName")


def read_subgraphs(path: Path) -> list[FileGraph]:
    """The main graph first, then those that it may call."""
    content = read_model_bytes(path)
    if content[4:8] != b"TFL3":
        raise InputError(f"{path} is not a TFLite model: it lacks the TFL3 signature")
    try:
        model = tflite.Model.GetRootAs(content)
        subgraphs = [_subgraph(model, model.Subgraphs(i)) for i in _counted(model.SubgraphsLength())]
        _read_aliases(model, subgraphs[0])
    except (struct.error, ValueError, TypeError, IndexError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from error
    if not subgraphs or not subgraphs[0].inputs or not subgraphs[0].outputs:
        raise InputError(f"{path} holds no graph with inputs and outputs")
    return subgraphs


def _read_aliases(model: Any, main: FileGraph) -> None:
    edges = {tensor.index: tensor for tensor in (*main.inputs, *main.outputs)}
    for signature in map(model.SignatureDefs, _counted(model.SignatureDefsLength(), _MOST_SIGNATURES)):
        for side in () if signature.SubgraphIndex() else ("Inputs", "Outputs"):
            for entry in map(getattr(signature, side), _counted(getattr(signature, f"{side}Length")())):
                edges[entry.TensorIndex()].alias = entry.Name().decode(errors="replace")


def _counted(count: int, limit: int = MAX_RECORDS) -> range:
    if count > limit:
        raise ValueError(f"it lists {count:,} entries where the limit is {limit:,}")
    return range(count)


def _vector(table: Any, name: str, limit: int = MAX_RECORDS) -> NDArray[Any]:
    if not _counted(getattr(table, f"{name}Length")(), limit):
        return np.zeros(0, np.int64)
    return np.array(getattr(table, f"{name}AsNumpy")())


def _subgraph(model: Any, subgraph: Any) -> FileGraph:
    tensors = {i: _tensor(model, i, subgraph.Tensors(i)) for i in _counted(subgraph.TensorsLength())}
    nodes = []
    for index in _counted(subgraph.OperatorsLength()):
        node = subgraph.Operators(index)
        operands = tuple(None if i == -1 else tensors[i] for i in _vector(node, "Inputs"))
        outputs = tuple(tensors[i] for i in _vector(node, "Outputs"))
        operator = _operator_name(model, node)
        nodes.append(FileNode(index, operator, operands, outputs, _options(node, operator)))
    inputs, outputs_ = ([tensors[i] for i in _vector(subgraph, side)] for side in ("Inputs", "Outputs"))
    has_open_input = any(any(tensor.open_axes) for tensor in inputs)
    nodes = [replace(node, has_open_input=has_open_input) for node in nodes]
    return FileGraph(inputs, outputs_, nodes)


def _operator_name(model: Any, node: Any) -> str:
    if node.OpcodeIndex() >= model.OperatorCodesLength():
        raise ValueError("an operator's code is missing")
    code = model.OperatorCodes(node.OpcodeIndex())
    if code.CustomCode():
        return f"custom {code.CustomCode().decode(errors='replace')!r}"
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    return _OPERATOR_NAMES.get(number, f"operator {number}")


def _options(node: Any, operator: str) -> dict[str, Any]:
    """Every scalar field of the node's option table, by the schema's name."""
    table = node.BuiltinOptions()
    kind = getattr(tflite, _OPTION_NAMES.get(node.BuiltinOptionsType(), "NONE"), None)
    if table is None or kind is None:
        return {}
    owner = kind.__name__.removesuffix("Options").upper()
    if (
        owner in ("ADD", "DIV", "MUL", "SUB") and owner != operator
    ):  # TFLite ignores another operator's table.
        return {}
    options = kind()
    options.Init(table.Bytes, table.Pos)
    lists = {"SqueezeDims": _vector(options, "SqueezeDims").tolist()} if hasattr(kind, "SqueezeDims") else {}
    return lists | {
        name: getter(options)
        for name, getter in vars(kind).items()
        if inspect.isfunction(getter) and getter.__code__.co_argcount == 1 and not name.endswith("AsNumpy")
    }


def _tensor(model: Any, index: int, tensor: Any) -> FileTensor:
    shape = tuple(int(size) for size in _vector(tensor, "Shape", MAX_RANK))
    type_name = _TYPE_NAMES.get(tensor.Type(), "unknown").lower()
    quantisation = tensor.Quantization()
    is_sparse = tensor.Sparsity() is not None
    if tensor.Buffer() >= model.BuffersLength():
        raise ValueError("a tensor's buffer is missing")
    if quantisation and quantisation.ScaleLength() and not quantisation.ZeroPointLength():
        raise ValueError("a tensor has a scale but no zero point")
    buffer, data = model.Buffers(tensor.Buffer()), None
    if buffer.DataLength() and not tensor.IsVariable():
        data = buffer.DataAsNumpy()
        if type_name in _NUMPY_TYPES and not is_sparse:
            data = data.view(type_name).reshape(shape)
    return FileTensor(
        index=index,
        name=(tensor.Name() or b"").decode(errors="replace"),
        shape=shape,
        type=type_name,
        scales=_vector(quantisation, "Scale") if quantisation else np.zeros(0, np.float32),
        zero_points=_vector(quantisation, "ZeroPoint") if quantisation else np.zeros(0, np.int64),
        scale_axis=quantisation.QuantizedDimension() if quantisation else 0,
        is_variable=tensor.IsVariable(),
        is_sparse=is_sparse,
        data=data,
        open_axes=tuple(np.flatnonzero(_vector(tensor, "ShapeSignature", len(shape)) < 0).tolist()),
    )
