"""Users' own PyTorch modules: exported a hop at a time, pruned, or refused."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.pytorch.module import ModuleOnClips
from ossicle.models.pytorch.module_export import export_module, export_stand_in
from ossicle.models.pytorch.module_pruning import narrowed, quietest_channels
from ossicle.models.torch_module import ExportNotes, TorchModule
from ossicle.support.errors import InputError

BINS = 17
FRAMING = FramingOptions(window=32, input="magnitude", output="mask")


class Stacked(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(BINS, 16), nn.RMSNorm(16)
        self.lstm = nn.LSTM(16, 12, num_layers=2, dropout=0.1)
        self.last, self.unused = nn.Linear(12 + BINS, BINS), nn.Linear(3, 3)

    def forward(self, x, state):
        self.lstm.flatten_parameters()
        y, (h, c) = self.lstm(self.norm(self.first(x)).transpose(0, 1), state)
        return self.last(torch.cat([x, y.transpose(0, 1)], -1)).sigmoid(), (h, c)


class Temporal(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.widen = nn.Sequential(nn.Conv1d(inputs, 20, 1), nn.BatchNorm1d(20), nn.PReLU(20))
        self.depthwise = nn.Conv1d(20, 20, 3, dilation=2, groups=20)
        self.chomped, self.last = nn.Conv1d(20, 20, 3, padding=2), nn.Conv1d(20, inputs, 1)

    def forward(self, x):
        y = self.widen(x.transpose(1, 2))
        y = y + self.chomped(functional.gelu(self.depthwise(functional.pad(y, (4, 0)))))[..., :-2]
        return self.last(y).transpose(1, 2).sigmoid()


class Recurrent2d(nn.Module):
    """A convolution over time and frequency, a GRU both ways along frequency, and one along time."""

    def __init__(self, channels_first=True):
        super().__init__()
        self.order = (0, 2, 1, 3) if channels_first else (0, 2, 3, 1)
        self.conv = nn.Conv2d(1, 10, (2, 3), (1, 2))
        self.across = nn.GRU(10, 6, bidirectional=True, batch_first=True)
        self.mix = nn.Conv2d(12, 14, 1)
        self.gru, self.last = nn.GRU(14 * 8, 18, batch_first=True), nn.Linear(18, BINS)

    def forward(self, x):
        y = self.conv(functional.pad(x.unsqueeze(1), (0, 0, 1, 0))).relu()
        batch, _, hops, bands = y.shape
        y = self.across(y.permute(0, 2, 3, 1).flatten(0, 1))[0]
        y = self.mix(y.reshape(batch, hops, bands, -1).permute(0, 3, 1, 2))
        return self.last(self.gru(y.permute(self.order).flatten(2))[0])


class Fixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.gated, self.free = nn.Linear(BINS, 24), nn.Linear(12, 10)
        self.gru, self.last = nn.GRU(10, 16, batch_first=True), nn.Linear(16, BINS)

    def forward(self, x):
        y = self.free(functional.glu(self.gated(x)))
        return self.last(self.gru(y, torch.zeros(1, x.shape[0], 16))[0])


class Faulty(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.last = fault, nn.Linear(BINS, 16 if fault == "width" else BINS)
        self.centred, self.cell = nn.Conv1d(BINS, BINS, 3, padding=1), nn.GRUCell(BINS, BINS)

    def forward(self, x):
        match self.fault:
            case "centred":
                x = self.centred(x.transpose(1, 2)).transpose(1, 2)
            case "mean":
                x = x - x.mean(1, keepdim=True)
            case "loop":
                states = [x[:, 0] * 0]
                for hop in x.unbind(1):
                    states.append(self.cell(hop, states[-1]))
                x = torch.stack(states[1:], 1)
            case "attention":
                x = (x @ x.transpose(1, 2)).tril() @ x / 100
            case "operator":
                x = x.lgamma()
            case "layout":
                x = x.transpose(1, 2)
        return self.last(x)


def table_of(name, **keys):
    return TorchModule(family=f"{__name__}:{name}", **keys).runnable()


@pytest.mark.parametrize(
    ("name", "keys", "widths"),
    [
        ("Stacked", {}, {"first": 8, "lstm": 6, "last": BINS, "unused": 3}),
        ("Temporal", {}, {"widen.0": 10, "depthwise": 10, "chomped": 10, "last": BINS}),
        ("Recurrent2d", {}, {"conv": 5, "across": 3, "mix": 7, "gru": 9, "last": BINS}),
        (
            "Recurrent2d",
            {"channels_first": False},
            {"conv": 5, "across": 3, "mix": 7, "gru": 9, "last": BINS},
        ),
        ("Fixed", {}, {"gated": 24, "free": 5, "gru": 16, "last": BINS}),
    ],
)
def test_a_pruned_module_streams_as_it_runs_on_whole_clips(name, keys, widths, tmp_path):
    torch.manual_seed(0)
    dense, clip = ModuleOnClips(table_of(name, **keys), FRAMING).eval(), torch.rand(1, 40, 1, BINS)
    pruned = narrowed(dense, quietest_channels(dense, 0.5, [[clip]]))
    assert pruned.widths() == widths
    export_module(pruned, dense.widths(), path := tmp_path / "network.onnx")
    streamed = OnnxReference(onnx.load(path)).stream(
        {"features": clip[0].numpy()}, ExportNotes.of_file(path).state
    )
    assert np.allclose(streamed["output"].ravel(), pruned(clip).detach().ravel(), atol=1e-5)


def test_the_channels_that_go_are_the_silent_ones_in_every_layer_of_a_recurrence():
    torch.manual_seed(0)
    dense, clip = ModuleOnClips(table_of("Stacked"), FRAMING).eval(), torch.rand(2, 30, 1, BINS)
    with torch.no_grad():
        dense.module.norm.weight[1::2] = 0
        dense.module.first.weight[1::2] = dense.module.first.bias[1::2] = 0
        dense.module.lstm.bias_ih_l0[36:42] = dense.module.lstm.bias_ih_l1[42:] = -30  # Output gates.
    pruned = narrowed(dense, quietest_channels(dense, 0.5, [[clip]]))
    pruned.module.norm.weight.data *= 2**0.5  # Its mean is now over half as many.
    assert torch.allclose(pruned(clip), dense(clip), atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"fault": "centred"}, "not causal.* by layer 'centred'"),
        ({"fault": "mean"}, "not causal"),
        ({"fault": "loop"}, "one hop at a time.* loop over hops"),
        ({"fault": "attention"}, "one hop at a time"),
        ({"fault": "operator"}, "lgamma"),
        ({"fault": "layout"}, r"failed on a \[3, 23, 17\] tensor of \(batch, hops, features\)"),
        ({"fault": "width"}, r"is 17 values a hop, but the network gives 'output' of \[16\]"),
        ({"falt": ""}, r"keys of \[model\].*'falt'"),
    ],
)
def test_what_cannot_stream_is_refused_with_its_cause(keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        export_stand_in(table_of("Faulty", **keys), FRAMING, 0, tmp_path / "network.onnx")
    assert not list(tmp_path.iterdir())
