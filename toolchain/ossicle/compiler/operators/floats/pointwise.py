"""Curves and element-wise arithmetic in float32."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ossicle.compiler.graph import Observer, State
from ossicle.compiler.kernel import Kernel, c_float
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.elementwise import Film
from ossicle.compiler.operators.floats import exponentials
from ossicle.compiler.operators.floats.layer import FloatLayer, clamped
from ossicle.compiler.operators.formula import FORMULAS, Formula
from ossicle.compiler.operators.real_functions import LIBRARY_FUNCTIONS, REAL_FUNCTIONS, tamed
from ossicle.compiler.tensor import Array

_IN_SINGLE: dict[str, tuple[Callable[..., Array], str]] = {
    "exp": (exponentials.exp, "float_exp(value)"),
    "sigmoid": (exponentials.sigmoid, "float_sigmoid(value)"),
    "silu": (
        lambda values: values * exponentials.sigmoid(values),
        "ossicle_fmul(value, float_sigmoid(value))",
    ),
    "tanh": (exponentials.tanh, "float_tanh(value)"),
    "root": (np.sqrt, "sqrtf(value)"),
    "reciprocal": (np.reciprocal, "ossicle_fdiv(1.0f, value)"),
    "inverse_root": (lambda values: 1 / np.sqrt(values), "ossicle_fdiv(1.0f, sqrtf(value))"),
    **{
        name: (REAL_FUNCTIONS[name], text)
        for name, text in {
            "abs": "fabsf(value)",
            "ceil": "ceilf(value)",
            "floor": "floorf(value)",
            "leaky_relu": "value > 0 ? value : ossicle_fmul(value, {alpha})",
            "none": "value",
            "relu": "ossicle_fmax(value, 0.0f)",
            "round": "rintf(value)",
            "sign": "(float)((value > 0) - (value < 0))",
            "steps": "(float)ossicle_nearest(ossicle_fdiv(value, {scale}), (int32_t){low}, (int32_t){high})",
            "trunc": "truncf(value)",
        }.items()
    },
}
"""What NumPy does to float32 values, and the C that does the same."""

_IN_DOUBLE = {
    "elu": "value > 0 ? X : {alpha} * expm1(X)",
    "gelu": "X / 2 * (1 + erf(X / sqrt(2)))",
    "gelu_tanh": f"X / 2 * (1 + tanh({math.sqrt(2 / math.pi)!r} * (X + 0.044715 * X * X * X)))",
    "hard_swish": "X * fmin(fmax(X / 6 + 0.5, 0), 1)",
    "log": "log(fmax(X, {floor}))",
    "power": "pow(X, {exponent})",
    "softplus": "fmax(X, 0) + log1p(exp(-fabs(X)))",
    **{name: f"{name}(X)" for name in LIBRARY_FUNCTIONS},
}
"""The C for the other REAL_FUNCTIONS. X is the value as a double."""

_POWERS = {0.5: "root", -1: "reciprocal", -0.5: "inverse_root"}
_ARITHMETIC = {
    "Add": "ossicle_fadd(first, second)",
    "Sub": "ossicle_fsub(first, second)",
    "Mul": "ossicle_fmul(first, second)",
    "Maximum": "ossicle_fmax(first, second)",
    "Minimum": "ossicle_fmin(first, second)",
    "Prelu": "(first >= 0 ? first : ossicle_fmul(first, second))",
}


@dataclass(frozen=True)
class FloatFunction:
    """One of REAL_FUNCTIONS. Its results are always finite."""

    name: str
    options: dict[str, Any]

    @classmethod
    def of(cls, name: str, options: dict[str, Any]) -> FloatFunction:
        function = REAL_FUNCTIONS[name]
        parameters = inspect.signature(function).parameters.values() if inspect.isfunction(function) else []
        options = {each.name: each.default for each in parameters if each.default is not each.empty} | options
        if name == "power" and options["exponent"] in _POWERS:
            return cls(_POWERS[options["exponent"]], {})
        return cls(
            name,
            {
                key: each if isinstance(each, str) else float(np.float32(each))
                for key, each in options.items()
            },
        )

    def __call__(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.name in _IN_SINGLE:
                return tamed(_IN_SINGLE[self.name][0](values, **self.options))
            return tamed(REAL_FUNCTIONS[self.name](values.astype(np.float64), **self.options))

    @property
    def in_c(self) -> str:
        """Of the float `value`. It may call the exponentials."""
        numbers = {key: c_float(each) for key, each in self.options.items() if not isinstance(each, str)}
        if self.name in _IN_SINGLE:
            return f"ossicle_tamed({_IN_SINGLE[self.name][1].format(**numbers)})"
        text = _IN_DOUBLE["gelu_tanh" if self.options.get("approximate") == "tanh" else self.name]
        return f"ossicle_tamed((float)({text.format(**numbers).replace('X', 'ossicle_widened(value)')}))"


@dataclass(eq=False, kw_only=True)
class FloatCurve(FloatLayer[Curve]):
    @property
    def _function(self) -> FloatFunction:
        return FloatFunction.of(self.meaning.function, self.meaning.options)

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        return self._function(inputs[0])

    def portable_kernel(self) -> Kernel:
        kernel = self._kernel("curve", size=self.output.size, result=self._function.in_c)
        kernel.functions, kernel.in_place = [exponentials.in_c()], (0,)
        return kernel


@dataclass(eq=False, kw_only=True)
class FloatElementwise(FloatLayer[Broadcast]):
    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        with np.errstate(all="ignore"):
            return self.meaning.run_float(inputs, state, observe)

    def portable_kernel(self) -> Kernel:
        node = self.meaning
        if isinstance(node, Formula):
            result = f"ossicle_tamed((float)({FORMULAS[node.function][1]}))"
        elif isinstance(node, Film):
            result = f"ossicle_fmla(third, first, ossicle_fadd({c_float(node.base)}, second))"
        else:
            result = _ARITHMETIC[node.kind]
        kernel = self._kernel("elementwise", result=clamped(result, node.clamp))
        kernel.in_place = node.in_place
        return kernel
