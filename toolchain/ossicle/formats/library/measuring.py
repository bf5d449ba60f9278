"""The serial application as one piece of portable C, for a board that Ossicle has no start-up code for."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ossicle.compiler.emitter import array_text
from ossicle.device.build import packed_manifest
from ossicle.device.image import BUILD_HASH_BYTES
from ossicle.support.cache import digest
from ossicle.support.paths import FIRMWARE

_PARTS = ("frame", "server", "stopwatch", "engine", "info")
_REPLACED_INCLUDE = re.compile(rf'#include "({"|".join(_PARTS)}|board|board_counters)\.h"\n+')


def measuring_values(files: Mapping[str, str], prefix: str, manifest: Mapping[str, Any]) -> dict[str, str]:
    """What the template of `model_measure.c` is filled with."""
    paths = [FIRMWARE / "app" / f"{part}{suffix}" for suffix in (".h", ".c") for part in _PARTS]
    text = "\n".join(f"/* ---- {path.name} ---- */\n\n{path.read_text(encoding='utf-8')}" for path in paths)
    names = {"model": prefix, "MODEL": prefix.upper()}
    text = re.sub(r"\b(model|MODEL)(?=_|\.h)", lambda found: names[found[0]], _REPLACED_INCLUDE.sub("", text))
    build_hash = bytes.fromhex(digest(dict(files))).ljust(BUILD_HASH_BYTES, b"\0")
    return {
        "application": text,
        "build_hash": array_text(np.frombuffer(build_hash, np.uint8)),
        "manifest": array_text(np.frombuffer(packed_manifest(manifest), np.uint8)),
    }
