"""Gives the clip that ships inside the package to a user who has no checkout."""

import shutil
from pathlib import Path

from ossicle.audio.recording import DEMO_BODY, DEMO_CLEAN, DEMO_MIC
from ossicle.support import outputs


def copy_demo(out: Path) -> list[Path]:
    copies = {out / path.name: path for path in (DEMO_BODY, DEMO_MIC, DEMO_CLEAN)}
    for copy, original in copies.items():
        with outputs.writing(copy, sealed=False) as scratch:
            shutil.copyfile(original, scratch)
    return list(copies)
