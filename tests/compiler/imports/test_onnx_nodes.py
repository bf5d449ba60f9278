"""Each operator against the results that the onnx package ships."""

import copy
from collections import defaultdict
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx_node_tests import FLOAT_SHARE, INTEGER_SHARE, as_one, node_cases
from sanitised import check_sanitised

from ossicle.compiler.importers.standard_onnx.runtime import NotRunnableError, OnnxReference

# Sixteen bits cannot hold their inputs: one lies on the edge of the domain, and the other spans 10,000.
TOO_FINE = {"test_acosh_example", "test_logsoftmax_large_number"}
# These need float64, or a log-softmax within 0.0002 of zero. On the last, onnxruntime agrees with us.
DIFFERENT = (
    "log1p_near_negative_one_float64",
    "sce_small_loss",
    "large_count_include_pad_is_1_ceil_mode_is_True",
)
MOST_OF_EACH, MOST_VALUES, MOST_LAYERS, PARTS = 4, 10_000, 12, 3


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    """An even sample of each operator's cases. The script runs them all."""
    folder, by_operator = tmp_path_factory.mktemp("nodes"), defaultdict(list)
    for case in node_cases():
        is_small = sum(values.size for values in case.inputs.values()) <= MOST_VALUES
        if is_small and not any(part in case.name for part in DIFFERENT):
            by_operator[case.operator].append(case)
    chosen = [case for cases in by_operator.values() for case in cases[:: -(-len(cases) // MOST_OF_EACH)]]
    return [(case, graph) for case in chosen for graph in case.imports(folder)]


def test_whatever_is_accepted_means_what_onnx_says(accepted):
    refused = {case.operator for case in node_cases()} - {case.operator for case, _ in accepted}
    assert refused == {
        "BitCast",
        "DequantizePacked",
        "NonMaxSuppression",
        "NonZero",
        "Pack",
        "RoiAlign",
        "Unique",
        "Unpack",
    }
    for case, graph in accepted:
        case.check_meaning(graph)


@pytest.mark.parametrize("part", range(PARTS))
def test_the_c_of_each_operator_is_right_in_float32(part, accepted, tmp_path):
    largest_first = sorted(accepted, key=lambda pair: (-len(pair[1].nodes), len(pair[1].inputs)))
    smallest = {case.operator: (case, graph) for case, graph in largest_first if case.name not in TOO_FINE}
    networks, inputs = [], []
    for case, graph in [pair for pair in smallest.values() if len(pair[1].nodes) <= MOST_LAYERS][part::PARTS]:
        case.check_arithmetic(graph, case.compiled(graph, in_float=False), INTEGER_SHARE)
        networks.append(case.compiled(graph, in_float=True))
        inputs += case.check_arithmetic(graph, networks[-1], FLOAT_SHARE)
    check_sanitised(as_one(networks), inputs, tmp_path, ["-O0"])


def test_a_node_with_a_changed_attribute_or_index_is_refused_or_right(accepted, tmp_path):
    random = np.random.default_rng(0)
    for index in random.permutation(len(accepted))[:120]:
        case = copy.deepcopy(accepted[index][0])
        for attribute in case.model.graph.node[0].attribute:
            attribute.i += int(random.integers(-1, 2)) * (attribute.type == attribute.INT)
            attribute.ints[:] = [each + int(random.choice([0, 0, 0, 1, -1])) for each in attribute.ints]
        for name, values in case.inputs.items():
            if values.dtype.kind == "i":
                case.inputs[name] = np.array(
                    values + random.choice([0, 0, 1, -1], values.shape), values.dtype
                )
        if graph := next(case.imports(tmp_path), None):
            feeds = {tensor.name: case.inputs[tensor.name] for tensor in graph.inputs}
            with suppress(NotRunnableError):
                case.expected = list(OnnxReference(onnx.load_from_string(graph.source)).call(feeds).values())
                case.check_meaning(graph)
