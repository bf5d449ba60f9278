"""Converters for operators that pick values by index, or that give indices."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.arithmetic import formula
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.constants import evaluate
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.operators.indexed import REDUCTIONS, Lookup, Ranking, Scatter
from ossicle.compiler.tensor import Array


def rearranged(
    graph: OnnxBuilder,
    values: Sequence[OnnxValue],
    move: Callable[..., Array],
    order: Sequence[int] | None = None,
) -> OnnxValue:
    """What `move` makes of the values. It is given their elements' numbers, and may pad with zeros."""
    sources, operands = [graph.constant(np.zeros(1, np.float32))], []
    for value in map(graph.as_float, values):
        numbers = sum(source.size for source in sources) + np.arange(value.tensor.size, dtype=np.float64)
        operands.append(numbers.reshape(value.stored_shape).transpose(np.argsort(value.order)))
        sources.append(value.tensor)
    result = move(*operands).astype(np.int64)
    if not result.size:
        return graph.empty(result.shape)
    checked_shape(result.shape)
    order = tuple(order or (values[0].order if values[0].rank == result.ndim else range(result.ndim)))
    return OnnxValue(graph.pick(sources, np.atleast_1d(result.transpose(order))), result.shape, order)


@RULES.converts(
    "Compress DepthToSpace Expand ReverseSequence SpaceToDepth Tile Trilu", limits.constant_operands
)
def pick(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """A strided copy where the indices allow, and otherwise a table."""
    if {node.argument("batch_axis", 1), node.argument("time_axis", 0)} != {0, 1}:
        raise ValueError("the batch and time must be the first two axes")
    others = [value.data if value else None for value in node.inputs[1:]]
    return rearranged(graph, [node.input()], lambda numbers: evaluate(node, [numbers, *others])[0])


@RULES.converts("Gather GatherElements GatherND")
def gather(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """With constant indices, a strided copy or a table. With computed ones, float32."""
    value, indices = node.input(0), node.input(1)
    if indices.is_constant:
        return rearranged(
            graph, [value], lambda each: evaluate(node, [each, indices.data.astype(np.int64)])[0]
        )
    places = _places(graph, node)
    operands = [graph.arranged(graph.as_float(value)), graph.arranged(places)]
    return OnnxValue(graph.add(Lookup, operands, places.shape, None), places.shape, tuple(range(places.rank)))


@RULES.converts("Scatter ScatterElements ScatterND")
def scatter(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """With constant indices and no reduction, a strided copy or a table. Otherwise, float32."""
    value, indices, updates = map(node.input, range(3))
    reduction = node.argument("reduction", "none")
    if node.operator == "Scatter":
        node = replace(node, operator="ScatterElements", opset=11)
    if not updates.tensor.size:
        return value
    if reduction == "mean":
        op, options = Calls(graph), node.attributes | {"reduction": "add"}
        sums = op.call(node.operator, value, indices, updates, **options)
        counts = op.call(node.operator, np.ones(value.shape), indices, np.ones(updates.shape), **options)
        means = formula(graph, "Div", sums, counts)
        return op.Floor(means) if value.is_whole else means
    if indices.is_constant and reduction == "none":
        chosen = indices.data.astype(np.int64)
        return rearranged(graph, [value, updates], lambda old, new: evaluate(node, [old, chosen, new])[0])
    gathering = replace(
        node, operator=node.operator.replace("Scatter", "Gather"), attributes=dict(node.attributes)
    )
    gathering.attributes.pop("reduction", None)
    places = _places(graph, gathering)
    if places.shape != updates.shape or reduction not in ("none", *REDUCTIONS):
        raise ValueError("its updates do not fit its indices, or its reduction is unknown")
    operands = [graph.arranged(graph.as_float(each)) for each in (value, places, updates)]
    reduction = None if reduction == "none" else reduction
    return OnnxValue.of(graph.add(Scatter, operands, value.shape, None, reduction=reduction))


def _places(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """The flat index of each value that a gather gives."""
    op, shape, indices = Calls(graph), node.input(0).shape, node.input(1)
    numbers = np.arange(math.prod(shape)).reshape(shape)
    if indices.is_constant:
        return op.value(evaluate(node, [numbers, indices.data.astype(np.int64)])[0])
    bases, first = evaluate(node, [numbers, np.zeros(indices.shape, np.int64)])[0], len(graph.nodes)
    if node.operator == "GatherND":
        axes = [node.argument("batch_dims", 0) + each for each in range(indices.shape[-1])]
    else:
        axes = [range(len(shape))[node.argument("axis", 0)]]
    sizes, strides = np.squeeze([[shape[axis], math.prod(shape[axis + 1 :])] for axis in axes]).T
    offsets = op.Mul(op.Add(indices, op.Mul(op.Less(indices, 0), sizes)), strides)
    if node.operator == "GatherND":
        offsets = op.ReduceSum(offsets, [-1], keepdims=0)
    if node.operator != "GatherElements":
        offsets = graph.reshaped(offsets, [*offsets.shape, *[1] * (len(shape) - axes[-1] - 1)])
    places = op.Add(offsets, bases)
    graph.keep_in_float32(first)
    return places


@RULES.converts("TensorScatter")
def cache_update(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """A scatter."""
    op, cache, update, first = Calls(graph), node.input(0), node.input(1), len(graph.nodes)
    axis = range(cache.rank)[node.argument("axis", -2)]
    starts = op.Reshape(node.optional(2) or [0], [-1, *[1] * (cache.rank - 1)])
    indices = op.Add(starts, np.indices(update.shape)[axis])
    if node.argument("mode") == "circular":
        indices = op.Mod(indices, float(cache.shape[axis]), fmod=1)
    graph.keep_in_float32(first)
    return op.ScatterElements(cache, indices, update, axis=axis)


def _ranked(graph: OnnxBuilder, value: OnnxValue, axis: int, count: int, greatest: bool) -> OnnxValue:
    along = range(value.rank)[axis]
    if count > value.shape[along]:
        raise ValueError(f"there are not {count} values to choose")
    order = [*(each for each in value.order if each != along), along]
    source = graph.arranged(value, order)
    return OnnxValue.of(
        graph.add(Ranking, [source], [*source.shape[:-1], count], None, greatest=greatest), order
    )


@RULES.converts("ArgMax ArgMin TopK Hardmax OneHot")
def rank(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue | list[OnnxValue]:
    """In float32. The `k` and the depth must be constant."""
    op, value = Calls(graph), node.input()
    if node.operator == "TopK":
        axis, count = node.argument("axis", -1), int(np.ravel(node.argument("k", position=1))[0])
        indices = _ranked(graph, value, axis, count, bool(node.argument("largest", 1)))
        return [op.GatherElements(value, indices, axis=axis), indices]
    if node.operator == "OneHot":
        return _one_hot(op, node)
    if node.operator == "Hardmax":
        axes = limits.softmax_axes(node)
        rows = op.Reshape(
            value, [math.prod(value.shape[: axes[0]]), -1, math.prod(value.shape[axes[-1] + 1 :])]
        )
        chosen = op.Equal(_ranked(graph, rows, 1, 1, greatest=True), np.arange(rows.shape[1])[:, None])
        return graph.reshaped(chosen, value.shape)
    axis, from_end = node.argument("axis", 0), node.argument("select_last_index")
    source = op.Slice(value, [-1], [-(2**31)], [axis], [-1]) if from_end else value
    indices = _ranked(graph, source, axis, 1, node.operator == "ArgMax")
    indices = op.Sub(value.shape[axis] - 1, indices) if from_end else indices
    return indices if node.argument("keepdims", 1) else op.Squeeze(indices, [axis])


def _one_hot(op: Calls, node: OnnxNode) -> OnnxValue:
    value, (depth,), first = node.input(), checked_shape(node.input(1).data.ravel()), len(op.graph.nodes)
    axis = range(value.rank + 1)[node.argument("axis", -1)]
    classes = np.arange(depth).reshape(-1, *[1] * (value.rank - axis))
    whole = op.Unsqueeze(value if value.is_whole else op.Sub(value, op.Mod(value, 1.0, fmod=1)), [axis])
    is_on = op.Or(op.Equal(whole, classes), op.Equal(whole, classes - depth))
    op.graph.keep_in_float32(first)
    return op.Where(is_on, op.Gather(node.input(2), 1), op.Gather(node.input(2), 0))
