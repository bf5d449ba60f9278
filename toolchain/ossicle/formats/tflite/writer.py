"""Export one-hop ONNX as an int8 .tflite with its C array, checking each step on TFLite Micro."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from ossicle.compiler.kernel import render
from ossicle.formats.onnx.streaming import Array, OnnxNetwork, agreement_db, require_agreement
from ossicle.support import extras
from ossicle.support.atomic import replacing, write_text
from ossicle.support.errors import InputError, ToolError

ONNX_FILE = "network.onnx"
SEQUENCE_FILES = "sequence{}.npz"
FLOAT_FILE = "float.tflite"
INT8_FILE = "int8.tflite"
_CONVERTERS = ("onnx2tf", "tensorflow", "tf-keras", "onnxsim", "onnx", "onnxruntime", "numpy")
_NEEDED_DB = 60.0
_CHECKED_HOPS = 100


@dataclass(frozen=True)
class TfliteAgreement:
    """Signal-to-error ratios against ONNX Runtime over the first hops of calibration, in dB."""

    float_db: float  # The worst of the output and every state.
    int8_db: float  # The output, with its mean removed.


def missing_tflite_reason() -> str | None:
    """Why this install cannot convert to TFLite, or None if it can."""
    return extras.missing_reason("tflite", "TFLite export")


def converter_versions() -> list[str]:
    """Every package that has a hand in the .tflite, with its version."""
    installed = (next(iter(metadata.distributions(name=name)), None) for name in _CONVERTERS)
    return [f"{package.name} {package.version}" for package in installed if package]


def export_tflite(onnx_path: Path, sequences: Iterable[Sequence[Array]], path: Path) -> TfliteAgreement:
    """Calibrate on `sequences`, each one (hops, positions, channels) array an input, and write the files."""
    if reason := missing_tflite_reason():
        raise ToolError(reason)
    with tempfile.TemporaryDirectory(prefix="ossicle-tflite-") as name:
        folder = Path(name)
        shutil.copyfile(onnx_path, folder / ONNX_FILE)
        probe: list[Array] = []
        for index, sequence in enumerate(sequences):
            np.savez(folder / SEQUENCE_FILES.format(index), *sequence)
            probe = probe or [values[:_CHECKED_HOPS] for values in sequence]
        if not probe:
            raise InputError("TFLite export needs at least one clip to calibrate on")
        _convert(folder)
        agreement = _compare(folder, probe)
        require_agreement("the float TFLite conversion matches ONNX", agreement.float_db, _NEEDED_DB)
        with replacing(path) as scratch:
            shutil.copyfile(folder / INT8_FILE, scratch)
    write_c_array(path)
    return agreement


def write_c_array(path: Path) -> None:
    """Write NAME_tflite.c and NAME_tflite.h beside NAME.tflite."""
    from ossicle.formats.tflite.runner import read_edges

    symbol = re.sub(r"[^A-Za-z0-9]|^(?=\d)", "_", path.stem) + "_tflite"
    content = path.read_bytes()
    inputs, outputs = read_edges(content)
    rows = [
        "0x" + content[start : start + 16].hex(",").replace(",", ", 0x")
        for start in range(0, len(content), 16)
    ]
    for suffix in ("c", "h"):
        text = render(
            f"tflite_array.{suffix}.j2",
            symbol=symbol,
            size=len(content),
            rows=rows,
            inputs=inputs,
            outputs=outputs,
        )
        write_text(path.with_name(f"{symbol}.{suffix}"), text)


def _convert(folder: Path) -> None:
    command = [sys.executable, "-m", "ossicle.formats.tflite.convert"]
    result = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if result.returncode:
        cause = result.stdout.strip().rpartition("\n")[2]
        raise ToolError(f"the TFLite conversion ended with status {result.returncode}: {cause}")


def _compare(folder: Path, inputs: list[Array]) -> TfliteAgreement:
    from ossicle.formats.tflite.runner import TfliteNetwork

    hops = [list(results.values()) for _, results in OnnxNetwork(folder / ONNX_FILE).steps(inputs)]
    expected = [np.concatenate(values) for values in zip(*hops, strict=True)]
    # A state that is transposed can leave the output nearly right, so the states are compared too.
    floating = TfliteNetwork(folder / FLOAT_FILE).run(inputs, with_states=True)
    (quantised,) = TfliteNetwork(folder / INT8_FILE).run(inputs)
    mean = expected[0].mean()
    return TfliteAgreement(
        float_db=float(np.min(list(map(agreement_db, expected, floating, strict=True)))),
        int8_db=agreement_db(expected[0] - mean, quantised - mean),
    )
