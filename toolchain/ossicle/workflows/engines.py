"""The four ways to run a model on audio, behind one interface."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from ossicle.audio.files import Samples, audio_writer, from_pcm, to_pcm
from ossicle.audio.hearing import Hears
from ossicle.audio.recording import Recording
from ossicle.device.processor import BoardProcessor
from ossicle.device.site import EMULATED, Site
from ossicle.formats.library.host import HostLibrary
from ossicle.formats.library.host_front_end import FrontEndProcessor, StreamedNetwork
from ossicle.models.model import Model
from ossicle.models.own_network import OwnNetwork
from ossicle.models.store import StoredModel
from ossicle.support import outputs
from ossicle.support.errors import InputError, ToolError
from ossicle.support.spelling import did_you_mean
from ossicle.workflows.build import Build
from ossicle.workflows.export import NOT_CONVERTED, tflite_of
from ossicle.workflows.loading import stored_model
from ossicle.workflows.spec import ModelSpec

EngineName = Literal["float", "int", "tflite", "firmware"]
Pcm = NDArray[np.int16]
Block = Sequence[Samples]
"""The same stretch of each input that the model hears, the body sensor first."""

WHOLE_CLIP_MINUTES = 15


class Engine(ABC):
    def __init__(self, rate: int, hears: Hears) -> None:
        self.rate = rate
        self.hears = hears
        self.needs_mic = hears.mic

    @abstractmethod
    def stream(self, blocks: Iterable[Block]) -> Iterator[Samples]:
        """Enhance one recording from a reset. In all, the output is aligned with the input and as long."""

    def check_length(self, samples: int) -> None:  # noqa: B027
        """Refuse a recording that is too long for this engine."""

    def enhance(self, body: Samples | None = None, mic: Samples | None = None) -> Samples:
        """One recording at `rate`, with full scale at 1. A microphone that is heard alone may come first."""
        signals = self.hears.pick(body, body if mic is None and not self.hears.body else mic)
        arrays = [np.asarray(signal, np.float32) for signal in signals if signal is not None]
        if not arrays or [array.shape for array in arrays] != [(arrays[0].size,)] * len(signals):
            raise InputError(f"this model takes {len(signals)} one-dimensional signals of one length")
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("the audio holds NaN or infinity")
        self.check_length(len(arrays[0]))
        return np.concatenate([np.empty(0, np.float32), *self.stream([arrays])])

    def enhance_file(self, recording: Recording, output: Path) -> float:
        """Write the enhanced recording, and return its length in seconds."""
        length = recording.length(self.rate, self.hears)
        self.check_length(length)
        with audio_writer(output, self.rate, outputs.writing) as write:
            for samples in self.stream(recording.blocks(self.rate, self.hears)):
                write(samples)
        return length / self.rate


class AudioStream(Protocol):
    """What a front end, or firmware's description of itself, says of the audio that it takes and gives."""

    @property
    def rate(self) -> int: ...
    @property
    def hop(self) -> int: ...
    @property
    def delay_samples(self) -> int: ...
    @property
    def latency_ms(self) -> float: ...
    @property
    def hears(self) -> Hears: ...


class HopProcessor(Protocol):
    def reset(self) -> None: ...

    def process(self, first: Pcm, second: Pcm | None = None, /) -> Pcm:
        """A whole number of hops of each input that is heard."""


class StreamingEngine(Engine):
    """The C front end, on this computer or on a board. Its memory does not grow with the recording."""

    def __init__(self, stream: AudioStream, processor: HopProcessor) -> None:
        super().__init__(stream.rate, stream.hears)
        self._hop, self._delay = stream.hop, stream.delay_samples
        self._processor = processor

    def stream(self, blocks: Iterable[Block]) -> Iterator[Samples]:
        self._processor.reset()
        pending = np.empty((self.hears.channels, 0), np.int16)
        to_skip = self._delay
        for block in blocks:
            pending = np.hstack([pending, to_pcm(np.stack(block))])
            if whole := pending.shape[1] // self._hop * self._hop:
                yield from_pcm(self._processor.process(*pending[:, :whole])[to_skip:])
                pending, to_skip = pending[:, whole:], max(0, to_skip - whole)
        # Silence pushes out what the front end still holds.
        owed = pending.shape[1] + self._delay
        flushed = np.pad(pending, ((0, 0), (0, self._delay + -owed % self._hop)))
        yield from_pcm(self._processor.process(*flushed)[to_skip:owed])


class _TrainingEngine(Engine):
    """PyTorch on the whole recording, for an ablation that has no one-hop graph."""

    def __init__(self, stored: StoredModel, prune: float | None) -> None:
        from ossicle.models.enhancer import load_enhancer

        super().__init__(stored.recipe.rate, stored.recipe.hears)
        self._enhancer = load_enhancer(stored, stored.ratio(prune))

    def check_length(self, samples: int) -> None:
        if samples > WHOLE_CLIP_MINUTES * 60 * self.rate:
            raise InputError(f"a model that runs only in PyTorch takes up to {WHOLE_CLIP_MINUTES} minutes")

    def stream(self, blocks: Iterable[Block]) -> Iterator[Samples]:
        import torch

        signals = torch.from_numpy(np.hstack([np.stack(block) for block in blocks]))[:, None]
        with torch.no_grad():
            enhanced = self._enhancer(*signals)
        yield enhanced[0].numpy()


def _uncompiled_network(model: Model, engine: EngineName) -> StreamedNetwork:
    if engine == "float":
        from ossicle.formats.onnx.streaming import OnnxNetwork
        from ossicle.workflows.source_network import source_network

        # Our own files need no import to show their state.
        return OnnxNetwork(model.file) if model.is_own_export else source_network(model.graph)
    from ossicle.formats.tflite.writer import missing_tflite_reason

    if reason := missing_tflite_reason():
        raise ToolError(reason)
    from ossicle.formats.tflite.runner import TfliteNetwork

    return TfliteNetwork(tflite_of(model))


def find_audio_model(model: str | Path | StoredModel) -> StoredModel:
    if isinstance(model, StoredModel):
        return model
    if (spec := ModelSpec(model)).is_file:
        raise InputError(
            f'{model} has no audio front end: give it one with a recipe of family = "imported", '
            "or use `ossicle run`, `ossicle bench` or `ossicle export` on it"
        )
    return spec.stored()


def engines_of(stored: StoredModel) -> list[str]:
    is_own = isinstance(stored.recipe.model, OwnNetwork)
    return [name for name in get_args(EngineName) if not (is_own and name == "tflite")]


@contextmanager
def open_engine(
    model: str | Path | StoredModel,
    engine: EngineName = "int",
    prune: float | None = None,
    backend: str = "tuned",
    *,
    target: Site = EMULATED,
) -> Iterator[Engine]:
    """`int` is the generated C built for this computer, and `firmware` the firmware on `target`. `float` and
    `tflite` put the same front end round the exported file, on ONNX Runtime or on TFLite Micro.
    """
    if engine not in get_args(EngineName):
        raise InputError(f"no engine named {engine!r}; {did_you_mean(engine, get_args(EngineName))}")
    stored = find_audio_model(model)
    if engine not in engines_of(stored):
        raise InputError(f"{stored.name} has no tflite engine: {NOT_CONVERTED}; use int, float or firmware")
    if engine == "float" and not stored.recipe.deployable:
        yield _TrainingEngine(stored, prune)
        return
    build = Build(stored_model(stored, prune), target.target, backend)
    front_end = build.model.front_end
    assert front_end is not None
    if engine == "int":
        yield StreamingEngine(front_end, HostLibrary(build.library(portable=True).files))
    elif engine == "firmware":
        with tempfile.TemporaryDirectory() as folder:
            firmware = build.firmware(Path(folder))
        with target.connect(firmware) as link:
            yield StreamingEngine(front_end, BoardProcessor(link, front_end.hop))
    else:
        yield StreamingEngine(
            front_end, FrontEndProcessor(front_end, _uncompiled_network(build.model, engine))
        )
