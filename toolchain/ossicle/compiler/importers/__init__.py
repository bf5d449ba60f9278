"""Model files become graphs. Each format's library is imported only when it is needed.

`state` names the inputs that are fed from outputs, as {input: output}; the graph keeps those to itself.
With None they are found, and with {} every input and output stays the caller's. `shapes` fixes the sizes that
an .onnx leaves open, and `constants` fixes the values of whole inputs.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.feedback import close_loops, note_unpaired
from ossicle.support.errors import InputError

SUFFIXES = (".onnx", ".tflite")


def import_model(
    path: Path,
    state: Mapping[str, str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, float] | None = None,
) -> Graph:
    """The one-hop graph in any file: quantised if the file is, and otherwise float."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not a .tflite or .onnx file")
    is_onnx = path.suffix.lower() == ".onnx"
    if not is_onnx and (shapes or constants):
        raise InputError("--shape and --constant apply to an .onnx file")
    graph = import_onnx(path, state, shapes, constants) if is_onnx else import_tflite(path, state)
    return note_unpaired(graph) if state is None else graph


def import_tflite(path: Path, state: Mapping[str, str] | None = None) -> Graph:
    """An int8 model is a quantised graph that keeps TFLite's arithmetic. Any other is a float graph."""
    from ossicle.compiler.importers.tflite import import_int8
    from ossicle.compiler.importers.tflite.flatfile import read_subgraphs
    from ossicle.compiler.importers.tflite.floats import is_real_valued

    subgraphs = read_subgraphs(path)
    main = subgraphs[0]
    if state is None and len(main.inputs) > 1:
        from ossicle.compiler.importers.tflite.real_valued import state_in

        state = state_in(path)
    if not is_real_valued(main):
        names = [each.label for each in main.inputs]
        graph = import_int8(subgraphs, path)
        # A float input has given way to the quantised tensor next to it.
        inside = {name: tensor.name for name, tensor in zip(names, graph.inputs, strict=True)}
        return close_loops(graph, state and {inside.get(old, old): new for old, new in state.items()}, path)
    from ossicle.compiler.importers.tflite.real_valued import import_real_valued

    return import_real_valued(subgraphs, state, path)


def import_onnx(
    path: Path,
    state: Mapping[str, str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, float] | None = None,
) -> Graph:
    """A float graph. Our own export names its layers, and stored ranges are keyed by those names."""
    from ossicle.compiler.importers.ossicle_onnx import import_ossicle_model, is_ossicle_model
    from ossicle.compiler.importers.standard_onnx import load_onnx
    from ossicle.compiler.importers.standard_onnx.one_hop import import_one_hop
    from ossicle.compiler.importers.standard_onnx.settings import apply_settings

    model = load_onnx(path)
    apply_settings(model, shapes or {}, constants or {}, path)
    if is_ossicle_model(model) and not constants:
        graph = import_ossicle_model(model)
        if state is None or state == graph.feedback:
            graph.source = model.SerializeToString()
            return graph
    return import_one_hop(model, state, path)
