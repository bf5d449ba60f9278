"""Profiling, comparison, budgets and fitting from Python. examples/profile_pruning.py shows their use."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ossicle.audio.recording import recording_or_demo
from ossicle.device.site import EMULATED, Site
from ossicle.evaluation import ClipSet, Evaluation, evaluate
from ossicle.evaluation.quality import check_quality
from ossicle.evaluation.validation import Validation
from ossicle.reporting.budget import Budget, check_report
from ossicle.reporting.comparison import Change, Comparison, compare
from ossicle.reporting.fit import Candidate, Fit
from ossicle.reporting.report import Layer, Limit, Report, Timing
from ossicle.reporting.spreadsheet import to_csv
from ossicle.support import extras
from ossicle.support.errors import CheckError, InputError, OssicleError, ToolError
from ossicle.workflows import deploy, measure
from ossicle.workflows.build import Build
from ossicle.workflows.engines import Engine, open_engine
from ossicle.workflows.fit import Fitter, Teaching
from ossicle.workflows.fit_search import Goal
from ossicle.workflows.folders import results_folder
from ossicle.workflows.loading import open_model
from ossicle.workflows.run import run_model as run
from ossicle.workflows.spec import ModelSpec as UserModel

__all__ = [
    "Budget",
    "Candidate",
    "Change",
    "CheckError",
    "ClipSet",
    "Comparison",
    "Engine",
    "Evaluation",
    "Fit",
    "InputError",
    "Layer",
    "Limit",
    "OssicleError",
    "Report",
    "Site",
    "Timing",
    "ToolError",
    "UserModel",
    "bench_user_model",
    "check_quality",
    "check_report",
    "compare",
    "evaluate",
    "fit",
    "open_engine",
    "profile",
    "profile_attached",
    "run",
    "to_csv",
]


def profile(
    model: str | Path,
    *,
    prune: float | None = None,
    backend: str = "tuned",
    optimise: str = "balanced",
    timing_only: bool = False,
    calibration: str | Path | None = None,
    board: str | None = None,
    emulate: bool = False,
    port: str | None = None,
    probe: str | None = None,
    core: str | None = None,
    clock_hz: int | None = None,
    body: str | Path | None = None,
    mic: str | Path | None = None,
    body_channel: str | int | None = None,
    trust_pairs: bool = False,
) -> Report:
    """Build a model's firmware and run it on a recording, or on the demo clip.

    It runs on the emulator, where cycles are estimates, unless a board, port or probe is named.
    """
    site = Site.choose(board, emulate, port, probe, core, clock_hz)
    spec = UserModel(model, Path(calibration) if calibration else None, timing_only, prune=prune)
    build = Build(open_model(spec), site.target, backend, optimise)
    return measure.profile(build, site, recording_or_demo(body, mic, body_channel, trust_pairs))


def bench_user_model(
    model: UserModel,
    out: str | Path,
    *,
    backend: str = "tuned",
    optimise: str = "balanced",
    target: Site = EMULATED,
    budget: Budget | None = None,
) -> Report:
    """`ossicle bench`. The report's `limits` say whether it passed."""
    folder = results_folder(model, Path(out), measured=True)
    build = Build(open_model(model), target.target, backend, optimise)
    return deploy.bench(build, target, folder, budget=budget)


def profile_attached(
    *,
    board: str | None = None,
    port: str | None = None,
    probe: str | None = None,
    baud: int | None = None,
    body: str | Path | None = None,
    mic: str | Path | None = None,
    body_channel: str | int | None = None,
    trust_pairs: bool = False,
) -> Report:
    """Profile a board that `deploy` has flashed, or that runs an export. Nothing is built or flashed."""
    site = Site.choose(board, port=port, probe=probe).attached(baud)
    return measure.profile_attached(site, recording_or_demo(body, mic, body_channel, trust_pairs))


def fit(
    model: str | Path,
    out: str | Path,
    budget: Budget,
    *,
    core: str | None = None,
    clock_hz: int | None = None,
    data: str | Path | Sequence[str | Path] = (),
    noise: str | Path | Sequence[str | Path] = (),
    sensor: str | None = None,
    trust_pairs: bool = False,
    body_channel: str | int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    backend: str = "tuned",
    optimise: str = "balanced",
) -> Fit:
    """`ossicle fit`. The result's `passed` says whether anything fits, and its `verdict` what or why not."""
    goal = Goal(Site.choose(core=core, clock_hz=clock_hz), budget, backend, optimise)
    fitter = Fitter(UserModel(model), goal, Path(out).expanduser())
    if not data:
        if noise or sensor or trust_pairs or (body_channel, steps, batch) != (None, None, None):
            raise InputError(
                "--noise, --sensor, --trust-pairs, --body-channel, --steps and --batch go with --data"
            )
        return fitter.run(None)
    extras.require("train", "--data")
    from ossicle.training.fine_tuner import FineTuner, TrainingSources

    recipe = fitter.stored.recipe
    sources = TrainingSources(_names(data), _names(noise), sensor, trust_pairs, body_channel)
    tuner = FineTuner(recipe, sources, steps, batch)
    return fitter.run(Teaching(tuner, partial(Validation(tuner.clips, recipe.rate).score, backend=backend)))


def _names(sources: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(sources)] if isinstance(sources, str | Path) else list(map(str, sources))
