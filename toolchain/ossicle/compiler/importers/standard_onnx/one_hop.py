"""From a standard model to a graph that runs one hop at a time, with the meaning that the file has."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import onnx
import onnx.inliner

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.feedback import close_loops, state_pairs
from ossicle.compiler.importers.rules import printable
from ossicle.compiler.importers.standard_onnx import import_standard_model
from ossicle.compiler.importers.standard_onnx.open_sizes import before_squashing, changed_by_one, open_axes
from ossicle.compiler.importers.standard_onnx.rounding import without_rounding
from ossicle.compiler.importers.standard_onnx.runtime import (
    NotRunnableError,
    OnnxReference,
    declared_inputs,
    is_whole,
)
from ossicle.compiler.importers.standard_onnx.settings import shape_text
from ossicle.compiler.importers.standard_onnx.streaming import with_state
from ossicle.support.errors import InputError


def import_one_hop(model: onnx.ModelProto, state: Mapping[str, str] | None, path: Path) -> Graph:
    model = onnx.inliner.inline_local_functions(model)
    try:
        return _import_open(model, state, path) if open_axes(model) else import_fixed(model, state, path, {})
    except InputError as error:
        whole = [printable(each.name) for each in declared_inputs(model) if is_whole(each)]
        advice = [f"If input {name!r} never changes, fix it with --constant {name}=VALUE" for name in whole]
        raise InputError("\n".join([str(error), *advice])) from error


def import_fixed(
    model: onnx.ModelProto, state: Mapping[str, str] | None, path: Path, own_state: Mapping[str, str]
) -> Graph:
    """For a model with no open sizes. The pairs in `own_state` were never the caller's."""
    graph = import_standard_model(model, path)
    _closed(graph, model, _pairs(graph, model, state, path) | dict(own_state), path)
    graph.file_inputs = [name for name in graph.file_inputs if name not in own_state]
    return graph


def _pairs(
    graph: Graph, model: onnx.ModelProto, state: Mapping[str, str] | None, path: Path
) -> dict[str, str]:
    if state is None and (plain := without_rounding(model)) is not model:
        graph = import_standard_model(plain, path)
    return {old.name: new.name for old, new in state_pairs(graph, state, path).items()}


def _closed(graph: Graph, model: onnx.ModelProto, state: Mapping[str, str], path: Path) -> Graph:
    graph.source = model.SerializeToString()
    return close_loops(graph, state, path)


def _import_open(model: onnx.ModelProto, state: Mapping[str, str] | None, path: Path) -> Graph:
    try:
        graph = import_standard_model(model, path)
        reference = OnnxReference(model, before_squashing(model))
        reference.call({})
    except InputError as error:
        raise InputError(
            f"{error}\nThe sizes that it leaves open were taken as one; {_advice(model)}"
        ) from error
    except NotRunnableError as error:
        cause = "it does not run with one for the sizes that it leaves open"
        raise InputError(f"{path}: {cause}; {_advice(model)} (onnxruntime: {error})") from error
    # A caller who keeps the state still feeds it back.
    feedback = _pairs(graph, model, state or None, path)
    kept = {} if state == {} else feedback
    clips = changed_by_one(model, reference, feedback)
    if not clips:
        return _closed(graph, model, kept, path)
    with suppress(NotRunnableError):
        streamed, added = with_state(model, clips[0])
        if len(clips) == 1 and clips[0].is_given_by(
            OnnxReference(streamed, before_squashing(model)), feedback | added
        ):
            result = _closed(import_standard_model(streamed, path), streamed, kept | added, path)
            result.file_inputs = [tensor.name for tensor in graph.inputs]
            result.notes.append(
                f"exported for whole clips, it now takes one step a call along {clips[0].title}"
            )
            return result
    raise InputError(
        f"{path}: {' and '.join(clip.title for clip in clips)} is open, and one step at a time along it "
        "does not give the same results: the model looks ahead, strides, or uses the whole length at once. "
        f"Export it with its state as inputs and outputs, name that with --state, or {_advice(model)}"
    )


def _advice(model: onnx.ModelProto) -> str:
    first, _ = next(iter(open_axes(model)))
    declared = next(each for each in declared_inputs(model) if each.name == first)
    return f"give the size of one call with --shape {printable(first)}={shape_text(declared)}"
