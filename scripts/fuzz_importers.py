"""Import mutated copies of models, each in a process of its own under a cap on time and memory.

A copy must be refused with a message, or compile and give what onnxruntime or TFLite Micro gives.
Usage: fuzz_importers.py COPIES_OF_EACH MODEL...   Copies that fail are left beside their model.
"""

import os
import resource
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime  # noqa: F401  Loaded once, and not by each process.
from tflite_builder import run_tflite_micro

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.graph import Graph
from ossicle.compiler.importers import import_model
from ossicle.compiler.importers.standard_onnx import RULES
from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference
from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.tensor import Array
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import InputError
from ossicle.workflows.samples import made_up_samples

MOST_SECONDS, MOST_BYTES = 30, 4 * 2**30
NEEDED_DB = 30
REFUSED, RIGHT, UNJUDGED, FAULT = "refused", "right", "compiled, but the reference cannot run it", "FAULT"
_ODD_NUMBERS = [0, 0, 1, 1, 2, 3, 4, -1, -2, 7, 100, 2**16, 2**31 - 1]


def with_bytes_changed(content: bytes, random: np.random.Generator) -> bytes:
    """Anywhere, or in a word that holds a small number: an index, a size or an option."""
    if random.random() < 0.05:
        return content[: random.integers(len(content))]
    changed = np.frombuffer(content, np.uint8).copy()
    words = changed[: len(changed) // 4 * 4].view(np.int32)
    small = np.flatnonzero((words >= -1) & (words < 128))
    if small.size and random.random() < 0.7:
        words[random.choice(small)] = random.choice(_ODD_NUMBERS)
    else:
        changed[random.integers(len(changed), size=2)] = random.integers(256, size=2)
    return changed.tobytes()


def with_a_field_changed(model: onnx.ModelProto, random: np.random.Generator) -> bytes:
    def any_of(items):
        return items[random.integers(len(items))]

    graph, number = model.graph, any_of(_ODD_NUMBERS)
    node = any_of(graph.node)
    attributes = [each for other in graph.node for each in other.attribute if not each.HasField("t")]
    tensors = [*graph.initializer, *(each.t for other in graph.node for each in other.attribute)]
    indices = [each for each in tensors if each.data_type == onnx.TensorProto.INT64 and 0 not in each.dims]
    match random.integers(8):
        case 0 | 1 if attributes:
            attribute = any_of(attributes)
            if attribute.ints:
                attribute.ints[random.integers(len(attribute.ints))] = number
            else:
                setattr(attribute, "f" if attribute.HasField("f") else "i", number)
        case 2 | 3 if indices:
            tensor = any_of(indices)
            values = onnx.numpy_helper.to_array(tensor).copy()
            values.flat[random.integers(values.size)] = number
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        case 4 if node.input:
            names = [each.name for each in (*graph.input, *graph.initializer)]
            names += [name for other in graph.node for name in other.output]
            node.input[random.integers(len(node.input))] = any_of(["", *names])
        case 5 if axes := any_of(graph.input).type.tensor_type.shape.dim:
            any_of(axes).dim_value = number
        case 6:
            model.opset_import[0].version = int(random.integers(7, 31))
        case _:
            node.op_type = any_of(list(RULES.by_operator))
            del node.attribute[: int(random.integers(2)) * len(node.attribute)]
    return model.SerializeToString()


def reference_outputs(path: Path, graph: Graph, frames: list[Array]) -> list[Array]:
    if path.suffix == ".tflite":
        calls = run_tflite_micro(path, len(graph.outputs), zip(*frames, strict=True))
        return list(map(np.array, zip(*calls, strict=True)))
    named = {tensor.name: values for tensor, values in zip(graph.inputs, frames, strict=True)}
    results = OnnxReference(onnx.load_from_string(graph.source or b"")).stream(named, graph.feedback)
    return [results[tensor.name] for tensor in graph.outputs]


def compiled_and_run(path: Path) -> tuple[Graph, list[Array], list[Array]]:
    graph = import_model(path)
    if path.suffix == ".tflite" and graph.feedback:
        graph = import_model(path, {})
    frames = [values[:3] for values in made_up_samples(graph.inputs)]
    ranges = None if graph.is_quantised else calibrate(graph, [frames])
    assert compile_network(graph, ranges, backend="portable").files
    return graph, frames, Interpreter(graph).run(frames)


def judge(path: Path, report: int) -> None:
    """The last verdict written stands, so a reference that crashes is no fault of ours."""

    def say(verdict: str) -> None:
        os.write(report, f"{verdict}\n".encode())

    try:
        graph, frames, found = compiled_and_run(path)
    except InputError:
        return say(REFUSED)
    except Exception:
        return say(f"{FAULT} {traceback.format_exc(-3)!r}")
    say(UNJUDGED)
    for ours, theirs in zip(found, reference_outputs(path, graph, frames), strict=True):
        wanted = theirs.astype(np.float64).ravel()
        if not np.abs(wanted).max() < 1e12:
            return None
        needed = 200 if graph.is_quantised else NEEDED_DB
        if wanted.size != ours.size or (
            agreement_db(wanted, ours.ravel()) < needed and np.ptp(wanted) > 1e-5
        ):
            return say(f"{FAULT} a wrong result")
    return say(RIGHT)


def capped_verdict(path: Path) -> str:
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
            for kind, most in (("CPU", MOST_SECONDS), ("AS", MOST_BYTES), ("CORE", 0)):
                resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (most, most))
            judge(path, writer)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as report:
        verdicts = report.read().splitlines()
    os.waitpid(child, 0)
    return verdicts[-1] if verdicts else f"{FAULT} it crashed, or ran past a cap"


def main() -> int:
    warnings.simplefilter("ignore")
    counts = Counter[str]()
    for seed, source in enumerate(map(Path, sys.argv[2:])):
        compiled_and_run(source)  # So that each process finds libraries and templates loaded.
        for index in range(int(sys.argv[1])):
            random, copy = np.random.default_rng([seed, index]), source.with_stem(f"{source.stem}.{index}")
            by_field = source.suffix == ".onnx" and index % 4
            copy.write_bytes(
                with_a_field_changed(onnx.load(source), random)
                if by_field
                else with_bytes_changed(source.read_bytes(), random)
            )
            if (verdict := capped_verdict(copy)).startswith(FAULT):
                print(copy, verdict, flush=True)
            else:
                copy.unlink()
            counts[FAULT if verdict.startswith(FAULT) else verdict] += 1
    print(dict(counts))
    return int(FAULT in counts)


if __name__ == "__main__":
    sys.exit(main())
