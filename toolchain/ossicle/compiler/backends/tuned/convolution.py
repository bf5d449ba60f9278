"""Kernels for Conv: stage a band of the input, then run tiles over it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ossicle.compiler.arithmetic import Rounding, accumulator_bounds
from ossicle.compiler.backends.tuned.bands import banded_kernel
from ossicle.compiler.backends.tuned.calls import CALL_BYTES, LOOP_BYTES, Code, Patch, product_code
from ossicle.compiler.backends.tuned.depthwise_tiles import DepthwiseTile, WindowTile
from ossicle.compiler.backends.tuned.epilogues import Bias, Epilogue, choose_scaling
from ossicle.compiler.backends.tuned.helium.depthwise_tiles import HeliumDepthwiseTile
from ossicle.compiler.backends.tuned.products import Matrix, Tiling, Workload
from ossicle.compiler.backends.tuned.routines import BYTES_PER_INSTRUCTION
from ossicle.compiler.backends.tuned.staging import Staging, axes, in_pairs
from ossicle.compiler.backends.tuned.tilings import best_tiling
from ossicle.compiler.backends.tuned.tuning import Tuning
from ossicle.compiler.kernel import Constant, Kernel, render
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.tensor import Array

CELL_COST = 4.0
ELEMENT_COST = 1.2
LINE_COST = 40.0
MOST_DEPTHWISE_TAPS = 256
MOST_DEPTHWISE_PRODUCTS = 100


def convolution_kernel(node: Conv, tuning: Tuning) -> Kernel | None:
    """None when the layer's arithmetic has no exact short sequence, or its code would be huge."""
    peak = max(tensor.format.peak for tensor in node.inputs)
    node = _with_dead_channels_plain(node, peak)
    assert node.requantisation is not None
    scaling = choose_scaling(node.requantisation, accumulator_bounds(node.weight, node.bias, peak))
    if scaling is None:
        return None
    output = node.output.format
    epilogue = Epilogue(scaling, Bias.FIRST, output.bits, output.zero_point, *node.limits)
    vectorised = tuning.vectorises(len(node.weight))
    pairs = in_pairs(node) if vectorised else None
    shared = Staging(
        pairs or node,
        *axes(node),
        gathers_rows=False,
        gathers_columns=False,
        paired=bool(pairs),
        in_order=vectorised,
    )
    if node.depthwise and node.input_channels > 1:
        return _depthwise_kernel(node, shared, epilogue, tuning)
    whole_windows = replace(shared, gathers_rows=True, gathers_columns=True)
    stagings = [replace(whole_windows, gathers_columns=False)] if shared.columns.dilation == 1 else []
    options = [(staging, _tiling(node, staging, epilogue, tuning)) for staging in (*stagings, whole_windows)]
    return _matrix_kernel(*min(options, key=lambda option: _staging_cost(option[0]) + option[1].cost))


def _matrix_kernel(staging: Staging, tiling: Tiling[Any]) -> Kernel:
    def work(patch: Patch) -> Code:
        if staging.gathers_columns and patch.lines != 1:
            lines, width = patch.lines, int(patch.positions)
            patch = Patch(
                patch.x, patch.output, lines * width if isinstance(lines, int) else f"{lines} * {width}"
            )
        return product_code(tiling, patch)

    kernel = banded_kernel(staging, staging.band(tiling.tile.positions), work)
    return replace(
        kernel,
        constants=[tiling.constant("words")],
        functions=tiling.functions,
        includes=list(tiling.tuning.headers),
    )


def _with_dead_channels_plain(node: Conv, peak: int) -> Conv:
    """The same function, with ordinary constants in the channels whose output cannot change.

    Training leaves such channels with vanishing scales and huge biases, and one would put the whole layer on
    the long scaling sequence.
    """
    scales = node.requantisation
    if scales is None or scales.rounding is not Rounding.DOUBLE:
        return node
    swing = accumulator_bounds(node.weight, np.zeros(1), peak)
    low, high = np.array(node.limits) - node.output.format.zero_point
    least, most = (np.clip(scales.apply(node.bias + sign * swing), low, high) for sign in (-1, 1))
    dead = (least == most) & ((scales.shift < 0) | (scales.multiplier == 0))
    # The multiplier and shift below scale by a quarter.
    plain = replace(
        scales, multiplier=np.where(dead, 2**30, scales.multiplier), shift=np.where(dead, -1, scales.shift)
    )
    weight = node.weight * ~dead.reshape(-1, 1, 1, 1)
    return replace(node, weight=weight, bias=np.where(dead, 4 * least, node.bias), requantisation=plain)


def _centred_bias(node: Conv) -> Array:
    """The bias with the inputs' zero points folded in, so that staging need not subtract them."""
    zero_points = np.concatenate([np.full(each.channels, each.format.zero_point) for each in node.inputs])
    if node.depthwise:
        zero_points = np.repeat(zero_points, node.depth_multiplier).reshape(-1, 1, 1, 1)
    return np.asarray(node.bias - (node.weight.astype(np.int64) * zero_points).sum(axis=(1, 2, 3)))


def _tiling(node: Conv, staging: Staging, epilogue: Epilogue, tuning: Tuning) -> Tiling[Any]:
    height, width = staging.rows.outputs, staging.columns.outputs
    peak = max(-tensor.format.low for tensor in node.inputs)
    weights = staging.arrange(staging.node.weight)
    matrix = Matrix(weights, _centred_bias(node), node.requantisation, epilogue, peak, period=staging.cell)
    if staging.paired:
        matrix = replace(matrix, weights=np.ascontiguousarray(weights, np.int16).view(np.int8), input_bits=8)
    band_rows, band_columns = staging.band(multiple=4)
    passes = math.ceil(height / band_rows) * math.ceil(width / band_columns)
    # Whole windows follow one another from row to row, so the rows of a band make one run.
    lines = 1 if staging.gathers_columns and band_columns == width else height
    work = Workload(
        height * width // lines, staging.position_stride, lines, passes, one_call=lines == passes == 1
    )
    return best_tiling(matrix, work, tuning)


def _staging_cost(staging: Staging) -> float:
    if staging.is_input_itself:
        return 0.0
    cells = staging.line(staging.columns.outputs) / staging.column
    line = LINE_COST + cells * (CELL_COST + ELEMENT_COST * staging.cell)
    return staging.rows.outputs * math.prod(staging.column_taps) * line


def _depthwise_kernel(node: Conv, staging: Staging, epilogue: Epilogue, tuning: Tuning) -> Kernel | None:
    assert node.requantisation is not None
    rows, columns = staging.rows, staging.columns
    taps = rows.taps * columns.taps
    if taps > MOST_DEPTHWISE_TAPS or len(node.inputs) > 1:
        return None
    options = [
        _depthwise_tiles(len(node.weight), staging, epilogue, positions, tuning)
        for positions in (4, 3, 2, 1)
        if positions == 1 or (positions <= columns.outputs and positions * taps <= MOST_DEPTHWISE_PRODUCTS)
    ]
    tiles = min(options[:2], key=lambda option: _depthwise_cost(staging, option, tuning))
    weights = node.weight.reshape(-1, taps)
    words = tiles[0].words_for(weights, _centred_bias(node), node.requantisation, staging.cell_order)
    constant = Constant("words", words, reads=rows.outputs * math.ceil(columns.outputs / tiles[0].positions))
    functions = [tile.function(tuning) for tile in tiles]

    def work(patch: Patch) -> Code:
        text = render(
            "tuned/depthwise.c.j2",
            patch=patch,
            row_stride=rows.stride * patch.line_stride,
            tile=tiles[0],
            whole=functions[0].name,
            rest=functions[1].name if len(tiles) > 1 else None,
        )
        return Code(text, CALL_BYTES * len(tiles) + LOOP_BYTES * (1 + (patch.lines != 1)))

    kernel = banded_kernel(staging, staging.band(tiles[0].positions), work)
    return replace(kernel, constants=[constant], functions=functions, includes=list(tuning.headers))


def _depthwise_tiles(
    channels: int, staging: Staging, epilogue: Epilogue, positions: int, tuning: Tuning
) -> list[WindowTile]:
    """The tile of so many positions, then one for the end of a row if that leaves some over."""
    rows, columns, part = staging.rows, staging.columns, staging.parts[0]
    line = staging.line(staging.band(positions)[1])
    taps = tuple(
        row * rows.dilation * line + column * columns.dilation * staging.cell
        for row, column in np.ndindex(rows.taps, columns.taps)
    )

    def tile(count: int) -> WindowTile:
        shape = count, channels, taps, staging.position_stride, epilogue
        if tuning.vectorises(channels):
            bits = (8, 8) if staging.paired else (16, 8 * staging.node.weight.itemsize)
            return HeliumDepthwiseTile(*shape, *bits)
        return DepthwiseTile(*shape, interleaved=part.interleaved)

    return [tile(count) for count in (positions, columns.outputs % positions) if count]


def _depthwise_cost(staging: Staging, tiles: list[WindowTile], tuning: Tuning) -> float:
    calls = (staging.columns.outputs // tiles[0].positions, 1)
    cost = 0.0
    for tile, count in zip(tiles, calls, strict=False):
        written = tile.group * (tile.looped_channels > 0) + tile.channels - tile.looped_channels
        each_call = tuning.rules.call_cost + tile.pass_cost(tuning) * tile.channels / written
        cost += staging.rows.outputs * count * each_call
        cost += tuning.byte_cost * BYTES_PER_INSTRUCTION * tile.instruction_count(tuning)
    return cost
