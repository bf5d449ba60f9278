"""The C library as a folder that builds on its own: build files, a self-test, an example, any CMSIS-NN."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ossicle.compiler.emitter import prefixed
from ossicle.compiler.target import Target, core_names, default_target, load_core
from ossicle.device import build, cmsis
from ossicle.device.live_layout import example_files
from ossicle.formats.library.measuring import measuring_values
from ossicle.formats.library.self_test import self_test_values
from ossicle.support.includes import included_headers
from ossicle.support.paths import FIRMWARE
from ossicle.support.templates import render_file

_TEMPLATES = FIRMWARE / "library" / "package"


def library_package(
    files: Mapping[str, str],
    prefix: str,
    audio: bool = True,
    target: Target | None = None,
    manifest: Mapping[str, Any] | None = None,
) -> dict[str, str]:
    """Paths and their text. `files` is what `generate_library` made or, without `audio`, a bare network.

    The folder builds for any core. `target` gives the one that its Makefile takes when none is named.
    `manifest` is what its measuring application tells a host.
    """
    templates = {
        prefixed(path.relative_to(_TEMPLATES), prefix): path for path in sorted(_TEMPLATES.rglob("*.j2"))
    }
    borrowed = _cmsis_files(files)
    core = (target or default_target()).core
    values = self_test_values(files, prefix, audio) | measuring_values(files, prefix, manifest or {})
    values |= {
        "own_sources": sorted(
            name for name in (*files, *templates) if name.endswith(".c") and "/" not in name
        ),
        "cmsis_sources": sorted(name for name in borrowed if name.endswith(".c")),
        "cores": {name: load_core(name) for name in core_names()} | {core.name: core},
        "default_core": core.name,
        "common_flags": " ".join(build.COMMON_FLAGS),
        "own_flags": "-O2",
        "cmsis_flags": " ".join(build.CMSIS_FLAGS),
    }
    rendered = {name: render_file(path, **values) for name, path in templates.items()}
    return {**files, **rendered, **borrowed, **(example_files(prefix) if audio else {})}


def _cmsis_files(files: Mapping[str, str]) -> dict[str, str]:
    sources = {f"cmsis/source/{path.name}": _read(path) for path in cmsis.sources_for(files.values())}
    if not sources:
        return {}
    roots = [root.resolve() for root in cmsis.include_paths()]
    headers = {
        f"cmsis/include/{path.relative_to(root).as_posix()}": text
        for path, text in included_headers([*files.values(), *sources.values()], roots).items()
        for root in roots
        if path.is_relative_to(root)
    }
    # CMSIS-Core and CMSIS-NN are under Apache 2.0, as Ossicle is.
    return sources | headers | {"cmsis/LICENSE": _read(FIRMWARE.parent / "LICENSE")}


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
