"""Collects the ONNX nodes that say what the nodes of a .tflite say."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ossicle.compiler.importers.rules import ImportRule, Rules
from ossicle.compiler.importers.standard_onnx.translation import NodesRefusedError
from ossicle.compiler.importers.tflite import limits
from ossicle.compiler.importers.tflite.flatfile import FileGraph, FileNode, FileTensor
from ossicle.compiler.tensor import Array

RULES = Rules(limits.dense_storage, limits.clamping_or_tanh, limits.plain_complex)

_OPSET, _IR_VERSION = 21, 10
_DEEPEST = 4
"""Of subgraphs within subgraphs."""


def onnx_type(tensor: FileTensor) -> int:
    """Quantised values are real, and a complex value is two of them along a last axis."""
    if tensor.type == "bool":
        return TensorProto.BOOL
    return TensorProto.INT64 if "int" in tensor.type and not tensor.scales.size else TensorProto.FLOAT


def real_values(tensor: FileTensor) -> Array:
    """A constant's weights as float32, or its indices as int64."""
    values = tensor.values
    if values.dtype.kind == "f":
        return values.astype(np.float32)
    if not tensor.scales.size:
        return values if values.dtype == bool else values.astype(np.int64)
    along = [-1 if axis == tensor.scale_axis and tensor.scales.size > 1 else 1 for axis in range(values.ndim)]
    zeros = tensor.zero_points.reshape(along) if tensor.zero_points.size else 0
    return np.asarray((values.astype(np.float64) - zeros) * tensor.scales.reshape(along), np.float32)


class OnnxWriter:
    """Values go by name. An operand is a name, or what a constant holds."""

    def __init__(self, subgraphs: list[FileGraph], rounded_types: Collection[str]) -> None:
        self.subgraphs, self.label, self._rounded_types = subgraphs, "", rounded_types
        self.body = onnx.GraphProto(name="tflite")
        self.names: dict[FileTensor, str] = {}
        self.handles: dict[FileTensor, object] = {}
        self.variables: dict[object, str] = {}
        """The present value of each."""
        self.stored: dict[object, str] = {}
        """The input that gives a variable's value at the start of a call."""
        self.starts: dict[object, Array] = {}
        """What variables hold after a reset. State starts at zero, so it holds the difference."""
        self._count = self._depth = 0

    def inline(self, subgraph: FileGraph, arguments: Sequence[Any]) -> list[Any]:
        """Add its nodes, and give its outputs."""
        if self._depth > _DEEPEST:
            raise ValueError("its subgraphs call each other")
        self.names.update(zip(subgraph.inputs, (self._name_of(each) for each in arguments), strict=True))
        self._depth, refusals = self._depth + 1, []
        for node in subgraph.nodes:
            self.label = f"{node.operator.lower()}_{node.index}"
            try:
                reason = RULES.apply(node.operator, node, partial(self._convert, node))
            except NodesRefusedError as error:
                reason = f"within it, {' '.join(error.refusals)}"
            if reason:
                refusals.append(f"{node.title}: {reason}")
                self.names |= dict.fromkeys(node.outputs, "refused")
        self._depth -= 1
        if refusals:
            raise NodesRefusedError(refusals)
        return list(map(self._value_of, subgraph.outputs))

    @contextmanager
    def nested(self, input_types: Sequence[int]) -> Iterator[onnx.GraphProto]:
        """Meanwhile, nodes go into the body of a loop."""
        outer, variables = self.body, dict(self.variables)
        inputs = [helper.make_tensor_value_info(self._fresh(), kind, None) for kind in input_types]
        for counter in inputs[:2]:
            counter.type.tensor_type.shape.SetInParent()
        self.body = onnx.GraphProto(name="body", input=inputs)
        try:
            yield self.body
        finally:
            self.body = outer
        if variables != self.variables:
            raise ValueError("its body uses a variable")

    def _convert(self, node: FileNode, rule: ImportRule) -> None:
        """The file's own shapes hold, where it has them."""
        results = rule.convert(self, node)
        if results is None:
            return
        for tensor, value in zip(
            node.outputs, [results] if isinstance(results, str) else results, strict=True
        ):
            if node.option("FusedActivationFunction") and "LSTM" not in node.operator:
                clamp = limits.CLAMPS.get(node.option("FusedActivationFunction"))
                value = self.add("Clip", value, *clamp) if clamp else self.add("Tanh", value)
            if len(tensor.open_axes) <= (node.operator in ("RESHAPE", "SQUEEZE")):
                sizes = [-1 if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape)]
                sizes += [2] * (tensor.type == "complex64")
                value = self.add("Reshape", value, np.array(sizes, np.int64)) if tensor.size else value
            self.names[tensor] = self.rounded(tensor, value)

    def operand(self, node: FileNode, position: int = 0) -> str | Array:
        return self._value_of(node.input(position))

    def operands(self, node: FileNode) -> list[Any]:
        return [self.operand(node, position) for position in range(len(node.operands))]

    def channels_first(self, node: FileNode, position: int = 0) -> str:
        return self.add("Transpose", self.operand(node, position), perm=(0, 3, 1, 2))

    def channels_last(self, image: str) -> str:
        return self.add("Transpose", image, perm=(0, 2, 3, 1))

    def rounded(self, tensor: FileTensor, value: str) -> str:
        if tensor.type not in self._rounded_types or not tensor.scale > 0:
            return value
        steps = tensor.scale, np.array(tensor.zero_point).astype(tensor.type)
        return self.add("DequantizeLinear", self.add("QuantizeLinear", value, *steps), *steps)

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.add_many(operator, 1, *operands, **attributes)[0]

    def add_many(self, operator: str, count: int, *operands: Any, **attributes: Any) -> list[str]:
        inputs = list(map(self._name_of, operands))
        outputs = [self._fresh() for _ in range(count)]
        self.body.node.append(helper.make_node(operator, inputs, outputs, self.label, **attributes))
        self.body.node[-1].name += f".{self._count}"
        return outputs

    def add_input(self, name: str, shape: Sequence[int], kind: int) -> str:
        self.body.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def add_output(self, name: str, value: str | Array) -> None:
        self.body.node.append(helper.make_node("Identity", [self._name_of(value)], [name]))
        self.body.output.append(helper.make_empty_tensor_value_info(name))

    def read(self, variable: object, shape: Sequence[int], kind: int = TensorProto.FLOAT) -> str:
        if variable not in self.variables:
            self.stored[variable] = self.add_input(f"variable{len(self.stored)}", shape, kind)
            self.variables[variable] = self._offset("Add", self.stored[variable], variable)
        return self.variables[variable]

    def finish(self) -> tuple[onnx.ModelProto, dict[str, str]]:
        """The model, and the state pairs that stand for the file's variables."""
        pairs = {name: f"{name}.next" for name in self.stored.values()}
        for variable, name in self.stored.items():
            self.add_output(pairs[name], self._offset("Sub", self.variables[variable], variable))
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(self.body, opset_imports=opsets, ir_version=_IR_VERSION), pairs

    def _offset(self, operator: str, value: str, variable: object) -> str:
        return self.add(operator, value, start) if np.any(start := self.starts.get(variable, 0)) else value

    def _value_of(self, tensor: FileTensor) -> str | Array:
        if tensor.data is not None:
            return real_values(tensor)
        if tensor in self.names:
            return self.names[tensor]
        if tensor.size:
            raise ValueError(f"no earlier node computes tensor {tensor.index}")
        return np.zeros(tensor.shape, helper.tensor_dtype_to_np_dtype(onnx_type(tensor)))

    def _name_of(self, values: Any) -> str:
        if isinstance(values, str):
            return values
        array, name = np.asarray(values), self._fresh()
        narrowed = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.body.initializer.append(onnx.numpy_helper.from_array(narrowed, name))
        return name

    def _fresh(self) -> str:
        self._count += 1
        return f"#{self._count}"
