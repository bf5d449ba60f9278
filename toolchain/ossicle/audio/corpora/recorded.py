"""The folder that `ossicle record` fills. A take is a folder of its own, so one rename adds all of it."""

import csv
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ossicle.audio.corpora import names
from ossicle.audio.corpora.folders import INDEX_FILE
from ossicle.audio.corpora.splits import split_of_folder
from ossicle.audio.corpora.tables import read_table
from ossicle.support.errors import InputError

# Whatever reads a corpus passes over hidden folders.
SET_ASIDE = ".set-aside"
_LONGEST_NAME = 40


@dataclass
class TakeFolder:
    path: Path
    name: str

    @property
    def mic(self) -> Path:
        return self.path / f"{self.name}_mic.wav"

    @property
    def body(self) -> Path:
        return self.path / f"{self.name}_body.wav"


class SpeakerFolder:
    """A take begins among those set aside, and joins the corpus only when it is kept."""

    def __init__(self, root: Path, speaker: str) -> None:
        self.speaker = " ".join(speaker.split())
        if not self.speaker or not self.speaker.isprintable():
            raise InputError(f"--speaker needs a name, not {speaker!r}")
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file; --out names a folder")
        self._name = _folder_name(self.speaker)
        self._kept, self._aside = root / self._name, root / SET_ASIDE / self._name
        self._lock = FileLock(root / SET_ASIDE / ".lock")

    def create(self) -> None:
        """Before anybody speaks, so that a folder that cannot be written wastes no take."""
        with self._lock:
            self._aside.mkdir(exist_ok=True)
            self._kept.mkdir(exist_ok=True)

    def texts(self) -> list[str]:
        """What this speaker has read so far."""
        rows = (row for index in self._kept.glob(f"*/{INDEX_FILE}") for row in read_table(index, ["id"]))
        return [row.get("text") or "" for row in rows if row.get("speaker") == self.speaker]

    def new_take(self, text: str | None) -> TakeFolder:
        with self._lock:
            taken = [path.name for folder in (self._kept, self._aside) for path in folder.iterdir()]
            number = f"{max((int(name) for name in taken if name.isdecimal()), default=0) + 1:04}"
            take = TakeFolder(self._aside / number, f"{self._name}_{number}")
            take.path.mkdir()
        # A spreadsheet runs a cell that begins with a sign. The reader drops the space.
        cells = [re.sub(r"^(?=[-=+@])", " ", cell) for cell in (take.name, self.speaker, text or "")]
        with (take.path / INDEX_FILE).open("x", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows(
                [("id", "speaker", "text"), cells]
            )
        return take

    def keep(self, take: TakeFolder) -> None:
        for path in (*take.path.iterdir(), take.path):
            _to_disk(path)
        self._move(take, self._kept)

    def set_aside(self, take: TakeFolder) -> None:
        self._move(take, self._aside)

    def _move(self, take: TakeFolder, parent: Path) -> None:
        with self._lock:
            take.path = take.path.rename(parent / take.path.name)
        _to_disk(parent)


def _folder_name(speaker: str) -> str:
    """Not one that the corpus's reader would take for a split, or for noise, such as Dev or Test."""
    name = "-".join(re.findall(r"[^\W_]+", speaker))[:_LONGEST_NAME].strip("-")
    misread = split_of_folder(Path(name), Path()) or names.is_noise_folder(name)
    return "speaker" if misread or not name else name


def _to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    with suppress(OSError):  # Not every file system can, for a folder.
        os.fsync(descriptor)
    os.close(descriptor)
