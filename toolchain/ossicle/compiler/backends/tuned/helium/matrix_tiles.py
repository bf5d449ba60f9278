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
        self._step(code, 0)
        if self.rounds:
            code.add(_LIMIT, INPUT, self.rounds * self._input_bytes(self.unrolled_steps))
            code.append("2:")
            for step in range(1, 1 + self.unrolled_steps):
                self._step(code, step)
            code += [f"cmp {INPUT}, {_LIMIT}", "bne 2b"]
        for step in range(1 + self.rounds * self.unrolled_steps, self.steps):
            self._step(code, step)
        self._finish(code)
        for pointer in pointers:
            code.add(pointer, pointer, 2 * self.input_step - self._input_bytes(self.steps))
        code.add(WORDS, WORDS, 4 * (self.word_step - self.words))
        code.next_tile(self.output_step)

    def _input_bytes(self, steps: int) -> int:
        return self.comb.place(steps * self.step_inputs) * self.input_bits // 8

    def _step(self, code: VectorListing, step: int) -> None:
        """Loads and multiplies take turns, since the two units overlap."""
        bits, opcode = self.input_bits, "vmlava" if step else "vmlav"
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
        for pointer in _INPUTS[: self.positions]:
            code.add(pointer, pointer, self._input_bytes(step + 1) - self._input_bytes(step) - VECTOR_BYTES)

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
        weights = self.tile_weights(tile.steps * tile.step_inputs)
        by_step = weights.reshape(len(rows), tile.channels, tile.steps, -1).swapaxes(1, 2)
        packed = np.ascontiguousarray(by_step).reshape(len(rows), -1).view(np.int32)
        constants = tile.vector_epilogue.constants(matrix.bias, matrix.requantisation, rows)
        return Constant(name, np.hstack([packed, constants]).ravel(), reads=self.workload.passes)


def _executed(tile: HeliumMatrixTile) -> int:
    """Instructions for one tile, near enough."""
    sums = tile.positions * tile.channels
    return tile.steps * (sums + tile.positions + tile.channels) + 2 * tile.rounds + 2 * sums + 8


def helium_tilings(matrix: Matrix, work: Workload, tuning: Tuning) -> Iterator[HeliumTiling]:
    outputs, step = len(matrix.weights), 8 * VECTOR_BYTES // matrix.input_bits
    shapes = [shape for shape in TILE_SHAPES if shape[0] <= work.positions and shape[1] <= outputs]
    ways = [
        (*shape, each) for shape in shapes for each in matrix.supports(shape[1], step, MOST_UNROLLED_STEPS)
    ]
    for positions, channels, support in ways:
        tile = HeliumMatrixTile(
            positions=positions,
            channels=channels,
            epilogue=matrix.epilogue,
            input_stride=work.input_stride if work.positions > 1 else 0,
            output_stride=outputs,
            along_channels=work.one_call and work.positions == positions and support.starts is None,
            unrolled_steps=1,
            comb=support.comb,
            input_bits=matrix.input_bits,
            weight_bits=matrix.weight_bits,
            depth=support.depth,
        )
        run = -(-tile.comb.run // step)
        rest = replace(tile, positions=1, unrolled_steps=run) if work.positions % positions else None
        for steps in range(run, min(tile.steps, MOST_UNROLLED_STEPS) + 1, run):
            yield HeliumTiling(matrix, work, tuning, support, replace(tile, unrolled_steps=steps), rest)
