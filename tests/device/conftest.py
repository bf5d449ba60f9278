from pathlib import Path

import pytest

from ossicle.device.boards import load_board
from ossicle.device.build import build_firmware


@pytest.fixture(scope="session")
def board():
    return load_board()


@pytest.fixture(scope="session")
def echo_files():
    """Makes the stand-in model's C files, with other values for its two sizes."""

    def files(values=128, ballast=4):
        found = {path.name: path.read_text() for path in (Path(__file__).parent / "echo_model").iterdir()}
        header = found["model_network.h"].replace("VALUES 128", f"VALUES {values}")
        return found | {"model_network.h": header.replace("BALLAST_BYTES 4", f"BALLAST_BYTES {ballast}")}

    return files


@pytest.fixture(scope="session")
def echo_firmware(board, echo_files, tmp_path_factory):
    return build_firmware(board, echo_files(), tmp_path_factory.mktemp("echo"), manifest={"model": "écho"})
