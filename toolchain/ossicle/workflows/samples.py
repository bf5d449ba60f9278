"""Sample inputs for a network: from a recording, from a NumPy file, or made up."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Self

import numpy as np

from ossicle.audio.hearing import Hears
from ossicle.audio.recording import Recording
from ossicle.compiler.graph import Graph
from ossicle.compiler.tensor import Array, Tensor
from ossicle.models.frontends.base import FrontEnd
from ossicle.support.cache import digest, file_digest, source_digest
from ossicle.support.errors import InputError

MAX_ARCHIVE_BYTES = 2**30
MADE_UP_SAMPLES = 8


def recording_samples(front_end: FrontEnd, recording: Recording) -> list[Array]:
    """What the front end makes of a recording."""
    from ossicle.formats.library.host_front_end import network_inputs

    return list(network_inputs(front_end, recording.read(front_end.rate, front_end.hears)))


def recording_identity(recording: Recording, hears: Hears) -> list[object]:
    """All that its samples depend on, for a cache key."""
    settings = [recording.body_channel, recording.trust_pairs]
    return [list(map(file_digest, recording.files(hears))), settings, source_digest("audio")]


def made_up_samples(inputs: list[Tensor]) -> list[Array]:
    """Seeded noise: over the whole range of a quantised input, and of unit variance for a float one."""
    random = np.random.default_rng(0)

    def noise(tensor: Tensor) -> Array:
        shape = (MADE_UP_SAMPLES, *tensor.shape)
        if tensor.quantisation is None:
            values = random.standard_normal(shape, np.float32)
            return (values > 0).astype(np.float32) if tensor.is_whole else values
        return random.integers(tensor.format.low, tensor.format.high, shape, endpoint=True).astype(
            tensor.dtype
        )

    return list(map(noise, inputs))


@dataclass(frozen=True)
class NamedArrays:
    """Consecutive frames, as a user gives them."""

    origin: str
    arrays: Mapping[str, Array]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(str(path), _read_arrays(path))

    @property
    def identity(self) -> str:
        contents = (hashlib.sha256(np.ascontiguousarray(each)).hexdigest() for each in self.arrays.values())
        return digest([[(name, each.shape, each.dtype.str) for name, each in self.arrays.items()], *contents])

    def frames_for(self, graph: Graph) -> list[Array]:
        """One array of (frames, *shape) for each input. Arrays for the state may have been saved too."""
        arrays, inputs, with_state = self.arrays, graph.inputs, graph.file_inputs
        names = [tensor.name for tensor in inputs]
        if list(arrays) == [f"arr_{index}" for index in range(len(with_state))]:
            arrays = dict(zip(with_state, arrays.values(), strict=True))
        if set(names) <= set(arrays):
            chosen = [arrays[name] for name in names]
        elif len(arrays) == len(names) == 1 or list(arrays) == [
            f"arr_{index}" for index in range(len(names))
        ]:
            chosen = list(arrays.values())
        else:
            found = "one unnamed array" if list(arrays) == ["arr_0"] else f"the arrays {list(arrays)}"
            raise InputError(
                f"{self.origin} holds {found}; the model needs an .npz with one for each of {names}"
                ". If one is state, name it with --state IN=OUT; if it never changes, use --constant"
            )
        samples = [
            _checked(self.origin, values, tensor) for values, tensor in zip(chosen, inputs, strict=True)
        ]
        if len({len(values) for values in samples}) > 1:
            raise InputError(
                f"{self.origin}: its arrays hold different numbers of samples: {list(map(len, samples))}"
            )
        return samples

    def samples_for(self, graph: Graph) -> list[Array]:
        """To calibrate on, in the graph's own number types."""
        frames = self.frames_for(graph)
        if not graph.is_quantised:
            return frames
        pairs = zip(graph.inputs, frames, strict=True)
        return [each.format.quantise(in_real_units(each, values[:MADE_UP_SAMPLES])) for each, values in pairs]


def in_real_units(tensor: Tensor, values: Array) -> Array:
    """An array that has a quantised input's own type holds its steps."""
    return tensor.real(values) if values.dtype == tensor.dtype else values.astype(np.float32)


def _read_arrays(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        signature = file.read(6)
    try:
        if signature == b"\x93NUMPY":
            return {"arr_0": np.load(path, mmap_mode="r", allow_pickle=False)}
        if not signature.startswith(b"PK"):
            raise ValueError("it was not written by numpy.save or numpy.savez")
        with np.load(path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_ARCHIVE_BYTES:
                raise ValueError(
                    "it unpacks to more than the limit of 1 GiB; a few hundred samples are enough"
                )
            return {name: np.asarray(values) for name, values in archive.items()}
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read samples from {path}: {error}") from error


def _checked(path: str, values: Array, tensor: Tensor) -> Array:
    if values.dtype.kind not in "fiub":
        raise InputError(f"{path}: input {tensor.name!r} needs numbers, not {values.dtype}")
    # Axes of size one may come and go, but no other reshaping is safe: it would scramble an image.
    wanted, found = ([size for size in shape if size != 1] for shape in (tensor.shape, values.shape))
    if wanted not in (found, found[1:]) or not values.size:
        shape = ", ".join(map(str, tensor.shape))
        raise InputError(f"{path}: input {tensor.name!r} needs shape (samples, {shape}), not {values.shape}")
    if not np.isfinite([values.min(), values.max()]).all():
        raise InputError(f"{path}: the samples for {tensor.name!r} hold NaN or infinity")
    values = values.reshape(-1, *tensor.shape)
    return values if tensor.quantisation else values.astype(np.float32, copy=False)
