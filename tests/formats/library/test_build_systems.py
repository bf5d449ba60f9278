"""The export as a PlatformIO library and as a Zephyr module. Each build must pass its self-test under QEMU.

PlatformIO is the real tool, given a platform made of the system's compiler so that it downloads nothing.
Zephyr is in no package registry: its Kconfig parser is real, and its CMake functions are stood in for.
"""

import json
import os
import subprocess
import sys

import kconfiglib
import pytest
import yaml
from on_a_core import HERE, link_flags, run_self_test, write_folder
from platformio.dependencies import get_core_dependencies
from platformio.package.manifest.parser import ManifestParserFactory
from platformio.package.manifest.schema import ManifestSchema

from ossicle.compiler.target import load_core
from ossicle.formats.library.package import library_package
from ossicle.workflows.build import Build
from ossicle.workflows.loading import ModelSpec, open_model

CORE = "cortex-m4f"
PROCESSOR = " ".join(load_core(CORE).compiler_flags)
PROGRAM = (HERE / "on_a_core.c").read_text()

PLATFORM = f"""
env = DefaultEnvironment()
env.Replace(CC="arm-none-eabi-gcc", AR="arm-none-eabi-ar", RANLIB="arm-none-eabi-ranlib")
env.Append(CCFLAGS="-Os {PROCESSOR}".split(), LINKFLAGS={[*PROCESSOR.split(), *link_flags(CORE)]!r})
Default(env.BuildProgram())
"""
ZEPHYR = f"""
cmake_minimum_required(VERSION 3.20)
project(product C)
add_compile_options({PROCESSOR} -Os -std=c99)
add_executable(app main.c)
target_compile_definitions(app PRIVATE STATE_TYPE=voice_state)
target_link_options(app PRIVATE {PROCESSOR} {" ".join(f'"{flag}"' for flag in link_flags(CORE))})

macro(zephyr_library_named name)
    add_library(${{name}} STATIC)
    target_link_libraries(app ${{name}})
    set(library ${{name}})
endmacro()
function(zephyr_include_directories)
    target_include_directories(${{library}} PUBLIC ${{ARGN}})
endfunction()
""" + "".join(
    f"function(zephyr_library_{what})\ntarget_{what}(${{library}} PRIVATE ${{ARGN}})\nendfunction()\n"
    for what in ("sources", "include_directories", "compile_definitions")
)


@pytest.fixture(scope="module", params=["tuned", "cmsis-nn"])
def package(request):
    build = Build(open_model(ModelSpec("duet-tiny")), backend=request.param, prefix="voice")
    return library_package(build.library().files, "voice")


def run(command, folder, **variables):
    result = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]
    return result.stdout


def optimisation_of(source, log):
    command = next(line for line in log.splitlines() if " -c " in line and line.endswith(source))
    return [word for word in command.split() if word.startswith("-O")][-1]


def test_platformio_builds_it(package, tmp_path):
    library = write_folder(package, tmp_path / "lib" / "voice")
    ManifestSchema().load_manifest(ManifestParserFactory.new_from_dir(str(library)).as_dict())
    scons = {"name": "tool-scons", "version": get_core_dependencies()["tool-scons"].lstrip("~")}
    installed = {"type": "tool", **scons, "spec": {"owner": "platformio", "name": "tool-scons"}}
    project = {
        "platformio.ini": "[env:chip]\nplatform = bare\nbuild_flags = -DSTATE_TYPE=voice_state\n",
        "src/main.c": PROGRAM,
        "core/platforms/bare/platform.json": json.dumps(
            {"name": "bare", "title": "Bare", "version": "1.0.0"}
        ),
        "core/platforms/bare/builder/main.py": PLATFORM,
        "core/packages/tool-scons/package.json": json.dumps(scons),
        "core/packages/tool-scons/.piopm": json.dumps(installed),
        "core/packages/tool-scons/scons.py": "import SCons.Script\nSCons.Script.main()\n",
    }
    log = run(
        [sys.executable, "-m", "platformio", "run", "--verbose"],
        write_folder(project, tmp_path),
        PLATFORMIO_CORE_DIR=str(tmp_path / "core"),
        PLATFORMIO_SETTING_ENABLE_TELEMETRY="no",
        PLATFORMIO_DISABLE_UPGRADE_CHECK="true",
    )
    assert optimisation_of("voice_network.c", log) == "-O2"
    assert run_self_test(CORE, tmp_path / ".pio/build/chip/program").result == 0


def test_the_zephyr_module_configures_and_builds(package, tmp_path):
    module = write_folder(package, tmp_path / "voice")
    build = yaml.safe_load((module / "zephyr/module.yml").read_text())["build"]
    symbols = 'config FPU\n\tbool "FPU"\nconfig REQUIRES_FULL_LIBC\n\tbool\n'
    (tmp_path / "Kconfig").write_text(f'{symbols}source "{module / build["kconfig"]}"\n')
    kconfig = kconfiglib.Kconfig(str(tmp_path / "Kconfig"))
    chosen = [name for name, symbol in kconfig.syms.items() if symbol.nodes and symbol.str_value == "y"]
    assert not kconfig.warnings and {"FPU", "OSSICLE_VOICE"} <= set(chosen)

    settings = "".join(f"set(CONFIG_{name} y)\n" for name in chosen)
    listing = f"{ZEPHYR}{settings}add_subdirectory(voice/{build['cmake']})\n"
    write_folder({"CMakeLists.txt": listing, "main.c": PROGRAM}, tmp_path)
    cross = ["SYSTEM_NAME=Generic", "C_COMPILER=arm-none-eabi-gcc", "TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY"]
    run(["cmake", "-B", "out", *(f"-DCMAKE_{setting}" for setting in cross)], tmp_path)
    assert optimisation_of("voice_network.c", run(["cmake", "--build", "out", "-v"], tmp_path)) == "-O2"
    assert ".itcm" not in run(["arm-none-eabi-size", "-A", "out/app"], tmp_path)
    assert run_self_test(CORE, tmp_path / "out/app").result == 0
