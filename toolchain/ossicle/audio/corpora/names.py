"""What files' names and folders say about their role and their speaker."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ossicle.audio.corpora.datasets import TAPS, VIBRAVOX

CLEAN_ROLES = ("mic", "clean", "clean_mic", "air", TAPS.microphone, VIBRAVOX.microphone)
NOISY_ROLES = ("noisy", "noisy_mic")
BODY_ROLES = ("acc", "body", "bone", "throat", "sensor", *VIBRAVOX.sensors)


@dataclass(frozen=True)
class Take:
    """What the files of one recording share: their path without the word that tells them apart."""

    folder: Path
    stem: str

    @property
    def name(self) -> str:
        return self.stem or "_".join(self.folder.parts[-2:])


def split_role(path: Path, roles: Collection[str]) -> tuple[str, str]:
    """A file's stem without the role that ends it, and that role or an empty string."""
    stem = unicodedata.normalize("NFC", path.stem)
    match = re.search(f"(?:^|[-_. ]+)({'|'.join(map(re.escape, roles))})$", stem, re.IGNORECASE)
    return (stem[: match.start()], match[1].casefold()) if match else (stem, "")


def name_speakers(takes: Collection[Take], root: Path) -> dict[Take, str]:
    """A name's first word is the speaker, unless the folder's name tells speakers apart better."""
    prefixes = {take: match[1] for take in takes if (match := re.match(r"([^-_ ]+)[-_ ]", take.stem))}
    in_folder = defaultdict(set)
    for take, prefix in prefixes.items():
        in_folder[take.folder].add(prefix)

    def speaker(take: Take) -> str:
        if not take.stem:
            return take.folder.parent.name  # <speaker>/<sentence>/<role>.wav
        prefix = prefixes.get(take)
        if prefix and (take.folder == root or prefix in take.folder.parts or len(in_folder[take.folder]) > 1):
            return prefix
        return take.folder.resolve().name

    return {take: speaker(take) for take in takes}
