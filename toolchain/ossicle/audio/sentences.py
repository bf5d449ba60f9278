"""What a speaker is asked to read."""

import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ossicle.support.errors import InputError
from ossicle.support.text import read_text

OWN_SENTENCES = Path(__file__).with_suffix(".txt")


def read_sentences(path: Path) -> list[str]:
    """One a line."""
    lines = read_text(path).splitlines()
    sentences = [sentence for line in lines if (sentence := " ".join(line.split()))]
    if not sentences:
        raise InputError(f"{path}: holds no sentence; write one a line")
    return sentences


class Script:
    """Gives the sentence that this speaker has read least often, so a second sitting carries on."""

    def __init__(self, path: Path, speaker: str, read_already: Iterable[str]) -> None:
        self._sentences = read_sentences(path)
        if path == OWN_SENTENCES:  # Speakers who each read a few should not all read the same few.
            first = zlib.crc32(speaker.encode()) % len(self._sentences)
            self._sentences = self._sentences[first:] + self._sentences[:first]
        self._times = Counter(read_already)

    @property
    def sentence(self) -> str:
        return min(self._sentences, key=self._times.__getitem__)

    def count(self, sentence: str, times: int = 1) -> None:
        self._times[sentence] += times
