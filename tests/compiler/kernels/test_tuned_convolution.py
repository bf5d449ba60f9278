"""The tuned back end's convolutions against the integer interpreter, and what they cost."""

from dataclasses import replace

import numpy as np
import pytest
from random_layers import INT8, assert_exact, layer, random_inputs, random_layer, side_by_side

from ossicle.compiler.arithmetic import Requantisation, Rounding
from ossicle.device.measure import measure_network

SAME = (1, 1, 1, 1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("seed", range(5))
def test_random_layers_are_exact(seed, tmp_path):
    rng = np.random.default_rng(seed)
    assert_exact(rng, [random_layer(rng) for _ in range(8)], tmp_path)


def test_random_layers_with_16_bit_weights_are_exact(rng, tmp_path):
    nodes = [random_layer(rng, weight_bits=16) for _ in range(8)]
    nodes.append(layer(rng, (3, 5), [6], 6, (3, 3), padding=SAME, depthwise=True, weight_bits=16))
    assert_exact(rng, nodes, tmp_path)


def test_leaky_layers_are_exact(rng, tmp_path):
    nodes = [
        layer(rng, (1, 9), [6], 7, (1, 3)),
        layer(rng, (1, 1), [40], 16),
        layer(rng, (3, 6), [9], 9, (3, 3), padding=SAME, depthwise=True),
    ]
    for node in nodes:
        slopes = rng.uniform(-1, 1, len(node.weight))
        negative = (node.requantisation.multiplier * slopes).astype(np.int32)
        node.requantisation = replace(node.requantisation, negative_multiplier=negative)
    assert_exact(rng, nodes, tmp_path)


def test_grouped_and_banded_layers_are_exact_and_cost_only_their_weights(rng, tmp_path):
    grouped = [
        layer(rng, (1, 21), [32], 16, (1, 5), stride=(1, 2), padding=(0, 0, 2, 2)),
        layer(rng, (4, 7), [64], 32, (3, 3), padding=SAME, weight_bits=16),
        layer(rng, (5, 5), [48], 16, (3, 3), **INT8),
        layer(rng, (1, 1), [256], 128),
    ]
    banded = [layer(rng, (1, 3), [193], 63), layer(rng, (1, 2), [65], 191)]
    for node in grouped + banded:
        outputs, inputs = len(node.weight), node.input_channels
        down, across = np.arange(outputs)[:, None] / outputs, np.arange(inputs) / inputs
        kept = np.floor(4 * down) == np.floor(4 * across) if node in grouped else abs(down - across) < 0.05
        node.weight = node.weight * kept[:, None, None]
    assert_exact(rng, grouped + banded, tmp_path)
    compiled = side_by_side(grouped + banded)
    costs = measure_network(compiled, [values[:1] for values in random_inputs(rng, compiled)]).hops[0].layers
    for node, cost, layer_built in zip(grouped + banded, costs, compiled.layers, strict=True):
        assert cost.instructions < 0.6 * node.macs, node.weight.shape
        assert layer_built.weight_bytes < 0.6 * node.weight.nbytes, node.weight.shape


def test_inputs_too_large_for_one_band_are_exact(rng, tmp_path):
    nodes = [
        layer(rng, (1, 301), [19], 7, (1, 3), padding=(0, 0, 1, 1)),
        layer(rng, (1, 203), [21], 21, (1, 5), stride=(1, 2), padding=(0, 0, 2, 2), depthwise=True),
        layer(rng, (23, 7), [12], 5, (3, 3), padding=SAME, dilation=(1, 2), **INT8),
        layer(rng, (17, 13), [18], 18, (3, 3), padding=SAME, depthwise=True, **INT8),
        layer(rng, (3, 130), [33], 2, (3, 3), padding=SAME, **INT8),
        layer(rng, (2, 131), [34], 34, (3, 3), padding=SAME, depthwise=True, **INT8),
    ]
    assert_exact(rng, nodes, tmp_path)


def test_offsets_beyond_a_loads_reach_are_exact(rng, tmp_path):
    nodes = [
        layer(rng, (1, 1), [4001], 5, **INT8),
        layer(rng, (1, 5), [1100], 3),
        layer(rng, (1, 5), [2], 1101),
        layer(rng, (1, 6), [701], 701, (1, 3), depthwise=True),
        layer(rng, (1, 1), [9], 2050),
    ]
    assert_exact(rng, nodes, tmp_path)


@pytest.mark.parametrize("depthwise", [False, True])
def test_every_tflite_shift_and_rounding_tie_is_exact(rng, tmp_path, depthwise):
    nodes = []
    for shifts in (np.arange(-22, 0), np.arange(-31, 5)):
        for bits in (8, 16):
            count = len(shifts)
            node = layer(
                rng, (1, 40), [count if depthwise else 2], count, bits=(8, bits), depthwise=depthwise
            )
            # Small sums by a power of two land on halves, and large biases bring the long shifts into range.
            node.weight, node.clamp = np.sign(node.weight), (-np.inf, np.inf)
            node.bias = (rng.choice([-3, -1, 1], count) * 2.0 ** np.minimum(-shifts, 28)).astype(np.int32)
            multiplier = np.where(rng.random(count) < 0.7, 2**30, rng.integers(2**30, 2**31, count))
            multiplier[shifts == 4] = 0
            node.requantisation = Requantisation(multiplier, shifts, Rounding.DOUBLE)
            nodes.append(node)
    assert_exact(rng, nodes, tmp_path)


@pytest.mark.parametrize("depthwise", [False, True])
def test_dead_channels_keep_the_short_scaling_sequence(rng, tmp_path, depthwise):
    node = layer(rng, (4, 4), [8], 8, (3, 3), padding=SAME, depthwise=depthwise, **INT8)
    node.clamp = (-np.inf, np.inf)
    node.bias[:4] = (2**31 - 2**23, -(2**30), 2**30, 12345)
    node.requantisation.multiplier[:4] = (2**31 - 1, 2**30, 2**30, 0)
    node.requantisation.shift[:4] = (-31, -26, -25, 0)
    assert "DOUBLE_SHORT" in side_by_side([node]).kernels[0].functions[0].source
    assert_exact(rng, [node], tmp_path)


def test_weights_at_the_limits_of_stacking_are_exact(rng, tmp_path):
    nodes = []
    for depth, weight in ((516, 127), (516, -127), (517, 127), (517, -127), (8, -128)):
        node = layer(rng, (1, 2), [depth], 4, ratio=2**-18, **INT8)
        node.weight[:], node.clamp = weight, (-np.inf, np.inf)
        nodes.append(node)
    stacked = ["stacked" in kernel.functions[0].source for kernel in side_by_side(nodes).kernels]
    assert stacked == [True, True, False, False, False]
    assert_exact(rng, nodes, tmp_path)


def test_other_roundings_fall_back_to_portable_kernels(rng):
    compiled = side_by_side([layer(rng, (1, 4), [4], 4, rounding=Rounding.REDUCED)])
    assert not compiled.kernels[0].functions
    assert measure_network(compiled, random_inputs(rng, compiled)).bit_exact


def test_layers_stay_near_the_multipliers_limit(rng):
    """SMLAD allows half a cycle a product. Each limit is instructions, then estimated cycles, a product."""
    cases = [
        (layer(rng, (1, 32), [32], 32, (1, 3), padding=(0, 0, 1, 1)), 1.0, 0.62),
        (layer(rng, (1, 32), [19], 38, (1, 3), padding=(0, 0, 1, 1)), 1.15, 0.70),
        (layer(rng, (12, 12), [24], 24, (3, 3), padding=SAME, **INT8), 1.0, 0.60),
        (layer(rng, (1, 1), [200], 400, **INT8), 1.25, 0.70),
        (layer(rng, (1, 1), [200], 400), 1.25, 0.70),
        (layer(rng, (12, 12), [32], 32, (3, 3), padding=SAME, depthwise=True, **INT8), 2.9, 1.9),
    ]
    for node, _, _ in cases:
        node.clamp = (-np.inf, np.inf)
    compiled = side_by_side([node for node, _, _ in cases])
    costs = measure_network(compiled, [values[:2] for values in random_inputs(rng, compiled)]).hops[-1].layers
    for (node, instructions, cycles), cost in zip(cases, costs, strict=True):
        assert cost.instructions <= instructions * node.macs, node.weight.shape
        assert cost.cycles <= cycles * node.macs, node.weight.shape
