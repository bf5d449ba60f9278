"""Converts the nodes of a model, a subgraph or a function body in turn."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import onnx

from ossicle.compiler.importers.rules import UNKNOWN_OPERATOR, ImportRule, printable
from ossicle.compiler.importers.standard_onnx.constants import fold_constants
from ossicle.compiler.importers.standard_onnx.limits import ONLY_FOLDED, RULES, WHY_NOT
from ossicle.compiler.importers.standard_onnx.number_types import with_types
from ossicle.compiler.importers.standard_onnx.reading import STANDARD_DOMAINS, attributes_of, names_read
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue

MAX_NODES, MAX_LAYERS = 50_000, 20_000
"""With loops unrolled and functions spelled out."""

_SAME_AS_STANDARD = {("com.microsoft", "QuantizeLinear"), ("com.microsoft", "DequantizeLinear")}
Body = onnx.GraphProto | onnx.FunctionProto


class NodesRefusedError(Exception):
    def __init__(self, refusals: list[str]) -> None:
        self.refusals = refusals


class TooManyNodesError(Exception):
    """The import stops at once."""


@dataclass(frozen=True)
class Scope:
    graph: OnnxBuilder
    opset: int
    values: ChainMap[str, OnnxValue]
    stand_ins: Callable[[], Mapping[str, OnnxValue]] = dict
    """For refused nodes' outputs, so that later nodes are judged on their own merits."""

    def run(self, body: Body, arguments: Mapping[str, OnnxValue]) -> dict[str, OnnxValue]:
        """The body's outputs by name, less those of a function that nothing makes."""
        scope, refusals = replace(self, values=self.values.new_child(dict(arguments))), []
        read, is_graph = (
            set(output_names(body)).union(*map(names_read, body.node)),
            isinstance(body, onnx.GraphProto),
        )
        for tensor in body.initializer if isinstance(body, onnx.GraphProto) else ():
            scope.values[tensor.name] = OnnxValue.of(self.graph.constant(onnx.numpy_helper.to_array(tensor)))
        for index, proto in enumerate(body.node):
            if is_graph:
                self.graph.label = printable(proto.name.strip("/")) or f"{proto.op_type}_{index}"
            title = f"node {index} ({printable(_operator(proto))} {printable(proto.name)!r})"
            try:
                reason = scope._add(proto, read)
                found = [f"{title}: {reason}"] if reason else []
            except NodesRefusedError as error:
                found = [f"{title}, within it {each}" for each in error.refusals]
            if found:
                refusals += found
                scope.values.update({name: v for name in proto.output if (v := self.stand_ins().get(name))})
        if refusals:
            raise NodesRefusedError(refusals)
        return {name: scope.values[name] for name in output_names(body) if name in scope.values}

    def _add(self, proto: onnx.NodeProto, read: set[str]) -> str | None:
        operator = _operator(proto)
        unknown = (
            None
            if operator in RULES.by_operator
            else WHY_NOT.get(operator) or WHY_NOT.get(proto.domain, UNKNOWN_OPERATOR)
        )
        self.graph.visits += 1
        if self.graph.visits > MAX_NODES or len(self.graph.nodes) > MAX_LAYERS:
            raise TooManyNodesError(
                f"it comes to more than the limit of {MAX_NODES:,} nodes or {MAX_LAYERS:,} layers"
            )
        if any(name and name not in self.values for name in proto.input):
            # It follows a refused node whose output has no known shape, so only its name can be judged.
            return None if operator in ONLY_FOLDED else unknown
        operands = tuple(map(self.values.get, proto.input))
        wanted = tuple(bool(name) and name in read for name in proto.output)
        node = OnnxNode(operator, self.opset, operands, wanted, attributes_of(proto), proto, self)
        if results := fold_constants(self.graph, node):
            self.values.update(zip(proto.output, results, strict=False))
            return None

        def convert(rule: ImportRule) -> None:
            first = len(self.graph.nodes)
            results = rule.convert(self.graph, node)
            typed = with_types(
                self.graph, node, [results] if isinstance(results, OnnxValue) else results, first
            )
            self.values.update(
                (name, value) for name, value in zip(proto.output, typed, strict=False) if name
            )

        return unknown or RULES.apply(operator, node, convert)


def output_names(body: Body) -> Sequence[str]:
    return [each if isinstance(each, str) else each.name for each in body.output]


def _operator(proto: onnx.NodeProto) -> str:
    is_standard = proto.domain in STANDARD_DOMAINS or (proto.domain, proto.op_type) in _SAME_AS_STANDARD
    return proto.op_type if is_standard else f"{proto.domain}.{proto.op_type}"
