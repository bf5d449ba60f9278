"""`ossicle bench` and `ossicle export` on users' own files, as users run them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from tflite_builder import RELU, Builder, run_tflite_micro

from ossicle.cli.main import main
from ossicle.compiler.graph import Graph
from ossicle.compiler.tensor import Tensor
from ossicle.support.errors import InputError
from ossicle.workflows.loading import open_model
from ossicle.workflows.samples import NamedArrays
from ossicle.workflows.spec import ModelSpec


@pytest.fixture
def small_tflite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Builder()
    features = model.conv(model.input([1, 1, 6, 3]), 8, (1, 3), fused=RELU)
    output = model.dense(model.lstm(model.reshape(features, [1, 1, 48]), 10), 4)
    model.graph.tensors[0].name = "*/ #error \\"
    return model.save(tmp_path / "mon modèle.TFLITE", output)


@pytest.fixture
def small_onnx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weight = numpy_helper.from_array(np.random.default_rng(0).standard_normal((6, 3), np.float32), "weight")
    nodes = [helper.make_node("MatMul", ["x", "weight"], ["sums"]), helper.make_node("Tanh", ["sums"], ["y"])]
    source, result = (
        [helper.make_tensor_value_info(name, 1, ["batch", size])] for name, size in (("x", 6), ("y", 3))
    )
    graph = helper.make_graph(nodes, "small", source, result, [weight])
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), "small.onnx"
    )
    return tmp_path / "small.onnx"


def bench(capsys, *arguments):
    assert main(["bench", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_report_has_the_contract_keys_and_tuned_is_quicker(small_tflite, capsys):
    tuned, cmsis = (bench(capsys, small_tflite, "--backend", backend) for backend in ("tuned", "cmsis-nn"))
    assert (tuned["model"], tuned["measured_on"], tuned["clock_hz"]) == (
        "mon modèle",
        "emulator",
        480_000_000,
    )
    assert tuned["macs"] == 6 * 8 * 9 + 40 * (48 + 10) + 40
    assert tuned["params"] == 8 * 10 + 40 * (48 + 10 + 1) + 44
    assert tuned["bit_exact"] is cmsis["bit_exact"] is True
    assert list(tuned["stages"]) == ["inference"]
    assert tuned["params"] < tuned["flash_bytes"] and 0 < tuned["stack_bytes"] < tuned["ram_bytes"]
    assert all(Path(path).is_file() for path in tuned["artifacts"].values())
    assert [layer["operator"] for layer in tuned["layers"]] == ["Conv", "Dense", "Lstm", "Dense"]
    for figure in ("cycles_max", "instructions_mean"):
        assert 0 < tuned["stages"]["inference"][figure] < cmsis["stages"]["inference"][figure]
    assert main(["budget", tuned["artifacts"]["report"], "--flash", "1kB"]) == 1


def test_a_failure_leaves_earlier_results(small_tflite, capsys):
    report = Path(bench(capsys, small_tflite, "--out", "results")["artifacts"]["report"])
    before = report.read_bytes()
    small_tflite.write_bytes(small_tflite.read_bytes()[:500])
    assert main(["bench", str(small_tflite), "--out", "results"]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert report.read_bytes() == before


def test_a_model_too_large_for_the_chip_fails_its_check(tmp_path, capsys):
    model = Builder()
    path = model.save(tmp_path / "large.tflite", model.dense(model.input([1, 2048]), 1100))
    assert main(["bench", str(path), "--out", str(tmp_path)]) == 1
    assert "does not fit the STM32H753" in capsys.readouterr().err


def test_a_float_model_needs_calibration_and_is_checked_against_onnxruntime(small_onnx, capsys):
    assert main(["bench", str(small_onnx)]) == 2
    assert "--calibration" in capsys.readouterr().err
    np.save("samples.npy", np.random.default_rng(1).normal(size=(50, 6)))
    report = bench(capsys, small_onnx, "--calibration", "samples.npy")
    assert report["bit_exact"] is True
    (note,) = report["notes"]
    assert float(note.partition("onnxruntime: ")[2].split()[0]) > 35
    assert "calibrated on noise" in bench(capsys, small_onnx, "--timing-only")["notes"][1]


def test_our_own_one_hop_export_is_benched_with_its_state(tmp_path, capsys):
    network = open_model(ModelSpec("phoncon-lstm", prune=0.8, timing_only=True))
    report = bench(capsys, network.file, "--timing-only", "--out", tmp_path)
    assert report["bit_exact"] is True
    assert "Lstm" in [layer["operator"] for layer in report["layers"]]
    assert float(report["notes"][0].partition("onnxruntime: ")[2].split()[0]) > 25


def test_an_exported_library_gives_tflite_micros_outputs(small_tflite, tmp_path):
    assert main(["export", str(small_tflite), "--prefix", "words", "--out", "exported"]) == 0
    library = tmp_path / "exported" / "library"
    command = ["gcc", "-Wall", "-Wextra", "-Werror", f"-I{library}", Path(__file__).with_name("words_main.c")]
    subprocess.run([*command, *library.glob("*.c"), "-o", "words"], check=True)
    calls = np.random.default_rng(0).integers(-128, 128, (9, 18)).astype(np.int8)
    output = subprocess.run(tmp_path / "words", input=calls.tobytes(), capture_output=True, check=True).stdout
    assert output == np.array(run_tflite_micro(small_tflite, 1, zip(calls))).tobytes()


IMAGE = Graph([Tensor("image", (1, 3, 4, 5))], [], [])
SAMPLES = np.arange(120, dtype=np.float32).reshape(2, 1, 3, 4, 5)


@pytest.mark.parametrize(
    "save",
    [
        lambda file: np.save(file, SAMPLES),
        lambda file: np.save(file, np.asfortranarray(SAMPLES[:, 0]).astype(">f8")),
        lambda file: np.savez(file, SAMPLES.astype(np.uint8)),
        lambda file: np.savez_compressed(file, labels=np.zeros(2), image=SAMPLES[:, 0]),
        lambda file: np.savez(file, anything=SAMPLES),
    ],
)
def test_samples_load_however_they_were_saved(save, tmp_path):
    with (tmp_path / "samples").open("wb") as file:
        save(file)
    np.testing.assert_array_equal(NamedArrays.read(tmp_path / "samples").samples_for(IMAGE)[0], SAMPLES)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (
            lambda file: np.save(file, SAMPLES.transpose(0, 1, 3, 4, 2)),
            r"needs shape \(samples, 1, 3, 4, 5\)",
        ),
        (lambda file: np.save(file, SAMPLES[:0]), "needs shape"),
        (lambda file: np.save(file, SAMPLES * np.nan), "NaN"),
        (lambda file: np.save(file, np.array([{}], object)), "cannot read samples"),
        (lambda file: np.savez(file, np.array([{}], object)), "cannot read samples"),
        (lambda file: np.save(file, np.array(["text"])), "needs numbers"),
        (lambda file: np.savez(file, left=SAMPLES, right=SAMPLES), "one for each of"),
        (lambda file: (np.save(file, SAMPLES), file.truncate(200)), "cannot read samples"),
        (lambda file: (np.savez(file, SAMPLES), file.truncate(200)), "cannot read samples"),
        (lambda file: file.write(b"1,2,3\n"), "numpy.save"),
    ],
)
def test_bad_samples_get_their_cause(save, cause, tmp_path):
    with (tmp_path / "samples").open("wb") as file:
        save(file)
    with pytest.raises(InputError, match=cause):
        NamedArrays.read(tmp_path / "samples").samples_for(IMAGE)


def test_every_command_takes_a_file_and_gives_one_figure_for_it(small_tflite, ossicle):
    reports = [
        json.loads(ossicle(name, small_tflite, "--json")[1]) for name in ("bench", "profile", "deploy")
    ]
    assert len({(report["build_hash"], report["total"]["cycles_max"]) for report in reports}) == 1
    assert all(Path(path).exists() for path in reports[2]["artifacts"].values())
    code, _, error = ossicle("enhance", small_tflite, "--body", "in.wav", "-o", "out.wav")
    assert (code, "no audio front end" in error) == (2, True)


def test_a_shipped_network_is_benched_on_another_core_for_speed_or_size(ossicle, tmp_path):
    command = ["bench", "launet-v2", "--core", "cortex-m4f", "--clock", "128MHz", "--out", tmp_path, "--json"]
    fast, small = (json.loads(ossicle(*command, "--optimise", goal)[1]) for goal in ("speed", "size"))
    assert (small["core"], small["clock_hz"], small["optimise"]) == ("cortex-m4f", 128_000_000, "size")
    assert (list(small["stages"]), small["bit_exact"], fast["bit_exact"]) == (["inference"], True, True)
    assert small["flash_bytes"] < fast["flash_bytes"]
    assert small["total"]["cycles_mean"] > fast["total"]["cycles_mean"]
    assert ossicle("budget", tmp_path / "report.json", "--cycles", small["total"]["cycles_max"])[0] == 0


def test_weights_in_a_data_file_are_part_of_the_caches_key(small_onnx, capsys):
    model, hashes = onnx.load(small_onnx), set()
    onnx.save(model, small_onnx, save_as_external_data=True, location="weights", size_threshold=0)
    for _ in range(2):
        hashes.add(bench(capsys, small_onnx, "--timing-only")["build_hash"])
        np.fromfile("weights", np.float32)[::-1].tofile("weights")
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("state", "inputs"), [([], 1), (["--state", "h_in=h_out"], 1), (["--state", "none"], 2)]
)
def test_state_stays_inside_unless_asked_and_saved_state_arrays_are_ignored(ossicle, tmp_path, state, inputs):
    nodes = [
        helper.make_node("Add", ["h_in", "x"], ["sum"]),
        helper.make_node("Tanh", ["sum"], ["h_out"]),
        helper.make_node("Sigmoid", ["sum"], ["y"]),
    ]
    edges = [
        [helper.make_tensor_value_info(name, 1, [1, 4]) for name in pair]
        for pair in (("x", "h_in"), ("y", "h_out"))
    ]
    graph = helper.make_graph(nodes, "loop", *edges)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, tmp_path / "loop.onnx")
    np.savez(tmp_path / "in.npz", *np.random.default_rng(0).normal(size=(2, 40, 4)))
    arguments = [tmp_path / "loop.onnx", "--calibration", tmp_path / "in.npz", "--out", tmp_path / "out"]
    code, output, _ = ossicle("export", *arguments, *state)
    header = (tmp_path / "out/library/model_network.h").read_text()
    assert (code, "INPUT1_BYTES" in header, "h_in from h_out" in output) == (0, inputs == 2, inputs == 1)
