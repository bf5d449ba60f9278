"""The C library, built for this computer and fed many hops a call."""

import ctypes
from collections.abc import Mapping
from enum import IntEnum

import numpy as np
import numpy.typing as npt

from ossicle.compiler.host import build_shared_library
from ossicle.device import cmsis
from ossicle.support.paths import FIRMWARE

Pcm = npt.NDArray[np.int16]


class Health(IntEnum):
    """`ossicle_health` in the C."""

    UNPROVEN = 0
    WORKING = 1
    CLIPPING = 2
    ABSENT = 3


def build_for_host(files: Mapping[str, str], *flags: str) -> ctypes.CDLL:
    sources = cmsis.sources_for(files.values())
    return build_shared_library(files, sources, cmsis.include_paths() if sources else [], flags)


class HostLibrary:
    """One stream through `files`, which `generate_library` made with the prefix `model`."""

    def __init__(self, files: Mapping[str, str]) -> None:
        stream = (FIRMWARE / "library" / "host_stream.c").read_text(encoding="utf-8")
        self._library = build_for_host({**files, "host_stream.c": stream})
        facts: list[int] = (ctypes.c_size_t * 5).in_dll(self._library, "host_facts")[:]
        state_bytes, self.rate, self.hop, self.channels, self.delay_samples = facts
        self.state = (ctypes.c_uint64 * -(-state_bytes // 8))()
        self._library.model_init(self.state)

    def reset(self) -> None:
        self._library.model_reset(self.state)

    def health(self) -> list[Health]:
        """Of each input that the model hears."""
        return [Health(self._library.host_health(self.state, index)) for index in range(self.channels)]

    def process(self, body: Pcm, mic: Pcm | None = None) -> Pcm:
        """Takes a whole number of hops, and gives as many samples, `delay_samples` late."""
        out = np.empty(len(body), np.int16)
        self.call("host_process", body, mic, out.ctypes, ctypes.c_size_t(len(out)))
        return out

    def call(self, function: str, body: Pcm, mic: Pcm | None, *rest: object) -> None:
        """A C function that takes the state and both signals first."""
        if mic is None and self.channels > 1:
            raise ValueError("this model needs the microphone too")
        signals = [np.ascontiguousarray(signal) for signal in (body, body if mic is None else mic)]
        if len(body) % self.hop or any(
            each.dtype != np.int16 or each.shape != (len(body),) for each in signals
        ):
            raise ValueError(f"the signals must be int16, equally long, and a multiple of {self.hop} samples")
        self._library[function](self.state, *(signal.ctypes for signal in signals), *rest)
