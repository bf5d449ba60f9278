"""The one training loop: seeded step by step, so that a resumed run ends as an unbroken one would."""

import math
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from ossicle.models.pytorch.weights import load_tensors, save_tensors
from ossicle.support.errors import ToolError
from ossicle.support.progress import say
from ossicle.training.optimiser import Optimiser, rounded_to_int8, trained_matrices
from ossicle.training.task import Task

VALIDATIONS = 10
FEWEST_STEPS_A_VALIDATION = 25
REPORT_SECONDS = 10


@dataclass(frozen=True)
class Schedule:
    title: str
    steps: int
    learning_rate: float
    quantisation_aware: bool = False
    # Weights that are already good compete with those that training makes of them.
    validate_first: bool = False


@dataclass
class _Best:
    score: float
    weights: dict[str, Tensor]


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


class Fitting:
    """Trains a task's network in place, and leaves it with the weights that validated best."""

    def __init__(self, fabric: Fabric, task: Task, schedule: Schedule, batch: int, checkpoint: Path) -> None:
        self.fabric = fabric
        self.task = task
        self.schedule = schedule
        self.checkpoint = checkpoint
        self.clips = task.whole_batch(-(-batch // fabric.world_size))
        if (whole := self.clips * fabric.world_size) != batch:
            self._say(f"the batch is {whole}, not {batch}, so that processes and joined_clips divide it")
        self.training = task.data.recipe.training
        self.model = fabric.setup_module(task)
        self.optimiser = Optimiser(
            task.network, schedule.learning_rate, self.training.weight_decay, schedule.steps
        )
        self.rounded = trained_matrices(task.network) if schedule.quantisation_aware else []
        self.best = _Best(math.inf, {})

    def run(self) -> float:
        """Returns the best validation score."""
        steps, seed, rank = self.schedule.steps, self.training.seed, self.fabric.global_rank
        first = self._restore()
        if first == 0 and self.schedule.validate_first:
            self._validate(0)
        between_validations = max(steps // VALIDATIONS, FEWEST_STEPS_A_VALIDATION)
        steps_a_pool = self.task.steps_a_pool or steps
        started = reported = time.monotonic()
        for index in range(first, steps):
            if index == first or index % steps_a_pool == 0:
                self.task.refill(_seed(seed, rank, steps, index // steps_a_pool))
                self.task.train()
            torch.manual_seed(_seed(seed, rank, steps, index))
            self.task.zero_grad()
            with rounded_to_int8(self.rounded):
                # With a GPU, DDP cannot call a module that takes no arguments.
                loss = self.model(self.clips)
                self.fabric.backward(loss)
            self.optimiser.step(index)
            done = index + 1
            if done % between_validations == 0 or done == steps:
                self._validate(done)
            if (now := time.monotonic()) - reported > REPORT_SECONDS:
                left = timedelta(seconds=round((now - started) / (done - first) * (steps - done)))
                self._say(f"step {done} of {steps}, loss {loss.item():.4f}, {left} left")
                self._save(done)
                reported = now
        if not self.best.weights:
            raise ToolError(f"{self.schedule.title}: training diverged; lower learning_rate in the recipe")
        self.task.network.load_state_dict(self.best.weights)
        self.task.finish()
        self.task.eval()
        return self.best.score

    @torch.no_grad()
    def _validate(self, done: int) -> None:
        torch.manual_seed(0)
        self.task.eval()
        with rounded_to_int8(self.rounded):
            score = self.task.validate()
        self.task.train()
        improved = score < self.best.score
        if improved:
            self.best = _Best(
                score, {name: each.clone() for name, each in self.task.network.state_dict().items()}
            )
        self._say(f"step {done}, validation {self.task.measure} {score:.4f}{', the best so far' * improved}")

    def _say(self, message: str) -> None:
        if self.fabric.is_global_zero:
            say(f"{self.schedule.title}: {message}")

    def _save(self, done: int) -> None:
        if self.fabric.is_global_zero:
            groups = {
                "now": self.task.network.state_dict(),
                "best": self.best.weights,
                "optimiser": self.optimiser.state(),
            }
            tensors = {
                f"{group}:{name}": each for group, members in groups.items() for name, each in members.items()
            }
            save_tensors(self.checkpoint, tensors, {"step": done, "best": self.best.score})

    def _restore(self) -> int:
        if not self.checkpoint.exists():
            return 0
        tensors, notes = load_tensors(self.checkpoint)

        def group(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)
            }

        self.task.network.load_state_dict(group("now:"))
        self.optimiser.restore(group("optimiser:"))
        self.best = _Best(notes["best"], group("best:"))
        self._say(f"resuming from step {notes['step']}")
        return int(notes["step"])
