"""Level meters and a few lines of text, kept up to date at the foot of a terminal."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from ossicle.audio.levels import PeakMeter

_RANGE_DB = 60
_HOT_DB = -6
_REDRAW_SECONDS = 0.08


class Display:
    """It is on standard error. Without a terminal there, only `tell` shows anything."""

    def __init__(self, live: Live) -> None:
        self._live, self._drawn = live, 0.0

    @property
    def is_live(self) -> bool:
        return self._live.is_started

    def tell(self, line: str, style: str = "") -> None:
        self._live.console.print(Text(line, style), soft_wrap=True)

    def show(self, roles: Sequence[str], meter: PeakMeter, *lines: Text) -> None:
        if not self.is_live or time.monotonic() - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn = time.monotonic()
        bars = Table.grid(
            Column(no_wrap=True), Column(ratio=1), Column(no_wrap=True, width=8), padding=(0, 1), expand=True
        )
        for role, decibels, clipping in zip(roles, meter.decibels, meter.clipping, strict=True):
            style = "red" if clipping else "yellow" if decibels > _HOT_DB else "green"
            bar = ProgressBar(_RANGE_DB, _RANGE_DB + decibels, complete_style=style, finished_style=style)
            bars.add_row(role, bar, Text("CLIPPING" if clipping else f"{decibels:3.0f} dBFS", style))
        self._live.update(Group(*lines[:-1], bars, lines[-1]), refresh=True)


@contextmanager
def display() -> Iterator[Display]:
    console = Console(stderr=True, force_terminal=sys.stderr.isatty())
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    if console.is_interactive:
        with live:
            console.show_cursor()  # Hidden, it would stay so after Ctrl-Z or a kill.
            yield Display(live)
    else:
        yield Display(live)
