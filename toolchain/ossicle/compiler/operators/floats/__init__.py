"""Layers in float32, for what has no integer form or needs more digits than that has."""

from typing import Any

from ossicle.compiler.graph import Operator
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.delay import Delay
from ossicle.compiler.operators.floats.layer import FloatLayer
from ossicle.compiler.operators.floats.pointwise import FloatCurve, FloatElementwise
from ossicle.compiler.operators.floats.reductions import FloatMatMul, FloatPool, FloatRmsNorm, FloatSoftmax
from ossicle.compiler.operators.floats.selective_scan import FloatSelectiveScan
from ossicle.compiler.operators.floats.weighted import FloatConv, FloatRecurrent, FloatTimeConv
from ossicle.compiler.operators.matmul import MatMul
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.recurrent import Recurrent
from ossicle.compiler.operators.rms_norm import RmsNorm
from ossicle.compiler.operators.selective_scan import SelectiveScan
from ossicle.compiler.operators.shape import Concat, Rearrangement
from ossicle.compiler.operators.softmax import Softmax
from ossicle.compiler.operators.state import ReadState, WriteState
from ossicle.compiler.operators.strided_copy import Pad
from ossicle.compiler.operators.time_conv import TimeConv
from ossicle.compiler.tensor import NumberType

_FORMS: dict[type, type[FloatLayer[Any]]] = {
    Broadcast: FloatElementwise,
    Conv: FloatConv,
    Curve: FloatCurve,
    MatMul: FloatMatMul,
    Pool: FloatPool,
    Recurrent: FloatRecurrent,
    RmsNorm: FloatRmsNorm,
    SelectiveScan: FloatSelectiveScan,
    Softmax: FloatSoftmax,
    TimeConv: FloatTimeConv,
}
_ANY_TYPE = (Rearrangement, Concat, Delay, Pad, ReadState, WriteState)


def runs_in_float(node: Operator) -> bool:
    rests = isinstance(node, Recurrent) and node.every > 1
    return (isinstance(node, (*_FORMS, *_ANY_TYPE)) and not rests) or NumberType.FLOAT32 in node.number_types


def in_float(node: Operator) -> Operator:
    """For a node whose tensors are all float32. What only moves values serves as it is."""
    for kind, form in _FORMS.items():
        if isinstance(node, kind):
            return form(name=node.name, inputs=node.inputs, output=node.output, meaning=node)
    return node
