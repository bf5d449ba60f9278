"""An int8 model whose caller was to feed its state back, against TFLite Micro fed in that way."""

import numpy as np
import pytest
from sanitised import check_sanitised
from tflite_builder import Builder, options, run_tflite_micro

from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_tflite
from ossicle.compiler.interpreter import Interpreter


@pytest.mark.parametrize(
    ("names", "state", "is_cell"),
    [(("state_in", "state_out"), None, False), (("a", "b"), {"a": "b"}, False), (("a", "b"), None, True)],
)
def test_the_network_feeds_it_back_itself(names, state, is_cell, tmp_path):
    model = Builder()
    frame, stored = model.input([1, 6]), model.input([1, 8])
    written = model.node(
        "ADD", [model.dense(frame, 8), model.dense(stored, 8)], model.like(stored, [1, 8]), options("Add")
    )
    if is_cell:
        written = model.node("TANH", [written], model.tensor([1, 8], 1 / 128))
        model.graph.tensors[stored].quantization = model.graph.tensors[written].quantization
    model.graph.tensors[stored].name, model.graph.tensors[written].name = names
    path = model.save(tmp_path / "model.tflite", model.dense(written, 3), written)
    frames = model.random.integers(-128, 128, (7, 1, 6)).astype(np.int8)
    kept, expected = np.full((1, 8), model.zero_point(stored), np.int8), []
    for values in frames:
        ((result, kept),) = run_tflite_micro(path, 2, [(values, kept)])
        expected.append(result)
    compiled = compile_network(import_tflite(path, state), None, backend="portable")
    np.testing.assert_array_equal(Interpreter(compiled.graph).run([frames]), [expected])
    check_sanitised(compiled, [frames], tmp_path)
    assert len(import_tflite(path, {}).inputs) == 2
