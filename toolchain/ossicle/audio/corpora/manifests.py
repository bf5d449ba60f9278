"""A corpus listed in a CSV manifest, one recording a row."""

import unicodedata
from dataclasses import replace
from pathlib import Path

from ossicle.audio.corpora.entries import Entry, Purpose, refuse
from ossicle.audio.corpora.names import TakeName, find_role, name_speakers, stem_of
from ossicle.audio.corpora.splits import SPLITS, Split, split_named, splits_of_listed
from ossicle.audio.corpora.tables import Row, read_table
from ossicle.audio.files import AUDIO_SUFFIXES, AudioSource
from ossicle.support.errors import InputError
from ossicle.support.paths import is_present
from ossicle.support.spelling import closest

MANIFEST_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
_COLUMNS = ("mic", "body", "noisy", "speaker", "text", "phonemes", "snr", "split", "id")


def manifest_entries(path: Path, purpose: Purpose) -> list[Entry]:
    rows = read_table(path, ["mic"])
    if rows:
        _check_columns(path, list(rows[0].cells))
    found, problems = [], []
    listed: dict[tuple[AudioSource, AudioSource | None], str] = {}
    for row, implied in zip(rows, _implied_splits(rows), strict=True):
        try:
            if not serves(row, purpose, implied):
                continue
            take, entry = _entry(row, path.parent)
            first = listed.setdefault((entry.clean, entry.noisy), row.place)
            if first != row.place:
                raise InputError(f"{row.place}: {entry.clean} is listed already, at {first}")
            found.append((take, entry))
        except InputError as error:
            problems.append(str(error))
    refuse(problems)
    speakers = name_speakers([take for take, _ in found], path.parent)
    return [replace(entry, speaker=entry.speaker or speakers[take]) for take, entry in found]


def _check_columns(path: Path, columns: list[str]) -> None:
    """Other columns are the user's own notes, unless one looks like a slip for a column that is missing."""
    missing = [column for column in _COLUMNS if column not in columns]
    for column in columns:
        if column not in _COLUMNS and (close := closest(column, missing, likeness=0.74)):
            raise InputError(f"{path}: unknown column {column!r}; did you mean {close!r}?")


def serves(row: Row, purpose: Purpose, implied: Split | None = None) -> bool:
    if "split" not in row.cells:
        return implied in SPLITS[purpose] or implied is None
    split = split_named(row.cells["split"])
    if split is None:
        raise InputError(f"{row.place}: split must be train, dev or test, not {row.cells['split']!r}")
    return split in SPLITS[purpose]


def _implied_splits(rows: list[Row]) -> list[Split | None]:
    """What a column of another name says, such as set or partition, or else the paths."""
    for column in rows[0].cells if rows else ():
        if column not in _COLUMNS:
            splits = [split_named(row.cells[column]) for row in rows]
            if {"train", "test"} <= set(splits):
                return splits
    return splits_of_listed([Path(row.cells["mic"].replace("\\", "/")) for row in rows])


def _entry(row: Row, folder: Path) -> tuple[TakeName, Entry]:
    microphone, body_file, noisy = (_file(row, column, folder) for column in ("mic", "body", "noisy"))
    if microphone is None:
        raise InputError(f"{row.place}: the mic cell is empty")
    if "speaker" in row.cells and not row.get("speaker"):
        raise InputError(f"{row.place}: the speaker cell is empty")
    for column, cell in row.cells.items():
        if body_file is None and column not in _COLUMNS and Path(cell).suffix.lower() in AUDIO_SUFFIXES:
            raise InputError(f"{row.place}: {column!r} holds an audio file; name that column body or noisy")
    named = noisy or microphone
    role = find_role(stem_of(named))
    told = role and role.last and role.kind != "body" and not role.loose
    take = TakeName(named.parent, role.rest if role and told else stem_of(named))
    return take, Entry(
        name=row.get("id") or take.name,
        speaker=row.get("speaker") or "",
        clean=microphone,
        body=body_file,
        noisy=noisy,
        text=row.get("text"),
        phonemes=row.get("phonemes"),
        snr_db=row.number("snr"),
    )


def _file(row: Row, column: str, folder: Path) -> Path | None:
    cell = row.get(column)
    if cell is None:
        return None
    # Windows writes backslashes, and macOS stores accents apart from their letters.
    portable = cell.replace("\\", "/")
    for spelling in (cell, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable)):
        if is_present(folder / spelling) and (folder / spelling).is_file():
            return folder / spelling
    raise InputError(f"{row.place}: the {column} file {folder / portable} does not exist")
