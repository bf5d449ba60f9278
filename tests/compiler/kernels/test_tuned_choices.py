"""What `optimise` and the target change, and what the routines say of themselves."""

import re

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from random_layers import INT8, assert_exact, layer, random_inputs, random_layer, side_by_side

from ossicle.compiler.optimise import Optimise
from ossicle.compiler.target import Target, load_core
from ossicle.device.measure import measure_network
from ossicle.support.errors import InputError


def test_speed_and_size_trade_cycles_for_flash_and_keep_the_bits():
    rng = np.random.default_rng(0)
    nodes = [
        layer(rng, (1, 60), [24], 24, (1, 3)),
        layer(rng, (1, 32), [38], 19),
        layer(rng, (1, 1), [90], 40),
    ]
    cycles, flash = [], []
    for optimise in (Optimise.SPEED, Optimise.BALANCED, Optimise.SIZE):
        compiled = side_by_side(nodes, optimise=optimise)
        measurement = measure_network(compiled, random_inputs(rng, compiled))
        assert measurement.bit_exact
        cycles.append(measurement.total.cycles)
        flash.append(measurement.firmware.memory["flash"])
    assert cycles[0] < cycles[1] < cycles[2]
    assert flash[0] > flash[1] > flash[2]
    assert side_by_side(nodes).files == side_by_side(nodes, optimise="balanced").files


def test_an_unknown_aim_is_refused():
    with pytest.raises(InputError, match="speed, balanced, size"):
        side_by_side([random_layer(np.random.default_rng(0))], optimise="fast")


@pytest.mark.parametrize("core", ["cortex-m7", "cortex-m4f"])
@pytest.mark.parametrize("optimise", ["speed", "size"])
def test_every_tuning_is_exact(core, optimise):
    rng = np.random.default_rng([len(core), len(optimise)])
    nodes = [random_layer(rng) for _ in range(16)]
    compiled = side_by_side(nodes, target=Target.bare(load_core(core)), optimise=optimise)
    assert measure_network(compiled, random_inputs(rng, compiled)).bit_exact


def test_raised_weights_are_exact_at_the_extremes(tmp_path):
    rng = np.random.default_rng(0)
    nodes = [layer(rng, (1, 1), [depth], 61) for depth in (96, 127, 31, 300)]
    nodes += [layer(rng, (1, positions), [150], 120) for positions in (2, 3, 4)]
    nodes.append(layer(rng, (1, 1), [1200], 64, **INT8))
    nodes[0].weight[:], nodes[1].weight[:] = -128, rng.choice([-128, 127], (61, 1, 1, 1))
    assert all("_raised" in kernel.functions[0].name for kernel in side_by_side(nodes).kernels)
    assert_exact(rng, nodes, tmp_path)


@pytest.mark.parametrize(
    ("core", "figure", "limits"),
    [
        ("cortex-m4f", "cycles", (1.2, 1.4, 3.6)),
        ("cortex-m33", "cycles", (1.05, 1.25, 3.5)),
        ("cortex-m55", "instructions", (0.17, 0.32, 1.4)),
    ],
)
def test_what_a_product_costs_on_the_other_cores(core, figure, limits):
    rng, target, same = np.random.default_rng(0), Target.bare(load_core(core)), (1, 1, 1, 1)
    nodes = [
        layer(rng, (12, 12), [24], 24, (3, 3), padding=same, **INT8),
        layer(rng, (1, 1), [200], 400),
        layer(rng, (12, 12), [32], 32, (3, 3), padding=same, depthwise=True, **INT8),
    ]
    compiled = side_by_side(nodes, target=target)
    costs = measure_network(compiled, random_inputs(rng, compiled), board=target).hops[-1].layers
    for node, cost, limit in zip(nodes, costs, limits, strict=True):
        assert getattr(cost, figure) / node.macs <= limit, node.weight.shape


def test_helium_takes_a_depthwise_layer_with_an_odd_number_of_int8_channels():
    rng, target = np.random.default_rng(0), Target.bare(load_core("cortex-m55"))
    compiled = side_by_side([layer(rng, (9, 9), [37], 37, (5, 5), depthwise=True, **INT8)], target=target)
    measured = measure_network(compiled, random_inputs(rng, compiled), board=target)
    assert measured.bit_exact and measured.total.instructions < 1.3 * compiled.macs


def test_routines_have_readable_names_and_the_size_that_they_state():
    rng = np.random.default_rng(1)
    compiled = side_by_side([random_layer(rng) for _ in range(16)])
    with measure_network(compiled, random_inputs(rng, compiled)).firmware.elf.open("rb") as file:
        sizes = {
            each.name: each["st_size"] for each in ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        }
    for function in (function for kernel in compiled.kernels for function in kernel.functions):
        assert re.fullmatch(r"(matrix_\dx\d_depth\d+_[a-z]+|depthwise_\dx\d+_taps\d+)(_v\d+)?", function.name)
        # Each of a routine's two branches may be a short one.
        assert 0 <= function.code_bytes - sizes[function.name] <= 4
