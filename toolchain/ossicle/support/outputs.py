"""Single result files that the user names. One is replaced only if Ossicle wrote it and nobody edited it."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ossicle.support import atomic, seals
from ossicle.support.cache import digest, file_digest
from ossicle.support.errors import InputError
from ossicle.support.ledger import read_ledger

_LARGEST_TEXT_BYTES = 32_000_000
_SEALED = re.compile(r"(.*)\n<!-- ossicle ([0-9a-f]{24}) -->\n?", re.DOTALL)
# Version 0.1 did not seal its Markdown and JUnit files, so they are known by holding its forms and no more.
_UNSEALED = re.compile(
    r"(?:### (?:Budgets: |Largest symbols in |Changes|Layers whose |Mean scores |Not scored"
    r"|PESQ|STOI|SI-SDR|DNSMOS).*\n\n(?:\|.*\|\n)+\n?)+"
    r"|<\?xml .*\?>\n<testsuites .*>\n  <testsuite .* name=\"budget: .*>\n"
    r"(?:    <testcase classname=\"ossicle\.budget\" .*>\n"
    r"(?:      <failure [^<]*(?:</failure>)?\n    </testcase>\n)?)*"
    r"  </testsuite>\n</testsuites>\n"
)


def is_stream(path: Path) -> bool:
    """Whether writing here adds to what is there: a terminal, a pipe, or a CI job's summary."""
    named = str(path).startswith(("/dev/std", "/dev/fd/")) or str(path) == os.environ.get(
        "GITHUB_STEP_SUMMARY"
    )
    return named or path.is_char_device() or path.is_fifo()


def _is_unedited_text(path: Path) -> bool:
    if path.stat().st_size > _LARGEST_TEXT_BYTES:
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    sealed = _SEALED.fullmatch(text)
    return digest(sealed[1]) == sealed[2] if sealed else bool(_UNSEALED.fullmatch(text))


def _is_replaceable(path: Path) -> bool:
    if not path.exists() or is_stream(path) or not path.stat().st_size:
        return True
    return seals.is_sealed(path) or _is_unedited_text(path)


def _refusal(path: Path) -> InputError:
    if read_ledger(path.parent).vouches_for(path.parent, path.name):
        return InputError(f"{path} belongs to the results in its folder; name another file to write")
    return InputError(
        f"{path} was edited, or does not bear Ossicle's mark; move or delete it, or name another file"
    )


def keep_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that is a folder or, under any name, an input or another output."""
    sources = [path for path in inputs if path and path.exists()]
    files = [path for path in outputs if path and not is_stream(path)]
    for index, output in enumerate(files):
        if output.is_dir():
            raise InputError(f"{output} is a folder; name a file to write")
        if output.exists() and any(map(output.samefile, sources)):
            raise InputError(f"{output} is also an input; name another file to write")
        if output.resolve() in map(Path.resolve, files[:index]):
            raise InputError(f"{output} is named for two results")


def check_replaceable(*paths: Path | None) -> None:
    """Call this before slow work. Writing checks again."""
    for path in filter(None, paths):
        if not _is_replaceable(path):
            raise _refusal(path)


def write_markup(path: Path, text: str) -> None:
    """Markdown or XML. A closing comment holds its hash, so any machine can tell that it is unedited."""
    if is_stream(path):
        with path.open("a", encoding="utf-8") as stream:
            stream.write(text)
        return
    check_replaceable(path)
    atomic.write_text(path, f"{text}\n<!-- ossicle {digest(text)} -->\n")


@contextmanager
def writing(path: Path, sealed: bool = True) -> Iterator[Path]:
    """Yield a scratch path for a WAV, FLAC or .npz. It may also replace a file that holds the same bytes."""
    with atomic.replacing(path) as scratch:
        yield scratch
        if scratch == path:
            return
        if not _is_replaceable(path) and file_digest(path) != file_digest(scratch):
            raise _refusal(path)
        if sealed:
            seals.seal(scratch)
