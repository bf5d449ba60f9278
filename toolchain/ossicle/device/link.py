"""The client for Ossicle's firmware. It works alike on a real board and on the emulated one."""

import json
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ossicle.compiler.target import Target
from ossicle.device import image
from ossicle.device.boards import Board
from ossicle.device.ports import probe_of
from ossicle.device.protocol import Action, RefusedError, Session
from ossicle.support.errors import InputError, ToolError

STAGES = ("stft", "cues", "inference", "istft")

_INFO_BUFFER, _MANIFEST_BUFFER, _SHAPE_BUFFER, _AUDIO_BUFFER, _RESULTS_BUFFER, _FIRST_TENSOR = range(6)
_INFO = struct.Struct(f"<{image.BUILD_HASH_BYTES}s3I{len(image.ROLES)}I4I")
_DIVISION_TEST = struct.Struct("<I")
_SHAPE = struct.Struct("<5I")
_COST = struct.Struct("<2I")
_COUNTER_TEST_TURNS = 10_000
# Where every instruction takes one tick, a division makes the test's loop 1.5 times as long.
_LEAST_DIVISION_SLOWDOWN = 2

MeasuredOn = Literal["board", "emulator", "simulator"]


@dataclass(frozen=True)
class Cost:
    cycles: int | None
    """Counted on a board; estimated on the emulator; None on an emulated core that has no cycle model."""
    instructions: int | None
    """Exact, and known on the emulator only."""


@dataclass(frozen=True)
class Hop:
    """The outcome of one hop or one inference. What was not asked for is empty."""

    audio: NDArray[np.int16]
    stages: dict[str, Cost]
    layers: list[Cost]
    inputs: list[bytes]
    outputs: list[bytes]


@dataclass(frozen=True)
class Info:
    build_hash: str
    clock_hz: int
    revision: str
    external_clock: bool
    measured_on: MeasuredOn
    """The emulator is Ossicle's. A "simulator" is any other, such as Renode, whose cycles mean nothing."""
    memory: dict[str, int]
    """Bytes used in each memory, the reserved stack included."""
    stack_bytes: int
    """The deepest that the stack has been since the chip was reset."""
    hop: int
    """Samples a hop; 0 for a bare network."""
    channels: int

    @property
    def emulated(self) -> bool:
        return self.measured_on != "board"


class Link:
    def __init__(self, target: Target, session: Session) -> None:
        self._target = target
        self.session = session
        self._hop, self._channels, self._layers, inputs, outputs = _SHAPE.unpack(
            self._read(_SHAPE_BUFFER, _SHAPE.size)
        )
        shape = self._read(_SHAPE_BUFFER, _SHAPE.size + 4 * (inputs + outputs))
        sizes = struct.unpack_from(f"<{inputs + outputs}I", shape, _SHAPE.size)
        tensors = list(enumerate(sizes, _FIRST_TENSOR))
        self._inputs, self._outputs = tensors[:inputs], tensors[inputs:]
        self._layers_offset = len(STAGES) * _COST.size + 2 * (self._hop + self._hop % 2)
        self._counts_instructions = self.info().measured_on == "emulator"
        self._counts_cycles = not self._counts_instructions or target.core.timing is not None

    @property
    def resends(self) -> int:
        """How many requests had to be sent again."""
        return self.session.resends

    def info(self) -> Info:
        """Describe the board as it is now, after testing its cycle counter."""
        record = self.session.transact(Action.DESCRIBE, read=(_INFO_BUFFER, _INFO.size))
        build_hash, clock_hz, revision, external, *counts = _INFO.unpack(record)
        *memory, stack, _, cycles, instructions = counts
        measured_on = self._identify(cycles, instructions)
        revisions = self._target.revisions if isinstance(self._target, Board) else {}
        names = {code: name for name, code in revisions.items()}
        return Info(
            build_hash=build_hash.hex(),
            clock_hz=clock_hz,
            revision=names.get(revision, f"0x{revision:04X}"),
            external_clock=bool(external),
            measured_on=measured_on,
            memory=image.by_memory(self._target, memory),
            stack_bytes=stack,
            hop=self._hop,
            channels=self._channels,
        )

    def _identify(self, cycles: int, instructions: int) -> MeasuredOn:
        """From what the counters made of the test's loop."""
        if cycles and not instructions and not self._has_a_pipeline(cycles):
            return "simulator"
        # A turn takes one cycle when both of its instructions issue together, and four at worst,
        # unless it is fetched from the slow flash of somebody else's board.
        turn = cycles / _COUNTER_TEST_TURNS
        if not instructions and not (0.9 <= turn <= 4.1 or (1 <= turn <= 10 and self.is_exported)):
            raise ToolError(
                f"the cycle counter failed its self-test: {cycles:,} cycles for "
                f"{_COUNTER_TEST_TURNS:,} turns of a loop; detach any debugger and power the board off and on"
            )
        return "emulator" if instructions else "board"

    def _has_a_pipeline(self, loop_cycles: int) -> bool:
        try:
            record = self._read(_INFO_BUFFER, _INFO.size + _DIVISION_TEST.size)
        except RefusedError:
            # Ossicle 0.1's firmware has no such test, so a real probe's port has to vouch for it.
            board = self._target
            return isinstance(board, Board) and probe_of(board, self.session.port_name) is not None
        (cycles,) = _DIVISION_TEST.unpack_from(record, _INFO.size)
        return bool(cycles >= _LEAST_DIVISION_SLOWDOWN * loop_cycles)

    def manifest(self) -> dict[str, Any]:
        """What the build stored in flash about its model."""
        *_, length, _, _ = _INFO.unpack(self._read(_INFO_BUFFER, _INFO.size))
        return dict(json.loads(zlib.decompress(self._read(_MANIFEST_BUFFER, length))))

    @cached_property
    def is_exported(self) -> bool:
        """Whether this is an exported library's measuring application, on a user's own board."""
        return "exported" in self.manifest()

    @property
    def input_bytes(self) -> list[int]:
        return [size for _, size in self._inputs]

    @cached_property
    def _hears_body(self) -> bool:
        return bool(self.manifest().get("description", {}).get("needs_body", True))

    @cached_property
    def is_live(self) -> bool:
        """Whether the firmware runs from its own sensors. LiveLink has the calls for that kind."""
        return not self._hop and "live" in self.manifest()

    def reset(self) -> None:
        """Return the model to its state before any input."""
        self.session.transact(Action.RESET)

    def process(
        self,
        body: NDArray[np.int16] | None,
        mic: NDArray[np.int16] | None = None,
        *,
        capture: bool = False,
        layers: bool = False,
    ) -> Hop:
        """Enhance one hop. `capture` also fetches the network's inputs and outputs, `layers` their costs."""
        if self.is_live:
            raise InputError("the board runs live, from its own sensors; deploy to it without --live first")
        if not self._hop:
            raise InputError("the board holds a bare network, which takes tensors and not audio")
        channels = [channel for channel in (body, mic) if channel is not None]
        if len(channels) > self._channels:
            channels = channels[:1] if self._hears_body else channels[1:]
        forms = [(channel.shape, channel.dtype) for channel in channels]
        if forms != [((self._hop,), np.dtype(np.int16))] * self._channels:
            raise InputError(f"this firmware takes {self._channels} channel(s) of {self._hop} int16 samples")
        audio = (_AUDIO_BUFFER, b"".join(channel.tobytes() for channel in channels))
        results = self._results(layers)
        if not capture:
            everything = Action.ANALYSE | Action.INFER | Action.SYNTHESISE
            return self._outcome(self.session.transact(everything, audio, results), [], [])
        self.session.transact(Action.ANALYSE, audio)
        inputs = [self._read(*tensor) for tensor in self._inputs]
        outputs = self._run_network()
        return self._outcome(self.session.transact(Action.SYNTHESISE, read=results), inputs, outputs)

    def infer(self, tensors: Sequence[NDArray[Any]]) -> Hop:
        """Run the network alone, on quantised tensors."""
        inputs = [tensor.tobytes() for tensor in tensors]
        given, wanted = [len(data) for data in inputs], self.input_bytes
        if given != wanted:
            raise InputError(f"the network takes inputs of {wanted} bytes, not {given}")
        for (number, _), data in zip(self._inputs, inputs, strict=True):
            self.session.transact(Action.NONE, (number, data))
        outputs = self._run_network()
        hop = self._outcome(self._read(*self._results(layers=True)), inputs, outputs)
        return Hop(hop.audio[:0], {"inference": hop.stages["inference"]}, hop.layers, inputs, outputs)

    def _run_network(self) -> list[bytes]:
        first = self.session.transact(Action.INFER, read=self._outputs[0])
        return [first, *(self._read(*tensor) for tensor in self._outputs[1:])]

    def _read(self, number: int, length: int) -> bytes:
        return self.session.transact(Action.NONE, read=(number, length))

    def _results(self, layers: bool) -> tuple[int, int]:
        return _RESULTS_BUFFER, self._layers_offset + (self._layers * _COST.size if layers else 0)

    def _outcome(self, results: bytes, inputs: list[bytes], outputs: list[bytes]) -> Hop:
        audio_offset = len(STAGES) * _COST.size
        counts = _COST.iter_unpack(results[:audio_offset] + results[self._layers_offset :])
        costs = [
            Cost(cycles if self._counts_cycles else None, instructions if self._counts_instructions else None)
            for cycles, instructions in counts
        ]
        audio = np.frombuffer(results, np.int16, self._hop, audio_offset)
        return Hop(audio, dict(zip(STAGES, costs, strict=False)), costs[len(STAGES) :], inputs, outputs)
