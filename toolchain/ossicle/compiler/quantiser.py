"""Turns a float graph with ranges into an integer one: int8 weights, and each tensor in its own type."""

from dataclasses import replace

from ossicle.compiler.arithmetic import ACCUMULATOR_LIMIT
from ossicle.compiler.backends import Backend
from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.operators.floats import in_float
from ossicle.compiler.operators.floats.layer import Convert
from ossicle.compiler.operators.shape import Rearrangement, Rescale
from ossicle.compiler.passes.bounds import ranges_to_hold
from ossicle.compiler.tensor import NumberType, Quantisation, Range, Tensor
from ossicle.support.errors import InputError

HEADROOM = 4.0
"""int16 tensors hold this many times their calibrated peak, so that louder input than any seen does not
clip. The 14 bits left are still far finer than the weights' eight."""

_MOST_SPARE_BITS = 3
_WIDE_EXTRA_BITS = 12
"""Of an int32 input's 16 more, those that make its steps finer. The rest are headroom."""
_SMALLEST_PEAK = 1e-6


def format_for(
    extent: Range, number_type: NumberType, spare_bits: int = 0, held: Range | None = None
) -> Quantisation:
    """int16 is symmetric, with headroom. int8 has no steps to spare, and takes a zero point.

    Either holds the range `held` as well.
    """
    held = held or extent
    if number_type is NumberType.INT16:
        steps = 2 ** (15 - spare_bits)
        peak = max(max(extent.peak, _SMALLEST_PEAK) * HEADROOM, held.peak)
        return Quantisation(16, peak / steps, spare_bits=spare_bits)
    low, high = extent.union(held).union(Range(0.0, _SMALLEST_PEAK))
    scale = (high - low) / 255
    return Quantisation(8, scale, round(-128 - low / scale))


def prefer_type(graph: Graph, number_type: NumberType) -> None:
    """Plan this type for every tensor whose layer can make it."""
    for node in graph.nodes:
        if node.keeps_format:
            node.output.number_type = node.inputs[0].number_type
        elif number_type in node.number_types and node.output.number_type is not NumberType.FLOAT32:
            node.output.number_type = number_type


def quantise_graph(graph: Graph, backend: Backend) -> None:
    """In place, each tensor to its `number_type`. The graph's own outputs end as int16."""
    spare_bits, held = _spare_bits(graph), ranges_to_hold(graph)
    converted: dict[tuple[Tensor, Quantisation | None], Tensor] = {}
    nodes: list[Operator] = []

    def in_format(tensor: Tensor, wanted: Quantisation | None) -> Tensor:
        """None is float32."""
        if (tensor.quantisation and replace(tensor.format, spare_bits=0)) == wanted:
            return tensor
        if (tensor, wanted) not in converted:
            number_type = NumberType.of(wanted.bits) if wanted else NumberType.FLOAT32
            copy = replace(tensor, quantisation=wanted, number_type=number_type)
            if tensor.constant is None:
                copy.name = f"{tensor.name}.{copy.number_type}"
                kind = Rescale if wanted and tensor.quantisation else Convert
                nodes.append(kind(name=copy.name, inputs=[tensor], output=copy))
            elif wanted:
                copy.constant = wanted.quantise(tensor.constant)
            converted[tensor, wanted] = copy
        return converted[tensor, wanted]

    def format_of(tensor: Tensor, number_type: NumberType, spare: int = 0) -> Quantisation:
        if tensor.is_whole and number_type is NumberType.INT16 and not spare:
            return Quantisation(16, 2.0 ** (int(tensor.extent.peak) >> 15).bit_length())
        return format_for(tensor.extent, number_type, spare, held.get(tensor))

    def as_type(tensor: Tensor, wanted: NumberType) -> Tensor:
        if tensor.constant is None and tensor.number_type is wanted:
            return tensor
        spare = spare_bits.get(tensor, 0) if tensor.number_type is NumberType.FLOAT32 else 0
        return in_format(tensor, format_of(tensor, wanted, spare))

    for index, tensor in enumerate(graph.inputs):
        if tensor.number_type is NumberType.FLOAT32:
            step = 1.0 if tensor.is_whole else format_of(tensor, NumberType.INT16).scale / 2**_WIDE_EXTRA_BITS
            graph.inputs[index] = replace(tensor, quantisation=Quantisation(32, step))
            tensor.name += f".{NumberType.FLOAT32}"
            nodes.append(Convert(name=tensor.name, inputs=[graph.inputs[index]], output=tensor))
        else:
            tensor.quantisation = format_of(tensor, tensor.number_type)
    for node in graph.nodes:
        output = node.output
        if node.keeps_format:
            output.number_type = node.inputs[0].number_type
        if output.number_type is NumberType.FLOAT32:
            node.inputs = [in_format(tensor, None) for tensor in node.inputs]
            nodes.append(in_float(node))
            continue
        assert node.keeps_format or output.number_type in node.number_types, (
            f"{node.kind} cannot make that type"
        )
        if node.input_format:
            node.inputs = [in_format(tensor, node.input_format) for tensor in node.inputs]
        elif not (node.mixes_types and backend.accepts(node)):
            node.inputs = [as_type(tensor, output.number_type) for tensor in node.inputs]
        else:
            node.inputs = [
                each if each.quantisation else as_type(each, NumberType.INT16) for each in node.inputs
            ]
        spare = spare_bits[output] if node.honours_spare_bits else 0
        proposed = format_for(output.extent, output.number_type, spare, held.get(output))
        if output.narrow:
            peak = max(output.extent.union(held.get(output, output.extent)).peak, _SMALLEST_PEAK)
            proposed = Quantisation(16, peak / 127, spare_bits=8)
        output.quantisation = node.choose_output(proposed)
        node.quantise(backend.rounding(output.number_type.bits))
        nodes.append(node)
    graph.outputs = [as_type(tensor, NumberType.INT16) for tensor in graph.outputs]
    graph.nodes = nodes


def check_accumulators(graph: Graph) -> None:
    for node in graph.nodes:
        if node.largest_accumulator() > ACCUMULATOR_LIMIT:
            raise InputError(
                f"layer {node.name!r} could overflow a 32-bit sum: it has too many or too large weights"
            )


def _spare_bits(graph: Graph) -> dict[Tensor, int]:
    """Long sums cost less precision with a narrower input than with coarser weights."""
    wishes = {node.output: 0 for node in graph.nodes}
    for node in reversed(graph.nodes):
        wish = wishes[node.output] if isinstance(node, Rearrangement) else node.spare_input_bits()
        if node.output.number_type is NumberType.FLOAT32 and not isinstance(node, Rearrangement):
            wish = 0
        for tensor in node.inputs:
            wishes[tensor] = max(wishes.get(tensor, 0), min(wish, _MOST_SPARE_BITS))
    return wishes
