"""Models that pass their state in and out, written in many ways, against PyTorch with the state fed back."""

import numpy as np
import pytest
import torch
from sanitised import check_sanitised
from streaming_cases import CASES, almost_a_gru, mamba_block
from torch import nn
from torch_exports import Net, export

from ossicle.cli.main import main
from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_model
from ossicle.compiler.interpreter import Interpreter
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import InputError

HOPS = 60


@torch.no_grad()
def streamed(network, shapes):
    frames, states, results = torch.randn(HOPS, *shapes[0]), list(map(torch.zeros, shapes[1:])), []
    for frame in frames:
        result, *states = network(frame, *states)
        results.append(result)
    return frames.numpy(), torch.stack(results).numpy()


def assert_streams(graph, network, shapes, **options):
    frames, expected = streamed(network, shapes)
    (floats,) = Interpreter(graph).run([frames])
    assert floats.shape == expected.shape
    assert agreement_db(expected, floats) > 100
    compiled = compile_network(graph, calibrate(graph, [[frames]]), **{"backend": "portable"} | options)
    steps = compiled.inputs[0].format.quantise(frames)
    actual = compiled.outputs[0].format.dequantise(Interpreter(compiled.graph).run([steps])[0])
    assert agreement_db(expected, actual) > (35 if options.get("activation_bits", 16) == 16 else 22)
    return compiled, [steps[:6]]


@pytest.mark.parametrize("case", CASES)
def test_state_is_found_without_names_and_patterns_become_fused_layers(case, tmp_path):
    torch.manual_seed(0)
    network, shapes, kinds = case()
    names = {"input_names": list("pqrs"[: len(shapes)]), "output_names": list("wxyz"[: len(shapes)])}
    graph = import_model(export(network, shapes, tmp_path / "model.onnx", **names))
    assert graph.feedback == dict(zip(names["input_names"][1:], names["output_names"][1:], strict=True))
    assert [tensor.name for tensor in (*graph.inputs, *graph.outputs)] == ["p", "w"]
    compiled, inputs = assert_streams(graph, network, shapes)
    if kinds:
        assert " ".join(layer.operator for layer in compiled.layers) == kinds
    else:
        check_sanitised(compiled, inputs, tmp_path)


@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize(
    ("names", "state"), [(("h_in", "h_out"), None), (("state", "stateN"), None), (("a", "b"), {"a": "b"})]
)
def test_a_loop_of_no_known_kind_is_kept_when_it_is_named(names, state, bits, tmp_path):
    torch.manual_seed(0)
    network, shapes, _ = almost_a_gru()
    path = export(
        network, shapes, tmp_path / "m.onnx", input_names=["x", names[0]], output_names=["y", names[1]]
    )
    compiled, _ = assert_streams(import_model(path, state), network, shapes, activation_bits=bits)
    assert "Gru" not in [layer.operator for layer in compiled.layers]
    assert len(import_model(path, {}).inputs) == 2


def test_outputs_in_another_order_are_paired_by_what_they_compute(tmp_path):
    network = Net(lambda net, h, x, c: net.lstm(x, (h, c))[::-1], lstm=nn.LSTMCell(3, 6))
    names = {"input_names": ["p", "q", "r"], "output_names": ["y", "z"]}
    graph = import_model(export(network, [(1, 6), (1, 3), (1, 6)], tmp_path / "m.onnx", **names))
    assert graph.feedback == {"p": "z", "r": "y"}
    assert [tensor.name for tensor in (*graph.inputs, *graph.outputs)] == ["q", "y"]


def gated_fusion(net, mic, body):
    gate = torch.sigmoid(net.join(torch.cat([mic, body], 1)))
    return gate, gate * mic + (1 - gate) * body


def residual_streams(net, mic, body):
    body = body + net.join(torch.cat([mic, body], 1))
    return mic + net.own(body), body


def two_stages(net, mic, body):
    first = torch.tanh(net.own(mic))
    return net.join(torch.cat([body, first], 1)), first


@pytest.mark.parametrize(
    "forward", [gated_fusion, two_stages, residual_streams, lambda net, mic, body: (mic * body, body + mic)]
)
@pytest.mark.parametrize(
    "names", ["mic_in body_in mic_out body_out", "mic body enhanced body_out", "p q y z"]
)
def test_a_second_signal_is_not_taken_for_state(forward, names, tmp_path):
    network = Net(forward, join=nn.Linear(16, 8), own=nn.Linear(8, 8))
    names = {"input_names": names.split()[:2], "output_names": names.split()[2:]}
    assert import_model(export(network, [(1, 8)] * 2, tmp_path / "m.onnx", **names)).feedback == {}


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"hiden": "next"}, "no input 'hiden'; did you mean hidden"),
        ({"hidden": "z"}, "no output 'z'"),
        ({"x": "next"}, r"\[1, 5\], cannot be the next value of the input 'x'"),
    ],
)
def test_wrong_pairs_are_refused(state, cause, tmp_path):
    network, shapes, _ = almost_a_gru()
    path = export(
        network, shapes, tmp_path / "m.onnx", input_names=["x", "hidden"], output_names=["y", "next"]
    )
    with pytest.raises(InputError, match=cause):
        import_model(path, state)


def test_a_state_with_a_large_part_leaves_the_small_part_its_precision(tmp_path):
    def forward(net, x, state):
        small, large = 0.9 * state[:, :4] + x, 0.9 * state[:, 4:] + 3000 * x.abs()
        return small + 1e-5 * large, torch.cat([small, large], 1)

    network, shapes = Net(forward), [(1, 4), (1, 8)]
    path = export(network, shapes, tmp_path / "m.onnx", input_names=["x", "a"], output_names=["y", "b"])
    assert_streams(import_model(path, {"a": "b"}), network, shapes)


def test_a_detector_whose_scores_are_near_zero_is_not_refused(tmp_path):
    torch.manual_seed(0)
    network = Net(lambda net, x: torch.sigmoid(net.score(x) - 14), score=nn.Linear(8, 1))
    path, samples = export(network, [(1, 8)], tmp_path / "m.onnx"), tmp_path / "samples.npy"
    np.save(samples, torch.randn(40, 8).numpy())
    assert main(["export", str(path), "--calibration", str(samples), "--out", str(tmp_path / "out")]) == 0


def test_a_selective_scan_can_run_in_float32(tmp_path):
    torch.manual_seed(0)
    network, shapes, _ = mamba_block()
    graph = import_model(export(network, shapes, tmp_path / "m.onnx"))
    compiled, inputs = assert_streams(graph, network, shapes, precise=[node.name for node in graph.nodes])
    assert "FloatSelectiveScan" in [layer.operator for layer in compiled.layers]
    check_sanitised(compiled, inputs, tmp_path, ["-ffast-math"])
