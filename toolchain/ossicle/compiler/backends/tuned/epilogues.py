"""From a tile's 32-bit sums to stored outputs: bias, scaling, activation and saturation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ossicle.compiler.arithmetic import ACCUMULATOR_LIMIT, Requantisation, Rounding
from ossicle.compiler.backends.tuned.assembly import Assembly, Cursor, Stage, Unit
from ossicle.compiler.tensor import Array

# Past this shift, the zero point no longer fits beside the product.
SHORT_SHIFT_LIMIT = 22


class Scaling(StrEnum):
    NONE = "none"
    HIGH_WORD = "high_word"
    """SMMULR. Constants: multiplier."""
    DOUBLE_SHORT = "double_short"
    """TFLite's rounding of twice the sum, in SMMLAR and a shift. Constants: multiplier, addend, shift."""
    DOUBLE_FULL = "double_full"
    """TFLite's rounding of any sum by any shift. Constants: left shift, multiplier, half, mask, shift."""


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

    @property
    def output_bytes(self) -> int:
        return self.bits // 8

    @property
    def sum_shift(self) -> int:
        """How far left of the true sum the scaling wants its operand."""
        return int(self.scaling is Scaling.DOUBLE_SHORT)

    @property
    def leading_words(self) -> int:
        """Constants of one channel that come before the weights."""
        return int(self.bias is Bias.FIRST)

    @property
    def trailing_words(self) -> int:
        """Constants of one channel that come after the weights."""
        scaling = {Scaling.NONE: 0, Scaling.HIGH_WORD: 1, Scaling.DOUBLE_SHORT: 3, Scaling.DOUBLE_FULL: 5}
        return scaling[self.scaling] + (self.bias is Bias.LAST)

    def constants(self, bias: Array, requantisation: Requantisation | None) -> tuple[Array, Array]:
        """The leading and the trailing constants, each [channels, words]."""
        columns = [] if self.bias is Bias.NONE else [bias.astype(np.int64) << self.sum_shift]
        if requantisation is not None:
            multiplier, shift = (
                requantisation.multiplier.astype(np.int64),
                requantisation.shift.astype(np.int64),
            )
            left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
            half = (1 << right) >> 1
            if self.scaling is Scaling.HIGH_WORD:
                columns += [multiplier]
            elif self.scaling is Scaling.DOUBLE_SHORT:
                columns += [multiplier, half + (self.zero_point << right), right]
            else:
                # Twice the multiplier needs 33 bits, so SMMLAR takes the low 32 and adds the sum itself.
                # Shifting everything out stands in for a multiplier of zero.
                columns += [np.where(multiplier == 0, 32, left), 2 * multiplier, half, -np.sign(right), right]
        table = np.array(columns, np.int64).reshape(-1, len(bias)).T
        return table[:, : self.leading_words], table[:, self.leading_words :]

    def finish(
        self, code: Assembly, sums: Sequence[str], excess: int, words: Cursor, offset: int
    ) -> list[str]:
        """One channel's outputs, from sums that lie `excess` bits left of their true place."""
        constants = (words.load(offset + 4 * index) for index in range(self.trailing_words))
        values = list(sums)
        if self.bias is Bias.LAST:
            bias, distance = next(constants), self.sum_shift - excess
            shift = f"{'lsl' if distance > 0 else 'asr'} #{abs(distance)}" if distance else ""
            values = [code.arithmetic("add", bias, value, shift) for value in values]
        elif excess:
            values = [
                code.compute("asr", Unit.ARITHMETIC, (value, Stage.LATE), f"#{excess}") for value in values
            ]
        for step in self._scaling_steps(code, constants):
            values = [step(value) for value in values]
        return [self._clamp(code, value) for value in values]

    def _scaling_steps(self, code: Assembly, constants: Iterator[str]) -> Iterator[Callable[[str], str]]:
        """Each step loads its constants only when its turn comes, to spare registers."""

        def shifted(opcode: str, amount: str) -> Callable[[str], str]:
            return lambda value: code.compute(
                opcode, Unit.ARITHMETIC, (value, Stage.LATE), (amount, Stage.LATE)
            )

        if self.scaling is Scaling.HIGH_WORD:
            multiplier = next(constants)
            yield lambda value: code.multiply("smmulr", value, multiplier, None)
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

    def _clamp(self, code: Assembly, value: str) -> str:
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

    def store(self, code: Assembly, output: Cursor, offset: int, values: Sequence[str]) -> None:
        """One output, or two int16 neighbours that start on a word."""
        if len(values) == 1:
            output.store(values[0], self.output_bytes, offset)
        else:
            pair = code.compute(
                "pkhbt", Unit.PACK, (values[0], Stage.LATE), (values[1], Stage.EARLY), "lsl #16"
            )
            output.store(pair, 4, offset)


def choose_scaling(requantisation: Requantisation, bounds: Array) -> Scaling | None:
    """The shortest exact sequence for sums up to `bounds`, if there is one."""
    if requantisation.rounding is Rounding.HIGH_WORD:
        return Scaling.HIGH_WORD
    multiplier, shift = requantisation.multiplier.astype(np.int64), requantisation.shift.astype(np.int64)
    if requantisation.rounding is not Rounding.DOUBLE or ((multiplier != 0) & (multiplier < 2**30)).any():
        return None
    if bounds.max() < 2**30 and shift.min() >= -SHORT_SHIFT_LIMIT and shift.max() < 0:
        return Scaling.DOUBLE_SHORT
    reach = (bounds * multiplier >> 31) + (1 << np.maximum(-shift, 0) >> 1) + 2**17
    return Scaling.DOUBLE_FULL if reach.max() <= ACCUMULATOR_LIMIT else None
