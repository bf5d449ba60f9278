"""Writes a user's module as one-hop ONNX, or says why it cannot run a hop at a time."""

import copy
import io
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ossicle.compiler.importers import import_onnx
from ossicle.compiler.importers.standard_onnx.one_hop import import_one_hop
from ossicle.compiler.interpreter import Interpreter
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.pytorch.module import INPUT, OUTPUT, TRIAL_HOPS, ModuleOnClips, users_code
from ossicle.models.pytorch.module_pruning import narrowed, quietest_channels
from ossicle.models.torch_module import ExportNotes, TorchModule
from ossicle.support import atomic
from ossicle.support.errors import InputError

_OPSET = 18
_TOLERANCE = 1e-3
_STREAMABLE = (
    "Along time, use nn.GRU, nn.LSTM, and convolutions with zeros padded before the clip and no stride; "
    "not a loop over hops, or attention"
)


def _rms_norm(layer: nn.RMSNorm, values: Tensor) -> Tensor:
    """Spelled out, as the exporter does not know it."""
    power = (values * values).mean(list(range(-len(layer.normalized_shape), 0)), keepdim=True)
    normal = values / (power + (layer.eps or torch.finfo(values.dtype).eps)).sqrt()
    return normal * layer.weight if layer.elementwise_affine else normal


class _ForExport(nn.Module):
    def __init__(self, network: ModuleOnClips) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu().eval()
        for layer in self.network.modules():
            if type(layer) is nn.RMSNorm:
                vars(layer)["forward"] = partial(_rms_norm, layer)

    def forward(self, features: Tensor) -> Tensor:
        return self.network.on_features(features)


def export_module(network: ModuleOnClips, dense_widths: dict[str, int], path: Path) -> None:
    """The result is checked against the module before it takes the name."""
    module, family = _ForExport(network).eval(), network.table.family
    clip = network.trial_input()[:1].flatten(2)
    torch._C._jit_set_onnx_log_output_stream("stderr")  # It prints the whole graph if it fails.
    with users_code(network.table, "to export as ONNX"), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (clip,),
            written := io.BytesIO(),  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {1: "hops"}, OUTPUT: {1: "hops"}},
            opset_version=_OPSET,
            dynamo=False,  # The other exporter needs a further package.
            verbose=False,
        )
    try:
        graph = import_one_hop(onnx.load_from_string(written.getvalue()), {}, Path(family))
    except InputError as error:
        if "--shape" not in str(error):
            raise
        raise InputError(f"{family} cannot run one hop at a time. {_STREAMABLE}") from error
    model = onnx.load_from_string(graph.source or b"")
    del model.graph.value_info[:]
    for edge in (*model.graph.input, *model.graph.output):
        for axis in edge.type.tensor_type.shape.dim:
            axis.dim_value = max(axis.dim_value, 1)
    with torch.no_grad():
        expected = module(clip).numpy()
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, (1, 1, expected.shape[-1]))
    )
    widths = {name: (dense_widths[name], width) for name, width in network.widths().items()}
    model.doc_string = ExportNotes(
        frontend=network.framing, state=graph.feedback, widths=widths
    ).model_dump_json(exclude_none=True)
    with atomic.replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
        (found,) = Interpreter(import_onnx(scratch, graph.feedback)).run([clip[0].numpy()])
        if not np.abs(found.ravel() - expected.ravel()).max() <= _TOLERANCE * np.abs(expected).max():
            raise InputError(f"{family} gives other results one hop at a time. {_STREAMABLE}")


def export_stand_in(table: TorchModule, framing: FramingOptions, ratio: float, path: Path) -> None:
    """Untrained, with as many channels as pruning would keep."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = ModuleOnClips(table, framing)
    _check_causal(network)
    kept = quietest_channels(network, ratio, [[network.trial_input()]]) if ratio else {}
    export_module(narrowed(network, kept), network.widths(), path)


@cache
def check_module(table: TorchModule, framing: FramingOptions, prunes: bool, _code: str) -> None:
    """Refuse now what would fail after training."""
    with tempfile.TemporaryDirectory() as folder:
        export_stand_in(table, framing, 0.5 * prunes, Path(folder) / "network.onnx")


@torch.no_grad()
def _check_causal(network: ModuleOnClips) -> None:
    """A change to the last hop of one clip may reach no more than that share of a layer's output."""
    network, clip = copy.deepcopy(network).eval(), network.trial_input()[:1]
    changed, seen = clip.clone(), dict[str, list[Tensor]]()
    changed[:, -1] *= 10

    def record(name: str, _layer: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(first := output[0] if isinstance(output, tuple) else output, Tensor):
            seen.setdefault(name, []).append(first.clone())

    for name, layer in network.module.named_modules():
        layer.register_forward_hook(partial(record, name))
    before, after = network(clip), network(changed)
    if torch.allclose(before[:, :-1], after[:, :-1], rtol=1e-6, atol=1e-7, equal_nan=True):
        return
    shares = {name: (runs[0] != runs[len(runs) // 2]).float().mean() for name, runs in seen.items()}
    first = next((name for name, share in shares.items() if share > 1.01 / TRIAL_HOPS), "")
    raise InputError(
        f"{network.table.family} is not causal: a hop's output depends on later hops"
        + f", by layer {first!r} or just before it" * bool(first)
        + ". Pad before the clip only, run recurrences forwards with batch_first=True, "
        "and take no mean or norm over time"
    )
