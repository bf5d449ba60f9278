"""Lays a convolution's input out as the tiles want it: int16, padded, and with every window on a word.

A staged line is a row of columns. A column holds one cell for each tap that it gathers, and a cell holds
one pixel of every input.
"""

from dataclasses import dataclass, replace

import numpy as np

from ossicle.compiler.kernel import aligned
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.tensor import Array, Quantisation, Tensor

# Scratch for a band of positions. A layer takes up to twice as much to walk its weights less often, which
# still fits the data cache when the arena is outside DTCM. A whole row may take more before it is split.
BAND_BYTES = 4 * 1024
POSITIONS_A_BAND = 32
WHOLE_ROW_BYTES = 16 * 1024


@dataclass(frozen=True)
class Axis:
    """A convolution along its height or its width."""

    inputs: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def reach(self, outputs: int) -> int:
        """Input positions, padding included, that so many neighbouring outputs read."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        return max(self.reach(self.outputs) - self.before - self.inputs, 0)


def axes(node: Conv) -> tuple[Axis, Axis]:
    """Height and width. What can be seen as a single row is."""
    rows, columns = (
        Axis(
            size,
            node.output_size[axis],
            node.kernel_size[axis],
            node.stride[axis],
            node.dilation[axis],
            node.padding[2 * axis],
        )
        for axis, size in enumerate(node.inputs[0].image_shape[:2])
    )
    if node.kernel_size == node.stride == (1, 1) and not any(node.padding):
        return Axis(1, 1), Axis(node.inputs[0].positions, node.inputs[0].positions)
    if columns.inputs == columns.outputs == columns.taps == 1 and not columns.before:
        return Axis(1, 1), rows
    return rows, columns


def in_pairs(node: Conv) -> Conv | None:
    """An int8 layer with each two input channels seen as one int16, so that staging keeps them as bytes."""
    if any(each.format.bits != 8 or each.channels % 2 or each.constant is not None for each in node.inputs):
        return None
    if (node.depthwise and node.depth_multiplier > 1) or node.weight.dtype != np.int8:
        return None

    def pairs(values: Array) -> Array:
        return np.ascontiguousarray(values, np.int8).view(np.int16)

    inputs = [
        Tensor(
            each.name,
            (*each.shape[:-1], each.channels // 2),
            Quantisation(16, each.format.scale, int(pairs(np.full(2, each.format.zero_point))[0])),
        )
        for each in node.inputs
    ]
    return replace(node, inputs=inputs, weight=node.weight[::2] if node.depthwise else pairs(node.weight))


@dataclass(frozen=True)
class Part:
    """One input's share of a cell."""

    tensor: Tensor
    repeats: int
    start: int
    even: bool
    in_order: bool

    @property
    def channels(self) -> int:
        return self.tensor.channels * self.repeats

    @property
    def size(self) -> int:
        return aligned(self.channels, 2) if self.even else self.channels

    @property
    def interleaved(self) -> bool:
        """SXTB16 widens four bytes into the order 0, 2, 1, 3. The weights are put in that order too."""
        is_bytes = self.tensor.format.bits == 8 and self.repeats == 1 and self.channels >= 4
        return is_bytes and self.even and not self.in_order

    @property
    def order(self) -> Array:
        """The channel at each place, and -1 at a place that only pads."""
        order = np.arange(self.size)
        if self.interleaved:
            whole = self.channels // 4 * 4
            order[:whole] = order[:whole].reshape(-1, 2, 2).swapaxes(1, 2).ravel()
        return np.where(order < self.channels, order, -1)


@dataclass(frozen=True)
class Staging:
    node: Conv
    rows: Axis
    columns: Axis
    gathers_rows: bool
    """A column holds all the window's rows, so a window is one run of memory and a line is an output row."""
    gathers_columns: bool
    """A column holds a whole window."""
    paired: bool = False
    """`node` is from `in_pairs`."""
    in_order: bool = False
    """Helium widens bytes without interleaving them."""

    @property
    def parts(self) -> list[Part]:
        node, parts = self.node, list[Part]()
        even = (
            not self.gathers_rows
            or len(node.inputs) > 1
            or node.input_channels > 3
            or node.input_channels == 2
        )
        for tensor in node.inputs:
            repeats = 1 if self.gathers_rows else node.depth_multiplier
            parts.append(Part(tensor, repeats, sum(part.size for part in parts), even, self.in_order))
        return parts

    @property
    def cell_order(self) -> Array:
        """The joined channel at each place of a cell, or -1."""
        firsts = np.cumsum([0] + [part.channels for part in self.parts])
        orders = (
            np.where(part.order < 0, -1, part.order + first)
            for part, first in zip(self.parts, firsts, strict=False)
        )
        return np.concatenate(list(orders))

    @property
    def cell(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def column_taps(self) -> tuple[int, int]:
        return self.rows.taps if self.gathers_rows else 1, self.columns.taps if self.gathers_columns else 1

    @property
    def column(self) -> int:
        size = self.cell * self.column_taps[0] * self.column_taps[1]
        return size if self.columns_a_position % 2 == 0 else aligned(size, 2)

    @property
    def columns_a_position(self) -> int:
        return 1 if self.gathers_columns else self.columns.stride

    @property
    def position_stride(self) -> int:
        return self.column * self.columns_a_position

    def line(self, positions: int) -> int:
        """Elements in a line that serves so many outputs."""
        return aligned(
            self.column * (positions if self.gathers_columns else self.columns.reach(positions)), 2
        )

    def lines(self, output_rows: int) -> int:
        return output_rows if self.gathers_rows else self.rows.reach(output_rows)

    @property
    def is_input_itself(self) -> bool:
        """The input, with zeros written on either side of it, already has this layout."""
        tensor, rows = self.node.inputs[0], self.rows
        single_row = rows.inputs == rows.outputs == rows.taps == 1 and not rows.before
        single_cell = tensor.positions == self.columns.reach(self.columns.outputs) == 1 and self.gathers_rows
        return (
            len(self.node.inputs) == 1
            and tensor.format.bits == 16
            and single_row
            and not self.gathers_columns
            and self.parts[0].repeats == 1
            and (self.column == tensor.channels or single_cell)
            and self.columns.before * tensor.channels % 2 == 0
            and (tensor.constant is None or self.columns.before == self.columns.after == 0)
        )

    def arrange(self, weight: Array) -> Array:
        """[outputs, height, width, channels] weights as rows that match a staged window."""
        outputs = len(weight)
        taps = weight.reshape(outputs, self.rows.taps, self.columns.taps, -1).swapaxes(1, 2)
        cells = taps[..., self.cell_order] * (self.cell_order >= 0)
        columns = cells.reshape(outputs, 1 if self.gathers_columns else self.columns.taps, -1)
        return np.pad(columns, ((0, 0), (0, 0), (0, self.column - columns.shape[2]))).reshape(outputs, -1)

    def band(self, multiple: int) -> tuple[int, int]:
        """Output rows and columns to stage at once. Only the last band may end on part of a tile."""
        height, width = self.rows.outputs, self.columns.outputs
        if self.is_input_itself:
            return height, width
        if height == 1 or 2 * self.lines(1) * self.line(width) > WHOLE_ROW_BYTES:
            bands = [(1, count) for count in range(multiple, width, multiple)] + [(1, width)]
        else:
            flat = self.gathers_columns
            bands = [
                (count, width)
                for count in range(1, height + 1)
                if not flat or count == height or count * width % multiple == 0
            ]

        def is_small(rows: int, columns: int) -> bool:
            size = 2 * self.lines(rows) * self.line(columns)
            return size <= BAND_BYTES or (size <= 2 * BAND_BYTES and rows * columns <= POSITIONS_A_BAND)

        return next((band for band in reversed(bands) if is_small(*band)), bands[0])
