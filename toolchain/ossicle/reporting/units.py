"""Sizes and times as people type and read them."""

import re
from fractions import Fraction

from ossicle.support.errors import InputError

_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_MILLISECONDS = {"s": Fraction(1000), "ms": Fraction(1), "us": Fraction(1, 1000), "µs": Fraction(1, 1000)}
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_HERTZ = {f"{prefix}hz": factor for prefix, factor in _COUNTS.items()}
_QUANTITY = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})\s*([a-zµ%]*)\s*")


def _split(text: str) -> tuple[Fraction, str | None]:
    match = _QUANTITY.fullmatch(text.lower())
    return (Fraction(match[1]), match[2]) if match else (Fraction(0), None)


def parse_size(text: str) -> int:
    """Bytes in "4MB" (powers of 1000), "76KiB" (powers of 1024), "4096" or "0x1000"."""
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,12}", text):
        return int(text, 16)
    number, unit = _split(text)
    if unit not in _BYTES:
        raise InputError(f"{text!r} is not a size: use bytes, kB or MB (1000s), or KiB or MiB (1024s)")
    return int(number * _BYTES[unit])


def parse_milliseconds(text: str) -> float:
    number, unit = _split(text)
    if unit not in _MILLISECONDS:
        raise InputError(f"{text!r} is not a time: give a unit, as in 4ms or 500us")
    return float(number * _MILLISECONDS[unit])


def parse_count(text: str) -> int:
    """Cycles in "1920000", "1,920,000", "1_920_000", "1920k" or "1.92M"."""
    number, unit = _split(re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text))
    if unit not in _COUNTS:
        raise InputError(f"{text!r} is not a count such as 1920000 or 1.92M")
    return int(number * _COUNTS[unit])


def parse_hertz(text: str) -> int:
    number, unit = _split(text)
    if unit not in _HERTZ or not 0 < int(number * _HERTZ[unit]) < 2**32:
        raise InputError(f"{text!r} is not a clock rate such as 128MHz")
    return int(number * _HERTZ[unit])


def parse_percent(text: str) -> float:
    number, unit = _split(text)
    if unit not in ("", "%"):
        raise InputError(f"{text!r} is not a percentage such as 5%")
    return float(number)


def format_size(size: float) -> str:
    """Whole MB and MiB as such, so that a limit reads as it was typed; otherwise KiB."""
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("MiB", "MB", "KiB", "kB"):
        if size % _BYTES[unit.lower()] == 0:
            return f"{size / _BYTES[unit.lower()]:.0f} {unit}"
    return f"{size / 1024:.1f} KiB"


def format_quantity(value: float, unit: str) -> str:
    if unit == "bytes":
        return format_size(value)
    if unit == "cycles":
        return f"{value:,.0f} cycles"
    if unit == "percent":
        return f"{value:.1f}%"
    if unit == "hops":
        return f"{value:,.0f}"
    if unit == "check":
        return "yes" if value else "no"
    return f"{value:.3f} ms" if unit == "ms" else f"{value:.3f}"
