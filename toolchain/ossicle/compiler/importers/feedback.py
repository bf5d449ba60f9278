"""The last step of every import: state goes inside the graph."""

from collections.abc import Mapping
from pathlib import Path

from ossicle.compiler.graph import Graph
from ossicle.compiler.importers.rules import printable
from ossicle.compiler.passes.raising import raise_stateful
from ossicle.compiler.passes.running_totals import keep_totals_in_float
from ossicle.compiler.passes.state import keep_state
from ossicle.compiler.passes.state_pairs import find_state_pairs
from ossicle.compiler.tensor import Tensor, bare_shape
from ossicle.support.errors import InputError
from ossicle.support.spelling import did_you_mean


def state_pairs(graph: Graph, state: Mapping[str, str] | None, path: Path) -> dict[Tensor, Tensor]:
    return find_state_pairs(graph) if state is None else _named_pairs(graph, state, path)


def close_loops(graph: Graph, state: Mapping[str, str] | None, path: Path) -> Graph:
    if pairs := state_pairs(graph, state, path):
        keep_state(graph, pairs)
    if not graph.is_quantised:
        raise_stateful(graph)
        keep_totals_in_float(graph)
    return graph


def note_unpaired(graph: Graph) -> Graph:
    """Where the search left an input that has an output's shape, the user may know better."""
    for stored in graph.inputs[1:]:
        alike = [each for each in graph.outputs[1:] if bare_shape(each.shape) == bare_shape(stored.shape)]
        if alike:
            old, new = printable(stored.name), printable(alike[0].name)
            graph.notes.append(
                f"input {old!r} is the caller's; if it is state, name every pair, as in --state {old}={new}"
            )
    return graph


def _named_pairs(graph: Graph, state: Mapping[str, str], path: Path) -> dict[Tensor, Tensor]:
    def named(name: str, side: str, tensors: list[Tensor]) -> Tensor:
        known = {tensor.name: tensor for tensor in tensors}
        if name not in known:
            raise InputError(
                f"{path} has no {side} {name!r}; {did_you_mean(name, list(map(printable, known)))}"
            )
        return known[name]

    pairs = {
        named(stored, "input", graph.inputs): named(written, "output", graph.outputs)
        for stored, written in state.items()
    }
    for stored, written in pairs.items():
        if bare_shape(stored.shape) != bare_shape(written.shape):
            raise InputError(
                f"{path}: the output {written.name!r}, of shape {list(written.shape)}, cannot be the next "
                f"value of the input {stored.name!r}, of shape {list(stored.shape)}"
            )
    if len(pairs) == len(graph.inputs):
        raise InputError(f"{path}: one input at least must be left that is not state")
    return pairs
