"""A dense product with Helium: eight sums, each taking a whole vector of products an instruction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ossicle.compiler.backends.tuned.helium.vectors import (
    EVEN_REGISTERS,
    INPUT,
    LANES,
    SUFFIXES,
    VECTOR_BYTES,
    WORDS,
    VectorEpilogue,
    VectorListing,
    VectorRoutine,
)
from ossicle.compiler.backends.tuned.products import Matrix, ProductTile, Tiling, Workload
from ossicle.compiler.backends.tuned.tuning import INSTRUCTION_COST, Tuning
from ossicle.compiler.kernel import Constant

TILE_SHAPES = ((2, 4), (1, 8), (1, 4))
MOST_UNROLLED_STEPS = 16
_INPUTS, _LIMIT = (INPUT, "r5"), "r11"


@dataclass(frozen=True)
class HeliumMatrixTile(VectorRoutine, ProductTile):
    """A step takes one vector of inputs. Its words are weights, step by step and channel by channel,
    then the epilogue's constants."""

    input_bits: int
    weight_bits: int
    depth: int

    template: ClassVar[str] = "tuned/helium_matrix_tile.c.j2"

    @property
    def description(self) -> str:
        return f"matrix_{self.positions}x{self.channels}_depth{self.depth}_helium_int{self.input_bits}"

    @property
    def vector_epilogue(self) -> VectorEpilogue:
        return VectorEpilogue(self.epilogue)

    @property
    def step_inputs(self) -> int:
        return 8 * VECTOR_BYTES // self.input_bits

    @property
    def weight_step(self) -> int:
        """Bytes of one channel's weights."""
        return self.step_inputs * self.weight_bits // 8

    @property
    def steps(self) -> int:
        return -(-self.depth // self.step_inputs)

    @property
    def words(self) -> int:
        return (
            self.channels * self.steps * self.weight_step // 4
            + self.channels // LANES * self.vector_epilogue.words
        )

    def write(self, code: VectorListing) -> None:
        pointers = _INPUTS[: self.positions]
        self.vector_epilogue.begin(code)
        for position, pointer in enumerate(pointers):
            code.add(pointer, INPUT, 2 * position * self.input_stride)
        code.append("1:")
        self._step(code, "vmlav")
        if self.rounds:
            code.add(_LIMIT, INPUT, self.rounds * self.unrolled_steps * VECTOR_BYTES)
            code.append("2:")
            for _ in range(self.unrolled_steps):
                self._step(code, "vmlava")
            code += [f"cmp {INPUT}, {_LIMIT}", "bne 2b"]
        for _ in range(1 + self.rounds * self.unrolled_steps, self.steps):
            self._step(code, "vmlava")
        self._finish(code)
        for pointer in pointers:
            code.add(pointer, pointer, 2 * self.input_step - self.steps * VECTOR_BYTES)
        code.add(WORDS, WORDS, 4 * (self.word_step - self.words))
        code.next_tile(self.output_step)

    def _step(self, code: VectorListing, opcode: str) -> None:
        """Loads and multiplies take turns, since the two units overlap."""
        bits = self.input_bits
        inputs = [
            f"vldr{SUFFIXES[bits]}.s{bits} q{position}, [{pointer}], #{VECTOR_BYTES}"
            for position, pointer in enumerate(_INPUTS[: self.positions])
        ]
        weights = [
            f"vldr{SUFFIXES[self.weight_bits]}.s{bits} q{2 + channel % 2}, [{WORDS}], #{self.weight_step}"
            for channel in range(self.channels)
        ]
        code += [inputs[0], weights[0]]
        for channel, position in np.ndindex(self.channels, self.positions):
            code.append(f"{opcode}.s{bits} {self._sum(position, channel)}, q{position}, q{2 + channel % 2}")
            if channel == 0 and position + 1 < self.positions:
                code.append(inputs[position + 1])
            elif position == 0 or channel == 0:
                code += weights[channel + 1 : channel + 2]

    def _sum(self, position: int, channel: int) -> str:
        return EVEN_REGISTERS[position * self.channels + channel]

    def _finish(self, code: VectorListing) -> None:
        for first in range(0, self.channels, LANES):
            vectors = [f"q{position}" for position in range(self.positions)]
            for position, vector in enumerate(vectors):
                for lane in (0, 1):
                    sums = (self._sum(position, first + each) for each in (lane, lane + 2))
                    code.append(f"vmov {vector}[{lane + 2}], {vector}[{lane}], {', '.join(sums)}")
            offsets = [position * self.output_stride + first for position in range(self.positions)]
            self.vector_epilogue.finish(code, vectors, offsets, ("q2", "q3"))


@dataclass(frozen=True, eq=False)
class HeliumTiling(Tiling[HeliumMatrixTile]):
    @property
    def cost(self) -> float:
        work, call = self.workload, self.tuning.rules.call_cost
        line: float = _executed(self.tile) * (work.positions // self.tile.positions)
        line += (_executed(self.rest) + call if self.rest else 0) + (0 if self.tile.along_channels else call)
        code = sum(4 * tile.instruction_count(self.tuning) for tile in (self.tile, self.rest) if tile)
        size = 4 * self.tiles * self.tile.words + code
        return (1 + INSTRUCTION_COST) * self.tiles * work.lines * line + self.tuning.byte_cost * size

    def constant(self, name: str) -> Constant:
        matrix, tile = self.matrix, self.tile
        assert matrix.requantisation is not None
        rows = matrix.tile_rows(tile.channels)
        weights = np.pad(matrix.weights, ((0, 0), (0, tile.steps * tile.step_inputs - tile.depth)))[rows]
        by_step = weights.reshape(len(rows), tile.channels, tile.steps, -1).swapaxes(1, 2)
        packed = np.ascontiguousarray(by_step).reshape(len(rows), -1).view(np.int32)
        constants = tile.vector_epilogue.constants(matrix.bias, matrix.requantisation, rows)
        return Constant(name, np.hstack([packed, constants]).ravel(), reads=self.workload.passes)


def _executed(tile: HeliumMatrixTile) -> int:
    """Instructions for one tile, near enough."""
    sums = tile.positions * tile.channels
    return tile.steps * (sums + tile.positions + tile.channels) + 2 * tile.rounds + 2 * sums + 8


def helium_tilings(matrix: Matrix, work: Workload, tuning: Tuning) -> Iterator[HeliumTiling]:
    outputs, depth = matrix.weights.shape
    for positions, channels in TILE_SHAPES:
        if positions > work.positions or channels > outputs:
            continue
        tile = HeliumMatrixTile(
            positions=positions,
            channels=channels,
            epilogue=matrix.epilogue,
            input_stride=work.input_stride if work.positions > 1 else 0,
            output_stride=outputs,
            along_channels=work.one_call and work.positions == positions,
            unrolled_steps=1,
            input_bits=matrix.input_bits,
            weight_bits=matrix.weight_bits,
            depth=depth,
        )
        rest = replace(tile, positions=1) if work.positions % positions else None
        for steps in range(1, min(tile.steps, MOST_UNROLLED_STEPS) + 1):
            yield HeliumTiling(matrix, work, tuning, replace(tile, unrolled_steps=steps), rest)
