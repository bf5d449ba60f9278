"""Single key presses from a terminal, or the same characters from a pipe."""

import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STANDARD_INPUT = 0
_CONTROL_D = b"\x04"
_ESCAPE = b"\x1b"


class Keys:
    def __init__(self, ended: bool = False) -> None:
        self.ended = ended

    def read(self, wait_seconds: float = 0) -> str:
        """The next key in lower case, with Enter as a space. Empty if none comes in time."""
        if self.ended:
            time.sleep(wait_seconds)
        elif select.select([_STANDARD_INPUT], [], [], wait_seconds)[0]:
            key = b""
            with suppress(OSError):  # The terminal was closed.
                key = os.read(_STANDARD_INPUT, 1)
                # An arrow or a function key is several bytes, and may end in a letter that is a command.
                if key == _ESCAPE and os.isatty(_STANDARD_INPUT):
                    termios.tcflush(_STANDARD_INPUT, termios.TCIFLUSH)
            self.ended = key in (b"", _CONTROL_D)
            return key.decode("latin-1").lower().replace("\n", " ")
        return ""


@contextmanager
def keyboard() -> Iterator[Keys]:
    """The terminal is as it was afterwards, after Ctrl-C and `kill` too."""
    if not os.isatty(_STANDARD_INPUT):
        yield Keys()
        return
    if not _in_foreground():
        yield Keys(ended=True)
        return
    settings = termios.tcgetattr(_STANDARD_INPUT)

    def take(*_: object) -> None:
        if _in_foreground():
            tty.setcbreak(_STANDARD_INPUT)

    with ExitStack() as stack:
        stack.enter_context(suppress(termios.error))
        stack.callback(termios.tcsetattr, _STANDARD_INPUT, termios.TCSAFLUSH, settings)
        # A shell puts its own settings back at Ctrl-Z.
        stack.callback(signal.signal, signal.SIGCONT, signal.signal(signal.SIGCONT, take))
        earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        take()
        yield Keys()


def _in_foreground() -> bool:
    """A job in the background is stopped if it touches its terminal."""
    try:
        return os.tcgetpgrp(_STANDARD_INPUT) == os.getpgrp()
    except OSError:  # It is not this job's own terminal.
        return True
