"""Run the onnx package's node tests through the generated C, and write the counts into docs/operators.md."""

import re
import tempfile
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from operator_table import DOCS

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import CompiledNetwork, compile_network
from ossicle.compiler.graph import Graph
from ossicle.compiler.host import HostNetwork
from ossicle.compiler.importers import import_onnx
from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.tensor import Array
from ossicle.support import atomic
from ossicle.support.errors import InputError

FLOAT_SHARE, INTEGER_SHARE = 0.001, 0.03
_LAYERS_AT_ONCE = 250
"""In one C file. The memory plan takes time by their square."""
_NO_COMPUTATION = {
    *("BlackmanWindow", "Constant", "ConstantOfShape", "EyeLike", "HammingWindow", "HannWindow", "IsNaN"),
    *("MelWeightMatrix", "Range", "Shape", "Size", "Bernoulli", "ImageDecoder", "TfIdfVectorizer"),
    *("OptionalGetElement", "OptionalHasElement"),
}


@dataclass
class NodeCase:
    name: str
    operator: str
    model: onnx.ModelProto
    inputs: dict[str, Array]
    expected: list[Array]

    def imports(self, folder: Path) -> Iterator[Graph]:
        """With every input computed, then the floats alone, then the first: those that are accepted."""
        names = [name for name, values in self.inputs.items() if values.size and np.isfinite(values).all()]
        floats = [name for name in names if self.inputs[name].dtype.kind == "f"]
        for computed in dict.fromkeys(map(tuple, (names, floats, names[:2], names[:1]))):
            model = onnx.ModelProto()
            model.CopyFrom(self.model)
            fixed = self.inputs.keys() - set(computed)
            model.graph.initializer.extend(numpy_helper.from_array(self.inputs[name], name) for name in fixed)
            onnx.save(model, folder / "case.onnx")
            with suppress(InputError):
                yield import_onnx(folder / "case.onnx", state={})

    def feeds(self, graph: Graph) -> list[Array]:
        return [self.inputs[tensor.name][None].astype(np.float32) for tensor in graph.inputs]

    def check_meaning(self, graph: Graph) -> None:
        with np.errstate(all="ignore"):
            results = Interpreter(graph).run(self.feeds(graph))
        for found, expected in zip(results, self.expected, strict=True):
            wanted = np.atleast_1d(expected).astype(np.float32)
            tolerance = 3e-2 if expected.dtype == np.float16 else 1e-3
            assert found[0].shape == wanted.shape, self.name
            np.testing.assert_allclose(found[0], wanted, tolerance, tolerance / 10, err_msg=self.name)

    def compiled(self, graph: Graph, in_float: bool) -> CompiledNetwork:
        precise = [node.name for node in graph.nodes] if in_float else []
        return compile_network(
            graph, calibrate(graph, [self.feeds(graph)]), backend="portable", precise=precise
        )

    def check_arithmetic(self, graph: Graph, compiled: CompiledNetwork, share: float) -> list[Array]:
        """No error is above this share of the largest value. It gives the integer inputs."""
        steps = [
            each.format.quantise(values)
            for each, values in zip(compiled.inputs, self.feeds(graph), strict=True)
        ]
        rounded = [each.real(values) for each, values in zip(compiled.inputs, steps, strict=True)]
        results = Interpreter(compiled.graph).run(steps), Interpreter(graph).run(rounded)
        for tensor, found, wanted in zip(compiled.outputs, *results, strict=True):
            allowed = share * np.abs(wanted).max() + 2 * tensor.format.scale
            np.testing.assert_allclose(tensor.real(found), wanted, atol=allowed, err_msg=self.name)
        return steps


@cache
def node_cases() -> list[NodeCase]:
    """Those of one standard operator that computes on finite numbers of NumPy's types."""
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    cases = []
    for test in tests:
        first, *others = test.model.graph.node
        if others or first.domain or first.op_type in _NO_COMPUTATION or "expanded" in test.name:
            continue
        inputs, outputs = (list(map(_as_array, side)) for side in test.data_sets[0])
        are_numbers = all(
            each.dtype.kind in "fiub" and each.dtype.type.__module__ == "numpy"
            for each in (*inputs, *outputs)
        )
        if are_numbers and all(each.size and np.isfinite(each).all() for each in (*inputs[:1], *outputs)):
            named = {each.name: values for each, values in zip(test.model.graph.input, inputs, strict=True)}
            cases.append(NodeCase(test.name, first.op_type, test.model, named, outputs))
    return cases


def _as_array(value: object) -> Array:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.array(None if isinstance(value, list) else value)


def as_one(networks: list[CompiledNetwork]) -> CompiledNetwork:
    """Side by side, so that the C compiler starts once."""
    graph = Graph(
        *(
            [each for net in networks for each in getattr(net.graph, part)]
            for part in ("inputs", "outputs", "nodes")
        )
    )
    kernels = [kernel for network in networks for kernel in network.kernels]
    return CompiledNetwork(graph, None, kernels, "portable", "model", 0, 0)


def check_c(networks: list[CompiledNetwork], inputs: list[Array]) -> None:
    whole = as_one(networks)
    for found, wanted in zip(
        HostNetwork(whole).run(inputs), Interpreter(whole.graph).run(inputs), strict=True
    ):
        np.testing.assert_array_equal(found, wanted)


def passed_in_c(cases: list[NodeCase], folder: Path) -> Iterator[NodeCase]:
    """Those that mean what they should. Their C must give the interpreter's bits, in either form."""
    networks, inputs = [], []
    for case in cases:
        with suppress(AssertionError):
            if graph := next(case.imports(folder), None):
                case.check_meaning(graph)
                builds = [case.compiled(graph, in_float) for in_float in (True, False)]
                steps = list(
                    map(case.check_arithmetic, [graph] * 2, builds, (FLOAT_SHARE, INTEGER_SHARE), strict=True)
                )
                networks += builds
                inputs += steps[0] + steps[1]
                yield case
        if networks and (case is cases[-1] or sum(len(each.kernels) for each in networks) > _LAYERS_AT_ONCE):
            check_c(networks, inputs)
            networks, inputs = [], []


def main() -> None:
    cases = node_cases()
    with tempfile.TemporaryDirectory() as folder:
        passed = Counter(case.operator for case in passed_in_c(cases, Path(folder)))
    totals = sorted(Counter(case.operator for case in cases).items())
    counts = ", ".join(f"`{name}`\N{NO-BREAK SPACE}{passed[name]}/{total}" for name, total in totals)
    text = textwrap.fill(
        f"With onnx {onnx.__version__}, {passed.total()} of {len(cases)} pass: {counts}.", 120
    )
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    page = re.sub(
        r"(?s)(<!-- scripts/onnx_node_tests.py -->\n).*?(<!-- end -->)",
        rf"\1\n{text}\n\n\2",
        DOCS.read_text("utf-8"),
    )
    atomic.write_text(DOCS, page)


if __name__ == "__main__":
    main()
