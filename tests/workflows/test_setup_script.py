"""scripts/setup.sh on a project with no dependencies, so that pip runs without a network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BACKEND = """
import zipfile

def build_editable(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/empty-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("empty-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: empty\\nVersion: 1\\n")
        wheel.writestr("empty-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("empty-1.dist-info/RECORD", "")
    return "empty-1-py3-none-any.whl"
"""


@pytest.fixture
def checkout(tmp_path):
    """It holds a .venv whose Python is of another version, with a file of the user's."""
    folder = tmp_path / "my checkout"
    for name, text in {
        ".python-version": f"{sys.version_info.major}.{sys.version_info.minor}\r\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": BACKEND,
        "constraints.txt": "",
        "toolchain/empty.py": "",
        "scripts/setup.sh": "",
        ".venv/bin/python": "#!/bin/sh\necho 3.11\n",
        ".venv/bin/pip": "",
        ".venv/mine": "",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    shutil.copy(ROOT / "scripts/setup.sh", folder / "scripts")
    return folder


def set_up(checkout, python=sys.executable):
    environment = os.environ | {"PYTHON": str(python), "PIP_NO_INDEX": "1"}
    return subprocess.run([checkout / "scripts/setup.sh"], env=environment, capture_output=True, text=True)


def test_an_old_venv_is_set_aside_once(checkout):
    first = set_up(checkout)
    assert first.returncode == 0, first.stderr
    (kept,) = checkout.glob(".venv-old-*/mine")
    assert kept.parent.name in first.stderr
    assert list(checkout.glob(".venv/lib/*/site-packages/empty-1.dist-info"))
    again = set_up(checkout)
    assert (again.returncode, again.stderr) == (0, "")


def test_it_comes_back_when_the_install_fails(checkout):
    (checkout / "backend.py").write_text("raise SystemExit(1)")
    assert set_up(checkout).returncode != 0
    assert list(checkout.glob(".venv*/mine")) == [checkout / ".venv/mine"]


def test_a_named_python_of_another_version_is_refused(checkout):
    result = set_up(checkout, checkout / ".venv/bin/python")
    assert result.returncode == 3
    assert "needs Python 3." in result.stderr
    assert (checkout / ".venv/mine").exists()
