"""Numbers every value by where it is computed, so that patterns hold whatever moves the values about.

An array of such numbers is called `ids`. Equal ids are the same value on every hop.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.shape import Concat, Rearrangement
from ossicle.compiler.tensor import Array, Tensor, bare_shape

_PLACE_BITS = 32


class NoMatchError(Exception):
    """The nodes are not the pattern that was looked for."""


def require(condition: object) -> None:
    if not condition:
        raise NoMatchError


def matches[Item, Found](match: Callable[[Item], Found], items: Iterable[Item]) -> list[Found]:
    """What `match` gives for each item that it does not turn down."""
    found = []
    for item in items:
        with suppress(NoMatchError):
            found.append(match(item))
    return found


def only_moves(node: Operator | None) -> bool:
    return isinstance(node, Rearrangement | Concat)


def places(ids: Array) -> Array:
    """Where each value lies in the tensor that computes it."""
    return np.asarray(ids & (2**_PLACE_BITS - 1))


def source_numbers(ids: Array) -> Array:
    """Equal for values that one tensor computes."""
    return np.asarray(ids >> _PLACE_BITS)


def one_row(matrix: Array) -> Array:
    """The row that a matrix repeats."""
    require((matrix == matrix[0]).all())
    return np.asarray(matrix[0])


def positions_in(whole: Array, ids: Array) -> Array:
    """For each of `ids`, a flat index at which `whole` holds it."""
    flat = whole.ravel()
    require(flat.size)
    order = np.argsort(flat, kind="stable")
    found = order[np.searchsorted(flat, ids, sorter=order).clip(max=flat.size - 1)]
    require(np.array_equal(flat[found], ids))
    return np.asarray(found)


class Elements:
    """The graph as it was when this was made. Rewrites that keep every tensor's values leave it true."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._producers = {node.output: node for node in graph.nodes}
        self._sources: list[Tensor] = []
        self._numbers: dict[Tensor, int] = {}
        self._moved: dict[Tensor, Array] = {}
        for node in filter(only_moves, graph.nodes):
            moved = node.run_float([self.of(tensor)[None] for tensor in node.inputs], {}, lambda *_: None)
            self._moved[node.output] = moved[0]

    def of(self, tensor: Tensor) -> Array:
        if tensor in self._moved:
            return self._moved[tensor]
        if tensor not in self._numbers:
            self._numbers[tensor] = len(self._sources)
            self._sources.append(tensor)
        first = self._numbers[tensor] << _PLACE_BITS
        return np.arange(first, first + tensor.size).reshape(tensor.shape)

    def rows(self, tensor: Tensor) -> Array:
        """[positions, channels]."""
        return self.of(tensor).reshape(-1, tensor.channels)

    def sources(self, ids: Array) -> list[Tensor]:
        return [self._sources[number] for number in np.unique(source_numbers(ids))]

    def source(self, ids: Array) -> Tensor | None:
        """The tensor that first holds these values, if just one does."""
        least, most = source_numbers(np.array([ids.min(), ids.max()]))
        return self._sources[int(least)] if least == most else None

    def producer(self, ids: Array) -> Operator | None:
        source = self.source(ids)
        return self._producers.get(source) if source else None

    def made_by[Kind: Operator](self, ids: Array, kind: type[Kind]) -> Kind:
        node = self.producer(ids)
        if not isinstance(node, kind):
            raise NoMatchError
        return node

    def function(self, ids: Array) -> str | None:
        """The name of the curve that gives these values."""
        node = self.producer(ids)
        return node.function if isinstance(node, Curve) else None

    def operands(self, ids: Array) -> list[Array]:
        """What an element-wise node made these values from."""
        node = self.producer(ids)
        assert node is not None
        shape = bare_shape(node.output.shape)
        inputs = (self.of(tensor).reshape(bare_shape(tensor.shape)) for tensor in node.inputs)
        return [np.broadcast_to(operand, shape).reshape(-1)[places(ids)] for operand in inputs]

    def reduced(self, pool: Pool) -> Array:
        """[outputs, count]: what each result of a reduction along one axis is made from."""
        require(pool.window == (1, pool.image[1]) and pool.stride[0] == 1 and not any(pool.padding))
        return self.of(pool.inputs[0]).reshape(pool.image).swapaxes(1, 2).reshape(pool.output.size, -1)
