"""Converters for nodes that hold other nodes, and for the sequences that those pass about."""

import itertools
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from ossicle.compiler.importers.standard_onnx import limits
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.movement import sliced
from ossicle.compiler.importers.standard_onnx.reading import opset_of
from ossicle.compiler.importers.standard_onnx.translation import NodesRefusedError, output_names
from ossicle.compiler.importers.standard_onnx.values import FUNCTIONS, OnnxBuilder, OnnxNode, OnnxValue


def _run(node: OnnxNode, attribute: str, arguments: Sequence[OnnxValue] = ()) -> list[OnnxValue]:
    body = node.attributes[attribute]
    node.scope.graph.visits += 1
    results = node.scope.run(body, dict(zip((each.name for each in body.input), arguments, strict=True)))
    if missing := set(output_names(body)) - results.keys():
        raise ValueError(f"nothing computes {min(missing)!r}")
    return [results[name] for name in output_names(body)]


def _like(value: OnnxValue, model: OnnxValue) -> OnnxValue:
    return replace(value, computed_type=model.dtype)


def _stacked(op: Calls, values: Sequence[OnnxValue], axis: int) -> OnnxValue:
    return _like(op.Concat(*(op.Unsqueeze(each, [axis]) for each in values), axis=axis), values[0])


@RULES.converts("If")
def branch(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """With a condition that follows from shapes and constants, only its branch is imported. Otherwise both
    run on every call."""
    if node.input().is_constant:
        return _run(node, "then_branch" if node.input().data.all() else "else_branch")
    op, pairs = Calls(graph), list(zip(_run(node, "then_branch"), _run(node, "else_branch"), strict=True))
    if any(first.shape != second.shape or first.parts is not None for first, second in pairs):
        raise ValueError("its condition is computed, and its branches give different shapes")
    return [_like(op.Where(graph.reshaped(node.input(), ()), *pair), pair[0]) for pair in pairs]


@RULES.converts("Loop", limits.counted_loop)
def loop(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """Unrolled."""
    op, most = Calls(graph), node.optional(0)
    going, carried = node.optional(1) or op.value(True), list(map(node.input, range(2, len(node.inputs))))
    rows = []
    for step in itertools.islice(itertools.count(), max(int(most.data.item()), 0) if most else None):
        if node.optional(1) and not going.is_constant:
            raise NodesRefusedError(["the number of steps depends on what the network computes"])
        if node.optional(1) and not going.data.all():
            break
        going, *results = _run(node, "body", [op.value(step), going, *carried])
        carried, row = results[: len(carried)], results[len(carried) :]
        rows.append(row)
    return carried + [_stacked(op, column, 0) for column in zip(*rows, strict=True)]


@RULES.converts("Scan")
def scan(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """Unrolled."""
    op, values, count = (
        Calls(graph),
        list(map(node.input, range(len(node.inputs)))),
        node.argument("num_scan_inputs"),
    )
    carried, sources, rows = values[:-count], values[-count:], []

    def ways(side: str, count: int) -> list[tuple[int, int]]:
        axes, turned = (node.argument(f"scan_{side}_{name}", [0] * count) for name in ("axes", "directions"))
        return list(zip(axes, turned, strict=True))

    for step in range(sources[0].shape[ways("input", count)[0][0]]):
        parts = [
            _like(op.Gather(source, -1 - step if turned else step, axis=axis), source)
            for source, (axis, turned) in zip(sources, ways("input", count), strict=True)
        ]
        results = _run(node, "body", carried + parts)
        carried, row = results[: len(carried)], results[len(carried) :]
        rows.append(row)
    columns = list(zip(*rows, strict=True))
    return carried + [
        _stacked(op, column[:: -1 if turned else 1], axis)
        for column, (axis, turned) in zip(columns, ways("output", len(columns)), strict=True)
    ]


@RULES.converts(" ".join(FUNCTIONS))
def function(graph: OnnxBuilder, node: OnnxNode) -> list[OnnxValue]:
    """Spelled out as the standard defines them."""
    schema, body = onnx.defs.get_schema(node.operator, node.opset), onnx.FunctionProto()
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        types = [
            onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            if each
            else onnx.TypeProto()
            for each in node.inputs
        ]
        serialised = node.proto.SerializeToString(), [each.SerializeToString() for each in types]
        body.ParseFromString(schema.get_context_dependent_function(*serialised))  # type: ignore[attr-defined]
    else:
        body = schema.function_body
    defaults = {
        name: each.default_value for name, each in schema.attributes.items() if each.default_value.type
    }
    arguments = {name: value for name, value in zip(body.input, node.inputs, strict=False) if value}
    given = defaults | {each.name: each for each in node.proto.attribute}
    _bind(body.node, given, set(body.input) - arguments.keys())
    scope = replace(node.scope, opset=opset_of(body), values=ChainMap(), stand_ins=dict)
    results = scope.run(body, arguments)
    names = list(zip(body.output, node.wanted, strict=False))
    if not names or any(is_wanted and name not in results for name, is_wanted in names):
        raise ValueError("the standard defines no such result for these options")
    return [results.get(name, node.input()) for name, _ in names]


def _bind(nodes: Sequence[onnx.NodeProto], given: dict[str, onnx.AttributeProto], absent: set[str]) -> None:
    """Write the caller's attributes into a function's nodes, and leave out the inputs that it omits."""
    for inner in nodes:
        inner.input[:] = ["" if name in absent else name for name in inner.input]
        for attribute in list(inner.attribute):
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                inner.attribute.remove(attribute)
            elif attribute.HasField("g"):
                _bind(attribute.g.node, given, absent)


@RULES.converts("SequenceConstruct SequenceEmpty SplitToSequence")
def sequence(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Cost nothing. A sequence cannot be an input or an output of the model."""
    if node.operator != "SplitToSequence":
        return OnnxValue.sequence(list(map(node.input, range(len(node.inputs)))))
    value, axis, sizes = node.input(), node.argument("axis", 0), node.argument("split", 1, 1)
    length = value.shape[axis]
    stops = np.cumsum(sizes).tolist() if isinstance(sizes, list) else [*range(sizes, length, sizes), length]
    parts = [sliced(graph, value, {axis: slice(*span)}) for span in itertools.pairwise([0, *stops])]
    if not node.optional(1) and not node.argument("keepdims", 1):
        parts = [Calls(graph).Squeeze(each, [axis]) for each in parts]
    return OnnxValue.sequence([_like(each, value) for each in parts])


@RULES.converts("ConcatFromSequence SequenceAt SequenceErase SequenceInsert SequenceLength")
def from_sequence(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Places must be constant."""
    op, parts = Calls(graph), list(node.input().parts or ())
    match node.operator:
        case "ConcatFromSequence" if node.argument("new_axis"):
            return _stacked(op, parts, node.argument("axis"))
        case "ConcatFromSequence":
            return _like(op.Concat(*parts, axis=node.argument("axis")), parts[0])
        case "SequenceAt":
            return parts[int(node.input(1).data.item())]
        case "SequenceLength":
            return op.value(len(parts))
        case "SequenceErase":
            del parts[np.ravel(node.argument("position", -1, 1))[0]]
        case _:
            parts.insert(np.ravel(node.argument("position", len(parts), 2))[0], node.input(1))
    return OnnxValue.sequence(parts)
