"""A network's outputs for a user's own inputs, on this computer or on a board."""

import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from ossicle.compiler.graph import Graph
from ossicle.compiler.host import HostNetwork
from ossicle.compiler.tensor import Array
from ossicle.device.link import Link
from ossicle.device.site import EMULATED, Site
from ossicle.formats.library.host_front_end import StreamedNetwork
from ossicle.support import outputs
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.support.spelling import did_you_mean
from ossicle.workflows.accuracy import check_accuracy
from ossicle.workflows.build import Build
from ossicle.workflows.loading import open_model
from ossicle.workflows.samples import NamedArrays, in_real_units
from ossicle.workflows.source_network import InRealUnits, source_network
from ossicle.workflows.spec import ModelSpec

NetworkEngine = Literal["int", "float", "firmware"]
_FRAMES_AT_ONCE = 256


class _OnBoard:
    def __init__(self, graph: Graph, link: Link) -> None:
        self._outputs, self._link = graph.outputs, link

    def reset(self) -> None:
        self._link.reset()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        calls = [self._link.infer(frame).outputs for frame in zip(*inputs, strict=True)]
        return [
            np.frombuffer(b"".join(parts), tensor.dtype)
            for tensor, parts in zip(self._outputs, zip(*calls, strict=True), strict=True)
        ]


def run_model(
    model: ModelSpec,
    inputs: str | Path | Mapping[str, Array],
    *,
    engine: NetworkEngine = "int",
    backend: str = "tuned",
    target: Site = EMULATED,
) -> dict[str, Array]:
    """Both have consecutive frames by name, frames first and in real units. State starts from a reset.

    A float file that has no calibration is calibrated on the inputs.
    """
    if engine not in get_args(NetworkEngine):
        raise InputError(f"no engine named {engine!r}; {did_you_mean(engine, get_args(NetworkEngine))}")
    given = (
        NamedArrays("the mapping of inputs", {name: np.asarray(each) for name, each in inputs.items()})
        if isinstance(inputs, Mapping)
        else NamedArrays.read(Path(inputs).expanduser())
    )
    opened = replace(open_model(model, given), front_end=None)
    graph, frames = opened.graph, given.frames_for(opened.graph)
    frames = list(map(in_real_units, graph.inputs, frames, strict=True))
    for note in opened.notes:
        say(note)
    parts = []
    with _opened(Build(opened, target.target, backend), engine, target, frames) as network:
        network.reset()
        for start in range(0, len(frames[0]), _FRAMES_AT_ONCE):
            parts.append(network.run([values[start : start + _FRAMES_AT_ONCE] for values in frames]))
            if engine == "firmware" and start:
                say(f"{min(start + _FRAMES_AT_ONCE, len(frames[0])):,} frames done")
    return {
        tensor.name: np.concatenate(pieces, dtype=np.float32).reshape(-1, *tensor.shape)
        for tensor, pieces in zip(graph.outputs, zip(*parts, strict=True), strict=True)
    }


@contextmanager
def _opened(
    build: Build, engine: NetworkEngine, site: Site, frames: list[Array]
) -> Iterator[StreamedNetwork]:
    if engine == "float":
        yield source_network(build.model.graph)
        return
    compiled = build.compiled
    for note in check_accuracy(build).notes:
        say(note)
    for tensor, values in zip(compiled.inputs, frames, strict=True):
        low, high = tensor.real(np.array([tensor.format.low - 1, tensor.format.high + 1]))
        if count := np.count_nonzero((values < low) | (values > high)):
            say(f"{count:,} values of {tensor.name!r} lie outside {low:.4g} to {high:.4g}, and saturate")
    if engine == "int":
        yield InRealUnits(compiled.graph, HostNetwork(compiled.portable()))
        return
    with tempfile.TemporaryDirectory() as folder:
        firmware = build.firmware(Path(folder))
    with site.connect(firmware) as link:
        yield InRealUnits(compiled.graph, _OnBoard(compiled.graph, link))


def save_arrays_by_name(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez`, which cannot take such names as `file`."""
    with outputs.writing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, values, allow_pickle=False)
