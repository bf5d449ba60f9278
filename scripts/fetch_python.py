"""Install conda-forge's build of a Python version into a folder, for systems that do not package it.

usage: fetch_python.py VERSION FOLDER
scripts/setup.sh runs this with the system's Python, which may be as old as 3.10, and py-rattler.
"""

import asyncio
import sys

import rattler


async def fetch(version: str, folder: str) -> None:
    # Without python-gil the solver may choose the free-threaded build, for which few wheels exist.
    packages = await rattler.solve(
        ["conda-forge"], [f"python-gil {version}.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, folder, show_progress=False)


asyncio.run(fetch(*sys.argv[1:]))
