"""Import a float .onnx model made of standard operators. Inputs and outputs keep ONNX's layout."""

import math
from collections import ChainMap
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import onnx

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.geometry import MAX_TENSOR_SIZE, checked_shape
from ossicle.compiler.importers.rules import refuse
from ossicle.compiler.importers.standard_onnx import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    matrices,
    movement,
    quantised,
    recurrence,
    sampling,
    statistics,
    subgraphs,
)
from ossicle.compiler.importers.standard_onnx.arithmetic import formula
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.movement import sliced
from ossicle.compiler.importers.standard_onnx.reading import first_line, load_onnx, opset_of
from ossicle.compiler.importers.standard_onnx.runtime import (
    declared_inputs,
    declared_type,
    is_whole,
    smallest_shape,
)
from ossicle.compiler.importers.standard_onnx.translation import NodesRefusedError, Scope, TooManyNodesError
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxValue
from ossicle.compiler.passes.raising import raise_stateless
from ossicle.compiler.tensor import Tensor
from ossicle.support.errors import InputError

__all__ = ["RULES", "import_standard_model", "load_onnx"]


def import_standard_model(model: onnx.ModelProto, path: Path) -> Graph:
    """A size that the file leaves open is one here, whether or not that keeps its meaning."""
    graph, names = OnnxBuilder(), [declared.name for declared in model.graph.output]
    inputs, arguments, results = [], {}, {}
    try:
        graph.reserve([*names, *(declared.name for declared in declared_inputs(model))])
        for declared in declared_inputs(model):
            shape, dtype = smallest_shape(declared), declared_type(declared)
            inputs.append(Tensor(declared.name, checked_shape(shape), is_whole=is_whole(declared)))
            arguments[declared.name] = replace(
                graph.reshaped(OnnxValue.of(inputs[-1]), shape), computed_type=dtype
            )
        results = Scope(graph, opset_of(model), ChainMap(), cache(partial(_stand_ins, model))).run(
            model.graph, arguments
        )
        if not inputs or len(results) < len(names) or all(value.is_constant for value in results.values()):
            raise ValueError("it needs inputs, and outputs that are computed from them")
        outputs = [_output(graph, results[name], name, OnnxValue.of(inputs[0])) for name in names]
    except NodesRefusedError as error:
        refuse(path, error.refusals)
    except (ValueError, TypeError, TooManyNodesError) as error:
        raise InputError(f"{path}: {first_line(error)}") from error
    result = graph.finish(inputs, outputs)
    raise_stateless(result)
    return result


def _output(graph: OnnxBuilder, value: OnnxValue, name: str, source: OnnxValue) -> Tensor:
    if value.parts is not None or not value.tensor.size:
        raise ValueError(f"output {name!r} is a sequence, or is empty")
    was_whole = value.is_whole
    if value.is_constant:  # Every output has a layer that writes it.
        one = graph.reshaped(sliced(graph, source, dict.fromkeys(range(source.rank), slice(1))), ())
        value = formula(graph, "Where", 0.0, one, value)
    output = graph.named(graph.arranged(value), name)
    output.is_whole = was_whole
    return output


def _stand_ins(model: onnx.ModelProto) -> dict[str, OnnxValue]:
    stand_ins = {}
    with suppress(onnx.shape_inference.InferenceError):
        for declared in onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info:
            shape = tuple(axis.dim_value for axis in declared.type.tensor_type.shape.dim)
            is_float = declared.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
            if is_float and shape and min(shape) > 0 and math.prod(shape) <= MAX_TENSOR_SIZE:
                stand_ins[declared.name] = OnnxValue.of(Tensor(declared.name, shape))
    return stand_ins
