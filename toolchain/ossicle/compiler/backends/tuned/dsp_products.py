"""The ways to tile a dense product with the DSP instructions: their costs, and their packed weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ossicle.compiler.arithmetic import accumulator_bounds
from ossicle.compiler.backends.tuned.epilogues import Bias, Epilogue, scale_alike
from ossicle.compiler.backends.tuned.listing import LOAD_REACH
from ossicle.compiler.backends.tuned.matrix_tiles import STACKED_SUM_LIMIT, MatrixTile, Packing
from ossicle.compiler.backends.tuned.products import Matrix, Tiling, Workload
from ossicle.compiler.backends.tuned.routines import BYTES_PER_INSTRUCTION
from ossicle.compiler.backends.tuned.sparsity import Support
from ossicle.compiler.backends.tuned.tuning import INSTRUCTION_COST, Tuning
from ossicle.compiler.kernel import Constant

# Positions by channels. With more than eight sums, too few registers are left to load ahead.
TILE_SHAPES = ((4, 2), (3, 2), (2, 2), (4, 1), (1, 8), (1, 6), (1, 5), (1, 4), (1, 3), (1, 2), (1, 1))
MOST_UNROLLED_STEPS = 40
MOST_STREAMED_STEPS = 22
"""Written out in a raised tile that prefetches. Its code is copied to fast memory, and so costs RAM too."""
TILE_COST = 9.0
WIDENING_COST = 4.5
RAISING_COST = 4.0
RAISING_BYTES = 70
WIDENED_STACK_BYTES = 640
WIDE_FLASH_BYTES = 8 * 1024
SMALL_BYTES = 256
STREAMING_USES = 40


@dataclass(frozen=True, eq=False)
class DspTiling(Tiling[MatrixTile]):
    @property
    def stored(self) -> MatrixTile:
        """The tile whose layout the stored words have."""
        return replace(self.tile, packing=Packing.BYTES) if self.widened else self.tile

    @property
    def cost(self) -> float:
        work, tuning, call = self.workload, self.tuning, self.tuning.rules.call_cost
        cost = _tile_cost(self.tile, tuning) * (work.positions // self.tile.positions)
        cost += _tile_cost(self.rest, tuning) + call if self.rest else 0
        cost = (cost + (0 if self.tile.along_channels else call)) * work.lines
        cost += self.widened * work.passes * (WIDENING_COST * self.tile.steps + call)
        code = sum(_code_bytes(tile) for tile in (self.tile, self.rest) if tile)
        cost *= self.tiles
        if self.tile.packing is Packing.RAISED:
            calls = work.lines * (1 + (self.outputs % self.tile.channels > 0))
            cost += calls * (call / 2 + RAISING_COST * self.tile.steps * self.tile.positions)
            code += RAISING_BYTES
        return cost + tuning.byte_cost * (4 * self.tiles * self.stored.words + code)

    def constant(self, name: str) -> Constant:
        """Words that are prefetched gain nothing from a copy in fast memory, so their reads do not count."""
        matrix, tile = self.matrix, self.stored
        rows = matrix.tile_rows(tile.channels)
        packed = tile.packing.pack(self.tile_weights(2 * tile.steps))
        words = tile.epilogue.surround(packed, matrix.bias, matrix.requantisation, rows)
        if tile.packing is Packing.RAISED:
            # A bias that starts a sum must be stacked as the weights are.
            biases = words.reshape(self.tiles, -1)[:, : tile.leading_words]
            biases[:, 0::2] += biases[:, 1::2] << 8
        return Constant(
            name, words, reads=0 if self.widened or self.tile.cache_line else self.workload.passes
        )


def _step_instructions(tile: MatrixTile) -> int:
    unpacking = {Packing.WIDE: 1, Packing.STACKED: 2, Packing.RAISED: 2, Packing.BYTES: 3}[tile.packing]
    return tile.positions * (tile.channels + 1) + unpacking * tile.step_words


def _finishing_instructions(tile: MatrixTile) -> int:
    each = 2 + tile.epilogue.scaling_words + (tile.packing is Packing.RAISED)
    return tile.channels * tile.positions * each + tile.trailing_words


def _tile_cost(tile: MatrixTile, tuning: Tuning) -> float:
    instructions = _step_instructions(tile)
    # A tile of eight sums has no register to spare, just when unpacking or a new input needs one.
    crowding = {
        Packing.WIDE: 0.0,
        Packing.RAISED: (tile.positions > 2) + 0.5 * (tile.channels == 8),
        Packing.BYTES: (tile.positions > 2) + 3 * (tile.channels == 8),
        Packing.STACKED: 0.5 * (tile.channels == 8),
    }[tile.packing]
    cycles = tuning.rules.step_cycles(tile.positions, tile.channels, instructions, crowding)
    finishing = 0.8 * _finishing_instructions(tile)
    return (
        tile.steps * (cycles + INSTRUCTION_COST * instructions)
        + tile.rounds * tuning.rules.round_cost
        + finishing
        + TILE_COST
    )


def _written_steps(tile: MatrixTile) -> int:
    return tile.steps - max(tile.rounds - 1, 0) * tile.unrolled_steps


def _code_bytes(tile: MatrixTile) -> float:
    instructions = _written_steps(tile) * _step_instructions(tile) + _finishing_instructions(tile)
    return BYTES_PER_INSTRUCTION * (instructions + 12)


def _unrolled(tile: MatrixTile, runs: int, tuning: Tuning) -> MatrixTile:
    """The tile with the loop length that best trades its overhead, over `runs` uses, against code size."""
    run = math.ceil(tile.comb.run / 2)
    counts = range(run, min(tile.steps, MOST_UNROLLED_STEPS) + 1, run)
    choices = [replace(tile, unrolled_steps=count) for count in counts]
    if tile.cache_line and tile.packing is Packing.RAISED:
        choices = [choice for choice in choices if _written_steps(choice) <= MOST_STREAMED_STEPS]

    def cost(choice: MatrixTile) -> float:
        # Entering a loop and mispredicting its end cost about two more rounds.
        rounds = choice.rounds + 2 if choice.rounds else 0
        return runs * rounds * tuning.rules.round_cost + tuning.byte_cost * _code_bytes(choice)

    return min(choices, key=cost)


def _tile_epilogue(matrix: Matrix, channels: int, packing: Packing) -> Epilogue:
    epilogue = matrix.epilogue
    shifts_anyway = packing is Packing.STACKED or epilogue.sum_shift
    bias = Bias.LAST if shifts_anyway and epilogue.bias is not Bias.NONE else epilogue.bias
    return replace(
        epilogue, bias=bias, shares_scaling=scale_alike(matrix.requantisation, matrix.tile_rows(channels))
    )


def _can_stack(matrix: Matrix) -> bool:
    bound = accumulator_bounds(matrix.weights, np.zeros(1), matrix.input_peak).max()
    return bool(bound < STACKED_SUM_LIMIT and matrix.weights.min() > -128)


def _streams(work: Workload, weight_bytes: int, kept_in_cache: int) -> bool:
    """Whether weights are used so few times after each fetch that waiting for flash would show."""
    fetches = work.passes if weight_bytes > kept_in_cache else 1
    return work.lines * work.positions <= STREAMING_USES * fetches and weight_bytes > SMALL_BYTES


def _ways(matrix: Matrix) -> list[tuple[Packing, bool]]:
    """Each packing that can hold the weights, and whether they are widened to it as the layer runs."""
    if matrix.weight_bits == 16:
        return [(Packing.WIDE, False)]
    ways = [
        (Packing.STACKED if _can_stack(matrix) else Packing.BYTES, False),
        (Packing.WIDE, False),
        (Packing.WIDE, True),
    ]
    return ways if _can_stack(matrix) else [*ways, (Packing.RAISED, False)]


def dsp_tilings(matrix: Matrix, work: Workload, tuning: Tuning) -> Iterator[DspTiling]:
    for positions, channels in TILE_SHAPES:
        if positions <= work.positions and channels <= len(matrix.weights):
            for support in matrix.supports(channels, 2, MOST_UNROLLED_STEPS):
                yield from _packed_tilings(matrix, work, tuning, support, (positions, channels))


def _packed_tilings(
    matrix: Matrix, work: Workload, tuning: Tuning, support: Support, shape: tuple[int, int]
) -> Iterator[DspTiling]:
    (positions, channels), outputs, ways = shape, len(matrix.weights), _ways(matrix)
    streams = _streams(work, outputs * support.depth * matrix.weights.itemsize, tuning.kept_in_cache)
    for packing, widened in ways:
        tile = MatrixTile(
            positions=positions,
            channels=channels,
            pairs=-(-support.depth // 2),
            packing=packing,
            epilogue=_tile_epilogue(matrix, channels, packing),
            input_stride=work.input_stride if work.positions > 1 else 0,
            output_stride=outputs,
            along_channels=work.one_call and work.positions == positions and support.starts is None,
            unrolled_steps=1,
            comb=support.comb,
            cache_line=tuning.cache_line if streams and not widened else 0,
        )
        if widened:
            fits = channels == 2 and not tile.along_channels and 4 * tile.words <= WIDENED_STACK_BYTES
        elif packing is Packing.WIDE:
            fits = outputs == 1 or len(ways) == 1 or 2 * outputs * support.depth <= WIDE_FLASH_BYTES
        else:
            fits = channels % 2 == 0 and (packing is not Packing.RAISED or tile.along_channels)
        span = 2 * (positions - 1) * tile.input_stride + 4 * min(tile.steps, 2 * MOST_UNROLLED_STEPS)
        if fits and span <= LOAD_REACH:
            runs = work.lines * math.ceil(outputs / channels)
            left_over = work.positions % positions
            rest = replace(tile, positions=left_over, cache_line=0)
            yield DspTiling(
                matrix,
                work,
                tuning,
                support,
                _unrolled(tile, runs * (work.positions // positions), tuning),
                _unrolled(rest, runs, tuning) if left_over else None,
                widened,
            )
