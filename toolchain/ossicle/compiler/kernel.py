"""What a back end hands the emitter for one node: C statements, and the memory that they need."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ossicle.compiler.tensor import Array
from ossicle.support.paths import FIRMWARE
from ossicle.support.templates import Templates

ALIGNMENT = 8
"""Constants, state, scratch and tensors start on a multiple of this many bytes."""
READ_SLACK = 16
"""A kernel may load, and ignore, this many bytes past a tensor or its scratch."""
_FLOAT_LIMITS = np.finfo(np.float32).min, np.finfo(np.float32).max


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def c_type(dtype: DTypeLike) -> str:
    return "float" if np.dtype(dtype) == np.float32 else f"{np.dtype(dtype).name}_t"


@dataclass(eq=False)
class Buffer:
    """Writable memory: scratch for one call, or state that lasts until a reset.

    Kernels that list the very same object as state share it.
    """

    name: str
    dtype: DTypeLike
    count: int
    fill: int = 0
    """What a reset puts in each element of state."""

    @property
    def nbytes(self) -> int:
        return self.count * np.dtype(self.dtype).itemsize


@dataclass(eq=False)
class Function:
    """C at file scope, all of it static. Kernels that give the same name share one copy."""

    name: str
    source: str
    code_bytes: int | None = None
    """What it compiles to, where its author knows."""


@dataclass(eq=False)
class Constant:
    """Read-only data in flash. Equal arrays are stored once, so layers share their tables."""

    name: str
    values: Array
    reads: int = 1
    """How many times a hop each element is read, on average: what a copy in fast memory is worth."""
    in_ram: bool = False
    """Have init copy it into the network's struct, and point the kernel at the copy."""


@dataclass(eq=False)
class Kernel:
    """The body of one layer's C function.

    The emitter declares a typed pointer for each name that the body uses: `input0`, `input1`...,
    `output`, and every constant, scratch and state buffer.
    """

    body: str = ""
    constants: list[Constant] = field(default_factory=list)
    scratch: list[Buffer] = field(default_factory=list)
    state: list[Buffer] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    """Headers. Those found in firmware/include are shipped with the network."""
    code_bytes: int | None = None
    """What the body compiles to, where its author knows."""
    fast_code: bool = False
    """Put the layer's own function in fast memory. Shared functions say OSSICLE_FAST_CODE themselves."""
    margins: dict[int, tuple[int, int]] = field(default_factory=dict)
    """By input index, bytes before and after that tensor which the body may overwrite, say with padding."""
    in_place: tuple[int, ...] = ()
    """Inputs that the output may start at the same address as, if nothing needs them afterwards."""
    view_offset: int | None = None
    """The output is already there, this many bytes into input 0. The body only runs, as a copy,
    when the memory plan cannot leave it there."""

    @property
    def is_worth_sharing(self) -> bool:
        """Layers with this same body call one function. A body with no loop is no longer than that call."""
        return "for (" in self.body or "ossicle_move(" in self.body


def c_float(value: float | np.float32) -> str:
    return f"{float(np.clip(value, *_FLOAT_LIMITS).astype(np.float32))!r}f"


def _plus(term: int) -> str:
    """C that adds a constant: " + 3", " - 3", or nothing for zero."""
    return f" {'-' if term < 0 else '+'} {abs(term)}" if term else ""


_TEMPLATES = Templates(FIRMWARE / "kernels", FIRMWARE / "network", c_type=c_type, c_float=c_float, plus=_plus)


def render(template: str, **values: Any) -> str:
    """Fill a template, named by its path under firmware/kernels."""
    return _TEMPLATES.render(template, **values)
