"""A model run by ONNX Runtime, which is the reference for what a file means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ossicle.compiler.tensor import Array

_NEWEST_IR_VERSION = 10
"""Later ones only add number types, and onnxruntime lags behind the onnx package in accepting them."""
_INPUT_TYPES: dict[int, np.dtype[Any]] = {
    onnx.helper.np_dtype_to_tensor_dtype(each): each for each in map(np.dtype, "?bBhHiIlLefd")
}
_TOO_NEW = ("official support", "NOT_IMPLEMENTED")
"""In onnxruntime's errors, these mean that the model is valid. ONNX's own, slower reference then runs it."""


class NotRunnableError(Exception):
    """ONNX Runtime cannot load the model, or cannot run it on these inputs."""


def declared_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Older files list their weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [declared for declared in model.graph.input if declared.name not in weights]


def declared_type(declared: onnx.ValueInfoProto) -> np.dtype[Any]:
    if declared.type.tensor_type.elem_type not in _INPUT_TYPES:
        raise ValueError(f"input {declared.name!r} must be a tensor of floats, integers or truth values")
    return _INPUT_TYPES[declared.type.tensor_type.elem_type]


def is_whole(declared: onnx.ValueInfoProto) -> bool:
    return _INPUT_TYPES.get(declared.type.tensor_type.elem_type, np.dtype(float)).kind != "f"


def smallest_shape(declared: onnx.ValueInfoProto) -> tuple[int, ...]:
    """With one for every size that is left open."""
    return tuple(max(axis.dim_value, 1) for axis in declared.type.tensor_type.shape.dim)


class OnnxReference:
    def __init__(self, model: onnx.ModelProto, inner: Sequence[str] = ()) -> None:
        """It gives the `inner` tensors as well as the model's outputs."""
        import onnxruntime

        self.shapes = {declared.name: smallest_shape(declared) for declared in declared_inputs(model)}
        self._types = {declared.name: declared_type(declared) for declared in declared_inputs(model)}
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        copy.ir_version = min(model.ir_version, _NEWEST_IR_VERSION)
        self._outputs = list(dict.fromkeys([*(declared.name for declared in model.graph.output), *inner]))
        del copy.graph.output[:], copy.graph.value_info[:]
        copy.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, self._outputs))
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        # Its rewrites change the arithmetic of quantised models.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self._session = onnxruntime.InferenceSession(
                copy.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors share no base class.
            if not any(cause in str(error) for cause in _TOO_NEW):
                raise NotRunnableError(" ".join(str(error).split())[:200]) from error
            self._session = ReferenceEvaluator(copy)

    def call(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Inputs that are not given are zero."""
        zeros = {name: np.zeros(shape, np.float32) for name, shape in self.shapes.items()}
        typed = {name: np.asarray(values, self._types[name]) for name, values in {**zeros, **feeds}.items()}
        try:
            return dict(zip(self._outputs, self._session.run(None, typed), strict=True))
        except Exception as error:
            raise NotRunnableError(" ".join(str(error).split())[-200:]) from error

    def stream(self, frames: Mapping[str, Array], feedback: Mapping[str, str]) -> dict[str, Array]:
        """Call after call, with the state fed back. Every array has the frames first."""
        calls: list[dict[str, Array]] = []
        for frame in zip(*frames.values(), strict=True):
            feeds = dict(zip(frames, frame, strict=True))
            feeds |= {name: calls[-1][output] for name, output in feedback.items() if calls}
            calls.append(
                self.call({name: np.reshape(each, self.shapes[name]) for name, each in feeds.items()})
            )
        return {name: np.stack([call[name] for call in calls]) for name in self._outputs}
