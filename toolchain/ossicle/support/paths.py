"""Where the shipped data and the user's cache are, and whether a user's path leads anywhere."""

import os
from pathlib import Path

import platformdirs

from ossicle.support.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the data inside the package; a checkout keeps it at the top.
_DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]

FIRMWARE = _DATA / "firmware"
LIVE = FIRMWARE / "live"
MODELS = _DATA / "models"
CALIBRATION = _DATA / "calibration"


def is_present(path: Path) -> bool:
    """Unlike `Path.exists`, this does not call a path missing when it is only out of reach."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    return True


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again. OSSICLE_CACHE moves them all."""
    folder = Path(os.environ.get("OSSICLE_CACHE") or platformdirs.user_cache_dir("ossicle")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()
