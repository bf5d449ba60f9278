"""Cycle models. Each is a module here, or a file that a core's description names, with a `TIMING`."""

import importlib
import runpy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ossicle.compiler.target import Core
from ossicle.device.emulator.thumb import ThumbInstruction
from ossicle.support.errors import InputError


class Issued[State: Hashable](NamedTuple):
    """A block's cycles, and what it leaves to the next block when its branch is not taken, and is."""

    cycles: int
    fallen: State
    taken: State


class CacheShape(NamedTuple):
    """All are powers of two."""

    size: int
    ways: int


class CoreTiming[State: Hashable](ABC):
    """What straight-line code costs when every memory answers at once."""

    processor: int
    """The UC_CPU_ARM_* model that has this core's instruction set."""
    idle: State
    predictor_entries = 0
    loads_pair_by_bank = False
    code_cache: CacheShape | None = None
    data_cache_ways = 1

    @abstractmethod
    def issue(
        self, code: Sequence[ThumbInstruction], banks: Sequence[int | None], state: State
    ) -> Issued[State]:
        """`banks` tells, for each load, whether its word is even or odd."""

    @abstractmethod
    def refill_cycles(self, code: Sequence[ThumbInstruction], awkward_target: bool) -> int:
        """What the branch that ends `code` adds when mispredicted; with no predictor, whenever it is taken.

        An awkward target is a 32-bit instruction that straddles two words.
        """

    @abstractmethod
    def unaligned_cycles(self, size: int, misalignment: int, stores: bool) -> float:
        """What an access of `size` bytes adds when its address is so many bytes past a multiple of that."""


def load_timing(core: Core) -> CoreTiming[Hashable]:
    if core.timing is None:
        raise InputError(f"{core.name} has no cycle model, and is not emulated as another core")
    if core.timing.endswith(".py") and Path(core.timing).is_file():
        names = runpy.run_path(core.timing)
    elif core.timing.isidentifier() and find_spec(f"{__name__}.{core.timing}"):
        names = vars(importlib.import_module(f"{__name__}.{core.timing}"))
    else:
        raise InputError(f"{core.name}'s cycle model, {core.timing}, does not exist")
    if not isinstance(timing := names.get("TIMING"), CoreTiming):
        raise InputError(f"{core.timing} must set TIMING to an instance of CoreTiming")
    return timing
