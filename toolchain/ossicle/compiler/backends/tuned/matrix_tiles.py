"""The inner loop of every dense product: a few positions by a few channels of sums, held in registers."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain, product
from typing import ClassVar

import numpy as np

from ossicle.compiler.backends.tuned.listing import Cursor, Listing
from ossicle.compiler.backends.tuned.products import ProductTile
from ossicle.compiler.backends.tuned.routines import LIMIT_SLOT, ScheduledRoutine, next_tile, output_cursor
from ossicle.compiler.tensor import Array

STACKED_SUM_LIMIT = 2**23
RAISE = 128
# A raised tile adds a frame that starts as the routine's own does, and then has a word for each position.
_RAISED_FRAME, _RAISED_FRAME_BYTES, _RAISE_SLOT = "push {{r1-r8}}", 32, 12
_PAIRS_A_ROUND = 4


class Packing(StrEnum):
    """How words hold the weights of one step, which is two inputs."""

    WIDE = "wide"
    """One channel a word, as int16: ready to multiply."""
    BYTES = "bytes"
    """Two channels a word, as int8: two SXTB16 unpack them."""
    STACKED = "stacked"
    """Two channels a word, each half holding 256 * second + first. The word is multiplied as it stands,
    and one SXTB16 gives the first channel, whose sum is taken off at the end. Sums must fit 24 bits."""
    RAISED = "raised"
    """Each half holds 256 * second + first + 128, so that one SXTB16 gives the second channel. The first
    is what that and the inputs' own sum leave of the word's. Sums may wrap, and so have any size."""

    @property
    def channels_a_word(self) -> int:
        return 1 if self is Packing.WIDE else 2

    def pack(self, weights: Array) -> Array:
        """[tiles, channels, 2 * steps] integers as [tiles, words], step by step."""
        tiles, channels, _ = weights.shape
        halves = weights.astype(np.int64).reshape(tiles, channels, -1, 2).swapaxes(1, 2)
        if self is not Packing.WIDE:
            first, second = halves[:, :, 0::2], halves[:, :, 1::2]
            low = {Packing.BYTES: first & 0xFF, Packing.STACKED: first, Packing.RAISED: first + RAISE}[self]
            halves = 256 * second + low
        return np.asarray(halves[..., 1] << 16 | halves[..., 0] & 0xFFFF).reshape(tiles, -1)


@dataclass(frozen=True)
class MatrixTile(ScheduledRoutine, ProductTile):
    """A step takes one pair of inputs."""

    pairs: int
    packing: Packing
    cache_line: int
    """The size of the lines that it prefetches its words in, or zero."""

    template: ClassVar[str] = "tuned/matrix_tile.c.j2"

    @property
    def description(self) -> str:
        return f"matrix_{self.positions}x{self.channels}_depth{2 * self.steps}_{self.packing}"

    @property
    def steps(self) -> int:
        return self.pairs

    @property
    def step_words(self) -> int:
        return self.channels // self.packing.channels_a_word

    @property
    def leading_words(self) -> int:
        return self.epilogue.leading_words(self.channels)

    @property
    def trailing_start(self) -> int:
        return self.leading_words + self.steps * self.step_words

    @property
    def trailing_words(self) -> int:
        return self.epilogue.trailing_words(self.channels)

    @property
    def words(self) -> int:
        return self.trailing_start + self.trailing_words

    def write(self, code: Listing) -> None:
        if self.packing is Packing.RAISED:
            code.control(_RAISED_FRAME)
            self._sum_inputs(code)
        self._tiles(code)
        if self.packing is Packing.RAISED:
            code.control(f"add sp, #{_RAISED_FRAME_BYTES}")

    def _sum_inputs(self, code: Listing) -> None:
        """What the raise adds to each position's sums. It serves every tile, as they lie along channels."""
        raises, inputs = code.constant(RAISE << 16 | RAISE), Cursor(code, code.copy("x"))
        totals = [code.constant(0) for _ in range(self.positions)]

        def add(steps: range) -> None:
            for step, (position, total) in product(steps, enumerate(totals)):
                value = inputs.load(2 * position * self.input_stride + 4 * step)
                code.multiply("smlad", value, raises, total, into=total)

        a_round = max(_PAIRS_A_ROUND // self.positions, 1)
        looped = self.steps // a_round * a_round if self.steps >= 2 * a_round else 0
        if looped:
            code.store(code.add_constant("x", 4 * looped), 4, "sp", LIMIT_SLOT)
            code.control("3:")
            add(range(a_round))
            inputs.move_to(4 * a_round)
            code.loop_until(inputs.name, LIMIT_SLOT, label=3)
            code.hold([raises, inputs.name])
            inputs.position = 4 * looped
        add(range(looped, self.steps))
        for position, total in enumerate(totals):
            code.store(total, 4, "sp", _RAISE_SLOT + 4 * position)

    def _tiles(self, code: Listing) -> None:
        inputs, words = Cursor(code, "x"), Cursor(code, "w", cache_line=self.cache_line)
        sums = [[code.value() for _ in range(self.positions)] for _ in range(self.channels)]
        code.control("1:")
        self._step(code, inputs, words, sums, 0)
        if self.rounds:
            self._loop(code, inputs, words, sums)
        for step in range(1 + self.rounds * self.unrolled_steps, self.steps):
            self._step(code, inputs, words, sums, step)
        inputs.move_to(2 * self.input_step)
        output = self._finish(code, words, sums)
        words.move_to(4 * self.word_step)
        next_tile(code, output, self.output_step)

    def _loop(self, code: Listing, inputs: Cursor, words: Cursor, sums: list[list[str]]) -> None:
        strides = 2 * self.comb.place(2 * self.unrolled_steps), 4 * self.unrolled_steps * self.step_words
        starts = inputs.position, words.position
        # Every register is taken, so the loop counts by comparing a pointer with its limit in the frame.
        code.store(code.add_constant(words.name, self.rounds * strides[1]), 4, "sp", LIMIT_SLOT)
        code.control("2:")
        words.start_line()
        for step in range(1, 1 + self.unrolled_steps):
            self._step(code, inputs, words, sums, step)
        for cursor, start, stride in zip((inputs, words), starts, strides, strict=True):
            cursor.move_to(start + stride)
            cursor.position = start + self.rounds * stride
        code.loop_until(words.name, LIMIT_SLOT, label=2)

    def _step(self, code: Listing, inputs: Cursor, words: Cursor, sums: list[list[str]], step: int) -> None:
        """The shorter side of the tile stays in registers while the longer one streams past."""

        def accumulate(channel: int, position: int, value: str, weight: str) -> None:
            total = sums[channel][position]
            addend = total if step else None
            if not step and self.leading_words:
                # The last position's register holds the bias until its own turn.
                addend = sums[channel][-1]
                if position == 0:
                    words.load(4 * channel, into=addend)
            code.multiply("smlad" if addend else "smuad", value, weight, addend, into=total)

        place = self.comb.place(2 * step)
        values = (
            inputs.load(2 * (position * self.input_stride + place)) for position in range(self.positions)
        )
        weights = self._weights(code, words, step)
        if self.positions < self.channels:
            held = list(values)
            for channel, weight in weights:
                for position, value in enumerate(held):
                    accumulate(channel, position, value, weight)
        else:
            first, held_weights = next(values), list(weights)
            for position, value in enumerate(chain([first], values)):
                for channel, weight in held_weights:
                    accumulate(channel, position, value, weight)

    def _weights(self, code: Listing, words: Cursor, step: int) -> Iterator[tuple[int, str]]:
        start = 4 * (self.leading_words + step * self.step_words)
        for index in range(self.step_words):
            word = words.load(start + 4 * index)
            if self.packing is Packing.WIDE:
                yield index, word
            elif self.packing is Packing.STACKED:
                yield 2 * index + 1, word
                yield 2 * index, code.widen(word, odd_bytes=False)
            else:
                yield 2 * index, word if self.packing is Packing.RAISED else code.widen(word, odd_bytes=False)
                yield 2 * index + 1, code.widen(word, odd_bytes=True)

    def _finish(self, code: Listing, words: Cursor, sums: list[list[str]]) -> Cursor:
        epilogue, stacked = self.epilogue, self.packing is Packing.STACKED
        if stacked:
            for channel in range(1, self.channels, 2):
                pairs = zip(sums[channel], sums[channel - 1], strict=True)
                sums[channel] = [code.arithmetic("sub", both, first) for both, first in pairs]
        for position in range(self.positions if self.packing is Packing.RAISED else 0):
            raised = code.load("sp", _RAISE_SLOT + 4 * position)
            for firsts, seconds in zip(sums[::2], sums[1::2], strict=True):
                both = code.arithmetic("sub", firsts[position], raised)
                firsts[position] = code.arithmetic("sub", both, seconds[position], "lsl #8")
        excesses = [8 * (stacked and channel % 2) for channel in range(self.channels)]
        finished = epilogue.finish(code, sums, excesses, words, 4 * self.trailing_start)
        group = 2 if epilogue.bits == 16 and self.channels % 2 == self.output_stride % 2 == 0 else 1
        output = None
        for first in range(0, self.channels, group):
            outputs = [next(finished) for _ in range(group)]
            output = output or output_cursor(code)
            for position, values in enumerate(zip(*outputs, strict=True)):
                epilogue.store(
                    code, output, (position * self.output_stride + first) * epilogue.output_bytes, values
                )
        assert output is not None
        return output
