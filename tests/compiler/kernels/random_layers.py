"""Quantised convolutions with random constants, and the check that the tuned back end computes them."""

import numpy as np
from sanitised import check_sanitised

from ossicle.compiler.arithmetic import Requantisation, Rounding
from ossicle.compiler.driver import compile_network
from ossicle.compiler.graph import Graph
from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.target import Target, load_core
from ossicle.compiler.tensor import Quantisation, Tensor
from ossicle.device.boards import load_board
from ossicle.device.measure import measure_network

INT8 = {"bits": (8, 8), "rounding": Rounding.DOUBLE}
CHANNELS = (1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 16, 19)


def layer(
    rng: np.random.Generator,
    size: tuple[int, int],
    channels: list[int],
    outputs: int,
    kernel: tuple[int, int] = (1, 1),
    *,
    bits: tuple[int, int] = (16, 16),
    rounding: Rounding = Rounding.HIGH_WORD,
    ratio: float | None = None,
    weight_bits: int = 8,
    **geometry: object,
) -> Conv:
    """A quantised layer with random constants, whose outputs spread over their range and past it."""
    name = f"layer{rng.integers(1 << 40)}"

    def tensor(label: str, shape: tuple[int, ...], width: int) -> Tensor:
        zero_point = int(rng.choice([-128, 0, rng.integers(-128, 128)])) if width == 8 else 0
        return Tensor(f"{name}.{label}", shape, Quantisation(width, 1.0, zero_point))

    inputs = [tensor(f"input{index}", (*size, count), bits[0]) for index, count in enumerate(channels)]
    shape = (outputs, *kernel, 1 if geometry.get("depthwise") else sum(channels))
    largest = min(2 ** (weight_bits - 1) - 1, 2 ** (30 - bits[0]) // int(np.prod(shape[1:])))
    weight = rng.integers(-largest, largest + 1, shape).astype(f"int{weight_bits}")
    spread = np.sqrt(weight[0].size) * largest * 2 ** (bits[0] - 1) / 3
    ratios = (ratio or min(2 ** (bits[1] - 2) / spread, 0.24)) * np.resize(
        rng.uniform(0.3, 2, rng.choice([1, outputs, outputs])), outputs
    )
    low, high = sorted(rng.integers(-100, 100, 2))
    node = Conv(
        name=name,
        inputs=inputs,
        output=inputs[0],
        weight=weight,
        bias=rng.uniform(-spread, spread, outputs).astype(np.int32),
        clamp=[(-np.inf, np.inf), (0, np.inf), (-np.inf, np.inf), (0, np.inf), (low, high)][rng.integers(5)],
        requantisation=Requantisation.from_ratios(ratios, rounding),
        **geometry,
    )
    node.output = tensor("output", (*node.output_size, outputs), bits[1])
    return node


def random_layer(rng: np.random.Generator, weight_bits: int = 8) -> Conv:
    flat, depthwise = rng.random() < 0.5, rng.random() < 0.3
    pointwise = not depthwise and rng.random() < 0.3

    def pair(low: int, high: int) -> tuple[int, int]:
        return (
            (1, 1)
            if pointwise
            else (1 if flat else int(rng.integers(low, high)), int(rng.integers(low, high)))
        )

    kernel, stride, dilation = pair(1, 6), pair(1, 4), pair(1, 3) if rng.random() < 0.3 else (1, 1)
    reach = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilation, strict=True)]
    padding = tuple(int(rng.integers(reach[side // 2])) for side in range(4))
    size = tuple(
        max(reach[axis] - sum(padding[2 * axis : 2 * axis + 2]), 1)
        + int(rng.choice([0, rng.integers(extra)]) if axis == 0 else rng.integers(extra))
        for axis, extra in enumerate((1, 30) if flat else (8, 9))
    )
    channels = [int(count) for count in rng.choice(CHANNELS, 1 if depthwise or rng.random() < 0.8 else 2)]
    outputs = channels[0] * int(rng.choice([1, 1, 1, 2, 3])) if depthwise else int(rng.choice(CHANNELS))
    bits, rounding = [
        ((16, 16), Rounding.HIGH_WORD),
        ((16, 16), Rounding.HIGH_WORD),
        ((8, 8), Rounding.DOUBLE),
        ((8, 8), Rounding.DOUBLE),
        ((8, 16), Rounding.DOUBLE),
        ((8, 8), Rounding.HIGH_WORD),
    ][rng.integers(6)]
    rounding = rounding if weight_bits == 8 else Rounding.HIGH_WORD
    geometry = {"stride": stride, "dilation": dilation, "padding": padding, "depthwise": depthwise}
    numbers = {"bits": bits, "rounding": rounding, "weight_bits": weight_bits}
    return layer(rng, size, channels, outputs, kernel, **numbers, **geometry)


def side_by_side(nodes, **options):
    inputs = [tensor for node in nodes for tensor in node.inputs]
    return compile_network(Graph(inputs, [node.output for node in nodes], list(nodes)), None, **options)


def random_inputs(rng, compiled):
    """Four hops: anywhere in range, mixed extremes, all lowest and all highest."""

    def hops(tensor):
        low, high = tensor.format.low, tensor.format.high
        values = [rng.integers(low, high + 1, tensor.shape), rng.choice([low, high], tensor.shape)]
        return np.stack([*values, np.full(tensor.shape, low), np.full(tensor.shape, high)]).astype(
            tensor.dtype
        )

    return [hops(tensor) for tensor in compiled.inputs]


def assert_exact(rng, nodes, folder):
    """The C twins under the sanitisers, and the assembly with and without Helium, match the interpreter."""
    for target in (load_board(), Target.bare(load_core("cortex-m55"))):
        (folder / target.name).mkdir()
        _assert_exact_on(target, rng, nodes, folder / target.name)


def _assert_exact_on(target, rng, nodes, folder):
    compiled = side_by_side(nodes, target=target)
    assert all(kernel.functions for kernel in compiled.kernels), "a layer fell back to its portable kernel"
    inputs = random_inputs(rng, compiled)
    check_sanitised(compiled, inputs, folder)
    expected = Interpreter(compiled.graph).run(inputs)
    outputs = measure_network(compiled, inputs, board=target).outputs
    for node, actual, wanted in zip(nodes, outputs, expected, strict=True):
        shapes = [tensor.shape for tensor in node.inputs], node.weight.shape, node.stride, node.padding
        np.testing.assert_array_equal(actual, wanted, f"{node.kind} {shapes}")
