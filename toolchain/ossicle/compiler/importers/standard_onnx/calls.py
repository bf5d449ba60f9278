"""Lets a converter spell its operator out in others."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ossicle.compiler.importers.standard_onnx.constants import fold_constants
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue

_OPSET = 23
_ON_REALS = {"Add", "Div", "Equal", "Greater", "Less", "MatMul", "Max", "Min", "Mul", "Sub"}


class Calls:
    """`op.Add(x, 1)` is that ONNX node's first output. Arithmetic is on reals, whatever the types."""

    def __init__(self, graph: OnnxBuilder) -> None:
        self.graph = graph

    def __getattr__(self, operator: str) -> Callable[..., OnnxValue]:
        return partial(self.call, operator)

    def call(self, operator: str, *operands: Any, **attributes: Any) -> OnnxValue:
        inputs = tuple(None if each is None else self.value(each) for each in operands)
        if operator in _ON_REALS:
            inputs = tuple(each and self.graph.as_float(each) for each in inputs)
        node = OnnxNode(operator, _OPSET, inputs, (True,), attributes)
        results = fold_constants(self.graph, node) or RULES.by_operator[operator].convert(self.graph, node)
        return results if isinstance(results, OnnxValue) else results[0]

    def value(self, operand: Any) -> OnnxValue:
        if isinstance(operand, OnnxValue):
            return operand
        values = np.asarray(operand)
        return OnnxValue.of(
            self.graph.constant(values.astype(np.float32) if values.dtype == float else values)
        )
