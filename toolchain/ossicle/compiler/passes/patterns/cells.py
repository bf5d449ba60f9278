"""Finds the steps of GRUs and LSTMs among sums, products and curves, and links them into runs."""

from dataclasses import dataclass, replace

import numpy as np

from ossicle.compiler.graph import Operator
from ossicle.compiler.operators.elementwise import Add, Mul
from ossicle.compiler.operators.recurrent import Gru, Lstm, Recurrent
from ossicle.compiler.passes.patterns.algebra import (
    Algebra,
    Linear,
    Monomial,
    factored,
    factors_of,
    is_sum,
    scaled,
)
from ossicle.compiler.passes.patterns.clocks import Choice, find_choices
from ossicle.compiler.passes.patterns.elements import matches, require
from ossicle.compiler.tensor import Array

_FLAT_TANH = 6


@dataclass(frozen=True, eq=False)
class CellStep:
    """Its ids are [positions, units]."""

    kind: type[Recurrent]
    node: Operator
    """The one that gives its output."""
    gates: list[Linear]
    """In PyTorch's order. A GRU's candidate is two: the part that is not reset, and the part that is."""
    before: Array | None
    after: Array
    """This and `before` are what it carries: a GRU's output, an LSTM's cell. None is zero."""
    every: int = 1
    held: Array | None = None
    """If it steps only every so many hops, what it gives in between."""
    cell_limit: float = np.inf


def find_runs(algebra: Algebra) -> list[list[CellStep]]:
    """In each, every step carries on from the one before."""

    def plain(node: Operator) -> CellStep:
        match = _gru if isinstance(node, Add) else _lstm
        return match(algebra, node, algebra.terms(algebra.rows(node.output)))

    choices = find_choices(algebra)
    steps = matches(plain, (node for node in algebra.graph.nodes if isinstance(node, Add | Mul)))
    steps += matches(lambda choice: _held_lstm(algebra, choice, choices), choices)
    runs: dict[bytes, list[CellStep]] = {}
    for step in steps:
        earlier = [] if step.before is None else runs.pop(step.before.tobytes(), [])
        runs[step.after.tobytes()] = [*earlier, step]
    return list(runs.values())


def _gate(algebra: Algebra, ids: Array) -> Linear:
    return algebra.linear(algebra.argument(ids), ids.shape)


def _gru(algebra: Algebra, node: Operator, terms: list[Monomial]) -> CellStep:
    update, candidate = algebra.curve(terms, "sigmoid"), algebra.curve(terms, "tanh")
    others = [factor for factor in factors_of(terms) if factor is not update and factor is not candidate]
    require(len(others) <= 1)
    keeping = _gate(algebra, update)
    if not is_sum(terms, (1, [candidate]), (-1, [update, candidate]), *((1, [update, h]) for h in others)):
        # Some write the gate that admits, which is one less the gate that keeps.
        require(others and is_sum(terms, (1, [update, candidate]), (1, others), (-1, [update, *others])))
        keeping = algebra.linear(scaled(algebra.argument(update), -1), update.shape)
    argument = algebra.argument(candidate)
    reset = algebra.curve(argument, "sigmoid")
    recalled, fresh = (algebra.linear(part, reset.shape) for part in factored(argument, reset))
    gates = [_gate(algebra, reset), keeping, fresh, recalled]
    return CellStep(Gru, node, gates, others[0] if others else None, algebra.rows(node.output))


def _lstm(algebra: Algebra, node: Operator, terms: list[Monomial]) -> CellStep:
    show, squashed = algebra.curve(terms, "sigmoid"), algebra.curve(terms, "tanh")
    require(is_sum(terms, (1, [show, squashed])))
    (cell,) = algebra.operands(squashed)
    low, limit = algebra.made_by(cell, Add).clamp
    require(-low == limit >= _FLAT_TANH)
    parts = algebra.terms(cell, before_clamp=True)
    candidate = algebra.curve(parts, "tanh")
    inflow, kept = factored(parts, candidate)
    admit, keep = algebra.curve(inflow, "sigmoid"), algebra.curve(kept, "sigmoid")
    before = factors_of(factored(kept, keep)[0])
    require(len(before) == 1 and is_sum(parts, (1, [admit, candidate]), (1, [keep, *before])))
    gates = [_gate(algebra, gate) for gate in (admit, keep, candidate, show)]
    return CellStep(Lstm, node, gates, before[0], cell, cell_limit=limit)


def _held_lstm(algebra: Algebra, output: Choice, choices: list[Choice]) -> CellStep:
    """One that steps on the last hop of each period, and holds its output and its cell in between."""
    step, (period, hop) = _lstm(algebra, output.node, output.on_tick), output.tick
    cells = [
        choice.node
        for choice in choices
        if choice.tick == output.tick
        and np.array_equal(choice.otherwise, np.asarray(step.before))
        and is_sum(choice.on_tick, (1, [step.after]))
    ]
    require(cells and hop == period - 1)
    return replace(step, after=algebra.rows(cells[0].output), every=period, held=output.otherwise)
