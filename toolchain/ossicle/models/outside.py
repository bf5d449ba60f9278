"""A family that a recipe names as `module:Class`, and whose code has not been imported.

Training writes what that code gave into the run folder, as plain data. Everything else reads that, so a run
folder needs no code of its author's, and opening one runs none.
"""

import pkgutil
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ossicle.models import frontends
from ossicle.models.family import Family
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.framing import FAMILY_KEYS, FramingOptions
from ossicle.models.layers import NetworkLayer
from ossicle.models.network import Network, TrainingRole
from ossicle.models.registry import ENTRY_POINTS
from ossicle.models.wiring import Wire, Wiring
from ossicle.support import atomic
from ossicle.support.cache import digest
from ossicle.support.errors import InputError

NETWORK_FILE = "network.json"
LARGEST_NETWORK_BYTES = 1 << 20


def _title(kind: type) -> str:
    return kind.__name__ if kind.__module__.startswith("ossicle.") else f"{kind.__module__}:{kind.__name__}"


def _descendants[Base](base: type[Base]) -> list[type[Base]]:
    return [each for child in base.__subclasses__() for each in (child, *_descendants(child))]


class _Part(BaseModel):
    """A layer or a front end."""

    kind: str
    options: dict[str, Any]

    @classmethod
    def of(cls, part: NetworkLayer | FrontEnd) -> Self:
        return cls(kind=_title(type(part)), options=asdict(part))

    def made[Base](self, base: type[Base]) -> Base:
        for kind in _descendants(base):
            if _title(kind) == self.kind and not getattr(kind, "__abstractmethods__", None):
                return TypeAdapter(kind).validate_python(self.options)
        raise ValueError(
            f"{self.kind} is not part of Ossicle, and a run folder's code is never imported: "
            f"install its package, with the family under the entry point {ENTRY_POINTS}"
        )


class _KeptStep(BaseModel):
    name: str
    layer: _Part
    sources: list[str]
    role: TrainingRole


class _KeptNetwork(BaseModel):
    version: Literal[1]
    # The recipe's tables that it was made from. `chosen` are the keys of [model] not at their defaults.
    model: dict[str, Any]
    chosen: list[str]
    frontend: FramingOptions
    uses_phonemes: bool
    front_end: _Part
    steps: list[_KeptStep]


def keep_network(folder: Path, family: Family, framing: FramingOptions, network: Network) -> None:
    """Write down the network of a family that is named by its class."""
    if ":" not in family.family:
        return
    kept = _KeptNetwork(
        version=1,
        model=family.model_dump(mode="json", exclude_none=True),
        chosen=list(family.model_dump(exclude_defaults=True, exclude_none=True)),
        frontend=framing,
        uses_phonemes=family.uses_phonemes,
        front_end=_Part.of(family.front_end(framing)),
        steps=[
            _KeptStep(name=step.name, layer=_Part.of(step.layer), sources=list(step.sources), role=step.role)
            for step in network.steps
        ],
    )
    path, text = folder / NETWORK_FILE, kept.model_dump_json(indent=1) + "\n"
    if not path.exists():
        atomic.write_text(path, text)
    elif path.read_bytes().splitlines() != text.encode().splitlines():
        raise InputError(
            f"{folder} was trained before the code of {family.family} changed; choose another --out"
        )


class OutsideFamily(Family):
    """Its keys go unchecked until its code is imported."""

    model_config = ConfigDict(extra="allow")

    _kept: _KeptNetwork | None = None

    def as_kept_in(self, folder: Path, framing: FramingOptions) -> Self:
        path, family = folder / NETWORK_FILE, self.model_copy()
        if not path.is_file():
            return self
        try:
            if path.stat().st_size > LARGEST_NETWORK_BYTES:
                raise ValueError("it is too large to be a network's description")
            family._kept = kept = _KeptNetwork.model_validate_json(path.read_bytes())
            table = self.model_dump(mode="json")
            if framing != kept.frontend or any(
                table.get(key) != kept.model.get(key) for key in (*table, *kept.chosen)
            ):
                raise ValueError("it was made from another [model] or [frontend] table than the recipe's")
            family.network(family.front_end(framing))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{path}: {'.'.join(map(str, fault['loc'])) or 'damaged'}: {fault['msg']}"
            ) from error
        except (OSError, ValueError, MemoryError) as error:
            raise InputError(f"{path}: {error}") from error
        return family

    def front_end(self, framing: FramingOptions) -> FrontEnd:
        for module in pkgutil.iter_modules(frontends.__path__):
            if not module.ispkg:
                import_module(f"{frontends.__name__}.{module.name}")
        front_end = self._network().front_end.made(FrontEnd)  # type: ignore[type-abstract]
        # The limits that a recipe has.
        FramingOptions(**{key: getattr(front_end.framing, key) for key in FAMILY_KEYS})
        return front_end

    def wire(self, net: Wiring) -> Wire:
        wires = dict(net.inputs)
        for step in self._network().steps:
            if missing := set(step.sources) - set(wires):
                raise ValueError(f"layer {step.name} reads {min(missing)}, which does not come before it")
            layer = step.layer.made(NetworkLayer)  # type: ignore[type-abstract]
            wires[step.name] = net(step.name, layer, *map(wires.__getitem__, step.sources), role=step.role)
        return list(wires.values())[-1]

    @property
    def uses_phonemes(self) -> bool:
        return self._kept is not None and self._kept.uses_phonemes

    def digest(self) -> str:
        return digest(self._network().model_dump(mode="json"))

    def _network(self) -> _KeptNetwork:
        if self._kept is None:
            raise InputError(
                f"there is no {NETWORK_FILE} for {self.family}, and its code is imported only to train it, "
                "to prune it, or for --timing-only on a recipe with no weights"
            )
        return self._kept
