"""Comparisons, logic and the other functions of several values that only run in float32."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ossicle.compiler.kernel import Kernel
from ossicle.compiler.operators.broadcast import Broadcast
from ossicle.compiler.operators.real_functions import tamed
from ossicle.compiler.tensor import Array, NumberType

_WIDE = "ossicle_widened(first), ossicle_widened(second)"

TESTS: dict[str, tuple[Callable[..., Array], str]] = {
    "And": (np.logical_and, "first != 0 && second != 0"),
    "Equal": (np.equal, "first == second"),
    "Greater": (np.greater, "first > second"),
    "GreaterOrEqual": (np.greater_equal, "first >= second"),
    "Less": (np.less, "first < second"),
    "LessOrEqual": (np.less_equal, "first <= second"),
    "Or": (np.logical_or, "first != 0 || second != 0"),
    "Xor": (np.logical_xor, "(first != 0) != (second != 0)"),
}


def _of_bits(function: Callable[..., Array], sign: str) -> tuple[Callable[..., Array], str]:
    return (
        lambda *operands: function(*(tamed(each).astype(np.int64) for each in operands)),
        f"(int64_t)ossicle_tamed(first) {sign} (int64_t)ossicle_tamed(second)",
    )


FORMULAS: dict[str, tuple[Callable[..., Array], str]] = TESTS | {
    "BitwiseAnd": _of_bits(np.bitwise_and, "&"),
    "BitwiseOr": _of_bits(np.bitwise_or, "|"),
    "BitwiseXor": _of_bits(np.bitwise_xor, "^"),
    "Div": (np.divide, "ossicle_fdiv(first, second)"),
    "FloorMod": (
        lambda first, second: first - second * np.floor(first / second),
        "ossicle_fsub(first, ossicle_fmul(second, floorf(ossicle_fdiv(first, second))))",
    ),
    "Mod": (np.fmod, f"fmod({_WIDE})"),
    "Pow": (lambda base, exponent: np.power(base, exponent, dtype=np.float64), f"pow({_WIDE})"),
    "Where": (np.where, "first != 0 ? second : third"),
}
"""Each in NumPy and in C. True is one, and false is zero."""


@dataclass(eq=False, kw_only=True)
class Formula(Broadcast):
    function: str

    number_types: ClassVar[tuple[NumberType, ...]] = (NumberType.FLOAT32,)

    @property
    def kind(self) -> str:
        return self.function

    def real(self, *operands: Array) -> Array:
        with np.errstate(all="ignore"):
            return tamed(FORMULAS[self.function][0](*operands))

    def portable_kernel(self) -> Kernel:
        raise NotImplementedError(f"{self.kind} has no integer form")
