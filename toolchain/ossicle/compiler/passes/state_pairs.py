"""Finds the inputs that a caller is meant to feed from outputs. Equal shapes alone never decide it."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.recurrent import Lstm
from ossicle.compiler.passes.dead_code import needed_nodes
from ossicle.compiler.passes.patterns.algebra import Algebra, Monomial, factored, factors_of
from ossicle.compiler.passes.patterns.cells import find_runs
from ossicle.compiler.passes.patterns.elements import matches, positions_in, require
from ossicle.compiler.passes.scans import find_scans
from ossicle.compiler.tensor import Array, Tensor, bare_shape

_STATE_WORDS = {
    *(
        "state",
        "states",
        "cache",
        "caches",
        "hidden",
        "cell",
        "memory",
        "mem",
        "history",
        "buffer",
        "buffers",
        "buf",
    ),
    *("context", "carry", "kv", "h", "c", "hx", "cx"),
}
_TIME_WORDS = {
    "next",
    "new",
    "updated",
    "present",
    "prev",
    "previous",
    "old",
    "last",
    "past",
    "init",
    "initial",
    "final",
}
_SIDE_WORDS = {"in", "input", "out", "output", *_TIME_WORDS}
_LEAST_KEPT = 0.8
"""Of its old value, by a running average."""


def find_state_pairs(graph: Graph, names: Mapping[str, str] | None = None) -> dict[Tensor, Tensor]:
    """By input, its output. One input at least is left.

    A file that shuffles its inputs and outputs gives `names`: what their author called them, where it knows.
    """
    in_order, names = names is None, names or {}
    pairs: dict[Tensor, Tensor] = {}

    def take(is_pair: Callable[[Tensor, Tensor], bool]) -> None:
        # From the end, since a layer's result is often given twice: first as a result, and then as state.
        for stored in reversed(graph.inputs):
            for written in reversed(graph.outputs):
                is_free = stored not in pairs and written not in pairs.values()
                fits = bare_shape(stored.shape) == bare_shape(written.shape) and len(pairs) + 1 < len(
                    graph.inputs
                )
                if is_free and fits and is_pair(stored, written):
                    pairs[stored] = written

    def is_beside_pair(stored: Tensor, written: Tensor) -> bool:
        """A setting and a score may well come next, and both be one number."""
        old, new = graph.inputs.index(stored), graph.outputs.index(written)
        sides = (-1, 1) if is_unlike_signal(stored) else (-1,)
        return (
            min(old, new) > 0
            and (stored.size > 1 or depends(stored, written))
            and any(
                pairs.get(graph.inputs[old + side]) is graph.outputs[new + side]
                for side in sides
                if old + side < len(graph.inputs) and new + side < len(graph.outputs)
            )
        )

    def is_named_pair(stored: Tensor, written: Tensor) -> bool:
        old, new = (names.get(tensor.name, tensor.name) for tensor in (stored, written))
        first, second = _stem(old), _stem(new)
        is_state = not _STATE_WORDS.isdisjoint(first) or not _TIME_WORDS.isdisjoint(_words(f"{old} {new}"))
        if in_order and (stored is graph.inputs[0]):
            return False
        # Where the signal's own names are not alike, those that are can only be state.
        is_odd = is_unlike_signal(stored) or not _are_alike(
            *(_stem(each[0].name) for each in (graph.inputs, graph.outputs))
        )
        is_word = any(map(str.isalpha, first)) and in_order and is_odd
        return _are_alike(first, second) and (is_state or is_word)

    def is_later(stored: Tensor, written: Tensor) -> bool:
        return not in_order or (stored is not graph.inputs[0] and written is not graph.outputs[0])

    def depends(stored: Tensor, written: Tensor) -> bool:
        return any(stored in node.inputs for node in needed_nodes(graph, [written]))

    def is_unlike_signal(stored: Tensor) -> bool:
        return bare_shape(stored.shape) != bare_shape(graph.inputs[0].shape)

    if len(graph.inputs) > 1 and not graph.is_quantised:
        structure = _Structure(graph)
        take(structure.closes_loop)
        take(lambda stored, written: is_later(stored, written) and structure.carries_on(stored, written))
    take(is_named_pair)
    known = 0
    while known < len(pairs) and in_order:
        known = len(pairs)
        take(is_beside_pair)
    return {stored: pairs[stored] for stored in graph.inputs if stored in pairs}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)]


def _stem(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _SIDE_WORDS]


def _are_alike(stored: list[str], written: list[str]) -> bool:
    """As `cache_2` and `cache_2`, `state` and `stateN`, or `h0` and `hn`."""
    stem = "".join(stored)
    return bool(stem) and (stored == written or "".join(written) == stem.removesuffix("0") + "n")


class _Structure:
    """What the graph itself says of a pair."""

    def __init__(self, graph: Graph) -> None:
        self._algebra = algebra = Algebra(graph)
        self._windowed = [
            algebra.rows(node.inputs[0])
            for node in graph.nodes
            if isinstance(node, Conv) and node.kernel_size != (1, 1)
        ]
        # What a recurrence gives on, with the values among which its start must be.
        self._loops = [(scan.after, scan.before) for scan in find_scans(algebra)]
        for first, *_, last in (run * 2 for run in find_runs(algebra)):
            if first.before is not None and algebra.source(first.before) in graph.inputs:
                self._loops.append((last.after, first.before))
                if last.kind is Lstm:
                    self._loops.append((algebra.rows(last.node.output), first.gates[0].sources))

    def closes_loop(self, stored: Tensor, written: Tensor) -> bool:
        """Each recurrence answers for one pair only."""
        old, new = (self._algebra.of(tensor).ravel() for tensor in (stored, written))

        def closed(index: int) -> int:
            after, start = self._loops[index]
            require(np.isin(old[positions_in(new, after)], start).all())
            return index

        found = matches(closed, range(len(self._loops)))
        self._loops = [loop for index, loop in enumerate(self._loops) if index not in found]
        return bool(found) or _shifts(old, new) or self._holds_last_hop(old, new)

    def carries_on(self, stored: Tensor, written: Tensor) -> bool:
        """Weaker evidence: the output is the input, changed as a total or a recurrent cell changes."""
        algebra = self._algebra
        old, new = (algebra.of(tensor).reshape(1, -1) for tensor in (stored, written))
        others = [each for each in algebra.graph.outputs if each is not written]
        is_used = algebra.producer(new) in needed_nodes(algebra.graph, others)
        tests = [self._accumulates, *([self._is_gated, self._is_squashed] if is_used else [])]
        return bool(matches(lambda test: test(old, new), tests))

    def _is_gated(self, old: Array, new: Array) -> None:
        kept, rest = factored(self._algebra.terms(new), old)
        require(any(term.factors for term in kept) and rest and not self._has_input(rest))

    def _is_squashed(self, old: Array, new: Array) -> None:
        require(self._algebra.function(new) == "tanh")
        require(np.isin(old, self._algebra.linear(self._algebra.argument(new), new.shape).sources).all())

    def _has_input(self, terms: list[Monomial]) -> bool:
        return any(self._algebra.source(each) in self._algebra.graph.inputs for each in factors_of(terms))

    def _accumulates(self, old: Array, new: Array) -> None:
        """A counter, a running average, or a running sum of values that are no input themselves."""
        kept, rest = factored(self._algebra.terms(new), old)
        require(len(kept) == 1 and not kept[0].factors and rest)
        shares = kept[0].coefficient
        require(
            shares.min() >= _LEAST_KEPT
            and (shares.max() < 1 or (shares.max() == 1 and not self._has_input(rest)))
        )

    def _holds_last_hop(self, old: Array, new: Array) -> bool:
        """Whether a convolution reads them as the same channels at neighbouring places."""

        def side_by_side(image: Array) -> None:
            before, after = (positions_in(image, ids) for ids in (old, new))
            require((after > before).all() and not ((after - before) % image.shape[1]).any())

        return bool(matches(side_by_side, (image for image in self._windowed if image.size == 2 * old.size)))


def _shifts(old: Array, new: Array) -> bool:
    """Whether some old values make way for fresh ones, and the rest move along."""
    kept = np.isin(new, old)
    return not kept.all() and bool((new != old)[kept].any())
