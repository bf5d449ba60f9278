"""Maxima and means over windows of an image, or along an axis."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ossicle.compiler.arithmetic import Requantisation, Rounding
from ossicle.compiler.graph import INTEGER_TYPES, Observer, Operator, State
from ossicle.compiler.kernel import Kernel, render
from ossicle.compiler.tensor import UNCLAMPED, Array, NumberType, Quantisation
from ossicle.compiler.tflite_arithmetic import scaling

# So many int8 values add up in 16 bits.
MAX_PACKED_TAPS = 256
_MOST_UNROLLED_TAPS = 16


class PoolWay(NamedTuple):
    """How the kernel goes about it. Pairs are for rows, then columns."""

    gathering: str
    finish: str
    """This and `gathering` name macros in portable/pool_parts.c.j2."""
    lanes: int
    stored_at_once: int | None
    """So many lanes are already the output's word."""
    padded: tuple[bool, bool]
    unrolled: tuple[int, int]
    limits: tuple[int, int] | None


@dataclass(eq=False, kw_only=True)
class Pool(Operator):
    """Padding never counts. `max` and `average` keep the input's format; `mean` and `sum` requantise."""

    mode: Literal["max", "average", "mean", "sum"]
    image: tuple[int, int, int]
    """Height, width and channels, whatever shape the input tensor gives them."""
    window: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, bottom, left, right; each less than the window."""
    clamp: tuple[float, float] = UNCLAMPED
    requantisation: Requantisation | None = None

    number_types: ClassVar[tuple[NumberType, ...]] = INTEGER_TYPES

    @property
    def keeps_format(self) -> bool:
        return self.mode in ("max", "average")

    @property
    def kind(self) -> str:
        return {"max": "MaxPool", "average": "AveragePool"}.get(self.mode, self.mode.title())

    @property
    def taps(self) -> int:
        return self.window[0] * self.window[1]

    @property
    def limits(self) -> tuple[int, int]:
        return self.output.format.limits(self.clamp)

    @property
    def output_size(self) -> tuple[int, int]:
        return len(list(self.spans(0))), len(list(self.spans(1)))

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        totals, counts = self._totals(inputs[0])
        pooled = totals / counts if self.mode in ("average", "mean") else totals
        return np.asarray(np.clip(pooled, *self.clamp), np.float32).reshape(-1, *self.output.shape)

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        source = self.inputs[0].format
        if self.keeps_format:
            return source
        finest = source.scale / (self.taps if self.mode == "mean" else 1)
        return Quantisation(proposed.bits, max(proposed.scale, finest), proposed.zero_point)

    def quantise(self, rounding: Rounding) -> None:
        if self.keeps_format:
            return
        self.requantisation = scaling(self.inputs[0].format.scale / self.output.format.scale)
        if self.mode == "mean":
            # TFLite divides the rounded multiplier by the count, not the ratio.
            multiplier, shift = self.requantisation.multiplier.astype(np.int64), self.requantisation.shift
            extra = np.minimum(self.taps.bit_length() - 1, 31 + shift)
            self.requantisation = Requantisation(
                (multiplier << extra) // self.taps, shift - extra, Rounding.DOUBLE
            )

    def largest_accumulator(self) -> int:
        return 0 if self.mode == "max" else 2 * self.taps * self.inputs[0].format.peak

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        totals, counts = self._totals(inputs[0])
        if self.requantisation is not None:
            centred = totals - counts * self.inputs[0].format.zero_point
            totals = self.requantisation.apply(centred) + self.output.format.zero_point
        elif self.mode == "average":
            totals = np.sign(totals) * ((np.abs(totals) + counts // 2) // counts)
        return np.asarray(np.clip(totals, *self.limits)).reshape(-1, *self.output.shape)

    def portable_kernel(self) -> Kernel:
        body = render("portable/pool.c.j2", node=self, way=self._way)
        return Kernel(body, includes=["ossicle_tflite.h"])

    @property
    def _way(self) -> PoolWay:
        source, is_max = self.inputs[0].format, self.mode == "max"
        packed = source.dtype == np.int8 and self.image[2] > 1 and (is_max or self.taps <= MAX_PACKED_TAPS)
        padded = any(self.padding[:2]), any(self.padding[2:])
        in_range = self.keeps_format and self.limits == (source.low, source.high)
        is_small = self.taps <= _MOST_UNROLLED_TAPS and not any(padded)
        return PoolWay(
            gathering=("packed_" if packed else "") + ("max" if is_max else "sum"),
            finish=self.mode if self.keeps_format else "scaled",
            lanes=4 if packed else 1,
            stored_at_once=4 if is_max and in_range else None,
            padded=padded,
            unrolled=(self.window[0] if is_small else 1, 1 if padded[1] else 8),
            limits=None if in_range else self.limits,
        )

    def spans(self, axis: int) -> Iterator[slice]:
        before, after = self.padding[2 * axis : 2 * axis + 2]
        for start in range(-before, self.image[axis] + after - self.window[axis] + 1, self.stride[axis]):
            yield slice(max(start, 0), min(start + self.window[axis], self.image[axis]))

    def _totals(self, values: Array) -> tuple[Array, Array]:
        """Each window's maximum or sum, and how many values it holds."""
        reduce = (np.maximum if self.mode == "max" else np.add).reduce
        rows, columns = list(self.spans(0)), list(self.spans(1))
        totals = values.reshape(-1, *self.image)
        totals = np.stack([reduce(totals[:, span], axis=1) for span in rows], axis=1)
        totals = np.stack([reduce(totals[:, :, span], axis=2) for span in columns], axis=2)
        heights, widths = ([span.stop - span.start for span in spans] for spans in (rows, columns))
        return totals, np.outer(heights, widths)[..., None]
