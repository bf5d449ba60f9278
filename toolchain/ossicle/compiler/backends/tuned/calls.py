"""The C that walks a product's tiles over its inputs and outputs."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ossicle.compiler.backends.tuned.listing import PREFETCHED_LINES
from ossicle.compiler.backends.tuned.products import Tiling
from ossicle.compiler.kernel import render

type Count = int | str
"""A number, or a C expression."""

# What each part of the C compiles to, for placement.
CALL_BYTES = 24
LOOP_BYTES = 40
WIDENING_BYTES = 100


class Code(NamedTuple):
    text: str
    size: int


@dataclass(frozen=True)
class Patch:
    """Where a stretch of work reads and writes: `lines` runs of `positions`, `line_stride` inputs apart."""

    x: str
    output: str
    positions: Count
    lines: Count = 1
    line_stride: int = 0


class _ChannelRun(NamedTuple):
    first_word: int
    first: int
    stop: int


class _PositionRun(NamedTuple):
    routine: str
    windows: str
    first: str
    stop: Count
    condition: str | None = None


def product_code(tiling: Tiling[Any], patch: Patch) -> Code:
    return (_along_channels if tiling.tile.along_channels else _along_positions)(tiling, patch)


def _along_channels(tiling: Tiling[Any], patch: Patch) -> Code:
    tile, outputs = tiling.tile, tiling.outputs
    whole = outputs // tile.channels
    runs = [_ChannelRun(0, 0, whole * tile.channels)]
    if whole < tiling.tiles:
        runs.append(_ChannelRun(whole * tile.words, outputs - tile.channels, outputs))
    text = render("tuned/along_channels.c.j2", routine=tile.name(tiling.tuning), patch=patch, runs=runs)
    return Code(text, CALL_BYTES * len(runs))


def _along_positions(tiling: Tiling[Any], patch: Patch) -> Code:
    tile, outputs, count = tiling.tile, tiling.outputs, patch.positions
    has_lines, starts = patch.lines != 1, tiling.support.starts
    if starts is not None:
        patch = replace(patch, x=f"{patch.x} + starts[tile]")
    windows = "windows" if has_lines else patch.x
    runs = [_PositionRun(tile.name(tiling.tuning), windows, "results", count)]
    if tiling.rest:
        known = isinstance(count, int)
        whole: Count = count - count % tile.positions if isinstance(count, int) else "whole"
        rest = _PositionRun(
            tiling.rest.name(tiling.tuning),
            f"{windows} + {whole} * {tile.input_stride}",
            f"results + {whole} * {outputs}",
            count,
            None if known else f"whole < {count}",
        )
        runs = [runs[0]._replace(stop=whole, condition=None if known else "whole"), rest]
    first_channel = f"tile * {tile.channels}"
    if outputs % tile.channels:
        first_channel = f"OSSICLE_MIN({first_channel}, {outputs - tile.channels})"
    text = render(
        "tuned/along_positions.c.j2",
        tiling=tiling,
        patch=patch,
        runs=runs,
        starts=starts,
        has_lines=has_lines,
        counts_whole=runs[0].stop == "whole",
        first_channel=first_channel,
        ahead=PREFETCHED_LINES * tiling.tuning.cache_line,
    )
    return Code(text, CALL_BYTES * len(runs) + LOOP_BYTES * (1 + has_lines) + WIDENING_BYTES * tiling.widened)
