"""A profile as CSV."""

import csv
import io

from ossicle.reporting.report import Report, Timing

_LAYER_FIELDS = ("operator", "region", "macs", "weight_bytes", "activation_bytes")


def _as_text(cell: object) -> object:
    """Spreadsheets run a cell that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def to_csv(report: Report) -> str:
    """One row for each stage, the whole hop and each layer."""
    rows: list[tuple[str, str, Timing, dict[str, object]]] = [
        ("stage", name, timing, {}) for name, timing in report.stages.items()
    ]
    rows += [("total", "total", report.total, {})] if report.total else []
    rows += [("layer", layer.name, layer.timing, vars(layer)) for layer in report.layers if layer.timing]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "kind", "name", *_LAYER_FIELDS, *Timing.model_fields, "cycles_are_estimates"])
    for kind, name, timing, details in rows:
        cells = [report.model, kind, name, *map(details.get, _LAYER_FIELDS), *timing.model_dump().values()]
        writer.writerow([*map(_as_text, cells), report.cycles_are_estimates])
    return text.getvalue()
