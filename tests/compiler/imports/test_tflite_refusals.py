"""Files that cannot be imported get their cause, and nothing else goes wrong."""

import pytest
from tflite_builder import TANH, Builder, options

from ossicle.compiler.importers import import_tflite
from ossicle.compiler.importers.files import MAX_MODEL_BYTES
from ossicle.support.errors import InputError


def refusal(path):
    with pytest.raises(InputError) as caught:
        import_tflite(path)
    return str(caught.value)


def test_every_unsupported_node_is_listed_with_its_reason(tmp_path):
    model = Builder()
    image = model.conv(model.input([1, 4, 4, 2]), 3, (3, 3))
    image = model.node("L2_NORMALIZATION", [image], model.like(image, [1, 4, 4, 3]))
    model.graph.tensors[image].name = "two\nlines\x1b[31m"
    image = model.conv(model.conv(image, 2, (1, 1), fused=TANH), 2, (1, 1))
    other = model.input([1, 4, 4, 2])
    joined = model.node(
        "CONCATENATION", [image, other], model.like(image, [1, 4, 4, 4]), options("Concatenation", axis=3)
    )
    pair = model.conv(model.input([2, 4, 4, 2]), 2, (3, 3))
    heading, *lines = refusal(model.save(tmp_path / "odd.tflite", joined, pair)).splitlines()
    assert heading.endswith("odd.tflite: 4 nodes are not supported:")
    assert [line.split(" (")[0].strip() for line in lines] == ["node 1", "node 2", "node 4", "node 5"]
    reasons = ["no such operator", "must be RELU, RELU6", "share one scale", "one image"]
    assert all(reason in line for reason, line in zip(reasons, lines, strict=True))
    assert "L2_NORMALIZATION 'two?lines?[31m'" in lines[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", "not a TFLite model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\x18\0\0\0TFL3\0\0", "cut off or damaged"),
        (None, "No such file"),
    ],
)
def test_a_file_that_is_no_model_gets_one_line(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "model.tflite").write_bytes(content)
    message = refusal(tmp_path / "model.tflite")
    assert cause in message
    assert "\n" not in message


def test_oversized_files_and_tensors_are_refused(tmp_path):
    with (tmp_path / "large.tflite").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    assert "limit of 64 MiB" in refusal(tmp_path / "large.tflite")
    model = Builder()
    path = model.save(tmp_path / "wide.tflite", model.logistic(model.input([1, 50_000, 50_000, 3])))
    assert "over 8,388,608 elements" in refusal(path)


def test_a_declared_shape_that_the_layer_would_overrun_is_refused(tmp_path):
    model = Builder()
    output = model.conv(model.input([1, 6, 6, 2]), 4, (3, 3))
    model.graph.tensors[output].shape = [1, 5, 6, 4]
    assert "inconsistent" in refusal(model.save(tmp_path / "short.tflite", output))


def test_a_window_along_an_open_time_axis_is_refused(tmp_path):
    def saved(kernel):
        model = Builder()
        frames = model.input([1, 1, 6, 2])
        model.graph.tensors[frames].shapeSignature = [-1, -1, 6, 2]
        return model.save(tmp_path / "open.tflite", model.conv(frames, 3, kernel))

    assert import_tflite(saved((1, 3))).inputs[0].shape == (1, 1, 6, 2)
    assert "with that size fixed" in refusal(saved((2, 3)))
