"""A depthwise convolution with Helium: a few positions of four channels, one channel a lane."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import Requantisation
from ossicle.compiler.backends.tuned.depthwise_tiles import WindowTile
from ossicle.compiler.backends.tuned.helium.vectors import (
    INPUT,
    LANES,
    OUTPUT,
    WORDS,
    VectorEpilogue,
    VectorListing,
    VectorRoutine,
    reach,
)
from ossicle.compiler.tensor import Array

_VALUES, _WEIGHTS = "q6", "q7"
# A widening load takes its base from a low register.
_BASES = ("r0", "r2", "r4", "r5", "r6")


@dataclass(frozen=True)
class HeliumDepthwiseTile(VectorRoutine, WindowTile):
    """Each group of channels has four weights a tap, then the epilogue's constants. The last group
    overlaps the one before."""

    input_bits: int
    weight_bits: int

    template: ClassVar[str] = "tuned/helium_depthwise_tile.c.j2"

    @property
    def group(self) -> int:
        return LANES

    @property
    def description(self) -> str:
        return f"depthwise_{self.positions}x{self.channels}_taps{len(self.taps)}_helium_int{self.input_bits}"

    @property
    def vector_epilogue(self) -> VectorEpilogue:
        return VectorEpilogue(self.epilogue)

    def words_for(self, weights: Array, bias: Array, scales: Requantisation, order: Array) -> Array:
        firsts = np.minimum(np.arange(0, self.channels, LANES), self.channels - LANES)
        groups = firsts[:, None] + np.arange(LANES)
        packed = weights[groups].swapaxes(1, 2).reshape(len(groups), -1).copy().view(np.int32)
        return np.hstack([packed, self.vector_epilogue.constants(bias, scales, groups)]).ravel()

    def write(self, code: VectorListing) -> None:
        input_bytes, output_bytes = self.input_bits // 8, self.epilogue.output_bytes
        self.vector_epilogue.begin(code)
        code.append("1:")
        self._group(code)
        code.add(INPUT, INPUT, LANES * input_bytes)
        code.next_tile(LANES * output_bytes)
        if overlap := -self.channels % LANES:
            code.add(INPUT, INPUT, -overlap * input_bytes)
            code.add(OUTPUT, OUTPUT, -overlap * output_bytes)
            self._group(code)

    def _group(self, code: VectorListing) -> None:
        sums, furthest = [f"q{position}" for position in range(self.positions)], reach(self.input_bits)
        bases, spare = {INPUT: 0}, list(_BASES)

        def address(offset: int) -> str:
            base = next((name for name, at in bases.items() if abs(offset - at) <= furthest), None)
            if base is None:
                base = spare.pop(0)
                spare.append(base)
                bases[base] = offset + furthest
                code.add(base, INPUT, bases[base])
            return f"[{base}, #{offset - bases[base]}]"

        for index, tap in enumerate(self.taps):
            code.load_lanes(_WEIGHTS, self.weight_bits, f"[{WORDS}], #{LANES * self.weight_bits // 8}")
            for position, total in enumerate(sums):
                code.load_lanes(_VALUES, self.input_bits, address(2 * (tap + position * self.input_stride)))
                code.append(f"vmul.i32 {_VALUES if index else total}, {_VALUES}, {_WEIGHTS}")
                if index:
                    code.append(f"vadd.i32 {total}, {total}, {_VALUES}")
        offsets = [position * self.channels for position in range(self.positions)]
        self.vector_epilogue.finish(code, sums, offsets, (_VALUES, _WEIGHTS))
