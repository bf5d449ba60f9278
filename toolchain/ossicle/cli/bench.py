from pathlib import Path
from typing import TYPE_CHECKING, Any

from ossicle.cli import options
from ossicle.cli.printing import show_verdict

if TYPE_CHECKING:
    from ossicle.workflows.spec import ModelSpec


def on_bad_usage(given: dict[str, Any]) -> None:
    from ossicle.workflows.folders import results_folder

    spec = options.model_spec(given.get("model") or "", given.get("prune"))
    variants = _variants(spec, given.get("backend") or "tuned", given.get("optimise"), given.get("core"))
    results_folder(spec, given.get("out") and Path(given["out"]), *variants, measured=True)


def _variants(spec: ModelSpec, backend: str, optimise: str | None, core: str | None) -> list[str]:
    """A recipe's name and a back end alone would give the folder of its deploy."""
    return ["" if spec.is_file else "network", backend, *options.variants(None, optimise, core)]


def bench(
    model: options.AnyModel,
    board: options.Board = None,
    emulate: options.Emulate = False,
    port: options.Port = None,
    probe: options.Probe = None,
    core: options.Core = None,
    clock: options.Clock = None,
    prune: options.Prune = None,
    backend: options.Backend = "tuned",
    optimise: options.Optimise = "balanced",
    timing_only: options.TimingOnly = False,
    calibration: options.Calibration = None,
    activations: options.Activations = None,
    state: options.State = None,
    shape: options.Shape = None,
    constant: options.Constant = None,
    min_accuracy: options.MinAccuracy = None,
    flash: options.Flash = "4MB",
    ram: options.Ram = "2MB",
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Compile a network alone, run it, and show time and memory by layer."""
    from ossicle.reporting.budget import Budget
    from ossicle.reporting.units import parse_size
    from ossicle.workflows import deploy as workflow
    from ossicle.workflows.build import Build
    from ossicle.workflows.folders import results_folder
    from ossicle.workflows.loading import open_model

    spec = options.model_spec(
        model, prune, timing_only, calibration, activations, state, shape, constant, min_accuracy
    )
    folder = results_folder(spec, out, *_variants(spec, backend, optimise, core), measured=True)
    site = options.site(board, emulate, port, probe, core, clock)
    budget = Budget(flash=parse_size(flash), ram=parse_size(ram))
    build = Build(open_model(spec), site.target, backend, optimise)
    show_verdict(lambda: workflow.bench(build, site, folder, budget=budget), as_json, layers=True)
