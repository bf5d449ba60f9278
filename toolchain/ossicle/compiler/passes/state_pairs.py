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
    *("state", "states", "cache", "caches", "hidden", "cell", "memory", "mem", "history"),
    *("buffer", "buffers", "buf", "context", "carry", "kv", "h", "c", "hx", "cx"),
}
_SIGNAL_WORDS = {
    *("mic", "body", "bone", "accel", "imu", "audio", "signal", "speech", "noisy", "mix", "spec", "spectrum"),
    *("far", "near", "ref", "reference", "echo", "left", "right", "speaker"),
}
_TIME_WORDS = {
    *("next", "new", "updated", "present", "final"),
    *("prev", "previous", "old", "last", "past", "init", "initial"),
}
_SIDE_WORDS = {"in", "input", "out", "output", *_TIME_WORDS}
_LEAST_KEPT = 0.8
"""Of its old value, by a running average."""


def find_state_pairs(graph: Graph, names: Mapping[str, str] | None = None) -> dict[Tensor, Tensor]:
    """By input, its output. One input at least is left.

    A file that shuffles its inputs and outputs gives `names`: what their author called them, where it knows.
    """
    search = _Search(graph, names)
    structure = _Structure(graph) if len(graph.inputs) > 1 and not graph.is_quantised else None
    if structure:
        search.take(structure.closes_loop)
    search.take(search.is_named_as_state)
    search.take(search.is_named_alike, is_weak=True)
    if structure:
        search.take(structure.carries_on, is_weak=True)
    while names is None and search.take(search.is_beside_pair, is_weak=True):
        pass
    return {stored: search.pairs[stored] for stored in graph.inputs if stored in search.pairs}


class _Search:
    def __init__(self, graph: Graph, names: Mapping[str, str] | None) -> None:
        self._graph, self._in_order, self._names = graph, names is None, names or {}
        self.pairs: dict[Tensor, Tensor] = {}

    def take(self, is_pair: Callable[[Tensor, Tensor], bool], is_weak: bool = False) -> bool:
        """Weak evidence never takes the first input or output, nor an input that is named as a signal."""
        inputs, outputs, known = self._graph.inputs, self._graph.outputs, len(self.pairs)
        first = int(is_weak and self._in_order)
        # From the end, since a layer's result is often given twice: first as a result, and then as state.
        for stored in reversed(inputs[first:]):
            words = set(_words(self._name(stored)))
            if is_weak and words & _SIGNAL_WORDS and not words & (_STATE_WORDS | _TIME_WORDS):
                continue
            for written in reversed(outputs[first:]):
                is_free = stored not in self.pairs and written not in self.pairs.values()
                fits = _have_one_shape(stored, written) and len(self.pairs) + 1 < len(inputs)
                if is_free and fits and is_pair(stored, written):
                    self.pairs[stored] = written
        return len(self.pairs) > known

    def is_named_as_state(self, stored: Tensor, written: Tensor) -> bool:
        old, new = self._name(stored), self._name(written)
        says_so = _STATE_WORDS.intersection(_words(old)) or _TIME_WORDS.intersection(_words(f"{old} {new}"))
        is_first = self._in_order and stored is self._graph.inputs[0]
        return bool(says_so) and _are_alike(old, new) and not is_first

    def is_named_alike(self, stored: Tensor, written: Tensor) -> bool:
        """Unless that is only how this file names its signals."""
        signal, result = self._graph.inputs[0], self._graph.outputs[0]
        is_habit = _have_one_shape(stored, signal) and _are_alike(signal.name, result.name)
        is_word = any(map(str.isalpha, _stem(stored.name)))
        return self._in_order and is_word and _are_alike(stored.name, written.name) and not is_habit

    def is_beside_pair(self, stored: Tensor, written: Tensor) -> bool:
        inputs, outputs = self._graph.inputs, self._graph.outputs
        # A setting and a score may well come next, and both be one number.
        if stored.size == 1 and all(
            stored not in node.inputs for node in needed_nodes(self._graph, [written])
        ):
            return False
        old, new = inputs.index(stored), outputs.index(written)
        return any(
            self.pairs.get(inputs[old + side]) is outputs[new + side]
            for side in ((-1,) if _have_one_shape(stored, inputs[0]) else (-1, 1))
            if old + side < len(inputs) and new + side < len(outputs)
        )

    def _name(self, tensor: Tensor) -> str:
        return self._names.get(tensor.name, tensor.name)


def _have_one_shape(first: Tensor, second: Tensor) -> bool:
    return bare_shape(first.shape) == bare_shape(second.shape)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)]


def _stem(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _SIDE_WORDS]


def _are_alike(stored: str, written: str) -> bool:
    """As `cache_in_2` and `cache_out_2`, `state` and `stateN`, or `h0` and `hn`."""
    old, new = _stem(stored), _stem(written)
    return bool(old) and (old == new or "".join(new) == "".join(old).removesuffix("0") + "n")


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
        # A second signal with a residual added looks the same, but has the first one's size.
        is_signal = old.size == self._algebra.graph.inputs[0].size and factors_of(rest)
        # Many values that each gain a constant are a signal with an offset, unless they count in ones.
        is_offset = old.size > 1 and not factors_of(rest) and (np.abs(rest[0].coefficient) != 1).any()
        is_total = not (is_signal or is_offset or self._has_input(rest))
        require(shares.min() >= _LEAST_KEPT and (shares.max() < 1 or (shares.max() == 1 and is_total)))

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
