"""A .tflite that is not all int8, as the ONNX model that computes the same real values."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import onnx

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.rules import printable, refuse
from ossicle.compiler.importers.standard_onnx import import_standard_model
from ossicle.compiler.importers.standard_onnx.one_hop import import_fixed
from ossicle.compiler.importers.standard_onnx.translation import NodesRefusedError
from ossicle.compiler.importers.tflite import real_layers, real_movement  # noqa: F401
from ossicle.compiler.importers.tflite.flatfile import FileGraph, read_subgraphs
from ossicle.compiler.importers.tflite.onnx_writer import RULES, OnnxWriter, onnx_type
from ossicle.compiler.passes.state_pairs import find_state_pairs
from ossicle.support.errors import InputError

__all__ = ["RULES", "import_real_valued", "state_in"]

_COARSEST_GATE_STEP = 1 / 16


def import_real_valued(subgraphs: list[FileGraph], state: Mapping[str, str] | None, path: Path) -> Graph:
    """The rounding of int16 activations is left out, unless it is so coarse as to be part of the meaning.

    Accuracy is judged against the model that has it.
    """
    gates = [node for node in subgraphs[0].nodes if node.operator in ("LOGISTIC", "TANH")]
    is_coarse = any(tensor.scale > _COARSEST_GATE_STEP for node in gates for tensor in node.inputs)
    rounded = ("int8", "uint8", "int16")
    model, variables = _as_onnx(OnnxWriter(subgraphs, rounded[: 2 + is_coarse]), path)
    graph = import_fixed(model, state, path, variables)
    graph.source = _as_onnx(OnnxWriter(subgraphs, rounded), path)[0].SerializeToString()
    return graph


def state_in(path: Path) -> dict[str, str] | None:
    """The state pairs, as the file's real values show them. None if it has no translation."""
    subgraphs = read_subgraphs(path)
    main = subgraphs[0]
    with suppress(InputError):
        model, variables = _as_onnx(OnnxWriter(subgraphs, ()), path)
        names = {each.label: each.alias for each in (*main.inputs, *main.outputs) if each.alias}
        pairs = find_state_pairs(import_standard_model(model, path), names or None)
        found = {old.name: new.name for old, new in pairs.items() if old.name not in variables}
        return found if len(found) < len(main.inputs) else None
    return None


def _as_onnx(writer: OnnxWriter, path: Path) -> tuple[onnx.ModelProto, dict[str, str]]:
    """It comes with the state pairs that stand for the file's variables."""
    main = writer.subgraphs[0]
    try:
        for tensor in main.inputs:
            if any(tensor.open_axes):
                raise ValueError(
                    f"input {printable(tensor.label)!r} must have every size but the batch fixed; convert "
                    "it with the size of one call, and its state as inputs and outputs"
                )
            checked_shape(tensor.shape)
        inputs = [
            writer.rounded(each, writer.add_input(each.label, each.shape, onnx_type(each)))
            for each in main.inputs
        ]
        for tensor, value in zip(main.outputs, writer.inline(main, inputs), strict=True):
            writer.add_output(tensor.label, value)
    except NodesRefusedError as error:
        refuse(path, error.refusals)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    return writer.finish()
