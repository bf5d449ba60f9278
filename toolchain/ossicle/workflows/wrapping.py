"""Makes a Model of a user's own network and the [frontend] that its recipe puts round it."""

import re
import shutil
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ossicle.audio.files import Samples
from ossicle.audio.recording import DEMO_BODY
from ossicle.compiler.graph import Graph
from ossicle.compiler.importers import import_model
from ossicle.compiler.tensor import Array, Tensor
from ossicle.formats.library.host_front_end import network_inputs
from ossicle.models.families.imported import Imported
from ossicle.models.frontends.fitting import fitted
from ossicle.models.frontends.plain import PlainFrontEnd, Tensors
from ossicle.models.loading import load_trained
from ossicle.models.model import STAND_IN_NOTE, Model
from ossicle.models.recipe import Recipe
from ossicle.models.store import StoredModel
from ossicle.models.torch_module import ExportNotes, TorchModule
from ossicle.support.cache import cached_file, digest, file_digest, source_digest
from ossicle.support.errors import InputError
from ossicle.support.paths import FIRMWARE
from ossicle.workflows.calibration_audio import find_recordings, made_up_sound, recorded_sound
from ossicle.workflows.file_models import model_of_graph
from ossicle.workflows.samples import recording_identity
from ossicle.workflows.spec import ModelSpec

_MADE_UP_NOTE = "calibrated on synthetic speech; --calibration takes recordings of your own"
_SOURCES = ("workflows/wrapping.py", "workflows/calibration_audio.py", "audio", "formats/library", FIRMWARE)


def wrapped_model(stored: StoredModel, table: Imported, spec: ModelSpec) -> Model:
    """What `spec` gives counts for more than the same key of `table`."""
    spec = replace(
        spec,
        path=table.file,
        calibration=spec.calibration or (Path(table.calibration) if table.calibration else None),
        state=table.state if spec.state is None else spec.state,
        shapes={**table.shape, **(spec.shapes or {})},
        constants={**table.constant, **(spec.constants or {})},
        min_accuracy_db=table.min_accuracy if spec.min_accuracy_db is None else spec.min_accuracy_db,
        activation_bits=spec.activation_bits or stored.recipe.deployment.activation_bits,
    )
    try:
        graph = import_model(spec.location, spec.state, spec.shapes, spec.constants)
    except InputError as error:
        if not re.search("--(state|shape|constant)", str(error)):
            raise
        raise InputError(
            f"{error}\nA recipe has those options in [model], as in shape = {{x = [1, 257]}}"
        ) from error
    try:
        front_end = _fitted(table.front_end(stored.recipe.frontend), graph, table)
    except ValueError as error:
        raise InputError(f"{stored.name}: {spec.location.name}: {error}") from error
    rate, hears = front_end.rate, front_end.hears
    recordings = find_recordings(spec.calibration.expanduser(), hears) if spec.calibration else []
    sound = cache(
        lambda: recorded_sound(recordings, rate, hears) if recordings else made_up_sound(rate, hears)
    )
    heard = [recording_identity(each, hears) for each in recordings]
    settings = [heard, repr(front_end), source_digest(*_SOURCES, "models/frontends", DEMO_BODY.parent)]
    model = model_of_graph(
        spec, graph, lambda gain: _features(front_end, graph, sound() * gain), digest(settings)
    )
    notes = [] if recordings or graph.is_quantised else [_MADE_UP_NOTE]
    return replace(
        model,
        name=stored.name,
        front_end=front_end,
        given_files=[spec.location, *(file for each in recordings for file in each.files(hears))],
        notes=[*model.notes, *notes],
    )


def module_model(stored: StoredModel, ratio: float, spec: ModelSpec) -> Model:
    """A PyTorch module, from the file that training left."""
    is_stand_in = spec.timing_only and not stored.has_weights(ratio)
    if is_stand_in:
        file = _stand_in(stored.for_timing().recipe, ratio)
    else:
        stored.weight_files(ratio)
        if not (file := stored.module_path(ratio)).is_file():
            raise InputError(f"{file} is missing: repeat the command that trained it, which will export it")
    notes, gain = ExportNotes.of_file(file), load_trained(stored, ratio).sensor_gain_db or 0
    if notes.frontend != stored.recipe.frontend:
        raise InputError(f"{file} was trained with another [frontend] table than that of {stored.name}")
    table = Imported(
        family="imported", file=str(file), state=notes.state, layout="planes", sensor_gain_db=gain
    )
    model = replace(wrapped_model(stored, table, spec), widths=notes.widths)
    return replace(model, notes=[STAND_IN_NOTE], given_files=[]) if is_stand_in else model


def _stand_in(recipe: Recipe, ratio: float) -> Path:
    module = recipe.model
    if not (isinstance(module, TorchModule) and module.may_run):
        raise InputError(
            f"{recipe.name} has no weights pruned by {ratio:g}, and a run folder's code is not run to stand "
            "in for them: prune it, or give --timing-only its recipe"
        )
    from ossicle.models.pytorch.module_export import export_stand_in

    with tempfile.TemporaryDirectory() as folder:
        # The module may import others, so only what it exports can say whether it has changed.
        export_stand_in(module, recipe.frontend, ratio, made := Path(folder) / "network.onnx")
        return cached_file("module", file_digest(made), made.name, partial(shutil.copyfile, made))


def _fitted(front_end: PlainFrontEnd, graph: Graph, table: Imported) -> PlainFrontEnd:
    def typed(planes: Tensors, tensors: list[Tensor]) -> Tensors:
        used = [tensors[plane.tensor] for plane in planes.planes]
        types = {tensor.dtype.name if graph.is_quantised else "int16" for tensor in used}
        if len(types) > 1:
            raise ValueError(f"its tensors of audio must have one type, not {' and '.join(sorted(types))}")
        return replace(planes, number_type=types.pop())

    inputs, outputs = ({each.name: each.shape for each in side} for side in (graph.inputs, graph.outputs))
    if unknown := [name for name in table.outputs if name not in outputs]:
        raise ValueError(f"it has no output {unknown[0]!r}; it gives {', '.join(map(repr, outputs))}")
    found = fitted(front_end, inputs, outputs, table.layout, table.outputs)
    taken, given = typed(found.taken, graph.inputs), typed(found.given, graph.outputs)
    return replace(found, taken=taken, given=given, sensor_gain_db=table.sensor_gain_db)


def _features(front_end: PlainFrontEnd, graph: Graph, sound: Samples) -> list[Array]:
    arrays = zip(graph.inputs, network_inputs(front_end, list(sound)), strict=True)
    shaped = [(tensor, values.reshape(-1, *tensor.shape)) for tensor, values in arrays]
    return [tensor.format.quantise(values) if graph.is_quantised else values for tensor, values in shaped]
