"""What ONNX's own node tests leave out, against onnxruntime."""

import numpy as np
import onnx
import pytest

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_onnx
from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference
from ossicle.compiler.interpreter import Interpreter
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import InputError

RECURRENT = {"w": (2, 8, 3), "r": (2, 8, 2), "b": (2, 16), "p": (2, 6), "lengths": np.int32([4, 2])}
BOTH = 'hidden_size = 2, direction = "bidirectional"'
CASES = {
    "peepholes and a clip": ("4,2,3", f"y = LSTM<{BOTH}, clip = 0.7>(x, w, r, b, , , , p)", RECURRENT),
    "coupled gates": ("4,2,3", f"y = LSTM<{BOTH}, input_forget = 1>(x, w, r, b)", RECURRENT),
    "sequences that end early": (
        "4,2,3",
        f"a, h = LSTM<{BOTH}>(x, w, r, b, lengths)\n y = Add(a, h)",
        RECURRENT,
    ),
    "a batch from zero": ("70,2,3", f"a, h = LSTM<{BOTH}>(x, w, r, b)\n y = Add(a, h)", RECURRENT),
    "other activations": (
        "4,1,3",
        'y = GRU<hidden_size = 2, activations = ["HardSigmoid", "Relu"], '
        "activation_alpha = [0.2], activation_beta = [0.5]>(x, w, r)",
        {"w": (1, 6, 3), "r": (1, 6, 2)},
    ),
    "a batch of images": (
        "2,4,5,6",
        "y = Conv<group = 2, pads = [1,0,0,2], strides = [2,1]>(x, w, b)",
        {"w": (6, 2, 2, 3), "b": (6,)},
    ),
    "grouped in three dimensions": (
        "1,4,3,2,3",
        "y = ConvTranspose<group = 2, strides = [2,1,2], dilations = [1,2,1]>(x, w)",
        {"w": (4, 3, 2, 2, 2)},
    ),
    "computed filters": ("4,4,5", "y = Conv<pads = [2,2]>(x, x)", {}),
    "a long transform": ("2,60,1", "y = DFT<onesided = 1>(x)", {}),
    "a prime transform": ("1,22,2", "y = DFT<inverse = 1>(x)", {}),
    "three operands": ("2,3,4", 'y = Einsum<equation = "bij,jk,blk->li">(x, w, x)', {"w": (4, 4)}),
    "batched weights": ("2,1,3,4", "y = MatMul(x, w)", {"w": (3, 4, 2)}),
    "a sequence": (
        "3,4",
        "s = SplitToSequence<keepdims = 0>(x)\n t = SequenceErase(s)\n"
        "y = ConcatFromSequence<axis = 1, new_axis = 1>(t)",
        {},
    ),
    "an embedding": ("3,5", "i = ArgMax<axis = 1>(x)\n y = Gather(w, i)", {"w": (5, 2)}),
    "many classes": ("1,5000", "a = LogSoftmax(x)\n y = Softmax(a)", {}),
    "a loop": (
        "2,3",
        """last, y = Loop(n, , x) <body = step (int64 i, bool on, float[2,3] a)
            => (bool more, float[2,3] c, float[2,3] d) {
            more = Identity(on)\n f = Cast<to = 1>(i)\n b = Add(a, f)\n c = Sin(b)\n d = Mul(c, x) }>""",
        {"n": np.int64(3)},
    ),
}


def saved(folder, shape, body, weights, opset=20):
    header = f'<ir_version: 9, opset_import: ["" : {opset}]> net (float[{shape}] x) => (float[] y)'
    model, random = onnx.parser.parse_model(f"{header} {{ {body} }}"), np.random.default_rng(0)
    for name, given in weights.items():
        values = random.standard_normal(given, np.float32) if isinstance(given, tuple) else given
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    onnx.save(model, folder / "net.onnx")
    return model, folder / "net.onnx"


@pytest.mark.parametrize("name", CASES)
def test_it_means_what_it_does_in_onnxruntime(name, tmp_path):
    model, path = saved(tmp_path, *CASES[name])
    graph = import_onnx(path)
    frames = np.random.default_rng(1).standard_normal((3, *graph.inputs[0].shape), np.float32)
    expected, (found,) = OnnxReference(model).stream({"x": frames}, {})["y"], Interpreter(graph).run([frames])
    assert found.shape == expected.shape
    assert agreement_db(expected, found) > 90
    compiled = compile_network(graph, calibrate(graph, [[frames]]), backend="portable")
    (steps,) = Interpreter(compiled.graph).run([compiled.inputs[0].format.quantise(frames)])
    assert agreement_db(expected, compiled.outputs[0].real(steps)) > 30


def test_an_opset_too_new_for_onnxruntime_still_has_a_reference(tmp_path):
    model, path = saved(tmp_path, "N,4", "y = Neg(x)", {}, onnx.defs.onnx_opset_version())
    assert import_onnx(path).inputs[0].shape == (1, 4)
    assert OnnxReference(model).call({"x": np.ones((1, 4))})["y"].tolist() == [[-1] * 4]


def test_an_endless_loop_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ossicle.compiler.importers.standard_onnx.translation.MAX_NODES", 200)
    shape, body, _ = CASES["a loop"]
    with pytest.raises(InputError, match="more than the limit"):
        import_onnx(saved(tmp_path, shape, body, {"n": np.int64(2**62)})[1])


def test_nodes_may_be_in_any_order_and_in_float16(tmp_path):
    body = "y = Cast<to = 1>(b)\n b = MatMul(a, w)\n a = Cast<to = 10>(x)"
    graph = import_onnx(saved(tmp_path, "1,2", body, {"w": np.float16([[1, 2], [3, 4]])})[1])
    assert Interpreter(graph).run([np.float32([[[1, -1]]])])[0].ravel().tolist() == [-2, -2]
