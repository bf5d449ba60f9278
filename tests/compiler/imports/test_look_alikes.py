"""Networks like published ones, from the file to the C, against PyTorch with the state fed back."""

import numpy as np
import pytest
import torch
from look_alikes import CASES, cached_attention, cumulative_norm, exported
from sanitised import check_sanitised
from torch import nn
from torch_exports import Net, export

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_model
from ossicle.compiler.interpreter import Interpreter
from ossicle.device.measure import measure_network
from ossicle.formats.onnx.streaming import agreement_db


@torch.no_grad()
def streamed(case, folder, hops):
    network, path = exported(case, folder / "model.onnx")
    signal, *shapes = case()[1].values()
    frames, states, results = torch.randn(hops, *signal), list(map(torch.zeros, shapes)), []
    for frame in frames:
        result, *states = network(frame, *states)
        results.append(result)
    return import_model(path), frames.numpy(), torch.stack(results).numpy()


def run_quantised(compiled, frames):
    steps = compiled.inputs[0].format.quantise(frames)
    return compiled.outputs[0].real(Interpreter(compiled.graph).run([steps])[0]), steps


@pytest.mark.parametrize("case", CASES)
def test_its_state_is_found_and_it_streams_as_in_pytorch(case, tmp_path):
    graph, frames, expected = streamed(case, tmp_path, 40)
    assert len(graph.inputs) == len(graph.outputs) == 1
    assert agreement_db(expected, Interpreter(graph).run([frames])[0]) > 90
    compiled = compile_network(graph, calibrate(graph, [[frames]]), backend="portable")
    found, steps = run_quantised(compiled, frames)
    assert agreement_db(expected, found) > 30
    check_sanitised(compiled, [steps[:8]], tmp_path, ["-O0"])


def test_attention_gives_the_same_bits_on_the_chip(tmp_path):
    graph, frames, _ = streamed(cached_attention, tmp_path, 8)
    compiled = compile_network(graph, calibrate(graph, [[frames]]))
    assert measure_network(compiled, [compiled.inputs[0].format.quantise(5 * frames)]).bit_exact


@pytest.mark.parametrize("case", [cumulative_norm, cached_attention])
def test_totals_go_on_growing_long_after_the_calibration_ends(case, tmp_path):
    graph, frames, expected = streamed(case, tmp_path, 150)
    compiled = compile_network(graph, calibrate(graph, [[frames[:12]]]), backend="portable")
    assert agreement_db(expected[-30:], run_quantised(compiled, frames)[0][-30:]) > 35


def test_a_setting_is_not_fed_from_the_score_that_stands_in_its_place(tmp_path):
    def forward(net, x, h, limit):
        h = net.gru(x, h)
        return torch.max(h, limit), h, net.score(h)

    network = Net(forward, gru=nn.GRUCell(4, 4), score=nn.Linear(4, 1))
    names = {"input_names": ["x", "a", "limit"], "output_names": ["y", "b", "snr"]}
    graph = import_model(export(network, [(1, 4), (1, 4), (1, 1)], tmp_path / "m.onnx", **names))
    assert graph.feedback == {"a": "b"}
    assert "--state limit=snr" in graph.notes[0]


@pytest.mark.parametrize(
    "finish",
    [lambda p: p.mean(1), lambda p: 2 * p - 1, lambda p: p[:, :1] * p[:, 1:], lambda p: (p > 0.5).float()],
)
def test_a_detector_calibrated_without_its_word_still_fires(finish, tmp_path):
    network = Net(lambda net, x: finish(torch.sigmoid(x - 4)))
    graph = import_model(export(network, [(1, 2)], tmp_path / "m.onnx"))
    quiet, word = np.float32([[[-2, -1]], [[-1, -2]]]), np.float32([[[7.5, 7]]])
    compiled = compile_network(graph, calibrate(graph, [[quiet]]), backend="portable")
    assert run_quantised(compiled, word)[0].ravel() == pytest.approx(
        network(torch.tensor(word[0])).ravel(), abs=0.01
    )
