"""The state of one import. ONNX puts channels first and we put them last, so transposes wait until needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from ossicle.compiler.importers.builder import GraphBuilder
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.real_functions import LARGEST
from ossicle.compiler.tensor import Array, NumberType, Tensor

FUNCTIONS = (
    *("AffineGrid", "Attention", "CausalConvWithState", "CenterCropPad", "DynamicQuantizeLinear", "GeGLU"),
    *("GroupedMatMul", "LinearAttention", "LogCumSumExp", "NegativeLogLikelihoodLoss", "RotaryEmbedding"),
    *("SoftmaxCrossEntropyLoss", "SwiGLU"),
)
"""Operators that the standard defines in terms of others."""
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class OnnxValue:
    """An ONNX tensor. `tensor` holds its elements with the axes in `order`, outermost first."""

    tensor: Tensor
    shape: tuple[int, ...]
    order: tuple[int, ...]
    computed_type: np.dtype[Any] = _FLOAT32
    parts: tuple[OnnxValue, ...] | None = None
    """Only a sequence has these, and it has nothing else."""

    @classmethod
    def sequence(cls, parts: Sequence[OnnxValue]) -> OnnxValue:
        return cls(Tensor("sequence", (1,)), (), (), parts=tuple(parts))

    @classmethod
    def of(cls, tensor: Tensor, order: Sequence[int] | None = None) -> OnnxValue:
        """From a tensor that has one axis for each of ONNX's."""
        axes = tuple(range(len(tensor.shape)) if order is None else order)
        return cls(tensor, tuple(tensor.shape[axes.index(axis)] for axis in range(len(axes))), axes)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def is_constant(self) -> bool:
        return self.tensor.constant is not None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.computed_type if self.tensor.constant is None else self.tensor.constant.dtype

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind in "iub"

    @property
    def data(self) -> Array:
        if self.tensor.constant is None:
            raise ValueError("an operand should be constant")
        return self.tensor.constant.reshape(self.stored_shape).transpose(np.argsort(self.order))

    def transposed(self, axes: Sequence[int]) -> OnnxValue:
        """Nothing moves."""
        if sorted(axes) != list(range(self.rank)):
            raise ValueError(f"{list(axes)} is no order of {self.rank} axes")
        return OnnxValue(
            self.tensor, tuple(self.shape[axis] for axis in axes), tuple(map(axes.index, self.order))
        )

    def stored_axis(self, axis: int) -> int:
        return self.order.index(range(self.rank)[axis])


@dataclass(frozen=True)
class OnnxNode:
    operator: str
    opset: int
    inputs: tuple[OnnxValue | None, ...]
    wanted: tuple[bool, ...]
    """For each output, whether anything reads it."""
    attributes: dict[str, Any]
    proto: onnx.NodeProto = field(default_factory=onnx.NodeProto)
    scope: Any = None
    """The Scope in which a file's node stands."""

    @property
    def has_body(self) -> bool:
        """Whether its results are values that other nodes made, in sequences or not."""
        return self.operator in ("Identity", "If", "Loop", "Scan", *FUNCTIONS) or (
            "Sequence" in self.operator and self.operator != "ReverseSequence"
        )

    def optional(self, position: int) -> OnnxValue | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int = 0) -> OnnxValue:
        value = self.optional(position)
        if value is None:
            raise ValueError(f"input {position} is missing")
        return value

    @property
    def computed_first(self) -> list[OnnxValue]:
        return sorted(map(self.input, range(len(self.inputs))), key=lambda value: value.is_constant)

    def argument(self, name: str, default: Any = None, position: int | None = None) -> Any:
        """An attribute, or the constant input that later opsets have in its place."""
        value = None if position is None else self.optional(position)
        return value.data.tolist() if value else self.attributes.get(name, default)


def leading(values: Sequence[OnnxValue]) -> OnnxValue:
    """The operand whose order the others take: the largest computed one, as a layer left it if one did."""
    return max(
        values,
        key=lambda each: (not each.is_constant, each.tensor.size, each.order != tuple(sorted(each.order))),
    )


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


class OnnxBuilder(GraphBuilder):
    visits = 0
    """Of a file's nodes, so far."""

    def keep_in_float32(self, first: int) -> None:
        """The layers from this one on are never quantised."""
        for node in self.nodes[first:]:
            node.output.number_type = NumberType.FLOAT32

    def empty(self, shape: Sequence[int]) -> OnnxValue:
        """With no elements, it is a constant whatever it was cut from."""
        return OnnxValue.of(self.constant(np.zeros(shape, np.float32)))

    def as_float(self, value: OnnxValue) -> OnnxValue:
        """As an operand of a layer, which has no infinity."""
        if not value.is_constant:
            return replace(value, computed_type=_FLOAT32)
        with np.errstate(over="ignore"):
            values = np.clip(np.nan_to_num(value.data.astype(np.float32)), -LARGEST, LARGEST)
        return OnnxValue.of(self.constant(np.asarray(values)))

    def stored(self, value: OnnxValue) -> Tensor:
        return self.reshape(value.tensor, value.stored_shape)

    def arranged(self, value: OnnxValue, order: Sequence[int] | None = None) -> Tensor:
        """With its axes in this order, by default ONNX's own. A longer order adds leading axes."""
        order = range(value.rank) if order is None else order
        extra = len(order) - value.rank
        held = [*range(extra), *(axis + extra for axis in value.order)]
        shape = (1,) * extra + value.stored_shape
        moves = [held.index(axis) for axis in order]
        return self.view(value.tensor, lambda whole: whole.reshape(shape).transpose(moves))

    def reshaped(self, value: OnnxValue, shape: Sequence[int]) -> OnnxValue:
        """Where only axes of size one come or go, the elements stay where they are."""
        if math.prod(shape) != value.tensor.size:
            raise ValueError(f"{list(value.shape)} cannot be reshaped to {list(shape)}")
        before, after = (
            [axis for axis, size in enumerate(sizes) if size > 1] for sizes in (value.shape, shape)
        )
        if [value.shape[axis] for axis in before] != [shape[axis] for axis in after]:
            return OnnxValue(self.arranged(value), tuple(shape), tuple(range(len(shape))))
        moved = [after[before.index(axis)] for axis in value.order if axis in before]
        return OnnxValue(
            value.tensor, tuple(shape), (*(axis for axis in range(len(shape)) if axis not in after), *moved)
        )

    def image(self, value: OnnxValue) -> Tensor:
        """As [1, height, width, channels]. Sequences are its rows."""
        shape = [1, value.shape[2 if value.rank == 4 else 0], value.shape[-1], value.shape[1]]
        return self.reshape(self.arranged(value, channels_last(value.rank)), shape)

    def affine(
        self,
        value: OnnxValue,
        gain: Array | float,
        offset: Array | float,
        clamp: tuple[float, float] = (-np.inf, np.inf),
    ) -> OnnxValue:
        """Along the innermost stored axis, or the same everywhere. Most of these fold into their producer."""
        source = value.tensor
        if np.size(gain) > 1 or np.size(offset) > 1:
            channels = max(np.size(gain), np.size(offset))
            source = (
                source
                if source.channels == channels
                else self.reshape(source, [source.size // channels, channels])
            )
        weight, bias = (
            np.broadcast_to(np.ravel(term), source.channels).astype(np.float32).clip(-LARGEST, LARGEST)
            for term in (gain, offset)
        )
        fields = {"weight": weight.reshape(-1, 1, 1, 1), "bias": bias, "depthwise": True, "clamp": clamp}
        return OnnxValue(self.add(Conv, [source], source.shape, None, **fields), value.shape, value.order)


def from_image(tensor: Tensor, rank: int) -> OnnxValue:
    _, height, width, channels = tensor.shape
    return OnnxValue(
        tensor, (1, channels, height, width) if rank == 4 else (height, channels, width), channels_last(rank)
    )
