"""Checked shapes, and the sizes that windows give."""

import math
from collections.abc import Iterable, Sequence

# Four times the RAM of the largest Cortex-M7.
MAX_TENSOR_SIZE = 2**23
Padding = tuple[int, int, int, int]


def checked_shape(shape: Iterable[int]) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in shape)
    if min(sizes, default=1) < 1 or math.prod(sizes) > MAX_TENSOR_SIZE:
        raise ValueError(f"a tensor of shape {list(sizes)} is empty or has over {MAX_TENSOR_SIZE:,} elements")
    return sizes or (1,)


def same_padding(image: Sequence[int], reach: Sequence[int], stride: Sequence[int]) -> Padding:
    """What keeps ceil(size / stride) outputs, with any odd row or column at the end."""
    rows, columns = (
        max((-(-image[i] // stride[i]) - 1) * stride[i] + reach[i] - image[i], 0) for i in (0, 1)
    )
    return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2


def window_counts(
    image: Sequence[int], reach: Sequence[int], stride: Sequence[int], padding: Padding
) -> list[int]:
    if min(*reach, *stride) < 1 or min(padding) < 0:
        raise ValueError("windows and strides must be positive")
    padded = checked_shape([image[0] + sum(padding[:2]), image[1] + sum(padding[2:]), *image[2:]])
    return [(padded[axis] - reach[axis]) // stride[axis] + 1 for axis in (0, 1)]


def reach_of(kernel: Sequence[int], dilation: Sequence[int]) -> list[int]:
    if min(dilation) < 1:
        raise ValueError("dilations must be positive")
    return [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
