"""Finds a family by its name: Ossicle's own, an installed package's, or a class that a recipe names."""

import ast
import pkgutil
import re
import sys
from functools import cache
from importlib import machinery, metadata, util
from pathlib import Path

from ossicle.models import families
from ossicle.models.family import Family

ENTRY_POINTS = "ossicle.families"
_PLACE = re.compile(r"([^\W\d_]\w*\.)*[^\W\d_]\w*:[^\W\d_]\w*")


@cache
def _own() -> dict[str, str]:
    folders = (folder.name for folder in pkgutil.iter_modules(families.__path__))
    return {name: f"{families.__name__}.{name}:{name.title().replace('_', '')}" for name in folders}


def _installed() -> dict[str, str]:
    return {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINTS)}


def family_names() -> list[str]:
    return sorted(_installed() | _own())


def registered_family(name: str) -> type[Family] | None:
    """An installed family also goes by its `module:Class`."""
    if (place := _own().get(name)) is None:
        installed = _installed()
        place = name if name in installed.values() else installed.get(name)
    return None if place is None else _as_family(place, _import(place))


def import_named_family(place: str) -> type[Family]:
    return _as_family(place, import_named_class(place))


def import_named_class(place: str) -> type:
    """The class at `module:Class` on Python's own path. Raises ValueError if there is none.

    Importing runs code, and anyone may have written the recipe. So the source must first show such a class.
    """
    source_of_class(place)
    return _import(place)


def source_of_class(place: str) -> ast.Module:
    """The module that holds its class statement."""
    if not _PLACE.fullmatch(place):
        raise ValueError(f"{place!r} is not a family: write module:Class, with no leading underscores")
    module, name = place.split(":")
    try:
        source = ast.parse(_source(module))
    except (OSError, SyntaxError) as error:
        raise ValueError(f"cannot read {module}: {error}") from error
    if not any(isinstance(node, ast.ClassDef) and node.name == name and node.bases for node in source.body):
        raise ValueError(f"{module} defines no family {name}; name the module that holds its class statement")
    return source


def _source(module: str) -> bytes:
    """Found without running the packages that it lies in."""
    top, *inner = module.split(".")
    if top in sys.stdlib_module_names:
        raise ValueError(f"{top} is a module of Python's own; give yours another name")
    spec = util.find_spec(top)
    for part in inner:
        spec = spec and machinery.PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    if spec is None or spec.origin is None:
        raise ValueError(f"there is no module {module}: install it, or put its folder on PYTHONPATH")
    return Path(spec.origin).read_bytes()


def _import(place: str) -> type:
    try:
        found = pkgutil.resolve_name(place)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {place}: {error}") from error
    if not isinstance(found, type):
        raise ValueError(f"{place} is not a class")
    return found


def _as_family(place: str, found: type) -> type[Family]:
    if not issubclass(found, Family):
        raise ValueError(
            f"{place} is not a subclass of ossicle.models.family.Family; "
            "for a PyTorch module, give `input` and `output` in [frontend]"
        )
    if found.__abstractmethods__:
        raise ValueError(f"{place} lacks {' and '.join(sorted(found.__abstractmethods__))}")
    return found
