"""What the training loop optimises."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ossicle.models.enhancer import Enhancer, TrainedNetwork
from ossicle.training.data import TrainingData
from ossicle.training.examples.mixing import Examples
from ossicle.training.losses import EnhancementLoss

VALIDATION_BATCHES = 6
VALIDATION_CLIPS = 16
GUARD_WEIGHT = 0.5
STEPS_A_POOL = 500


class Task(nn.Module, ABC):
    """Calling it with a number of clips draws them from its device's seeded generator, and gives the loss."""

    measure = "loss"
    joined = 1

    def __init__(self, network: TrainedNetwork, data: TrainingData) -> None:
        super().__init__()
        self.network = network
        self.data = data
        self.validation_speakers = data.validation_speakers

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def steps_a_pool(self) -> int | None:
        """How often to refill, if at all."""
        return STEPS_A_POOL if self.data.outgrows_pools else None

    def whole_batch(self, clips: int) -> int:
        """Rounded up, since fewer joined clips would leave a network's slow states untrained."""
        return -(-clips // self.joined) * self.joined

    @abstractmethod
    def refill(self, seed: int) -> None:
        """Load a new sample of the corpus."""

    @abstractmethod
    def validate(self) -> float:
        """Lower is better. The loop seeds the generator alike before every call."""

    def finish(self) -> None:
        """Make the trained network ready to store."""


class EnhancementTask(Task):
    def __init__(self, enhancer: Enhancer, data: TrainingData) -> None:
        super().__init__(enhancer.network, data)
        self.enhancer = enhancer
        self.joined = data.recipe.training.joined_clips
        self.loss = EnhancementLoss(data.recipe.training.loss, data.recipe.rate)
        self.validation: list[Examples] = []

    def refill(self, seed: int) -> None:
        self.mixer = self.data.mixer(seed, self.device)

    def forward(self, clips: int) -> Tensor:
        return self._loss_on(self.mixer.draw(clips))

    def validate(self) -> float:
        if not self.validation:
            mixer = self.data.validation_mixer(self.device)
            self.validation = [
                mixer.draw(self.whole_batch(VALIDATION_CLIPS)) for _ in range(VALIDATION_BATCHES)
            ]
        return float(torch.stack([self._loss_on(examples) for examples in self.validation]).mean())

    def _loss_on(self, examples: Examples) -> Tensor:
        estimate, guard_gains = self.enhancer.enhance(examples.body, examples.mic, self.joined)
        loss: Tensor = self.loss(estimate / examples.scale, examples.clean / examples.scale)
        # What the guard hides gives no other gradient, and a network would learn to lean on it.
        return loss - GUARD_WEIGHT * guard_gains.clamp(min=1e-3).log().mean()
