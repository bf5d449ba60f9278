"""Recipes: the TOML files that say what a model is and how it is trained."""

import tomllib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, SerializeAsAny, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import ErrorDetails

from ossicle.audio.hearing import Hears
from ossicle.models.family import Family
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.keys import RecipeTable
from ossicle.models.layers.base import Draw
from ossicle.models.network import Network
from ossicle.models.outside import OutsideFamily
from ossicle.models.own_network import OwnNetwork, usual_training
from ossicle.models.registry import family_names, import_named_family, registered_family
from ossicle.models.schedule import Training
from ossicle.models.torch_module import TorchModule
from ossicle.models.wiring import zeros
from ossicle.support.errors import InputError
from ossicle.support.spelling import did_you_mean
from ossicle.support.text import read_text

MAX_PRUNE = 0.9
LARGEST_RECIPE_BYTES = 65536


class Deployment(RecipeTable):
    prune: Annotated[float, Field(ge=0, le=MAX_PRUNE)] = 0.4
    activation_bits: Literal[8, 16] = 16


@dataclass
class _Reading:
    may_import: bool = False
    # Only a network of the user's own says what it takes and gives.
    names_input: bool = False
    # Found on the way, for the advice on a misspelt key.
    family: type[Family] = OutsideFamily


@lru_cache
def _front_end(family: Family, framing: FramingOptions) -> FrontEnd:
    """Training asks on every step, and making one can take milliseconds."""
    return family.front_end(framing)


class Recipe(RecipeTable):
    version: Literal[1]
    name: Annotated[str, Field(min_length=1, max_length=100)]
    summary: str = ""
    weights: str | None = None
    model: SerializeAsAny[Family]
    frontend: FramingOptions = FramingOptions()
    deployment: Deployment = Deployment()
    training: Training = Field(default_factory=dict, validate_default=True)

    @field_validator("model", mode="before")
    @classmethod
    def _of_its_family(cls, table: Any, info: ValidationInfo) -> Family:
        if isinstance(table, Family):
            return table
        name = table.get("family") if isinstance(table, dict) else None
        if not isinstance(name, str):
            raise ValueError(f"needs a family; there are {', '.join(family_names())}")
        reading = info.context or _Reading()
        if family := registered_family(name):
            reading.family = family
        elif ":" in name and reading.names_input:
            module = TorchModule.model_validate(table)
            return module.runnable() if reading.may_import else module
        elif ":" in name:
            reading.family = import_named_family(name) if reading.may_import else OutsideFamily
        else:
            advice = did_you_mean(name, family_names())
            raise ValueError(f"unknown family {name!r} (your own is written module:Class); {advice}")
        return reading.family.model_validate(table)

    @field_validator("training", mode="before")
    @classmethod
    def _with_the_family_s_defaults(cls, table: Any, info: ValidationInfo) -> Any:
        if not (isinstance(table, dict) and {"model", "frontend"} <= info.data.keys()):
            return table
        family = info.data["model"]
        is_own = isinstance(family, OwnNetwork)
        return (usual_training(info.data["frontend"]) if is_own else family.training_defaults()) | table

    @model_validator(mode="after")
    def _framing_suits_the_family(self) -> Self:
        if not isinstance(self.model, OutsideFamily):
            _ = self.front_end
        return self

    @property
    def front_end(self) -> FrontEnd:
        return _front_end(self.model, self.frontend)

    @property
    def rate(self) -> int:
        return self.front_end.rate

    @property
    def hears(self) -> Hears:
        return self.front_end.hears

    @property
    def uses_mic(self) -> bool:
        return self.front_end.needs_mic

    @property
    def uses_phonemes(self) -> bool:
        return self.model.uses_phonemes

    @property
    def deployable(self) -> bool:
        return isinstance(self.model, OwnNetwork) or self.network().streams

    def network(self, draw: Draw = zeros) -> Network:
        """The dense network, with the weights that training starts from if `draw` is random."""
        try:
            return self.model.network(self.front_end, draw)
        except ValueError as error:
            raise InputError(f"{self.name}: family {self.model.family} gives no network: {error}") from error

    def imported(self) -> Recipe:
        """With its family's code, which reading a recipe never imports unless it is installed as a family."""
        if isinstance(self.model, TorchModule):
            from ossicle.models.pytorch.module_export import check_module

            module = self.model.runnable()
            check_module(module, self.frontend, self.deployment.prune > 0, module.digest())
            return self.model_copy(update={"model": module})
        if not isinstance(self.model, OutsideFamily):
            return self
        recipe = check_recipe(self.model_dump(exclude_unset=True), self.name, may_import=True)
        recipe.network()  # Mistakes in the wiring show before any data is read.
        return recipe

    def as_written(self) -> dict[str, Any]:
        """For hashes that reports hold: a key that a later release adds does not change it."""
        unset = {key: None for key, value in self.model if value is None}
        written = self.model_dump(mode="json", exclude_unset=True)
        return written | {"weights": self.weights, "model": unset | written["model"]}

    def for_weights_of(self, trained: Recipe) -> Recipe:
        keys = self.model.keys_for_weights_of(trained.model)
        return self.model_copy(update={"model": self.model.model_copy(update=keys)})

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(exclude_none=True))


def _keys(table: type[RecipeTable], place: str = "") -> dict[str, list[str]]:
    """The keys of a table and of each table within it, by place."""
    found = {place: list(table.model_fields)}
    for name, field in table.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, RecipeTable):
            found |= _keys(field.annotation, f"{place}.{name}".lstrip("."))
    return found


def _cause(fault: ErrorDetails, family: type[Family]) -> str:
    *tables, key = map(str, fault["loc"] or ["frontend"])
    place = ".".join([*tables, key])
    if fault["type"] == "model_type":
        return f"{place}: must be a table, written [{place}]"
    if fault["type"] == "tuple_type":
        return f"{place}: must be a list, in square brackets"
    if place == "version":
        return "version: this release reads recipes that begin with version = 1"
    if fault["type"] != "extra_forbidden":
        return f"{place}: {fault['msg'].removeprefix('Value error, ')}"
    keys = _keys(Recipe) | _keys(family, "model")
    for table in (table for table in keys if key in keys[table]):
        if (home := f"{table}.{key}".lstrip(".")) in keys:
            return f"{place}: this table is written [{home}]"
        return f"{place}: this key belongs " + (f"in [{table}]" if table else "before the first table")
    return f"{place}: unknown key; {did_you_mean(key, keys.get('.'.join(tables), []), 'the keys are')}"


def check_recipe(content: dict[str, Any], where: str | Path, *, may_import: bool = False) -> Recipe:
    framing = content.get("frontend")
    names_input = isinstance(framing, dict) and bool(framing.get("input") or framing.get("output"))
    reading = _Reading(may_import, names_input)
    try:
        return Recipe.model_validate(content, context=reading)
    except ValidationError as error:
        causes = (_cause(fault, reading.family) for fault in error.errors())
        raise InputError(f"{where}: {'; '.join(causes)}") from error


def read_recipe(path: Path) -> Recipe:
    if path.stat().st_size > LARGEST_RECIPE_BYTES:
        raise InputError(f"{path}: is too large to be a recipe; MODEL is a name, a recipe or a run folder")
    try:
        return check_recipe(tomllib.loads(read_text(path)), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
