"""Import a float .onnx model made of standard operators."""

from pathlib import Path

import onnx

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.files import read_model_bytes
from ossicle.errors import InputError


def load_onnx(path: Path) -> onnx.ModelProto:
    return onnx.load_from_string(read_model_bytes(path))


def import_standard_model(model: onnx.ModelProto, path: Path) -> Graph:
    raise InputError(f"{path} was not exported by Ossicle")
