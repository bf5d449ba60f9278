"""Raises the steps of GRUs and LSTMs to the fused operators, which keep their own state."""

from functools import partial

import numpy as np

from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.recurrent import Gru, Lstm
from ossicle.compiler.passes.dead_code import needed_nodes
from ossicle.compiler.passes.patterns.cells import CellStep, find_runs
from ossicle.compiler.passes.patterns.elements import matches, require
from ossicle.compiler.passes.patterns.history import History
from ossicle.compiler.passes.patterns.rewriter import Rewriter
from ossicle.compiler.tensor import Array


def raise_recurrences(graph: Graph) -> None:
    """A run must start from zero, or from where it ended on the hop before."""
    rewriter = Rewriter(graph)
    matches(partial(_raise, rewriter, History(rewriter)), find_runs(rewriter))
    rewriter.finish()


def _raise(rewriter: Rewriter, history: History, run: list[CellStep]) -> None:
    first, last = run[0], run[-1]
    outputs = [rewriter.rows(step.node.output) for step in run]
    start = first.before
    if start is not None:
        require(np.array_equal(history.written(start), last.after))
        start = history.earlier(outputs[-1]) if first.kind is Lstm else start
    require(last.held is None or np.array_equal(last.held, np.asarray(start)))
    *hiddens, last_hidden = start, *outputs[:-1]
    last_input, weights = _weights(last, last_hidden)
    inputs = [*(_input_like(*pair, weights) for pair in zip(run[:-1], hiddens, strict=True)), last_input]
    if len(run) == 1:
        require(start is not None)
        geometry: dict[str, object] = {"every": first.every}
    else:
        require(all(len(step.after) == step.every == 1 for step in run))
        # A step that is fed from an earlier one's output cannot be run with it.
        feeders = needed_nodes(rewriter.graph, rewriter.sources(np.vstack(inputs)), through_state=False)
        require(feeders.isdisjoint(step.node for step in run))
        geometry = {"axis": "positions", "carried": start is not None}
    if first.kind is Lstm:
        require(all(step.cell_limit == first.cell_limit for step in run))
        geometry["cell_limit"] = first.cell_limit
    shape = np.vstack(outputs).shape
    fused = rewriter.fuse(last.node, first.kind, [np.vstack(inputs)], shape, **weights, **geometry)
    for step, ids in zip(run, np.split(fused, len(run)), strict=True):
        rewriter.redefine(step.node, ids)


def _input_like(step: CellStep, hidden: Array | None, weights: dict[str, Array]) -> Array:
    """The input of a step that must have these weights, as far as it uses them."""
    ids, own = _weights(step, hidden)
    for name in own.keys() - ({"weight_hh"} if hidden is None else set()):
        require(own[name].shape == weights[name].shape and np.allclose(own[name], weights[name], 1e-6, 1e-7))
    return ids


def _weights(step: CellStep, hidden: Array | None) -> tuple[Array, dict[str, Array]]:
    """The step's input, which is whatever its gates read besides `hidden`, and the operator's arrays."""
    positions, units = step.after.shape
    own = np.empty((positions, 0), np.int64) if hidden is None else hidden
    parts = [own, *(gate.sources for gate in step.gates)]
    columns, numbers = np.unique(np.hstack(parts), axis=1, return_inverse=True)
    recalled, *by_gate = np.split(numbers.ravel(), np.cumsum([part.shape[1] for part in parts[:-1]]))
    weight = np.zeros((len(step.gates), units, columns.shape[1]))
    for rows, gate, chosen in zip(weight, step.gates, by_gate, strict=True):
        np.add.at(rows.T, chosen, gate.weight.T)
    from_input = np.delete(weight, recalled, axis=2)
    from_hidden = np.zeros((len(weight), units, units)) if hidden is None else weight[..., recalled]
    require(from_input.size)
    bias_ih = np.array([gate.bias for gate in step.gates])
    bias_hh = np.zeros_like(bias_ih)
    if step.kind is Gru:
        require(not from_hidden[2].any() and not from_input[3].any())
        bias_hh[2] = bias_ih[3]
        from_input, from_hidden, bias_ih, bias_hh = (
            from_input[:3],
            from_hidden[[0, 1, 3]],
            bias_ih[:3],
            bias_hh[:3],
        )
    arrays = {"weight_ih": from_input, "weight_hh": from_hidden, "bias_ih": bias_ih, "bias_hh": bias_hh}
    stacked = {name: np.concatenate(values).astype(np.float32) for name, values in arrays.items()}
    return np.delete(columns, recalled, axis=1), stacked
