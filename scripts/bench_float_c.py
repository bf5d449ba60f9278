"""Counts the instructions of emx-onnx-cgen's float C on the emulated Cortex-M7, for bench.py's table."""

import argparse
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxsim
from bench_imports import SETTINGS, samples_for
from onnxscript import optimizer

from ossicle.compiler.importers import import_model
from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference, declared_inputs
from ossicle.compiler.target import Target, load_core
from ossicle.device.build import build_firmware
from ossicle.device.connect import connect
from ossicle.support.errors import CheckError, OssicleError
from ossicle.support.templates import render_file

CALLS = 4
STACK_BYTES = 2**21
SHIM = Path(__file__).with_name("bench_float_c.h.j2")


def folded(source: bytes, path: Path) -> onnx.ModelProto:
    """With fixed sizes, and with constants and branches folded, which the peer would refuse or run."""
    model = onnx.load_from_string(source)
    for declared in declared_inputs(model):
        for axis in declared.type.tensor_type.shape.dim:
            axis.dim_value = max(axis.dim_value, 1)
    inputs = declared_inputs(model)
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model = onnxsim.simplify(optimizer.optimize(model, num_iterations=8))[0]
    onnx.save(model, path)
    return model


def count(compiler: Path, path: Path, folder: Path) -> float:
    """The mean over a few calls with the state fed back, each checked against ONNX Runtime."""
    graph = import_model(path, **SETTINGS.get(path.stem, {}))
    reference = OnnxReference(folded(graph.source or b"", folder / "peer.onnx"))
    command = [compiler, "compile", "peer.onnx", "--model-name", "peer"]
    command += ["--large-temp-threshold", "0", "--large-weight-threshold", "0"]
    made = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if made.returncode:
        raise CheckError(f"refused: {(made.stderr or made.stdout).strip().splitlines()[-1][:200]}")

    feeds = {name: np.zeros(shape, np.float32) for name, shape in reference.shapes.items()}
    header = render_file(SHIM, inputs=list(feeds.values()), outputs=list(reference.call(feeds).values()))
    files = {"model_network.h": header, "peer.c": (folder / "peer.c").read_text(encoding="utf-8")}
    target = replace(Target.bare(load_core("cortex-m7")), stack_bytes=STACK_BYTES)
    firmware = build_firmware(target, files, folder, kind="network")
    samples, counts = samples_for(path.stem, graph), []
    with connect(target, firmware, True, None, None) as link:
        for call in range(-CALLS, 0):
            feeds |= {name: values[call].reshape(feeds[name].shape) for name, values in samples.items()}
            hop, wanted = link.infer(list(feeds.values())), reference.call(feeds)
            for found, (name, values) in zip(hop.outputs, wanted.items(), strict=True):
                if np.abs(np.frombuffer(found, np.float32) - values.ravel()).max() > 1e-3 * abs(values).max():
                    raise CheckError(f"its {name} differs from ONNX Runtime's")
            feeds |= {name: wanted[output] for name, output in graph.feedback.items()}
            counts.append(hop.stages["inference"].instructions or 0)
    return float(np.mean(counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", type=Path, help="the emx-onnx-cgen program, in an environment of its own")
    parser.add_argument("models", nargs="+", type=Path, help=".onnx files")
    arguments = parser.parse_args()
    os.environ["OSSICLE_CFLAGS"] = f"-w {os.environ.get('OSSICLE_CFLAGS', '')}"
    for file in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                result = f"{count(arguments.compiler.absolute(), file, Path(scratch)):,.0f}"
            except OssicleError as error:
                result = str(error)
        print(f"{file.stem}: {result}", flush=True)
