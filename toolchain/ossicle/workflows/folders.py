"""Where results go when the user names no folder."""

import os
from contextlib import suppress
from pathlib import Path

from ossicle.models.store import shipped_names, variant
from ossicle.support.cache import digest
from ossicle.support.errors import OssicleError
from ossicle.support.ledger import read_ledger
from ossicle.support.progress import say
from ossicle.support.publishing import folder_name, supersede
from ossicle.workflows.spec import ModelSpec

BUILD = Path("build")


def source_from(folder: Path, source: str | None) -> str | None:
    """A model's source as a folder's ledger holds it, so that the two can move together."""
    if source is None or not Path(source).is_absolute():
        return source
    return os.fsencode(os.path.relpath(source, folder.resolve())).decode(errors="replace")


def _label(spec: ModelSpec) -> str:
    if spec.is_file:
        return spec.location.name
    stored = spec.stored()
    ratio = stored.ratio(spec.prune)
    own = Path(spec.source).name.removesuffix(".toml") if Path(spec.source).is_absolute() else ""
    own = "" if stored.shipped else own
    name = own if own.startswith(stored.name) else folder_name(stored.name, own)
    return folder_name(name, "" if ratio == stored.ratio(None) else variant(ratio))


def _is_anothers(folder: Path, spec: ModelSpec) -> bool:
    owner = read_ledger(folder).source
    if owner is None or owner == source_from(folder, spec.source):
        return False
    return owner in shipped_names() or (folder / owner).exists()


def results_folder(spec: ModelSpec, out: Path | None, *variants: str, measured: bool = False) -> Path:
    """`out`, or else a folder under build/ named for the model and `variants`, which no other model shares.

    For `measured` results, any report in the folder is marked as out of date until the new one is there.
    """
    if out is None:
        try:
            out = BUILD / folder_name(_label(spec), *variants)
        except OssicleError, OSError:
            if measured:
                _supersede_builds_of(spec)
            raise
        if _is_anothers(out, spec):
            if measured:
                supersede(out)  # A script may go on to check the usual folder.
            usual, out = out, out.with_name(f"{out.name}-{digest(source_from(out, spec.source))[:6]}")
            say(f"{usual} holds another model's results, so these go to {out}")
    if measured:
        supersede(out.expanduser())
    return out.expanduser()


def _supersede_builds_of(spec: ModelSpec) -> None:
    """A recipe that has become unreadable no longer gives its folder's name."""
    with suppress(OssicleError, OSError):
        for folder in BUILD.iterdir():
            if read_ledger(folder).source == source_from(folder, str(spec.location.resolve())):
                supersede(folder)
