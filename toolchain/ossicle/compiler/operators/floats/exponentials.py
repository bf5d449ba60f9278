"""exp, sigmoid and tanh in float32 operations alone. firmware/kernels/float/exponentials.c.j2 is the twin."""

import math

import numpy as np

from ossicle.compiler.kernel import Function, render
from ossicle.compiler.tensor import Array

_REACH = 80.0
_LOG2_E = np.float32(math.log2(math.e))
_LN_2 = np.array([0.693359375, math.log(2) - 0.693359375], np.float32)
"""In two parts, the first so short that its product with a whole number is exact."""
_TERMS = np.array([1 / math.factorial(order) for order in range(6, -1, -1)], np.float32)
_SMALL = 2.0**-4


def exp(values: Array) -> Array:
    limited = np.clip(values, -_REACH, _REACH)
    whole = np.rint(limited * _LOG2_E)
    rest = limited - whole * _LN_2[0] - whole * _LN_2[1]
    series = np.full_like(rest, _TERMS[0])
    for term in _TERMS[1:]:
        series = term + series * rest
    return np.asarray(np.ldexp(series, whole.astype(np.int32)))


def sigmoid(values: Array) -> Array:
    return np.asarray(1 / (1 + exp(-values)))


def tanh(values: Array) -> Array:
    near = np.clip(values, -_SMALL, _SMALL)
    cubic = near + near * (near * near * np.float32(-1 / 3))
    return np.asarray(np.where(np.abs(values) < _SMALL, cubic, 2 * sigmoid(values + values) - 1))


def in_c() -> Function:
    constants = {"reach": _REACH, "log2_e": _LOG2_E, "ln_2": _LN_2, "terms": _TERMS, "small": _SMALL}
    return Function("float_exp", render("float/exponentials.c.j2", **constants))
