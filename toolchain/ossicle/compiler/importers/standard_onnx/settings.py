"""Writes into a model the shapes and constant inputs that the user gave."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.rules import printable
from ossicle.compiler.importers.standard_onnx.runtime import declared_inputs, declared_type, smallest_shape
from ossicle.support.errors import InputError
from ossicle.support.spelling import did_you_mean


def apply_settings(
    model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]], constants: Mapping[str, float], path: Path
) -> None:
    inputs = {declared.name: declared for declared in declared_inputs(model)}
    for name in (*shapes, *constants):
        if name not in inputs:
            raise InputError(
                f"{path} has no input {name!r}; {did_you_mean(name, list(map(printable, inputs)))}"
            )
    try:
        for name, shape in shapes.items():
            _fix_shape(inputs[name], shape, list(inputs.values()))
        for name, value in constants.items():
            model.graph.initializer.append(_filled(inputs[name], value))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def shape_text(declared: onnx.ValueInfoProto) -> str:
    axes = declared.type.tensor_type.shape.dim
    return ",".join(str(axis.dim_value) if axis.dim_value > 0 else "N" for axis in axes)


def _fix_shape(
    declared: onnx.ValueInfoProto, shape: Sequence[int], inputs: list[onnx.ValueInfoProto]
) -> None:
    """A size with a name is the same in every input."""
    axes = declared.type.tensor_type.shape.dim
    checked_shape(shape)
    if len(axes) != len(shape) or any(0 < a.dim_value != size for a, size in zip(axes, shape, strict=True)):
        raise ValueError(f"input {declared.name!r} has the shape {shape_text(declared)}, not {list(shape)}")
    named = {axis.dim_param: size for axis, size in zip(axes, shape, strict=True) if axis.dim_param}
    for axis, size in zip(axes, shape, strict=True):
        axis.dim_value = size
    for axis in (axis for other in inputs for axis in other.type.tensor_type.shape.dim):
        if axis.dim_param.isidentifier() and axis.dim_param in named:
            axis.dim_value = named[axis.dim_param]


def _filled(declared: onnx.ValueInfoProto, value: float) -> onnx.TensorProto:
    dtype, shape = declared_type(declared), smallest_shape(declared)
    checked_shape(shape)
    with np.errstate(all="ignore"):
        number = np.array(value, np.float64).astype(dtype)
    if not (np.isfinite(number) if dtype.kind == "f" else number == value):
        raise ValueError(f"input {declared.name!r} is {dtype}, which cannot hold {value:g}")
    return onnx.numpy_helper.from_array(np.full(shape, number), declared.name)
