"""What the Helium routines share: their registers, and the epilogue that finishes four sums at a time."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ossicle.compiler.arithmetic import Requantisation
from ossicle.compiler.backends.tuned.epilogues import Epilogue, Scaling
from ossicle.compiler.backends.tuned.issue_rules import IssueRules
from ossicle.compiler.backends.tuned.listing import addends
from ossicle.compiler.backends.tuned.routines import Routine
from ossicle.compiler.tensor import Array

LANES = 4
VECTOR_BYTES = 16

# A sum across a vector must go to an even register, so the pointers take the odd ones.
WORDS, INPUT, OUTPUT, END = "r1", "r3", "r7", "r9"
EVEN_REGISTERS = ("r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr")
_LOW, _HIGH = "q4", "q5"
SUFFIXES = {8: "b", 16: "h", 32: "w"}


def reach(bits: int) -> int:
    """The furthest bytes from its base that a vector of such elements can be addressed."""
    return 127 * bits // 8


class VectorListing(list[str]):
    def add(self, target: str, source: str, amount: int) -> None:
        if not amount and target != source:
            self.append(f"mov {target}, {source}")
        for opcode, part in addends(amount):
            self.append(f"{opcode} {target}, {source}, #{part}")
            source = target

    def set(self, register: str, value: int) -> None:
        """To a 16-bit value, signed or not."""
        self.append(f"movw {register}, #{abs(value)}")
        if value < 0:
            self.append(f"rsb {register}, {register}, #0")

    def load_lanes(self, vector: str, bits: int, address: str) -> None:
        self.append(f"vldr{SUFFIXES[bits]}.s32 {vector}, {address}")

    def next_tile(self, step: int) -> None:
        self.add(OUTPUT, OUTPUT, step)
        self += [f"cmp {OUTPUT}, {END}", "bne 1b"]


@dataclass(frozen=True)
class VectorEpilogue:
    """Four channels' constants are vectors: bias, left shift, multiplier, and right shift or flips."""

    scalar: Epilogue

    @property
    def shifts_left(self) -> bool:
        return self.scalar.scaling is Scaling.DOUBLE_FULL

    @property
    def rounds_twice(self) -> bool:
        return self.scalar.scaling in (Scaling.DOUBLE_SHORT, Scaling.DOUBLE_FULL)

    @property
    def leaks(self) -> bool:
        return self.scalar.scaling is Scaling.LEAKY

    @property
    def words(self) -> int:
        return LANES * (2 + self.shifts_left + self.rounds_twice + self.leaks)

    def constants(self, bias: Array, scales: Requantisation, channels: Array) -> Array:
        """[tiles, words] for the [tiles, channels] that each computes."""
        shift = scales.shift.astype(np.int32)
        left, right = [np.maximum(shift, 0)] * self.shifts_left, [np.minimum(shift, 0)] * self.rounds_twice
        flips = [] if scales.negative_multiplier is None else [scales.multiplier ^ scales.negative_multiplier]
        groups = channels.reshape(len(channels), -1, LANES)
        vectors = [values[groups] for values in (bias, *left, scales.multiplier, *right, *flips)]
        return np.asarray(np.stack(vectors, axis=2), np.int32).reshape(len(channels), -1)

    def begin(self, code: VectorListing) -> None:
        code += [f"mov {END}, r3", f"mov {OUTPUT}, r2", f"mov {INPUT}, r0"]
        if self.scalar.bits < 32:
            for vector, value in ((_LOW, self.scalar.low), (_HIGH, self.scalar.high)):
                code.set("r0", value)
                code.append(f"vdup.32 {vector}, r0")

    def finish(
        self, code: VectorListing, sums: Sequence[str], offsets: Sequence[int], spare: Sequence[str]
    ) -> None:
        """Stores each vector of sums so many outputs on. It spoils r0 and the two `spare` vectors."""
        scalar, (constant, sign) = self.scalar, spare

        def apply(opcode: str, operand: str) -> None:
            code.extend(f"{opcode} {each}, {each}, {operand}" for each in sums)

        def next_constant() -> str:
            code.load_lanes(constant, 32, f"[{WORDS}], #{VECTOR_BYTES}")
            return constant

        apply("vadd.i32", next_constant())
        if self.shifts_left:
            apply("vshl.s32", next_constant())
        if self.leaks:
            for each in sums:
                code.load_lanes(constant, 32, f"[{WORDS}, #{VECTOR_BYTES}]")
                code += [f"vshr.s32 {sign}, {each}, #31", f"vand {sign}, {sign}, {constant}"]
                code.load_lanes(constant, 32, f"[{WORDS}]")
                code += [f"veor {sign}, {sign}, {constant}", f"vrmulh.s32 {each}, {each}, {sign}"]
            code.add(WORDS, WORDS, 2 * VECTOR_BYTES)
        else:
            apply("vqrdmulh.s32" if self.rounds_twice else "vrmulh.s32", next_constant())
        if self.rounds_twice:
            next_constant()
            # Negative halves round down, which cannot show once a ReLU has cut them off.
            for each in sums if scalar.low < scalar.zero_point else ():
                code += [f"vand {sign}, {each}, {constant}", f"vshr.s32 {sign}, {sign}, #31"]
                code.append(f"vadd.i32 {each}, {each}, {sign}")
            apply("vrshl.s32", constant)
        if scalar.zero_point:
            code.set("r0", abs(scalar.zero_point))
            apply("vadd.i32" if scalar.zero_point > 0 else "vsub.i32", "r0")
        if scalar.bits < 32:
            apply("vmax.s32", _LOW)
            apply("vmin.s32", _HIGH)
        for each, offset in zip(sums, offsets, strict=True):
            base, distance = OUTPUT, offset * scalar.output_bytes
            if abs(distance) > reach(scalar.bits):
                code.add("r0", OUTPUT, distance)
                base, distance = "r0", 0
            code.append(f"vstr{SUFFIXES[scalar.bits]}.32 {each}, [{base}, #{distance}]")


@dataclass(frozen=True)
class VectorRoutine(Routine):
    """Written in its final order and registers. With no cycle model for Helium, a pass costs its length."""

    @abstractmethod
    def write(self, code: VectorListing) -> None: ...

    def assemble(self, rules: IssueRules) -> tuple[list[str], int]:
        code = VectorListing()
        self.write(code)
        return code, len(code)
