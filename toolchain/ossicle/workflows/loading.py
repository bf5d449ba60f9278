"""Makes a Model of a recipe and its weights, or of a file. Nothing after this asks which it was."""

import hashlib
import json
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from ossicle.audio.recording import DEMO, DEMO_BODY
from ossicle.compiler.calibration import Ranges, calibrate, calibrate_on_start
from ossicle.compiler.importers import import_model
from ossicle.models.loading import load_front_end, load_network, load_trained
from ossicle.models.model import Model
from ossicle.models.store import StoredModel, variant
from ossicle.support.cache import cached, digest, file_digest, source_digest
from ossicle.support.errors import InputError
from ossicle.support.paths import FIRMWARE
from ossicle.support.progress import say
from ossicle.workflows.samples import made_up_samples, read_samples, recording_samples
from ossicle.workflows.spec import ModelSpec

# A state takes longer to show that it drifts.
_CHECKED_SAMPLES, _CHECKED_SAMPLES_WITH_STATE = 32, 128
_LONGEST_STREAM, _MOST_UNSEEN = 512, 128
DEFAULT_ACCURACY_DB, _MOST_ACCURACY_DB = 30.0, 96
_LOADING_SOURCES = ("workflows/loading.py", "workflows/samples.py", "compiler")


def open_model(spec: ModelSpec) -> Model:
    if spec.min_accuracy_db is not None:
        if not 0 <= spec.min_accuracy_db <= _MOST_ACCURACY_DB:
            raise InputError(
                f"--min-accuracy must be from 0 to {_MOST_ACCURACY_DB} dB, as outputs have 16 bits"
            )
        if spec.timing_only and not spec.calibration:
            raise InputError("--min-accuracy needs real weights and samples, not --timing-only")
    if spec.is_file:
        if spec.prune is not None:
            raise InputError("--prune applies to a recipe and its weights, not to a .tflite or .onnx")
        return _from_file(spec)
    if spec.calibration or spec.state is not None or spec.shapes or spec.constants:
        raise InputError("--calibration, --state, --shape and --constant apply to a .onnx or .tflite file")
    model = stored_model(spec.stored(), spec.prune, timing_only=spec.timing_only)
    bits = spec.activation_bits or model.activation_bits
    return replace(model, source=spec.source, activation_bits=bits, min_accuracy_db=spec.min_accuracy_db)


def weights_hash(stored: StoredModel, ratio: float, *, timing_only: bool = False) -> str:
    files = stored.weight_files(ratio, timing_only=timing_only)
    return digest([stored.recipe.as_written(), list(map(file_digest, files))])


def stored_model(stored: StoredModel, prune: float | None = None, *, timing_only: bool = False) -> Model:
    """With no ranges beside the weights, they are taken from the demo clip."""
    stored, ratio = stored.for_timing() if timing_only else stored, stored.ratio(prune)
    weights, trained = weights_hash(stored, ratio, timing_only=timing_only), stored.has_weights(ratio)
    front_end = load_front_end(stored, ratio)
    versions = [metadata.version(package) for package in ("onnx", "numpy")]
    sources = [source_digest("workflows/loading.py", "models", "formats/onnx"), stored.recipe.model.digest()]
    exported = cached("onnx", [weights, ratio, trained, sources, versions], partial(_export, stored, ratio))
    if trained and load_trained(stored, ratio).sensor_gain_db is None:
        from ossicle.workflows.sensor_gain import measured_sensor_gain_db

        front_end = replace(
            front_end, sensor_gain_db=measured_sensor_gain_db(front_end, exported / "model.onnx")
        )
    graph = cache(partial(import_model, exported / "model.onnx"))
    samples = cache(partial(recording_samples, front_end, DEMO))
    ranges = stored.ranges_path(ratio) if trained and stored.ranges_path(ratio).is_file() else None

    def read_ranges() -> Ranges:
        if ranges:
            return Ranges.load(ranges)
        say("Calibrating on the demo clip")
        return calibrate(graph(), [samples()])

    notes = []
    if not trained:
        notes.append("not fine-tuned (--timing-only): time and size hold, but the sound does not")
    elif not ranges:
        notes.append("these weights came without activation ranges: calibrated on the demo clip")
    signal_path = source_digest("audio", "formats/library", FIRMWARE, DEMO_BODY.parent, *_LOADING_SOURCES)
    return Model(
        name=stored.name,
        identity=digest([exported.name, ranges and file_digest(ranges), signal_path]),
        file=exported / "model.onnx",
        read_graph=graph,
        read_ranges=read_ranges,
        read_samples=samples,
        front_end=front_end,
        activation_bits=stored.recipe.deployment.activation_bits,
        **json.loads((exported / "sizes.json").read_bytes()),
        prune=ratio,
        fine_tuned=trained,
        weights_hash=weights,
        notes=notes,
    )


def _export(stored: StoredModel, ratio: float, folder: Path) -> None:
    from ossicle.formats.onnx.writer import export_onnx

    say(f"Exporting {stored.name} ({variant(ratio)}) to ONNX")
    network, dense = load_network(stored, ratio, timing_only=True), stored.recipe.network().widths()
    export_onnx(network, folder / "model.onnx")
    sizes = {
        "params": network.parameter_count(),
        "macs": network.macs(),
        "widths": {name: (dense[name], width) for name, width in network.widths().items()},
    }
    (folder / "sizes.json").write_text(json.dumps(sizes), encoding="utf-8")


def _from_file(spec: ModelSpec) -> Model:
    path, calibration = spec.location, spec.calibration and Path(spec.calibration).expanduser()
    graph = import_model(path, spec.state, spec.shapes, spec.constants)
    if graph.is_quantised and spec.min_accuracy_db is not None:
        raise InputError(f"{path} keeps its own int8 arithmetic, so --min-accuracy does not apply")
    on_noise = not (graph.is_quantised or calibration)
    if on_noise and not spec.timing_only:
        raise InputError(
            f"{path} is a float model: give sample inputs with --calibration FILE.npy, "
            "or --timing-only to calibrate on noise"
        )
    samples = (
        read_samples(calibration, graph.inputs, graph.file_inputs)
        if calibration
        else made_up_samples(graph.inputs)
    )
    checked = _CHECKED_SAMPLES_WITH_STATE if graph.feedback else _CHECKED_SAMPLES
    streamed = _LONGEST_STREAM if graph.feedback else _CHECKED_SAMPLES
    unseen = 0 if on_noise else min(len(samples[0]) // 4, _MOST_UNSEEN, streamed)
    bits, floor_db = spec.activation_bits or 16, spec.min_accuracy_db
    # Whoever asks for eight bits has chosen size over accuracy.
    if floor_db is None and calibration and not graph.is_quantised and bits == 16:
        floor_db = DEFAULT_ACCURACY_DB
    content = digest(hashlib.sha256(graph.source).hexdigest() if graph.source else file_digest(path))
    settings = [calibration and file_digest(calibration), graph.feedback, bits]
    notes = ["calibrated on noise (--timing-only): time and size hold, but accuracy does not"] * on_noise
    if graph.streamed_along:
        notes.append(f"exported for whole clips, it now takes one step a call along {graph.streamed_along}")
    if loops := ", ".join(f"{name} from {output}" for name, output in graph.feedback.items()):
        notes.append(f"state is kept inside the network: {loops}")
    return Model(
        name=path.stem,
        identity=digest([content, settings, source_digest(*_LOADING_SOURCES)]),
        file=path,
        read_graph=lambda: graph,
        read_ranges=lambda: None if graph.is_quantised else calibrate_on_start(graph, samples, unseen, bits),
        read_samples=lambda: [values[:checked] for values in samples],
        activation_bits=bits,
        min_accuracy_db=floor_db,
        stream=None if graph.is_quantised else [values[-streamed:] for values in samples],
        unseen_frames=unseen,
        params=graph.parameters,
        macs=graph.macs,
        fine_tuned=False if on_noise else None,
        source=spec.source,
        weights_hash=content,
        given_files=[path, *filter(None, [calibration])],
        notes=notes,
    )
