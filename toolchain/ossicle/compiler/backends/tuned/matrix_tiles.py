"""The inner loop of every dense product: a few positions by a few channels of sums, held in registers."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from typing import ClassVar

import numpy as np

from ossicle.compiler.backends.tuned.listing import Cursor, Listing, ReadStage, Unit
from ossicle.compiler.backends.tuned.products import ProductTile
from ossicle.compiler.backends.tuned.routines import LIMIT_SLOT, ScheduledRoutine, next_tile, output_cursor
from ossicle.compiler.tensor import Array

STACKED_SUM_LIMIT = 2**23


class Packing(StrEnum):
    """How words hold the weights of one step, which is two inputs."""

    WIDE = "wide"
    """One channel a word, as int16: ready to multiply."""
    BYTES = "bytes"
    """Two channels a word, as int8: two SXTB16 unpack them."""
    STACKED = "stacked"
    """Two channels a word, each half holding 256 * second + first. The word is multiplied as it stands,
    and one SXTB16 gives the first channel, whose sum is taken off at the end. Sums must fit 24 bits."""
    LONG = "long"
    """The same words for any sums. The stacked one has 64 bits, and so takes a second register."""

    @property
    def is_stacked(self) -> bool:
        return self in (Packing.STACKED, Packing.LONG)

    @property
    def channels_a_word(self) -> int:
        return 1 if self is Packing.WIDE else 2

    def pack(self, weights: Array) -> Array:
        """[tiles, channels, 2 * steps] integers as [tiles, words], step by step."""
        tiles, channels, _ = weights.shape
        halves = weights.astype(np.int64).reshape(tiles, channels, -1, 2).swapaxes(1, 2)
        if self is not Packing.WIDE:
            first, second = halves[:, :, 0::2], halves[:, :, 1::2]
            halves = 256 * second + (first if self.is_stacked else first & 0xFF)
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
            if self.packing is Packing.LONG and channel % 2:
                return _accumulate_long(code, total, value, weight, starts=not step)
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
            elif self.packing.is_stacked:
                yield 2 * index + 1, word
                yield 2 * index, code.widen(word, odd_bytes=False)
            else:
                yield 2 * index, code.widen(word, odd_bytes=False)
                yield 2 * index + 1, code.widen(word, odd_bytes=True)

    def _finish(self, code: Listing, words: Cursor, sums: list[list[str]]) -> Cursor:
        epilogue, stacked = self.epilogue, self.packing is Packing.STACKED
        if stacked:
            for channel in range(1, self.channels, 2):
                pairs = zip(sums[channel], sums[channel - 1], strict=True)
                sums[channel] = [code.arithmetic("sub", both, first) for both, first in pairs]
        if self.packing is Packing.LONG:
            for channel in range(1, self.channels, 2):
                pairs = zip(sums[channel], sums[channel - 1], strict=True)
                sums[channel] = [_unstack_long(code, both, first) for both, first in pairs]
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


def _top_of(low: str) -> str:
    return f"{low}_top"


def _accumulate_long(code: Listing, low: str, value: str, weight: str, starts: bool) -> None:
    if starts:
        code.multiply("smuad", value, weight, None, into=low)
        code.compute("asr", Unit.ARITHMETIC, (low, ReadStage.LATE), "#31", into=_top_of(low))
    else:
        code.multiply_long("smlald", value, weight, low, _top_of(low))


def _unstack_long(code: Listing, low: str, first: str) -> str:
    """The second channel's sum. The stacked sum and the first channel's end in the same byte."""
    top = code.compute("lsl", Unit.ARITHMETIC, (_top_of(low), ReadStage.LATE), "#24")
    return code.arithmetic("sub", code.arithmetic("add", top, low, "lsr #8"), first, "asr #8")
