"""From a trained model and a budget to a run folder that fits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ossicle.models.outside import NETWORK_FILE
from ossicle.models.store import RECIPE_FILE, StoredModel, find_model, find_trainable
from ossicle.models.torch_module import TorchModule
from ossicle.reporting.fit import Candidate, Fit
from ossicle.support import atomic
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.training.folder import RunFolder
from ossicle.workflows.fit_search import Goal, distinct_ratios, least_pruning, nearest_shipped
from ossicle.workflows.spec import ModelSpec

if TYPE_CHECKING:
    from ossicle.training.fine_tuner import FineTuner

RESULT_FILE, PLOT_FILE = "fit.json", "fit.png"


@dataclass(frozen=True)
class Teaching:
    """What the user's recordings make possible."""

    tuner: FineTuner
    score: Callable[[StoredModel, float], dict[str, float | None]]


def _with_any_code(stored: StoredModel) -> StoredModel:
    """Only a PyTorch module's own code can make it narrower."""
    is_module = isinstance(stored.recipe.model, TorchModule)
    return replace(stored, recipe=stored.recipe.imported()) if is_module else stored


class Fitter:
    """Builds are cached and training resumes, so running it again takes up where it stopped."""

    def __init__(self, model: ModelSpec, goal: Goal, out: Path) -> None:
        if model.is_file:
            raise InputError(
                f"{model.path} cannot be pruned: check it with `ossicle bench` and `ossicle budget`"
            )
        stored = _with_any_code(find_trainable(model.path))
        if not stored.has_weights(0):
            raise InputError(f"{stored.name} has no dense weights to prune: make them with `ossicle train`")
        self.stored, self._goal, self._folder = stored, goal, RunFolder(out)
        if self._folder.path == stored.folder:
            raise InputError(f"{out} is the model's own folder, whose recipe would change; choose another")
        self._folder.check_holds(stored.recipe, self._given)
        self._trained = stored.trained_ratios()
        self._ratios = distinct_ratios(stored, self._trained)
        self._measured: dict[float, Candidate] = {}

    def run(self, teaching: Teaching | None) -> Fit:
        least = least_pruning(self._ratios, self._trained, self._measure)
        chosen = None if least is None else self._settle(least, teaching)
        target = self._goal.site.target
        fit = Fit(
            model=self.stored.name,
            board=target.name,
            core=target.core.name,
            clock_hz=target.clock_hz,
            chosen=chosen,
            candidates=[self._measured[ratio] for ratio in sorted(self._measured)],
        )
        if target.core.timing is None:
            fit.notes.append(f"time is not checked: only instructions are counted on the {fit.core}")
        if least is None or chosen is None:
            fit.nearest = nearest_shipped(self._goal, self.stored)
            return fit
        if teaching:
            for each in (each for each in fit.candidates if each.trained):
                say(f"Scoring {each.title}")
                each.quality = teaching.score(self._holder(each.prune), each.prune)
            fit.validation_speakers = teaching.tuner.speakers
            fit.notes += [teaching.tuner.basis, *_better_and_smaller(chosen, fit.candidates)]
            if chosen.prune in self._trained:
                fit.notes.append("its weights were kept as they are; `ossicle train --from` adapts them")
        elif not chosen.trained:
            fit.notes.append("it has no weights yet: add --data to prune and fine-tune it")
        elif least < chosen.prune:
            fit.notes.append(f"pruning by {100 * least:g}% would do, with --data to fine-tune it")
        self._publish(fit)
        return fit

    def _measure(self, ratio: float) -> Candidate:
        if ratio not in self._measured:
            self._measured[ratio] = self._goal.measure(self.stored, ratio)
        return self._measured[ratio]

    def _settle(self, least: float, teaching: Teaching | None) -> Candidate | None:
        """The result, as measured in the run folder. Ratios that only the folder has are measured too."""
        chosen = self._fine_tuned(least, teaching.tuner) if teaching else None
        for ratio in StoredModel(self.stored.recipe, self._folder.path).trained_ratios():
            if ratio not in self._measured or not self._measured[ratio].trained:
                self._check(ratio)
        if teaching:
            return chosen
        fitting = (each for each in self._measured.values() if each.fits)
        best = min(fitting, key=lambda each: (not each.trained, each.prune), default=None)
        if best is None:
            return None
        self._adopt(best.prune)
        return found if (found := self._check(best.prune)).fits else None

    def _fine_tuned(self, least: float, tuner: FineTuner) -> Candidate | None:
        """Should the trained model cost more than its stand-in did, later stand-ins must leave that room."""
        room = 0.0
        for ratio in self._ratios[self._ratios.index(least) :]:
            expected = self._measure(ratio)
            if expected.use > 1 - (0 if expected.trained else room):
                continue
            self._adopt(ratio)
            if not expected.trained:
                tuner.prune(self._folder.path, ratio)
            if (found := self._check(ratio)).fits:
                return found
            room = 0 if found.refusal else found.use - expected.use
        return None

    def _check(self, ratio: float) -> Candidate:
        self._measured[ratio] = self._goal.measure(_with_any_code(find_model(self._folder.path)), ratio)
        return self._measured[ratio]

    def _holder(self, ratio: float) -> StoredModel:
        return self.stored if ratio in self._trained else find_model(self._folder.path)

    @cached_property
    def _given(self) -> dict[str, Path]:
        """All that the model has, so that the run folder stands alone."""
        stored = self.stored
        files = [stored.weights_path(0).with_name(NETWORK_FILE)]
        for ratio in stored.trained_ratios():
            files += [*stored.weight_files(ratio), stored.ranges_path(ratio), stored.module_path(ratio)]
        return {path.name: path for path in files if path.is_file()}

    def _adopt(self, ratio: float) -> None:
        """Make the run folder, or change it, so that it deploys at this ratio."""
        recipe = self.stored.recipe
        deployment = recipe.deployment.model_copy(update={"prune": ratio})
        text = recipe.model_copy(update={"weights": None, "deployment": deployment}).to_toml()
        with self._folder.locked():
            self._folder.take(self._given)
            for name in (RESULT_FILE, PLOT_FILE):
                (self._folder.path / name).unlink(missing_ok=True)
            atomic.write_text(self._folder.path / RECIPE_FILE, text)

    def _publish(self, fit: Fit) -> None:
        from ossicle.reporting.fit_plot import save_plot

        fit.folder = str(self._folder.path)
        with atomic.replacing(self._folder.path / PLOT_FILE) as scratch:
            save_plot(fit, scratch)
        atomic.write_text(self._folder.path / RESULT_FILE, fit.model_dump_json(indent=2) + "\n")


def _better_and_smaller(chosen: Candidate, candidates: list[Candidate]) -> list[str]:
    def pesq(each: Candidate) -> float:
        return each.quality.get("pesq") or 0

    best = max((each for each in candidates if each.fits), key=pesq)
    if pesq(best) <= pesq(chosen):
        return []
    return [
        f"{best.title}, also fits and scores higher: deploy the run folder with --prune {best.prune:g}, "
        "or fit again with more --steps or --data"
    ]
