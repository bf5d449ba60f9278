"""Structured pruning of a user's module, by mean absolute activation.

torch-pruning finds the channels that must go together, on a stand-in whose recurrent layers are linear. It
guesses at reshapes and cannot see a size that is written into `forward`, so each group is tried first.
"""

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch_pruning
from torch import Tensor, nn

from ossicle.models.network import Kept
from ossicle.models.pruning import NARROWEST_PRUNED
from ossicle.models.pytorch.module import ModuleOnClips, users_code
from ossicle.support.progress import say

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose1d, nn.ConvTranspose2d)
_NORMS = (nn.LayerNorm, nn.RMSNorm)
_HOPS_A_SAMPLE = 4


class _Cut(NamedTuple):
    """The channels of one side of a layer, each with the group's channel that it goes with."""

    layer: str
    side: str
    channels: Tensor
    of_group: Tensor


class _WithoutMemory(nn.Module):
    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        directions = 1 + layer.bidirectional
        self.linear = nn.Linear(layer.input_size, directions * layer.hidden_size)
        self.hidden_size, self.num_layers = layer.hidden_size, layer.num_layers
        self._states, self._is_lstm = directions * layer.num_layers, isinstance(layer, nn.LSTM)
        self._batch_axis = int(not layer.batch_first)

    def forward(self, clips: Tensor, *_: Any, **__: Any) -> Any:
        state = clips.new_zeros(self._states, clips.shape[self._batch_axis], self.hidden_size)
        return self.linear(clips).tanh(), (state, state) if self._is_lstm else state

    def flatten_parameters(self) -> None:
        """Many modules call this in `forward`."""


class _WithoutStatistics(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return input * self.weight


def _stand_in(network: ModuleOnClips) -> ModuleOnClips:
    """In it, a channel that no layer reads has no effect."""
    stand_in = copy.deepcopy(network).eval().requires_grad_()
    for name, layer in list(stand_in.module.named_modules(remove_duplicate=False)):
        if isinstance(layer, nn.RNNBase):
            stand_in.module.set_submodule(name, _WithoutMemory(layer))
        elif isinstance(layer, _NORMS):
            stand_in.module.set_submodule(name, _WithoutStatistics(list(layer.normalized_shape)))
    return stand_in


def _mixes(layer: nn.Module) -> bool:
    """Whether its output channels are its own, rather than those of its input."""
    is_depthwise = isinstance(layer, _CONVOLUTIONS) and layer.groups == layer.out_channels > 1
    return isinstance(layer, (nn.Linear, nn.RNNBase, *_CONVOLUTIONS)) and not is_depthwise


def _size(layer: nn.Module, side: str) -> int:
    if isinstance(layer, nn.RNNBase):
        return layer.input_size if side == "in" else layer.hidden_size * (1 + layer.bidirectional)
    if isinstance(layer, _NORMS):
        return int(layer.normalized_shape[-1])
    return int(getattr(_pruner(layer), f"get_{side}_channels")(layer) or 0)


def _pruner(layer: nn.Module) -> Any:
    return torch_pruning.function.PrunerBox[torch_pruning.ops.module2type(layer)]


def _groups(stand_in: ModuleOnClips) -> Iterator[list[_Cut]]:
    """The first cut of each is the layer that makes its channels."""
    layers = stand_in.module.named_modules()
    owners = {name for name, layer in layers if isinstance(layer, _WithoutMemory)}
    names = {
        layer: owner if (owner := name.removesuffix(".linear")) in owners else name
        for name, layer in stand_in.module.named_modules()
    }
    # Only a layer's output has a place in the graph, so the features are made one.
    source = nn.Linear(stand_in.input_size, stand_in.input_size)
    whole = nn.Sequential(source, stand_in)
    with torch.enable_grad(), warnings.catch_warnings(action="ignore"):
        graph = torch_pruning.DependencyGraph().build_dependency(
            whole, stand_in.trial_input(), forward_fn=lambda model, clips: model(clips), verbose=False
        )
    for group in graph.get_all_groups(ignored_layers=[source]):
        cuts = []
        for item in group.items:
            layer = item.dep.target.module
            if isinstance(layer, nn.Module) and layer in names:
                reads = _mixes(layer) and not graph.is_out_channel_pruning_fn(item.dep.handler)
                indices = torch.tensor(item.idxs), torch.tensor(item.root_idxs)
                cuts.append(_Cut(names[layer], "in" if reads else "out", *indices))
        if any(cut.side == "in" for cut in cuts):
            yield cuts


def _narrow_recurrent(layer: nn.RNNBase, name: str, kept: Kept) -> None:
    """Its inner layers are as wide as the last, and each keeps its own channels."""
    units, ends = layer.hidden_size, ["", "_reverse"][: 1 + layer.bidirectional]
    read = torch.tensor(kept.get(f"{name}.in", range(layer.input_size)))
    layer.input_size = len(read)
    for depth in range(layer.num_layers):
        own = kept.get(f"{name}.{depth}") or kept.get(f"{name}.out") or range(units * len(ends))
        made = torch.tensor(own)
        for end, half in zip(ends, (made % units).chunk(len(ends)), strict=True):
            for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[: 4 if layer.bias else 2]:
                old = getattr(layer, key := f"{part}_l{depth}{end}")
                rows = old.unflatten(0, (-1, units))[:, half].flatten(0, 1)
                values = rows[:, read if part == "weight_ih" else half] if rows.dim() > 1 else rows
                setattr(layer, key, nn.Parameter(values.detach().clone(), old.requires_grad))
        read, layer.hidden_size = made, len(made) // len(ends)


def narrowed(network: ModuleOnClips, kept: Kept) -> ModuleOnClips:
    """A copy with the channels that `kept` lists, by `layer.in` and `layer.out`."""
    network = copy.deepcopy(network)
    frozen = [name for name, weight in network.named_parameters() if not weight.requires_grad]
    for name, layer in network.module.named_modules():
        if isinstance(layer, nn.RNNBase):
            _narrow_recurrent(layer, name, kept)
            continue
        layer = layer.linear if isinstance(layer, _WithoutMemory) else layer
        for side in (side for side in ("in", "out") if f"{name}.{side}" in kept):
            channels = kept[f"{name}.{side}"]
            if isinstance(layer, _NORMS):
                layer.normalized_shape = (*layer.normalized_shape[:-1], len(channels))
                for key, weight in list(layer.named_parameters()):
                    setattr(layer, key, nn.Parameter(weight.detach()[..., channels]))
            else:
                lost = sorted(set(range(_size(layer, side))) - set(channels))
                getattr(_pruner(layer), f"prune_{side}_channels")(layer, lost)
    for name in frozen:
        network.get_parameter(name).requires_grad_(False)
    return network


def _kept(network: ModuleOnClips, losses: Iterable[tuple[_Cut, Tensor]]) -> Kept:
    """Each cut comes with the channels that its group loses."""
    lost: dict[tuple[str, str], set[int]] = defaultdict(set)
    for cut, dropped in losses:
        lost[cut.layer, cut.side].update(cut.channels[torch.isin(cut.of_group, dropped)].tolist())
    sizes = {place: _size(network.module.get_submodule(place[0]), place[1]) for place in lost}
    return {".".join(place): sorted(set(range(size)) - lost[place]) for place, size in sizes.items() if size}


def _is_sound(network: ModuleOnClips, stand_in: ModuleOnClips, kept: Kept) -> bool:
    """Whether the module still runs, and removing the channels is the same as not reading them."""
    deaf, clips = copy.deepcopy(stand_in), network.trial_input()

    def mute(layer: nn.Module, mask: Tensor, _module: nn.Module, inputs: Any) -> Any:
        axis = _channel_axis(layer, inputs[0])
        return ((inputs[0].movedim(axis, -1) * mask).movedim(-1, axis), *inputs[1:])

    try:
        for name in (key.removesuffix(".in") for key in kept if key.endswith(".in")):
            layer = network.module.get_submodule(name)
            mask = torch.isin(torch.arange(_size(layer, "in")), torch.tensor(kept[f"{name}.in"]))
            deaf.module.get_submodule(name).register_forward_pre_hook(partial(mute, layer, mask))
        expected, found = deaf(clips), narrowed(stand_in, kept)(clips)
        fits = narrowed(network, kept)(clips).shape == found.shape == expected.shape
    except Exception:  # The user's code may raise anything at a width that it does not expect.
        return False
    return bool(fits and (found - expected).abs().max() <= 1e-4 * expected.abs().max())


def _channel_axis(layer: nn.Module, values: Tensor) -> int:
    return values.dim() - 1 - (len(layer.kernel_size) if isinstance(layer, _CONVOLUTIONS) else 0)


def _activity(network: ModuleOnClips, batches: Iterable[Sequence[Tensor]]) -> dict[str, Tensor]:
    """Of what each layer reads, and by `layer.depth` of what a recurrent layer passes on inside itself."""
    network, totals = copy.deepcopy(network), defaultdict[str, Tensor](partial(torch.zeros, ()))

    def record(name: str, layer: nn.Module, inputs: Any) -> None:
        read = inputs[0].movedim(_channel_axis(layer, inputs[0]), 0)
        totals[name] = totals[name] + read.abs().reshape(len(read), -1).mean(1)
        if isinstance(layer, nn.RNNBase) and layer.num_layers > 1:
            state = None
            for piece in inputs[0].split(_HOPS_A_SAMPLE, int(layer.batch_first)):
                state = layer.forward(piece, state)[1]
                hidden = (state[0] if isinstance(state, tuple) else state).abs().mean(1)
                for depth, level in enumerate(hidden.reshape(layer.num_layers, -1)[:-1]):
                    totals[f"{name}.{depth}"] = totals[f"{name}.{depth}"] + level

    for name, layer in network.module.named_modules():
        if _mixes(layer):
            layer.register_forward_pre_hook(partial(record, name))
    for inputs in batches:
        network(*inputs)
    return totals


def _readings(network: ModuleOnClips, cuts: list[_Cut]) -> Iterator[list[_Cut]]:
    """The group as it was traced, then as it is if its channels are flattened with another axis."""
    count = len(cuts[0].channels)

    def flattened(cut: _Cut, channels_first: bool) -> _Cut:
        layer = network.module.get_submodule(cut.layer)
        if not isinstance(layer, (nn.Linear, nn.RNNBase, *_NORMS)):
            return cut
        channels = torch.arange(size := _size(layer, cut.side))
        of_group = channels * count // size if channels_first else channels % count
        return cut._replace(channels=channels, of_group=of_group)

    yield cuts
    for channels_first in (True, False):
        yield [flattened(cut, channels_first) for cut in cuts]


def _loudness(cuts: list[_Cut], activity: dict[str, Tensor]) -> Tensor:
    """Each layer that reads the group has an equal say."""
    total = torch.zeros(len(cuts[0].channels))
    for cut in (cut for cut in cuts if cut.side == "in"):
        known = (cut.channels < len(activity[cut.layer])) & (cut.of_group < len(total))
        heard = activity[cut.layer][cut.channels[known]]
        total.index_add_(0, cut.of_group[known], heard / heard.sum().clamp(min=1e-12))
    return total


def _quietest(loudness: Tensor, ratio: float, parts: int) -> Tensor:
    """As many from each of the equal parts."""
    rows = loudness.reshape(parts, -1)
    order = rows.argsort(dim=1, stable=True)[:, : round(ratio * rows.shape[1])]
    return (order + rows.shape[1] * torch.arange(parts)[:, None]).flatten()


@torch.no_grad()
def quietest_channels(network: ModuleOnClips, ratio: float, batches: Iterable[Sequence[Tensor]]) -> Kept:
    """What is left when each group drops `ratio` of its channels: the quietest where they are read."""
    network = copy.deepcopy(network).eval()
    with users_code(network.table, "as its layers were traced for pruning, which --prune 0 leaves out"):
        stand_in = _stand_in(network)
        groups = list(_groups(stand_in))
        activity = _activity(network, batches)
    losses: list[tuple[_Cut, Tensor]] = []
    whole = []
    for cuts in (cuts for cuts in groups if len(cuts[0].channels) >= NARROWEST_PRUNED):
        makers = [network.module.get_submodule(cut.layer) for cut in cuts if cut.side == "out"]
        halves = 1 + any(getattr(each, "bidirectional", False) for each in makers)
        for reading in _readings(network, cuts):
            dropped = _quietest(_loudness(reading, activity), ratio, halves)
            tried = losses + [(cut, dropped) for cut in reading]
            if _is_sound(network, stand_in, _kept(network, tried)):
                losses = tried
                break
        else:
            whole.append(cuts[0].layer)
    if whole:
        say(f"Left whole, since the code fixes or mixes their channels: {', '.join(reversed(whole))}")
    kept = _kept(network, losses)
    for name, layer in network.module.named_modules():
        if isinstance(layer, nn.RNNBase) and (last := kept.get(f"{name}.out")):
            for key in (f"{name}.{depth}" for depth in range(layer.num_layers - 1)):
                loudest = _quietest(-activity[key], len(last) / len(activity[key]), 1 + layer.bidirectional)
                kept[key] = sorted(loudest.tolist())
    return kept
