"""The fused operators' C and assembly against the integer interpreter, bit for bit."""

import numpy as np
import pytest
from fused_layers import (
    compile_on,
    noise_for,
    one_of_each,
    operator,
    quantised,
    recurrent,
    scan,
    side_by_side,
)
from sanitised import check_sanitised

from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.operators.recurrent import Gru, Lstm
from ossicle.compiler.target import Target, load_core
from ossicle.device.measure import measure_network


def hostile_inputs(rng, compiled, ordinary):
    """Ordinary hops, then hops anywhere in range, at mixed extremes, all lowest, all highest and silent."""

    def extremes(tensor):
        low, high, shape = tensor.format.low, tensor.format.high, tensor.shape
        fixed = [np.full(shape, value) for value in (low, high, 0)]
        return np.stack([rng.integers(low, high + 1, shape), rng.choice([low, high], shape), *fixed])

    pairs = zip(compiled.inputs, quantised(compiled, ordinary), strict=True)
    return [np.concatenate([usual, extremes(tensor).astype(tensor.dtype)]) for tensor, usual in pairs]


def compile_at_levels(rng, nodes, decades, **options):
    """Each input is calibrated at its own level, so that the kernels' shifts vary."""
    graph = side_by_side(*nodes)
    ordinary = [values * np.float32(10 ** rng.uniform(*decades)) for values in noise_for(rng, graph, 4)]
    compiled = compile_on(graph, ordinary, **options)
    return compiled, hostile_inputs(rng, compiled, ordinary)


def assert_exact_on_chip(compiled, inputs, target=None):
    expected = Interpreter(compiled.graph).run(inputs)
    for tensor, *outputs in zip(
        compiled.outputs, measure_network(compiled, inputs, board=target).outputs, expected, strict=True
    ):
        np.testing.assert_array_equal(*outputs, tensor.name)


@pytest.mark.parametrize(
    ("backend", "bits", "decades"),
    [("tuned", 16, (0, 0)), ("tuned", 16, (-6, 2)), ("tuned", 8, (1, 2)), ("cmsis-nn", 16, (-1, 1))],
)
def test_random_layers_are_exact(backend, bits, decades, tmp_path):
    rng = np.random.default_rng([bits, decades[1]])
    compiled, inputs = compile_at_levels(
        rng, one_of_each(rng), decades, backend=backend, activation_bits=bits
    )
    assert_exact_on_chip(compiled, inputs)
    check_sanitised(compiled if decades == (0, 0) else compiled.portable(), inputs, tmp_path)


@pytest.mark.parametrize("decades", [(0, 0), (-6, 2), (1, 2)])
def test_random_layers_are_exact_with_helium(decades):
    rng, target = np.random.default_rng(decades[0] + 6), Target.bare(load_core("cortex-m55"))
    nodes = [
        *one_of_each(rng),
        recurrent(rng, Gru, 37, 6, 50),
        recurrent(rng, Lstm, 7, 4, 5, cell_limit=0.5),
        recurrent(rng, Gru, 2, 70, 131),
        recurrent(rng, Lstm, 1, 5, 345),
        scan(rng, 3, 64),
    ]
    compiled, inputs = compile_at_levels(rng, nodes, decades, target=target)
    assert compiled.files["model_network.c"].count("dlstp") >= 5
    assert_exact_on_chip(compiled, inputs, target)


def test_large_layers_and_ragged_tiles_are_exact(tmp_path):
    rng = np.random.default_rng(0)
    nodes = [
        recurrent(rng, Lstm, 1, 5, 345),
        recurrent(rng, Gru, 37, 6, 50),
        recurrent(rng, Lstm, 7, 4, 5, cell_limit=0.5),
        recurrent(rng, Gru, 45, 3, 49, axis="positions"),
        recurrent(rng, Gru, 2, 700, 3),
        scan(rng, 3, 64),
        scan(rng, 2, 65),
        operator(rng, Add, [(33, 77)] * 2, (33, 77)),
    ]
    compiled, inputs = compile_at_levels(rng, nodes, (0, 0))
    assert_exact_on_chip(compiled, inputs)
    check_sanitised(compiled.portable(), inputs, tmp_path)
