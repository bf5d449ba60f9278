"""The host's end of the framed, stop-and-wait protocol that docs/protocol.md describes."""

import enum
import secrets
import struct
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import serial
from cobs import cobs

from ossicle.device.faults import describe_fault
from ossicle.support.errors import ToolError

VERSION = 1
CHUNK_BYTES = 1024

_ENVELOPE = struct.Struct("<IHBB")
_COMMAND = struct.Struct("<IIHHHH")
_CHECK_BYTES = 4
_LONGEST_FRAME = 2 * CHUNK_BYTES
# Just above what polling a quiet port takes, since the emulator crawls through code that is new to it.
_IDLE_INSTRUCTIONS = 300
_OK, _NO_SESSION, _REFUSED, _FAULT, _REQUEST = 0, 1, 2, 3, 0xFF


class RefusedError(ToolError):
    """A request reached outside a buffer."""


class Action(enum.IntFlag):
    NONE = 0
    OPEN = 1
    DESCRIBE = 2
    RESET = 4
    ANALYSE = 8
    INFER = 16
    SYNTHESISE = 32
    READ_STATUS = 64
    TAKE_BLOCK = 128


@dataclass(frozen=True)
class Patience:
    resend_seconds: float = 0.2
    give_up_seconds: float = 5.0
    instructions_run: Callable[[], int] = lambda: 0
    """An emulated board may need far longer than silicon. While this count moves, the host just waits."""
    most_instructions: int = 2**31


def encode_frame(payload: bytes) -> bytes:
    """The leading zero ends whatever stray bytes came before."""
    return b"\0" + bytes(cobs.encode(payload + zlib.crc32(payload).to_bytes(_CHECK_BYTES, "little"))) + b"\0"


def decode_frame(frame: bytes) -> bytes | None:
    """The payload of what lay between two zeros, or None if it is damaged."""
    try:
        decoded = bytes(cobs.decode(frame))
    except cobs.DecodeError:
        return None
    payload, check = decoded[:-_CHECK_BYTES], decoded[-_CHECK_BYTES:]
    return payload if payload and zlib.crc32(payload) == int.from_bytes(check, "little") else None


class Session:
    """Requests, each carried out exactly once however often it has to be sent."""

    def __init__(self, port: serial.Serial, patience: Patience) -> None:
        self._port = port
        self._patience = patience
        self._token = 1 + secrets.randbelow(2**32 - 1)
        self._sequence = 0
        self._partial_frame = b""
        self.resends = 0
        self._exchange(Action.OPEN, 0, 0, b"", 0, 0, 0)

    @property
    def port_name(self) -> str:
        return str(self._port.port)

    def transact(
        self, actions: Action, write: tuple[int, bytes] = (0, b""), read: tuple[int, int] = (0, 0)
    ) -> bytes:
        """Write (buffer, data), act, then read (buffer, length), in as few exchanges as they fit."""
        (target, data), (source, length) = write, read
        last = max(len(data) - 1, 0) // CHUNK_BYTES * CHUNK_BYTES
        for offset in range(0, last, CHUNK_BYTES):
            self._exchange(Action.NONE, target, offset, data[offset : offset + CHUNK_BYTES], 0, 0, 0)
        chunks = [self._exchange(actions, target, last, data[last:], source, 0, min(length, CHUNK_BYTES))]
        for offset in range(CHUNK_BYTES, length, CHUNK_BYTES):
            size = min(length - offset, CHUNK_BYTES)
            chunks.append(self._exchange(Action.NONE, 0, 0, b"", source, offset, size))
        return b"".join(chunks)

    def _exchange(
        self, actions: Action, target: int, at: int, data: bytes, source: int, offset: int, length: int
    ) -> bytes:
        self._sequence = (self._sequence + 1) % 2**16
        envelope = _ENVELOPE.pack(self._token, self._sequence, VERSION, _REQUEST)
        request = encode_frame(envelope + _COMMAND.pack(at, offset, target, source, length, actions) + data)
        try:
            reply = self._send_until_answered(request)
        except serial.SerialTimeoutException as error:
            raise ToolError(f"no answer on {self._port.port}: the port accepts no data") from error
        except OSError as error:
            raise ToolError(f"lost {self._port.port}: was the board unplugged? ({error})") from error
        _, _, version, status = _ENVELOPE.unpack_from(reply)
        body = reply[_ENVELOPE.size :]
        if version != VERSION:
            raise ToolError(f"the board speaks protocol {version}, not {VERSION}; deploy to it again")
        if status == _FAULT:
            raise ToolError(describe_fault(body))
        if status == _NO_SESSION:
            raise ToolError("the board was reset during the run and lost the model's state; run it again")
        if status != _OK or len(body) != length:
            raise RefusedError(f"the board refused a transfer to buffer {target} or from buffer {source}")
        return body

    def _send_until_answered(self, request: bytes) -> bytes:
        patience = self._patience
        first_count = latest_count = patience.instructions_run()
        heard = 0
        self._port.write(request)
        # Waits are counted, not timed, so that a host that was suspended does not blame the board.
        waits_left = round(patience.give_up_seconds / patience.resend_seconds)
        while waits_left:
            resend_at = time.monotonic() + patience.resend_seconds
            while True:
                overdue = time.monotonic() >= resend_at
                received = self._port.read(self._port.in_waiting or 1)
                heard += len(received)
                if reply := self._find_reply(received):
                    return reply
                if overdue:
                    break
            earlier_count, latest_count = latest_count, patience.instructions_run()
            if latest_count - first_count > patience.most_instructions:
                raise ToolError(
                    f"no answer on {self._port.port} in {patience.most_instructions:,} instructions: "
                    "the firmware may be in an endless loop"
                )
            if latest_count - earlier_count < _IDLE_INSTRUCTIONS:
                waits_left -= 1
                self.resends += 1
                self._port.write(request)
        cause = (
            f"{heard:,} bytes came, but no intact reply; other firmware may be running, or the line is noisy"
            if heard
            else "the board may be hung, held in reset, or without Ossicle's firmware"
        )
        raise ToolError(f"no answer on {self._port.port} in {patience.give_up_seconds:g} s: {cause}")

    def _find_reply(self, received: bytes) -> bytes | None:
        *frames, rest = (self._partial_frame + received).split(b"\0")
        self._partial_frame = rest[-_LONGEST_FRAME:]
        for payload in map(decode_frame, frames):
            if payload and len(payload) >= _ENVELOPE.size:
                token, sequence, _, status = _ENVELOPE.unpack_from(payload)
                if (token, sequence) == (self._token, self._sequence) and status != _REQUEST:
                    return payload
        return None
