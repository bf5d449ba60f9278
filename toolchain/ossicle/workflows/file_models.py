"""Makes a Model of an .onnx or a .tflite and its sample inputs."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ossicle.compiler.calibration import Ranges, calibrate_on_start
from ossicle.compiler.graph import Graph
from ossicle.compiler.importers import import_model
from ossicle.compiler.tensor import Array
from ossicle.models.model import Model
from ossicle.support.cache import digest, file_digest, source_digest
from ossicle.support.errors import InputError
from ossicle.workflows.samples import NamedArrays, made_up_samples
from ossicle.workflows.spec import ModelSpec

DEFAULT_ACCURACY_DB = 30.0
QUIET_GAIN = 0.1
# A state takes longer to show that it drifts.
_CHECKED_SAMPLES, _CHECKED_SAMPLES_WITH_STATE = 32, 128
_LONGEST_STREAM, _MOST_UNSEEN = 512, 128
_SOURCES = ("workflows/file_models.py", "workflows/samples.py", "compiler")


def bare_model(spec: ModelSpec, inputs: NamedArrays | None = None) -> Model:
    """With no front end. `inputs` serve as the calibration, where `spec` has none."""
    path, calibration = spec.location, spec.calibration and Path(spec.calibration).expanduser()
    graph = import_model(path, spec.state, spec.shapes, spec.constants)
    given = NamedArrays.read(calibration) if calibration else inputs
    on_noise = not (graph.is_quantised or given)
    if on_noise and not spec.timing_only:
        raise InputError(
            f"{path} is a float model: give sample inputs with --calibration FILE.npy, "
            "or --timing-only to calibrate on noise"
        )
    samples = given.samples_for(graph) if given else made_up_samples(graph.inputs)

    def at_gain(gain: float) -> list[Array]:
        pairs = zip(graph.inputs, samples, strict=True)
        return [values if gain == 1 or each.is_whole else values * np.float32(gain) for each, values in pairs]

    model = model_of_graph(spec, graph, at_gain, given.identity if given else None, on_noise)
    return replace(model, given_files=[path, *filter(None, [calibration])])


def model_of_graph(
    spec: ModelSpec,
    graph: Graph,
    samples_at: Callable[[float], list[Array]],
    samples_identity: str | None,
    stand_in: bool = False,
) -> Model:
    """`samples_at` gives consecutive frames of each input, for a gain on the signal that they come from."""
    path, samples_at = spec.location, cache(samples_at)
    if graph.is_quantised and spec.min_accuracy_db is not None:
        raise InputError(f"{path} keeps its own int8 arithmetic, so --min-accuracy does not apply")
    checked = _CHECKED_SAMPLES_WITH_STATE if graph.feedback else _CHECKED_SAMPLES
    streamed = _LONGEST_STREAM if graph.feedback else _CHECKED_SAMPLES
    unseen = 0 if stand_in else min(len(samples_at(1)[0]) // 4, _MOST_UNSEEN, streamed)
    bits, floor_db = spec.activation_bits or 16, spec.min_accuracy_db
    # Whoever asks for eight bits has chosen size over accuracy.
    if floor_db is None and not stand_in and not graph.is_quantised and bits == 16:
        floor_db = DEFAULT_ACCURACY_DB

    def read_ranges() -> Ranges | None:
        if graph.is_quantised:
            return None
        if not any(values.any() for values in samples_at(1)):
            raise InputError(f"{spec.calibration or path}: every sample is zero, so they show no range")
        return calibrate_on_start(graph, samples_at(1), unseen, bits)

    def read_streams() -> list[list[Array]]:
        gains = () if graph.is_quantised else (1, QUIET_GAIN)
        return [[values[-streamed:] for values in samples_at(gain)] for gain in gains]

    content = digest(hashlib.sha256(graph.source).hexdigest() if graph.source else file_digest(path))
    notes = ["calibrated on noise (--timing-only): time and size hold, but accuracy does not"] * stand_in
    notes += graph.notes
    if loops := ", ".join(f"{name} from {output}" for name, output in graph.feedback.items()):
        notes.append(f"state is kept inside the network: {loops}")
    return Model(
        name=path.stem,
        identity=digest([content, samples_identity, graph.feedback, bits, source_digest(*_SOURCES)]),
        file=path,
        read_graph=lambda: graph,
        read_ranges=read_ranges,
        read_samples=lambda: [values[:checked] for values in samples_at(1)],
        read_streams=read_streams,
        activation_bits=bits,
        min_accuracy_db=floor_db,
        unseen_frames=unseen,
        params=graph.parameters,
        macs=graph.macs,
        fine_tuned=False if stand_in else None,
        source=spec.source,
        weights_hash=content,
        notes=notes,
    )
