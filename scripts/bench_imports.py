"""What the benchmark knows of imported float models: how each cuts up audio, and what float C takes."""

from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ossicle.audio.files import read_audio
from ossicle.audio.recording import DEMO_MIC
from ossicle.compiler.graph import Graph
from ossicle.compiler.tensor import Array

RATE, FRAMES = 16_000, 192
SETTINGS: dict[str, dict[str, Any]] = {
    "silero_vad": {"shapes": {"input": (1, 576)}, "constants": {"sr": RATE}}
}
# Instructions a call, from bench_float_c.py with emx-onnx-cgen 1.4.0.
FLOAT_C = {
    "dtln_model_1.onnx": 1_500_976,
    "dtln_model_2.onnx": 4_224_251,
    "silero_vad.onnx": 4_520_574,
    "cache-assignment.onnx": 46_140,
    "growing-cell.onnx": 66_762,
    "if-from-squeeze.onnx": 2_988,
    "layer-norm-opset13.onnx": 68_695,
    "log-magnitude.onnx": 624_587,
    "open-time-no-state.onnx": 80_633,
    "plain-gru.onnx": 96_746,
    "qdq-int8.onnx": 149_208,
}


@cache
def _frames(length: int, hop: int) -> Array:
    return sliding_window_view(read_audio(DEMO_MIC, RATE), length)[::hop][:FRAMES]


def samples_for(name: str, graph: Graph) -> dict[str, Array]:
    """By input, frame after frame. A model that it does not know gets standardised log magnitudes."""

    def rows(size: int) -> Array:
        if name.startswith("gtcrn"):
            spectra = np.fft.rfft(_frames(512, 256) * np.sqrt(np.hanning(513)[:-1]))
            return np.stack([spectra.real, spectra.imag], axis=-1)
        if name.startswith("dtln_model_1"):
            return np.abs(np.fft.rfft(_frames(512, 128)))
        if name.startswith(("dtln_model_2", "log-magnitude")):
            return _frames(size, 128)
        if name.startswith("silero"):
            return _frames(size, 512)
        logs = np.log(np.abs(np.fft.rfft(_frames(2 * size, 128) * np.hanning(2 * size)))[:, :size] + 1e-3)
        return (logs - logs.mean()) / logs.std()

    return {each.name: rows(each.size).astype(np.float32).reshape(-1, *each.shape) for each in graph.inputs}
