"""Finds a model's recipe, weights and calibration: shipped, in a run folder, or named by a recipe."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from ossicle.models.families.imported import Imported
from ossicle.models.outside import OutsideFamily
from ossicle.models.recipe import MAX_PRUNE, Recipe, read_recipe
from ossicle.models.weights import Notes, load_notes
from ossicle.support import paths
from ossicle.support.errors import InputError
from ossicle.support.spelling import did_you_mean

RECIPE_FILE = "recipe.toml"
PHONEMES_FILE = "phonemes.safetensors"
SHIPPED = "shipped:"


def variant(ratio: float) -> str:
    """The name that a pruning ratio's files go by."""
    return f"pruned-{100 * ratio:g}" if ratio else "dense"


@dataclass(frozen=True)
class StoredModel:
    """A recipe and the folder of its weights, which a recipe never trained does not have."""

    recipe: Recipe
    folder: Path | None

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def shipped(self) -> bool:
        return self.folder is not None and self.folder.parent == paths.MODELS

    def ratio(self, asked: float | None) -> float:
        """The pruning ratio to use: the one asked for, or else the recipe's."""
        if asked is not None and not 0 <= asked <= MAX_PRUNE:
            raise InputError(f"--prune is a share of the channels from 0 to {MAX_PRUNE}, not {asked:g}")
        return self.recipe.deployment.prune if asked is None else asked

    def has_weights(self, ratio: float) -> bool:
        return self.folder is not None and self.weights_path(ratio).is_file()

    def trained_ratios(self) -> list[float]:
        names = (path.name for path in self._folder().glob("pruned-*"))
        pruned = (re.fullmatch(r"pruned-(\d+(?:\.\d+)?)\.safetensors", name) for name in names)
        ratios = [0.0, *(round(float(match[1]) / 100, 8) for match in pruned if match)]
        return sorted(filter(self.has_weights, ratios))

    def weights_path(self, ratio: float) -> Path:
        return self._folder() / f"{variant(ratio)}.safetensors"

    def module_path(self, ratio: float) -> Path:
        """A PyTorch module, as training exported it."""
        return self._folder() / f"{variant(ratio)}.onnx"

    def ranges_path(self, ratio: float) -> Path:
        folder = paths.CALIBRATION / self._folder().name if self.shipped else self._folder()
        return folder / f"{variant(ratio)}.ranges.json"

    def phonemes_path(self) -> Path:
        """The shipped models share one phoneme model; a run folder has its own."""
        return (paths.MODELS if self.shipped else self._folder()) / PHONEMES_FILE

    def weight_files(self, ratio: float, *, timing_only: bool = False) -> list[Path]:
        """The files that loading reads. For timing only, the dense weights or none will do."""
        stored = next(
            (each for each in ((ratio, 0) if timing_only else (ratio,)) if self.has_weights(each)), None
        )
        if stored is not None:
            return [self.weights_path(stored), *([self.phonemes_path()] if self.recipe.uses_phonemes else [])]
        if timing_only:
            return []
        missing = f"weights pruned by {ratio:g}" if self.has_weights(0) else "trained weights"
        raise InputError(f"{self.name} has no {missing}: make them with --data, or deploy with --timing-only")

    def notes(self, ratio: float) -> Notes:
        """What training noted in the weights that loading reads, if there are any."""
        files = self.weight_files(ratio, timing_only=True)
        return load_notes(files[0]) if files else {}

    def for_timing(self) -> Self:
        """With no trained weights, only its family's code can say what the network is."""
        trained = self.has_weights(0) or self.has_weights(self.ratio(None))
        return self if trained else replace(self, recipe=self.recipe.imported())

    def _folder(self) -> Path:
        if self.folder is None:
            raise InputError(f"{self.name} has no trained weights: train it, or set `weights` in its recipe")
        return self.folder


class ImportedModel(StoredModel):
    """Its weights are in the file that its recipe names."""

    def ratio(self, asked: float | None) -> float:
        if asked or (self.recipe.deployment.prune and "prune" in self.recipe.deployment.model_fields_set):
            raise InputError(f"{self.name} is an imported network, which cannot be pruned")
        return 0.0

    def has_weights(self, ratio: float) -> bool:
        return not ratio

    def weights_path(self, ratio: float) -> Path:
        assert isinstance(self.recipe.model, Imported)
        return Path(self.recipe.model.file)


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in paths.MODELS.glob(f"*/{RECIPE_FILE}"))


def _locate(spec: str | Path, base: Path) -> Path:
    """The recipe that is meant. Only text can be a shipped model's name."""
    try:
        return _recipe_at(spec, base / Path(spec).expanduser())
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot open {str(spec)!r}: {getattr(error, 'strerror', error)}") from error


def _recipe_at(spec: str | Path, path: Path) -> Path:
    names = shipped_names()
    if isinstance(spec, str) and spec in names:
        if paths.is_present(path / RECIPE_FILE) and path.resolve() != (paths.MODELS / spec).resolve():
            raise InputError(
                f"{spec} is both a shipped model and the run folder {path.resolve()}: "
                f"write ./{spec} for the folder, or {SHIPPED}{spec} for the shipped model"
            )
        return paths.MODELS / spec / RECIPE_FILE
    if isinstance(spec, str) and spec.startswith(SHIPPED):
        if (name := spec.removeprefix(SHIPPED)) in names:
            return paths.MODELS / name / RECIPE_FILE
        raise InputError(f"no shipped model is called {name!r}; {did_you_mean(name, names)}")
    for file in (path, path / RECIPE_FILE):
        if paths.is_present(file) and file.is_file():
            return file.resolve()
    if path.is_dir():
        raise InputError(f"{path} is not a run folder: it has no {RECIPE_FILE}")
    advice = did_you_mean(str(spec), names, "the shipped models are")
    raise InputError(f"unknown model {str(spec)!r}: no such name, recipe file or run folder; {advice}")


def _check_same_framing(recipe: Recipe, lender: Recipe) -> None:
    """Weights often fit another rate or hop in shape, and never in meaning."""
    if recipe.model.family != lender.model.family or isinstance(recipe.model, OutsideFamily):
        return  # Loading finds these.
    ours, theirs = asdict(recipe.front_end.framing), asdict(lender.front_end.framing)
    if trained := [f"{key} = {value!r}" for key, value in theirs.items() if value != ours[key]]:
        raise InputError(
            f"those of {lender.name} were trained with {', '.join(trained)}; match that in [frontend], "
            "or remove `weights` and train with --from"
        )


def find_model(spec: str | Path) -> StoredModel:
    """Runs no code that the recipe names."""
    path = _locate(spec, Path())
    recipe = read_recipe(path)
    if isinstance(recipe.model, Imported):
        if recipe.weights is not None:
            raise InputError(f"{path}: weights: an imported network has its own; remove this key")
        return ImportedModel(recipe.model_copy(update={"model": recipe.model.beside(path)}), None)
    folder = path.parent if path.name == RECIPE_FILE else None
    if recipe.weights is not None:
        try:
            lender = _locate(recipe.weights, path.parent)
            _check_same_framing(recipe, trained := read_recipe(lender))
        except InputError as error:
            raise InputError(f"{path}: weights: {error}") from error
        folder, recipe = lender.parent, recipe.for_weights_of(trained)
    if isinstance(recipe.model, OutsideFamily) and folder is not None:
        recipe = recipe.model_copy(update={"model": recipe.model.as_kept_in(folder, recipe.frontend)})
    return StoredModel(recipe, folder)


def find_trainable(spec: str | Path) -> StoredModel:
    if isinstance(stored := find_model(spec), ImportedModel):
        raise InputError(
            f"{stored.name} is an imported network, which cannot be trained or pruned; "
            'name its PyTorch module instead, as family = "module:Class"'
        )
    return stored


def shipped_model(name: str) -> StoredModel:
    """Whatever the working directory holds."""
    return find_model(SHIPPED + name)


def source_of(spec: str | Path) -> str:
    """What a report records of its MODEL: a shipped model's name, or else an absolute path."""
    if isinstance(spec, str) and (name := spec.removeprefix(SHIPPED)) in shipped_names():
        return name
    return str(Path(spec).expanduser().resolve())


def reopen(source: str) -> StoredModel:
    return shipped_model(source) if source in shipped_names() else find_model(source)
