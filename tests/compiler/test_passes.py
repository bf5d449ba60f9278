"""Rewrites keep the float meaning, and really save the work that they promise."""

import numpy as np
import pytest
from random_graphs import RELU, Builder, RandomBuilder

from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.broadcast import Prelu
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.tensor import Tensor


def rewritten(builder, *outputs, **options):
    compiled, signal = builder.compile(*outputs, **options), builder.signal(3)
    expected = Interpreter(builder.graph(*outputs)).run(signal)
    for actual, wanted in zip(Interpreter(compiled.float_graph).run(signal), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-4)
    return compiled


def operators(compiled):
    return [layer.operator for layer in compiled.layers]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_keep_their_meaning(seed):
    builder = RandomBuilder(seed, steps=12, image=seed % 3 == 0)
    compiled = rewritten(builder, *builder.outputs)
    assert compiled.graph.macs <= compiled.macs


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize("taps", [1, 2, 3, 5, 8])
def test_upsampling_keeps_its_meaning_under_every_padding(factor, taps):
    for left in range(taps + 1):
        for right in {0, taps - 1, max(taps - 1 - left, 0)}:
            builder = Builder()
            wide = builder.upsample(builder.input(5, 2), factor)
            rewritten(builder, builder.conv(wide, 3, (1, taps), padding=(0, 0, left, right)))


def test_five_taps_after_doubling_become_three():
    builder = Builder()
    wide = builder.upsample(builder.input(16, 8), 2)
    compiled = rewritten(builder, builder.conv(wide, 8, (1, 5), padding=(0, 0, 2, 2), clamp=RELU))
    assert operators(compiled) == ["Conv"]
    assert (compiled.macs, compiled.layers[0].macs) == (32 * 8 * 8 * 5, 32 * 8 * 8 * 3)


def test_a_concat_before_a_convolution_is_never_stored():
    builder = Builder()
    joined = builder.concat(builder.input(8, 5), builder.input(8, 3))
    assert operators(rewritten(builder, builder.conv(joined, 4))) == ["Conv"]


@pytest.mark.parametrize(
    ("middle", "clamp", "layers"), [(30, (-np.inf, np.inf), 1), (2, (-np.inf, np.inf), 2), (30, RELU, 2)]
)
def test_linear_pairs_fold_only_when_that_is_right_and_cheaper(middle, clamp, layers):
    builder = Builder()
    hidden = builder.conv(builder.input(4, 16), middle, clamp=clamp)
    assert len(rewritten(builder, builder.conv(hidden, 16)).layers) == layers


def test_sibling_heads_become_one_product_and_free_slices():
    builder = Builder()
    code = builder.input(1, 20)
    assert operators(rewritten(builder, builder.conv(code, 16), builder.conv(code, 16))) == ["Dense"]


def test_a_faint_head_keeps_its_own_scale():
    builder = Builder()
    code = builder.input(1, 20)
    heads = builder.conv(code, 16), builder.conv(code, 16)
    builder.nodes[0].weight *= 1000
    assert operators(builder.compile(*heads)) == ["Dense", "Dense"]


def test_unused_layers_are_dropped_but_still_counted_in_the_model():
    builder = Builder()
    x = builder.input(4, 4)
    builder.conv(builder.conv(x, 4), 4)
    compiled = rewritten(builder, builder.conv(x, 2))
    assert (len(compiled.layers), compiled.macs) == (1, 4 * (16 + 16 + 8))


@pytest.mark.parametrize(("branch_gain", "scales"), [(1, 1), (0.001, 1), (100, 3)])
def test_a_residual_sum_has_one_scale_unless_that_would_coarsen_its_input(branch_gain, scales):
    builder = Builder()
    x = builder.input(8, 16)
    total = builder.add(Add, [x, builder.conv(x, 16)], x.shape)
    builder.nodes[0].weight *= branch_gain
    node = builder.compile(total).graph.nodes[-1]
    assert len({tensor.format.scale for tensor in (*node.inputs, node.output)}) == scales


@pytest.mark.parametrize(("slopes", "layers"), [(None, 1), ((1,), 1), ((6,), 1), ((5, 1), 2)])
def test_a_leak_joins_its_convolution_unless_it_varies_by_position(slopes, layers):
    builder = Builder()
    sums = builder.conv(builder.input(5, 4), 6)
    if slopes:
        factors = Tensor("slopes", slopes, constant=builder.normal(*slopes, spread=2))
        result = builder.add(Prelu, [sums, factors], sums.shape)
    else:
        result = builder.add(Curve, [sums], sums.shape, function="leaky_relu", options={"alpha": 0.2})
    compiled, (signal,) = rewritten(builder, result), builder.signal(8)
    assert len(compiled.layers) == layers
    (steps,) = Interpreter(compiled.graph).run([compiled.inputs[0].format.quantise(signal)])
    (wanted,) = Interpreter(builder.graph(result)).run([signal])
    np.testing.assert_allclose(compiled.outputs[0].real(steps), wanted, atol=0.02 * np.abs(wanted).max())


def test_parts_that_only_a_concat_reads_need_no_conversion():
    builder = Builder()
    x = builder.input(8, 4)
    faint, loud = builder.conv(x, 4), builder.slice(builder.conv(x, 8), 1, 5)
    builder.nodes[1].weight *= 10
    node = builder.compile(builder.concat(faint, loud)).graph.nodes[-1]
    assert node.conversion(node.inputs[0]) is None
