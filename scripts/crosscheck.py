"""Runs each model's firmware on Ossicle's emulated board and in Renode, and requires the two to agree.

usage: crosscheck.py [MODEL ...]    The default is every shipped model.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from ossicle.audio.recording import DEMO
from ossicle.device import renode
from ossicle.device.boards import load_board
from ossicle.device.connect import connect
from ossicle.device.link import Hop, Link
from ossicle.device.processor import BoardProcessor
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.store import shipped_names
from ossicle.reporting.tables import FAIL, Table, print_tables
from ossicle.support.errors import OssicleError, ToolError
from ossicle.workflows.build import Build
from ossicle.workflows.engines import StreamingEngine
from ossicle.workflows.loading import open_model
from ossicle.workflows.spec import ModelSpec

HEADER = ["model", "hops", "same audio", "same counts", "instructions", "in Renode", "MPU enforced", "result"]
# Renode counts a whole block of instructions as it enters it, and cuts blocks where its time slices end.
EXACT_COUNTS = "cpu MaximumBlockSize 1"


def play(link: Link, front_end: FrontEnd) -> list[Hop]:
    processor = BoardProcessor(link, front_end.hop, layers=True)
    for _ in StreamingEngine(front_end, processor).stream(DEMO.blocks(front_end.rate, front_end.hears)):
        pass
    return processor.records


def counts(hop: Hop) -> list[int | None]:
    return [cost.instructions for cost in (*hop.stages.values(), *hop.layers)]


def stops_a_null_store(machine: renode.Renode, link: Link) -> bool:
    """Address zero is writable RAM, so only the MPU can refuse this call of memset."""
    call = ["cpu SetRegister 0 0", "cpu SetRegister 2 4", 'cpu PC `sysbus GetSymbolAddress "memset"`']
    for command in ("pause", *call, "start"):
        machine.ask(command)
    try:
        link.info()
    except ToolError as error:
        return "an access to protected memory at 0x00000000" in str(error)
    return False


def verdict(name: str, ours: list[Hop], theirs: list[Hop], enforced: bool) -> list[str]:
    pairs = list(zip(ours, theirs, strict=True))
    same_audio = sum(np.array_equal(one.audio, other.audio) for one, other in pairs)
    same_counts = sum(counts(one) == counts(other) for one, other in pairs)
    totals = [
        sum(cost.instructions or 0 for hop in run for cost in hop.stages.values()) for run in (ours, theirs)
    ]
    heard = any(hop.audio.any() for hop in ours)
    passed = same_audio == same_counts == len(pairs) and all(totals) and heard and enforced
    figures = (f"{figure:,}" for figure in (len(pairs), same_audio, same_counts, *totals))
    return [name, *figures, "yes" if enforced else "no", "ok" if passed else FAIL]


def crosscheck(name: str) -> list[str]:
    board = load_board()
    build = Build(open_model(ModelSpec(name)), board)
    front_end = build.model.front_end
    assert front_end is not None
    with tempfile.TemporaryDirectory() as folder:
        firmware = build.firmware(Path(folder))
    with renode.running(board, firmware.kept_elf, [EXACT_COUNTS]) as machine, machine.link() as link:
        theirs = play(link, front_end)
        enforced = stops_a_null_store(machine, link)
    with connect(board, firmware, emulate=True) as link:
        return verdict(name, play(link, front_end), theirs, enforced)


def main(names: list[str]) -> int:
    try:
        rows = [crosscheck(name) for name in names or shipped_names()]
    except OssicleError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    print_tables([Table("The demo clip on Ossicle's emulator and in Renode", HEADER, rows)])
    return int(any(row[-1] == FAIL for row in rows))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
