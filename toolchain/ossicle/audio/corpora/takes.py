"""Gather the files of each recording by their names, from the most literal reading to the loosest."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ossicle.audio.corpora.datasets import VIBRAVOX
from ossicle.audio.corpora.names import (
    TakeName,
    TrackRole,
    find_role,
    sensor_word,
    stem_of,
    without_copy_mark,
)
from ossicle.audio.files import inspect_audio
from ossicle.support.errors import InputError

Reading = Callable[[Path], tuple[TakeName, TrackRole | None]]


@dataclass
class TakeFiles:
    take: TakeName
    roles: dict[Path, TrackRole | None] = field(default_factory=dict)

    def of_kind(self, kind: str | None) -> list[Path]:
        return [path for path, role in self.roles.items() if (role.kind if role else None) == kind]

    @property
    def is_whole(self) -> bool:
        """A microphone with a sensor; or with a noisy copy, unless its name promises a sensor."""
        clean, bare = self.of_kind("clean"), self.of_kind(None)
        if self.of_kind("body"):
            return bool(clean or bare)
        return bool(self.of_kind("noisy") and (clean or bare)) and not any(map(_promises_sensor, clean))

    def chosen(self, sensor: str | None) -> tuple[Path, Path | None, Path | None]:
        """The clean microphone, the body sensor and the noisy microphone."""
        clean = _only(self.of_kind("clean") or self.of_kind(None))
        assert clean is not None
        bodies = defaultdict(list)
        for path, role in self.roles.items():
            if role and role.kind == "body":
                bodies[role.word].append(path)
        word = sensor_word(sensor or VIBRAVOX.sensors[0])
        # --sensor may be meant for another source, but among Vibravox's sensors it must be obeyed.
        if len(bodies) == 1 and (sensor is None or not set(bodies) & set(VIBRAVOX.sensors)):
            (word,) = bodies
        if bodies and word not in bodies:
            raise InputError(
                f"{clean}: its sensors are {', '.join(sorted(bodies))}; choose one with --sensor"
            )
        return clean, _only(bodies.get(word, [])), _only(self.of_kind("noisy"))


def gather(files: Sequence[Path], root: Path, sensor: str | None) -> tuple[list[TakeFiles], list[Path]]:
    """The recordings of several files, and the files that are left."""
    readings: list[Reading] = [
        partial(_by_last_word, sensor=sensor),
        partial(_by_any_word, sensor=sensor),
        lambda path: _by_any_word(path.with_stem(without_copy_mark(path.stem) or path.stem), sensor),
        partial(_by_folder, root=root, sensor=sensor),
    ]
    whole, left = [], list(files)
    for reading in readings:
        takes = _takes(left, reading)
        whole += [each for each in takes if each.is_whole]
        left = [path for each in takes if not each.is_whole for path in each.roles]
    whole += _beside_named_sensor(left, sensor)
    # A set with no sensor anywhere has lost none: it is for a model that hears the microphone alone.
    for reading in () if whole else readings:
        takes = _takes(left, reading)
        if all(each.of_kind("clean") and each.of_kind("noisy") for each in takes):
            return takes, []
    taken = {path for each in whole for path in each.roles}
    return whole, [path for path in files if path not in taken]


def _takes(files: Sequence[Path], reading: Reading) -> list[TakeFiles]:
    takes: dict[TakeName, TakeFiles] = {}
    for path in files:
        take, role = reading(path)
        takes.setdefault(take, TakeFiles(take)).roles[path] = role
    return list(takes.values())


def check_stands_alone(path: Path, root: Path, sensor: str | None) -> None:
    """Refuse a file that is left over although its name says that it is not plain clean speech."""
    role, by_folder = find_role(stem_of(path), sensor), _by_folder(path, root, sensor)[1]
    if _promises_sensor(path) and not (role and role.kind == "body"):
        raise InputError(
            f"{path}: is unpaired; no body sensor file (_acc, or the word given to --sensor) matches it"
        )
    if by_folder and (not role or role.loose) and (by_folder.kind == "noisy" or not by_folder.rest):
        role = by_folder._replace(last=True)
    if role is None or role.loose or role.kind == "clean":
        return
    if role.kind == "body" and not role.last and inspect_audio(path).channels == 2:
        return  # It may hold the microphone too.
    what = "a body sensor" if role.kind == "body" else "a noisy microphone"
    raise InputError(
        f"{path}: is unpaired; no clean microphone file (_mic) matches it, and {role.word!r} names {what}"
    )


def _promises_sensor(path: Path) -> bool:
    role = find_role(stem_of(path))
    return bool(role and role.kind == "clean" and role.last and not role.loose)


def _only(paths: list[Path]) -> Path | None:
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} are two files for one track; keep one")
    return paths[0] if paths else None


def _by_any_word(path: Path, sensor: str | None) -> tuple[TakeName, TrackRole | None]:
    role = find_role(stem_of(path), sensor)
    return TakeName(path.parent, role.rest if role else stem_of(path)), role


def _by_last_word(path: Path, sensor: str | None) -> tuple[TakeName, TrackRole | None]:
    take, role = _by_any_word(path, sensor)
    return (take, role) if role and role.last else (TakeName(path.parent, stem_of(path)), None)


def _by_folder(path: Path, root: Path, sensor: str | None) -> tuple[TakeName, TrackRole | None]:
    """The innermost folder that is named for a role gives it, to a file that does not name its own."""
    take, own = _by_any_word(path, sensor)
    parts = list(path.parent.relative_to(root).parts)
    for depth in reversed(range(len(parts))):
        if role := find_role(parts[depth], sensor):
            parts[depth] = role.rest
            if own and (own.last or own.kind == role.kind):
                return TakeName(root.joinpath(*parts), take.stem), own
            return TakeName(root.joinpath(*parts), stem_of(path)), role
    return take, own


def _beside_named_sensor(files: Sequence[Path], sensor: str | None) -> Iterator[TakeFiles]:
    """With --sensor ch2, the one file that has another word in its place is the microphone."""
    if sensor is None:
        return
    around = defaultdict(list)
    for path in files:
        stem = stem_of(path)
        for word in re.finditer(r"[^\W_]+", stem):
            around[path.parent, stem[: word.start()], stem[word.end() :]].append((path, word[0]))
    for found in around.values():
        bodies = [path for path, word in found if sensor_word(word) == sensor_word(sensor)]
        others = [path for path, _ in found if path not in bodies and not find_role(stem_of(path), sensor)]
        if len(bodies) == len(others) == 1:
            take, role = _by_any_word(bodies[0], sensor)
            yield TakeFiles(take, {others[0]: None, bodies[0]: role})
