"""The size of assembled Thumb-2, from its text."""

import re
from collections.abc import Sequence

_LOW = "r[0-7]"
_ACCESS = re.compile(rf"(ldr|str)(b|h|) {_LOW}, \[({_LOW}|sp), #(\d+)\]")
_ADD = re.compile(r"add (\w+), (\w+), (\w+)")
_PUSH_AND_POP = 8


def routine_bytes(lines: Sequence[str]) -> int:
    """With its push and pop. A branch counts as long, so this is two bytes over for each short one."""
    return _PUSH_AND_POP + sum(0 if line.endswith(":") else 2 if _is_narrow(line) else 4 for line in lines)


def _is_narrow(line: str) -> bool:
    if access := _ACCESS.fullmatch(line):
        size, offset = {"b": 1, "h": 2, "": 4}[access[2]], int(access[4])
        places = 32 if access[3] != "sp" else 256 * (size == 4)
        return offset % size == 0 and offset < places * size
    if add := _ADD.fullmatch(line):
        return add[1] in (add[2], add[3])
    return line.startswith(("cmp ", "add sp, #")) or (line.startswith("mov ") and "#" not in line)
