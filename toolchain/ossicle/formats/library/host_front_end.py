"""The C front end on this computer, round a network that Python runs: in float, on TFLite, or not at all."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ossicle.audio.files import Samples, to_pcm
from ossicle.compiler.kernel import c_type
from ossicle.formats.library.generate import TEMPLATES, signal_files
from ossicle.formats.library.host import HostLibrary, Pcm
from ossicle.models.frontends.base import FrontEnd
from ossicle.support.paths import FIRMWARE


class StreamedNetwork(Protocol):
    """It keeps its state from one run to the next. Arrays are (hops, positions, channels), in real units."""

    def reset(self) -> None: ...

    def run(self, inputs: Sequence[Samples], /) -> Sequence[Samples]: ...


def _starts(front_end: FrontEnd) -> list[int]:
    """Where each input lies among them all, and their total. Each starts on a whole word."""
    return [0, *itertools.accumulate(each.size + each.size % 2 for each in front_end.inputs.values())]


def _number_type(front_end: FrontEnd) -> type[np.float32 | np.int16]:
    return np.float32 if front_end.output.peak is None else np.int16


def hollow_library(front_end: FrontEnd) -> dict[str, str]:
    """The library's files, with nothing but buffers for a network."""
    header = TEMPLATES.render(
        "hollow_network.h.j2",
        sides={"input": list(front_end.inputs.values()), "output": front_end.outputs},
        number=c_type(_number_type(front_end)),
        starts={
            "input": _starts(front_end),
            "output": [0, *itertools.accumulate(each.size for each in front_end.outputs)],
        },
    )
    return {"model_network.h": header} | signal_files(front_end.uncompiled())


class HostFrontEnd:
    """Each half follows the stream on its own, so that a network can run many hops between them."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.front_end = front_end
        calls = (FIRMWARE / "library" / "host_front_end.c").read_text(encoding="utf-8")
        files = hollow_library(front_end) | {"host_front_end.c": calls}
        self._analysing, self.synthesising = HostLibrary(files), HostLibrary(files)

    def reset(self) -> None:
        self._analysing.reset()
        self.synthesising.reset()

    def analyse(self, body: Pcm, mic: Pcm | None = None) -> list[Samples]:
        """The network's inputs for a whole number of hops."""
        starts, hops = _starts(self.front_end), len(body) // self.front_end.hop
        packed = np.empty((hops, starts[-1]), _number_type(self.front_end))
        self._analysing.call("host_analyse", body, mic, packed.ctypes, ctypes.c_size_t(hops))
        return [
            packed[:, start : start + each.size].reshape(hops, *each.shape) * np.float32(each.step)
            for start, each in zip(starts, self.front_end.inputs.values(), strict=False)
        ]

    def synthesise(self, output: Samples, body: Pcm, mic: Pcm | None = None) -> Pcm:
        """The audio that the network's outputs, joined, make of the same hops, `delay_samples` late."""
        feature, hops = self.front_end.output, len(body) // self.front_end.hop
        steps, out = output.reshape(hops, feature.size), np.empty(len(body), np.int16)
        if feature.peak is not None:
            steps = (np.nan_to_num(steps).clip(-feature.peak, feature.peak) / feature.step).round()
        packed = np.ascontiguousarray(steps, _number_type(self.front_end))
        self.synthesising.call("host_synthesise", body, mic, packed.ctypes, out.ctypes, ctypes.c_size_t(hops))
        return out


class FrontEndProcessor:
    """`HostLibrary`'s interface, for a network that is not compiled."""

    def __init__(self, front_end: FrontEnd, network: StreamedNetwork) -> None:
        self._front_end, self._network = HostFrontEnd(front_end), network

    def reset(self) -> None:
        self._front_end.reset()
        self._network.reset()

    def process(self, body: Pcm, mic: Pcm | None = None) -> Pcm:
        if not len(body):
            return body
        outputs = self._network.run(self._front_end.analyse(body, mic))
        return self._front_end.synthesise(
            np.hstack([each.reshape(len(each), -1) for each in outputs]), body, mic
        )


def network_inputs(front_end: FrontEnd, signals: Sequence[Samples]) -> list[Samples]:
    """From a whole recording, followed by enough silence to flush the front end."""
    pcm = to_pcm(np.stack(signals))
    flushed = np.pad(pcm, ((0, 0), (0, front_end.flush_samples(pcm.shape[1]))))
    return HostFrontEnd(front_end).analyse(*flushed)
