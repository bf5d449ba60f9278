import numpy as np
import pytest

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.shape import Reshape
from ossicle.compiler.tensor import Tensor
from ossicle.device.measure import measure_network

RANDOM = np.random.default_rng(0)
SIGNAL = RANDOM.standard_normal((3, 40, 8)).astype(np.float32)
WEIGHT = RANDOM.standard_normal((6, 1, 1, 8)).astype(np.float32)


def compiled_with(operator, shape, **attributes):
    source, result = Tensor("source", (40, 8)), Tensor("result", shape)
    graph = Graph([source], [result], [operator(name="result", inputs=[source], output=result, **attributes)])
    compiled = compile_network(graph, calibrate(graph, [[SIGNAL]]), backend="portable")
    return compiled, [compiled.inputs[0].format.quantise(SIGNAL)]


@pytest.fixture
def pointwise():
    return compiled_with(Conv, (40, 6), weight=WEIGHT, bias=np.zeros(6, np.float32))


def test_measures_a_compiled_network(pointwise):
    compiled, inputs = pointwise
    measured = measure_network(compiled, inputs)
    assert measured.bit_exact
    result = compiled.outputs[0].format.dequantise(measured.outputs[0])
    np.testing.assert_allclose(result, SIGNAL @ WEIGHT[:, 0, 0].T, atol=0.1)
    assert compiled.macs / 2 < measured.layers["result"].instructions <= measured.total.instructions
    assert measured.firmware.elf.is_file()


def test_notices_a_wrong_output(pointwise):
    compiled, inputs = pointwise
    compiled.files["model_network.c"] = compiled.files["model_network.c"].replace(
        "OSSICLE_LAYER_DONE(0);", "*(char *)model_network_output(net, 0) ^= 1;"
    )
    assert not measure_network(compiled, inputs).bit_exact


def test_a_network_with_no_code():
    measured = measure_network(*compiled_with(Reshape, (8, 40)))
    assert measured.bit_exact
    assert measured.layers == {}
