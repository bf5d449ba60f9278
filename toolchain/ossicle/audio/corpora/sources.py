"""Tell what kind of corpus a `--data` or `--noise` argument names."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ossicle.audio.corpora import datasets
from ossicle.audio.corpora.entries import Entry, Purpose
from ossicle.audio.corpora.folders import audio_among, folder_entries, noise_folders, walk_files
from ossicle.audio.corpora.manifests import MANIFEST_SUFFIXES, manifest_entries
from ossicle.audio.corpora.twins import with_twins_paired
from ossicle.audio.files import AUDIO_SUFFIXES
from ossicle.audio.notes import Note
from ossicle.support.errors import InputError
from ossicle.support.paths import is_present


@dataclass
class Source:
    name: str
    purpose: Purpose
    sensor: str | None = None
    trusted: bool = False
    hub: datasets.Dataset | None = None
    tables: list[Path] = field(default_factory=list)
    listed: list[Entry] = field(default_factory=list)  # As the names of files, or a manifest, have them.
    folder: Path | None = None
    notes: list[Note] = field(default_factory=list)

    @cached_property
    def stamp(self) -> str:
        """Changes when a file or a label does, without reading a file. A move changes it too."""
        files = [file for entry in self.listed for file in entry.files if isinstance(file, Path)]
        return stamp_of([self.hub, self.purpose, self.sensor, *self.listed], self.tables + files)

    @cached_property
    def local_entries(self) -> list[Entry]:
        if self.folder is None or self.purpose == "noise":
            return self.listed
        return with_twins_paired(self.listed, self.folder, self.trusted)

    def entries(self) -> Iterator[Entry]:
        yield from self.published_entries()
        yield from self.local_entries

    def published_entries(self) -> Iterator[Entry]:
        if self.hub:
            yield from datasets.hub_entries(self.hub, self.purpose, self.sensor)
        if self.tables:
            yield from datasets.table_entries(self.tables, self.purpose, self.sensor)


def open_source(name: str, purpose: Purpose, sensor: str | None = None, trusted: bool = False) -> Source:
    if not name:
        raise InputError("the name of a corpus is empty")
    source, path = Source(name, purpose, sensor, trusted), Path(name).expanduser().absolute()
    suffix = path.suffix.lower()
    if not is_present(path):
        source.hub = datasets.HUB_NAMES.get(name.casefold())
        if source.hub is None:
            raise InputError(
                f"{name}: no such file or folder; the corpora known by name are taps and vibravox"
            )
    elif path.is_dir():
        _list_folder(source, path)
    elif suffix in datasets.TABLE_SUFFIXES:
        source.tables = [path]
    elif suffix in MANIFEST_SUFFIXES:
        source.listed = manifest_entries(path, purpose)
    elif suffix in AUDIO_SUFFIXES:
        source.listed = [Entry(path.stem, path.stem, path)]
    else:
        raise InputError(
            f"{path}: expected a folder, an audio file, a Parquet table or a manifest saved as CSV"
        )
    return source


def noise_beside(sources: Sequence[str]) -> list[str]:
    """The folders of noise inside these speech sources, which serve when no noise is named."""
    roots = [root for source in sources if (root := Path(source).expanduser()).is_dir()]
    return sorted({str(folder) for root in roots for folder in noise_folders(root)})


def stamp_of(facts: Iterable[object], files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for fact in facts:
        digest.update(ascii(fact).encode())
    for file in files:
        try:
            status = file.stat()
        except OSError as error:
            raise InputError(f"{file}: cannot read it: {error.strerror}") from error
        digest.update(ascii((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:32]


def _list_folder(source: Source, folder: Path) -> None:
    files = list(walk_files(folder))
    found = [file for file in files if file.suffix.lower() in datasets.TABLE_SUFFIXES]
    tables = datasets.corpus_tables(found, beside_audio=bool(audio_among(files)))
    source.folder, source.tables = folder, datasets.choose_tables(tables, folder, source.purpose)
    source.listed, source.notes = folder_entries(folder, files, source.purpose, source.sensor)
    if tables and not source.tables and not source.listed:
        raise InputError(f"{source.name}: none of its tables belongs to the {source.purpose} split")
    source.notes += [
        Note("stray tables", f"{table}: is no table of TAPS or Vibravox; left out")
        for table in found
        if table not in tables
    ]
