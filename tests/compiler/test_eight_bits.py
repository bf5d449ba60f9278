"""Eight-bit activations take less RAM than sixteen, and little more time."""

import numpy as np
import pytest
from random_graphs import RELU, Builder

from ossicle.compiler.driver import compile_network
from ossicle.compiler.operators.elementwise import Add
from ossicle.compiler.quantisation_error import signal_to_error_by_layer
from ossicle.compiler.target import Target, load_core
from ossicle.device.measure import measure_network
from ossicle.workflows.loading import ModelSpec, open_model


def cost(compiled, signal):
    inputs = [tensor.format.quantise(x[-3:]) for tensor, x in zip(compiled.inputs, signal, strict=True)]
    measurement = measure_network(compiled, inputs)
    assert measurement.bit_exact
    memory = measurement.firmware.memory
    return sum(memory.values()) - memory["flash"], measurement.total.cycles


def output_decibels(compiled, signal):
    return list(signal_to_error_by_layer(compiled, [signal]).values())[-1]


@pytest.mark.parametrize("name", ["launet-v2", "duet", "phoncon-lstm", "phoncon-mamba"])
def test_shipped_families(name):
    model = open_model(ModelSpec(name))
    signal = [values[:100] for values in model.samples]
    wide, narrow = (compile_network(model.graph, model.ranges, activation_bits=bits) for bits in (16, 8))
    (wide_ram, wide_cycles), (ram, cycles) = cost(wide, signal), cost(narrow, signal)
    assert ram < 0.97 * wide_ram
    assert cycles < 1.08 * wide_cycles
    assert output_decibels(narrow, signal) > 28


def test_the_target_and_the_aim_change_no_types():
    model = open_model(ModelSpec("launet-v2"))
    usual, other = (
        compile_network(model.graph, model.ranges, activation_bits=8, **options).graph
        for options in ({}, {"target": Target.bare(load_core("cortex-m55")), "optimise": "size"})
    )
    assert [node.output.format for node in usual.nodes] == [node.output.format for node in other.nodes]


def test_an_image_network_halves_its_largest_tensors():
    builder = Builder()
    same = {"size": (3, 3), "padding": (1, 1, 1, 1)}
    x = builder.conv(builder.input(32, 32, 1), 16, clamp=RELU, **same)
    branch = builder.conv(builder.conv(x, 16, clamp=RELU, **same), 16, **same)
    output = builder.conv(builder.add(Add, [x, branch], x.shape, clamp=RELU), 4, (4, 4), stride=(4, 4))
    wide, narrow = (builder.compile(output, backend="tuned", activation_bits=bits) for bits in (16, 8))
    assert narrow.plan.arena_bytes < 0.55 * wide.plan.arena_bytes
    assert output_decibels(narrow, builder.signal(4, spread=0.8)) > 25


def test_the_inputs_of_one_convolution_keep_one_type():
    builder = Builder()
    source = builder.input(256, 4)
    output = builder.conv(builder.concat(builder.conv(source, 32), source), 2)
    compiled = builder.compile(output, backend="tuned", activation_bits=8)
    assert {tensor.dtype for tensor in compiled.graph.nodes[-1].inputs} == {np.dtype(np.int16)}
