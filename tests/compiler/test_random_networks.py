"""Random graphs give the same bits in the interpreter, in sanitised host C and on the emulated chip."""

import pytest
from random_graphs import RandomBuilder, StreamingBuilder
from sanitised import check_sanitised

from ossicle.device.measure import measure_network


def random_network(seed, backend):
    builder = RandomBuilder(seed, steps=12, image=True) if seed % 3 == 2 else StreamingBuilder(seed, steps=20)
    compiled = builder.compile(*builder.outputs, backend=backend, activation_bits=8 if seed % 2 else 16)
    return compiled, builder.integer_signal(compiled, 6)


@pytest.mark.parametrize("backend", ["portable", "tuned"])
@pytest.mark.parametrize("seed", range(6))
def test_sanitised_host_c_matches_the_interpreter(seed, backend, tmp_path):
    check_sanitised(*random_network(seed, backend), tmp_path)


@pytest.mark.parametrize("backend", ["tuned", "cmsis-nn"])
@pytest.mark.parametrize("seed", range(6, 10))
def test_the_emulated_chip_matches_the_interpreter(seed, backend):
    assert measure_network(*random_network(seed, backend)).bit_exact
