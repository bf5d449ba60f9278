"""A run folder: one recipe, its weights, and a record of what made each stage."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import filelock
from pydantic import BaseModel, ValidationError

from ossicle.models.outside import OutsideFamily
from ossicle.models.recipe import Recipe, read_recipe
from ossicle.models.store import RECIPE_FILE, find_model
from ossicle.support import atomic, paths
from ossicle.support.errors import InputError

RECORD_FILE = "run.json"
LOCK_FILE = ".lock"


class Stage(BaseModel):
    """`inputs` is a hash of all that the stage's weights depend on. It has a score once it has finished."""

    inputs: str
    steps: int = 0
    measure: str = ""
    score: float | None = None
    validation_speakers: list[str] = []


class _Record(BaseModel):
    """Version 1 hashed the paths and times of the data's files, and version 2 hashes their content."""

    version: Literal[1, 2] = 2
    stages: dict[str, Stage] = {}


def digest(*parts: object) -> str:
    """A hash of values, and of the content of paths."""
    described = [
        hashlib.sha256(part.read_bytes()).hexdigest() if isinstance(part, Path) else part for part in parts
    ]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _copy_of(source: Path) -> str:
    return f"copy of {digest(source)}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.record_path = self.path / RECORD_FILE
        if self.path.is_relative_to(paths.MODELS):
            raise InputError(f"{path} is among the shipped models; choose another --out")
        visible = self.path.exists() and (self.path.is_file() or any(self.path.glob("[!.]*")))
        if visible and not self.record_path.exists():
            raise InputError(f"{path} exists and is not a run folder; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / LOCK_FILE).acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"{self.path} is in use by another run") from error
        with lock:
            yield

    def check_holds(self, recipe: Recipe, given: Mapping[str, Path]) -> None:
        """Refuse a folder of another run. `given` are the files that this one starts from, by name."""
        if (path := self.path / RECIPE_FILE).exists():
            as_data = isinstance(recipe.model, OutsideFamily)
            held = find_model(path).recipe if as_data else read_recipe(path).imported()
            if any(getattr(held, key) != getattr(recipe, key) for key in ("model", "front_end", "training")):
                raise InputError(
                    f"{self.path} holds a run of another recipe or other options; choose another --out"
                )
        for name, source in given.items():
            if (path := self.path / name).exists():
                if digest(path) != digest(source):
                    raise InputError(
                        f"{self.path} holds another run, whose {name} differs; choose another --out"
                    )
            else:
                self.finished(path.stem, _copy_of(source))

    def take(self, given: Mapping[str, Path]) -> None:
        """Become a run folder that holds these files."""
        self.record({})
        for name, source in given.items():
            if not (path := self.path / name).exists():
                self.record({path.stem: Stage(inputs=_copy_of(source))})
                with atomic.replacing(path) as scratch:
                    shutil.copyfile(source, scratch)

    def stages(self) -> dict[str, Stage]:
        if not self.record_path.exists():
            return {}
        try:
            return _Record.model_validate_json(self.record_path.read_bytes()).stages
        except ValidationError as error:
            raise InputError(f"{self.record_path}: not a run record of version 1 or 2") from error

    def finished(self, name: str, inputs: str, *formerly: str) -> bool:
        """Whether this stage is done already. A stage begun from other inputs is never written over.

        `formerly` are hashes that earlier versions gave the same inputs.
        """
        stage = self.stages().get(name)
        if stage is not None and stage.inputs not in (inputs, *formerly):
            raise InputError(
                f"{self.path} holds another run: its {name} stage had a different recipe, data or options; "
                "choose another --out"
            )
        return stage is not None and stage.score is not None

    def restate(self, name: str, inputs: str) -> None:
        """Give a stage today's hash, which still holds after the data has moved."""
        if (stage := self.stages()[name]).inputs != inputs:
            self.record({name: stage.model_copy(update={"inputs": inputs})})

    def record(self, stages: dict[str, Stage]) -> None:
        record = _Record(stages=self.stages() | stages)
        atomic.write_text(self.record_path, record.model_dump_json(indent=2) + "\n")

    def checkpoint(self, name: str) -> Path:
        return self.path / f"{name}.checkpoint.safetensors"
