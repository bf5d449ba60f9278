"""Convolutions and dense layers as calls into CMSIS-NN, with arrays in its layout."""

import numpy as np

from ossicle.compiler.arithmetic import WEIGHT_LIMIT, Rounding
from ossicle.compiler.kernel import Buffer, Constant, Kernel, aligned, render
from ossicle.compiler.operators.conv import Conv

INCLUDES = ["ossicle_cmsis_nn.h"]
ROUNDINGS = {8: Rounding.DOUBLE, 16: Rounding.REDUCED}
# From this many products an output, its int16 convolution drops to plain C.
_LONG_SUM = 512
# It keeps sizes in 16 bits, some of them signed.
_LARGEST_SIZE = 2**15 - 1


def convolution_kernel(node: Conv) -> Kernel | None:
    """The library's quickest call for the layer, if it has one that is right."""
    assert node.requantisation is not None
    source, bits = node.inputs[0], node.inputs[0].format.bits
    if len(node.inputs) > 1 or node.requantisation.rounding is not ROUNDINGS[bits] or not _is_in_range(node):
        return None
    if node.output.format.bits != bits:
        return _widening(node) if node.is_pointwise and bits == 8 else None
    one_scale = _rows_sharing_a_scale(node) == len(node.weight)
    if node.is_pointwise and (
        (one_scale and source.positions == 1) or (bits == 16 and source.channels >= _LONG_SUM)
    ):
        return _dense(node)
    return _windowed(node)


def _is_in_range(node: Conv) -> bool:
    """Its kernels also assume that every window holds some of the image."""
    reach = [(size - 1) * gap + 1 for size, gap in zip(node.kernel_size, node.dilation, strict=True)]
    sizes = (*node.inputs[0].image_shape, *node.stride, *reach, len(node.weight), node.weight[0].size)
    return (
        max(sizes) <= _LARGEST_SIZE and max(node.padding[:2]) < reach[0] and max(node.padding[2:]) < reach[1]
    )


def _rows_sharing_a_scale(node: Conv) -> int:
    """The length of the equal runs of outputs that have one multiplier and shift."""
    assert node.requantisation is not None
    changes = np.diff(node.requantisation.multiplier) | np.diff(node.requantisation.shift)
    return int(np.gcd.reduce([*(np.flatnonzero(changes) + 1), len(node.weight)]))


def _constants(node: Conv, rows: int) -> list[Constant]:
    assert node.requantisation is not None
    weight = (
        np.ascontiguousarray(np.moveaxis(node.weight, 0, -1)[:, :, 0][None])
        if node.depthwise
        else node.weight
    )
    arrays = {
        "weight": weight,
        "bias": node.bias.astype(np.int32 if node.output.format.bits == 8 else np.int64),
        "multiplier": node.requantisation.multiplier[::rows],
        "shift": node.requantisation.shift[::rows],
    }
    return [Constant(name, values, reads=node.output.positions) for name, values in arrays.items()]


def _dense(node: Conv) -> Kernel:
    """Its dense layers have one scale, so each run of outputs that shares one is a call."""
    rows = _rows_sharing_a_scale(node)
    return Kernel(
        render("cmsis_nn/dense.c.j2", node=node, rows=rows), _constants(node, rows), includes=INCLUDES
    )


def _widening(node: Conv) -> Kernel | None:
    """Its int8 product with int16 results takes no bias, so that rides on extra inputs of 1 and 127."""
    coarse, fine = np.divmod(node.bias.astype(np.int64), WEIGHT_LIMIT)
    count = -(-int(np.abs(coarse).max()) // WEIGHT_LIMIT)
    if count > node.input_channels + 64:
        return None
    shares = (coarse[:, None] + np.arange(count)) // max(count, 1)
    zero_point, rows = node.inputs[0].format.zero_point, _rows_sharing_a_scale(node)
    sign = 1 if zero_point <= 0 else -1
    weight = np.column_stack([node.weight[:, 0, 0], sign * fine, sign * shares]).astype(np.int8)
    extras = [zero_point + sign * value for value in (1, *[WEIGHT_LIMIT] * count)]
    weight = np.pad(weight, ((0, 0), (0, -weight.shape[1] % 4)))  # Unaligned rows are slow to load.
    row = Buffer("row", np.int8, weight.shape[1])
    body = render("cmsis_nn/widening.c.j2", node=node, rows=rows, extras=extras, depth=row.count)
    constants = [Constant("weight", weight, reads=node.output.positions), *_constants(node, rows)[2:]]
    return Kernel(body, constants, [row], includes=INCLUDES)


def _windowed(node: Conv) -> Kernel:
    bits, constants = node.output.format.bits, _constants(node, 1)
    function = f"arm_{'depthwise_conv' if node.depthwise else 'convolve'}_wrapper_s{bits}"
    if node.depthwise and bits == 8 and node.kernel_size == (3, 3) and max(node.padding) == 2:
        # The wrapper's 3x3 kernel knows of one row and column of padding, and it only checks the first.
        function = (
            "arm_depthwise_conv_s8_opt" if (node.depth_multiplier, node.dilation) == (1, (1, 1)) else function
        )
    window = node.weight[0, ..., 0].size * node.input_channels
    columns = Buffer("columns", np.int16, window if node.depthwise else 2 * aligned(window, 4))
    shape = constants[0].values.shape
    body = render(
        "cmsis_nn/convolution.c.j2", node=node, function=function, columns=columns, filter_shape=shape
    )
    return Kernel(body, constants, [columns], includes=INCLUDES)
