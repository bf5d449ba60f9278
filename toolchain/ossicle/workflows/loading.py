"""Makes a Model of a recipe and its weights, or of a file. Nothing after this asks which it was."""

import json
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from ossicle.audio.recording import DEMO, DEMO_BODY
from ossicle.compiler.calibration import Ranges, calibrate
from ossicle.compiler.importers import import_model
from ossicle.models.families.imported import MOST_ACCURACY_DB, Imported
from ossicle.models.loading import load_front_end, load_network, load_trained
from ossicle.models.model import STAND_IN_NOTE, Model
from ossicle.models.own_network import OwnNetwork
from ossicle.models.store import StoredModel, variant
from ossicle.support.cache import cached, digest, file_digest, source_digest
from ossicle.support.errors import InputError
from ossicle.support.paths import FIRMWARE
from ossicle.support.progress import say
from ossicle.workflows.file_models import bare_model
from ossicle.workflows.samples import NamedArrays, recording_samples
from ossicle.workflows.spec import ModelSpec
from ossicle.workflows.wrapping import module_model, wrapped_model

_LOADING_SOURCES = ("workflows/loading.py", "workflows/samples.py", "compiler")


def open_model(spec: ModelSpec, inputs: NamedArrays | None = None) -> Model:
    """A file that has no calibration takes `inputs` for it."""
    if spec.min_accuracy_db is not None:
        if not 0 <= spec.min_accuracy_db <= MOST_ACCURACY_DB:
            raise InputError(
                f"--min-accuracy must be from 0 to {MOST_ACCURACY_DB} dB, as outputs have 16 bits"
            )
        if spec.timing_only and not spec.calibration:
            raise InputError("--min-accuracy needs real weights and samples, not --timing-only")
    if spec.is_file:
        if spec.prune is not None:
            raise InputError("--prune applies to a recipe and its weights, not to a .tflite or .onnx")
        return bare_model(spec, inputs)
    stored = spec.stored()
    if isinstance(stored.recipe.model, OwnNetwork):
        return replace(_own_model(stored, spec), source=spec.source)
    if spec.calibration or spec.state is not None or spec.shapes or spec.constants:
        raise InputError("--calibration, --state, --shape and --constant apply to a network of your own")
    model = stored_model(stored, spec.prune, timing_only=spec.timing_only)
    bits = spec.activation_bits or model.activation_bits
    return replace(model, source=spec.source, activation_bits=bits, min_accuracy_db=spec.min_accuracy_db)


def weights_hash(stored: StoredModel, ratio: float, *, timing_only: bool = False) -> str:
    files = stored.weight_files(ratio, timing_only=timing_only)
    return digest([stored.recipe.as_written(), list(map(file_digest, files))])


def stored_model(stored: StoredModel, prune: float | None = None, *, timing_only: bool = False) -> Model:
    """With no ranges beside the weights, they are taken from the demo clip."""
    if isinstance(stored.recipe.model, OwnNetwork):
        return _own_model(stored, ModelSpec(stored.name, timing_only=timing_only, prune=prune))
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
        notes.append(STAND_IN_NOTE)
    elif not ranges:
        notes.append("these weights came without activation ranges: calibrated on the demo clip")
    signal_path = source_digest("audio", "formats/library", FIRMWARE, DEMO_BODY.parent, *_LOADING_SOURCES)
    return Model(
        name=stored.name,
        identity=digest([exported.name, ranges and file_digest(ranges), signal_path]),
        file=exported / "model.onnx",
        is_own_export=True,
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


def _own_model(stored: StoredModel, spec: ModelSpec) -> Model:
    ratio, table = stored.ratio(spec.prune), stored.recipe.model
    if isinstance(table, Imported):
        model = wrapped_model(stored, table, spec)
    else:
        model = module_model(stored, ratio, spec)
    weights = weights_hash(stored, ratio, timing_only=spec.timing_only)
    return replace(model, prune=ratio, fine_tuned=stored.has_weights(ratio), weights_hash=weights)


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
