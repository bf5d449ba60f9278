"""The exported folders, built as a user would build them, with nothing of Ossicle's in reach."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soxr
from signals import recording

from ossicle.formats.library.host import HostLibrary
from ossicle.formats.library.package import library_package
from ossicle.workflows.build import Build
from ossicle.workflows.loading import open_model
from ossicle.workflows.spec import ModelSpec

MODELS = {"voice": "duet", "wide": "phoncon-lstm"}
BODY, MIC = recording(8000, 256, 30)
PROJECT = """cmake_minimum_required(VERSION 3.13)
project(product C CXX)
add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined)
add_subdirectory(voice)
add_subdirectory(wide)
add_executable(product two_models.cpp)
target_link_libraries(product voice wide)
"""


def run(command, folder, stdin=None):
    result = subprocess.run(command.split(), cwd=folder, input=stdin, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def assert_same_sound(found, expected):
    """Compilers round floats differently, and a network magnifies a step of its input."""
    assert np.std(expected) > 10
    assert np.std(found.astype(float) - expected) < 0.01 * np.std(expected)


@pytest.fixture(scope="module")
def builds():
    return {prefix: Build(open_model(ModelSpec(model))) for prefix, model in MODELS.items()}


@pytest.fixture(scope="module")
def project(builds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my product")
    for prefix, build in builds.items():
        for name, text in library_package(replace(build, prefix=prefix).library().files, prefix).items():
            (folder / prefix / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / prefix / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def hosts(builds):
    return {prefix: HostLibrary(build.library(portable=True).files) for prefix, build in builds.items()}


def enhanced(host):
    host.reset()
    return host.process(BODY, MIC)


def test_two_models_link_into_one_sanitised_cmake_program(project, hosts):
    (project / "CMakeLists.txt").write_text(PROJECT)
    shutil.copy(Path(__file__).with_name("two_models.cpp"), project)
    run("cmake -B out", project)
    run("cmake --build out", project)
    blocks = np.stack([BODY.reshape(-1, 256), MIC.reshape(-1, 256)], 1)
    outputs = np.frombuffer(run("out/product", project, blocks.tobytes()), np.int16).reshape(-1, 2, 256)
    for index, host in enumerate(hosts.values()):
        assert_same_sound(outputs[:, index].ravel(), enhanced(host))


def test_the_dma_example_plays_the_output_two_hops_later(project, hosts):
    run("make CFLAGS=-Werror", project / "voice")
    frames = np.stack([BODY, MIC], 1).tobytes()
    played = np.frombuffer(run("build/desktop/voice_example", project / "voice", frames), np.int16)
    assert not played[:256].any()
    assert_same_sound(played[256:], enhanced(hosts["voice"])[:-256])


def test_the_dma_example_is_edited_for_a_faster_bus(project, hosts, tmp_path):
    folder = shutil.copytree(project / "voice", tmp_path / "voice")
    config = folder / "example" / "stream_config.h"
    config.write_text(config.read_text().replace("BUS_RATE STREAM_RATE", "BUS_RATE 48000"))
    run("make CFLAGS=-Werror", folder)
    frames = soxr.resample(np.stack([BODY, MIC], 1).astype(np.float32), 8000, 48000).round().astype(np.int16)
    played = np.frombuffer(run("build/desktop/voice_example", folder, frames.tobytes()), np.int16)[::6]
    delay = 256 + 9 + 10
    assert np.corrcoef(played[delay:], enhanced(hosts["voice"])[:-delay])[0, 1] > 0.95


def test_the_chip_library_has_no_heap_and_no_writable_globals(project):
    run("make CROSS=arm-none-eabi- all build/chip/example/stream.o", project / "voice")
    listing = run("arm-none-eabi-nm build/chip/libvoice.a", project / "voice").decode()
    symbols = [line.split()[-2:] for line in listing.splitlines() if " " in line]
    defined = {name for kind, name in symbols if kind != "U"}
    assert {name for _, name in symbols} - defined <= {"memcpy", "memset", "memmove"}
    assert not [name for kind, name in symbols if kind in "BbDdC"]
    assert all(name.startswith(("voice_", "arm_")) for kind, name in symbols if kind in "TR")


def test_a_stream_does_not_depend_on_how_it_is_cut(hosts):
    host = hosts["voice"]
    whole = enhanced(host)
    host.reset()
    cuts = [128, 1024]
    pieces = [host.process(*pair) for pair in zip(np.split(BODY, cuts), np.split(MIC, cuts), strict=True)]
    assert np.array_equal(np.concatenate(pieces), whole)


@pytest.mark.parametrize(
    "signals", [(BODY[:100], MIC[:100]), (BODY, MIC[:128]), (BODY / 2, MIC / 2), (BODY, None)]
)
def test_signals_that_c_would_misread_are_refused(hosts, signals):
    with pytest.raises(ValueError, match=r"must be int16|needs the microphone"):
        hosts["voice"].process(*signals)
