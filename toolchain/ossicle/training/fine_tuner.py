"""One set of recordings, for pruning a model at several ratios and comparing the results."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from ossicle.audio.files import Samples
from ossicle.models.recipe import Recipe
from ossicle.training import runs
from ossicle.training.data import TrainingData, TrainingSources

__all__ = ["FineTuner", "TrainingSources"]

SCORED_CLIPS = 24
SCORED_SECONDS = 4


class HeldOutClip(NamedTuple):
    body: Samples | None
    mic: Samples | None
    clean: Samples


class FineTuner:
    def __init__(
        self, recipe: Recipe, sources: TrainingSources, steps: int | None, batch: int | None
    ) -> None:
        self._data = TrainingData(recipe.imported(), sources)
        self._sources, self._steps, self._batch = sources, steps, batch
        self.speakers = self._data.validation_speakers

    def prune(self, folder: Path, ratio: float) -> None:
        runs.prune(folder, self._sources, ratio=ratio, steps=self._steps, batch=self._batch)

    @property
    def basis(self) -> str:
        return f"scores are of the int engine, validating on {self._data.validated_on}"

    @cached_property
    def clips(self) -> list[HeldOutClip]:
        """Seeded examples from the validation speakers, with no failed input."""
        recipe = self._data.recipe
        training = recipe.training.model_copy(update={"fault_share": 0, "clip_seconds": SCORED_SECONDS})
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            mixer = self._data.validation_mixer(torch.device("cpu"))
            drawn = replace(mixer, recipe=recipe.model_copy(update={"training": training})).draw(SCORED_CLIPS)
        bodies, mics = (
            [None] * SCORED_CLIPS if signals is None else signals.numpy()
            for signals in (drawn.body, drawn.mic)
        )
        return list(map(HeldOutClip, bodies, mics, drawn.clean.numpy(), strict=True))
