"""Raises x / sqrt(mean(x * x) + epsilon) to RmsNorm. A layer norm is that, after it takes off the mean."""

import math

import numpy as np

from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.elementwise import Mul
from ossicle.compiler.operators.pool import Pool
from ossicle.compiler.operators.rms_norm import RmsNorm
from ossicle.compiler.passes.patterns.elements import matches, places, positions_in, require
from ossicle.compiler.passes.patterns.probes import GRID, probe
from ossicle.compiler.passes.patterns.rewriter import Rewriter
from ossicle.compiler.tensor import UNCLAMPED, Array

_LEAST_EPSILON = 1e-30
"""Any less is zero in float32, and silence would give NaN."""


def raise_norms(graph: Graph) -> None:
    functions, rewriter = probe(graph), Rewriter(graph)
    pools = {node.output: node for node in graph.nodes if isinstance(node, Pool)}

    def rewrite(candidate: tuple[Mul, int]) -> None:
        node, side = candidate
        operands = rewriter.operands(rewriter.of(node.output))
        signal, inverse = operands[side], operands[1 - side]
        source = rewriter.source(inverse)
        decided_by = functions.get(source, {}) if source else {}
        pool = next((pools[root] for root in decided_by if root in pools), None)
        require(pool and pool.mode in ("mean", "sum"))
        assert pool is not None
        squares = rewriter.reduced(pool)
        require(node.clamp == pool.clamp == rewriter.made_by(squares, Mul).clamp == UNCLAMPED)
        rows, twins = rewriter.operands(squares)
        signal, gains = _before_gain(rewriter, signal, rows)
        found, count = positions_in(rows, signal), rows.shape[1]
        require(np.array_equal(rows, twins) and np.array_equal(found // count, places(inverse)))
        gain, epsilon = _inverse_root(decided_by[pool.output])
        if pool.mode == "sum":
            gain, epsilon = gain / math.sqrt(count), epsilon / count
        weight = np.zeros(count, np.float32)
        weight[found % count] = gain * gains
        require(np.allclose(weight[found % count], gain * gains, atol=0))
        normed = rewriter.fuse(node, RmsNorm, [rows], rows.shape, weight=weight, epsilon=epsilon)
        rewriter.redefine(node, normed.ravel()[found])

    matches(
        rewrite, ((node, side) for node in graph.nodes if pools and isinstance(node, Mul) for side in (0, 1))
    )
    rewriter.finish()


def _before_gain(rewriter: Rewriter, signal: Array, rows: Array) -> tuple[Array, Array]:
    """Some multiply by the weights before they divide."""
    if np.isin(signal, rows).all():
        return signal, np.ones(signal.shape)
    terms = rewriter.terms(signal)
    require(len(terms) == 1 and len(terms[0].factors) == 1)
    return terms[0].factors[0], terms[0].coefficient


def _inverse_root(values: Array) -> tuple[float, float]:
    """The gain and epsilon with which these values on the grid are gain / sqrt(x + epsilon)."""
    points, values = GRID[GRID >= 0], values[GRID >= 0]
    with np.errstate(all="ignore"):
        gain = values[points.argmax()] * np.sqrt(points.max())
        epsilon = (gain / values[points.argmin()]) ** 2
        require(np.isfinite(epsilon) and np.allclose(values, gain / np.sqrt(points + epsilon), 1e-5, 0))
    return float(gain), max(float(epsilon), _LEAST_EPSILON)
