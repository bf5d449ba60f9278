"""Where the shipped data and the user's cache are."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the data inside the package; a checkout keeps it at the top.
_DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]

FIRMWARE = _DATA / "firmware"
LIVE = FIRMWARE / "live"
MODELS = _DATA / "models"
CALIBRATION = _DATA / "calibration"


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again. OSSICLE_CACHE moves them all."""
    folder = Path(os.environ.get("OSSICLE_CACHE") or platformdirs.user_cache_dir("ossicle")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()
