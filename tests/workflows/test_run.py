"""`ossicle run`, against the same recurrence in NumPy."""

import numpy as np
import pytest
from test_wrapping import save_network

from ossicle import api
from ossicle.formats.onnx.streaming import agreement_db

FRAMES = np.random.default_rng(0).normal(size=(300, 1, 2, 3)).astype(np.float32)


def expected(frames, rate=0.5):
    state, found = 0, []
    for frame in frames:
        found.append(state := np.tanh(frame + rate * state))
    return np.array(found)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_network(
        tmp_path / "net.onnx",
        """net (float[1,2,3] x, float[1,2,3] h_in, float rate)
        => (float[1,2,3] file, float[1,2,3] h_out, float[1,1,1] mean) {
            old = Mul(h_in, rate)  sum = Add(x, old)  h_out = Tanh(sum)
            file = Neg(h_out)  mean = ReduceMean(h_out)
        }""",
    )
    np.savez("x.npz", x=FRAMES)
    return ["net.onnx", "--constant", "rate=0.5", "--inputs", "x.npz"]


def test_each_engine_streams_the_inputs_and_the_firmware_gives_the_host_s_bits(ossicle, files):
    for engine, least_db in {"float": 100, "int": 45, "firmware": 45}.items():
        assert ossicle("run", *files, "-o", f"{engine}.npz", "--engine", engine)[0] == 0
        found = np.load(f"{engine}.npz")
        assert {name: each.shape for name, each in found.items()} == {
            "file": (300, 1, 2, 3),
            "mean": (300, 1, 1, 1),
        }
        assert agreement_db(-expected(FRAMES), found["file"]) > least_db
        assert agreement_db(expected(FRAMES).mean((1, 2, 3)), found["mean"].ravel()) > least_db
    assert np.array_equal(np.load("int.npz")["file"], np.load("firmware.npz")["file"])


def test_inputs_past_the_calibration_are_counted(ossicle, files):
    np.savez("quiet.npz", x=FRAMES / 100)
    code, _, said = ossicle("run", *files, "-o", "y.npz", "--calibration", "quiet.npz")
    assert code == 0
    assert "values of 'x' lie outside" in said


def test_python_takes_arrays_and_silence_needs_no_range_in_float(files):
    model = api.UserModel("net.onnx", constants={"rate": 0.25})
    assert agreement_db(-expected(FRAMES[:5], 0.25), api.run(model, {"x": FRAMES[:5, 0]})["file"]) > 45
    assert not api.run(model, {"x": 0 * FRAMES}, engine="float")["file"].any()
    with pytest.raises(api.InputError, match="every sample is zero"):
        api.run(model, {"x": 0 * FRAMES})


@pytest.mark.parametrize(
    ("arrays", "output", "cause"),
    [
        ({"x": FRAMES}, "x.npz", "is also an input"),
        ({"x": FRAMES}, "y.npy", "written as an .npz"),
        ({"a": FRAMES, "b": FRAMES}, "y.npz", "one for each of ['x']"),
        ({"x": FRAMES.swapaxes(2, 3)}, "y.npz", "needs shape (samples, 1, 2, 3)"),
        ({"x": FRAMES * np.nan}, "y.npz", "NaN"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(ossicle, files, tmp_path, arrays, output, cause):
    np.savez("x.npz", **arrays)
    code, _, error = ossicle("run", *files, "-o", output)
    assert (code, cause in error) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.onnx", "x.npz"]
