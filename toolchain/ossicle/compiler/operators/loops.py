"""The fewest nested loops that step through several arrays together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Loop(NamedTuple):
    length: int
    steps: tuple[int, ...]
    """For each array, in elements."""


def merged_loops(shape: Sequence[int], *strides: Sequence[int]) -> list[Loop]:
    """Outermost first, and never none. Axes merge where every array runs on from one into the next."""
    loops: list[Loop] = []
    for length, *steps in zip(shape, *strides, strict=True):
        if length == 1:
            continue
        if loops and loops[-1].steps == tuple(step * length for step in steps):
            length *= loops.pop().length
        loops.append(Loop(length, tuple(steps)))
    return loops or [Loop(1, (1,) * len(strides))]


def broadcast_strides(shape: Sequence[int], target: Sequence[int]) -> tuple[int, ...]:
    return np.broadcast_to(np.empty(shape, np.uint8), target).strides
