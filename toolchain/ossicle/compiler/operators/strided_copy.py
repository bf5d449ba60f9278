"""Slices, transposes, repeats and padding: operators that only move values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ossicle.compiler.graph import Observer, Operator, State
from ossicle.compiler.kernel import Kernel, render
from ossicle.compiler.operators.loops import merged_loops
from ossicle.compiler.operators.shape import Rearrangement
from ossicle.compiler.tensor import Array


class Walk(NamedTuple):
    """An order in which to visit elements of a dense tensor."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, shape: Sequence[int], view: Callable[[Array], Array]) -> Walk:
        """The walk that a NumPy view makes through an array of that shape."""
        whole = np.empty(shape, np.uint8)
        part = view(whole)
        if not part.size:
            raise ValueError("the result would be empty")
        assert np.may_share_memory(whole, part), "not a view"
        return cls(part.ctypes.data - whole.ctypes.data, part.shape, part.strides)

    @classmethod
    def through(cls, indices: Array) -> Walk | None:
        """The walk that visits these indices in turn, if there is one."""
        start = int(indices.flat[0])
        starts, shape, strides = indices.ravel() - start, [1], [1]
        while len(starts) > 1:
            in_step = starts == np.arange(len(starts)) * starts[1]
            length = len(starts) if in_step.all() else int(in_step.argmin())
            if len(starts) % length or (np.diff(starts.reshape(-1, length)) != starts[1]).any():
                return None
            shape.insert(0, length)
            strides.insert(0, int(starts[1]))
            starts = starts[::length]
        return cls(start, tuple(shape), tuple(strides))

    @classmethod
    def channels(cls, shape: Sequence[int], start: int, stop: int) -> Walk:
        return cls.of(shape, lambda whole: whole[..., start:stop])

    @classmethod
    def upsampling(cls, shape: Sequence[int], factor: int) -> Walk:
        """Each position so many times."""
        wide = (*shape[:-1], factor, shape[-1])
        return cls.of(shape, lambda whole: np.broadcast_to(whole[..., None, :], wide))

    @property
    def is_dense(self) -> bool:
        return [loop.steps for loop in merged_loops(self.shape, self.strides)] == [(1,)]

    @property
    def indices(self) -> Array:
        axes = np.ix_(*(np.arange(size) * step for size, step in zip(self.shape, self.strides, strict=True)))
        return np.ravel(sum(axes, np.array(self.start)))


@dataclass(eq=False, kw_only=True)
class StridedCopy(Rearrangement):
    """The output is the input's elements in the order of a walk."""

    walk: Walk

    def rearrange(self, values: Array) -> Array:
        rows = values.reshape(-1, self.inputs[0].size)
        return rows[:, self.walk.indices].reshape(-1, *self.output.shape)

    def portable_kernel(self) -> Kernel:
        dense = Walk.of(self.walk.shape, lambda whole: whole)
        kernel = _copy_kernel(self, self.walk, dense, fill=None)
        if self.walk.is_dense:
            kernel.view_offset = self.walk.start * self.output.dtype.itemsize
        return kernel


@dataclass(eq=False, kw_only=True)
class Pad(Operator):
    widths: list[tuple[int, int]]
    """Before and after, on each axis."""
    value: float = 0.0

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        return np.pad(inputs[0], [(0, 0), *self.widths], constant_values=self.value)

    @property
    def keeps_format(self) -> bool:
        return True

    @property
    def fill(self) -> float:
        to = self.output.quantisation
        return int(to.quantise(np.array(self.value))) if to else self.value

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        return np.pad(inputs[0], [(0, 0), *self.widths], constant_values=self.fill)

    def portable_kernel(self) -> Kernel:
        shape = self.inputs[0].shape
        inside = tuple(
            slice(start, start + size) for (start, _), size in zip(self.widths, shape, strict=True)
        )
        target = Walk.of(self.output.shape, lambda whole: whole[inside])
        return _copy_kernel(self, Walk.of(shape, lambda whole: whole), target, self.fill)


def _copy_kernel(node: Operator, source: Walk, target: Walk, fill: float | None) -> Kernel:
    loops = merged_loops(source.shape, source.strides, target.strides)
    word = None if fill is None else np.full(4, fill, node.output.dtype).view(np.int32)[0]
    body = render(
        "portable/copy.c.j2",
        output=node.output,
        loops=loops,
        source=source,
        target=target,
        fill=fill,
        word=word,
        by_words=loops[-1].steps == (1, 1),
    )
    return Kernel(body, includes=["ossicle_tflite.h"])
