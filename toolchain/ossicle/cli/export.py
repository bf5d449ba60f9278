import json
from pathlib import Path
from typing import Annotated

import typer

from ossicle.cli import options


def export(
    model: options.Model,
    prune: options.Prune = None,
    backend: options.Backend = "tuned",
    timing_only: options.TimingOnly = False,
    prefix: Annotated[
        str, typer.Option(metavar="NAME", help="Starts every C name, so that two models link together.")
    ] = "model",
    tflite: options.Tflite = True,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Write a C library, ONNX, TFLite and CMSIS-NN arrays."""
    from ossicle.compiler.emitter import check_prefix
    from ossicle.exports import export_model
    from ossicle.pipeline import Pipeline
    from ossicle.reporting.tables import Table, print_tables

    check_prefix(prefix)
    pipeline = Pipeline(model, prune, backend=backend, timing_only=timing_only)
    exports = export_model(
        pipeline, out or Path("build", f"{pipeline.label}-export"), prefix=prefix, tflite=tflite
    )
    if as_json:
        print(json.dumps({"schema": 1, **vars(exports)}, indent=2))
        return
    rows = [[kind, path] for kind, path in exports.artifacts.items() if path]
    print_tables([Table("Exported", [], rows + [["note", note] for note in exports.notes], text_columns=2)])
