"""Finds the inputs that each tile of a banded or grouped matrix needs. Its other weights are zero."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ossicle.compiler.kernel import aligned
from ossicle.compiler.tensor import Array

_LARGEST_USED_SHARE = 0.8


class Comb(NamedTuple):
    """After every `run` inputs, a tile skips `gap`."""

    run: int = 1
    gap: int = 0

    def place(self, index: int) -> int:
        return index + index // self.run * self.gap


@dataclass(frozen=True, eq=False)
class Support:
    """Each tile reads `depth` inputs by the same comb, from a start of its own."""

    depth: int
    comb: Comb
    starts: Array | None = None

    def gather(self, weights: Array) -> Array:
        """Of [tiles, channels, inputs], the weights that are used."""
        if self.starts is None:
            return weights
        places = self.starts[:, None, None] + [self.comb.place(index) for index in range(self.depth)]
        return np.take_along_axis(np.pad(weights, ((0, 0), (0, 0), (0, 1))), places, axis=2)


def supports(weights: Array, period: int, multiple: int, longest_run: int) -> Iterator[Support]:
    """The ways to cover [tiles, channels, inputs] weights in steps of `multiple` inputs, all of them first.

    The groups of a convolution recur every `period` inputs. Starts are even, so that they lie on a word.
    """
    tiles, _, depth = weights.shape
    yield Support(depth, Comb())
    used, whole = np.pad(weights.any(axis=1), ((0, 0), (0, depth % 2))), aligned(depth, 2)
    for pitch in dict.fromkeys((whole, period)):
        if not pitch or pitch % 2 or whole % pitch:
            continue
        folded = used.reshape(tiles, -1, pitch).any(axis=1)
        firsts, stops = folded.argmax(axis=1) // 2 * 2, pitch - folded[:, ::-1].argmax(axis=1)
        run = aligned(int(((stops - firsts) * folded.any(axis=1)).max(initial=1)), multiple)
        if run <= _LARGEST_USED_SHARE * pitch and (pitch == whole or run <= longest_run):
            comb = Comb() if pitch == whole else Comb(run, pitch - run)
            yield Support(whole // pitch * run, comb, np.minimum(firsts, pitch - run))
