"""Boots a board's ELF in Renode, an emulator that is not ours, for a second opinion."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from ossicle.device.boards import Board
from ossicle.device.link import Link
from ossicle.device.ports import open_port
from ossicle.device.protocol import Patience, Session
from ossicle.support.errors import ToolError

PROGRAM = "renode"
# A board that Renode models has this in its folder. It connects the terminal named `wire`.
SCRIPT = "renode.resc"
# Nothing is lost on the way to Renode, and nothing shows that it is still working.
_PATIENCE = Patience(resend_seconds=30, give_up_seconds=120)
# The monitor has no echo, but its complaint about this word shows that it has finished what came before.
_END = "end_of_answer"
_REFUSALS = ("There was an error", "No such command", "Could not tokenize")


def find() -> str | None:
    """On the PATH, or where `make crosscheck` puts it."""
    return shutil.which(PROGRAM) or shutil.which(PROGRAM, path=Path(sys.prefix, PROGRAM, "bin"))


def _surroundings(program: str) -> tuple[Path | None, dict[str, str]]:
    """conda-forge's build finds its platforms in the working folder, and its runtime through variables."""
    prefix = Path(program).resolve().parents[1]
    if not (home := prefix / "share" / "renode-cli").is_dir():
        return None, {}
    return home, {"CONDA_PREFIX": str(prefix), "DOTNET_ROOT": str(prefix / "lib" / "dotnet")}


class Renode:
    def __init__(self, board: Board, process: subprocess.Popen[str], port: Path) -> None:
        self._board, self._process, self.port = board, process, str(port)

    def ask(self, command: str) -> str:
        """What Renode's monitor prints for a command."""
        typed, printed = self._process.stdin, self._process.stdout
        assert typed and printed
        typed.write(f"{command}\n{_END}\n")
        typed.flush()
        watchdog = threading.Timer(_PATIENCE.give_up_seconds, self.stop)
        watchdog.start()
        try:
            lines = list(takewhile(lambda line: not line.endswith(f": {_END}"), map(str.strip, printed)))
        finally:
            watchdog.cancel()
        answer = "\n".join(line for line in lines if line and not line.endswith((command, _END)))
        if not any(_END in line for line in lines) or any(refusal in answer for refusal in _REFUSALS):
            raise ToolError(f"Renode did not carry out `{command}`: {' '.join(answer.split())[-300:]}")
        return answer

    def stop(self) -> None:
        """Its launcher may be a script, so the whole group goes."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    @contextmanager
    def link(self) -> Iterator[Link]:
        """Its instruction counts are Renode's own. Its cycles mean nothing."""
        with open_port(self.port, self._board.baud) as port:
            yield Link(self._board, Session(port, _PATIENCE))


@contextmanager
def running(board: Board, elf: Path, script: Sequence[str] = ()) -> Iterator[Renode]:
    """`script` is further commands for the monitor, before the chip leaves reset."""
    if (program := find()) is None:
        raise ToolError(f"{PROGRAM} is not on the PATH; `make crosscheck` installs it from conda-forge")
    if not (board.folder / SCRIPT).is_file():
        raise ToolError(f"{board.name} has no {SCRIPT}")
    with tempfile.TemporaryDirectory(prefix="ossicle-") as temporary:
        folder = Path(temporary)
        # The monitor cannot take every character in a path.
        shutil.copyfile(elf, folder / "firmware.elf")
        shutil.copyfile(board.folder / SCRIPT, folder / SCRIPT)
        home, variables = _surroundings(program)
        with subprocess.Popen(
            [program, "--console", "--disable-gui", "--plain", "--config", str(folder / "config")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            cwd=home,
            env=os.environ | variables | {"TMPDIR": temporary},
            start_new_session=True,
        ) as process:
            renode = Renode(board, process, folder / "tty")
            try:
                for command in [
                    f"logFile @{folder / 'log'}",
                    "logLevel 3",
                    f'emulation CreateUartPtyTerminal "wire" "{renode.port}"',
                    f"include @{folder / SCRIPT}",
                    f"sysbus LoadELF @{folder / 'firmware.elf'}",
                    f"cpu VectorTableOffset {board.flash.start:#x}",
                    *script,
                    "start",
                ]:
                    renode.ask(command)
                yield renode
            finally:
                renode.stop()
