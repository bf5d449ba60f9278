"""Converters for recurrent layers."""

from functools import partial
from operator import itemgetter

import numpy as np

from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.operators.elementwise import Add, Mul
from ossicle.compiler.operators.recurrent import Gru, Lstm
from ossicle.compiler.tensor import Array, Tensor

# Where each of PyTorch's gates is among ONNX's.
_GATE_ORDERS = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
_ACTIVATION_OPTIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), 0),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), 1),
    **dict.fromkeys(("Affine", "HardSigmoid", "ScaledTanh"), 2),
}


@RULES.converts("GRU LSTM RNN", limits.constant_weights, limits.short_when_unrolled)
def recurrent(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """Either direction or both. One fused kernel, unless its first state is computed or the caller's."""
    steps, batch, _ = _steps_first(node, node.input()).shape
    source = graph.arranged(_steps_first(node, node.input()))
    directions = {"reverse": [-1], "bidirectional": [1, -1]}.get(node.argument("direction"), [1])
    results = []
    for index, direction in enumerate(directions):
        in_order = partial(graph.view, view=itemgetter(slice(None, None, direction)))
        sequence, *states = _run(graph, node, index, in_order(source), direction)
        results.append([in_order(sequence), *states])
    sequence, *states = (graph.concatenate(list(parts), -1) for parts in zip(*results, strict=True))
    units = sequence.channels // len(directions)
    outputs = OnnxValue(sequence, (steps, len(directions), batch, units), (0, 2, 1, 3))
    return [
        outputs.transposed([2, 0, 1, 3]) if node.argument("layout") else outputs,
        *(
            _steps_first(node, OnnxValue(state, (len(directions), batch, units), (1, 0, 2)))
            for state in states
        ),
    ]


def _steps_first(node: OnnxNode, value: OnnxValue) -> OnnxValue:
    """Swaps the batch with the steps or the directions, in a node that has the batch first."""
    return value.transposed([1, 0, 2]) if node.argument("layout") else value


def _weights(node: OnnxNode, direction: int) -> dict[str, Array]:
    order, from_input, from_hidden = _GATE_ORDERS[node.operator], node.input(1).data, node.input(2).data
    rows, biases = len(order) * from_hidden.shape[2], node.optional(3)
    if from_input.shape[1:] != (rows, node.input().shape[2]) or from_hidden.shape[1] != rows:
        raise ValueError("its weights do not fit its input")
    if node.argument("hidden_size", from_hidden.shape[2]) != from_hidden.shape[2]:
        raise ValueError("its weights do not fit its hidden_size")
    halves = biases.data[direction].reshape(2, rows) if biases else np.zeros((2, rows))
    arrays = (from_input[direction], from_hidden[direction], *halves)
    return {
        name: np.concatenate([np.split(values, len(order))[gate] for gate in order]).astype(np.float32)
        for name, values in zip(("weight_ih", "weight_hh", "bias_ih", "bias_hh"), arrays, strict=True)
    }


def _run(graph: OnnxBuilder, node: OnnxNode, direction: int, source: Tensor, sense: int) -> list[Tensor]:
    """The outputs of all steps, then the last state."""
    weights, (steps, batch, depth) = _weights(node, direction), source.shape
    units = weights["weight_hh"].shape[1]
    if limits.starts_from_zero(node):
        kind = Gru if node.operator == "GRU" else Lstm
        runs = []
        for index in range(batch):
            rows = graph.reshape(graph.part(source, 1, index, index + 1), [steps, depth])
            runs.append(graph.add(kind, [rows], [steps, units], None, axis="positions", **weights))
        sequence = graph.concatenate(runs, -1)
        last = graph.part(sequence, 0, steps - 1, steps)
        return [
            graph.reshape(sequence, [steps, batch, units]),
            last if batch == 1 else graph.reshape(last, [1, batch, units]),
        ]

    def initial(position: int) -> Tensor:
        given = node.optional(position)
        if given is None:
            return graph.constant(np.zeros((1, batch, units), np.float32))
        return graph.part(
            graph.arranged(_steps_first(node, graph.as_float(given))), 0, direction, direction + 1
        )

    state = [initial(5), initial(6)] if node.operator == "LSTM" else [initial(5)]
    cell = _StepBuilder(graph, node, direction, weights)
    step = {"RNN": _plain_step, "GRU": _gru_step, "LSTM": _lstm_step}[node.operator]
    if node.operator == "GRU" and not node.argument("linear_before_reset"):
        step = _early_reset_step
    shares, outputs = graph.dense(source, weights["weight_ih"], weights["bias_ih"], None), []
    for index in range(steps):
        before, state = state, step(cell, graph.part(shares, 0, index, index + 1), state)
        result = state[0]
        if limits.ends_early(node):
            op = Calls(graph)
            is_live = op.Greater(op.Reshape(node.input(4), [batch, 1]), range(steps)[::sense][index])
            result, *state = (
                graph.arranged(op.Where(is_live, OnnxValue.of(new), OnnxValue.of(old) if old else 0.0))
                for new, old in zip([result, *state], [None, *before], strict=True)
            )
        outputs.append(result)
    return [graph.concatenate(outputs, 0), *state]


class _StepBuilder:
    """Arithmetic on the vectors of one step."""

    def __init__(self, graph: OnnxBuilder, node: OnnxNode, direction: int, weights: dict[str, Array]) -> None:
        self._graph, self._op, self._weight, self._bias = (
            graph,
            Calls(graph),
            weights["weight_hh"],
            weights["bias_hh"],
        )
        self._units, self._clip = self._weight.shape[1], node.argument("clip")
        count = len(limits.DEFAULT_ACTIVATIONS[node.operator])
        self._activations = _activations(node)[count * direction : count * (direction + 1)]
        self._peepholes = given.data[direction].reshape(3, -1) if (given := node.optional(7)) else None
        self.is_coupled = bool(node.argument("input_forget"))

    def recall(self, hidden: Tensor, first_gate: int = 0, last_gate: int = 3) -> Tensor:
        rows = slice(first_gate * self._units, (last_gate + 1) * self._units)
        if hidden.constant is None:
            return self._graph.dense(hidden, self._weight[rows], self._bias[rows], None)
        return self._graph.constant(hidden.constant @ self._weight[rows].T + self._bias[rows])

    def gates(self, vector: Tensor) -> list[Tensor]:
        return [
            self._graph.part(vector, -1, start, start + self._units)
            for start in range(0, vector.channels, self._units)
        ]

    def add(self, first: Tensor, second: Tensor, subtract: bool = False) -> Tensor:
        return self._graph.add(Add, [first, second], first.shape, None, subtract=subtract)

    def multiply(self, first: Tensor, second: Tensor) -> Tensor:
        return self._graph.add(Mul, [first, second], first.shape, None)

    def squash(self, vector: Tensor, role: int = 0) -> Tensor:
        """The roles are ONNX's: gates, the candidate, and an LSTM's cell."""
        op, value, (name, options) = self._op, OnnxValue.of(vector), self._activations[role]
        value = op.Clip(value, -self._clip, self._clip) if self._clip and role < 2 else value
        if name == "Affine":
            value = op.Add(op.Mul(value, options.get("alpha", 1.0)), options.get("beta", 0.0))
        elif name == "ScaledTanh":
            value = op.Mul(op.Tanh(op.Mul(value, options.get("beta", 1.0))), options.get("alpha", 1.0))
        else:
            value = op.call(name, value, **options)
        return self._graph.arranged(value)

    def gate(self, vector: Tensor, memory: Tensor, peephole: int) -> Tensor:
        if self._peepholes is not None:
            seen = self._op.Mul(OnnxValue.of(memory), self._peepholes[peephole])
            vector = self.add(vector, self._graph.arranged(seen))
        return self.squash(vector)

    def complement(self, vector: Tensor) -> Tensor:
        return self._graph.affine(OnnxValue.of(vector), -1.0, 1.0).tensor


def _activations(node: OnnxNode) -> list[tuple[str, dict[str, float]]]:
    """Of both directions. Each takes the next of the options that it has."""
    known = {name.lower(): name for name in _ACTIVATION_OPTIONS}
    values = {option: list(node.argument(f"activation_{option}", [])) for option in ("alpha", "beta")}
    names = node.argument("activations", 2 * limits.DEFAULT_ACTIVATIONS[node.operator])
    if unknown := [name for name in names if name.lower() not in known]:
        raise ValueError(f"there is no activation {unknown[0]!r}")
    return [
        (name, {key: values[key].pop(0) for key in list(values)[: _ACTIVATION_OPTIONS[name]] if values[key]})
        for name in (known[each.lower()] for each in names)
    ]


def _plain_step(cell: _StepBuilder, share: Tensor, state: list[Tensor]) -> list[Tensor]:
    return [cell.squash(cell.add(share, cell.recall(state[0])))]


def _early_reset_step(cell: _StepBuilder, share: Tensor, state: list[Tensor]) -> list[Tensor]:
    """A GRU that resets its state before the candidate's product."""
    shares, owns = cell.gates(share), cell.gates(cell.recall(state[0], 0, 1))
    reset, update = (cell.squash(cell.add(shares[gate], owns[gate])) for gate in (0, 1))
    candidate = cell.squash(cell.add(shares[2], cell.recall(cell.multiply(reset, state[0]), 2)), 1)
    return [cell.add(candidate, cell.multiply(update, cell.add(state[0], candidate, subtract=True)))]


def _gru_step(cell: _StepBuilder, share: Tensor, state: list[Tensor]) -> list[Tensor]:
    shares, owns = cell.gates(share), cell.gates(cell.recall(state[0]))
    reset, update = (cell.squash(cell.add(shares[gate], owns[gate])) for gate in (0, 1))
    candidate = cell.squash(cell.add(shares[2], cell.multiply(reset, owns[2])), 1)
    return [cell.add(candidate, cell.multiply(update, cell.add(state[0], candidate, subtract=True)))]


def _lstm_step(cell: _StepBuilder, share: Tensor, state: list[Tensor]) -> list[Tensor]:
    admit, forget, candidate, reveal = cell.gates(cell.add(share, cell.recall(state[0])))
    admit = cell.gate(admit, state[1], 0)
    added = cell.multiply(admit, cell.squash(candidate, 1))
    forget = cell.complement(admit) if cell.is_coupled else cell.gate(forget, state[1], 2)
    memory = cell.add(cell.multiply(forget, state[1]), added)
    return [cell.multiply(cell.gate(reveal, memory, 1), cell.squash(memory, 2)), memory]
