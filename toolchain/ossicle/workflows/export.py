"""Everything that leaves Ossicle for other people's tools: ONNX, TFLite, C arrays and the C library."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from ossicle.formats.library.package import library_package
from ossicle.formats.tflite.writer import converter_versions, export_tflite, missing_tflite_reason
from ossicle.models.model import Model
from ossicle.support.cache import cached_file, source_digest
from ossicle.support.paths import FIRMWARE
from ossicle.support.progress import say
from ossicle.support.publishing import publish, staging, write_files
from ossicle.workflows.accuracy import check_accuracy
from ossicle.workflows.build import Build
from ossicle.workflows.folders import source_from
from ossicle.workflows.manifest import Manifest

NOT_CONVERTED = "only networks of Ossicle's own layers are converted to TFLite"


@dataclass
class Exports:
    artifacts: dict[str, str | None] = field(default_factory=dict)
    """Paths by kind; None for what was skipped."""
    notes: list[str] = field(default_factory=list)

    def under(self, out: Path) -> Exports:
        paths = {kind: name and str((out / name).absolute()) for kind, name in self.artifacts.items()}
        return Exports(paths, self.notes)


def tflite_of(model: Model) -> Path:
    """The int8 .tflite, with its C array beside it."""

    def convert(path: Path) -> None:
        say("Converting to TFLite, which takes about a minute the first time")
        export_tflite(model.file, [model.samples], path)

    sources = source_digest("formats/tflite", "formats/onnx/streaming.py", FIRMWARE / "network")
    return cached_file("tflite", [model.identity, sources, converter_versions()], "model.tflite", convert)


def _exported_manifest(build: Build) -> dict[str, object]:
    model = build.model
    manifest = build.manifest or Manifest(
        model=model.name,
        backend=build.backend,
        optimise=build.optimise,
        fine_tuned=model.fine_tuned,
        params=model.params,
        macs=model.macs,
        layers=build.library().layers,
    )
    return manifest.model_dump(exclude_none=True) | {"exported": True}


def stage_exports(build: Build, folder: Path, *, tflite: bool = True) -> Exports:
    """Write them into `folder`. The paths returned are relative to it."""
    model, prefix = build.model, build.prefix
    audio = model.front_end is not None
    package = library_package(build.library().files, prefix, audio, build.target, _exported_manifest(build))
    write_files(folder / "library", package)
    if model.timing_only:
        write_files(folder, {"TIMING-ONLY.txt": "".join(f"{note}\n" for note in model.notes)})
    if not audio:
        # The other exports are the network without its front end, which the model's file already is.
        return Exports({"library": "library", "c_arrays": f"library/{prefix}_network.c"})

    exports = Exports({"onnx": None, "tflite": None, "library": "library"})
    if source := model.file.read_bytes() if model.is_own_export else model.graph.source:
        (folder / "model.onnx").write_bytes(source)
        exports.artifacts["onnx"] = "model.onnx"
    write_files(folder / "cmsis-nn", replace(build, backend="cmsis-nn").network_files())
    exports.artifacts["c_arrays"] = f"cmsis-nn/{prefix}_weights.h"
    if not model.is_own_export:
        exports.notes.append(f"no .tflite: {NOT_CONVERTED}")
    elif reason := missing_tflite_reason() if tflite else "--no-tflite was given":
        exports.notes.append(f"no .tflite: {reason}")
    else:
        shutil.copytree(tflite_of(model).parent, folder / "tflite")
        exports.artifacts["tflite"] = "tflite/model.tflite"
    return exports


def export_model(build: Build, out: Path, *, tflite: bool = True) -> Exports:
    model = build.model
    with staging(out) as folder:
        exports = stage_exports(build, folder, tflite=tflite)
        exports.notes += [*check_accuracy(build).notes, *model.notes]
        publish(folder, out, model.given_files, source_from(out, model.source))
    return exports.under(out)
