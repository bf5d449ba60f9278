"""Sums and products multiplied out, so that a formula matches however its exporter bracketed it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.elementwise import Add, Mul
from ossicle.compiler.passes.patterns.elements import Elements, one_row, only_moves, places, require
from ossicle.compiler.tensor import UNCLAMPED, Array

# No formula that is looked for is longer, and a longer one could take exponential time.
_MOST_NODES = 48
_MOST_TERMS = 32


class Monomial(NamedTuple):
    """A constant times some values, element by element."""

    coefficient: Array
    factors: tuple[Array, ...]

    @property
    def key(self) -> tuple[bytes, ...]:
        return tuple(sorted(factor.tobytes() for factor in self.factors))

    def divided(self, factor: Array) -> Monomial | None:
        for index, own in enumerate(self.factors):
            if np.array_equal(own, factor):
                return Monomial(self.coefficient, self.factors[:index] + self.factors[index + 1 :])
        return None


class Linear(NamedTuple):
    """sources @ weight.T + bias, where `sources` are ids."""

    sources: Array
    parts: list[tuple[Array, Conv, Array]]
    """Gains, a layer and its rows. The steps of a long run would take too much memory with a copy each."""
    bias: Array

    @property
    def weight(self) -> Array:
        blocks = (gains[:, None] * layer.weight[rows, 0, 0] for gains, layer, rows in self.parts)
        return np.hstack([np.empty((len(self.bias), 0)), *blocks])


def scaled(terms: Iterable[Monomial], gain: Array | float) -> list[Monomial]:
    return [Monomial(term.coefficient * gain, term.factors) for term in terms]


def collected(terms: Iterable[Monomial]) -> list[Monomial]:
    """With like terms added up, and none that is zero."""
    totals: dict[tuple[bytes, ...], Monomial] = {}
    for term in terms:
        earlier = totals.get(key := term.key)
        totals[key] = Monomial(earlier.coefficient + term.coefficient, term.factors) if earlier else term
    return [term for term in totals.values() if term.coefficient.any()]


def is_sum(terms: Sequence[Monomial], *products: tuple[float, Sequence[Array]]) -> bool:
    """Whether the terms are just these products, each given as a coefficient and its factors."""
    opposites = (Monomial(np.array(-gain), tuple(factors)) for gain, factors in products)
    return not collected([*terms, *opposites])


def factored(terms: Sequence[Monomial], factor: Array) -> tuple[list[Monomial], list[Monomial]]:
    """What multiplies the factor, and the terms without it."""
    quotients = [term.divided(factor) for term in terms]
    rest = [term for term, quotient in zip(terms, quotients, strict=True) if quotient is None]
    return [quotient for quotient in quotients if quotient], rest


def factors_of(terms: Iterable[Monomial]) -> list[Array]:
    return list({factor.tobytes(): factor for term in terms for factor in term.factors}.values())


def is_arithmetic(node: Operator | None) -> bool:
    return isinstance(node, Add | Mul) or (isinstance(node, Conv) and node.is_affine)


class Algebra(Elements):
    """A value that some other kind of node needs is a factor in its own right, and is not multiplied out."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._needed = set(graph.outputs)
        for node in reversed(graph.nodes):
            if node.output in self._needed if only_moves(node) else not is_arithmetic(node):
                self._needed.update(node.inputs)
        self._budget = 0

    def terms(self, ids: Array, *, before_clamp: bool = False) -> list[Monomial]:
        self._budget = _MOST_NODES
        return self._expand(ids, is_root=True, before_clamp=before_clamp)

    def argument(self, ids: Array) -> list[Monomial]:
        """What a curve was applied to."""
        return self.terms(self.operands(ids)[0])

    def curves(self, terms: Sequence[Monomial], function: str) -> list[Array]:
        return [factor for factor in factors_of(terms) if self.function(factor) == function]

    def curve(self, terms: Sequence[Monomial], function: str) -> Array:
        found = self.curves(terms, function)
        require(len(found) == 1)
        return found[0]

    def linear(self, terms: Sequence[Monomial], shape: tuple[int, ...]) -> Linear:
        """Terms of [positions, units] that are constants and results of dense layers, as one layer."""
        sources, parts, bias = [np.empty((shape[0], 0), np.int64)], [], np.zeros(shape[1])
        for term in terms:
            gain = one_row(term.coefficient)
            if not term.factors:
                bias += gain
                continue
            layer = self.made_by(term.factors[0], Conv)
            require(len(term.factors) == len(layer.inputs) == 1)
            require(layer.is_pointwise and layer.clamp == UNCLAMPED)
            positions, channels = np.divmod(places(term.factors[0]), len(layer.weight))
            rows = one_row(channels)
            sources.append(self.rows(layer.inputs[0])[one_row(positions.T)])
            parts.append((gain, layer, rows))
            bias += gain * layer.bias[rows]
        return Linear(np.hstack(sources), parts, bias)

    def _expand(self, ids: Array, is_root: bool = False, before_clamp: bool = False) -> list[Monomial]:
        source, node = self.source(ids), self.producer(ids)
        if source and source.constant is not None:
            return [Monomial(source.constant.ravel()[places(ids)].astype(np.float64), ())]
        if (
            not isinstance(node, Add | Mul | Conv)
            or not is_arithmetic(node)
            or (node.clamp != UNCLAMPED and not before_clamp)
            or (node.output in self._needed and not is_root)
        ):
            return [Monomial(np.ones(ids.shape), (ids,))]
        self._budget -= 1
        require(self._budget >= 0)
        first, *others = map(self._expand, self.operands(ids))
        if isinstance(node, Conv):
            channels = places(ids) % len(node.bias)
            gain, offset = (
                values.ravel()[channels].astype(np.float64) for values in (node.weight, node.bias)
            )
            return collected([*scaled(first, gain), Monomial(offset, ())])
        require(len(first) * len(others[0]) <= _MOST_TERMS)
        if isinstance(node, Add):
            return collected([*first, *scaled(others[0], -1.0 if node.subtract else 1.0)])
        pairs = itertools.product(first, others[0])
        return collected(Monomial(a.coefficient * b.coefficient, a.factors + b.factors) for a, b in pairs)
