"""What quantisation costs a float model, by layer and against ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from ossicle.audio.recording import DEMO, Recording
from ossicle.support.cache import cached_file, source_digest
from ossicle.workflows.build import Build
from ossicle.workflows.precision import reference_streams
from ossicle.workflows.samples import recording_identity, recording_samples

if TYPE_CHECKING:
    from ossicle.compiler.precision import ReferenceRun
    from ossicle.compiler.tensor import Array

_FLOAT_AGREEMENT_DB = 60
_LONGEST_CHECK = 128
_LAYERS_NAMED = 6


class Accuracy(BaseModel):
    worst_db: float | None = None
    by_layer_db: dict[str, float] = {}
    notes: list[str] = []


def check_accuracy(build: Build, recording: Recording = DEMO) -> Accuracy:
    """On the recording, or with no front end on the model's samples. It fails if the import was wrong."""
    model, front_end = build.model, build.model.front_end

    def check(path: Path) -> None:
        from ossicle.compiler.quantisation_error import signal_to_error_by_layer

        accuracy = Accuracy()
        if not model.graph.is_quantised:
            samples = recording_samples(front_end, recording) if front_end else model.samples
            samples = [
                values.reshape(-1, *tensor.shape)
                for tensor, values in zip(model.graph.inputs, samples, strict=True)
            ]
            ratios = signal_to_error_by_layer(build.compiled, [samples])
            accuracy = _against_source(build, [values[:_LONGEST_CHECK] for values in samples])
            accuracy.by_layer_db = {name: round(ratio, 1) for name, ratio in ratios.items()}
        path.write_text(accuracy.model_dump_json(), encoding="utf-8")

    heard = front_end and recording_identity(recording, front_end.hears)
    inputs = [build.identity, heard, source_digest("workflows/accuracy.py", "formats/onnx")]
    return Accuracy.model_validate_json(cached_file("accuracy", inputs, "accuracy.json", check).read_bytes())


def quantised(build: Build, samples: Sequence[Array]) -> list[Array]:
    """The model's inputs as the compiled network takes them."""
    if build.model.graph.is_quantised:
        return list(samples)
    return [
        tensor.format.quantise(values) for tensor, values in zip(build.compiled.inputs, samples, strict=True)
    ]


def _against_source(build: Build, samples: list[Array]) -> Accuracy:
    from ossicle.compiler.precision import Twins, accuracy_db

    model, compiled = build.model, build.compiled
    assert compiled.float_graph is not None
    streams, why_not = reference_streams(model, samples)
    if not why_not:
        _check_import(build, streams[0])
    loud, *quiet = (accuracy_db(Twins(compiled.float_graph, compiled.graph), stream) for stream in streams)
    note = (
        f"quantised against {'the float graph' if why_not else 'onnxruntime'}: {loud:.1f} dB signal to error"
    )
    note += f" on {len(streams[0].inputs[0])} samples" + "".join(
        f", and {ratio:.1f} dB at -20 dB" for ratio in quiet
    )
    notes = [
        note,
        *([f"the import is not checked, as onnxruntime cannot run it: {why_not}"] if why_not else []),
    ]
    if build.precise:
        count = len(build.precise)
        names = ", ".join(build.precise[:_LAYERS_NAMED]) + f" and {count - _LAYERS_NAMED} more" * (
            count > _LAYERS_NAMED
        )
        notes.append(f"in float32 or as marked, to keep {model.min_accuracy_db:g} dB: {names}")
    return Accuracy(worst_db=None if model.timing_only else round(min([loud, *quiet]), 2), notes=notes)


def _check_import(build: Build, stream: ReferenceRun) -> None:
    import onnx

    from ossicle.compiler.importers.standard_onnx.rounding import rounds
    from ossicle.compiler.interpreter import Interpreter
    from ossicle.formats.onnx.streaming import agreement_db, require_agreement

    graph = build.model.graph
    is_rounded = rounds(onnx.load_from_string(graph.source or b""))
    imported = Interpreter(graph).run([values[:_LONGEST_CHECK] for values in stream.inputs])
    for expected, floats, tensor in zip(stream.expected, imported, build.compiled.outputs, strict=True):
        reference, found = expected[:_LONGEST_CHECK].ravel(), floats.ravel()
        # A score near zero has few true digits in float32, and an error far below a step shows nothing.
        if not np.abs(reference - found).max() < tensor.format.scale / 16:
            what = f"{build.model.name}: the imported graph matches onnxruntime"
            require_agreement(what, agreement_db(reference, found), _FLOAT_AGREEMENT_DB / (1 + is_rounded))
