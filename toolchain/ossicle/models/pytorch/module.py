"""A user's own module, made from its recipe and called as Ossicle's networks are."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ossicle.models.frontends.fitting import fitted
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.registry import import_named_class
from ossicle.models.torch_module import TorchModule
from ossicle.support.errors import InputError

INPUT, OUTPUT = "features", "output"
# No layer is likely to have these sizes, so they cannot be taken for its channels.
TRIAL_CLIPS, TRIAL_HOPS = 3, 23


@contextmanager
def users_code(table: TorchModule, doing: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{table.family} failed {doing}: {type(error).__name__}: {cause}") from error


class ModuleOnClips(nn.Module):
    """Runs on (batch, hops, 1, values). The module itself takes and gives (batch, hops, values)."""

    @torch.enable_grad()
    def __init__(self, table: TorchModule, framing: FramingOptions) -> None:
        super().__init__()
        self.table, self.framing, usual = table, framing, table.front_end(framing)
        self.input_size = usual.inputs[INPUT].size
        self.module = _made(table, {"inputs": self.input_size, "outputs": usual.output.size})
        # Arguments after the first are taken for state, which None starts afresh.
        parameters = list(inspect.signature(self.module.forward).parameters.values())[1:]
        self._unset = [None for each in parameters if each.default is each.empty and _is_one(each)]
        clips = self.trial_input().flatten(2)
        with users_code(table, f"on a {list(clips.shape)} tensor of (batch, hops, features)"):
            output = self.eval().on_features(clips)
        try:
            if not isinstance(output, Tensor) or output.shape[:-1] != clips.shape[:-1]:
                found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
                raise ValueError(f"it must give (batch, hops, values), but {list(clips.shape)} gave {found}")
            self.front_end = fitted(usual, {INPUT: clips.shape[2:]}, {OUTPUT: output.shape[2:]}, "planes")
            if not output.requires_grad:
                raise ValueError("its output depends on no weight that can be trained")
        except ValueError as error:
            raise InputError(f"{table.family}: {error}") from error
        self._freeze_unused(output)
        self.train()

    def forward(self, features: Tensor) -> Tensor:
        return self.on_features(features.flatten(2)).unsqueeze(2)

    def on_features(self, features: Tensor) -> Tensor:
        output: Any = self.module(features, *self._unset)
        return output[0] if isinstance(output, tuple | list) and output else output  # type: ignore[no-any-return]

    def trial_input(self) -> Tensor:
        """Positive, since a module may take a root or a logarithm."""
        shape = (TRIAL_CLIPS, TRIAL_HOPS, 1, self.input_size)
        return torch.rand(shape, generator=torch.Generator().manual_seed(0)) + 0.01

    def matrices(self) -> list[Tensor]:
        layers = (layer for layer in self.modules() if isinstance(layer, nn.Linear | nn.RNNBase))
        return list({each: None for layer in layers for each in layer.parameters() if each.dim() == 2})

    def widths(self) -> dict[str, int]:
        """Output channels of each layer that chooses its own."""
        sizes = ("out_features", "out_channels", "hidden_size")
        layers = ((name, vars(layer)) for name, layer in self.module.named_modules() if name)
        return {name: own[size] for name, own in layers for size in sizes if isinstance(own.get(size), int)}

    def _freeze_unused(self, output: Tensor) -> None:
        """The optimiser, and training on several processes, expect a gradient for every weight."""
        weights = [each for each in self.parameters() if each.requires_grad]
        gradients = torch.autograd.grad(output.sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is not None)


def _is_one(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)


def _made(table: TorchModule, sizes: dict[str, int]) -> nn.Module:
    """`sizes` are passed to a class that has arguments of those names."""
    assert table.may_run
    with users_code(table, "as it was imported"):
        try:
            kind = import_named_class(table.family)
        except ValueError as error:
            raise InputError(str(error)) from error
    if not issubclass(kind, nn.Module):
        raise InputError(f"{table.family} is not a torch.nn.Module, as `input` in [frontend] says it is")
    wanted = inspect.signature(kind).parameters
    arguments = {name: size for name, size in sizes.items() if name in wanted} | (table.model_extra or {})
    with users_code(table, "to take the keys of [model]"):
        return kind(**arguments)
