"""A model in PyTorch: the front end and the network that a recipe names, with stored weights."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.pytorch import on_clips
from ossicle.models.frontends.pytorch.base import Analysis
from ossicle.models.frontends.pytorch.guard import guard_gains
from ossicle.models.loading import load_network, load_trained
from ossicle.models.network import Kept, Network
from ossicle.models.pytorch.module import ModuleOnClips
from ossicle.models.pytorch.module_pruning import narrowed, quietest_channels
from ossicle.models.pytorch.network import NetworkOnClips, draw_with_torch
from ossicle.models.pytorch.pruning import choose_channels
from ossicle.models.pytorch.weights import load_tensors
from ossicle.models.recipe import Recipe
from ossicle.models.store import StoredModel
from ossicle.models.torch_module import TorchModule
from ossicle.support.errors import InputError

type TrainedNetwork = NetworkOnClips | ModuleOnClips


class Enhanced(NamedTuple):
    """Audio that is aligned with the input and equally long, and the gain that the guard gave each sample."""

    audio: Tensor
    guard_gains: Tensor


class Enhancer(nn.Module):
    """Dense and seeded by the recipe, unless it is given a network. `kept` records any pruning."""

    def __init__(self, recipe: Recipe, network: Network | None = None) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(recipe.training.seed)
            self.network: TrainedNetwork = (
                ModuleOnClips(recipe.model, recipe.frontend)
                if isinstance(recipe.model, TorchModule)
                else NetworkOnClips(network or recipe.network(draw_with_torch))
            )
        self.signal = on_clips(getattr(self.network, "front_end", recipe.front_end))
        self.kept: Kept = {}

    @property
    def front_end(self) -> FrontEnd:
        return self.signal.spec

    def allow_sensor_gain(self, decibels: float) -> None:
        self.signal = on_clips(replace(self.front_end, sensor_gain_db=decibels))

    def prune(self, kept: Kept) -> None:
        if isinstance(self.network, ModuleOnClips):
            self.network = narrowed(self.network, kept)
        else:
            self.network = NetworkOnClips(self.network.snapshot().narrowed(kept)).train(self.training)
        self.kept = kept

    def prune_quietest(self, ratio: float, batches: Iterable[Sequence[Tensor]]) -> None:
        """Drop `ratio` of the channels, by their mean absolute activation on these inputs."""
        if isinstance(self.network, ModuleOnClips):
            self.prune(quietest_channels(self.network, ratio, batches))
        else:
            self.prune(choose_channels(self.network, ratio, batches))

    @property
    def weight_count(self) -> int:
        return sum(weight.numel() for weight in self.network.parameters())

    def _flushed(self, body: Tensor, mic: Tensor | None) -> tuple[Tensor, Tensor | None]:
        padding = (0, self.front_end.flush_samples(body.shape[1]))
        return functional.pad(body, padding), None if mic is None else functional.pad(mic, padding)

    def analyse(self, body: Tensor, mic: Tensor | None = None) -> Analysis:
        """Analyse (batch, samples) audio, followed by enough silence to flush the front end."""
        return self.signal.analyse(*self._flushed(body, mic))

    def forward(self, body: Tensor, mic: Tensor | None = None) -> Tensor:
        return self.enhance(body, mic).audio

    def enhance(self, body: Tensor, mic: Tensor | None = None, joined: int = 1) -> Enhanced:
        """The network runs through `joined` clips at a time with no reset between them."""
        heard = self._flushed(body, mic)
        analysis = self.signal.analyse(*heard)
        output = self.network(*(part.unflatten(0, (-1, joined)).flatten(1, 2) for part in analysis.inputs))
        stream = self.signal.synthesise(output.unflatten(1, (joined, -1)).flatten(0, 1), analysis).clamp(
            -1, 1
        )
        gains = guard_gains(self.front_end, stream, *heard)
        return Enhanced(
            *(each.narrow(1, self.front_end.delay_samples, body.shape[1]) for each in (stream * gains, gains))
        )


def load_enhancer(stored: StoredModel, ratio: float) -> Enhancer:
    trained = load_trained(stored, ratio)
    if isinstance(stored.recipe.model, TorchModule):
        enhancer, (path,) = Enhancer(stored.recipe), stored.weight_files(ratio)
        try:
            enhancer.prune(trained.kept)
            enhancer.network.load_state_dict(load_tensors(path)[0])
        except (RuntimeError, IndexError, KeyError, ValueError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{path} does not fit {stored.recipe.model.family}: {cause}") from error
    else:
        enhancer = Enhancer(stored.recipe, load_network(stored, ratio))
    enhancer.allow_sensor_gain(trained.sensor_gain_db or 0.0)
    enhancer.kept = trained.kept
    return enhancer.eval()
