"""A hash inside a binary file, where readers pass over it. It shows the file to be ours and unedited."""

import hashlib
import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import BinaryIO

_DIGITS = 24
_BLANK = b"ossicle " + b"0" * _DIGITS
_SEAL = re.compile(rb"ossicle ([0-9a-f]{%d})" % _DIGITS)
_EDGE_BYTES = 128
_CHUNK_BYTES = 1 << 20
_FLAC_HEAD_BYTES = 42  # The magic and STREAMINFO, which libFLAC follows with a block of comments.
_FLAC_APPLICATION = b"\x02"
_IDENTIFIER = b"ossi"


def _add_to_wav(file: BinaryIO) -> None:
    """At the end, so that the samples still begin at byte 44."""
    file.seek(0, os.SEEK_END)
    file.write(_IDENTIFIER + len(_BLANK).to_bytes(4, "little") + _BLANK)
    riff_bytes = min(file.tell() - 8, 0xFFFF_FFFF)
    file.seek(4)
    file.write(riff_bytes.to_bytes(4, "little"))


def _add_to_flac(file: BinaryIO) -> None:
    with tempfile.TemporaryFile() as rest:
        file.seek(_FLAC_HEAD_BYTES)
        shutil.copyfileobj(file, rest)
        file.seek(_FLAC_HEAD_BYTES)
        file.write(_FLAC_APPLICATION + len(_IDENTIFIER + _BLANK).to_bytes(3) + _IDENTIFIER + _BLANK)
        rest.seek(0)
        shutil.copyfileobj(rest, file)


def _add_to_zip(file: BinaryIO) -> None:
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = _BLANK


_BY_MAGIC = {b"RIFF": _add_to_wav, b"fLaC": _add_to_flac, b"PK\x03\x04": _add_to_zip}


def seal(path: Path) -> None:
    """Of a WAV, FLAC or .npz file that Ossicle has just written."""
    with path.open("r+b") as file:
        _BY_MAGIC[file.read(4)](file)
        place = _place(file)
        assert place is not None
        digits = _hash_around(file, place)[1]
        file.seek(place)
        file.write(digits)


def is_sealed(path: Path) -> bool:
    with path.open("rb") as file:
        if (place := _place(file)) is None:
            return False
        stated, actual = _hash_around(file, place)
        return stated == actual


def _place(file: BinaryIO) -> int | None:
    for start in (max(file.seek(0, os.SEEK_END) - _EDGE_BYTES, 0), 0):
        file.seek(start)
        if found := _SEAL.search(file.read(_EDGE_BYTES)):
            return start + found.start(1)
    return None


def _hash_around(file: BinaryIO, place: int) -> tuple[bytes, bytes]:
    """The digits at `place`, and the hash of all else."""
    hashed = hashlib.sha256()
    file.seek(0)
    for left in range(place, 0, -_CHUNK_BYTES):
        hashed.update(file.read(min(left, _CHUNK_BYTES)))
    stated = file.read(_DIGITS)
    while chunk := file.read(_CHUNK_BYTES):
        hashed.update(chunk)
    return stated, hashed.hexdigest()[:_DIGITS].encode()
