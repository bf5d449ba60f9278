"""Takes, from a sound card or a board into a folder that training reads."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import soundfile

from ossicle.audio.corpora.recorded import SpeakerFolder, TakeFolder
from ossicle.audio.levels import PeakMeter
from ossicle.audio.take_checks import SHORTEST_SECONDS, Verdict, judge
from ossicle.support.errors import ToolError
from ossicle.workflows.capture import ROLES, Capture, Heard

LONGEST_SECONDS = 3600
# The last word is still on its way when the key is pressed.
_TAIL_SECONDS = 0.3

Until = Callable[[float], bool]
"""It is told the seconds so far after each block, and says whether that is enough."""


@dataclass
class Take:
    folder: TakeFolder
    text: str | None
    seconds: float
    verdict: Verdict
    kept: bool = False
    ended_at_gap: bool = False

    def as_json(self) -> dict[str, object]:
        return {
            "id": self.folder.name,
            "kept": self.kept,
            "mic": str(self.folder.mic),
            "body": str(self.folder.body),
            "seconds": self.seconds,
            "text": self.text,
            "problems": self.verdict.unusable + self.verdict.flags,
            "remarks": self.verdict.remarks,
        }


class Sitting:
    """One speaker's takes. The source is read between them too, so that a take begins with fresh sound."""

    def __init__(self, capture: Capture, folder: SpeakerFolder, trusted: bool, keep_flagged: bool) -> None:
        self.rate, self._blocks = capture.rate, capture.blocks
        self._folder, self._trusted, self._keep_flagged = folder, trusted, keep_flagged
        self.meter = PeakMeter(capture.rate, len(ROLES))
        self.takes: list[Take] = []
        self._left_over: Heard | None = None
        folder.create()

    @property
    def kept(self) -> list[Take]:
        return [take for take in self.takes if take.kept]

    def wait(self, until: Until) -> None:
        samples = 0
        for heard in self._heard():
            samples += heard.samples.shape[1]
            if until(samples / self.rate):
                return

    def record(self, text: str | None, until: Until, seconds: float | None = None) -> Take | None:
        """A take of `seconds` at most. It ends at any gap. None if the source has ended."""
        blocks = self._heard()
        if (first := next(blocks, None)) is None:
            return None
        folder = self._folder.new_take(text)
        take = Take(folder, text, 0, Verdict(["it was not finished"]))
        self.takes.append(take)
        try:
            whole = self._write(take, itertools.chain([Heard(first.samples)], blocks), until, seconds)
        except soundfile.LibsndfileError as error:
            raise ToolError(f"{folder.path}: cannot write the take; is the disk full?") from error
        take.ended_at_gap = not whole
        if not whole:
            take.verdict = Verdict([f"samples were lost after {take.seconds:.2f} s, so it ends there"])
        elif take.seconds < SHORTEST_SECONDS:
            take.verdict = Verdict([f"it is shorter than {SHORTEST_SECONDS} s"])
        else:
            take.verdict = judge(folder.mic, folder.body, self._trusted)
        if not take.verdict.unusable and (self._keep_flagged or not take.verdict.flags):
            self.keep(take)
        return take

    def keep(self, take: Take) -> None:
        assert not take.verdict.unusable
        self._folder.keep(take.folder)
        take.kept = True

    def set_aside(self, take: Take) -> None:
        self._folder.set_aside(take.folder)
        take.kept = False

    def _heard(self) -> Iterator[Heard]:
        if left_over := self._left_over:
            self._left_over = None
            yield left_over
        for heard in self._blocks:
            self.meter.hear(heard.samples)
            yield heard

    def _write(self, take: Take, blocks: Iterator[Heard], until: Until, seconds: float | None) -> bool:
        """Whether no sample was lost."""
        written, wanted = 0, round((seconds or LONGEST_SECONDS) * self.rate)
        with ExitStack() as stack:
            files = [
                stack.enter_context(
                    soundfile.SoundFile(bytes(path), "x", self.rate, 1, "PCM_24", format="WAV")
                )
                for path in (take.folder.mic, take.folder.body)
            ]
            for samples, after_gap in blocks:
                if after_gap:
                    return False
                now, later = samples[:, : wanted - written], samples[:, wanted - written :]
                for file, channel in zip(files, now, strict=True):
                    file.write(channel)
                written += now.shape[1]
                take.seconds = written / self.rate
                if written == wanted:
                    self._left_over = Heard(later) if later.size else None
                    break
                if until(take.seconds):
                    wanted = min(wanted, written + round(_TAIL_SECONDS * self.rate))
        return True
