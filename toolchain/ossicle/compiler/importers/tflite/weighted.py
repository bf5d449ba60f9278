"""Converters for the operators that have weights."""

from typing import Any

import numpy as np

from ossicle.compiler.arithmetic import Requantisation
from ossicle.compiler.importers.builder import GraphBuilder
from ossicle.compiler.importers.geometry import reach_of, same_padding
from ossicle.compiler.importers.tflite import limits
from ossicle.compiler.importers.tflite.flatfile import FileNode, FileTensor
from ossicle.compiler.importers.tflite.translation import RULES, TfliteBuilder, clamp_of, format_of
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.lstm_int8 import GATE_SCALE, Int8Steps
from ossicle.compiler.operators.recurrent import Lstm
from ossicle.compiler.operators.svdf import SvdfFilter
from ossicle.compiler.tensor import Array, Quantisation, Tensor
from ossicle.compiler.tflite_arithmetic import scaling

VALID = 1
_WEIGHTED = (limits.int8_only, limits.constant_operands, limits.symmetric_weights, limits.clamping_activation)


def _per_channel(ratios: Array | float, channels: int) -> Requantisation:
    if not np.all((np.asarray(ratios) >= 0) & (np.asarray(ratios) < 2**30)):
        raise ValueError("its scales are out of range")
    return scaling(np.broadcast_to(ratios, channels))


def _dense_ratios(source: FileTensor, weight: FileTensor, output_scale: float) -> Array:
    """With one scale for all weights, TFLite multiplies the scales in single precision."""
    precision: Any = np.float32 if weight.scales.size == 1 else np.float64
    return np.asarray(
        (weight.scales.astype(precision) * precision(source.scale)).astype(np.float64) / output_scale
    )


def _bias(node: FileNode, position: int, channels: int) -> Array:
    bias = node.optional(position)
    return np.zeros(channels, np.int32) if bias is None else bias.values.reshape(channels).astype(np.int32)


def _filter_fields(node: FileNode, source: FileTensor, channels: int) -> dict[str, Any]:
    ratios = source.scale * node.input(1).scales.astype(np.float64) / node.output.scale
    return {
        "stride": (node.option("StrideH"), node.option("StrideW")),
        "clamp": clamp_of(node),
        "requantisation": _per_channel(ratios, channels),
    }


def _convolve(graph: TfliteBuilder, node: FileNode, weight: Array) -> Tensor:
    source = graph.operand(node)
    source = graph.reshape(source, (1, *source.image_shape))
    fields = _filter_fields(node, node.input(), len(weight))
    dilation = (node.options.get("DilationHFactor", 1), node.options.get("DilationWFactor", 1))
    padding = same_padding(source.shape[1:], reach_of(weight.shape[1:3], dilation), fields["stride"])
    fields.update(dilation=dilation, padding=(0, 0, 0, 0) if node.option("Padding") == VALID else padding)
    return graph.convolve(source, weight, _bias(node, 2, len(weight)), format_of(node.output), **fields)


@RULES.converts("CONV_2D", *_WEIGHTED, limits.one_image_or_rows)
def convolution(graph: TfliteBuilder, node: FileNode) -> Tensor:
    """Any stride and dilation. Groups cost as much as one group."""
    return _convolve(graph, node, node.input(1).values)


@RULES.converts("DEPTHWISE_CONV_2D", *_WEIGHTED, limits.one_image_or_rows, limits.true_multiplier)
def depthwise_convolution(graph: TfliteBuilder, node: FileNode) -> Tensor:
    """Any multiplier, stride and dilation."""
    return _convolve(graph, node, np.ascontiguousarray(node.input(1).values.transpose(3, 1, 2, 0)))


@RULES.converts(
    "TRANSPOSE_CONV",
    limits.int8_transposed,
    limits.symmetric_weights,
    limits.clamping_activation,
    limits.one_image,
)
def transposed_convolution(graph: TfliteBuilder, node: FileNode) -> Tensor:
    """Becomes a convolution and a copy."""
    weight, size = node.input(1).values, node.output.shape[1:3]
    fields = _filter_fields(node, node.input(2), len(weight))
    padding = same_padding(size, weight.shape[1:3], fields["stride"])
    starts = (0, 0) if node.option("Padding") == VALID else padding[::2]
    crop = [slice(start, start + length) for start, length in zip(starts, size, strict=True)]
    bias = _bias(node, 3, len(weight))
    return graph.convolve_transposed(
        graph.operand(node, 2), weight, bias, format_of(node.output), crop=crop, **fields
    )


@RULES.converts("FULLY_CONNECTED", *_WEIGHTED, limits.plain_weight_order)
def fully_connected(graph: TfliteBuilder, node: FileNode) -> Tensor:
    """One scale for all weights, or one for each output."""
    source, weight = graph.operand(node), node.input(1)
    outputs, depth = weight.shape
    if source.channels != depth:
        source = graph.reshape(source, (source.size // depth, depth))
    requantisation = _per_channel(_dense_ratios(node.input(), weight, node.output.scale), outputs)
    fields = {"clamp": clamp_of(node), "requantisation": requantisation}
    return graph.dense(source, weight.values, _bias(node, 2, outputs), format_of(node.output), **fields)


def _gate_products(
    graph: GraphBuilder, source: Tensor, declared: FileTensor, weights: list[FileTensor], bias: Array
) -> Tensor:
    ratios = np.concatenate([_dense_ratios(declared, weight, GATE_SCALE) for weight in weights])
    requantisation = _per_channel(np.repeat(ratios, len(bias) // 4), len(bias))
    stacked = np.concatenate([weight.values for weight in weights])
    return graph.dense(source, stacked, bias, Quantisation(16, GATE_SCALE), requantisation=requantisation)


@RULES.converts(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    limits.int8_only,
    limits.plain_lstm,
    limits.lstm_types,
    limits.one_sequence,
)
def lstm(graph: TfliteBuilder, node: FileNode) -> Tensor:
    """One step or many. State is kept between calls, until a reset."""
    hidden, cell, units = node.input(18), node.input(19), node.output.shape[-1]
    weights = [node.input(position) for position in range(1, 9)]
    bias = np.concatenate([_bias(node, position, units) for position in range(12, 16)])
    gates = _gate_products(graph, graph.operand(node), node.input(), weights[:4], bias)
    inner = GraphBuilder()
    inner.label = f"{graph.label}.recurrent"
    _gate_products(inner, Tensor("hidden", (1, units), format_of(hidden)), hidden, weights[4:], 0 * bias)
    clip = int(min(node.option("CellClip") / cell.scale, 2**15 - 1))
    (product,) = inner.nodes
    assert isinstance(product, Conv)
    cell_limits = (-clip, clip) if node.option("CellClip") > 0 else (-(2**15), 2**15 - 1)
    return graph.add(
        Lstm,
        [gates],
        [*gates.shape[:-1], units],
        format_of(node.output),
        weight_hh=product.weight[:, 0, 0],
        **dict.fromkeys(("weight_ih", "bias_ih", "bias_hh"), np.empty(0)),
        axis="positions",
        carried=True,
        int8=Int8Steps(product, cell.scale, cell_limits),
    )


@RULES.converts("SVDF", limits.int8_only, limits.svdf_types, limits.one_sequence)
def svdf(graph: TfliteBuilder, node: FileNode) -> Tensor:
    """State is kept between calls. As in TFLite Micro, the fused activation is ignored."""
    source, feature, time, state = (node.input(position) for position in (0, 1, 2, 4))
    filters, units = feature.shape[0], node.output.size
    if (len(time.shape), time.shape[0], units * node.option("Rank")) != (2, filters, filters):
        raise ValueError("its filters do not match its rank and outputs")
    first, second = (
        float(np.float32(values.scale) * np.float32(weight.scale) / np.float32(result.scale))
        for values, weight, result in ((source, feature, state), (state, time, node.output))
    )
    bias, requantisation = np.zeros(filters, np.int32), _per_channel(first, filters)
    row = graph.reshape(graph.operand(node), (1, source.size))
    features = graph.dense(row, feature.values, bias, format_of(state), requantisation=requantisation)
    fields = {"weight": time.values, "bias": _bias(node, 3, units), "requantisation": _per_channel(second, 1)}
    return graph.add(SvdfFilter, [features], [1, units], format_of(node.output), **fields)
