"""A dense product, the work that it has in a hop, and what any way of tiling it must offer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ossicle.compiler.arithmetic import Requantisation
from ossicle.compiler.backends.tuned.epilogues import Epilogue
from ossicle.compiler.backends.tuned.routines import Routine
from ossicle.compiler.backends.tuned.sparsity import Comb, Support, supports
from ossicle.compiler.backends.tuned.tuning import Tuning
from ossicle.compiler.kernel import Constant, Function
from ossicle.compiler.tensor import Array


@dataclass(frozen=True, eq=False)
class Matrix:
    """int8 or int16 weights [outputs, depth] and what becomes of their sums."""

    weights: Array
    bias: Array
    requantisation: Requantisation | None
    epilogue: Epilogue
    input_peak: int
    input_bits: int = 16
    """Eight where each int16 place of the input holds two values, which only Helium can read."""
    period: int = 0
    """Inputs from one tap of a convolution to the next."""

    @property
    def weight_bits(self) -> int:
        return 8 * self.weights.itemsize

    def tile_rows(self, channels: int) -> Array:
        """The rows of each tile. The last tile overlaps the one before, and so needs no code of its own."""
        firsts = np.minimum(np.arange(0, len(self.weights), channels), len(self.weights) - channels)
        return np.asarray(firsts[:, None] + np.arange(channels))

    def supports(self, channels: int, step: int, most_unrolled_steps: int) -> list[Support]:
        """For tiles of so many channels, which take `step` inputs at a time."""
        found = list(
            supports(self.weights[self.tile_rows(channels)], self.period, step, most_unrolled_steps * step)
        )
        return found if self.input_bits == 16 else found[:1]


@dataclass(frozen=True)
class Workload:
    """In a hop, `lines` runs of `positions` inputs each, met in `passes` walks over the weights."""

    positions: int
    input_stride: int
    lines: int = 1
    passes: int = 1
    one_call: bool = True
    """Each walk covers exactly one run."""


@dataclass(frozen=True)
class ProductTile(Routine):
    """output[position][channel] = epilogue(x[position] . weights[channel]). Strides count elements."""

    positions: int
    channels: int
    epilogue: Epilogue
    input_stride: int
    output_stride: int
    along_channels: bool
    """Later tiles have further channels, where otherwise they have further positions."""
    unrolled_steps: int
    """Whole runs of the comb."""
    comb: Comb

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def words(self) -> int:
        """Of weights and constants, for one tile's channels."""

    @property
    def output_step(self) -> int:
        """Bytes from one tile to the next."""
        return (
            self.channels if self.along_channels else self.positions * self.output_stride
        ) * self.epilogue.output_bytes

    @property
    def input_step(self) -> int:
        return 0 if self.along_channels else self.positions * self.input_stride

    @property
    def word_step(self) -> int:
        return self.words if self.along_channels else 0

    @property
    def rounds(self) -> int:
        """Of the loop over steps, which starts after the first. Zero when all are written out."""
        rounds = (self.steps - 1) // self.unrolled_steps
        return rounds if rounds > 1 else 0


@dataclass(frozen=True, eq=False)
class Tiling[Tile: ProductTile](ABC):
    """A way to compute a matrix on a workload."""

    matrix: Matrix
    workload: Workload
    tuning: Tuning
    support: Support
    tile: Tile
    rest: Tile | None
    """For the positions left over at the end of a run."""
    widened: bool = False
    """The weights are stored as bytes, and each tile's are widened onto the stack before it runs."""

    @property
    def outputs(self) -> int:
        return len(self.matrix.weights)

    @property
    def tiles(self) -> int:
        return -(-self.outputs // self.tile.channels)

    def tile_weights(self, depth: int) -> Array:
        """[tiles, channels, depth], filled up with zeros."""
        used = self.support.gather(self.matrix.weights[self.matrix.tile_rows(self.tile.channels)])
        return np.pad(used, ((0, 0), (0, 0), (0, depth - used.shape[2])))

    @property
    def functions(self) -> list[Function]:
        return [tile.function(self.tuning) for tile in (self.tile, self.rest) if tile]

    @property
    @abstractmethod
    def cost(self) -> float: ...

    @abstractmethod
    def constant(self, name: str) -> Constant:
        """The packed weights, tile by tile, each with its channels' constants."""
