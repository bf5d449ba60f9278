"""Models that leave sizes open keep their meaning, or are refused."""

import numpy as np
import onnx
import pytest
import torch
from sanitised import check_sanitised
from torch import nn
from torch.nn import functional
from torch_exports import Net, export

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_onnx
from ossicle.compiler.interpreter import Interpreter
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import InputError

LAYERS = {
    "plain": lambda: nn.Conv1d(4, 4, 3),
    "dilated": lambda: nn.Conv1d(4, 4, 3, dilation=20),
    "padded": lambda: nn.Conv1d(4, 4, 3, padding=2),
    "centred": lambda: nn.Conv1d(4, 4, 3, padding=1),
    "image": lambda: nn.Conv2d(1, 1, (2, 3)),
    "banded": lambda: nn.Conv2d(1, 1, (2, 3), padding=(0, 1), dilation=(3, 1)),
    "spread": lambda: nn.ConvTranspose2d(1, 1, (3, 1)),
    "gru": lambda: nn.GRU(4, 4, 2, batch_first=True),
    "lstm": lambda: nn.LSTM(4, 4, batch_first=True),
    "both": lambda: nn.GRU(4, 2, batch_first=True, bidirectional=True),
    "dense": lambda: nn.Linear(4, 4),
}
CAUSAL = {
    "frame by frame": lambda net, x: net.dense(x),
    "padded before": lambda net, x: net.gru(net.plain(functional.pad(x.mT, (2, 0))).mT)[0],
    "long memory": lambda net, x: net.dilated(functional.pad(x.mT, (40, 0))).mT,
    "chomped": lambda net, x: net.lstm(net.padded(x.mT)[..., :-2].mT)[0],
    "banded": lambda net, x: net.banded(functional.pad(x[:, None], (0, 0, 3, 0)))[:, 0],
    "over frequency too": lambda net, x: net.image(functional.pad(x[:, None], (1, 1, 1, 0)))[:, 0],
    "transposed and chomped": lambda net, x: net.spread(x[:, None])[:, 0, :-2],
    "after zeros": lambda net, x: net.plain(torch.cat([torch.zeros(1, 2, 4), x], 1).mT).mT,
    "running mean": lambda net, x: x - x.cumsum(1) / torch.ones_like(x).cumsum(1),
}
NOT_CAUSAL = {
    "centred": lambda net, x: net.centred(x.mT).mT,
    "bidirectional": lambda net, x: net.both(x)[0],
    "normalised over time": lambda net, x: net.gru(x - x.mean(1, keepdim=True))[0],
    "saturated by noise": lambda net, x: torch.sigmoid(net.both(x)[0] + 30),
    "pooled over time": lambda net, x: net.dense(x).mean(1),
    "too short at one": lambda net, x: net.plain(x.mT).mT,
}


def whole_clip_model(forward, folder):
    torch.manual_seed(0)
    network = Net(lambda net, x: forward(net, x), **{name: make() for name, make in LAYERS.items()})
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "time"}}}
    return network, export(network, [(1, 9, 4)], folder / "model.onnx", **options)


@pytest.fixture(autouse=True)
def exportable_transpose(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "mT", property(lambda x: x.transpose(1, 2)))


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_model_streams_as_it_runs_on_a_whole_clip(name, tmp_path):
    network, path = whole_clip_model(CAUSAL[name], tmp_path)
    graph, clip = import_onnx(path), torch.randn(1, 60, 4)
    expected, frames = network(clip).detach().numpy().ravel(), [clip[0].numpy()]
    assert [tensor.name for tensor in graph.inputs] == ["x"]
    assert agreement_db(expected, Interpreter(graph).run(frames)[0].ravel()) > 100
    compiled = compile_network(
        graph, calibrate(graph, [frames]), backend="portable", precise=[node.name for node in graph.nodes]
    )
    (steps,) = Interpreter(compiled.graph).run([compiled.inputs[0].format.quantise(frames[0])])
    assert agreement_db(expected, compiled.outputs[0].real(steps).ravel()) > 66


@pytest.mark.parametrize("name", NOT_CAUSAL)
def test_any_other_is_refused_until_it_is_given_a_shape(name, tmp_path):
    network, path = whole_clip_model(NOT_CAUSAL[name], tmp_path)
    with pytest.raises(InputError, match="--shape x=N,N,4"):
        import_onnx(path)
    clip = torch.randn(1, 7, 4)
    (found,) = Interpreter(import_onnx(path, shapes={"x": (1, 7, 4)})).run([clip.numpy()[None]])
    assert agreement_db(network(clip).detach().numpy(), found[0]) > 100


@pytest.fixture
def switched(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    switched (float[N, M] x, int64 rate) => (float[N, M] y) {
        wide = Constant<value = int64 {16000}>()
        is_wide = Equal(rate, wide)
        y = If(is_wide) <then_branch = a () => (float[N, M] p) { p = Neg(x) },
                         else_branch = b () => (float[N, M] q) { q = Abs(x) }>
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "switched.onnx")
    return tmp_path / "switched.onnx"


@pytest.mark.parametrize(("rate", "expected"), [(16000, [-1, 2]), (8000, [1, 2])])
def test_a_constant_input_picks_its_branch(rate, expected, switched):
    graph = import_onnx(switched, shapes={"x": (1, 2)}, constants={"rate": rate})
    assert Interpreter(graph).run([np.float32([[1, -2]])])[0].ravel().tolist() == expected


def test_a_computed_condition_picks_its_branch_on_each_call(switched):
    graph = import_onnx(switched, shapes={"x": (1, 2)})
    (found,) = Interpreter(graph).run([np.float32([[1, -2]] * 2), np.float32([16000, 8000])])
    assert found.ravel().tolist() == [-1, 2, 1, 2]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"constants": {"rat": 1}}, "has no input 'rat'.*rate"),
        ({"constants": {"rate": 0.5}}, "int64, which cannot hold 0.5"),
        ({"shapes": {"x": (4,)}}, "has the shape N,N"),
        ({"shapes": {"x": (0, 4)}}, "is empty"),
    ],
)
def test_a_setting_that_does_not_fit_names_its_cause(settings, cause, switched):
    with pytest.raises(InputError, match=cause):
        import_onnx(switched, **settings)


@pytest.mark.parametrize(("name", "bits"), [("long memory", 16), ("banded", 8)])
def test_a_cache_becomes_a_ring(name, bits, tmp_path):
    network, path = whole_clip_model(CAUSAL[name], tmp_path)
    graph, clip = import_onnx(path), torch.randn(1, 90, 4)
    compiled = compile_network(
        graph, calibrate(graph, [[clip[0].numpy()]]), backend="portable", activation_bits=bits
    )
    assert [layer.operator for layer in compiled.layers if layer.operator in ("Delay", "ReadState")] == [
        "Delay"
    ]
    inputs = [compiled.inputs[0].format.quantise(clip[0].numpy())]
    found = compiled.outputs[0].real(Interpreter(compiled.graph).run(inputs)[0])
    assert agreement_db(network(clip).detach().numpy().ravel(), found.ravel()) > 30
    check_sanitised(compiled, inputs, tmp_path)
