"""A folder of another system's enhanced files, matched to the clips by name."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from ossicle.audio.corpora.folders import walk_files
from ossicle.audio.files import AUDIO_SUFFIXES, Samples, read_audio
from ossicle.evaluation.clips import ScoredClip
from ossicle.evaluation.scores import UnscorableError
from ossicle.support.errors import InputError
from ossicle.support.paths import is_present

# Systems that work in frames drop or pad the last one.
_LENGTH_TOLERANCE_SECONDS = 0.25


class OutputFolder:
    """A clip's file bears its name, alone or followed by words, as in p00_u02_enhanced.wav."""

    def __init__(self, folder: Path) -> None:
        if not (is_present(folder) and folder.is_dir()):
            raise InputError(f"{folder}: no such folder of outputs")
        self._exact: dict[str, list[Path]] = defaultdict(list)
        self._extended: dict[str, list[Path]] = defaultdict(list)
        for path in walk_files(folder):
            if path.suffix.lower() in AUDIO_SUFFIXES:
                stem = unicodedata.normalize("NFC", path.stem)
                self._exact[stem].append(path)
                for gap in re.finditer(r"[-_. ](?=\D)", stem):
                    self._extended[stem[: gap.start()]].append(path)
        if not self._exact:
            raise InputError(f"{folder}: holds no audio files")

    def read(self, clip: ScoredClip, rate: int) -> Samples:
        paths = self._exact.get(clip.name) or self._extended.get(clip.name)
        if not paths:
            raise UnscorableError("the folder has no file of this name")
        paths = [path for path in paths if clip.speaker in path.parts] or paths
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} both match the clip {clip.name}")
        try:
            output = read_audio(paths[0], rate)
        except InputError as error:
            raise UnscorableError(str(error)) from error
        spare, tolerance = len(output) - len(clip.clean), _LENGTH_TOLERANCE_SECONDS * rate
        if not -tolerance <= spare <= clip.cut_samples + tolerance:
            raise UnscorableError(
                f"{paths[0]} lasts {len(output) / rate:.2f} s, and the clip {len(clip.clean) / rate:.2f} s"
            )
        return output
