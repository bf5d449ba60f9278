"""From a tile's 32-bit sums to stored outputs: bias, scaling, activation and saturation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import count

import numpy as np

from ossicle.compiler.arithmetic import ACCUMULATOR_LIMIT, Requantisation, Rounding
from ossicle.compiler.backends.tuned.listing import Cursor, Listing, ReadStage, Unit
from ossicle.compiler.tensor import Array

# Past this shift, the zero point no longer fits beside the product.
SHORT_SHIFT_LIMIT = 22


class Scaling(StrEnum):
    NONE = "none"
    HIGH_WORD = "high_word"
    """SMMULR. Constants: multiplier."""
    LEAKY = "leaky"
    """SMMULR by a multiplier that the sign picks. Constants: multiplier, the bits that a minus flips."""
    DOUBLE_SHORT = "double_short"
    """TFLite's rounding of twice the sum, in SMMLAR and a shift. Constants: multiplier, addend, shift."""
    DOUBLE_FULL = "double_full"
    """TFLite's rounding of any sum by any shift. Constants: left shift, multiplier, half, mask, shift."""


_SCALING_WORDS = {
    Scaling.NONE: 0,
    Scaling.HIGH_WORD: 1,
    Scaling.LEAKY: 2,
    Scaling.DOUBLE_SHORT: 3,
    Scaling.DOUBLE_FULL: 5,
}


class Bias(StrEnum):
    NONE = "none"
    FIRST = "first"
    """The sums start from it, which is free."""
    LAST = "last"
    """Added at the end, by an instruction that also shifts the sum."""


@dataclass(frozen=True)
class Epilogue:
    scaling: Scaling = Scaling.NONE
    bias: Bias = Bias.NONE
    bits: int = 32
    zero_point: int = 0
    low: int = -(2**31)
    high: int = 2**31 - 1
    shares_scaling: bool = False
    """The channels of a tile scale alike, so it keeps one set of scaling constants."""

    @property
    def output_bytes(self) -> int:
        return self.bits // 8

    @property
    def sum_shift(self) -> int:
        """How far left of the true sum the scaling wants its operand."""
        return int(self.scaling is Scaling.DOUBLE_SHORT)

    @property
    def scaling_words(self) -> int:
        return _SCALING_WORDS[self.scaling]

    def leading_words(self, channels: int) -> int:
        """Constants before a tile's weights: the biases, if they come first."""
        return channels * (self.bias is Bias.FIRST)

    def trailing_words(self, channels: int) -> int:
        """Constants after a tile's weights: the biases if they come last, then those of the scaling."""
        return channels * (self.bias is Bias.LAST) + self.scaling_words * (
            1 if self.shares_scaling else channels
        )

    def surround(self, weights: Array, bias: Array, scales: Requantisation | None, channels: Array) -> Array:
        """Every tile's words, from its packed `weights` and the output `channels` that it computes."""
        biases = bias.astype(np.int64)[channels] << self.sum_shift
        parts = {Bias.NONE: [weights], Bias.FIRST: [biases, weights], Bias.LAST: [weights, biases]}[self.bias]
        if scales is not None:
            table = np.stack(self._scaling_constants(scales), axis=-1)
            parts.append(
                table[channels[:, :1] if self.shares_scaling else channels].reshape(len(channels), -1)
            )
        return np.hstack(parts).astype(np.int32).ravel()

    def _scaling_constants(self, scales: Requantisation) -> list[Array]:
        multiplier, shift = scales.multiplier.astype(np.int64), scales.shift.astype(np.int64)
        left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
        half = (1 << right) >> 1
        if self.scaling is Scaling.HIGH_WORD:
            return [multiplier]
        if scales.negative_multiplier is not None:
            return [multiplier, multiplier ^ scales.negative_multiplier]
        if self.scaling is Scaling.DOUBLE_SHORT:
            return [multiplier, half + (self.zero_point << right), right]
        # Twice the multiplier needs 33 bits, so SMMLAR takes the low 32 and adds the sum itself.
        # Shifting everything out stands in for a multiplier of zero.
        return [np.where(multiplier == 0, 32, left), 2 * multiplier, half, -np.sign(right), right]

    def finish(
        self, code: Listing, sums: list[list[str]], excesses: Sequence[int], words: Cursor, offset: int
    ) -> Iterator[list[str]]:
        """The outputs of one channel after another. A channel's sums lie `excesses` bits too far left.

        The trailing constants start at `offset`.
        """
        biases = (words.load(offset + 4 * index) for index in count())
        start = offset + 4 * len(sums) * (self.bias is Bias.LAST)
        constants = (words.load(start + 4 * index) for index in count())
        biased = (self._biased(code, *channel, biases) for channel in zip(sums, excesses, strict=False))
        for group in [list(biased)] if self.shares_scaling else ([values] for values in biased):
            for step in self._scaling_steps(code, constants):
                group = [[step(value) for value in values] for values in group]
            for values in group:
                yield [self._clamp(code, value) for value in values]

    def _biased(self, code: Listing, sums: list[str], excess: int, biases: Iterator[str]) -> list[str]:
        if self.bias is Bias.LAST:
            bias, distance = next(biases), self.sum_shift - excess
            shift = f"{'lsl' if distance > 0 else 'asr'} #{abs(distance)}" if distance else ""
            return [code.arithmetic("add", bias, value, shift) for value in sums]
        if excess:
            return [
                code.compute("asr", Unit.ARITHMETIC, (value, ReadStage.LATE), f"#{excess}") for value in sums
            ]
        return sums

    def _scaling_steps(self, code: Listing, constants: Iterator[str]) -> Iterator[Callable[[str], str]]:
        """Each step loads its constants only when its turn comes, to spare registers."""

        def shifted(opcode: str, amount: str) -> Callable[[str], str]:
            return lambda value: code.arithmetic(opcode, value, amount)

        if self.scaling is Scaling.HIGH_WORD:
            multiplier = next(constants)
            yield lambda value: code.multiply("smmulr", value, multiplier, None)
        elif self.scaling is Scaling.LEAKY:
            multiplier, flips = next(constants), next(constants)

            def picked(value: str) -> str:
                return code.arithmetic("eor", multiplier, code.arithmetic("and", flips, value, "asr #31"))

            yield lambda value: code.multiply("smmulr", value, picked(value), None)
        elif self.scaling is Scaling.DOUBLE_SHORT:
            multiplier, addend = next(constants), next(constants)

            def product(value: str) -> str:
                # Negative halves round down, which cannot show once a ReLU has cut them off.
                signed = self.low < self.zero_point
                total = code.arithmetic("add", addend, value, "asr #31") if signed else addend
                return code.multiply("smmlar", value, multiplier, total)

            yield product
            yield shifted("asr", next(constants))
            return
        elif self.scaling is Scaling.DOUBLE_FULL:
            yield shifted("lsl", next(constants))
            multiplier = next(constants)
            yield lambda value: code.multiply("smmlar", value, multiplier, value)
            half, mask = next(constants), next(constants)
            yield lambda value: code.arithmetic(
                "add", code.arithmetic("add", half, code.arithmetic("and", mask, value, "asr #31")), value
            )
            yield shifted("asr", next(constants))
        yield lambda value: code.add_constant(value, self.zero_point)

    def _clamp(self, code: Listing, value: str) -> str:
        span = self.high - self.low + 1
        if span & (span - 1) == 0:
            bits = span.bit_length() - 1
            if bits == 32:
                return value
            if self.low == -span // 2 and bits:
                return code.saturate("ssat", bits, value)
            return code.add_constant(
                code.saturate("usat", bits, code.add_constant(value, -self.low)), self.low
            )
        # Move each limit in turn onto one that an instruction saturates at.
        above = code.saturate("usat", 31, code.add_constant(value, -self.low))
        ceiling = 2**self.bits - 1
        capped = code.saturate("usat", self.bits, code.add_constant(above, ceiling - span + 1))
        return code.add_constant(capped, self.high - ceiling)

    def store(self, code: Listing, output: Cursor, offset: int, values: Sequence[str]) -> None:
        """One output, or two int16 neighbours that start on a word."""
        if len(values) == 1:
            output.store(values[0], self.output_bytes, offset)
        else:
            pair = code.compute(
                "pkhbt", Unit.PACK, (values[0], ReadStage.LATE), (values[1], ReadStage.EARLY), "lsl #16"
            )
            output.store(pair, 4, offset)


def scale_alike(scales: Requantisation | None, channels: Array) -> bool:
    """Whether each row of `channels` has a single multiplier and shift."""
    return scales is not None and not any(
        np.ptp(each[channels], axis=1).any()
        for each in (scales.multiplier, scales.shift, scales.negative_multiplier)
        if each is not None
    )


def choose_scaling(requantisation: Requantisation, bounds: Array) -> Scaling | None:
    """The shortest exact sequence for sums up to `bounds`, if there is one."""
    if requantisation.rounding is Rounding.HIGH_WORD:
        return Scaling.HIGH_WORD if requantisation.negative_multiplier is None else Scaling.LEAKY
    multiplier, shift = requantisation.multiplier.astype(np.int64), requantisation.shift.astype(np.int64)
    if requantisation.rounding is not Rounding.DOUBLE or ((multiplier != 0) & (multiplier < 2**30)).any():
        return None
    if bounds.max() < 2**30 and shift.min() >= -SHORT_SHIFT_LIMIT and shift.max() < 0:
        return Scaling.DOUBLE_SHORT
    reach = (
        (np.minimum(bounds << np.maximum(shift, 0), 2**31) * multiplier >> 31)
        + (1 << np.maximum(-shift, 0) >> 1)
        + 2**17
    )
    return Scaling.DOUBLE_FULL if reach.max() <= ACCUMULATOR_LIMIT else None
