"""A float file reaches its accuracy, or the command fails."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from ossicle.cli.main import main
from ossicle.compiler.importers import import_model
from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference
from ossicle.compiler.interpreter import Interpreter
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import CheckError
from ossicle.workflows.accuracy import check_accuracy
from ossicle.workflows.build import Build
from ossicle.workflows.loading import open_model
from ossicle.workflows.spec import ModelSpec


def saved(folder, body, samples, **weights):
    header = '<ir_version: 8, opset_import: ["" : 17]> net (float[1, 16] x) => (float[1, 16] y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.float32(v), name) for name, v in weights.items()
    )
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    onnx.save(model, folder / "net.onnx")
    np.save(folder / "samples.npy", samples)
    return folder / "net.onnx", folder / "samples.npy"


@pytest.fixture
def lopsided(tmp_path):
    """One huge weight, on an input that is always zero, leaves the others of its layer two bits."""
    random = np.random.default_rng(0)
    first, second, samples = (
        random.normal(size=(16, 16)),
        random.normal(size=(16, 16)),
        random.normal(size=(80, 16)),
    )
    first[0], samples[:, 0] = 100, 0
    return saved(
        tmp_path,
        "a = MatMul(x, first)\n b = Relu(a)\n y = MatMul(b, second)",
        samples,
        first=first,
        second=second,
    )


def test_only_the_layer_that_loses_accuracy_is_raised(lopsided):
    plain = Build(open_model(ModelSpec(*lopsided, min_accuracy_db=0)))
    assert check_accuracy(plain).worst_db < 20
    assert not plain.precise
    build = Build(open_model(ModelSpec(*lopsided)))
    assert check_accuracy(build).worst_db > 30
    assert build.precise == ["make_a (16-bit weights)"]


def test_a_floor_out_of_reach_names_where_accuracy_is_lost(lopsided):
    with pytest.raises(CheckError, match=r"--min-accuracy is 90 dB: most is lost in the 16-bit (in|out)put"):
        Build(open_model(ModelSpec(*lopsided, min_accuracy_db=90))).library()


def test_a_detector_that_never_fires_passes(tmp_path):
    samples = np.random.default_rng(0).normal(size=(40, 16))
    files = saved(tmp_path, "a = Sub(x, far)\n y = Sigmoid(a)", samples, far=12)
    build = Build(open_model(ModelSpec(*files)))
    assert check_accuracy(build).worst_db > 50
    assert not build.precise


def test_the_last_samples_set_no_range_unless_they_would_clip(tmp_path):
    def peak(last):
        files = saved(tmp_path, "y = Neg(x)", np.vstack([np.ones((7, 16)), np.full(16, last)]))
        return open_model(ModelSpec(*files)).ranges.tensors["x"].peak

    assert (peak(1.5), peak(9)) == (1, 9)


def test_the_report_holds_the_accuracy_and_budget_gates_on_it(lopsided, tmp_path, capsys):
    model, samples = map(str, lopsided)
    assert main(["bench", model, "--calibration", samples, "--out", str(tmp_path / "out"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["bit_exact"]
    assert "#define MODEL_NETWORK_OUTPUT_Y_INDEX 0" in (tmp_path / "out/network/model_network.h").read_text()
    assert report["min_accuracy_db"] == 30 < report["accuracy_db"] < 60
    assert main(["budget", str(tmp_path / "out/report.json")]) == 0
    assert main(["budget", str(tmp_path / "out/report.json"), "--min-accuracy", "60"]) == 1
    assert "accuracy_db is" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["gtcrn", "gtcrn_simple", "silero_vad"])
def test_published_models_stream_as_onnxruntime_does(name, shared):
    path = shared / "imports/public" / f"{name}.onnx"
    graph = import_model(path, None, *[{"input": (1, 576)}, {"sr": 16000}] * (name == "silero_vad"))
    (tensor,) = graph.inputs
    frames = np.random.default_rng(0).standard_normal((14, *tensor.shape), np.float32)
    expected = OnnxReference(onnx.load_from_string(graph.source)).stream(
        {tensor.name: frames}, graph.feedback
    )
    assert agreement_db(expected[graph.outputs[0].name], Interpreter(graph).run([frames])[0]) > 80


def test_an_input_with_rare_peaks_gives_up_half_its_headroom(tmp_path):
    samples = np.random.default_rng(0).normal(size=(200, 16))
    samples[0, 0] = 120
    build = Build(open_model(ModelSpec(*saved(tmp_path, "y = Neg(x)", samples))))
    assert check_accuracy(build).worst_db > 30
    assert build.compiled.inputs[0].format.scale * 2**15 == pytest.approx(240)


def test_inputs_get_32_bits_where_a_logarithm_needs_their_faint_values(tmp_path, capsys):
    random = np.random.default_rng(0)
    samples = random.normal(size=(40, 16)) * np.geomspace(1, 1e-4, 16)
    model, samples = map(
        str, saved(tmp_path, "a = Abs(x)\n b = Add(a, tiny)\n y = Log(b)", samples, tiny=1e-7)
    )
    assert main(["bench", model, "--calibration", samples, "--out", str(tmp_path / "out"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["bit_exact"]
    assert report["accuracy_db"] > 30
    assert "x: int32_t[1][16]" in (tmp_path / "out/network/model_network.h").read_text()
