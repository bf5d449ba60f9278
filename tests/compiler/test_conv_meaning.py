"""The convolution and its arithmetic, against PyTorch and exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from random_graphs import Builder, RandomBuilder

from ossicle.compiler.arithmetic import Requantisation, Rounding
from ossicle.compiler.host import HostNetwork
from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.tensor import Quantisation


@pytest.mark.parametrize("seed", range(24))
def test_float_conv_matches_pytorch(seed):
    builder = RandomBuilder(seed, steps=0, image=True)
    grow = builder.grow_depthwise if seed % 2 else builder.grow_conv
    output, signal = grow(builder.inputs[0]), builder.signal(3)
    node = builder.nodes[0]
    top, bottom, left, right = node.padding
    image = torch.nn.functional.pad(torch.tensor(signal[0]).permute(0, 3, 1, 2), (left, right, top, bottom))
    weight, groups = torch.tensor(node.weight).permute(0, 3, 1, 2), image.shape[1] if node.depthwise else 1
    expected = torch.conv2d(image, weight, torch.tensor(node.bias), node.stride, 0, node.dilation, groups)
    actual = Interpreter(builder.graph(output)).run(signal)[0]
    np.testing.assert_allclose(actual, expected.clamp(*node.clamp).permute(0, 2, 3, 1), atol=1e-5)


def half_up(value):
    return math.floor(value + Fraction(1, 2))


def scaled_exactly(total, multiplier, shift, rounding):
    if rounding is Rounding.DOUBLE:
        high = half_up(Fraction(total * 2 ** max(shift, 0) * multiplier, 2**31))
        return int(math.copysign(half_up(Fraction(abs(high), 2 ** max(-shift, 0))), high))
    if rounding is Rounding.REDUCED:
        multiplier = min(half_up(Fraction(multiplier, 2**16)), 2**15 - 1) * 2**16
    return half_up(total * multiplier * Fraction(2) ** (shift - 31))


@pytest.mark.parametrize("rounding", Rounding)
def test_each_rounding_is_what_it_says(rounding):
    random = np.random.default_rng(0)
    ratios = np.concatenate([[0.25, 0.125, 0.25 - 1e-12, 1e-12], 2 ** random.uniform(-20, -1.1, 40)])
    sums = np.concatenate(
        [np.arange(-12, 13), [-(2**31) + 1, 2**31 - 1], random.integers(-(2**31), 2**31, 30)]
    )
    scaling = Requantisation.from_ratios(ratios, rounding)
    pairs = list(zip(scaling.multiplier.tolist(), scaling.shift.tolist(), strict=True))
    expected = [[scaled_exactly(total, *pair, rounding) for pair in pairs] for total in sums.tolist()]
    np.testing.assert_array_equal(scaling.apply(sums[:, None]), expected)
    np.testing.assert_allclose(scaling.multiplier * 2.0 ** (scaling.shift - 31), ratios, atol=2**-32)


@pytest.mark.parametrize("rounding", Rounding)
def test_c_rounds_as_numpy_does(rounding):
    builder = Builder()
    compiled = builder.compile(builder.conv(builder.input(64, 3), 40))
    ratios = np.concatenate([2.0 ** -np.arange(2, 12), 2 ** builder.random.uniform(-12, -6, 30)])
    compiled.graph.nodes[0].requantisation = Requantisation.from_ratios(ratios, rounding)
    inputs = [values // 16 for values in builder.integer_signal(compiled, 8)]
    expected = Interpreter(compiled.graph).run(inputs)
    np.testing.assert_array_equal(HostNetwork(compiled.portable()).run(inputs), expected)


def test_activation_limits_round_halves_away_from_zero():
    assert Quantisation(8, 4.0, -3).limits((-6.0, 6.0)) == (-5, -1)
    assert Quantisation(16, 0.5, spare_bits=2).limits((0.0, np.inf)) == (0, 8191)
    assert Quantisation(8, 1.0, 128, signed=False).limits((-np.inf, np.inf)) == (0, 255)
