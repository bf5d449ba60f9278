"""Functions of one real value, by name. Their keyword arguments are a Curve's options."""

import math
from collections.abc import Callable

import numpy as np

from ossicle.compiler.operators.curves import real_sigmoid, real_silu
from ossicle.compiler.tensor import Array

LARGEST = 2.0**50

_erf = np.vectorize(math.erf, otypes=[np.float64])


def tamed(values: Array) -> Array:
    """As the C has them: NaN is zero, and infinity is LARGEST."""
    singles = np.asarray(values, np.float32)
    return np.where(np.isnan(singles), 0, np.minimum(np.maximum(singles, -LARGEST), LARGEST))


def _gelu(values: Array, approximate: str = "none") -> Array:
    cubic = math.sqrt(2 / math.pi) * (values + 0.044715 * values**3)
    return np.asarray(
        values / 2 * (1 + (np.tanh(cubic) if approximate == "tanh" else _erf(values / math.sqrt(2))))
    )


def _elu(values: Array, alpha: float = 1.0) -> Array:
    return np.where(values > 0, values, alpha * np.expm1(np.minimum(values, 0)))


def _leaky_relu(values: Array, alpha: float = 0.01) -> Array:
    return np.where(values > 0, values, alpha * values)


def _steps(values: Array, scale: float, low: float, high: float) -> Array:
    return np.asarray(np.clip(np.rint(values / scale), low, high))


LIBRARY_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "erf": _erf,
    **{name: getattr(np, name) for name in ("cos", "cosh", "expm1", "log1p", "sin", "sinh", "tan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
}
"""By their names in C."""

TOO_STEEP = {"ceil", "floor", "log", "power", "round", "sign", "steps", "trunc", *LIBRARY_FUNCTIONS} - {"erf"}
"""A table over 16 bits cannot follow these."""

REAL_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **LIBRARY_FUNCTIONS,
    "abs": np.abs,
    "ceil": np.ceil,
    "elu": _elu,
    "exp": np.exp,
    "floor": np.floor,
    "gelu": _gelu,
    "hard_swish": lambda values: values * np.clip(values / 6 + 0.5, 0, 1),
    "leaky_relu": _leaky_relu,
    "log": lambda values, floor=2.0**-126: np.log(np.maximum(values, floor)),
    "none": lambda values: values,
    "power": lambda values, exponent: np.power(values, exponent),
    "relu": lambda values: np.maximum(values, 0),
    "relu6": lambda values: np.clip(values, 0, 6),
    "round": np.rint,
    "sigmoid": real_sigmoid,
    "sign": np.sign,
    "silu": real_silu,
    "softplus": lambda values: np.logaddexp(values, 0),
    "steps": _steps,
    "tanh": np.tanh,
    "trunc": np.trunc,
}
