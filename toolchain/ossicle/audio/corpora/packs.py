"""Check and repair a corpus once, and keep its samples in one file at the model's rate."""

import hashlib
import heapq
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from ossicle.audio import likeness, sketch
from ossicle.audio.corpora.entries import Entry, refuse
from ossicle.audio.corpora.sources import Source
from ossicle.audio.files import Samples, resampled
from ossicle.audio.notes import Note, summary
from ossicle.audio.pairs import TRUST_ADVICE, PairOptions
from ossicle.audio.tracks import Track, read_together, shared_span
from ossicle.support.cache import cached, file_digest
from ossicle.support.errors import InputError, ToolError
from ossicle.support.progress import say

# Half precision keeps 66 dB below any level, so quiet recordings lose nothing to a fixed step.
STORED = np.dtype("<f2")
_SAMPLES_FILE, _INDEX_FILE = "samples", "index.json"
_VERSION = 2  # Raise it when a check or a repair changes what a pack holds.
_PROGRESS_SECONDS = 3600
_JUDGED_BLOCKS = 3
# With more than this cut from a clip, its transcript no longer fits.
_LABELLED_LOSS_SECONDS = 1.1


@dataclass(frozen=True, slots=True)
class Clip:
    name: str
    speaker: str
    samples: int
    paired: bool
    text: str | None
    phonemes: str | None
    pack: str
    offset: int

    @property
    def channels(self) -> int:
        return 2 if self.paired else 1


class Pack(BaseModel):
    version: Literal[2] = 2
    size: int
    content: str  # A hash of the files' bytes and their labels, wherever the files lie.
    notes: list[str]
    clips: list[Clip]


def packed(source: Source, rate: int, options: PairOptions) -> Pack:
    def make(folder: Path) -> None:
        with (folder / _SAMPLES_FILE).open("wb") as stream:
            pack = _Packer(source, rate, options, stream).pack()
        (folder / _INDEX_FILE).write_text(pack.model_dump_json(), encoding="utf-8")

    inputs = [_VERSION, source.stamp, rate, asdict(options)]
    try:
        folder = cached("corpora", inputs, make)
        if (pack := _whole(folder)) is None:
            shutil.rmtree(folder)
            pack = _whole(cached("corpora", inputs, make))
    except OSError as error:
        raise ToolError(
            f"cannot pack {source.name}: {error.strerror}; OSSICLE_CACHE moves the cache"
        ) from error
    assert pack is not None
    return pack


def _whole(folder: Path) -> Pack | None:
    try:
        pack = Pack.model_validate_json((folder / _INDEX_FILE).read_bytes())
        if (folder / _SAMPLES_FILE).stat().st_size != pack.size:
            return None
    except FileNotFoundError, ValidationError:
        return None
    location = str(folder / _SAMPLES_FILE)
    pack.clips = [replace(clip, pack=location) for clip in pack.clips]
    return pack


@dataclass
class _Packer:
    source: Source
    rate: int
    options: PairOptions
    stream: BinaryIO
    clips: list[Clip] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def pack(self) -> Pack:
        content = hashlib.sha256(repr(self.options.body_channel).encode())
        speakers: dict[str, int] = {}  # By number, since a speaker may be named after a folder that moves.
        problems, seconds, reported = [], 0.0, 0.0
        for entry in self.source.entries():
            try:
                seconds += self._append(entry)
            except InputError as error:
                problems.append(str(error))
                continue
            speaker = speakers.setdefault(entry.speaker, len(speakers))
            content.update(ascii((_file_digests(entry), speaker, entry.text, entry.phonemes)).encode())
            if seconds - reported >= _PROGRESS_SECONDS:
                reported = seconds
                say(f"Checked {seconds / 3600:.0f} h of {self.source.name}")
        refuse(problems)
        if not self.clips:
            why = summary(self.source.notes + self.notes) or ["WAV, FLAC, Ogg, Opus, AIFF or MP3"]
            raise InputError(f"{self.source.name}: holds no audio to train on ({why[0]})")
        notes, size = summary(self.notes), self.stream.tell()
        return Pack(size=size, content=content.hexdigest()[:32], notes=notes, clips=self.clips)

    def _append(self, entry: Entry) -> float:
        """The seconds that it adds."""
        is_noise = self.source.purpose == "noise"
        pair = entry.noise() if is_noise else entry.pair(self.options)
        assert pair.mic is not None
        tracks = [track for track in (pair.mic, pair.body) if track]
        span, offset = shared_span(tracks, self.rate), self.stream.tell()
        liveliest = self._write(tracks, span)
        if pair.flaw:
            raise InputError(f"{pair.flaw.text} {TRUST_ADVICE}")
        if not (is_noise or pair.body or self.options.trusted) and (why := self._unlike_speech(liveliest)):
            self.notes.append(Note("unlike clean speech", f"{pair.mic}: {why}; left out {TRUST_ADVICE}"))
            self.stream.truncate(self.stream.seek(offset))
            return 0
        self.notes += pair.notes
        whole = pair.mic.info.seconds - len(span) / self.rate <= _LABELLED_LOSS_SECONDS
        text, phonemes = (entry.text, entry.phonemes) if whole else (None, None)
        name, speaker = _printable(entry.name), _printable(entry.speaker)
        self.clips.append(Clip(name, speaker, len(span), bool(pair.body), text, phonemes, "", offset))
        return len(span) / self.rate

    def _write(self, tracks: list[Track], span: range) -> list[Samples]:
        """Returns the liveliest few blocks of the first track, to judge it by."""
        kept: list[Samples] = []
        varies = np.zeros(len(tracks), bool)
        for block in read_together(tracks, self.rate, span):
            kept = heapq.nlargest(_JUDGED_BLOCKS, [*kept, block[0]], key=lambda each: float(each @ each))
            varies |= np.ptp(block, axis=1) > 0
            self.stream.write(np.ascontiguousarray(block.T, dtype=STORED).data)
        if not varies.all():
            raise InputError(f"{tracks[int(varies.argmin())]}: is silent from start to end")
        return kept

    def _unlike_speech(self, blocks: list[Samples]) -> str | None:
        signal = np.concatenate([np.empty(0, np.float32), *resampled(blocks, self.rate, sketch.RATE)])
        if likeness.steady(signal):
            return "is a steady sound and no speech"
        return "is as dull as a body sensor, and has no microphone" if likeness.muffled(signal) else None


def _file_digests(entry: Entry) -> list[str]:
    return [
        file_digest(file) if isinstance(file, Path) else hashlib.sha256(file.data).hexdigest()
        for file in (entry.clean, entry.body)
        if file
    ]


def _printable(label: str) -> str:
    """A file's name need not be valid Unicode, but the index must be."""
    return label.encode(errors="backslashreplace").decode()
