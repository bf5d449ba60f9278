"""In the firmware, as in the Python, dependencies point one way."""

import graphlib
import re
import subprocess
from collections import defaultdict

import pytest

from ossicle.compiler.target import Target, load_core
from ossicle.device import build, gcc
from ossicle.support.paths import FIRMWARE

# A folder's files may include those of its own line, and of the lines below.
LAYERS = [["live"], ["app"], ["boards"], ["library", "network"], ["signal", "kernels"], ["include"]]
# C's own entry point, and the hooks that ossicle_port.h leaves to whoever profiles generated code.
CALLBACKS = {"main", "ossicle_layer_done", "ossicle_stage_done"}


def circle_in(uses):
    try:
        graphlib.TopologicalSorter({unit: used - {unit} for unit, used in uses.items()}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_includes_point_one_way():
    """Read as text, so that it covers templates and every branch of an #if."""
    files = [path for path in FIRMWARE.rglob("*") if re.search(r"\.[chS](\.j2)?$", path.name)]
    named = defaultdict(list)
    for path in files:
        named[path.name].append(path)
    floor = {folder: number for number, folders in enumerate(LAYERS) for folder in folders}
    uses = defaultdict(set)  # A source and its header count as one.
    for path in files:
        for name in re.findall(r'#\s*include "([\w.]+)"', path.read_text()):
            for header in named[name]:
                here, there = (each.relative_to(FIRMWARE).parts[0] for each in (path, header))
                assert floor[here] <= floor[there], f"{path} includes {header}"
                uses[path.with_suffix("")].add(header.with_suffix(""))
    assert FIRMWARE / "app/server" in uses[FIRMWARE / "app/main"]
    assert circle_in(uses) is None


@pytest.mark.parametrize("core", [None, "cortex-m4f", "cortex-m55"])
def test_calls_point_one_way(board, echo_files, tmp_path, monkeypatch, core):
    """A header can hide a circle by declaring what its user must define, so the objects are asked."""
    objects, compile_object = [], gcc.ObjectCompiler.compile

    def noted(compiler, source):
        objects.append(made := compile_object(compiler, source))
        return made

    monkeypatch.setattr(gcc.ObjectCompiler, "compile", noted)
    build.build_firmware(Target.bare(load_core(core)) if core else board, echo_files(), tmp_path)
    homes, needs = {}, defaultdict(set)
    for path in objects:
        for line in subprocess.check_output(["arm-none-eabi-nm", "-gP", path], text=True).splitlines():
            symbol, kind, *_ = line.split()
            if kind == "U":
                needs[path.name].add(symbol)
            else:
                homes[symbol] = path.name
    uses = {
        unit: {homes[name] for name in names - CALLBACKS if name in homes} for unit, names in needs.items()
    }
    assert "server.c.o" in uses["main.c.o"]
    assert circle_in(uses) is None
